"""Carries one upstream reply to the client, keeping back what must wait for a verdict."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

import aiohttp

from toolrein.core.errors import UpstreamFailed
from toolrein.dialects import eventstream
from toolrein.dialects.base import Reply, ReplyOptions, Request
from toolrein.dialects.openings import has_content
from toolrein.dialects.sse import BOM
from toolrein.gateway.affinity import SIGNED
from toolrein.transport.downstream import KEEP_ALIVE_SECONDS, Client, Headers
from toolrein.transport.targets import Target, relayed_headers
from toolrein.transport.upstream import UpstreamError, UpstreamRequest, Upstreams, pieces

_LINGER_SECONDS = 0.05  # for the end of a finished stream, so that its connection can be used again
_LONGEST_OPENING_SECONDS = 60  # some clients give up on a stream that has keep-alives but no events
_MAX_OPENING_BYTES = 8 * 2**20
_OVERLAP_BYTES = 64  # so that a signature is noticed wherever a read ends


class Heartbeat:
    """The keep-alives of the client's stream. The upstream that it began with may not be the one that answers."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._beats: list[Callable[[], bytes]] = []

    def use(self, beat: Callable[[], bytes]) -> None:
        beats = self._beats  # the client must not refer back to us, which would keep the request in memory
        if not beats:
            self._client.keep_alive(lambda: beats[-1]())
        beats.append(beat)


