"""A client's connection to a server, which outlives the server's crashes and changes to its rules."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from toolrein import __version__
from toolrein.core.concurrency import await_uncancelled
from toolrein.core.errors import SetupError
from toolrein.mcp.channel import Channel
from toolrein.mcp.child import Child
from toolrein.mcp.headers import MirroredHeaders
from toolrein.mcp.messages import (
    CAPABILITIES_KEY,
    VERSION_KEY,
    Connection,
    Emit,
    Message,
    ServerFailed,
    meta_of,
    notification,
    with_params,
)
from toolrein.mcp.remote import Remote, SessionExpired
from toolrein.rules.mcp import McpServer

GRACE_SECONDS = 10  # for calls that are running when their server's entry is changed or removed
_STATELESS_VERSION, _SESSION_VERSION = "2026-07-28", "2025-11-25"


async def ignore(_: Message) -> None:
    """An `Emit` for a request whose notifications nobody wants."""


class Link:
    """The server is started by the first request, and again by the first one after it has ended."""

    def __init__(
        self,
        name: str,
        server: Callable[[], McpServer | None],
        unprompted: Callable[[Message], None] | None,
        mirrored: MirroredHeaders | None = None,
    ) -> None:
        """`server` gives its entry in the rules as they are now."""
        self.name = name
        self.channel: Channel | None = None
        self.last_used = time.monotonic()
        self.before_start: Callable[[], None] = lambda: None  # may refuse, by raising ServerFailed
        self._server = server
        self._unprompted = unprompted
        self._mirrored = mirrored or MirroredHeaders()
        self._initialize: Message | None = None
        self._changing = asyncio.Lock()
        self._closing: set[asyncio.Task[None]] = set()

    async def request(self, message: Message, emit: Emit) -> Message:
        try:
            response = await (await self._ready()).request(message, emit)
        except SessionExpired:
            response = await (await self._ready()).request(message, emit)
        finally:
            self.last_used = time.monotonic()
        if message["method"] == "initialize" and "result" in response:
            self._initialize = message
        elif message["method"] == "tools/list":
            self._mirrored.learn(response)
        return response

    async def pass_on(self, message: Message) -> None:
        """A notification or a response means nothing to a server that has ended, so it starts none."""
        if self.channel and not self.channel.has_ended:
            await self.channel.pass_on(message)

    def stop(self, problem: str, grace: float = 0) -> None:
        """End the server, in the background. What is still open after `grace` seconds fails with `problem`."""

        async def close(channel: Channel) -> None:
            deadline = time.monotonic() + grace
            while channel.is_busy and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            channel.end(problem)
            await channel.close()

        if self.channel:
            task = asyncio.create_task(close(self.channel))
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)
            self.channel = None

    def follow_rules(self) -> None:
        if not self._changing.locked():  # a server that is half started cannot be ended
            self._drop_if_outdated()

    def _drop_if_outdated(self) -> None:
        server, channel = self._server(), self.channel
        if channel and server and server.address == channel.server.address and not channel.has_ended:
            channel.server = server
        elif channel:
            self.stop("has ended" if channel.has_ended else "was changed in the rules", GRACE_SECONDS)

    async def close(self) -> None:
        self._server = lambda: None
        self.stop("was shut down")
        await asyncio.gather(*self._closing)

    async def _ready(self) -> Channel:
        async with self._changing:
            self._drop_if_outdated()
            if self.channel:
                return self.channel
            if (server := self._server()) is None:
                raise ServerFailed(self.name, "is no longer served", may_have_reached=False)
            channel: Channel
            if server.url:
                channel = Remote(self.name, server, self._unprompted, self._mirrored)
            else:
                self.before_start()
                channel = Child(self.name, server, self._unprompted)
            self.channel = channel
            try:
                await await_uncancelled(asyncio.create_task(channel.start()))
                if self._initialize:
                    if "error" in await channel.request(self._initialize, ignore):
                        raise ServerFailed(self.name, "refused to begin a new session")
                    await channel.pass_on(notification("initialized"))
            except BaseException as error:
                self.stop("could not be started")
                if isinstance(error, ServerFailed):
                    error.may_have_reached = False
                raise
            return channel


class _WithEnvelope:
    """Adds to each request what revision 2026-07-28 wants in it."""

    def __init__(self, link: Link, envelope: Message) -> None:
        self._link = link
        self._envelope = envelope

    async def request(self, message: Message, emit: Emit) -> Message:
        return await self._link.request(with_params(message, _meta=self._envelope | meta_of(message)), emit)


@asynccontextmanager
async def connected(name: str, server: McpServer) -> AsyncIterator[Connection]:
    """A connection for a command, ready for requests in either revision. No rule is applied to it."""
    link = Link(name, lambda: server, None)
    client = {"name": "toolrein", "version": __version__}
    envelope = {VERSION_KEY: _STATELESS_VERSION, CAPABILITIES_KEY: {}}
    stateless = _WithEnvelope(link, envelope | {"io.modelcontextprotocol/clientInfo": client})
    params = {"protocolVersion": _SESSION_VERSION, "capabilities": {}, "clientInfo": client}
    try:
        # Every server that knows `initialize` answers it, while an older one may exit or hang on a probe.
        try:
            opened = await link.request(
                {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}, ignore
            )
        except ServerFailed as error:
            opened = {"error": {"message": error.problem}}
            if error.code == "upstream_timeout":
                raise
        if "result" in opened:
            await link.pass_on(notification("initialized"))
            yield link
        elif "result" in await stateless.request(
            {"jsonrpc": "2.0", "id": 0, "method": "server/discover"}, ignore
        ):
            yield stateless
        else:
            raise ServerFailed(name, f"refused to begin a session: {opened['error'].get('message')}")
    except ServerFailed as error:
        raise SetupError(error.message) from None
    finally:
        await link.close()
