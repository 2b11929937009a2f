"""A request's tools, whether in `tools` or declared by input items, and how some are hidden."""

import re
from collections.abc import Callable, Iterable, Set
from functools import partial
from typing import Any, NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.cache import SizedCache
from toolrein.core.conversation import Tool
from toolrein.core.errors import BadRequest
from toolrein.dialects.body import expect, optional, parse
from toolrein.dialects.definitions import CACHE_BYTES, make_tool, read_array
from toolrein.dialects.fields import object_of, text_of
from toolrein.dialects.responses.items import CALL_TYPES, Item, dotted, runner_of, type_of

_DATE = re.compile(r"_\d{4}_?\d\d_?\d\d$")
_OLDER_TYPES = {
    "web_search_preview": "web_search",
    "computer_use_preview": "computer",
    "computer_use": "computer",
}
# The fields of built-in tools. They reject no call, but reveal a guard that names a field the tool lacks.
_FIELDS = {
    "shell": ("commands", "timeout_ms", "max_output_length"),
    "local_shell": ("type", "command", "env", "timeout_ms", "user", "working_directory"),
    "apply_patch": ("type", "path", "diff"),
    "computer": ("actions",),
}
DECLARING = ("additional_tools", "tool_search_output", "configuration_update")
_CREDENTIALS = ("authorization", "headers")
_SEARCH = "tool_search"


class DeclaredTool(NamedTuple):
    tool: Tool
    call_type: str  # empty if the provider runs it
    namespace: str
    deferred: bool
    raw: Raw  # without toolrein's own keys


class ResponsesEntry(NamedTuple):
    """One element of a list of tools: a single tool, a namespace of them, or an MCP server."""

    members: tuple[DeclaredTool, ...]
    namespace: Item | None
    raw: Raw
    edited: bool
    mcp_tools: tuple[str, ...] = ()  # a server's `allowed_tools`; in `members` they follow the server

    def without(self, hidden: Set[str], load_deferred: bool) -> Raw | None:
        """The entry without the hidden tools: `raw` itself if nothing changes, and None if nothing is left."""
        if self.mcp_tools:
            return self._server_without(hidden, load_deferred)
        kept = [
            _loaded(member.raw) if member.deferred and load_deferred else member.raw
            for member in self.members
            if member.tool.name not in hidden
        ]
        if not self.edited and kept == [member.raw for member in self.members]:
            return self.raw
        if not kept:
            return None
        return Raw(jsonio.dumps({**self.namespace, "tools": kept})) if self.namespace else kept[0]

    def _server_without(self, hidden: Set[str], load_deferred: bool) -> Raw | None:
        server = self.members[0]
        left = [name for name in self.mcp_tools if dotted(server.tool.name, name) not in hidden]
        raw = self._replace(members=(server,), mcp_tools=()).without(hidden, load_deferred)
        if raw is None or len(left) == len(self.mcp_tools):
            return raw
        value = jsonio.loads(raw)
        allowed = value["allowed_tools"]
        value["allowed_tools"] = allowed | {"tool_names": left} if isinstance(allowed, dict) else left
        return Raw(jsonio.dumps(value)) if left else None


def _loaded(raw: Raw) -> Raw:
    return Raw(jsonio.dumps({k: v for k, v in jsonio.members(raw).items() if k != "defer_loading"}))


def name_of(entry: Item) -> str:
    """The name of the tool that a definition, a reference or a `tool_choice` stands for."""
    kind = text_of(entry.get("type")) or "function"
    if kind in ("function", "custom"):
        return dotted(entry.get("namespace"), entry.get("name"))
    return dotted("mcp", entry.get("server_label")) if kind == "mcp" else _current(kind)


def _current(kind: str) -> str:
    undated = _DATE.sub("", kind)
    return _OLDER_TYPES.get(undated, undated)


def _schema_of(kind: str, value: Item) -> object:
    if kind in _FIELDS:
        return {"properties": {name: {} for name in _FIELDS[kind]}}
    return value.get("parameters") if kind in ("function", "tool_search") else None


def _mcp_tools(server: Item) -> tuple[str, ...]:
    allowed = server.get("allowed_tools")
    names = allowed.get("tool_names") if isinstance(allowed, dict) else allowed
    listed = optional(names, list, "tools[].allowed_tools") or ()
    return tuple(expect(name, str, "tools[].allowed_tools[]") for name in listed)


