"""Limits on a request's line and headers, which uvicorn would wait for and gather without end."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from toolrein.transport import downstream

MAX_HEAD_BYTES = 256 * 1024
_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class BoundedHeads(HttpToolsProtocol):
    _head_bytes: int | None = None  # None unless a head is being read
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_clock()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_clock()
        super().connection_lost(exc)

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

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_clock()
        super().on_headers_complete()

    def _start_clock(self) -> None:
        self._deadline = self._deadline or self.loop.call_later(
            downstream.PATIENCE_SECONDS, self.transport.abort
        )

    def _stop_clock(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
