"""Turns a client's schema into plain JSON Schema 2020-12, and builds its validator.

Clients write older drafts, OpenAPI and Gemini's variant. Only the keywords that we check are kept. Every
subschema becomes a dict and every `$ref` a key of one table, so that `WorkLimit` can measure all that the
validator will see. The validator fetches nothing, and matches patterns in linear time.
"""

import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, time
from typing import Any

import jsonschema_rs

from toolrein.core.cache import lazy
from toolrein.policy.schemas.patterns import unicode_spellings
from toolrein.policy.schemas.references import DYNAMIC_REFERENCES, Node, References, UnusableSchema
from toolrein.rules.tool_schemas import LINEAR_PATTERNS

# Other formats are not checked: applications accept far more as a `uri` or an `email` than the RFCs do.
FORMATS = {
    "date": "match YYYY-MM-DD",
    "date-time": "match YYYY-MM-DDThh:mm:ss, with a time zone such as Z or +01:00 if known",
    "time": "match hh:mm:ss",
    "uuid": "be a UUID",
    "ipv4": "be an IPv4 address",
    "ipv6": "be an IPv6 address",
}

_SURROGATE = re.compile("[\ud800-\udfff]")
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)

MAX_PATTERNS = 200
MAX_REFERENCES = 500
MAX_SUBSCHEMAS = 20_000

_TAKE_A_SCHEMA = ("items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else")
_TAKE_A_LIST = ("allOf", "anyOf", "oneOf", "prefixItems")
_TAKE_A_MAP = ("properties", "patternProperties", "dependentSchemas")
NOTHING: Node = {"not": {}}  # the schema `false`, as a dict

