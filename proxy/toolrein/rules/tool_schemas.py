"""The `schema` key of a tool entry: a file's name or a mapping, holding parameters or a tool definition.

Parameters are JSON Schema, or a shorthand such as `{city: str}` that is converted to it. A definition, in
OpenAI, Anthropic or MCP form, may also set risk, retry and approval. Those join its entry.
"""

import json
import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import jsonschema_rs
from pydantic import ValidationError

from toolrein.core.risk import Risk
from toolrein.rules.diagnostics import Diagnostic, Finding, KeyPath, may_be_secret, nearest
from toolrein.rules.document import Document, RuleFile, parse, typed
from toolrein.rules.merge import copy_places, entries_with_schema
from toolrein.rules.schema import ArgSchema, Retry, Rules, ToolEntry
from toolrein.rules.values import as_flag

_ATTRIBUTES = ToolEntry.spellings()
_PARAMETERS = ("parameters", "input_schema", "inputSchema")
_SETTINGS = ("risk", "risk_level", "retry", "requires_approval")
_DESCRIPTIVE = (
    *("name", "title", "description", "type", "function", "version", "strict", "returns", "examples"),
    *("annotations", "outputSchema", "icons", "_meta", "cache_control", "input_examples"),
)
_RULE_KEYS = {*Rules.spellings(), *ToolEntry.spellings()}

