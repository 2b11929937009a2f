"""Counters in a batch. Many nodes charge one counter at once, so a batch does not depend on its exact level.

Each check is answered from the level that this process last saw, and notes the range of levels for which that
answer is right. The server locks the counter, and applies the charges only if its level is in that range.

A level that the server gave during this same commit was true while the callers waited. So what it refuses stays
refused if the level has dropped since. Otherwise a node could try for ever at a limit whose level never rests.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from toolrein.core.cache import Cache
from toolrein.core.charges import Charge, Level, Meter, Shortfall
from toolrein.store.connection import Database
from toolrein.store.keys import Keys
from toolrein.store.tables.counters import (
    LARGEST_RESERVATION,
    LEASE_SECONDS,
    CounterTable,
    amounts_of,
    is_about_to_turn,
)

_SAME_MOMENT_SECONDS = 0.05  # charges that expire this close together share a row, at the later time

Reserved = dict[bytes, tuple[int, float]]  # one reservation's amount and expiry, by counter


class Filled(NamedTuple):
    used: int = 0
    reserved: int = 0


class Learned(Struct):
    """What the server has said of counters in the course of one commit."""

    levels: dict[bytes, Filled] = {}
    frees_at: dict[tuple[bytes, int], float | None] = {}  # by counter, and the most that may be left of it


class _Range(Struct):
    """The values that a stored amount may have, if every answer given from its `guess` is to be right."""

    guess: int
    is_learned: bool  # in this commit, so it needs no `low`
    low: int = 0
    high: int | None = None

    def exceeds(self, limit: int) -> bool:
        if self.guess > limit:
            self.low = 0 if self.is_learned else max(self.low, limit + 1)
            return True
        self.high = limit if self.high is None else min(self.high, limit)
        return False


class _Charged(Struct):
    expires: float
    amount: int
    windowed: bool


class _Counter(Struct):
    """What a batch assumes of one counter and adds to it, as `commit_batch` takes it."""

    key: bytes
    now: float
    used: _Range
    taken: _Range  # used or reserved
    charges: list[_Charged] = []
    window_end: float | None = None  # rows that expire much later were dated by a wrong clock
    released: int = 0  # reserved by those that the batch releases

    @property
    def added(self) -> int:
        return sum(each.amount for each in self.charges)


class BatchCounters(CounterTable):
    def __init__(
        self,
        db: Database,
        keys: Keys,
        learned: Learned,
        last_seen: Cache[bytes, Filled],
        ours: Cache[str, Reserved],
    ) -> None:
        """`ours` holds the reservations that this process has committed, by id."""
        super().__init__(db, keys)
        self._learned = learned
        self._last_seen = last_seen
        self._ours = ours
        self._counters: dict[str, _Counter] = {}
        self._levels: list[tuple[_Counter, Level]] = []
        self._reservations: dict[str, Reserved] = {}  # those that the batch changes, as it leaves them
        self._released: dict[str, Reserved] = {}  # those that it deletes first, as they were
        self._more_reserved: Counter[bytes] = Counter()  # the net change
        # What `Learned.frees_at` lacks, each with its time. If there is any, the work must be run again.
        self.questions: dict[tuple[bytes, int], float] = {}

    def check(self, charges: Sequence[Charge], now: float) -> list[Shortfall]:
        shortfalls = {}
        amounts = amounts_of(charges)
        for meter in (charge.meter for charge in charges if charge.meter.caps):
            counter, amount = self._repaired(meter, now), amounts[meter.key]
            for cap in meter.caps:
                room = cap.maximum - amount - counter.added
                if counter.used.exceeds(room):
                    frees = meter.windowed and amount <= cap.maximum
                    frees_at = self._frees_at(counter, meter, room) if frees else None
                    shortfalls[meter.key, cap] = Shortfall(cap, frees_at)
                elif counter.taken.exceeds(room - self._more_reserved[counter.key]):
                    shortfalls[meter.key, cap] = Shortfall(cap, None, in_flight=True)
        return list(shortfalls.values())

    def used(self, meter: Meter, now: float) -> int:
        counter = self._counter(meter.key, now)
        if not counter.used.is_learned:
            counter.used.low = counter.used.high = counter.used.guess
        return counter.used.guess + counter.added

    def reserve(self, reservation_id: str, charges: Sequence[Charge], now: float) -> None:
        held = self._reservations[reservation_id] = dict(self._held(reservation_id))
        for name, amount in amounts_of(charges).items():
            key, amount = self._counter(name, now).key, min(amount, LARGEST_RESERVATION)
            self._more_reserved[key] += amount - (held[key][0] if key in held else 0)
            held[key] = amount, now + LEASE_SECONDS

    def release(self, reservation_id: str) -> None:
        for key, (amount, _) in self._held(reservation_id).items():
            self._more_reserved[key] -= amount
        self._released.setdefault(reservation_id, {})
        self._reservations[reservation_id] = {}

    @property
    def has_writes(self) -> bool:
        return bool(self._reservations or self._levels)

    def drop_writes(self) -> None:
        self._reservations, self._released, self._levels, self._more_reserved = {}, {}, [], Counter()
        for counter in self._counters.values():
            counter.charges = []

    def message(self) -> dict[str, Any]:
        for counter in self._counters.values():
            counter.released = sum(
                held[counter.key][0] for held in self._released.values() if counter.key in held
            )
        reserved = [
            (key, reservation_id, *lease)
            for reservation_id, held in self._reservations.items()
            for key, lease in held.items()
        ]
        return {"counters": self._in_order(), "released": list(self._released), "reserved": reserved}

    def true_levels(self, found: list[list[int]]) -> dict[bytes, Filled]:
        """Read the server's answer, which has each counter as it was before the batch."""
        return {counter.key: Filled(*each) for counter, each in zip(self._in_order(), found, strict=False)}

    def committed(self, before: dict[bytes, Filled]) -> Iterator[tuple[bytes, Filled]]:
        """Correct the levels that `add` gave, and give each counter as the batch has left it."""
        for reservation_id, held in self._reservations.items():
            self._ours.pop(reservation_id)
            if held:
                self._ours.put(reservation_id, held, 128 * len(held))
        for counter, level in self._levels:
            error = before[counter.key].used - counter.used.guess if before else 0
            level.before, level.used = level.before + error, level.used + error
        for counter in self._counters.values() if before else ():
            used, reserved = before[counter.key]
            yield counter.key, Filled(used + counter.added, reserved + self._more_reserved[counter.key])

    def _in_order(self) -> list[_Counter]:
        """All writers lock counters in one order, so they cannot deadlock."""
        return sorted(self._counters.values(), key=lambda counter: counter.key)

    def _held(self, reservation_id: str) -> Reserved:
        """A reservation that is about to change. If it is stored, its rows are replaced."""
        if reservation_id in self._reservations:
            return self._reservations[reservation_id]
        if stored := self._ours.get(reservation_id):
            self._released[reservation_id] = stored
        return stored or {}

    def _add(self, charge: Charge, now: float) -> Level:
        meter, counter = charge.meter, self._repaired(charge.meter, now)
        before = counter.used.guess + counter.added
        if counter.charges and meter.expires < (last := counter.charges[-1]).expires + _SAME_MOMENT_SECONDS:
            last.expires, last.amount = max(last.expires, meter.expires), last.amount + charge.amount
        else:
            counter.charges.append(_Charged(meter.expires, charge.amount, meter.windowed))
        self._levels.append((counter, level := Level(meter, before, before + charge.amount)))
        return level

    def _counter(self, name: str, now: float) -> _Counter:
        """A batch judges a counter at its earliest time, so a charge that expires meanwhile still counts."""
        if name not in self._counters:
            learned = self._learned.levels.get(key := self._keys.digest(name))
            used, reserved = learned or self._last_seen.get(key) or Filled()
            ranges = _Range(used, bool(learned)), _Range(used + reserved, bool(learned))
            self._counters[name] = _Counter(key, now, *ranges)
        return self._counters[name]

    def _repaired(self, meter: Meter, now: float) -> _Counter:
        counter = self._counter(meter.key, now)
        if not is_about_to_turn(meter, now):
            counter.window_end = meter.expires
        return counter

    def _frees_at(self, counter: _Counter, meter: Meter, room: int) -> float:
        """When no more than `room` will be left of what is stored."""
        if room >= 0 and (counter.key, room) not in self._learned.frees_at:
            self.questions[counter.key, room] = counter.now
        return min(self._learned.frees_at.get((counter.key, room)) or meter.expires, meter.expires)
