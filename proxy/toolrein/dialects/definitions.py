"""Tool definitions. Agents resend them on every turn, so each is read once and found again by its bytes."""

from collections.abc import Callable, Set
from typing import Any, NamedTuple

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.cache import SizedCache, lazy
from toolrein.core.conversation import Tool
from toolrein.core.errors import BadRequest
from toolrein.core.risk import Risk
from toolrein.dialects.body import T, expect, optional, parse, reading

MAX_NAME_LENGTH = 512
CACHE_BYTES = 4 * 2**20
_OUR_KEYS = ("requires_approval", "risk_level")


class ToolDefinition(NamedTuple):
    tool: Tool
    raw: Raw  # what the provider gets
    edited: bool  # toolrein's own keys were removed from `raw`


class ToolDefinitions(tuple[ToolDefinition, ...]):
    """One array of definitions, cached and shared by all requests that send it."""

    _last: tuple[Set[str], list[Raw]] | None = None

    @lazy
    def tools(self) -> list[Tool]:
        return [each.tool for each in self]

    @lazy
    def any_edited(self) -> bool:
        return any(each.edited for each in self)

    def without(self, hidden: Set[str]) -> list[Raw]:
        last = self._last
        if last is None or last[0] != hidden:
            last = self._last = frozenset(hidden), [each.raw for each in self if each.tool.name not in hidden]
        return last[1]


def make_tool(name: object, holders: list[dict[str, Any]], schema: object = None, **traits: bool) -> Tool:
    """Build a `Tool`, and remove toolrein's keys from `holders`, the definition's objects from the outside in."""
    name = expect(name, str, "tools[].name")
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise BadRequest(f"A tool's name must have 1 to {MAX_NAME_LENGTH} characters.")
    asks = [optional(holder.pop("requires_approval", None), bool, "requires_approval") for holder in holders]
    words = [word for holder in holders if (word := holder.pop("risk_level", None)) is not None]
    risks = [risk for word in words if (risk := Risk.named(word))]
    if len(risks) < len(words):
        raise BadRequest("A tool's `risk_level` must be low, medium, high or critical.")
    description = holders[-1].get("description")
    return Tool(
        name=name,
        description=description if isinstance(description, str) else "",
        schema=b"" if schema is None else jsonio.dumps(schema),
        asks_approval=any(asks),
        declared_risk=max(risks, default=None),
        hinted_risk=None,
        **traits,
    )


def read_array(raw: bytes, member: str, read_one: Callable[[bytes], T]) -> tuple[T, ...]:
    if raw == b"null":
        return ()
    if not raw.startswith(b"["):
        raise BadRequest(f"`{member}` must be an array.")
    with reading(f"`{member}`"):
        return tuple(read_one(bytes(element)) for element in jsonio.elements(raw))


class DefinitionReader:
    def __init__(self, member: str, read_tool: Callable[[dict[str, Any]], Tool]) -> None:
        self._member = member
        self._read_tool = read_tool
        self._one = SizedCache(self._read_one, CACHE_BYTES)
        self.read = SizedCache(self._read_array, CACHE_BYTES)

    def _read_array(self, raw: bytes) -> ToolDefinitions:
        return ToolDefinitions(read_array(raw, self._member, self._one))

    def _read_one(self, raw: bytes) -> ToolDefinition:
        value = expect(parse(raw, 2), dict, f"{self._member}[]")
        tool = self._read_tool(value)
        edited = any(key.encode() in raw for key in _OUR_KEYS) and value != jsonio.loads(raw)
        return ToolDefinition(tool, Raw(jsonio.dumps(value) if edited else raw), edited)
