"""The client's end of one request, over ASGI."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any
from urllib.parse import parse_qs

from toolrein.core.errors import ProxyError, TooLarge
from toolrein.core.log import log
from toolrein.transport.compression import MAX_BODY_BYTES, TOO_LARGE

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Headers = list[tuple[bytes, bytes]]

# What our server adds to a request's scope, since ASGI has no way to it, or only one that takes a task.
TRANSPORT = "toolrein.transport"  # to hang up with: a graceful close waits for the client to read
CLOSED = "toolrein.closed"  # a future that is done once the connection is lost
BODY_ARRIVED = "toolrein.body_arrived"  # set once all of the body has come

KEEP_ALIVE_SECONDS = 5.0
PATIENCE_SECONDS = 60.0  # with a client that has stopped sending, or reading
_SLOWEST_BYTES_PER_SECOND = 2**14  # of a body, so that a trickle cannot keep a request open
_SLICE_BYTES = 2**18


class ClientLeft(Exception):
    """The client hung up."""


class TooSlow(ProxyError):
    status = 408
    code = "request_timeout"
    retry_may_help = True


class ShuttingDown(ProxyError):
    """The server has stopped waiting for open requests."""

    status = 503
    code = "shutting_down"
    retry_may_help = True


def _text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def _hang_up(transport: asyncio.Transport) -> None:
    log.warning("A client stopped reading its reply for %g seconds, and was disconnected.", PATIENCE_SECONDS)
    transport.abort()


class Client:
    def __init__(self, scope: Message, receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.raw_path: str = scope.get("raw_path", b"").decode("latin-1") or self.path  # optional in ASGI
        self.query: str = scope["query_string"].decode("latin-1")
        self.header_list = [(name.decode("latin-1"), _text(value)) for name, value in scope["headers"]]
        self.headers = dict(self.header_list)
        if "key=" in self.query and (keys := parse_qs(self.query).get("key")):
            self.headers.setdefault("x-goog-api-key", keys[0])  # Gemini takes its key in either place
        self.our_headers: dict[bytes, bytes] = {}  # added to whatever reply goes out
        self.received_at = 0.0  # when the last of the body came, by the monotonic clock
        self.started = False
        self.gone = False
        self._receive = receive
        self._send = send
        self._scope = scope
        self.ended = False
        self._last_write = 0.0
        self._writing = asyncio.Lock()  # a large write takes many sends, and nothing may land between them
        self._heartbeat: asyncio.TimerHandle | asyncio.Task[None] | None = None

    async def body(self) -> bytes:
        length = self.headers.get("content-length", "")
        if length.isdecimal() and int(length) > MAX_BODY_BYTES:
            raise TooLarge(TOO_LARGE)
        parts, size = [], 0
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            message = await (self._receive() if BODY_ARRIVED in self._scope else self._receive_by(deadline))
            if message["type"] == "http.disconnect":
                raise ClientLeft
            parts.append(message.get("body", b""))
            size += len(parts[-1])
            deadline += len(parts[-1]) / _SLOWEST_BYTES_PER_SECOND
            if size > MAX_BODY_BYTES:
                raise TooLarge(TOO_LARGE)
            if not message.get("more_body"):
                self.received_at = time.monotonic()
                return b"".join(parts)

    async def _receive_by(self, deadline: float) -> Message:
        try:
            async with asyncio.timeout(min(deadline - time.monotonic(), PATIENCE_SECONDS)):
                return await self._receive()
        except TimeoutError:
            self.our_headers[b"connection"] = b"close"
            raise TooSlow("The request's body did not arrive in time.") from None

    def present(self) -> "_Presence":
        """Stops an `async with` block with ClientLeft as soon as the client hangs up, or with ShuttingDown."""
        return _Presence(self, self._scope[CLOSED])

    def stop_keep_alive(self) -> None:
        if self._heartbeat:
            self._heartbeat.cancel()
            self._heartbeat = None  # it refers back to us, which would keep the whole request in memory

    async def respond(self, status: int, headers: Iterable[tuple[bytes, bytes]], body: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        self.ended = True
        await self._send_body(body, more=False)  # a reply in one piece has no other writer to lock out

    async def start(self, status: int, headers: Headers) -> None:
        self.started = True
        self._last_write = time.monotonic()
        await self._send(
            {
                "type": "http.response.start",
                "status": status,
                "headers": [*headers, *self.our_headers.items()],
            }
        )

    async def write(self, data: bytes) -> None:
        async with self._writing:
            await self._send_body(data, more=True)

    async def end(self, data: bytes = b"") -> None:
        self.ended = True
        async with self._writing:
            await self._send_body(data, more=False)

    async def _send_body(self, data: bytes, more: bool) -> None:
        """In slices, so that the server buffers little, and a client that does not read is noticed."""
        transport: asyncio.Transport = self._scope[TRANSPORT]
        for at in range(0, len(data) or 1, _SLICE_BYTES):
            end = at + _SLICE_BYTES
            message = {
                "type": "http.response.body",
                "body": data[at:end],
                "more_body": more or end < len(data),
            }
            if not transport.get_write_buffer_size():
                await self._send(message)
                continue
            timer = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, _hang_up, transport)
            try:
                await self._send(message)
            finally:
                timer.cancel()
        self._last_write = time.monotonic()

    def keep_alive(self, beat: Callable[[], bytes]) -> None:
        """Fill silences, so that nothing between us and the client gives up while calls are kept back."""

        async def run() -> None:
            while not self.ended:
                await asyncio.sleep(self._last_write + KEEP_ALIVE_SECONDS - time.monotonic())
                async with self._writing:
                    if not self.ended and time.monotonic() - self._last_write >= KEEP_ALIVE_SECONDS:
                        await self._send_body(beat(), more=True)

        def begin() -> None:
            self._heartbeat = asyncio.create_task(run())

        # A reply that ends before its first beat is due needs no task.
        due_in = self._last_write + KEEP_ALIVE_SECONDS - time.monotonic()
        self._heartbeat = asyncio.get_running_loop().call_later(due_in, begin)


class _Presence:
    """Cancels the task in its block when the client's connection closes, and says why the task was cancelled."""

    def __init__(self, client: Client, closed: asyncio.Future[None]) -> None:
        self._client = client
        self._closed = closed
        self._task: asyncio.Task[Any] | None = None  # set while the block runs

    async def __aenter__(self) -> None:
        self._task = asyncio.current_task()
        self._closed.add_done_callback(self._interrupt)

    def _interrupt(self, _: object) -> None:
        if self._task and not self._client.ended:
            self._client.gone = True
            self._task.cancel()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        task, self._task = self._task, None
        assert task is not None
        self._closed.remove_done_callback(self._interrupt)
        self._client.stop_keep_alive()
        if isinstance(error, asyncio.CancelledError):
            while task.uncancel():
                pass
            raise (
                ClientLeft() if self._client.gone else ShuttingDown("toolrein is shutting down. Try again.")
            ) from None
        # A cancellation that was put off must not strike the work that records how the request ended.
        while task.cancelling():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(0)
            task.uncancel()