def _read_member(value: Item, namespace: Item | None) -> DeclaredTool:
    kind = _current(expect(value.get("type", "function"), str, "tools[].type"))
    is_named = kind in ("function", "custom")
    name = expect(value.get("name"), str, "tools[].name") if is_named else name_of(value)
    runner = runner_of(value) or ("server" if kind == "tool_search" else "client")
    hosted = kind not in CALL_TYPES or runner == "server"
    within = namespace["name"] if namespace else ""
    tool = make_tool(
        dotted(within, name),
        [dict(namespace), value] if namespace else [value],
        _schema_of(kind, value),
        free_text=kind == "custom",
        hosted=hosted,
    )
    deferred = value.get("defer_loading") is True
    return DeclaredTool(tool, "" if hosted else CALL_TYPES[kind], within, deferred, Raw(jsonio.dumps(value)))


def _read_one(raw: bytes) -> ResponsesEntry:
    value = expect(parse(raw, 2), dict, "tools[]")
    namespace = None
    if value.get("type") == "namespace":
        namespace = value
        expect(value.get("name"), str, "tools[].name")
        listed = expect(value.get("tools"), list, "tools[].tools")
        members = tuple(_read_member(expect(each, dict, "tools[].tools[]"), value) for each in listed)
        make_tool(value["name"], [value])  # takes our keys out
    else:
        members = (_read_member(value, None),)
    mcp_tools = _mcp_tools(value) if value.get("type") == "mcp" else ()
    for name in mcp_tools:
        server = members[0]
        tool = replace(server.tool, name=dotted(server.tool.name, name))
        members += (server._replace(tool=tool),)
    return ResponsesEntry(members, namespace, Raw(raw), value != jsonio.loads(raw), mcp_tools)


_one = SizedCache(_read_one, CACHE_BYTES)
read_definitions = SizedCache(partial(read_array, member="tools", read_one=_one), CACHE_BYTES)


def read_definition(value: Any) -> ResponsesEntry:
    return _one(jsonio.dumps(value))


def _changes(item: Item) -> dict[str, list[Item]]:
    """What an item does to the tools, in the form of a `configuration_update`."""
    if type_of(item) != "configuration_update":
        listed = optional(item.get("tools"), list, "input[].tools") or ()
        return {"add": [{"definition": each} for each in listed]}
    update = optional(item.get("tools"), dict, "input[].tools") or {}
    return {
        verb: [
            expect(entry, dict, f"input[].tools.{verb}[]")
            for entry in expect(update[verb], list, f"input[].tools.{verb}")
        ]
        for verb in ("replace", "remove", "add")
        if update.get(verb) is not None
    }


