"""Exact counters over rolling and calendar windows, and reservations against them.

A counter is a run of rows in order of expiry. Each holds the running total before and after its own
amount, so what is in use is the last row's `after` less the first live row's `before`: two index
look-ups, however many rows there are. Totals only grow, so they are stored as decimal text.
"""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct

from toolrein.core.charges import Charge, Level, Meter, Shortfall
from toolrein.store.connection import CLOCK_SKEW_SECONDS, Row, Table

LEASE_SECONDS = 60.0
_MOST_CACHED = 4096
_CALENDAR_STEP_SECONDS = 900  # in every time zone, a day ends on a quarter of an hour
LARGEST_RESERVATION = 2**63 - 1

_INSERT = "INSERT INTO counters (counter, expires, total_before, total_after) VALUES (?, ?, ?, ?)"
_POSTPONE = "UPDATE counters SET expires = ? WHERE counter = ? AND expires = ?"
_SET_TOTAL = "UPDATE counters SET total_after = ? WHERE counter = ? AND expires = ?"
_SELECT = "SELECT expires, total_before, total_after FROM counters WHERE counter = ?"
_LAST = f"{_SELECT} ORDER BY expires DESC LIMIT 1"
_FIRST_AFTER = f"{_SELECT} AND expires > ? ORDER BY expires LIMIT 1"
_FIRST_BETWEEN = f"{_SELECT} AND expires > ? AND expires < ? ORDER BY expires LIMIT 1"
_LAST_UP_TO = f"{_SELECT} AND expires > ? AND expires <= ? ORDER BY expires DESC LIMIT 1"


class _CounterRow(Struct):
    expires: float
    before: int
    after: int


class _CachedCounter(Struct):
    """A counter's first live row and last row, so that a busy one is not read again for every charge."""

    counter: bytes
    as_of: float
    first: _CounterRow | None  # the first that is unexpired at `as_of`
    last: _CounterRow | None
    reserved_at_most: int | None = None  # an upper bound, since reservations may have ended

    @property
    def used(self) -> int:
        return self.last.after - self.first.before if self.first and self.last else 0


