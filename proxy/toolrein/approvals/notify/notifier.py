"""Sends notifications from one queue for each channel, so that a slow one delays nothing else."""

import asyncio
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

import aiohttp

from toolrein.approvals.notify import delivery
from toolrein.approvals.notify.endpoints import find_endpoint
from toolrein.approvals.notify.notices import Notice, budget_notice, held_notice
from toolrein.approvals.notify.services import SERVICES, QueuedNotice
from toolrein.core.approvals import Approval
from toolrein.core.charges import BudgetAlert
from toolrein.core.errors import SetupError
from toolrein.core.log import log, log_bug
from toolrein.rules.schema import Approvals, Channel

MOST_QUEUED = 1000  # for each channel
CLOSING_SECONDS = 3.0


class _ChannelKey(NamedTuple):
    """Identifies a channel across reloads of the rules."""

    kind: str
    url_env: str


class Notifier:
    """Call it on the event loop. `on_failed` is given the channel's kind for each message lost."""

    def __init__(
        self, admin_url: str, signing_key: bytes, on_failed: Callable[[str], None] | None = None
    ) -> None:
        self._admin_url = admin_url
        self._signing_key = signing_key
        self._on_failed = on_failed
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
                failure = await delivery.deliver(self._session(), SERVICES[key.kind], queue[0])
            except Exception as error:
                log_bug("sending a notification", error)
                failure = delivery.DeliveryFailure("it could not be sent", False)
            queue.popleft()
            if failure:
                self._lost(key, failure.why)
        del self._workers[key]

    def _session(self) -> aiohttp.ClientSession:
        self._http = self._http or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=delivery.TIMEOUT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "toolrein"},
        )
        return self._http

    def _lost(self, key: _ChannelKey, why: str, count: int = 1) -> None:
        what = "A notification" if count == 1 else f"{count} notifications"
        log.warning("%s did not reach the %s channel in %s: %s.", what, key.kind, key.url_env, why)
        if self._on_failed:
            try:
                for _ in range(count):
                    self._on_failed(key.kind)
            except Exception as error:
                log_bug("counting a lost notification", error)
