"""`defaults: {without_store: text}`: requests that offer no tools are served while the store is down.

No call can get out this way, since a call to a tool that was not offered is refused. What such a request would
read from the store comes from what this process last saw, and what it would write waits in the backlog.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from toolrein.core import jsonio
from toolrein.core.cache import Cache
from toolrein.core.charges import Charge, Level, Meter, Shortfall
from toolrein.core.errors import StoreDown
from toolrein.core.identity import Caller, Identity
from toolrein.core.log import log
from toolrein.core.records import SwitchRecord
from toolrein.enforcement import sessions
from toolrein.enforcement.backlog import Backlog
from toolrein.enforcement.journal import JournalChanges
from toolrein.enforcement.stored_context import MASKED
from toolrein.policy import limits
from toolrein.policy.masking import Masked
from toolrein.policy.policy import Policy
from toolrein.policy.provenance import ORIGIN
from toolrein.policy.session import Conversation, Session
from toolrein.store import Store, Transaction
from toolrein.store.connection import Gone

T = TypeVar("T")
_BUDGETS_SECONDS = 5  # between readings of the budgets that other processes spend from
_CACHE_BYTES = 8 * 2**20
_SPEND_UNITS = ("usd", "tokens")


def serves_text(policy: Policy) -> bool:
    return policy.rules.defaults.without_store == "text"


def keeps_every_record(policy: Policy) -> bool:
    """Whether what open requests owe is kept past the backlog's bounds, since a full one lets no more in."""
    return serves_text(policy) and not policy.shadow


def goes_on_without_store(session: Session) -> bool:
    """Whether this open request is finished even if the store fails now."""
    return serves_text(session.policy) and (session.policy.shadow or not session.conversation.tools)


class KnownBudgets:
    """How full each dollar or token counter was when this process last saw it, plus what it has spent since."""

    def __init__(self) -> None:
        self._amounts: Cache[str, dict[int, int]] = Cache(_CACHE_BYTES)  # by counter, then by expiry

    def note(self, levels: Iterable[Level]) -> None:
        """When the parts of a level expire is not known, so all of it counts for a whole window."""
        for level in levels:
            if level.meter.unit in _SPEND_UNITS:
                self._amounts.pop(level.meter.key)
                self._amounts.put(level.meter.key, {math.ceil(level.meter.expires): level.used}, 256)

    def add(self, charges: Iterable[Charge]) -> None:
        for charge in charges:
            key, expires = charge.meter.key, math.ceil(charge.meter.expires)
            amounts = self._amounts.get(key) or self._amounts.put(key, {}, 256)
            amounts[expires] = amounts.get(expires, 0) + charge.amount

    def check(self, charges: Sequence[Charge], now: float) -> list[Shortfall]:
        shortfalls = []
        for charge in charges:
            amounts = self._amounts.get(charge.meter.key) or {}
            live = {expires: amount for expires, amount in amounts.items() if expires > now}
            for cap in charge.meter.caps:
                if sum(live.values()) + charge.amount > cap.maximum:
                    frees = charge.meter.windowed and charge.amount <= cap.maximum
                    shortfalls.append(Shortfall(cap, max(live) if frees else None))
        return shortfalls


