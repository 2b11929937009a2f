"""Exact counters over rolling and calendar windows, and reservations against them.

A counter is a run of rows in order of expiry. Each holds the running total before and after its own
amount, so what is in use is the last row's `after` less the first live row's `before`: two index
look-ups, however many rows there are. Totals only grow, so they are stored as decimal text.
"""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from toolrein.core.charges import Charge, Level, Meter, Shortfall
from toolrein.store.connection import Connection, Row, delete_expired
from toolrein.store.keys import Keys

LEASE_SECONDS = 60.0
_MOST_KNOWN = 4096
_LARGEST_COLUMN_VALUE = 2**63 - 1

_SELECT = "SELECT expires, total_before, total_after FROM counters WHERE counter = ?"
_LAST = f"{_SELECT} ORDER BY expires DESC LIMIT 1"
_FIRST_AFTER = f"{_SELECT} AND expires > ? ORDER BY expires LIMIT 1"
_FIRST_BETWEEN = f"{_SELECT} AND expires > ? AND expires < ? ORDER BY expires LIMIT 1"
_LAST_UP_TO = f"{_SELECT} AND expires > ? AND expires <= ? ORDER BY expires DESC LIMIT 1"


class _Step(Struct):
    expires: float
    before: int
    after: int


class _Known(Struct):
    """The ends of one counter, kept so that a busy one is not read again for every charge."""

    counter: bytes
    as_of: float
    first: _Step | None  # of the rows that are live then
    last: _Step | None
    reserved_at_most: int | None = None  # reservations end unnoticed, so this can be too high

    @property
    def used(self) -> int:
        return self.last.after - self.first.before if self.first and self.last else 0


