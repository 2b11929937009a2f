"""A request's tools, whether in `tools`, in `mcp_servers` or added by a message, and how some are hidden."""

import re
from collections.abc import Iterator, Set
from typing import Any, NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.cache import SizedCache
from toolrein.core.conversation import Tool
from toolrein.core.errors import Refused
from toolrein.dialects.anthropic.blocks import blocks_of, text_block
from toolrein.dialects.body import Body, expect, optional
from toolrein.dialects.definitions import CACHE_BYTES, DefinitionReader, ToolDefinition, make_tool
from toolrein.dialects.fields import object_of, text_of
from toolrein.dialects.messages import Messages

_CLIENT_RUN = ("bash", "text_editor", "memory", "computer", "wait")
# The fields of built-in tools. They reject no call, but reveal a guard that names a field the tool lacks.
_EDITING = "command path file_text insert_line insert_text new_str old_str view_range"
_FIELDS = {"bash": "command restart", "text_editor": _EDITING, "memory": f"{_EDITING} old_path new_path"}
_REST = "*"  # stands for the tools that an MCP toolset leaves on without naming them
_POINTER = (
    "double_click hold_key key left_click left_click_drag left_mouse_down left_mouse_up middle_click "
    "mouse_move right_click screenshot scroll triple_click type wait zoom"
)
_TOOLSETS = {
    "computer_toolset": f"{_POINTER} cursor_position".split(),
    "browser_toolset": (
        f"{_POINTER} close_tab file_upload find form_input get_page_text hover javascript_exec list_tabs "
        "navigate new_tab read_console read_network read_page scroll_to switch_tab"
    ).split(),
}
_CHANGES = ("tool_addition", "tool_removal")
_NOTHING_FOUND = "No matching tool is available."


def family_of(value: dict[str, Any]) -> str:
    return re.sub(r"_\d{8}$", "", optional(value.get("type"), str, "tools[].type") or "custom")


def server_name(name: object) -> str:
    return f"mcp.{text_of(name)}"


def _read_tool(value: dict[str, Any]) -> Tool:
    family = family_of(value)
    if family == "mcp_toolset":
        name = expect(value.get("mcp_server_name"), str, "tools[].mcp_server_name")
        return make_tool(server_name(name), [value], hosted=True)
    if family in _TOOLSETS:
        return make_tool(family.removesuffix("_toolset"), [value])
    if family == "custom" or "input_schema" in value:
        return make_tool(value.get("name"), [value], value.get("input_schema"))
    schema: object = None
    if family in _FIELDS:
        schema = {"properties": {name: {} for name in _FIELDS[family].split()}}
    return make_tool(value.get("name", family), [value], schema, hosted=family not in _CLIENT_RUN)


class AnthropicEntry(NamedTuple):
    """One element of `tools`: a single tool, a toolset or an MCP server."""

    definition: ToolDefinition
    family: str
    members: dict[str, Tool]  # by their keys in `configs`
    deferred: bool  # wholly or in part
    breakpoint: Any  # its `cache_control`

    @property
    def is_toolset(self) -> bool:
        """True for a toolset that the client runs, which is not itself a tool: only its members are."""
        return self.family in _TOOLSETS

    @property
    def tools(self) -> list[Tool]:
        return [*(() if self.is_toolset else (self.definition.tool,)), *self.members.values()]

    def without(self, hidden: Set[str]) -> Raw | dict[str, Any] | None:
        """The entry with the hidden tools switched off, or None if nothing is left."""
        off = [key for key, tool in self.members.items() if tool.name in hidden]
        if _REST in self.members:
            prefix = f"{self.definition.tool.name}."
            off = sorted(name.removeprefix(prefix) for name in hidden if name.startswith(prefix))
        all_off = bool(off) and len(off) == len(self.members)
        if all_off if self.is_toolset else self.definition.tool.name in hidden:
            return None
        if not off:
            return self.definition.raw
        value: dict[str, Any] = jsonio.loads(self.definition.raw)
        configs = object_of(value.get("configs"))
        switches = dict.fromkeys(off, False)
        if _REST in off:
            value["default_config"] = object_of(value.get("default_config")) | {"enabled": False}
            switches = dict.fromkeys(self.members, True) | switches
            del switches[_REST]
        switched = {key: object_of(configs.get(key)) | {"enabled": on} for key, on in switches.items()}
        return value | {"configs": configs | switched}


def settings_of(value: dict[str, Any]) -> list[dict[str, Any]]:
    """The objects of a definition that may hold `defer_loading`."""
    configs = object_of(value.get("configs")).values()
    return [value, object_of(value.get("default_config")), *map(object_of, configs)]


