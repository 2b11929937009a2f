"""Describes the value that each key takes: in words for the reference, and as JSON Schema for editors."""

from collections.abc import Iterable
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from toolrein.rules.schema import Rules
from toolrein.rules.sections import Section, is_section, type_at
from toolrein.rules.values import Written

_BOUNDS = {"ge": ("minimum", "from"), "gt": ("exclusiveMinimum", "above"), "le": ("maximum", "up to")}
_NULL = {"type": "null"}
_SCALARS = {
    str: Written("text", {"type": ["string", "number", "boolean"]}),  # 404 may be a name
    bool: Written(
        "true / false",
        {"anyOf": [{"type": "boolean"}, Written.choice("yes", "no", "on", "off").schema["anyOf"][1]]},
    ),
    int: Written("whole number", {"type": "integer"}),
    float: Written("number", {"type": "number"}),
    Decimal: Written("number", {"type": ["number", "string"], "pattern": "[0-9]"}),
}


def sections(section: type[Section] = Rules) -> list[type[Section]]:
    """The section and all within it, each once."""
    found = [section]
    for key in section.spellings():
        kind = type_at(section, (key,))
        path: tuple[str, ...] = (key,)
        while get_origin(kind) in (dict, tuple):
            kind = type_at(section, path := (*path, ""))
        found += sections(kind) if is_section(kind) else []
    return list(dict.fromkeys(found))


def form_of(field: FieldInfo) -> Written:
    return _form(field.annotation, field.metadata)


def _form(kind: Any, marks: Iterable[object] = ()) -> Written:
    if written := next((mark for mark in marks if isinstance(mark, Written)), None):
        return written
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Annotated:
        # A Field keeps its own marks in `metadata`.
        inner_marks = (mark for each in inner[1:] for mark in getattr(each, "metadata", [each]))
        return _form(inner[0], [*marks, *inner_marks])
    if origin in (Union, UnionType):
        [only] = (each for each in inner if each is not NoneType)
        return _form(only, marks)
    if origin is Literal:
        return Written.choice(*inner)
    if origin is tuple:
        item = _form(inner[0])
        either = [item.schema, {"type": "array", "items": item.schema}]
        return Written(f"list of {item.words}", {"anyOf": either})
    if origin is dict:
        item = _form(inner[1])
        return Written(f"name: {item.words}", {"type": "object", "additionalProperties": item.schema})
    if is_section(kind):
        link = f"[{kind.__name__}](#{kind.__name__.lower()})"
        schema = {"$ref": f"#/definitions/{kind.__name__}"}
        if short := kind.short_form:
            return Written(f"{short.words}, or {link}", {"anyOf": [short.schema, schema]})
        return Written(link, schema)
    form = _SCALARS[kind]
    for mark in marks:
        for key, (keyword, words) in _BOUNDS.items():
            if (bound := getattr(mark, key, None)) is not None:
                form = Written(f"{form.words} {words} {bound}", {**form.schema, keyword: bound})
    return form


def _mapping(section: type[Section]) -> dict[str, Any]:
    properties, required = {}, []
    for key, name in section.spellings().items():
        field = section.model_fields[name]
        schema = form_of(field).schema
        may_be_bare = field.default in ({}, ())
        # Draft 7 ignores whatever stands beside a $ref.
        forms = [*schema.get("anyOf", [schema]), *([_NULL] if may_be_bare else [])]
        is_plain = forms == [schema] and "$ref" not in schema
        properties[key] = {"description": field.description, **(schema if is_plain else {"anyOf": forms})}
        required += [key] if field.is_required() else []
    shape = {"type": "object", "required": required} if required else {"type": ["object", "null"]}
    return {**shape, "properties": properties, "additionalProperties": False}


def json_schema() -> dict[str, Any]:
    root = _mapping(Rules)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "toolrein rule file",
        **root,
        "patternProperties": {"^x-": {"description": "Ignored; a place for anchors."}},
        # A file of tool entries may leave out the `tools:` line.
        "additionalProperties": {
            "allOf": [{"type": "object", "minProperties": 1}, {"$ref": "#/definitions/ToolEntry"}]
        },
        "dependencies": {
            "tools": {"propertyNames": {"anyOf": [{"enum": list(root["properties"])}, {"pattern": "^x-"}]}}
        },
        "definitions": {section.__name__: _mapping(section) for section in sections()[1:]},
    }