class ResponsesCatalog:
    def __init__(self, listed: bytes, items: list[Item], inherited: list[Item]) -> None:
        """`inherited` are the items that declared tools in earlier requests, which the provider has stored."""
        self._listed = read_definitions(listed)
        self.declaring = {at: item for at, item in enumerate(items) if type_of(item) in DECLARING}
        self._inherited = inherited
        self.members: list[DeclaredTool] = []
        self.active: set[str] = set()  # the names that no later item has removed
        self._by_name: dict[str, list[DeclaredTool]] = {}
        self._declare(member for definition in self._listed for member in definition.members)
        self._stored = [member for item in inherited for member in self._apply(item)]
        for item in self.declaring.values():
            self._apply(item)
        self.hidden: Set[str] = frozenset()
        self._load_deferred = False

    def _declare(self, members: Iterable[DeclaredTool]) -> None:
        for member in members:
            self.members.append(member)
            self.active.add(member.tool.name)
            self._by_name.setdefault(member.tool.name, []).insert(0, member)

    def _apply(self, item: Item) -> list[DeclaredTool]:
        added: list[DeclaredTool] = []
        for verb, entries in _changes(item).items():
            if verb == "replace":
                self.active.clear()
            for entry in entries:
                if verb == "remove":
                    self.active -= set(self.named_by(entry))
                elif entry.get("reference"):
                    self.active |= set(self.named_by(object_of(entry["reference"])))
                else:
                    members = read_definition(entry.get("definition")).members
                    added += members
                    self._declare(members)
        return added

    @property
    def tools(self) -> list[Tool]:
        """Where a name is defined again, its latest definition comes first."""
        latest = {member.tool.name: member.tool for member in self.members}
        return [*latest.values(), *(m.tool for m in self.members if latest[m.tool.name] is not m.tool)]

    def find(self, name: str) -> list[DeclaredTool]:
        """Every declaration of a name, the latest first."""
        return self._by_name.get(name, [])

    def named_by(self, reference: Item) -> list[str]:
        if reference.get("type") == "namespace":
            return [m.tool.name for m in self.members if m.namespace == text_of(reference.get("name"))]
        name = name_of(reference)
        if reference.get("type") == "mcp":
            listed = [
                m.tool.name for m in self.members if m.tool.hosted and m.tool.name.startswith(f"{name}.")
            ]
            chosen = f"{name}.{text_of(reference.get('name'))}"
            return [chosen] if listed and reference.get("name") else [name, *listed]
        if self.find(name):
            return [name]
        return [m.tool.name for m in self.members if m.tool.name == f"{m.namespace}.{name}"] or [name]

    def is_hidden(self, reference: Item) -> bool:
        names = self.named_by(reference)
        if reference.get("type") == "mcp" and name_of(reference) in self.hidden:
            return True
        return bool(names) and all(name in self.hidden for name in names)

    def hide(self, names: Set[str]) -> None:
        for member in self._stored:
            if member.tool.hosted and member.tool.name in names & self.active:
                raise BadRequest(
                    f"The provider has stored the tool `{member.tool.name}` with this conversation, and the "
                    "rules no longer allow it. Start a new conversation."
                )
        # Providers reject deferred tools that nothing can find, and a search with nothing to find.
        deferred = {member.tool.name for member in self.members if member.deferred}
        searches = self.find(_SEARCH)
        idle = deferred and deferred <= names and searches and searches[0].tool.hosted
        self.hidden = {*names, _SEARCH} if idle else names
        self._load_deferred = _SEARCH in names

    def listed(self) -> list[Any] | None:
        """The new value of `tools`, or None if it is unchanged."""
        kept = [definition.without(self.hidden, self._load_deferred) for definition in self._listed]
        if all(raw is definition.raw for raw, definition in zip(kept, self._listed, strict=True)):
            return None
        return [raw for raw in kept if raw is not None]

    def pruned(self, item: Item) -> Item | None:
        """An item that declares tools, without the hidden ones. The same object if nothing changes."""

        def prune(value: Any) -> Any:
            definition = read_definition(value)
            raw: Raw | None = definition.without(self.hidden, self._load_deferred)
            return value if raw is definition.raw else raw and jsonio.loads(raw)

        return self._edited(item, prune)

    def stored_declarations(self) -> list[Item]:
        """The next request's `inherited`. It keeps toolrein's own keys, and leaves out credentials."""

        def keep(value: Item) -> Item | None:
            members = read_definition(value).members
            if value.get("type") == "namespace":
                pairs = zip(value["tools"], members, strict=True)
                return {**value, "tools": [each for each, m in pairs if m.tool.name not in self.hidden]}
            left = read_definition(value).without(self.hidden, load_deferred=False)
            if left is None:
                return None
            if len(members) > 1:
                value = value | {"allowed_tools": jsonio.loads(left)["allowed_tools"]}
            return {key: each for key, each in value.items() if key not in _CREDENTIALS}

        own = filter(None, (self._edited(item, keep) for item in self.declaring.values()))
        items = [{"type": item["type"], "tools": item.get("tools")} for item in (*self._inherited, *own)]
        return list({jsonio.dumps(item): item for item in reversed(items)}.values())[::-1]

    def _edited(self, item: Item, edit: Callable[[Any], Any]) -> Item | None:
        def entry_after(verb: str, entry: Item) -> Item | None:
            if verb == "remove" or entry.get("reference"):
                return None if self.is_hidden(object_of(entry.get("reference")) or entry) else entry
            definition = edit(entry["definition"])
            return {**entry, "definition": definition} if definition else None

        before = _changes(item)
        after = {
            verb: [left for entry in entries if (left := entry_after(verb, entry))]
            for verb, entries in before.items()
        }
        if after == before:
            return item
        if type_of(item) != "configuration_update":
            tools = [entry["definition"] for entry in after["add"]]
            # A search's output answers a call, so it stays even when empty.
            return {**item, "tools": tools} if tools or type_of(item) == "tool_search_output" else None
        if update := {verb: entries for verb, entries in after.items() if entries or verb == "replace"}:
            return {**item, "tools": update}
        rest = {key: value for key, value in item.items() if key != "tools"}
        return rest if any(value for key, value in rest.items() if key not in ("type", "id")) else None
