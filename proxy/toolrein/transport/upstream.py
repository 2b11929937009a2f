"""Pooled connections to upstreams, and retries that do not multiply with the SDK's."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import aiohttp
from yarl import URL

from toolrein.core.errors import UpstreamFailed, UpstreamTimeout
from toolrein.core.network import retry_after
from toolrein.transport.downstream import Client, Headers
from toolrein.transport.rests import Rests
from toolrein.transport.targets import Target, relayed_headers

MAX_REPLY_BYTES = 256 * 2**20
_MAX_ERROR_BYTES = 2**20
_CONNECT_SECONDS = 10
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
_AUTO_HEADERS = frozenset({"user-agent", "accept", "content-type"})  # aiohttp would add its own
_UNSENT_TYPE = "application/json"  # a payload must have one, but only the client's own header is sent
_FIRST_BACKOFF_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 10  # a longer Retry-After is the client's to honour


class UpstreamError(Exception):
    """The upstream answered with an error, which the client gets as it is."""

    def __init__(self, status: int, headers: Headers, body: bytes) -> None:
        super().__init__(status)
        self.status = status
        self.headers = headers
        self.body = body

    @property
    def retry_after(self) -> float:
        """The seconds that the upstream asks us to wait."""
        headers = {name: value.decode("latin-1") for name, value in self.headers}
        with suppress(KeyError, ValueError):
            return float(headers[b"retry-after-ms"]) / 1000
        return retry_after(headers.get(b"retry-after", ""), time.time())


@dataclass(slots=True)
class UpstreamRequest:
    """A request to an upstream, apart from its body, and how its tries have gone."""

    target: Target
    method: str
    url: URL
    headers: list[tuple[str, str]]
    may_retry: bool
    retries: int = 0
    in_flight: bool = False  # the upstream may be working, and billing

    @classmethod
    def for_client(
        cls, client: Client, target: Target, path: str, agent_key: str | None, may_retry: bool
    ) -> Self:
        url = target.url(path, client.query, agent_key, client.raw_path)
        return cls(target, client.method, url, target.headers(client.header_list, agent_key), may_retry)


class Upstreams:
    def __init__(self) -> None:
        self.rests = Rests()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=30),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_line_size=2**16,
            max_field_size=2**16,
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(self, outgoing: UpstreamRequest, body: bytes) -> aiohttp.ClientResponse:
        """A successful response, which the caller must release."""
        allowed = outgoing.target.upstream.retries if outgoing.may_retry else 0
        while True:
            try:
                return await self._send_in_time(outgoing, body)
            except UpstreamError as error:
                outgoing.in_flight = False
                wait = _wait_before_retry(error, _backoff(outgoing.retries))
                if wait is None or not allowed:
                    raise
                if outgoing.retries >= allowed:
                    others = [header for header in error.headers if header[0] != b"x-should-retry"]
                    error.headers = [*others, (b"x-should-retry", b"false")]
                    raise
            except UpstreamFailed as error:
                outgoing.in_flight = isinstance(error, UpstreamTimeout)
                if error.code != "upstream_unreachable":
                    raise
                if outgoing.retries >= allowed:
                    error.retry_may_help = not allowed
                    raise
                wait = _backoff(outgoing.retries)
            outgoing.retries += 1
            await asyncio.sleep(wait)

    async def _send_in_time(self, outgoing: UpstreamRequest, body: bytes) -> aiohttp.ClientResponse:
        """aiohttp's clock starts once the body is signed and written: never, if the upstream does not read."""
        try:
            async with asyncio.timeout(_CONNECT_SECONDS + outgoing.target.upstream.timeout):
                return await self._send_once(outgoing, body)
        except TimeoutError:
            raise _silent(outgoing.target) from None

    async def _send_once(self, outgoing: UpstreamRequest, body: bytes) -> aiohttp.ClientResponse:
        target = outgoing.target
        headers = await target.signed(outgoing.method, outgoing.url, outgoing.headers, body)
        outgoing.in_flight = True
        try:
            response = await self._session.request(
                outgoing.method,
                outgoing.url,
                headers=headers,
                data=aiohttp.BytesPayload(body, content_type=_UNSENT_TYPE) if body else None,
                skip_auto_headers=_AUTO_HEADERS.difference(dict(headers)) or None,  # skipping is slow
                proxy=target.proxy,
                allow_redirects=False,
                timeout=_timeouts(target.upstream.timeout),
            )
            if response.status < 300:
                return response
            async with response:
                if response.status < 400 and response.status != 304:
                    # An SDK would follow it, and get calls that we never saw.
                    raise UpstreamFailed(
                        f"The upstream `{target.name}` answered with a redirect. Correct its `url`."
                    )
                try:
                    content = await response.content.readexactly(_MAX_ERROR_BYTES)
                except asyncio.IncompleteReadError as whole:
                    content = whole.partial
        except _NETWORK_ERRORS as error:
            raise _failure(target, error, "upstream_unreachable") from None
        relayed = [(name, target.scrub(value)) for name, value in relayed_headers(response.raw_headers)]
        raise UpstreamError(response.status, relayed, target.scrub(content))


def _backoff(retries: int) -> float:
    return min(_FIRST_BACKOFF_SECONDS * 2.0**retries, _LONGEST_WAIT_SECONDS) * random.uniform(0.75, 1)


@lru_cache(maxsize=64)
def _timeouts(silence: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=silence)


async def pieces(response: aiohttp.ClientResponse, target: Target) -> AsyncIterator[bytes]:
    size = 0
    try:
        while data := await response.content.readany():
            size += len(data)
            if size > MAX_REPLY_BYTES:
                raise UpstreamFailed(f"The upstream's reply is over {MAX_REPLY_BYTES >> 20} MiB.")
            yield data
    except _NETWORK_ERRORS as error:
        raise _failure(target, error, "upstream_dropped") from None


def _silent(target: Target) -> UpstreamTimeout:
    message = f"The upstream `{target.name}` was silent for {target.upstream.timeout:g} seconds."
    return UpstreamTimeout(message, retry_may_help=True)


def _failure(target: Target, error: Exception, code: str) -> UpstreamFailed:
    """aiohttp's messages quote URLs, which may hold keys, so only the kind of failure is told."""
    if isinstance(error, aiohttp.SocketTimeoutError):
        return _silent(target)
    what = "could not be reached" if code == "upstream_unreachable" else "dropped the connection"
    message = f"The upstream `{target.name}` at {target.server} {what} ({type(error).__name__})."
    return UpstreamFailed(message, code=code, retry_may_help=True)


def _wait_before_retry(error: UpstreamError, backoff: float) -> float | None:
    passing = error.status == 429 or (error.status >= 500 and error.status != 501)
    if not passing or (b"x-should-retry", b"false") in error.headers or b"insufficient_quota" in error.body:
        return None
    wait = max(backoff, error.retry_after)
    return wait if wait <= _LONGEST_WAIT_SECONDS else None
