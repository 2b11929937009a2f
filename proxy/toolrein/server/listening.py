"""Serves one ASGI application on one port."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from toolrein.core.errors import SetupError
from toolrein.transport import downstream

DRAIN_SECONDS = 25  # under the 30 that orchestrators allow before they kill
_SETTLE_SECONDS = 3
_BACKLOG = 4096
_IDLE_SECONDS = 120  # longer than clients' and load balancers', so that they are the ones to close
_TLS_GOODBYE_SECONDS = 1.0
MAX_HEAD_BYTES = 256 * 1024
_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class Tls(NamedTuple):
    cert: Path
    key: Path | None  # None if the certificate's file holds it

    def check(self) -> None:
        """uvicorn would load them only once it runs, in each process."""
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.cert, self.key, password="")
        except OSError as error:
            raise SetupError(
                f"Cannot serve TLS with {self.cert} and {self.key or 'no --tls-key'}: {error.strerror}. "
                "Give a PEM certificate chain and its own key, which must not be encrypted."
            ) from None


class _Protocol(HttpToolsProtocol):
    """Limits the size and time of a request's line and headers, which uvicorn would read without end.

    It also adds to each request's scope what `downstream.Client` needs to know of the connection.
    """

    _head_bytes: int | None = None  # None unless a head is being read
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._closed: asyncio.Future[None] = self.loop.create_future()
        self._start_clock()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_clock()
        super().connection_lost(exc)
        self._closed.set_result(None)

    def shutdown(self) -> None:
        """Closing TLS waits for the client's answer, and an idle client is not reading."""
        super().shutdown()
        if self.transport.is_closing() and not self.transport.get_write_buffer_size():
            self.loop.call_later(_TLS_GOODBYE_SECONDS, self.transport.abort)

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        is_idle = self.cycle is None or self.cycle.response_complete
        if (self._head_bytes or 0) > MAX_HEAD_BYTES:
            if is_idle:
                self.transport.write(_TOO_LARGE)
            self.transport.close()
        elif is_idle:
            self._start_clock()

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()
        scope = cast(downstream.Message, self.scope)
        scope[downstream.TRANSPORT], scope[downstream.CLOSED] = self.transport, self._closed

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_clock()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        super().on_message_complete()
        cast(downstream.Message, self.scope)[downstream.BODY_ARRIVED] = True
        if not self.pipeline:  # uvicorn pauses at a large body, and would then not notice a hang-up
            self.flow.resume_reading()

    def _start_clock(self) -> None:
        self._deadline = self._deadline or self.loop.call_later(
            downstream.PATIENCE_SECONDS, self.transport.abort
        )

    def _stop_clock(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the command handles signals, for both ports at once


def bind(host: str, port: int, flag: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with {flag}."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def url_of(listener: socket.socket, tls: Tls | None = None) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    scheme = "https" if tls else "http"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


@asynccontextmanager
async def serving(app: Any, listener: socket.socket, tls: Tls | None = None) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=_Protocol,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        backlog=_BACKLOG,
        ssl_certfile=tls.cert if tls else None,
        ssl_keyfile=tls.key if tls else None,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await task
        if cut_off := server.server_state.tasks:  # uvicorn cancels them, and does not wait for their records
            await asyncio.wait(cut_off, timeout=_SETTLE_SECONDS)
