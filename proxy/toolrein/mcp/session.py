"""What one client has open with one server. It outlives the server's crashes, and changes to its rules."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from toolrein.core import jsonio
from toolrein.core.concurrency import await_uncancelled
from toolrein.core.errors import BadKey, ProxyError, StoreDown
from toolrein.core.identity import Identity
from toolrein.core.log import log, log_bug
from toolrein.enforcement.sessions import check_still_admitted
from toolrein.gateway.services import Services
from toolrein.mcp.channel import Channel
from toolrein.mcp.child import Child
from toolrein.mcp.door import Door
from toolrein.mcp.exchange import Exchange
from toolrein.mcp.headers import MirroredHeaders
from toolrein.mcp.link import ignore
from toolrein.mcp.messages import (
    CANCELLED,
    LISTEN,
    Emit,
    Message,
    ServerFailed,
    failure,
    notification,
    params_of,
)
from toolrein.mcp.remote import Remote, SessionExpired
from toolrein.policy.policy import Policy

GRACE_SECONDS = 10  # for calls that are running when their server's entry changes, or `mcp run` is ended
_IDLE_SECONDS = 30 * 60
_MAX_WAITING_BYTES = 2**20  # of messages for a client that is not listening

Answering = asyncio.Task[Message | None]


class Session:
    """The server is started by the first request, and again by the first one after it has ended."""

    def __init__(
        self,
        services: Services,
        door: Door,
        server: str,
        mirrored: MirroredHeaders,
        before_start: Callable[[], None] = lambda: None,
        is_shared: bool = False,
    ) -> None:
        """`before_start` may refuse a program. A shared session serves many clients of revision 2026-07-28."""
        self.server = server
        self.mirrored = mirrored
        self.channel: Channel | None = None
        self.last_used = time.monotonic()
        self.running: dict[Answering, object] = {}  # with each request's id
        self.streams: dict[Answering, Callable[[Policy], None]] = {}  # endless, so their callers are checked
        self._services = services
        self._door = door
        self._before_start = before_start
        self._is_shared = is_shared
        self._initialize: Message | None = None
        self._starting = asyncio.Lock()
        self._closing: set[asyncio.Task[None]] = set()
        self._listener: Answering | None = None
        self._waiting: asyncio.Queue[bytes] = asyncio.Queue()
        self._waiting_bytes = 0

    def start(
        self, identity: Identity, request: Message, emit: Emit, left: asyncio.Future[None] | None = None
    ) -> Answering:
        """Take a request through the door. The task gives its response, unless it is cancelled."""

        async def answer() -> Message:
            try:
                return await self._door.handle(Exchange(self.server, identity, request, self, emit, left))
            except Exception as error:
                return failure(request["id"], for_client(error))

        task = (
            self._stream(identity, answer()) if request["method"] == LISTEN else asyncio.create_task(answer())
        )
        self.running[task] = request["id"]
        task.add_done_callback(self.running.pop)
        return task

    def listen(self, identity: Identity, emit: Emit) -> Answering:
        """Send on the server's messages that are about no request."""

        async def relay() -> None:
            while data := await self._waiting.get():
                self._waiting_bytes -= len(data)
                await emit(jsonio.loads(data))

        if self._listener:
            self._listener.cancel()  # the client has reconnected, and its earlier stream may be dead
        self._listener = self._stream(identity, relay())
        return self._listener

    async def request(self, message: Message, emit: Emit) -> Message:
        """The way from the door to the server."""
        try:
            response = await (await self._ready()).request(message, emit)
        except SessionExpired:
            response = await (await self._ready()).request(message, emit)
        finally:
            self.last_used = time.monotonic()
        if message["method"] == "initialize" and "result" in response:
            self._initialize = message
        elif message["method"] == "tools/list":
            self.mirrored.learn(response)
        return response

    async def pass_on(self, message: Message) -> None:
        """Take a notification or a response. Neither means anything to a new server, so they start none."""
        if message.get("method") != CANCELLED:
            if self.channel and not self.channel.has_ended:
                await self.channel.pass_on(message)
        elif not self._is_shared:  # there, the id could be another client's
            for task, request_id in self.running.items():
                if request_id == params_of(message).get("requestId"):
                    task.cancel()  # the server is told if the request has got that far

    def tend(self) -> None:
        """Stop a server that is idle or outdated, and the streams of callers that the rules no longer admit."""
        for stream, check in self.streams.items():
            try:
                check(self._services.policy)
            except BadKey:
                stream.cancel()
        if self.channel and not self._starting.locked():
            self._follow_rules()
            if time.monotonic() - self.last_used > _IDLE_SECONDS and not (self.running or self.streams):
                self.stop("was idle")

    def stop(self, problem: str, grace: float = 0) -> None:
        """End the server, in the background. What is still open after `grace` seconds fails with `problem`."""
        if self.channel:
            self._closing.add(task := asyncio.create_task(self.channel.close(problem, grace)))
            task.add_done_callback(self._closing.discard)
            self.channel = None

    async def close(self) -> None:
        tasks = self.running | self.streams
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self.stop("was shut down")
        await asyncio.gather(*self._closing)

    def _stream(self, identity: Identity, work: Coroutine[Any, Any, Message | None]) -> Answering:
        task = asyncio.create_task(work)
        self.streams[task] = partial(check_still_admitted, identity, self._services.policy)
        task.add_done_callback(self.streams.pop)
        return task

    def _keep(self, message: Message) -> None:
        self._door.notice(self.server, message)
        if self._waiting_bytes < _MAX_WAITING_BYTES:
            self._waiting.put_nowait(data := jsonio.dumps(message))
            self._waiting_bytes += len(data)

    def _follow_rules(self) -> None:
        server, channel = self._services.policy.rules.mcp.get(self.server), self.channel
        if channel and server and server.address == channel.server.address and not channel.has_ended:
            channel.server = server
        elif channel:
            self.stop("has ended" if channel.has_ended else "was changed in the rules", GRACE_SECONDS)

    async def _ready(self) -> Channel:
        async with self._starting:
            self._follow_rules()
            if self.channel:
                return self.channel
            name, unprompted = self.server, None if self._is_shared else self._keep
            if (server := self._services.policy.rules.mcp.get(name)) is None:
                raise ServerFailed(name, "is no longer served", may_have_reached=False)
            if server.url:
                self.channel = Remote(name, server, unprompted, self.mirrored)
            else:
                self._before_start()
                self.channel = Child(name, server, unprompted)
            try:
                await await_uncancelled(asyncio.create_task(self.channel.start()))
                if self._initialize:
                    if "error" in await self.channel.request(self._initialize, ignore):
                        raise ServerFailed(name, "refused to begin a new session")
                    await self.channel.pass_on(notification("initialized"))
            except BaseException as error:
                self.stop("could not be started")
                if isinstance(error, ServerFailed):
                    error.may_have_reached = False
                raise
            return self.channel


def for_client(error: Exception) -> ProxyError:
    """What a client may be told of an error. The rest goes to the log."""
    if isinstance(error, StoreDown):
        log.error("%s", error)
        return StoreDown("toolrein's store is not available, so no tool can be called.")
    if isinstance(error, ProxyError):
        return error
    log_bug("serving an MCP request", error)
    return ProxyError("toolrein failed. Its log has the cause.")
