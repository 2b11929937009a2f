"""Posts one-way messages, with retries, from one queue for each channel, so that a slow one delays no other."""

import asyncio
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial

import aiohttp

from toolrein.approvals.notify.apps import app_of
from toolrein.approvals.notify.delivery import ChannelKey, DeliveryError, Pacer, exchange, new_session
from toolrein.approvals.notify.notices import Notice, budget_notice, held_notice, pin_notice
from toolrein.approvals.notify.services import SERVICES, ChatService, QueuedNotice, find_endpoint
from toolrein.core.approvals import Approval
from toolrein.core.charges import BudgetAlert
from toolrein.core.errors import SetupError
from toolrein.core.log import log, log_bug
from toolrein.rules.approvals import Approvals, Channel
from toolrein.store import Store

MOST_QUEUED = 1000  # for each channel
CLOSING_SECONDS = 3.0
# Over ten minutes in all, which is how long DingTalk silences a robot that sent too much.
RETRY_SECONDS = (1, 5, 20, 60, 180, 360)

_Send = Callable[[aiohttp.ClientSession], Awaitable[object]]


class Notifier:
    """Call it on the event loop. A message that is lost is logged, and never raises."""

    def __init__(self, admin_url: str, signing_key: bytes, store: Store | None = None) -> None:
        self._pacer = Pacer(store)
        self._admin_url = admin_url
        self._signing_key = signing_key
        self._queues: defaultdict[ChannelKey, deque[_Send]] = defaultdict(deque)
        self._workers: dict[ChannelKey, asyncio.Task[None]] = {}
        self._http: aiohttp.ClientSession | None = None
        self._closed = False

    def held(self, settings: Approvals, approval: Approval) -> None:
        webhooks = [each for each in settings.notify if not each.is_app]  # an app's cards follow the store
        self._announce(settings, webhooks, lambda console: held_notice(approval, console))

    def budget(self, settings: Approvals, alert: BudgetAlert, agent: str) -> None:
        self._announce(settings, settings.notify, lambda console: budget_notice(alert, agent, console))

    def tools_changed(self, settings: Approvals, server: str, tools: Sequence[str]) -> None:
        self._announce(settings, settings.notify, lambda console: pin_notice(server, tools, console))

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

    def _announce(
        self, settings: Approvals, channels: Iterable[Channel], write: Callable[[str], Notice]
    ) -> None:
        notice = None
        for channel in channels:
            key = ChannelKey.of(channel)
            try:
                notice = notice or write((settings.console_url or self._admin_url).rstrip("/"))
                self._enqueue(key, channel, notice if channel.details else notice.without_details())
            except SetupError as error:
                self._lost(key, str(error).removesuffix("."))
            except Exception as error:
                log_bug("queueing a notification", error)
                self._lost(key, "it could not be queued")

    def _enqueue(self, key: ChannelKey, channel: Channel, notice: Notice) -> None:
        if self._closed:
            self._lost(key, "toolrein is stopping")
        elif len(self._queues[key]) >= MOST_QUEUED:
            self._lost(key, f"{MOST_QUEUED} are already waiting")
        else:
            send = self._sender(channel, notice)
            if key not in self._workers:
                self._workers[key] = asyncio.get_running_loop().create_task(self._work(key))
            self._queues[key].append(send)

    def _sender(self, channel: Channel, notice: Notice) -> _Send:
        unique = f"msg_{secrets.token_hex(12)}"
        if channel.is_app:
            return partial(app_of(channel).post, notice=notice, unique=unique)
        message = QueuedNotice(unique, time.time(), notice, find_endpoint(channel, self._signing_key))
        return partial(_post, SERVICES[channel.kind], message)

    async def _work(self, key: ChannelKey) -> None:
        queue = self._queues[key]
        while queue:
            try:
                await self._deliver(key, queue[0])
            except DeliveryError as error:
                self._lost(key, str(error))
            except Exception as error:
                log_bug("sending a notification", error)
                self._lost(key, "it could not be sent")
            queue.popleft()
        del self._workers[key]

    async def _deliver(self, key: ChannelKey, send: _Send) -> None:
        self._http = self._http or new_session()
        for wait in (*RETRY_SECONDS, None):
            await self._pacer.wait(key)
            try:
                await send(self._http)
                return
            except DeliveryError as error:
                if wait is None or not error.is_retryable:
                    raise
                await asyncio.sleep(max(wait, error.retry_after))

    def _lost(self, key: ChannelKey, why: str, count: int = 1) -> None:
        what = "A notification" if count == 1 else f"{count} notifications"
        log.warning("%s did not reach the %s: %s.", what, key, why)


async def _post(service: ChatService, message: QueuedNotice, http: aiohttp.ClientSession) -> None:
    post = service.post(message, time.time())
    service.check(await exchange(http, *post, reads_body=bool(service.code_fields)))
