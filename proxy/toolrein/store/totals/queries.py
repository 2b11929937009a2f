"""Reads the totals of any range of time."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec import Struct

from toolrein.core import jsonio
from toolrein.core.amounts import MILLION
from toolrein.store.schema import TABLES
from toolrein.store.totals.figures import (
    END_OF_TIME,
    SPANS,
    Dimension,
    Figures,
    Grouping,
    Names,
    kept_seconds,
    read_record,
)
from toolrein.store.totals.updating import counted_through, pruned_through
from toolrein.store.transaction import Transaction

_SUMS = (
    f"SELECT name, MAX(long_name), {', '.join(f'CAST(SUM({column}) AS BIGINT)' for column in TABLES['totals'].sums)},"
    " MIN(earliest), MAX(latest) FROM totals WHERE dimension = ? AND span = ? AND start >= ? AND start < ?"
)
_RECORDS = (
    "SELECT body, EXISTS (SELECT 1 FROM audit later WHERE later.ref = a.ref AND later.kind = 'verdict'"
    " AND later.seq + 0 > a.seq AND later.seq + 0 <= ?)"
    " FROM audit a WHERE time >= ? AND time < ? AND seq + 0 <= ? AND kind IN ('request', 'verdict')"
)
_read_names = jsonio.reader_of(Names)


class ReportRow(Struct, gc=False):
    name: str | None
    requests: int
    calls: int
    refused: int
    tokens: int
    cost_usd: float
    unpriced_tokens: int


def totals(
    tx: Transaction, dimension: Dimension, since: float | None, until: float | None
) -> dict[Names, Figures]:
    """The figures of each name from `since` up to, and not including, `until`."""
    sums: dict[Names, Figures] = {}
    since, until = max(since or 0, 0), END_OF_TIME if until is None else min(until, END_OF_TIME)
    for names, figures in _parts(tx, dimension, float(since), float(until), 0):
        if (known := sums.setdefault(names, figures)) is not figures:
            known.add(figures)
    return sums


def grouped(
    tx: Transaction,
    by: Grouping,
    since: float | None,
    until: float | None,
    may_see: Callable[[str | None], bool] | None = None,
) -> list[tuple[str | None, Figures]]:
    """Each name's figures, dearest first. `may_see` chooses users, so it suits only users and sessions."""
    sums: defaultdict[str | None, Figures] = defaultdict(Figures)
    for names, figures in totals(tx, by, since, until).items():
        if (figures.requests or figures.calls) and (may_see is None or may_see(names[-1])):
            sums[names[0]].add(figures)
    return sorted(sums.items(), key=lambda row: (*dearest_first(row[1]), row[0] or ""))


def dearest_first(figures: Figures) -> tuple[int, ...]:
    return -figures.micro_usd, -figures.tokens, -figures.calls


def report_row(name: str | None, of: Figures) -> ReportRow:
    return ReportRow(
        name, of.requests, of.calls, of.refused, of.tokens, of.micro_usd / MILLION, of.unpriced_tokens
    )


def _parts(
    tx: Transaction, dimension: Dimension, since: float, until: float, level: int
) -> Iterator[tuple[Names, Figures]]:
    """Covers a range with whole days, what is left with hours, then with minutes, then from the log."""
    if since >= until:
        return
    if level < len(SPANS) and since + kept_seconds(dimension, span := SPANS[level]) > time.time():
        first, end = math.ceil(since / span) * span, math.floor(until / span) * span
        if first < end:
            yield from _stored(tx, _SUMS, (dimension, span, first, end))
        for start, stop in ((since, first), (end, until)) if first <= end else ((since, until),):
            yield from _parts(tx, dimension, start, stop, level + 1)
    elif (start := int(since // SPANS[level - 1] * SPANS[level - 1])) > pruned_through(tx):
        yield from _logged(tx, dimension, since, until)
    else:  # a row that cannot be split goes with its last record, so that adjacent ranges still add up
        row = (dimension, SPANS[level - 1], start, math.ceil(until))
        yield from _stored(tx, f"{_SUMS} AND latest >= ? AND latest < ?", (*row, float(since), float(until)))


def _stored(tx: Transaction, query: str, parameters: tuple[object, ...]) -> Iterator[tuple[Names, Figures]]:
    for row in tx.db.execute(f"{query} GROUP BY name", parameters):
        yield _read_names(row[1] or row[0]), Figures(*row[2:])


def _logged(
    tx: Transaction, dimension: Dimension, since: float, until: float
) -> Iterator[tuple[Names, Figures]]:
    counted = counted_through(tx)
    for body, is_replaced in tx.db.execute(_RECORDS, (counted, float(since), float(until), counted)):
        if (record := read_record(body)) and (names := record.names_in(dimension)) is not None:
            figures = record.figures()
            if is_replaced:
                figures.add(record.retraction())
            yield names, figures
