"""Converts the shorthand for parameters, such as `{city: str}`, to JSON Schema, which it leaves unchanged."""

import re
from typing import Any

import jsonschema_rs

from toolrein.rules.diagnostics import Finding, KeyPath, may_be_secret, nearest
from toolrein.rules.values import as_flag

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