LINEAR_PATTERNS = jsonschema_rs.RegexOptions(size_limit=1 << 19, dfa_size_limit=1 << 18)
_TYPE_WORDS = {
    word: words[0]
    for words in [
        ("string", "str", "text"),
        ("integer", "int", "long"),
        ("number", "float", "double", "decimal"),
        ("boolean", "bool"),
        ("array", "list", "tuple"),
        ("object", "dict", "map"),
        ("null", "none"),
        ("any",),
    ]
    for word in words
}
_HOLD_NAMED = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_HOLD_SCHEMAS = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "contentSchema"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
)
_HOLD_ANYTHING = ("const", "default", "example", "dependencies", "dependentRequired", "discriminator")
_HOLD_NO_MAPPING = (
    *("type", "required", "enum", "title", "description", "examples", "deprecated", "nullable", "id"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format", "contentEncoding", "contentMediaType"),
    *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains"),
    *("minProperties", "maxProperties", "readOnly", "writeOnly"),
)
KEYWORDS = (*_HOLD_NAMED, *_HOLD_SCHEMAS, *_HOLD_ANYTHING, *_HOLD_NO_MAPPING)


def attach_schemas(merged: Document, files: Mapping[str, RuleFile | Diagnostic]) -> list[Diagnostic]:
    """Replace each `schema` value in `merged` with its JSON Schema. Adds errors to it, returns warnings."""
    warnings: list[Diagnostic] = []
    for path, entry in entries_with_schema(merged.data):
        value, at = entry.pop("schema"), (*path, "schema")
        if isinstance(value, dict):
            source, definition = merged, SchemaSource(value, at)
        elif isinstance(opened := _open(value, files, at), Finding):
            merged.errors.append(merged.locate(opened))
            continue
        elif opened.errors:
            merged.errors += opened.errors
            continue
        else:
            source, definition = opened, SchemaSource(opened.data, ())
        for finding in definition.findings:
            (merged.errors if finding.severity == "error" else warnings).append(source.locate(finding))
        entry["schema"] = definition.schema
        risk = max(_read(key, entry.get(key)) or Risk.LOW for key in ("risk", "risk_level"))
        for origin, setting in definition.settings:
            if risk >= Risk.HIGH and origin[-1] == "requires_approval" and as_flag(setting) is False:
                continue  # the entry's own risk asks for approval, which is stricter
            if key := _tighten(entry, str(origin[-1]), setting, only_tighten=path[0] != "tools"):
                copy_places(merged, (*path, key), source, setting, origin)
    return warnings


def _open(value: object, files: Mapping[str, RuleFile | Diagnostic], at: KeyPath) -> Document | Finding:
    if not isinstance(value, str) or not value.strip():
        return Finding(at, "expected a file's name, or a schema as a mapping")
    file = files[value]
    if isinstance(file, Diagnostic):
        return Document(errors=[file]) if file.line else Finding(at, f"the file {file.message}", value)
    documents = parse(file, expected="a JSON Schema or one tool definition")
    if len(documents) != 1:
        return Finding(at, "the file holds several documents" if documents else "the file is empty", value)
    return documents[0]


def _tighten(entry: dict[str, Any], key: str, value: object, only_tighten: bool) -> str | None:
    """Set `value` unless the entry's own is as strict, and return the key that now holds it.

    A value that is not valid stays in the entry, whose own check reports it.
    """
    own_key = next((each for each in entry if _ATTRIBUTES.get(each) == _ATTRIBUTES[key]), key)
    new = _read(key, value)
    if own_key in entry and new is not None:
        own = _read(key, entry[own_key])
        if isinstance(own, Retry):
            value = _stricter_retry(own, new)
            if value == own.model_dump():
                return None
        elif own is None or own >= new:
            return None
    elif only_tighten and (new is False or new is Risk.LOW):
        return None
    entry[own_key] = value
    return own_key


def _stricter_retry(one: Retry, other: Retry) -> dict[str, object]:
    strategy = other.strategy if one.strategy == "immediate" else one.strategy
    return {"max": min(one.max, other.max), "strategy": strategy}


def _read(key: str, value: object) -> Any:
    try:
        return getattr(ToolEntry.model_validate({key: value}), _ATTRIBUTES[key])
    except ValidationError:
        return None


def is_definition(data: dict[str, Any]) -> bool:
    return any(key in data for key in (*_PARAMETERS, "function")) or isinstance(data.get("name"), str)


class SchemaSource:
    """The schema, the settings and the faults in `data`, a `schema` value found at the key path `at`."""

    def __init__(self, data: dict[str, Any], at: KeyPath) -> None:
        self.findings: list[Finding] = []
        self.settings: list[tuple[KeyPath, Any]] = []
        self.schema = ArgSchema(b'{"type":"object"}')
        rest = self._take_settings(data, at)
        if is_definition(rest):
            self._read_definition(rest, at)
        elif is_json_schema(typed(rest)):
            self._check_keys(rest, at, known=KEYWORDS)
            self._convert(rest, at)
        else:
            message = "expected a JSON Schema with `type: object`, or a tool definition with `parameters`"
            self.findings.append(Finding(at, message))

    def _take_settings(self, data: dict[str, Any], at: KeyPath) -> dict[str, Any]:
        self.settings += [((*at, key), value) for key, value in data.items() if key in _SETTINGS]
        return {key: value for key, value in data.items() if key not in _SETTINGS}

    def _read_definition(self, data: dict[str, Any], at: KeyPath) -> None:
        for key in self._check_keys(data, at, known=(*_PARAMETERS, *_DESCRIPTIVE)):
            self.findings.append(Finding((*at, key), "is not read, so it has no effect", severity="warning"))
        wrapper = ("function",) if isinstance(data.get("function"), dict) else ()
        keys = [key for key in data if key in _PARAMETERS + wrapper]
        for key in keys[1:]:
            self.findings.append(Finding((*at, key), f"the parameters are already under `{keys[0]}`"))
        for key in keys[:1]:
            path, value = (*at, key), data[key]
            if key == "function":
                self._read_definition(self._take_settings(value, path), path)
            elif isinstance(value, dict):
                self._convert(value, path)
            elif value:
                self.findings.append(Finding(path, "expected a JSON Schema, or fields by name"))

    def _check_keys(self, data: dict[str, Any], at: KeyPath, known: tuple[str, ...]) -> list[str]:
        """Report keys that were meant to do something, and return the other unknown ones."""
        others = []
        for key in (key for key in data if key not in known and not key.startswith(("$", "x-"))):
            if close := get_close_matches(key.casefold(), (*_PARAMETERS, *_SETTINGS), cutoff=0.75):
                self.findings.append(Finding((*at, key), "unknown key", suggestion=close[0]))
            elif key in _RULE_KEYS - {"tags"}:
                self.findings.append(Finding((*at, key), "does nothing in a schema; move it to a rule file"))
            elif key in ("properties", "required"):
                self.findings.append(Finding((*at, key), "belongs under `parameters`"))
            else:
                others.append(key)
        return others

    def _convert(self, parameters: dict[str, Any], at: KeyPath) -> None:
        conversion = SchemaConverter(typed(parameters), at)
        reported = {finding.path for finding in self.findings}
        self.findings += [finding for finding in conversion.findings if finding.path not in reported]
        text = json.dumps(conversion.schema, ensure_ascii=False, separators=(",", ":"))
        self.schema = ArgSchema(text.encode())


def is_json_schema(node: dict[str, Any]) -> bool:
    """Whether `node` is a JSON Schema, not shorthand. A field may be named `type`, so the values decide."""
    if "type" in node:
        kinds = node["type"] if isinstance(node["type"], list) else [node["type"]]
        is_misspelt = isinstance(node["type"], str) and not _type_word(node["type"])
        return "object" in map(_type_word, kinds) or (is_misspelt and "properties" in node)
    if any(isinstance(node.get(key), list) for key in ("required", "allOf", "anyOf", "oneOf")):
        return True
    if any(isinstance(node.get(key), str | bool) for key in ("$ref", "$schema", "additionalProperties")):
        return True
    return isinstance(node.get("properties"), dict) and not _has_own_keyword(node["properties"])


def _type_word(value: object) -> str | None:
    return _TYPE_WORDS.get(str(value).strip().lower())  # YAML's bare null comes out as "none"


def _has_own_keyword(node: dict[str, Any]) -> bool:
    """Whether it describes one value, as {type: str} does and {type: {type: str}} does not."""
    return (
        isinstance(node.get("type"), str | list)
        or isinstance(node.get("enum"), list)
        or isinstance(node.get("required"), bool | list)
        or (isinstance(node.get("description"), str) and not _type_word(node["description"]))
    )


def _is_nested_map(node: dict[str, Any]) -> bool:
    if _has_own_keyword(node) or is_json_schema(node):
        return False
    only_fields = all(isinstance(item, dict) or (item and _type_word(item)) for item in node.values())
    return only_fields and not all(key in (*_HOLD_SCHEMAS, *_HOLD_ANYTHING) for key in node)


class SchemaConverter:
    """Converts `source`, found at the key path `at`. The result is in `schema`, and its faults in `findings`."""

    def __init__(self, source: dict[str, Any], at: KeyPath) -> None:
        self.findings: list[Finding] = []
        self._origins: dict[KeyPath, KeyPath] = {(): at}
        self._references: list[tuple[KeyPath, str]] = []
        self._is_plain = not is_json_schema(source)
        self.schema = self._map(source, at, ()) if self._is_plain else self._keywords(source, at, ())
        if all(finding.severity == "warning" for finding in self.findings):
            self._compile()

    def _node(self, node: Any, at: KeyPath, to: KeyPath) -> Any:
        self._origins[to] = at
        if isinstance(node, str):
            return self._keywords({"type": node}, at, to)
        if not isinstance(node, dict):
            return node
        is_map = self._is_plain and _is_nested_map(node)
        return self._map(node, at, to) if is_map else self._keywords(node, at, to)

    def _map(self, fields: dict[str, Any], at: KeyPath, to: KeyPath) -> dict[str, Any]:
        schema = {"type": "object", "properties": self._named(fields, at, (*to, "properties"))}
        return _with_required(schema, fields)

    def _named(self, nodes: dict[str, Any], at: KeyPath, to: KeyPath) -> dict[str, Any]:
        return {name: self._node(node, (*at, name), (*to, name)) for name, node in nodes.items()}

    def _keywords(self, node: dict[str, Any], at: KeyPath, to: KeyPath) -> dict[str, Any]:
        schema: dict[str, Any] = {}
        for key, value in node.items():
            source, target = (*at, key), (*to, key)
            if key == "type":
                schema |= self._type(value, source)
            elif key in _HOLD_NAMED and isinstance(value, dict):
                schema[key] = self._named(value, source, target)
            elif key in _HOLD_SCHEMAS and isinstance(value, list):
                schema[key] = [self._node(item, (*source, n), (*target, n)) for n, item in enumerate(value)]
            elif key in _HOLD_SCHEMAS:
                schema[key] = self._node(value, source, target)
            elif key != "required" or as_flag(value) is None:  # a flag is for the enclosing object
                schema[key] = value
            if key == "$ref":
                self._references.append((source, str(value)))
            elif key not in KEYWORDS and not key.startswith(("$", "x-")):
                message = "is no JSON Schema keyword, so it checks nothing"
                self.findings.append(Finding(source, message, None, nearest(key, KEYWORDS), "warning"))
        return _with_required(schema, node.get("properties"))

    def _type(self, value: object, at: KeyPath) -> dict[str, Any]:
        if isinstance(value, str) and (listed := re.fullmatch(r"(?i)(?:list|array)\[(\w+)\]", value)):
            return {"type": "array", "items": self._type(listed[1], at)}
        words = value if isinstance(value, list) else [value]
        for word in words:
            if not _type_word(word):
                message = "expected a type: string, integer, number, boolean, array, object, null or any"
                self.findings.append(Finding(at, message, word, nearest(word, list(_TYPE_WORDS))))
        kinds = [_type_word(word) for word in words]
        return {} if "any" in kinds else {"type": kinds if isinstance(value, list) else kinds[0]}

    def _compile(self) -> None:
        try:
            # Calls are checked in linear time, so a pattern that needs more would check nothing.
            jsonschema_rs.validator_for(self.schema, offline=True, pattern_options=LINEAR_PATTERNS)
        except jsonschema_rs.ValidationError as error:
            self.findings.append(self._explain(error.message, tuple(error.instance_path)))
        except (jsonschema_rs.ReferencingError, ValueError) as error:
            self.findings.append(self._explain(str(error), ()))

    def _explain(self, detail: str, path: KeyPath) -> Finding:
        for at, reference in self._references:
            # The library quotes a pointer or an address.
            if f"{reference.partition('#')[0] or reference[1:]}'" in detail:
                return Finding(at, "points at nothing in this schema; a `$ref` is never fetched", reference)
        known = next(n for n in range(len(path), -1, -1) if path[:n] in self._origins)
        cause = "" if may_be_secret(detail) else f": {detail.splitlines()[0][:200]}"
        if '"regex"' in detail:
            cause += " (patterns must be small, with no look-around or back-references)"
        return Finding((*self._origins[path[:known]], *path[known:]), f"not valid JSON Schema{cause}")


def _with_required(schema: dict[str, Any], fields: object) -> dict[str, Any]:
    named = fields.items() if isinstance(fields, dict) else ()
    flagged = [name for name, field in named if isinstance(field, dict) and as_flag(field.get("required"))]
    if flagged and isinstance(listed := schema.get("required", []), list):
        schema["required"] = listed + [name for name in flagged if name not in listed]
    return schema
