"""Queries on the audit log, for the command line and the console.

The log is read either as events (one for each record) or as calls (a call's latest verdict, merged with its
result and approval). Each page is a transaction of its own, so a slow reader never holds a snapshot open.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from toolrein.core import jsonio
from toolrein.core.amounts import MILLION
from toolrein.core.errors import SetupError
from toolrein.store.audit.log import indexed
from toolrein.store.connection import Row
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

PAGE_ROWS = 500
SCAN_ROWS = 300  # the most that one of the console's queries looks at, however long the log is
CALL_FIELDS = (
    *("time", "request_id", "trace_id", "session", "agent", "user", "task", "model", "tool", "call_id"),
    *("risk", "arguments", "verdict", "reason", "rule", "shadow", "outcome", "duration_ms", "cost_usd"),
    *("approval", "rules_version", "detail", "repairs", "notes", "ref"),
)
Item = dict[str, Any]

_IS_LATEST_VERDICT = (
    "a.verdict IS NOT NULL AND NOT EXISTS"
    " (SELECT 1 FROM audit later WHERE later.ref = a.ref AND later.seq > a.seq AND later.kind = 'verdict')"
    " AND a.kind = 'verdict'"
)
_EVENT_COLUMNS = "seq, version, body"
_CALL_COLUMNS = (
    "seq, body, (SELECT body FROM audit r WHERE r.ref = a.ref AND r.kind = 'result' ORDER BY r.seq LIMIT 1),"
    " (SELECT body FROM audit d WHERE d.ref = a.ref AND d.kind = 'decision' ORDER BY d.seq DESC LIMIT 1)"
)


class AuditQuery(Struct, frozen=True, kw_only=True):
    session: str | None = None
    tool: str | None = None
    agent: str | None = None
    verdict: str | None = None
    since: float | None = None
    limit: int | None = None  # keeps the newest

    def columns(self) -> dict[str, str | None]:
        """The wanted value of each indexed column, with the most selective column first."""
        broad = ("agent", "verdict") if self.verdict == "allowed" else ("verdict", "agent")
        values = {name: getattr(self, name) for name in ("session", "tool", *broad)}
        return {name: indexed(value) for name, value in values.items() if value is not None}


class ChartRecord(Struct):
    """The fields of a request or verdict record that the console's charts need."""

    time: float
    kind: str
    cost_micro_usd: int | None = None
    verdict: str | None = None
    shadow: bool = False
    tool: str | None = None
    reason: str | None = None
    rule: str | None = None


_read_chart_record = jsonio.reader_of(ChartRecord)


def list_calls(store: Store, wanted: AuditQuery) -> Iterator[Item]:
    """One object for each call, with `CALL_FIELDS`, in the order of their latest verdicts."""
    return (_decode(_call, row) for row in _rows(store, wanted, calls=True))


def list_events(store: Store, wanted: AuditQuery) -> Iterator[Item]:
    return (_decode(_event, row) for row in _rows(store, wanted, calls=False))


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def newest(
    tx: Transaction,
    wanted: AuditQuery,
    before: int | None,
    most: int,
    may_see: Callable[[str | None], bool],
    *,
    requests: bool = False,
) -> tuple[list[Item], int | None]:
    """Calls, and optionally requests, whose user passes `may_see`. Newest first.

    Also returns the `before` that continues the search, or None at the start of the log.
    """
    values = wanted.columns()
    # One index is walked, and other conditions are checked here: a query for a rare mix has no bound.
    narrowest = list(values)[:1]
    terms = [f"{name} = ?" for name in narrowest]
    if narrowest and narrowest != ["session"]:
        terms.append("verdict IS NOT NULL")
    rows = tx.db.execute(
        f"SELECT {', '.join(['seq', 'kind', *values])} FROM audit"
        f" WHERE {' AND '.join([*terms, 'seq < ?'])} ORDER BY seq DESC LIMIT ?",
        (*(values[name] for name in narrowest), before or 2**63 - 1, SCAN_ROWS),
    ).fetchall()
    items: list[Item] = []
    for seq, kind, *found in rows:
        is_wanted = found == list(values.values()) and (kind == "verdict" or (requests and kind == "request"))
        if is_wanted and (item := _item_at(tx, seq, kind)) and may_see(item["user"]):
            if len(items) == most:
                return items, seq + 1
            items.append(item)
    return items, rows[-1][0] if len(rows) == SCAN_ROWS else None


def extent(tx: Transaction) -> tuple[int, int]:
    """The record numbers `(after, through]` that the log spans."""
    return (tx.db.execute("SELECT MIN(seq) FROM audit").fetchone()[0] or 1) - 1, tx.audit.last_number()


