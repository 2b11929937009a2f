"""Posts one message until it arrives or is given up. URLs are secrets, and replies may repeat them."""

import asyncio
import time
from typing import NamedTuple

import aiohttp

from toolrein.approvals.notify.services import ChatService, QueuedNotice
from toolrein.core import jsonio
from toolrein.core.network import proxy_for, retry_after

# Over ten minutes in all, which is how long DingTalk silences a robot that sent too much.
RETRY_SECONDS = (1, 5, 20, 60, 180, 360)
TIMEOUT_SECONDS = 10.0
_LONGEST_WAIT = 600
_LONGEST_REPLY = 2**14


class DeliveryFailure(NamedTuple):
    why: str
    is_retryable: bool
    retry_after: float = 0


async def deliver(
    http: aiohttp.ClientSession, service: ChatService, message: QueuedNotice
) -> DeliveryFailure | None:
    for wait in RETRY_SECONDS:
        failure = await _attempt(http, service, message)
        if failure is None or not failure.is_retryable:
            return failure
        await asyncio.sleep(max(wait, min(failure.retry_after, _LONGEST_WAIT)))
    return await _attempt(http, service, message)


async def _attempt(
    http: aiohttp.ClientSession, service: ChatService, message: QueuedNotice
) -> DeliveryFailure | None:
    post = service.post(message, time.time())
    try:
        async with http.post(
            post.url,
            data=post.body,
            headers={"Content-Type": "application/json; charset=utf-8", **post.headers},
            proxy=proxy_for(post.url.scheme, post.url.host or ""),
            allow_redirects=False,
        ) as reply:
            if not 200 <= reply.status < 300:
                return DeliveryFailure(
                    f"it answered HTTP {reply.status}",
                    reply.status in (408, 429) or reply.status >= 500,
                    retry_after(reply.headers.get("Retry-After", ""), time.time()),
                )
            return _failure_in_body(service, await _read_start(reply)) if service.code_fields else None
    except TimeoutError:
        return DeliveryFailure("it did not answer in time", True)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return DeliveryFailure(f"the connection failed ({type(error).__name__})", True)


async def _read_start(reply: aiohttp.ClientResponse) -> bytes:
    try:
        return await reply.content.readexactly(_LONGEST_REPLY)
    except asyncio.IncompleteReadError as whole:
        return whole.partial


def _failure_in_body(service: ChatService, body: bytes) -> DeliveryFailure | None:
    try:
        answer = jsonio.loads(body)
        code = int(next(answer[name] for name in service.code_fields if name in answer))
    except (ValueError, TypeError, OverflowError, StopIteration):
        return DeliveryFailure("its answer had no result code; check the URL", False)
    if code == 0:
        return None
    hint = f"; {service.hints[code]}" if code in service.hints else ""
    return DeliveryFailure(f"it answered with error {code}{hint}", code in service.retryable_codes)