class Outage:
    """Whether the store is down, and what this process needs in order to go on without it."""

    def __init__(self, store: Store, backlog: Backlog) -> None:
        self.stops: Sequence[SwitchRecord] | None = None  # None until they have been read
        self.budgets = KnownBudgets()
        self._store = store
        self._backlog = backlog
        self._failure: StoreDown | None = None  # from when the store fails until `catch_up` has written to it
        self._masked: Cache[tuple[str, str], list[Any]] = Cache(_CACHE_BYTES)  # by agent and session
        self._budgets_read = -math.inf

    def is_down(self, policy: Policy) -> bool:
        return self._failure is not None and serves_text(policy)

    def can_serve(self, policy: Policy) -> bool:
        """Whether a new request without tools would be served if the store were down."""
        can_record = not (self._backlog.is_full or isinstance(self._failure, Gone))
        return serves_text(policy) and (policy.shadow or (can_record and self.stops is not None))

    async def run(self, policy: Policy, work: Callable[[Transaction], T], *, insist: bool = False) -> T:
        """`Store.run`. Once the store has failed, this fails at once, unless it is to `insist`."""
        if self.is_down(policy) and not insist:
            raise StoreDown(str(self._failure))
        try:
            return await self._store.run(work)
        except StoreDown as error:
            self._note_failure(policy, error)
            raise

    def open(self, policy: Policy, identity: Identity, conversation: Conversation, now: float) -> Session:
        """In place of `sessions.load`."""
        masked = self._masked.get((identity.agent, identity.session or ""))
        session, new_entries = sessions.from_memory(
            policy, identity, conversation, self.stops or (), {MASKED: masked} if masked else {}
        )
        if new_entries:
            self._save_later(session, JournalChanges(new_entries), now)
        return session

    async def save(self, session: Session, changes: JournalChanges, now: float) -> None:
        """Write `changes` now if the store is up, and otherwise when it is back."""
        try:
            await self.run(session.policy, partial(_merge, changes, session.caller, now))
        except StoreDown:
            self._save_later(session, changes, now)

    def write_later(
        self,
        policy: Policy,
        work: Callable[[Transaction], T],
        size: int = 0,
        on_recorded: Callable[[T], None] | None = None,
    ) -> None:
        """Keep a write until the store is back. It must release nothing, and be safe to make twice."""
        self._backlog.add(work, size=size, is_promised=keeps_every_record(policy), on_recorded=on_recorded)

    def note_masked(self, session: Session, changes: JournalChanges) -> None:
        """Keep the values that a session must go on masking, though its later requests may not show why."""
        if session.identity.session and (masked := changes.entries.get(MASKED, session.journal.get(MASKED))):
            key = session.caller.agent, session.caller.session
            self._masked.pop(key)
            self._masked.put(key, masked, len(jsonio.dumps(masked)))

    async def read_budgets(self, meters: Iterable[Meter], now: float) -> None:
        if wanted := [meter for meter in meters if meter.unit in _SPEND_UNITS]:
            used = await self._store.read(lambda tx: [tx.counters.used(meter, now) for meter in wanted])
            self.budgets.note(Level(meter, each, each) for meter, each in zip(wanted, used, strict=True))

    async def catch_up(self, policy: Policy, now: float) -> None:
        """Write the backlog and read the stop switches. This alone finds out that the store is back."""
        was_down = self._failure is not None

        def probe(tx: Transaction) -> list[SwitchRecord]:
            if was_down:
                tx.meta.put("ready", "")  # a full disk or a standby can still be read
            return tx.stops.all()

        try:
            await self._backlog.write()
            if was_down or serves_text(policy) or self.stops is None:
                self.stops = await self._store.run(probe)
            if was_down:
                # Text was served meanwhile. What is left must be first in line, ahead of any request with tools.
                while not self._backlog.fits_one_commit:
                    await self._backlog.write()
                self._failure = None
                await self._backlog.write()
                log.info("The store is back, and the requests served without it are recorded.")
            if serves_text(policy) and not 0 <= now - self._budgets_read < _BUDGETS_SECONDS:
                await self.read_budgets((meter for meter, _ in limits.shared_meters(policy, now)), now)
                self._budgets_read = now
        except StoreDown as error:
            self._note_failure(policy, error)
            raise

    def _note_failure(self, policy: Policy, error: StoreDown) -> None:
        if serves_text(policy):
            if self._failure is None and not isinstance(error, Gone):
                log.warning("The store is down. Requests that offer no tools are served, and recorded later.")
            self._failure = type(error)(str(error))  # without the frames, which hold a request

    def _save_later(self, session: Session, changes: JournalChanges, now: float) -> None:
        size = len(jsonio.dumps([changes.entries, changes.replies]))
        self.write_later(session.policy, partial(_merge, changes, session.caller, now), size)


def _merge(changes: JournalChanges, caller: Caller, now: float, tx: Transaction) -> None:
    """Write changes that may have been made without sight of the journal, and lose nothing that it holds."""
    stored = tx.journal.read(caller.agent, caller.session, now) if changes.entries else {}
    earlier_origins, entries = sum(name.startswith(ORIGIN) for name in stored), {}
    for name, value in changes.entries.items():
        if name == MASKED:
            entries[name] = list(dict.fromkeys(Masked(*each) for each in [*stored.get(name, ()), *value]))
        elif name.startswith(ORIGIN):
            if name not in stored:
                entries[name] = [earlier_origins + value[0], value[1]]
        elif name == sessions.TAINT:
            if (taint := sessions.stored_taint(stored)) is None or taint.shadow > value.shadow:
                entries[name] = value
        elif name != sessions.TASK or name not in stored:
            entries[name] = value
    JournalChanges(entries, changes.lookups, changes.replies, changes.reported).write(tx, caller, now)
