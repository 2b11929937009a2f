"""Posts notifications, with retries, from one queue for each channel, so that a slow one delays no other.

URLs are secrets, and replies may repeat them, so neither is logged.
"""

import asyncio
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

import aiohttp

from toolrein.approvals.notify.notices import Notice, budget_notice, held_notice
from toolrein.approvals.notify.services import SERVICES, ChatService, QueuedNotice, find_endpoint
from toolrein.core import jsonio
from toolrein.core.approvals import Approval
from toolrein.core.charges import BudgetAlert
from toolrein.core.errors import SetupError
from toolrein.core.log import log, log_bug
from toolrein.core.network import proxy_for, retry_after
from toolrein.rules.schema import Approvals, Channel

MOST_QUEUED = 1000  # for each channel
CLOSING_SECONDS = 3.0
# Over ten minutes in all, which is how long DingTalk silences a robot that sent too much.
RETRY_SECONDS = (1, 5, 20, 60, 180, 360)
TIMEOUT_SECONDS = 10.0
_LONGEST_WAIT = 600
_LONGEST_REPLY = 2**14


class _ChannelKey(NamedTuple):
    """Identifies a channel across reloads of the rules."""

    kind: str
    url_env: str


class Notifier:
    """Call it on the event loop. A message that is lost is logged, and never raises."""

    def __init__(self, admin_url: str, signing_key: bytes) -> None:
        self._admin_url = admin_url
        self._signing_key = signing_key
        self._queues: defaultdict[_ChannelKey, deque[QueuedNotice]] = defaultdict(deque)
        self._workers: dict[_ChannelKey, asyncio.Task[None]] = {}
        self._http: aiohttp.ClientSession | None = None
        self._closed = False

    def held(self, settings: Approvals, approval: Approval) -> None:
        self._announce(settings, lambda console: held_notice(approval, console))

    def budget(self, settings: Approvals, alert: BudgetAlert, agent: str) -> None:
        self._announce(settings, lambda console: budget_notice(alert, agent, console))

    async def close(self) -> None:
        """Give what is queued a moment to leave, and report the rest as lost."""
        self._closed = True
        if workers := list(self._workers.values()):
            await asyncio.wait(workers, timeout=CLOSING_SECONDS)
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
        while self._queues:
            key, queue = self._queues.popitem()
            if queue:
                self._lost(key, "toolrein is stopping", len(queue))
        if self._http:
            await self._http.close()

    def _announce(self, settings: Approvals, write: Callable[[str], Notice]) -> None:
        notice = None
        for channel in settings.notify:
            key = _ChannelKey(channel.kind, channel.url_env)
            try:
                notice = notice or write((settings.console_url or self._admin_url).rstrip("/"))
                self._enqueue(key, channel, notice if channel.details else notice.without_details())
            except SetupError as error:
                self._lost(key, str(error).removesuffix("."))
            except Exception as error:
                log_bug("queueing a notification", error)
                self._lost(key, "it could not be queued")

    def _enqueue(self, key: _ChannelKey, channel: Channel, notice: Notice) -> None:
        if self._closed:
            self._lost(key, "toolrein is stopping")
        elif len(self._queues[key]) >= MOST_QUEUED:
            self._lost(key, f"{MOST_QUEUED} are already waiting")
        else:
            endpoint = find_endpoint(channel, self._signing_key)
            if key not in self._workers:
                self._workers[key] = asyncio.get_running_loop().create_task(self._work(key))
            self._queues[key].append(
                QueuedNotice(f"msg_{secrets.token_hex(12)}", time.time(), notice, endpoint)
            )

    async def _work(self, key: _ChannelKey) -> None:
        queue = self._queues[key]
        while queue:
            try:
                failure = await _deliver(self._session(), SERVICES[key.kind], queue[0])
            except Exception as error:
                log_bug("sending a notification", error)
                failure = DeliveryFailure("it could not be sent", False)
            queue.popleft()
            if failure:
                self._lost(key, failure.why)
        del self._workers[key]

    def _session(self) -> aiohttp.ClientSession:
        self._http = self._http or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "toolrein"},
        )
        return self._http

    def _lost(self, key: _ChannelKey, why: str, count: int = 1) -> None:
        what = "A notification" if count == 1 else f"{count} notifications"
        log.warning("%s did not reach the %s channel in %s: %s.", what, key.kind, key.url_env, why)


class DeliveryFailure(NamedTuple):
    why: str
    is_retryable: bool
    retry_after: float = 0


async def _deliver(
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
