"""The tools that each server defines. Calls are judged by these, whether or not their client has listed them."""

import time
from contextlib import suppress
from typing import Any, NamedTuple

from toolrein.core import jsonio
from toolrein.core.cache import SizedCache
from toolrein.core.conversation import Tool
from toolrein.core.errors import StoreDown, UpstreamFailed
from toolrein.core.risk import Risk
from toolrein.dialects.definitions import CACHE_BYTES, MAX_NAME_LENGTH
from toolrein.dialects.fields import object_of, text_of
from toolrein.enforcement import pins, risk_hints
from toolrein.enforcement.enforcer import Enforcer
from toolrein.mcp.exchange import Exchange, objects_in
from toolrein.mcp.messages import Connection, Emit, Message
from toolrein.policy.policy import Policy

_FRESH_SECONDS = 60  # a server's `list_changed` comes only while some client is listening
_MOST_PAGES = 200


class Listing(NamedTuple):
    """A server's tools, under the names that the rules use."""

    tools: dict[str, Tool]  # without the changed ones
    changed: dict[str, Tool]  # those that differ from their pins
    policy: Policy
    time: float


class Definitions:
    def __init__(self, enforcer: Enforcer) -> None:
        self._enforcer = enforcer
        self._known: dict[str, Listing] = {}
        self._saved_hints: dict[str, dict[str, Risk | None]] = {}

    def forget(self, server: str) -> None:
        self._known.pop(server, None)

    async def with_tool(self, exchange: Exchange, name: str) -> Listing:
        """The server's tools. It is asked again if they are old, or if the one wanted is not among them."""
        known = self._known.get(exchange.server)
        is_fresh = (
            known and known.policy is self._enforcer.policy and time.monotonic() - known.time < _FRESH_SECONDS
        )
        return known if known and is_fresh and name in known.tools else await self._fetch(exchange)

    async def on_page(self, exchange: Exchange, page: Message) -> Listing:
        """The tools on one page of a client's own list."""
        server, definitions = exchange.server, definitions_on(page)
        if exchange.params.get("cursor") is None and page.get("nextCursor") is None:
            return await self._listing(server, definitions, is_whole=True)
        if exchange.params.get("cursor") is None and self._is_pinned(server):
            await self._fetch(exchange)  # the first pins must be those of every page
        self.forget(server)
        return await self._listing(server, definitions, is_whole=False)

    async def _fetch(self, exchange: Exchange) -> Listing:
        meta = {
            key: value for key, value in exchange.meta.items() if key.startswith("io.modelcontextprotocol/")
        }
        definitions = await list_all(exchange.connection, meta, exchange.emit)
        return await self._listing(exchange.server, definitions, is_whole=True)

    def _is_pinned(self, server: str) -> bool:
        settings = self._enforcer.policy.rules.mcp.get(server)
        return settings is not None and settings.pin

    async def _listing(self, server: str, definitions: list[Message], *, is_whole: bool) -> Listing:
        policy, changed = self._enforcer.policy, list[str]()
        if self._is_pinned(server):
            changed, news = await self._enforcer.transact(
                policy, lambda tx: pins.compare(tx, policy, server, definitions, is_whole, time.time())
            ) or ([], [])
            if news:
                self._enforcer.observer.tools_changed(policy, server, list(map(policy.stored_name, news)))
        listing = Listing({}, {}, policy, time.monotonic())
        for definition in definitions:
            tool = tool_of(server, definition)
            (listing.changed if definition["name"] in changed else listing.tools)[tool.name] = tool
        hints = {policy.names.key(name): tool.hinted_risk for name, tool in listing.tools.items()}
        if hints != self._saved_hints.get(server):
            with suppress(StoreDown):  # a list needs no store, and the next one tries again
                await self._enforcer.outage.run(policy, lambda tx: risk_hints.save(tx, hints, time.time()))
                self._saved_hints[server] = hints
        if is_whole:
            self._known[server] = listing
        return listing


async def list_all(connection: Connection, meta: dict[str, Any], emit: Emit) -> list[Message]:
    """The definitions on every page of a server's list."""
    definitions, params = [], {"_meta": meta} if meta else {}
    for _ in range(_MOST_PAGES):
        request = {"jsonrpc": "2.0", "id": 0, "method": "tools/list", "params": params}
        response = await connection.request(request, emit)
        if "error" in response:
            raise NotListed(response["error"])
        page = object_of(response.get("result"))
        definitions += definitions_on(page)
        if page.get("nextCursor") is None:
            return definitions
        params = params | {"cursor": page["nextCursor"]}
    raise UpstreamFailed(f"The server's list of tools has more than {_MOST_PAGES} pages.")


class NotListed(UpstreamFailed):
    def __init__(self, error: object) -> None:
        super().__init__("The server answered `tools/list` with an error.")
        self.error = error


def definitions_on(page: Message) -> list[Message]:
    """One with no usable name is left out, since no rule could govern it."""
    return [
        each
        for each in objects_in(page.get("tools"))
        if 0 < len(text_of(each.get("name"))) <= MAX_NAME_LENGTH
    ]


def tool_of(server: str, definition: Message) -> Tool:
    return _tools(jsonio.dumps([server, definition]))


def _read_tool(data: bytes) -> Tool:
    server, definition = jsonio.loads(data)
    hints, schema, risk = object_of(definition.get("annotations")), definition.get("inputSchema"), None
    # Only what the server really says counts. By the protocol's defaults, nearly every tool would be destructive.
    if hints.get("readOnlyHint") is False:
        risk = Risk.MEDIUM
    if hints.get("destructiveHint") is True and hints.get("readOnlyHint") is not True:
        risk = Risk.HIGH
    name, description = f"mcp.{server}.{definition['name']}", text_of(definition.get("description"))
    return Tool(name, description, b"" if schema is None else jsonio.dumps(schema), hinted_risk=risk)


_tools = SizedCache(_read_tool, CACHE_BYTES, growth=2)