def _entry(definition: ToolDefinition) -> AnthropicEntry:
    value = jsonio.loads(definition.raw)
    family, tool = family_of(value), definition.tool
    members = {}
    if family in _TOOLSETS or family == "mcp_toolset":
        configs = optional(value.get("configs"), dict, "tools[].configs") or {}
        pinned = optional(value.get("tools"), list, "tools[].tools") or ()
        default = object_of(value.get("default_config")).get("enabled")
        for key in (
            *_TOOLSETS.get(family, ()),
            *(text_of(object_of(e).get("name")) for e in pinned),
            *configs,
            *([_REST] if family == "mcp_toolset" and not pinned else []),
        ):
            enabled = object_of(configs.get(key)).get("enabled")
            if (default if enabled is None else enabled) is not False:
                members[key] = replace(tool, name=f"{tool.name}.{key}")
    deferred = any(settings.get("defer_loading") for settings in settings_of(value))
    return AnthropicEntry(definition, family, members, deferred, value.get("cache_control"))


def _read_entries(raw: bytes) -> tuple[AnthropicEntry, ...]:
    return tuple(map(_entry, _READER.read(raw)))


_READER = DefinitionReader("tools", _read_tool)
read_entries = SizedCache(_read_entries, CACHE_BYTES)


def _inline_entry(change: dict[str, Any]) -> AnthropicEntry | None:
    tool = object_of(change.get("tool"))
    return read_entries(jsonio.dumps([tool["definition"]]))[0] if "definition" in tool else None


def _changed_name(change: dict[str, Any]) -> str:
    """The name of what a change adds or removes."""
    if entry := _inline_entry(change):
        return entry.definition.tool.name
    tool = object_of(change.get("tool"))
    server = server_name(tool["server_name"]) if "server_name" in tool else ""
    return ".".join(filter(None, (server, text_of(tool.get("name")))))


def _editable(value: Raw | dict[str, Any]) -> dict[str, Any]:
    return object_of(jsonio.loads(value) if isinstance(value, Raw) else value)


def _allowed_tools(server: dict[str, Any]) -> list[str]:
    """The tools of an MCP server that lists them in the older way, without a toolset."""
    where = "mcp_servers[].tool_configuration.allowed_tools"
    listed = optional(object_of(server.get("tool_configuration")).get("allowed_tools"), list, where)
    return [expect(name, str, f"{where}[]") for name in listed or ()]


def _server_without(server: dict[str, Any], hidden: Set[str]) -> dict[str, Any] | None:
    name, listed = server_name(server["name"]), _allowed_tools(server)
    left = [tool for tool in listed if f"{name}.{tool}" not in hidden]
    if name in hidden or (listed and not left):
        return None
    if left == listed:
        return server
    return server | {"tool_configuration": server["tool_configuration"] | {"allowed_tools": left}}


