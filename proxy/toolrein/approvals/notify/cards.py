"""Keeps a card in each chat app's channel for every pending call, and true until the call has ended.

A call can be decided, edited, expired or refused by any process. So cards follow the store, not events: each card's
message id and what it shows are in the journal, and whichever process finds one out of date takes the channel's
lease and sends it. A restart loses nothing.
"""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import aiohttp
from msgspec.structs import replace

from toolrein.approvals.notify.apps import ChatApp, app_of
from toolrein.approvals.notify.delivery import NO_AGENT, ChannelKey, DeliveryError, Pacer, new_session
from toolrein.approvals.notify.notices import Notice, card_notice
from toolrein.approvals.notify.presses import Press, button_value, decide
from toolrein.approvals.notify.slack import SlackApp
from toolrein.approvals.quorum import quorum_of
from toolrein.core.approvals import Approval
from toolrein.core.errors import StoreDown
from toolrein.core.log import log, log_bug
from toolrein.core.text import digest
from toolrein.policy.policy import Policy
from toolrein.rules.approvals import Channel
from toolrein.store import Store, Transaction

POLL_SECONDS = 0.5
RETRY_SECONDS = (1, 5, 20, 60)  # the last repeats
_LEASE_SECONDS = 30  # outlasts a send, and frees the channel if its process dies
_CHECKED_AT_ONCE = 50  # cards, for a change that leaves a call pending, such as a vote
_KEPT_SECONDS = 7 * 86_400  # past the call's expiry, if the card could not be closed


class _Card(NamedTuple):
    """Stored in the journal, under its approval's id."""

    message_id: str | None = None  # None if the service refused it for good
    shows: str = ""  # its `_state`
    is_pending: bool = True


class _Change(NamedTuple):
    approval: Approval
    card: _Card