def chart_records(tx: Transaction, after: int, through: int) -> list[ChartRecord]:
    """Damaged records are left out: `audit verify` reports them."""
    query = "SELECT body FROM audit WHERE seq > ? AND seq <= ? AND kind IN ('request', 'verdict')"
    return [each for (body,) in tx.db.execute(query, (after, through)) if (each := _read_chart_record(body))]


def _item_at(tx: Transaction, seq: int, kind: str) -> Item | None:
    """A request as an event, or a verdict as a call with its `attempt`. None if a later verdict replaced it."""
    if kind == "request":
        row = tx.db.execute(f"SELECT {_EVENT_COLUMNS} FROM audit WHERE seq = ?", (seq,)).fetchone()
        return _decode(_event, row)
    query = f"SELECT {_CALL_COLUMNS} FROM audit a WHERE a.seq = ? AND {_IS_LATEST_VERDICT}"
    row = tx.db.execute(query, (seq,)).fetchone()
    return _decode(_call, (*row, (*CALL_FIELDS, "attempt"))) if row else None


def _rows(store: Store, wanted: AuditQuery, *, calls: bool) -> Iterator[Row]:
    after, through = store.read_sync(lambda tx: _span(tx, wanted, calls=calls))

    def next_page(tx: Transaction) -> list[Row]:
        where, parameters = _conditions(wanted, after, through, calls=calls)
        select = f"SELECT {_CALL_COLUMNS if calls else _EVENT_COLUMNS} FROM audit a"
        return tx.db.execute(f"{select} WHERE {where} ORDER BY seq LIMIT {PAGE_ROWS}", parameters).fetchall()

    while after < through:
        page = store.read_sync(next_page)
        yield from page
        after = page[-1][0] if len(page) == PAGE_ROWS else through


def _span(tx: Transaction, wanted: AuditQuery, *, calls: bool) -> tuple[int, int]:
    """The record numbers `(after, through]` within which everything wanted lies."""
    after, through = 0, tx.audit.last_number()
    if wanted.since is not None:
        (first,) = tx.db.execute("SELECT MIN(seq + 0) FROM audit WHERE time >= ?", (wanted.since,)).fetchone()
        after = through if first is None else first - 1
    if wanted.limit is not None:
        where, parameters = _conditions(wanted, after, through, calls=calls)
        (oldest,) = tx.db.execute(
            f"SELECT MIN(seq) FROM (SELECT seq FROM audit a WHERE {where} ORDER BY seq DESC LIMIT ?) newest",
            (*parameters, min(wanted.limit, through)),
        ).fetchone()
        after = through if oldest is None else oldest - 1
    return after, through


def _conditions(wanted: AuditQuery, after: int, through: int, *, calls: bool) -> tuple[str, Row]:
    terms = ["a.seq > ?", "a.seq <= ?"]
    parameters: list[Any] = [after, through]
    # `|| ''` and `+ 0` hide a column's index, so that a planner with no statistics picks the best one.
    no_index = ""
    for column, value in wanted.columns().items():
        terms.append(f"a.{column}{no_index} = ?")
        parameters.append(value)
        no_index = " || ''"
    if wanted.since is not None:
        terms.append("a.time + 0 >= ?")
        parameters.append(wanted.since)
    if calls:
        terms.append(_IS_LATEST_VERDICT)
    return " AND ".join(terms), tuple(parameters)


def _decode(shape: Callable[..., Item], row: Row) -> Item:
    try:
        return shape(*row)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, OSError):
        raise SetupError(f"Audit record {row[0]} cannot be read. Run `toolrein audit verify`.") from None


def _call(
    _: int,
    verdict_body: str,
    result_body: str | None,
    decision_body: str | None,
    fields: tuple[str, ...] = CALL_FIELDS,
) -> Item:
    verdict = {"attempt": 0, **jsonio.loads(verdict_body.encode())}
    result = jsonio.loads(result_body.encode()) if result_body else {}
    verdict.update(
        time=iso_time(verdict["time"]),
        outcome=result.get("outcome"),
        duration_ms=result.get("duration_ms"),
        cost_usd=verdict["cost_micro_usd"] / MILLION,
        approval=_approval(verdict.get("approval_id"), decision_body),
    )
    return {field: verdict[field] for field in fields}


def _approval(approval_id: str | None, decision_body: str | None) -> Item | None:
    if approval_id is None:
        return None
    decision = jsonio.loads(decision_body.encode()) if decision_body else {}
    status = decision.get("status", "pending")
    return {
        "id": approval_id,
        "status": status,
        "by": decision.get("deciders", []),
        "decided_at": None if status == "pending" else iso_time(decision["time"]),
    }


def _event(seq: int, version: int, body: str) -> Item:
    event = {"seq": seq, "version": version, **jsonio.loads(body.encode())}
    event["time"] = iso_time(event["time"])
    if "cost_micro_usd" in event:
        event["cost_usd"] = None if (cost := event["cost_micro_usd"]) is None else cost / MILLION
    return event