class Relay:
    def __init__(
        self,
        upstreams: Upstreams,
        client: Client,
        request: Request,
        outgoing: UpstreamRequest,
        options: ReplyOptions,
        verbatim: bool,
        heartbeat: Heartbeat,
        may_fail_over: bool = False,
        notes_signatures: bool = False,
    ) -> None:
        """With `verbatim`, for shadow mode, the client gets the upstream's bytes and the reply is only read.

        With `may_fail_over`, the events that open a stream are kept back until content follows them.
        """
        self._heartbeat = heartbeat
        self._may_fail_over = may_fail_over
        # A re-ask continues a stream that is open already.
        self._keeps_opening = may_fail_over and options.earlier is None
        self._opening = b""
        self._is_open = options.earlier is not None
        self._late_headers: asyncio.Task[None] | None = None
        self._frames: eventstream.FrameReader | None = None
        self._last_read = b"" if notes_signatures else None
        self.is_signed = False  # the reply holds something that only its upstream can read
        self._upstreams = upstreams
        self._client = client
        self._request = request
        self._options = options
        self._verbatim = verbatim
        self.outgoing = outgoing
        self.reply: Reply | None = None
        self.status = 200
        self.headers: Headers = []
        self.complete = False
        self.wrote = False
        self.sent_at = time.monotonic()
        self.first_byte_at: float | None = None
        self.ended_at: float | None = None

    async def run(self) -> Reply:
        try:
            async with await self._send() as response:
                self.status, self.headers = response.status, relayed_headers(response.raw_headers)
                return await self._read(response)
        finally:
            self.ended_at = time.monotonic()
            if self._late_headers:
                self._late_headers.cancel()

    async def play(self, data: bytes) -> None:
        """A reply of our own making goes the same way as the upstream's."""
        stream = self._request.stream
        self.reply = self._request.reply(stream, self._options)
        self.headers = [(b"content-type", self._request.stream_type if stream else b"application/json")]
        await self._pass(self.reply.feed(data) + self.reply.close())

    async def _send(self) -> aiohttp.ClientResponse:
        try:
            return await self._upstreams.send(self.outgoing, self._request.encode())
        except UpstreamError as error:
            if error.status not in (400, 422) or not self._request.withdraw(error.body):
                raise
        return await self._upstreams.send(self.outgoing, self._request.encode())

    async def _read(self, response: aiohttp.ClientResponse) -> Reply:
        opening = b""
        async for data in pieces(response, self.outgoing.target):
            if self.reply is None:
                self.first_byte_at = self.first_byte_at or time.monotonic()
                opening += data
                # Content types lie, so the first character tells a stream from a whole reply.
                first = opening.lstrip(BOM + b" \t\r\n")[:1]
                if not first:
                    opening = opening[:3]
                    continue
                self.reply, data = self._reply_for(streamed=first != b"{"), opening
                if (
                    first == b"\0"
                    and self._request.stream_type == eventstream.CONTENT_TYPE
                    and self._verbatim
                ):
                    self._frames = eventstream.FrameReader()
            if self._last_read is not None and not self.is_signed:
                self._last_read = self._last_read[-_OVERLAP_BYTES:] + data
                self.is_signed = bool(SIGNED.search(self._last_read))
            ready = self.reply.feed(data)
            await self._pass(data if self._verbatim else ready)
            if self.reply.over and not self._verbatim:
                await _linger(response)
                break
        if self.reply is None:
            raise UpstreamFailed("The upstream's reply is empty.", retry_may_help=True)
        rest = self.reply.close()
        has_ending = self.reply.over or self.reply.finish_reasons or not self.reply.streamed
        if self._may_fail_over and not (has_ending or self.wrote or has_content(rest)):
            raise UpstreamFailed("The upstream's stream ended before it had any content.")
        self.complete = True
        await self._pass(b"" if self._verbatim else rest)
        return self.reply

    def _reply_for(self, streamed: bool) -> Reply:
        reply = self._request.reply(streamed, self._options)
        if self._verbatim:
            return reply
        if reply.streamed != self._request.stream:
            raise UpstreamFailed(
                f"The upstream did not answer with {'a stream' if self._request.stream else 'JSON'}."
            )
        if reply.streamed != streamed:
            others = [header for header in self.headers if header[0] != b"content-type"]
            self.headers = [*others, (b"content-type", self._request.stream_type)]
        return reply

    async def _pass(self, data: bytes) -> None:
        reply, client = self.reply, self._client
        assert reply is not None
        if self._keeps_opening and reply.streamed:
            self._opening += data
            if not self._must_open(data):
                self._late_headers = self._late_headers or asyncio.create_task(self._send_headers_late())
                return
            data, self._opening, self._keeps_opening = self._opening, b"", False
        has_begun = reply.streamed and (reply.response_id or reply.output_bytes or self.complete)
        if (data or has_begun) and not (self._is_open and client.started):
            self._is_open = True
            if not client.started:
                await client.start(self.status, self.headers)
            if reply.streamed and not self._verbatim:
                self._heartbeat.use(reply.keep_alive)
        if data:
            self.wrote = True
            await client.write(self._scrubbed(data))

    def _must_open(self, data: bytes) -> bool:
        assert self.reply is not None and self.first_byte_at is not None
        is_late = time.monotonic() - self.first_byte_at > _LONGEST_OPENING_SECONDS and not self.reply.over
        return self.complete or is_late or len(self._opening) > _MAX_OPENING_BYTES or has_content(data)

    async def _send_headers_late(self) -> None:
        """Keep a client waiting while content is slow to come, with nothing that ties it to this reply."""
        await asyncio.sleep(KEEP_ALIVE_SECONDS)
        if not self._client.started:
            self._heartbeat.use(self._request.reply(True, ReplyOptions()).keep_alive)
            await self._client.start(self.status, self.headers)

    def _scrubbed(self, data: bytes) -> bytes:
        """Without our key. A binary frame that quotes it is made anew, for its lengths and checksums."""
        target = self.outgoing.target
        if self._frames is None or target.key is None:
            scrubbed = target.scrub(data)
            if scrubbed == data or not data.startswith(b"\0"):
                return scrubbed
        frames = (self._frames or eventstream.FrameReader()).feed(data)  # only the upstream splits frames
        return b"".join(_scrubbed_frame(frame, target) for frame in frames)

    async def end(self, data: bytes) -> None:
        data = self._scrubbed(self._opening + data)
        if self._client.started:
            await self._client.end(data)
        else:
            await self._client.respond(self.status, self.headers, data)


def _scrubbed_frame(frame: eventstream.Frame, target: Target) -> bytes:
    if target.scrub(frame.raw) == frame.raw:
        return frame.raw
    headers, payload = frame.headers, target.scrub(frame.payload)
    if ":event-type" in headers:
        return eventstream.event_frame(headers[":event-type"], payload)
    kind = headers.get(":exception-type") or headers.get(":error-code", "")
    return eventstream.exception_frame(kind, payload or b"{}")


async def _linger(response: aiohttp.ClientResponse) -> None:
    if not response.content.is_eof():
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(_LINGER_SECONDS):
                await response.content.wait_eof()
