"""A connection to a server for a command, such as `mcp tools`. No rule is applied to it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from toolrein import __version__
from toolrein.core.errors import SetupError
from toolrein.mcp.child import Child
from toolrein.mcp.headers import MirroredHeaders
from toolrein.mcp.messages import (
    CAPABILITIES_KEY,
    VERSION_KEY,
    Connection,
    Emit,
    Message,
    ServerFailed,
    notification,
    with_params,
)
from toolrein.mcp.remote import Remote
from toolrein.rules.mcp import McpServer

_CLIENT = {"name": "toolrein", "version": __version__}
_ENVELOPE = {VERSION_KEY: "2026-07-28", CAPABILITIES_KEY: {}, "io.modelcontextprotocol/clientInfo": _CLIENT}
_OPENING = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": _CLIENT}
_INITIALIZE = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": _OPENING}
_PROBE = {"jsonrpc": "2.0", "id": 0, "method": "server/discover"}


async def ignore(_: Message) -> None:
    """An `Emit` for a request whose notifications nobody wants."""


class _Stateless(NamedTuple):
    connection: Connection

    async def request(self, message: Message, emit: Emit) -> Message:
        return await self.connection.request(with_params(message, _meta=_ENVELOPE), emit)


@asynccontextmanager
async def connected(name: str, server: McpServer) -> AsyncIterator[Connection]:
    channel = Remote(name, server, None, MirroredHeaders()) if server.url else Child(name, server, None)
    try:
        await channel.start()
        # A newer server refuses `initialize` in good order, while an older one may exit or hang on a probe.
        if "result" in (opened := await channel.request(_INITIALIZE, ignore)):
            await channel.pass_on(notification("initialized"))
            yield channel
        elif "result" in await _Stateless(channel).request(_PROBE, ignore):
            yield _Stateless(channel)
        else:
            raise ServerFailed(name, f"refused to begin a session: {opened['error'].get('message')}")
    except ServerFailed as error:
        raise SetupError(error.message) from None
    finally:
        await channel.close("was shut down")
