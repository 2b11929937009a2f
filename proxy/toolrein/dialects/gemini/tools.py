"""`tools` and `toolConfig`: read, and written again with some tools left out."""

from collections.abc import Set
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.conversation import Tool
from toolrein.core.errors import BadRequest
from toolrein.dialects.body import Body, expect, optional, parse, reading
from toolrein.dialects.definitions import DefinitionReader, ToolDefinition, make_tool
from toolrein.dialects.gemini.calls import ACTIONS, COMPUTER
from toolrein.dialects.gemini.spelling import get, keys_in, listed, snake, spellings, without

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")  # numbered from 1
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_RENAMED = {snake(key): key for key in (*_COUNTS, "anyOf", "additionalProperties")} | {
    "ref": "$ref",
    "defs": "$defs",
}
_DECLARATIONS = spellings("functionDeclarations")
_SERVERS = spellings("mcpServers")
_OLDER_NAMES = {"google_search_retrieval": "google_search"}
_CONFIGS = spellings("toolConfig")
_NUMBERED_MODES = {"2": "ANY", "3": "NONE"}


def json_schema(schema: object) -> Any:
    """Convert `parameters`, which is Google's subset of OpenAPI, to the JSON Schema that calls are checked against."""
    if not isinstance(schema, dict):
        return schema
    found = {_RENAMED.get(key) or str(key): value for key, value in schema.items() if value is not None}
    found = {key: _converted(key, value) for key, value in found.items()}
    if found.get("type") == "type_unspecified":
        del found["type"]
    if "enum" in found and found.get("type") in ("integer", "number", "boolean"):
        found["enum"] = [_unquoted(value) for value in found["enum"]]  # an enum can list only strings
    if found.pop("nullable", None) is not True:
        return found
    if "$ref" in found or "anyOf" in found:
        definitions = {"$defs": found.pop("$defs")} if "$defs" in found else {}
        return {"anyOf": [found, {"type": "null"}], **definitions}
    for key, null in (("type", "null"), ("enum", None)):
        if key in found and null not in listed(found[key]):
            found[key] = [*listed(found[key]), null]
    return found


def _converted(key: str, value: Any) -> Any:
    match key, value:
        case "type", str():
            return value.lower()
        case "type", int():
            return dict(enumerate(_TYPES, 1)).get(value, "type_unspecified")
        case "properties" | "$defs", dict():
            return {name: json_schema(inner) for name, inner in value.items()}
        case "items" | "additionalProperties", _:
            return json_schema(value)
        case "anyOf", _:
            return [json_schema(inner) for inner in listed(value)]
        case "required" | "enum", _:
            return listed(value)
        case "$ref", str():
            return value.replace("#/defs/", "#/$defs/", 1)
    return _unquoted(value) if key in (*_COUNTS, "minimum", "maximum") else value


def _unquoted(value: object) -> object:
    if isinstance(value, str):
        with suppress(jsonio.BadJson):
            return jsonio.loads(value)
    return value


def _read_function(value: dict[str, Any]) -> Tool:
    schema = get(value, "parametersJsonSchema")
    return make_tool(
        value.get("name"), [value], json_schema(value.get("parameters")) if schema is None else schema
    )


def _read_server(value: dict[str, Any]) -> Tool:
    name = optional(value.get("name"), str, "tools[].mcpServers[].name") or ""
    return make_tool(f"mcp.{name}", [value], hosted=True)


_FUNCTIONS = DefinitionReader("tools[].functionDeclarations", _read_function)
_MCP_SERVERS = DefinitionReader("tools[].mcpServers", _read_server)
_LISTS = dict.fromkeys(_DECLARATIONS, _FUNCTIONS) | dict.fromkeys(_SERVERS, _MCP_SERVERS)


class _GeminiEntry(NamedTuple):
    """One object of `tools`."""

    members: dict[str, tuple[ToolDefinition, ...]]  # a built-in's key has a single definition
    is_clean: bool  # it can go on as it came


def _as_array(raw: bytes) -> bytes:
    return b"[]" if raw == b"null" else raw if raw.startswith(b"[") else b"[%b]" % raw


def _read_built_in(key: str, raw: Raw) -> ToolDefinition:
    name, value = snake(key), parse(raw, 3)
    holders: list[dict[str, Any]] = [each for each in listed(value) if isinstance(each, dict)]
    tool = make_tool(_OLDER_NAMES.get(name, name), holders or [{}], hosted=name != COMPUTER)
    edited = value != jsonio.loads(raw)
    return ToolDefinition(tool, Raw(jsonio.dumps(value)) if edited else raw, edited)


