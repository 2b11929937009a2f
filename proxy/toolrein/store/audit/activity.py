"""What the console reads. Each function looks at a bounded number of rows, however long the log is."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from toolrein.core import jsonio
from toolrein.store.audit.queries import Filter, Item
from toolrein.store.transaction import Transaction

SLICE_ROWS = 300
_END = 2**63 - 1


class Slice(NamedTuple):
    items: list[Item]  # newest first
    older: int | None  # the `before` that goes on from here; None at the start of the log


class Fact(Struct):
    """The part of a request or a verdict that charts need."""

    time: float
    kind: str
    cost_micro_usd: int | None = None
    verdict: str | None = None
    shadow: bool = False
    tool: str | None = None
    reason: str | None = None
    rule: str | None = None


_read_fact = jsonio.reader_of(Fact)


def newest(
    tx: Transaction,
    wanted: Filter,
    before: int | None,
    most: int,
    may_see: Callable[[str | None], bool],
    *,
    requests: bool = False,
) -> Slice:
    """Calls, each at its latest verdict, and perhaps requests. `may_see` is asked about each one's user."""
    values = wanted.columns()
    # One index is walked, and other conditions are checked here: a query for a rare mix has no bound.
    narrowest = list(values)[:1]
    terms = [f"{name} = ?" for name in narrowest]
    if narrowest and narrowest != ["session"]:
        terms.append("verdict IS NOT NULL")
    rows = tx.db.execute(
        f"SELECT {', '.join(['seq', 'kind', *values])} FROM audit"
        f" WHERE {' AND '.join([*terms, 'seq < ?'])} ORDER BY seq DESC LIMIT ?",
        (*(values[name] for name in narrowest), before or _END, SLICE_ROWS),
    ).fetchall()
    items: list[Item] = []
    for seq, kind, *found in rows:
        if found != list(values.values()):
            continue
        if kind == "verdict":
            item = tx.history.call_at(seq)
        else:
            item = tx.history.event_at(seq) if requests and kind == "request" else None
        if item and may_see(item["user"]):
            if len(items) == most:
                return Slice(items, seq + 1)
            items.append(item)
    return Slice(items, rows[-1][0] if len(rows) == SLICE_ROWS else None)


def extent(tx: Transaction) -> tuple[int, int]:
    """The record numbers `(after, through]` that the log spans."""
    first, last = (tx.db.execute(f"SELECT {end}(seq) FROM audit").fetchone()[0] for end in ("MIN", "MAX"))
    return (first or 1) - 1, last or 0


def facts(tx: Transaction, after: int, through: int) -> list[Fact]:
    rows = tx.db.execute(
        "SELECT body FROM audit WHERE seq > ? AND seq <= ? AND kind IN ('request', 'verdict')",
        (after, through),
    )
    found = (_read_fact(body) for (body,) in rows.fetchall())
    return [fact for fact in found if fact]  # a damaged record is for `audit verify` to name
