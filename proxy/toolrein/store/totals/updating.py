"""Adds new audit records to the totals.

A batch and the number of its last record are committed together. So each record counts
once, whichever node gets to it, and an upgraded store simply starts from the beginning of its log.
"""

import asyncio
import hashlib
import math
import time
from collections import defaultdict
from functools import partial
from typing import TypeVar

from msgspec.structs import astuple, replace

from toolrein.core import jsonio
from toolrein.store.audit.log import indexed
from toolrein.store.store import Store
from toolrein.store.totals.figures import (
    DAY,
    MINUTE,
    SPANS,
    CountedRecord,
    Dimension,
    Figures,
    Labels,
    Names,
    kept_seconds,
    read_record,
)
from toolrein.store.transaction import Transaction

K = TypeVar("K")

BATCH_ROWS = 200
_COUNTED, _PRUNED = "totals.counted", "totals.pruned"
_RECENT_CALLS = 8  # a call repeats if it is there twice already among this many of its session
_HELD_SECONDS = 400 * DAY
_WATCH_SECONDS = 0.25

_NEW_RECORDS = (
    "SELECT seq, kind, ref, body, CASE WHEN kind = 'verdict' THEN COALESCE("
    " (SELECT body FROM audit e WHERE e.ref = a.ref AND e.seq + 0 < a.seq AND e.kind = 'verdict'"
    "  ORDER BY e.seq + 0 DESC LIMIT 1),"
    " (SELECT value FROM totals_notes WHERE name = a.ref)) END"
    " FROM audit a WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
)


def counted_through(tx: Transaction) -> int:
    """The number of the last audit record that the totals include."""
    return int(tx.meta.get(_COUNTED) or 0)


def pruned_through(tx: Transaction) -> float:
    """The time of the newest record that the totals include and the log may have lost."""
    return float(tx.meta.get(_PRUNED) or -1)


async def catch_up(store: Store, seconds: float = math.inf) -> bool:
    """Count what the log holds now, with room for requests in between. False if `seconds` were too few."""
    deadline, is_overtaken = time.monotonic() + seconds, False
    counted, last = await store.read(_progress)
    if counted < last:
        last = await store.settled()
    while counted < last:
        began = time.monotonic()
        if began > deadline:
            return False
        if (
            is_overtaken
        ):  # leave it to the other process while that gets on, or every node would do all the work
            await asyncio.sleep(_WATCH_SECONDS)
            before, counted = counted, await store.read(counted_through)
            is_overtaken = counted > before
        else:
            counted, is_overtaken = await store.run(partial(_count_batch, expected=counted, last=last))
            await asyncio.sleep(_pause(began))
    return True


def catch_up_sync(store: Store, through: float = math.inf) -> None:
    counted, last = store.read_sync(_progress)
    if counted < last:
        last = store.settled_sync()
    while counted < min(last, through):
        began = time.monotonic()
        counted, _ = store.run_sync(partial(_count_batch, expected=counted, last=last))
        time.sleep(_pause(began))


def before_pruning(store: Store, before: float, through: int) -> None:
    """Count the records that are about to go, and note that the log can no longer speak for their time."""
    catch_up_sync(store, through)
    query = "SELECT MAX(time + 0) FROM audit WHERE seq <= ? AND time + 0 < ?"
    (newest,) = store.read_sync(lambda tx: tx.db.execute(query, (through, before)).fetchone())
    store.run_sync(lambda tx: tx.meta.put(_PRUNED, repr(max(pruned_through(tx), newest or -1))))


def _progress(tx: Transaction) -> tuple[int, int]:
    return counted_through(tx), tx.audit.last_number()


def _pause(began: float) -> float:
    """Leaves the store to requests for a third of the time."""
    return min((time.monotonic() - began) / 2, 0.05)