class Counters:
    def __init__(self, db: Connection, keys: Keys) -> None:
        self._db = db
        self._digest = keys.digest
        self._known: dict[str, _Known] = {}

    def forget(self) -> None:
        self._known.clear()

    def check(self, charges: Sequence[Charge], now: float) -> list[Shortfall]:
        """Every cap that the charges, taken together, would break. Changes nothing.

        `frees_at` leaves reservations out, since nobody knows when or at what cost they will end. So it
        is None for a shortfall that is only `in_flight`.
        """
        shortfalls = []
        amounts = _amounts(charges)
        seen = set()
        for charge in charges:
            meter = charge.meter
            if not meter.caps:
                continue
            known, amount = self._know(meter.key, now), amounts[meter.key]
            for cap in meter.caps:
                excess = known.used + amount - cap.maximum
                if known.reserved_at_most is None or excess + known.reserved_at_most > 0:
                    known.reserved_at_most = self._reserved(known.counter, now)
                if excess + known.reserved_at_most <= 0 or (meter.key, cap) in seen:
                    continue
                seen.add((meter.key, cap))
                frees_at = None
                if known.first and known.last and meter.windowed and 0 < excess <= known.used:
                    frees_at = self._time_to_shed(known.counter, excess, known.first, known.last)
                shortfalls.append(Shortfall(cap, frees_at, in_flight=excess <= 0))
        return shortfalls

    def add(self, charges: Sequence[Charge], now: float) -> list[Level]:
        """Count the charges whatever their caps say. Gives one level for each, in order."""
        _amounts(charges)
        return [self._add(charge, now) for charge in charges]

    def used(self, meter: Meter, now: float) -> int:
        """Leaving out reservations."""
        return self._know(meter.key, now).used

    def reserve(self, reservation_id: str, charges: Sequence[Charge], now: float) -> None:
        """Hold room for a running request. The lease runs out, so a dead process holds nothing for long."""
        for key, amount in _amounts(charges).items():
            known = self._know(key, now)
            if known.reserved_at_most is not None:
                known.reserved_at_most += amount
            self._db.execute(
                "INSERT INTO reservations (counter, id, amount, expires) VALUES (?, ?, ?, ?)"
                " ON CONFLICT (counter, id)"
                " DO UPDATE SET amount = excluded.amount, expires = excluded.expires",
                (known.counter, reservation_id, min(amount, _LARGEST_COLUMN_VALUE), now + LEASE_SECONDS),
            )

    def renew(self, reservation_ids: Iterable[str], now: float) -> None:
        self.forget()  # one that had lapsed counts again
        for reservation_id in reservation_ids:
            self._db.execute(
                "UPDATE reservations SET expires = ? WHERE id = ?", (now + LEASE_SECONDS, reservation_id)
            )

    def release(self, reservation_id: str) -> None:
        self._db.execute("DELETE FROM reservations WHERE id = ?", (reservation_id,))

    def delete_expired(self, now: float, limit: int) -> int:
        self.forget()
        steps = delete_expired(self._db, "counters", "counter, expires", now, limit)
        return steps + delete_expired(self._db, "reservations", "counter, id", now, limit)

    def _add(self, charge: Charge, now: float) -> Level:
        meter, amount = charge.meter, charge.amount
        known = self._know(meter.key, now)
        counter, last, used = known.counter, known.last, known.used
        total = last.after if last else 0
        # An earlier expiry joins the last row, to keep rows in order when a clock steps back.
        if last and meter.expires <= last.expires:
            self._db.execute(
                "UPDATE counters SET total_after = ? WHERE counter = ? AND expires = ?",
                (str(total + amount), counter, last.expires),
            )
            last.after += amount
        elif last and known.first and not meter.windowed:
            self._db.execute(
                "UPDATE counters SET total_after = ?, expires = ? WHERE counter = ? AND expires = ?",
                (str(total + amount), meter.expires, counter, last.expires),
            )
            last.after, last.expires = total + amount, meter.expires
        elif amount:
            self._db.execute(
                "INSERT INTO counters (counter, expires, total_before, total_after) VALUES (?, ?, ?, ?)",
                (counter, meter.expires, str(total), str(total + amount)),
            )
            known.last = _Step(meter.expires, total, total + amount)
            known.first = known.first or known.last
        return Level(meter, used, used + amount)

    def _know(self, key: str, now: float) -> _Known:
        known = self._known.get(key)
        if known is None or now < known.as_of:
            if len(self._known) >= _MOST_KNOWN:
                self.forget()
            counter = self._digest(key)
            known = self._known[key] = _Known(counter, now, None, self._step(_LAST, (counter,)))
            known.first = self._first_live(known, now)
        elif known.first and known.first.expires <= now:
            known.first = self._first_live(known, now)
        known.as_of = now
        return known

    def _first_live(self, known: _Known, now: float) -> _Step | None:
        last = known.last
        first = self._step(_FIRST_AFTER, (known.counter, now)) if last and last.expires > now else None
        return last if first == last else first  # one row is one object, so that a change shows at both ends

    def _step(self, sql: str, parameters: Row) -> _Step | None:
        row = self._db.execute(sql, parameters).fetchone()
        return _Step(row[0], int(row[1]), int(row[2])) if row else None

    def _reserved(self, counter: bytes, now: float) -> int:
        # Summed in halves, because ten of the largest amounts overflow 64 bits.
        high, low = self._db.execute(
            "SELECT SUM(amount >> 32), SUM(amount & 4294967295) FROM reservations"
            " WHERE counter = ? AND expires > ?",
            (counter, now),
        ).fetchone()
        return 0 if high is None else (int(high) << 32) + int(low)

    def _time_to_shed(self, counter: bytes, excess: int, first: _Step, last: _Step) -> float:
        """When `excess` will have expired. Bisects on time, which spares an index on the totals."""
        target = first.before + excess
        if first.after >= target:
            return first.expires
        too_soon, enough = first.expires, last.expires
        while (middle := (too_soon + enough) / 2) < enough:
            step = self._step(_FIRST_BETWEEN, (counter, middle, enough))
            step = step or self._step(_LAST_UP_TO, (counter, too_soon, middle))
            if step is None:
                break
            if step.after >= target:
                enough = step.expires
            else:
                too_soon = step.expires
        return enough


def _amounts(charges: Sequence[Charge]) -> dict[str, int]:
    amounts: dict[str, int] = {}
    for charge in charges:
        if charge.amount < 0:
            raise ValueError("a charge cannot be negative")
        amounts[charge.meter.key] = amounts.get(charge.meter.key, 0) + charge.amount
    return amounts
