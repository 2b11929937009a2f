"""The tools of a request: those of `toolConfig`, and Claude's own in `additionalModelRequestFields`."""

from collections.abc import Set

from msgspec import Raw

from toolrein.core.conversation import Tool
from toolrein.core.errors import BadRequest
from toolrein.dialects.anthropic.tools import AnthropicCatalog
from toolrein.dialects.body import Body, expect
from toolrein.dialects.converse.blocks import Json
from toolrein.dialects.definitions import DefinitionReader, make_tool
from toolrein.dialects.fields import object_of
from toolrein.dialects.messages import Messages

MODEL_FIELDS = "additionalModelRequestFields"
_CACHE_POINT = Tool("")
_PLACEHOLDER = Tool("no_tools_available", "Never call this.", b'{"type":"object","properties":{}}')


def _read_tool(value: Json) -> Tool:
    kinds = [key for key, member in value.items() if isinstance(member, dict)]
    if len(kinds) != 1:
        raise BadRequest("Each of `toolConfig.tools` must have one `toolSpec`, `systemTool` or `cachePoint`.")
    kind, member = kinds[0], value[kinds[0]]
    if kind == "cachePoint":
        return _CACHE_POINT
    if kind == "toolSpec":
        return make_tool(
            member.get("name"), [value, member], object_of(member.get("inputSchema")).get("json")
        )
    return make_tool(member.get("name", kind), [value, member], hosted=True)


_READER = DefinitionReader("toolConfig.tools", _read_tool)


def _spec(tool: Tool) -> Json:
    schema = {"json": Raw(tool.schema)}
    return {"toolSpec": {"name": tool.name, "description": tool.description, "inputSchema": schema}}


def _member(body: Body, key: str) -> Body:
    raw = body.raw(key)
    if raw != b"null" and not raw.startswith(b"{"):
        raise BadRequest(f"`{key}` must be an object.")
    return Body(b"{}" if raw == b"null" else raw, unparsed=("tools",))


class ConverseCatalog:
    def __init__(self, body: Body) -> None:
        self._body = body
        self._config = _member(body, "toolConfig")
        self._definitions = _READER.read(self._config.raw("tools"))
        self.model_fields = fields = _member(body, MODEL_FIELDS)
        self._claude = AnthropicCatalog(fields, Messages(fields, "messages", []))
        self.tools = [tool for tool in self._definitions.tools if tool is not _CACHE_POINT]
        self.tools += self._claude.tools
        choice = self._config.optional("toolChoice", dict) or {}
        self.demands_call = choice.get("any") is not None
        self.chosen: str | None = None
        if choice.get("tool") is not None:
            self.chosen = expect(object_of(choice["tool"]).get("name"), str, "toolChoice.tool.name")
        self.hide(frozenset(), None)

    def hide(self, names: Set[str], extra: Tool | None) -> None:
        kept: list[Raw | Json] = []
        follows_tool = False
        for each in self._definitions:
            # A cache point marks the tools before it, so it goes when they are gone.
            if follows_tool if each.tool is _CACHE_POINT else each.tool.name not in names:
                kept.append(each.raw)
                follows_tool = each.tool is not _CACHE_POINT
        if extra:
            kept.append(_spec(extra))
        self.is_empty = not kept
        body, config = self._body, self._config
        body.reset("toolConfig")
        config.reset("tools", "toolChoice")
        if self._definitions and not kept:
            body.remove("toolConfig")
        elif extra or len(kept) < len(self._definitions) or self._definitions.any_edited:
            config.set("tools", kept)
            if self.chosen in names:
                config.remove("toolChoice")
            body.set("toolConfig", Raw(config.encode()))
        if self._claude.tools:
            self._claude.hide(names, None)
            body.set(MODEL_FIELDS, Raw(self.model_fields.encode()))

    def add_placeholder(self) -> None:
        """Bedrock refuses a history with calls unless a tool is on offer, and has no choice of `none`."""
        self._body.set("toolConfig", {"tools": [_spec(_PLACEHOLDER)]})
