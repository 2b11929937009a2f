"""Carries one upstream reply to the client, keeping back what must wait for a verdict."""

import asyncio
import time
from contextlib import suppress

import aiohttp

from toolrein.core.errors import UpstreamFailed
from toolrein.dialects.base import Reply, ReplyOptions, Request
from toolrein.dialects.sse import BOM
from toolrein.transport.downstream import Client, Headers
from toolrein.transport.targets import relayed_headers
from toolrein.transport.upstream import UpstreamError, UpstreamRequest, Upstreams, pieces

_LINGER_SECONDS = 0.05  # for the end of a finished stream, so that its connection can be used again


class Relay:
    def __init__(
        self,
        upstreams: Upstreams,
        client: Client,
        request: Request,
        outgoing: UpstreamRequest,
        options: ReplyOptions,
        verbatim: bool,
    ) -> None:
        """With `verbatim`, for shadow mode, the client gets the upstream's bytes and the reply is only read."""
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
            ready = self.reply.feed(data)
            await self._pass(data if self._verbatim else ready)
            if self.reply.over and not self._verbatim:
                await _linger(response)
                break
        if self.reply is None:
            raise UpstreamFailed("The upstream's reply is empty.", retry_may_help=True)
        rest = self.reply.close()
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
        if not client.started and (data or (reply.streamed and reply.response_id)):
            await client.start(self.status, self.headers)
            if reply.streamed and not self._verbatim:
                client.keep_alive(reply.keep_alive)
        if data:
            self.wrote = True
            await client.write(self.outgoing.target.scrub(data))

    async def end(self, data: bytes) -> None:
        data = self.outgoing.target.scrub(data)
        if self._client.started:
            await self._client.end(data)
        else:
            await self._client.respond(self.status, self.headers, data)


async def _linger(response: aiohttp.ClientResponse) -> None:
    if not response.content.is_eof():
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(_LINGER_SECONDS):
                await response.content.wait_eof()