class _ChannelCards:
    def __init__(
        self, channel: Channel, console: str, store: Store, pacer: Pacer, policy: Callable[[], Policy]
    ) -> None:
        self._policy = policy
        self._channel, self._console, self._store, self._pacer = channel, console, store, pacer
        self._key = ChannelKey.of(channel)
        self._name = f"cards: {self._key.kind} {self._key.name}"  # of its journal and its lease
        self._failures = 0

    async def keep(self) -> None:
        app = app_of(self._channel)
        async with new_session() as http:
            while True:
                try:
                    while await self._take_work():
                        await self._send_one(app, http)
                except StoreDown:
                    pass  # other periodic work reports it
                except Exception as error:
                    log_bug("updating a chat card", error)
                    await asyncio.sleep(RETRY_SECONDS[-1])
                await asyncio.sleep(POLL_SECONDS)

    async def _take_work(self) -> bool:
        """Take the lease, if a card needs sending. Looking comes first, so that an idle channel writes nothing."""
        if await self._store.read(self._next_change) is None:
            return False
        return await self._store.run(self._lease)

    async def _send_one(self, app: ChatApp, http: aiohttp.ClientSession) -> None:
        pause = 0.0
        try:
            await self._pacer.wait(self._key)
            if change := await self._store.read(lambda tx: self._next_change(tx, has_lease=True)):
                message_id = await self._send(app, http, change)
                await self._store.run(lambda tx: self._remember(tx, change, message_id))
            self._failures = 0
        except DeliveryError as error:
            if not self._failures:
                log.warning("A card has not reached the %s yet: %s. Trying again.", self._key, error)
            pause = max(RETRY_SECONDS[min(self._failures, len(RETRY_SECONDS) - 1)], error.retry_after)
            self._failures += 1
        finally:
            with suppress(StoreDown):  # the lease lasts through the pause, so that all processes keep it
                await self._store.run(lambda tx: self._lease_for(tx, pause))

    async def _send(self, app: ChatApp, http: aiohttp.ClientSession, change: _Change) -> str | None:
        """Post or update a card, and return its message id. Raises only if it is worth trying again."""
        message_id, notice = change.card.message_id, self._notice(change.approval)
        try:
            if message_id is None:
                return await app.post(http, notice, digest(self._name, self._state(change.approval)))
            await app.update(http, message_id, notice)
        except DeliveryError as error:
            if error.is_retryable:
                raise
            log.warning("A notification did not reach the %s: %s.", self._key, error)
        return message_id

    def _next_change(self, tx: Transaction, has_lease: bool = False) -> _Change | None:
        """Cards with buttons that no longer work come first, then other changes, then new calls, oldest first."""
        now = time.time()
        if not has_lease and tx.lookups.get(NO_AGENT, self._name, now):
            return None
        cards = {name: _Card(*card) for name, card in tx.journal.read(NO_AGENT, self._name, now).items()}
        pending = tx.approvals.pending_ids()
        ended = [name for name, card in cards.items() if card.is_pending and name not in pending]
        # Seeded by the time, so that the look that takes the lease and the next mostly agree.
        some = random.Random(int(now / 3)).sample(sorted(cards), min(len(cards), _CHECKED_AT_ONCE))
        for approval in map(self._as_it_counts, filter(None, map(tx.approvals.get, ended + some))):
            if self._state(approval) != cards[approval.id].shows:
                return _Change(approval, cards[approval.id])
        new = filter(None, map(tx.approvals.get, list(pending - cards.keys())[: 4 * _CHECKED_AT_ONCE]))
        oldest = min(new, key=lambda each: each.created, default=None)
        return _Change(self._as_it_counts(oldest), _Card()) if oldest else None

    def _as_it_counts(self, approval: Approval) -> Approval:
        """With the quorum and the votes that the rules of the moment give it."""
        if approval.status != "pending":
            return approval
        quorum = quorum_of(self._policy().ruleset, approval)
        return replace(approval, needed=quorum.needed, votes=quorum.votes)

    def _state(self, approval: Approval) -> str:
        """A digest of all that can change on a card. Drawing each card to compare it would cost far more."""
        progress = approval.status, approval.outcome, approval.revision, approval.needed, approval.votes
        return digest(approval.id, repr(progress), self._console, str(self._channel.details))

    def _notice(self, approval: Approval) -> Notice:
        return card_notice(
            approval,
            self._console,
            self._channel.details,
            lambda verb: button_value(self._store.keys, verb, approval),
        )

    def _remember(self, tx: Transaction, change: _Change, message_id: str | None) -> None:
        approval = change.approval
        card = _Card(message_id, self._state(approval), approval.status == "pending")
        expires = approval.expires + _KEPT_SECONDS if approval.is_open else 0
        tx.journal.write(NO_AGENT, self._name, approval.id, list(card), expires)

    def _lease(self, tx: Transaction) -> bool:
        if tx.lookups.get(NO_AGENT, self._name, time.time()):
            return False
        self._lease_for(tx, _LEASE_SECONDS)
        return True

    def _lease_for(self, tx: Transaction, seconds: float) -> None:
        tx.lookups.put(NO_AGENT, self._name, "leased", time.time() + seconds if seconds else 0)


async def run_chat_apps(
    store: Store, policy: Callable[[], Policy], admin_url: str, decided: Callable[[], None]
) -> None:
    """Keep each app's cards and Socket Mode connection, following edits of the rules, until cancelled."""

    async def on_press(press: Press) -> str | None:
        refusal = await decide(store, policy(), press)
        decided()
        return refusal

    def wanted() -> tuple[str, list[Channel]]:
        settings = policy().rules.approvals
        return (settings.console_url or admin_url).rstrip("/"), [
            each for each in settings.notify if each.is_app
        ]

    pacer = Pacer(store)
    while True:
        console, channels = running = wanted()
        work = [_ChannelCards(each, console, store, pacer, policy).keep() for each in channels]
        sockets = {each.app_token_env: each for each in channels if each.app_token_env}
        work += [SlackApp(each).listen(on_press) for each in sockets.values()]
        tasks = [asyncio.create_task(each) for each in work]
        try:
            while wanted() == running:  # noqa: ASYNC110 (the rules announce no edit)
                await asyncio.sleep(1)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