def _count_batch(tx: Transaction, expected: int, last: int) -> tuple[int, bool]:
    """How far the totals reach, and whether another process has counted this batch instead."""
    now, counted = time.time(), counted_through(tx)
    if counted != expected:
        return counted, True
    rows = tx.db.execute(_NEW_RECORDS, (counted, last, BATCH_ROWS)).fetchall()
    batch = _Batch(tx, now)
    for _, kind, ref, body, earlier in rows:
        if kind in ("request", "verdict") and (record := read_record(body)):
            batch.count(record, ref, read_record(earlier) if earlier else None)
    batch.write()
    counted = rows[-1][0] if rows else max(counted, last)
    tx.meta.put(_COUNTED, str(counted))
    return counted, False


class _Sums(dict[K, Figures]):
    """Figures added up by key."""

    def add(self, key: K, figures: Figures) -> None:
        if key in self:
            self[key].add(figures)
        else:
            self[key] = replace(figures)  # a copy, since later figures are added to it


class _Batch:
    """Sums records in memory, so that each row of the table is written once."""

    def __init__(self, tx: Transaction, now: float) -> None:
        self._tx, self._now = tx, now
        self._by_session: defaultdict[Names, _Sums[int]] = defaultdict(_Sums)  # and then by minute
        self._by_labels: _Sums[tuple[Labels, int]] = _Sums()
        self._recent: dict[str, list[str]] = {}  # digests of each session's last calls

    def count(self, record: CountedRecord, ref: str | None, replaced: CountedRecord | None) -> None:
        figures = record.figures()
        if replaced:
            self._add(replaced, replaced.retraction())
        elif figures.calls and self._repeats(record):
            figures.repeats = 1
        if figures.held and ref:  # its next verdict may come after this one was pruned
            note = jsonio.dumps(replace(record, arguments=None)).decode()
            self._tx.db.put("totals_notes", (ref, note, self._now + _HELD_SECONDS))
        self._add(record, figures)

    def write(self) -> None:
        by_name: defaultdict[tuple[Dimension, Names], _Sums[int]] = defaultdict(_Sums)
        for (labels, minute), figures in self._by_labels.items():
            for name in labels.names():
                by_name[name].add(minute, figures)
        for (dimension, names), minutes in by_name.items():
            self._write_rows(dimension, names, minutes)
        for names, minutes in self._by_session.items():
            self._write_rows("session", names, minutes)
        for session, calls in self._recent.items():
            self._tx.db.put("totals_notes", (session, " ".join(calls[-_RECENT_CALLS:]), self._now + DAY))

    def _write_rows(self, dimension: Dimension, names: Names, minutes: _Sums[int]) -> None:
        text = jsonio.dump_text(names)
        name = indexed(text)
        long_name = "" if name == text else text
        for span in SPANS:
            kept = span + kept_seconds(dimension, span)
            starts: _Sums[int] = _Sums()
            for minute, figures in minutes.items():
                starts.add(minute - minute % span, figures)
            for start, figures in starts.items():
                if (expires := float(start + kept)) > self._now:
                    self._tx.db.put(
                        "totals", (dimension, span, start, name, long_name, *astuple(figures), expires)
                    )

    def _add(self, record: CountedRecord, figures: Figures) -> None:
        minute = int(record.time) // MINUTE * MINUTE
        self._by_session[record.session_names].add(minute, figures)
        self._by_labels.add((record.labels, minute), figures)

    def _repeats(self, call: CountedRecord) -> bool:
        if call.redacted:  # different values look alike
            return False
        session = _digest(call.agent, call.session)
        if session not in self._recent:
            rows = self._tx.db.find("totals_notes", "name", [session])
            self._recent[session] = rows[0][1].split() if rows else []
        recent, this = self._recent[session], _digest(call.tool, call.arguments)
        recent.append(this)
        return recent[-_RECENT_CALLS - 1 :].count(this) > 2


def _digest(*values: object) -> str:
    return hashlib.blake2b(jsonio.dumps(values), digest_size=8).hexdigest()