class AnthropicCatalog:
    def __init__(self, body: Body, messages: Messages) -> None:
        self._body = body
        self._messages = messages
        self._entries = read_entries(body.raw("tools"))
        self._servers = [expect(e, dict, "mcp_servers[]") for e in body.optional("mcp_servers", list) or ()]
        self._changing: dict[int, dict[str, Any]] = {}  # the messages that add or remove tools, none hidden
        self._in_compaction: set[str] = set()  # named in a compaction block, which must go back unchanged
        self._hidden: Set[str] = frozenset()
        self.removed: set[str] = set()  # by the client, in a message
        entries = [*self._entries, *self._read_changes()]
        self.tools = [tool for entry in entries for tool in entry.tools]
        self.toolset_members = {tool.name for entry in entries if entry.is_toolset for tool in entry.tools}
        # Never hidden: the provider demands it once a result says `running`, and adding it then voids signatures.
        self._wait_tools = {entry.definition.tool.name for entry in entries if entry.family == "wait"}
        declared = {tool.name for tool in self.tools if tool.hosted}
        for server in self._servers:
            name = server_name(expect(server.get("name"), str, "mcp_servers[].name"))
            if name not in declared:
                names = [name, *(f"{name}.{tool}" for tool in _allowed_tools(server))]
                self.tools += [make_tool(each, [{}], hosted=True) for each in names]

    def remove_our_keys(self) -> None:
        """Write any definition anew that had keys of toolrein's own."""
        if self._changing or any(entry.definition.edited for entry in self._entries):
            self.hide(frozenset(), None)

    def _read_changes(self) -> Iterator[AnthropicEntry]:
        for position, message in enumerate(self._messages.values):
            for block in blocks_of(message):
                if (kind := block.get("type")) in _CHANGES:
                    self._changing[position] = message
                    changes = [block]
                elif kind == "compaction":
                    listed = optional(block.get("tool_changes"), list, "tool_changes") or ()
                    changes = [expect(change, dict, "tool_changes[]") for change in listed]
                    self._in_compaction.update(map(_changed_name, changes))
                else:
                    continue
                for change in changes:
                    if change.get("type") == "tool_removal":
                        self.removed.add(_changed_name(change))
                    else:
                        self.removed.discard(_changed_name(change))
                    if entry := _inline_entry(change):
                        if change is not block:
                            self._in_compaction.update(tool.name for tool in entry.tools)
                        yield entry

    def message(self, position: int) -> dict[str, Any]:
        """The message before `hide` edited it, so that its blocks have the positions that the history recorded."""
        return self._changing.get(position) or self._messages.values[position]

    def replace_message(self, position: int, message: dict[str, Any] | None) -> None:
        """Replace a message in such a way that `hide` neither undoes the edit nor is undone by it."""
        self._messages.replace(position, message)
        if self._changing.pop(position, None) and message:
            self._changing[position] = message
            self._write_changes()

    def hide(self, names: Set[str], extra: Tool | None) -> None:
        for tool in self.tools if self._in_compaction else ():
            if tool.hosted and tool.name in names and tool.name in self._in_compaction:
                raise Refused(
                    f"The rules hide `{tool.name}`, but a compaction block hands it to the provider. "
                    "Start a new conversation.",
                    code="banned",
                )
        hidden = self._hidden = set(names) - self._in_compaction - self._wait_tools
        body = self._body
        body.reset("tools", "tool_choice", "mcp_servers")
        has_inline = self._write_changes()
        kept = self._kept_entries()
        if extra:
            kept.append(
                {"name": extra.name, "description": extra.description, "input_schema": Raw(extra.schema)}
            )
        servers = [left for server in self._servers if (left := _server_without(server, hidden))]
        if servers != self._servers:
            body.set("mcp_servers", servers) if servers else body.remove("mcp_servers")
        any_edited = any(entry.definition.edited for entry in self._entries)
        if self._entries and not kept:
            body.remove("tools")
        elif kept != [entry.definition.raw for entry in self._entries] or any_edited:
            body.set("tools", kept)
        if hidden and not (kept or servers or has_inline or self._in_compaction):
            body.remove("tool_choice")

    def _kept_entries(self) -> list[Raw | dict[str, Any]]:
        left = [entry.without(self._hidden) for entry in self._entries]
        pairs = list(zip(self._entries, left, strict=True))
        gone = [entry for entry, value in pairs if value is None]
        # Deferred tools cannot be found without a search tool, and a list of only those gets a 400.
        load_all = bool(gone) and (
            any(entry.family.startswith("tool_search") for entry in gone)
            or all(entry.deferred for entry, value in pairs if value is not None)
        )
        kept: list[Raw | dict[str, Any]] = []
        anchor = None  # the last kept entry that can carry a cache breakpoint
        for entry, value in pairs:
            if value is None:
                if entry.breakpoint and anchor is not None:
                    previous = _editable(kept[anchor])
                    cache_control = previous.get("cache_control") or entry.breakpoint
                    kept[anchor] = previous | {"cache_control": cache_control}
                continue
            if entry.deferred and load_all:
                value = _editable(value)
                for settings in settings_of(value):
                    settings.pop("defer_loading", None)
            if load_all or not entry.deferred:
                anchor = len(kept)
            kept.append(value)
        return kept

    def _write_changes(self) -> bool:
        """Take hidden tools out of the messages that add or remove tools. True if any such change is left."""
        any_left = False
        for position, message in self._changing.items():
            blocks = [kept for block in blocks_of(message) if (kept := self._kept_change(block)) is not None]
            any_left |= any(block.get("type") in _CHANGES for block in blocks)
            written = message | {"content": blocks} if blocks else None
            if written != self._messages.values[position]:
                self._messages.replace(position, written)
        return any_left

    def _kept_change(self, block: dict[str, Any]) -> dict[str, Any] | None:
        if block.get("type") not in _CHANGES:
            return block
        entry = _inline_entry(block)
        if entry is None:
            server = object_of(block.get("tool")).get("server_name")
            server_is_hidden = server and server_name(server) in self._hidden
            return None if server_is_hidden or _changed_name(block) in self._hidden else block
        left = entry.without(self._hidden)
        return None if left is None else block | {"tool": block["tool"] | {"definition": _editable(left)}}

    def without_references(self, block: dict[str, Any]) -> dict[str, Any]:
        """A search result less the hidden tools, since a reference to a missing tool is a 400."""
        content = block.get("content")
        found = content.get("tool_references") if isinstance(content, dict) else content
        if not isinstance(found, list):
            return block
        left = [part for part in found if not self._refers_to_hidden(object_of(part))]
        if len(left) == len(found):
            return block
        if isinstance(content, dict):
            return block | {"content": content | {"tool_references": left}}
        return block | {"content": left or [text_block(_NOTHING_FOUND)]}

    def _refers_to_hidden(self, part: dict[str, Any]) -> bool:
        return part.get("type") == "tool_reference" and text_of(part.get("tool_name")) in self._hidden
