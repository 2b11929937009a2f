"""The HTTP reply to one MCP request: plain JSON, or a stream once there is more to send than a response."""

import asyncio

from toolrein.core import jsonio
from toolrein.core.concurrency import await_uncancelled
from toolrein.mcp.messages import Message
from toolrein.transport.downstream import KEEP_ALIVE_SECONDS, Client

JSON = [(b"content-type", b"application/json")]
_EVENT = b"event: message\ndata: %b\n\n"
_STREAM = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class Reply:
    def __init__(self, client: Client) -> None:
        self.request_id: object = None  # for an error's response, once the request has been read
        self._client = client
        accept = client.headers.get("accept", "*/*").lower()
        self._may_stream = any(kind in accept for kind in ("text/event-stream", "text/*", "*/*"))

    async def emit(self, message: Message) -> None:
        await self._write(_EVENT % jsonio.dumps(message))

    async def keep_alive(self) -> None:
        await self._write(b": keep-alive\n\n")

    async def wait_for(self, task: asyncio.Future[Message | None], quietly: bool = False) -> Message | None:
        """The task's result, or None if it was cancelled. `quietly` leaves the status open until then."""
        async with self._client.present():  # a hang-up cancels the task, and raises ClientLeft
            try:
                while not (await asyncio.wait([task], timeout=None if quietly else KEEP_ALIVE_SECONDS))[0]:
                    await self.keep_alive()
            finally:
                if task.cancel():  # the door still has to record how the call ended
                    await await_uncancelled(asyncio.ensure_future(asyncio.wait([task])))
        return None if task.cancelled() else task.result()

    async def end(self, response: Message | None, status: int = 200) -> None:
        if self._client.started:
            await self._client.end(_EVENT % jsonio.dumps(response) if response else b"")
        elif response:
            await self._client.respond(status, JSON, jsonio.dumps(response))
        else:
            await self._client.respond(200, _STREAM, b"")

    async def _write(self, data: bytes) -> None:
        if self._may_stream:
            if not self._client.started:
                await self._client.start(200, _STREAM)
            await self._client.write(data)