class CounterTable(Table):
    def invalidate(self) -> None:
        self._cache: dict[str, _CachedCounter] = {}

    def check(self, charges: Sequence[Charge], now: float) -> list[Shortfall]:
        """Every cap that the charges, taken together, would break. Counts nothing.

        `frees_at` leaves reservations out, since nobody knows when or at what cost they will end. So it
        is None for a shortfall that is only `in_flight`. Call this in a write transaction: it repairs misdated rows.
        """
        shortfalls = []
        amounts = amounts_of(charges)
        seen = set()
        for charge in charges:
            meter = charge.meter
            if not meter.caps:
                continue
            cached, amount = self._load_repaired(meter, now), amounts[meter.key]
            for cap in meter.caps:
                excess = cached.used + amount - cap.maximum
                if cached.reserved_at_most is None or excess + cached.reserved_at_most > 0:
                    cached.reserved_at_most = self._reserved(cached.counter, now)
                if excess + cached.reserved_at_most <= 0 or (meter.key, cap) in seen:
                    continue
                seen.add((meter.key, cap))
                frees_at = None
                if cached.first and cached.last and meter.windowed and 0 < excess <= cached.used:
                    frees_at = self._time_when_freed(cached.counter, excess, cached.first, cached.last)
                shortfalls.append(Shortfall(cap, frees_at, in_flight=excess <= 0))
        return shortfalls

    def add(self, charges: Sequence[Charge], now: float) -> list[Level]:
        """Count the charges whatever their caps say. Gives one level for each, in order."""
        amounts_of(charges)
        return [self._add(charge, now) for charge in charges]

    def used(self, meter: Meter, now: float) -> int:
        """The amount that counts against the meter now, without reservations."""
        return self._load(meter.key, now).used

    def reserve(self, reservation_id: str, charges: Sequence[Charge], now: float) -> None:
        """Set the amounts aside for a running request. They lapse unless renewed, in case the process dies."""
        for key, amount in amounts_of(charges).items():
            cached = self._load(key, now)
            if cached.reserved_at_most is not None:
                cached.reserved_at_most += amount
            self._db.execute(
                "INSERT INTO reservations (counter, id, amount, expires) VALUES (?, ?, ?, ?)"
                " ON CONFLICT (counter, id)"
                " DO UPDATE SET amount = excluded.amount, expires = excluded.expires",
                (cached.counter, reservation_id, min(amount, LARGEST_RESERVATION), now + LEASE_SECONDS),
            )

    def renew(self, reservation_ids: Iterable[str], now: float) -> None:
        self.invalidate()  # a reservation that had lapsed counts again
        for reservation_id in reservation_ids:
            self._db.execute(
                "UPDATE reservations SET expires = ? WHERE id = ?", (now + LEASE_SECONDS, reservation_id)
            )

    def release(self, reservation_id: str) -> None:
        self._db.execute("DELETE FROM reservations WHERE id = ?", (reservation_id,))

    def repair_leases(self, now: float) -> None:
        """Cut reservations that were dated by a clock far ahead down to one lease from now."""
        self._db.execute(
            "UPDATE reservations SET expires = ? WHERE expires > ?",
            (now + LEASE_SECONDS, now + LEASE_SECONDS + CLOCK_SKEW_SECONDS),
        )

    def _load_repaired(self, meter: Meter, now: float) -> _CachedCounter:
        """Load a counter. Charges that were dated by a clock far ahead are first moved to the current window."""
        cached = self._load(meter.key, now)
        counter, last, expires = cached.counter, cached.last, meter.expires
        if not last or last.expires <= expires + CLOCK_SKEW_SECONDS or is_about_to_turn(meter, now):
            return cached
        first = self._row(_FIRST_AFTER, (counter, math.nextafter(expires, 0)))
        assert first is not None
        self._db.execute("DELETE FROM counters WHERE counter = ? AND expires >= ?", (counter, expires))
        self._db.execute(_INSERT, (counter, expires, str(first.before), str(last.after)))
        del self._cache[meter.key]
        return self._load(meter.key, now)

    def _add(self, charge: Charge, now: float) -> Level:
        meter, amount = charge.meter, charge.amount
        cached = self._load_repaired(meter, now)
        counter, last, used = cached.counter, cached.last, cached.used
        total = last.after if last else 0
        # An earlier expiry joins the last row, which keeps rows in order when clocks differ.
        if last and (meter.expires <= last.expires or (cached.first and not meter.windowed)):
            if (
                meter.expires > last.expires
            ):  # set apart, since changing a row's key rewrites it and its index
                self._db.execute(_POSTPONE, (meter.expires, counter, last.expires))
                last.expires = meter.expires
            last.after = total + amount
            self._db.execute(_SET_TOTAL, (str(last.after), counter, last.expires))
        elif amount:
            self._db.execute(_INSERT, (counter, meter.expires, str(total), str(total + amount)))
            cached.last = _CounterRow(meter.expires, total, total + amount)
            cached.first = cached.first or cached.last
        return Level(meter, used, used + amount)

    def _load(self, key: str, now: float) -> _CachedCounter:
        cached = self._cache.get(key)
        if cached is None or now < cached.as_of:
            if len(self._cache) >= _MOST_CACHED:
                self.invalidate()
            counter = self._keys.digest(key)
            cached = self._cache[key] = _CachedCounter(counter, now, None, self._row(_LAST, (counter,)))
            cached.first = self._first_live(cached, now)
        elif cached.first and cached.first.expires <= now:
            cached.first = self._first_live(cached, now)
        cached.as_of = now
        return cached

    def _first_live(self, cached: _CachedCounter, now: float) -> _CounterRow | None:
        last = cached.last
        first = self._row(_FIRST_AFTER, (cached.counter, now)) if last and last.expires > now else None
        return last if first == last else first  # share the object, so that an update shows in both

    def _row(self, sql: str, parameters: Row) -> _CounterRow | None:
        row = self._db.execute(sql, parameters).fetchone()
        return _CounterRow(row[0], int(row[1]), int(row[2])) if row else None

    def _reserved(self, counter: bytes, now: float) -> int:
        # Summed in halves, because ten of the largest amounts overflow 64 bits.
        high, low = self._db.execute(
            "SELECT SUM(amount >> 32), SUM(amount & 4294967295) FROM reservations"
            " WHERE counter = ? AND expires > ?",
            (counter, now),
        ).fetchone()
        return 0 if high is None else (int(high) << 32) + int(low)

    def _time_when_freed(self, counter: bytes, excess: int, first: _CounterRow, last: _CounterRow) -> float:
        """When `excess` will have expired. Bisects on time, which spares an index on the totals."""
        target = first.before + excess
        if first.after >= target:
            return first.expires
        too_soon, enough = first.expires, last.expires
        while (middle := (too_soon + enough) / 2) < enough:
            row = self._row(_FIRST_BETWEEN, (counter, middle, enough))
            row = row or self._row(_LAST_UP_TO, (counter, too_soon, middle))
            if row is None:
                break
            if row.after >= target:
                enough = row.expires
            else:
                too_soon = row.expires
        return enough


def is_about_to_turn(meter: Meter, now: float) -> bool:
    """Whether another node may rightly be in the next day or month already."""
    return meter.expires - now <= CLOCK_SKEW_SECONDS and meter.expires % _CALENDAR_STEP_SECONDS == 0


def amounts_of(charges: Sequence[Charge]) -> dict[str, int]:
    amounts: dict[str, int] = {}
    for charge in charges:
        if charge.amount < 0:
            raise ValueError("a charge cannot be negative")
        amounts[charge.meter.key] = amounts.get(charge.meter.key, 0) + charge.amount
    return amounts
