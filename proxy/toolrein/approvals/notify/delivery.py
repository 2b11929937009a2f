"""One HTTP exchange with a chat service, and the pace that each service allows.

URLs are secrets, and replies may repeat them, so no error quotes either.
"""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from toolrein.core import jsonio
from toolrein.core.errors import StoreDown
from toolrein.core.network import proxy_for, retry_after
from toolrein.rules.approvals import Channel
from toolrein.store import Store, Transaction

TIMEOUT_SECONDS = 10.0
LONGEST_WAIT = 600
# Slack allows a message a second and 50 updates a minute, Feishu 100 messages a minute, and DingTalk 20.
SECONDS_APART = {"slack": 1.2, "feishu": 0.65, "dingtalk": 3.2}
NO_AGENT = ""  # owns the store's rows that belong to no agent
_LONGEST_REPLY = 2**18


class DeliveryError(Exception):
    def __init__(self, why: str, is_retryable: bool = False, retry_after: float = 0) -> None:
        super().__init__(why)
        self.is_retryable = is_retryable
        self.retry_after = min(retry_after, LONGEST_WAIT)


class ChannelKey(NamedTuple):
    """Identifies a channel across processes and reloads of the rules."""

    kind: str
    name: str

    @classmethod
    def of(cls, channel: Channel) -> "ChannelKey":
        return cls(channel.kind, channel.url_env or channel.channel or "")

    def __str__(self) -> str:
        return f"{self.kind} channel in {self.name}"


class Reply(NamedTuple):
    status: int
    fields: dict[str, Any]  # empty unless the body is a JSON object
    retry_after: float

    def check_status(self) -> None:
        if not 200 <= self.status < 300:
            is_retryable = self.status in (408, 429) or self.status >= 500
            raise DeliveryError(f"it answered HTTP {self.status}", is_retryable, self.retry_after)


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "toolrein"},
    )


async def exchange(
    http: aiohttp.ClientSession,
    url: URL,
    body: bytes,
    headers: Mapping[str, str],
    method: str = "POST",
    reads_body: bool = True,
) -> Reply:
    try:
        async with http.request(
            method,
            url,
            data=body,
            headers={"Content-Type": "application/json; charset=utf-8", **headers},
            proxy=proxy_for(url.scheme, url.host or ""),
            allow_redirects=False,
        ) as reply:
            wait = retry_after(reply.headers.get("Retry-After", ""), time.time())
            return Reply(reply.status, await _fields(reply) if reads_body else {}, wait)
    except TimeoutError:
        raise DeliveryError("it did not answer in time", True) from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise DeliveryError(f"the connection failed ({type(error).__name__})", True) from None


async def _fields(reply: aiohttp.ClientResponse) -> dict[str, Any]:
    try:
        body = await reply.content.readexactly(_LONGEST_REPLY)
    except asyncio.IncompleteReadError as whole:
        body = whole.partial
    try:
        fields = jsonio.loads(body)
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


class Pacer:
    """Spaces a channel's messages evenly. Turns are booked in the store, so workers and nodes share the limit."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._next_turn: dict[ChannelKey, float] = {}  # enough to go on with while the store is down

    async def wait(self, key: ChannelKey) -> None:
        if not (gap := SECONDS_APART.get(key.kind)):
            return
        turn = max(time.time(), self._next_turn.get(key, 0))

        def book(tx: Transaction) -> float:
            name, now = f"next message: {key.kind} {key.name}", time.time()
            booked = max(turn, now, float(tx.lookups.get(NO_AGENT, name, now) or 0))
            tx.lookups.put(NO_AGENT, name, str(booked + gap), booked + gap)
            return booked

        if self._store:
            with suppress(StoreDown):
                turn = await self._store.run(book)
        self._next_turn[key] = turn + gap
        await asyncio.sleep(max(turn - time.time(), 0))