def _read_entry(raw: Raw) -> _GeminiEntry:
    data = bytes(raw)
    if not data.startswith(b"{"):
        raise BadRequest("`tools[]` must be an object.")
    found = jsonio.members(data)
    members: dict[str, tuple[ToolDefinition, ...]] = {
        key: _LISTS[key].read(_as_array(bytes(value))) if key in _LISTS else (_read_built_in(key, value),)
        for key, value in found.items()
        if bytes(value) != b"null"
    }
    edited = any(definition.edited for definitions in members.values() for definition in definitions)
    return _GeminiEntry(members, not edited and jsonio.has_no_repeats(data, found))


def _allowed_names(calling: dict[str, Any]) -> list[str]:
    return [
        expect(name, str, "allowedFunctionNames[]")
        for key in keys_in(calling, "allowedFunctionNames")
        for name in listed(calling[key])
    ]


def _narrowed(calling: dict[str, Any], hidden: Set[str]) -> dict[str, Any]:
    names = _allowed_names(calling)
    left = [name for name in dict.fromkeys(names) if name not in hidden]
    if hidden.isdisjoint(names):
        return calling
    # An empty list would allow every function.
    changed = {keys_in(calling, "allowedFunctionNames")[0]: left} if left else {"mode": "NONE"}
    return without(calling, "allowedFunctionNames") | changed


class GeminiCatalog:
    def __init__(self, body: Body) -> None:
        self._body = body
        with reading("`tools`"):
            self._entries = [_read_entry(raw) for raw in jsonio.elements(_as_array(body.raw("tools")))]
        members = [member for entry in self._entries for member in entry.members.items()]
        self.tools = [definition.tool for _, definitions in members for definition in definitions]
        self._declared = {each.tool.name for key, found in members if key in _DECLARATIONS for each in found}
        self.actions: set[str] = set()  # the undeclared functions that the model may call
        for key, definitions in members:
            if key in spellings("computerUse"):
                excluded = listed(get(jsonio.loads(definitions[0].raw), "excludedPredefinedFunctions"))
                self.actions |= {action for action in ACTIONS - self._declared if action not in excluded}
        self._configs = {key: config for key in _CONFIGS if (config := body.optional(key, dict))}
        self.forced: list[str] = []
        self.callable: frozenset[str] | None = None
        for config in self._configs.values():
            for key in keys_in(config, "functionCallingConfig"):
                self._read_choice(expect(config[key], dict, "toolConfig.functionCallingConfig"))
        self.demands_call = any(
            _mode(get(config, "functionCallingConfig")) == "ANY" for config in self._configs.values()
        )
        self.write(frozenset(), None)

    def _read_choice(self, calling: dict[str, Any]) -> None:
        mode = _mode(calling)
        names = [COMPUTER if name in self.actions else name for name in _allowed_names(calling)]
        if mode == "ANY":
            self.forced = names or [tool.name for tool in self.tools if not tool.hosted]
        if names or mode == "NONE":
            allowed = frozenset(() if mode == "NONE" else names)
            self.callable = allowed if self.callable is None else allowed & self.callable

    def write(self, hidden: Set[str], extra: Tool | None) -> None:
        self._body.reset("tools", *_CONFIGS)
        extra = extra if self.tools else None
        untouched = all(entry.is_clean for entry in self._entries)
        if untouched and extra is None and hidden.isdisjoint(tool.name for tool in self.tools):
            return
        written = [self._pruned(entry, hidden) for entry in self._entries]
        if extra:
            self._add(written, extra)
        written = [entry for entry in written if entry]
        if not written:
            self._body.remove("tools", *_CONFIGS)
            return
        self._body.set("tools", written)
        has_functions = bool(extra or self._declared - hidden)
        gone = {*hidden, *(self.actions if COMPUTER in hidden else ())}
        for member, config in self._configs.items():
            if has_functions or (self.actions and not self._declared and COMPUTER not in hidden):
                keys = keys_in(config, "functionCallingConfig")
                changed = config | {key: _narrowed(config[key], gone) for key in keys}
            else:
                changed = without(config, "functionCallingConfig")
            if not changed:
                self._body.remove(member)
            elif changed != config:
                self._body.set(member, changed)

    @staticmethod
    def _pruned(entry: _GeminiEntry, hidden: Set[str]) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        for key, definitions in entry.members.items():
            if raws := [definition.raw for definition in definitions if definition.tool.name not in hidden]:
                kept[key] = raws if key in _LISTS else raws[0]
        return kept

    @staticmethod
    def _add(entries: list[dict[str, Any]], extra: Tool) -> None:
        declaration: dict[str, Any] = {"name": extra.name, "description": extra.description}
        if extra.schema:
            declaration["parametersJsonSchema"] = Raw(extra.schema)
        lists = [entry[key] for entry in entries for key in keys_in(entry, "functionDeclarations")]
        if lists:
            lists[-1].append(declaration)
        else:
            entries.append({"functionDeclarations": [declaration]})


def _mode(calling: object) -> str:
    mode = str(get(calling, "mode")).upper()
    return _NUMBERED_MODES.get(mode, mode)