_COPIED = frozenset(
    {"type", "enum", "const", "required", "dependentRequired", "uniqueItems", "multipleOf"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
    | {end + what for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")}
)
_UNEVALUATED = {"unevaluatedProperties": "additionalProperties", "unevaluatedItems": "items"}
_COMPOSING = frozenset(
    {"$ref", *DYNAMIC_REFERENCES, "allOf", "anyOf", "oneOf", "if", "dependentSchemas", "contains"}
)

_TYPE_ALIASES = {
    word: name
    for name, words in {
        "object": "object dict map hashmap",
        "array": "array list tuple set arraylist",
        "string": "string str char",
        "integer": "integer int long",
        "number": "number float double",
        "boolean": "boolean bool",
        "null": "null none",
    }.items()
    for word in words.split()
}
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_SNAKE_CASE = {
    re.sub("[A-Z]", r"_\g<0>", keyword).lower(): keyword
    for keyword in (*_COUNTS, "anyOf", "additionalProperties")
}
_INTEGER = re.compile(r"-?[0-9]{1,20}")


def _is_iso(kind: type[datetime] | type[time], text: str) -> bool:
    try:
        kind.fromisoformat(text.upper().replace(":59:60", ":59:59"))  # a leap second
    except ValueError:
        return False
    return True


def _validator_for(schema: Node) -> jsonschema_rs.Draft202012Validator:
    try:
        return jsonschema_rs.Draft202012Validator(
            schema,
            offline=True,
            pattern_options=LINEAR_PATTERNS,
            validate_formats=True,
            formats={
                "date-time": lambda text: _is_iso(datetime, text),
                "time": lambda text: _is_iso(time, text),
                "uuid": lambda text: bool(_UUID.fullmatch(text)),
            },
        )
    except (ValueError, jsonschema_rs.ReferencingError):
        raise UnusableSchema("it is not valid JSON Schema") from None


def _compiles(pattern: str) -> bool:
    with suppress(UnusableSchema):
        _validator_for({"pattern": pattern})
        return True
    return False


def without_surrogates(value: Any) -> Any:
    """A copy with lone surrogates replaced, as the validator cannot read them. String lengths are kept."""
    if isinstance(value, str):
        return _SURROGATE.sub(lambda found: chr(ord(found[0]) + 0xF0000), value)  # a private-use character
    if isinstance(value, dict):
        return {without_surrogates(key): without_surrogates(child) for key, child in value.items()}
    if isinstance(value, list):
        return [without_surrogates(child) for child in value]
    return value


class NormalizedSchema:
    def __init__(self, source: Any, spellings: Mapping[str, str] | None = None) -> None:
        """`spellings` holds replacements for the schema's patterns."""
        self._spellings = spellings or {}
        self.targets: dict[str, Node] = {}
        self.field_names: set[str] = set()
        self.fewest_items = 0  # to which an array or an object can be cut and stay valid
        self._source = source
        self._references: dict[int, str] = {}
        self._patterns: dict[str, bool] = {}
        self._subschemas = 0
        self._skipped = 0  # how many checks were left out so far
        self._exact: set[str] = set()  # the `$ref` targets in which no check was left out
        self.root = self._normalize(source)

    def validator(self) -> jsonschema_rs.Draft202012Validator:
        definitions = {ref.rpartition("/")[2]: node for ref, node in self.targets.items()}
        return _validator_for(_with_false({**self.root, "$defs": definitions}))

    def in_unicode(self) -> tuple[jsonschema_rs.Draft202012Validator | None, dict[str, str]]:
        """A validator whose patterns have Unicode classes, if any differ, and each such pattern as written."""
        spellings = {
            pattern: spelling
            for pattern, is_usable in self._patterns.items()
            if is_usable and (spelling := next(filter(_compiles, unicode_spellings(pattern)), None))
        }
        validator = NormalizedSchema(self._source, spellings).validator() if spellings else None
        return validator, {spelling: pattern for pattern, spelling in spellings.items()}

    def _normalize(self, written: Any) -> Node:
        self._subschemas += 1
        if self._subschemas > MAX_SUBSCHEMAS:
            raise UnusableSchema("it is too large")
        if isinstance(written, bool):
            return {} if written else NOTHING
        if not isinstance(written, dict):
            raise UnusableSchema("it is not valid JSON Schema")
        source = _standard_keywords(written)
        self._skip_unchecked(source)
        node = {keyword: value for keyword, value in source.items() if keyword in _COPIED}
        node |= {keyword: source[keyword] for keyword in ("pattern", "format") if keyword in source}
        for keyword, value in source.items():
            before = self._skipped
            if keyword in _TAKE_A_SCHEMA:
                node[keyword] = self._normalize(value)
            elif keyword in _TAKE_A_LIST:
                node[keyword] = [self._normalize(child) for child in value]
            elif keyword in _TAKE_A_MAP:
                node[keyword] = {name: self._normalize(child) for name, child in value.items()}
            elif keyword == "$ref":
                node[keyword] = self._add_reference(self._index.target(written))
            # Under these, a subschema that accepts more would make the whole accept less.
            if self._skipped > before and keyword in ("not", "if", "oneOf"):
                loosened = node.pop(keyword)
                if keyword == "oneOf" and "anyOf" not in source:
                    node["anyOf"] = loosened
        for keyword in DYNAMIC_REFERENCES:
            if keyword in source:
                self._add_dynamic_reference(node, self._index.dynamic_target(written, keyword))
        self._respell_patterns(node)
        self.field_names.update(node.get("properties", ()), node.get("required", ()))
        if "contains" in node:  # the item may be the last
            self.fewest_items = sys.maxsize
        for least in (node.get("minItems"), node.get("minProperties")):
            if isinstance(least, int | float):
                self.fewest_items = int(min(max(self.fewest_items, least), sys.maxsize))
        return {"anyOf": [node, {"type": ["null"]}]} if source.get("nullable") is True else node

    def _skip_unchecked(self, source: Node) -> None:
        size = len(source)
        if "format" in source and str(source["format"]) not in FORMATS:
            del source["format"]
        if "pattern" in source and not self._can_match(source["pattern"]):
            del source["pattern"]
        for keyword, plain in _UNEVALUATED.items():
            if keyword in source:  # next to `$ref`, `allOf` and the like it takes exponential time
                rest = source.pop(keyword)
                if _COMPOSING.isdisjoint(source):
                    source.setdefault(plain, rest)
        patterned = source.get("patternProperties", {})
        usable = {pattern: child for pattern, child in patterned.items() if self._can_match(pattern)}
        if len(usable) < len(patterned):
            source.update(patternProperties=usable, additionalProperties=True)
        self._skipped += len(source) < size or len(usable) < len(patterned)

    def _can_match(self, pattern: str) -> bool:
        """Whether the pattern compiles to a linear-time matcher, and is among the first `MAX_PATTERNS`."""
        if pattern not in self._patterns and len(self._patterns) < MAX_PATTERNS:
            self._patterns[pattern] = _compiles(pattern)
        return self._patterns.get(pattern, False)

    def _respell_patterns(self, node: Node) -> None:
        if "pattern" in node:
            node["pattern"] = self._spellings.get(node["pattern"], node["pattern"])
        if patterned := node.get("patternProperties"):
            node["patternProperties"] = {self._spellings.get(k, k): v for k, v in patterned.items()}

    def _add_dynamic_reference(self, node: Node, target: Any) -> None:
        if target is None:
            self._skipped += 1
        else:
            node.setdefault("allOf", []).append({"$ref": self._add_reference(target)})

    def _add_reference(self, target: Any) -> str:
        if ref := self._references.get(id(target)):
            self._skipped += self._skipped > 0 and ref not in self._exact
            return ref
        if len(self._references) == MAX_REFERENCES:
            raise UnusableSchema("it is too large")
        ref = self._references[id(target)] = f"#/$defs/{len(self._references)}"
        before = self._skipped
        self.targets[ref] = self._normalize(target)
        if self._skipped == before:
            self._exact.add(ref)
        return ref

    @lazy
    def _index(self) -> References:
        return References(self._source)


def _with_false(value: Any) -> Any:
    """Turn `NOTHING` back into `false`, for which the validator's errors are more specific."""
    if value is NOTHING:
        return False
    if isinstance(value, dict):
        return {key: _with_false(child) for key, child in value.items()}
    return [_with_false(child) for child in value] if isinstance(value, list) else value


def _standard_keywords(written: Node) -> Node:
    # Generated schemas carry null for every keyword that is not set.
    node = {_SNAKE_CASE.get(k, k): v for k, v in written.items() if v is not None or k == "const"}
    _fix_types(node)
    _fix_gemini_numbers(node)
    _fix_required(node)
    _fix_older_drafts(node)
    return node


def _fix_types(node: Node) -> None:
    words = node.pop("type", [])
    names = [_TYPE_ALIASES.get(str(word).lower()) for word in (words if isinstance(words, list) else [words])]
    if names and None not in names:  # `any`, like every word that we do not know, allows anything
        node["type"] = list(dict.fromkeys(names))


def _fix_gemini_numbers(node: Node) -> None:
    """Gemini writes counts, and the members of an integer's enum, as strings."""
    for keyword in _COUNTS:
        if keyword in node:
            node[keyword] = _integer(node[keyword])
    if node.get("type") in (["integer"], ["number"]) and isinstance(node.get("enum"), list):
        node["enum"] = [_integer(member) for member in node["enum"]]


def _integer(value: Any) -> Any:
    return int(value) if isinstance(value, str) and _INTEGER.fullmatch(value) else value


def _fix_required(node: Node) -> None:
    if node.get("properties") == []:  # how PHP and Lua encode an empty map
        del node["properties"]
    listed, fields = node.pop("required", None), node.get("properties")
    names = list(listed) if isinstance(listed, list) else []
    if isinstance(fields, dict):
        names += [k for k, v in fields.items() if isinstance(v, dict) and v.get("required") is True]
    if names:
        node["required"] = list(dict.fromkeys(names))


def _fix_older_drafts(node: Node) -> None:
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool) and node.pop(flag) and bound in node:
            node[flag] = node.pop(bound)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node["items"] or [True]
        node["items"] = node.get("additionalItems", True)
    for name, needs in node.get("dependencies", {}).items():
        keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        node[keyword] = {**node.get(keyword, {}), name: needs}
