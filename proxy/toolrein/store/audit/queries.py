"""Queries on the audit log, for the command line and the console.

The log is read either as events (one for each record) or as calls (a call's latest verdict, merged with its
result and approval). Each page is a transaction of its own, so a slow reader never holds a snapshot open.
"""

import math
from collections.abc import Callable, Iterator, Set
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from msgspec import Struct

from toolrein.core import jsonio
from toolrein.core.amounts import MILLION
from toolrein.core.errors import SetupError
from toolrein.core.progress import Progress, no_progress
from toolrein.store.audit.id_index import rows_with
from toolrein.store.audit.log import indexed
from toolrein.store.connection import Row
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

PAGE_ROWS = 500
SCAN_ROWS = 300  # the most that one of the console's queries looks at, however long the log is
CALL_FIELDS = (
    *("time", "request_id", "trace_id", "session", "agent", "user", "task", "model", "tool", "call_id"),
    *("risk", "arguments", "verdict", "reason", "rule", "shadow", "outcome", "duration_ms", "cost_usd"),
    *("approval", "rules_version", "detail", "repairs", "notes", "ref", "user_verified"),
)
Item = dict[str, Any]

_IS_LATEST_VERDICT = (
    "a.verdict IS NOT NULL AND NOT EXISTS"
    " (SELECT 1 FROM audit later WHERE later.ref = a.ref AND later.seq > a.seq AND later.kind = 'verdict')"
    " AND a.kind = 'verdict'"
)
_BODY_CONTAINS = "replace(a.body, ?, '') <> a.body"  # unlike LIKE, the same in both databases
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
    user: str | None = None
    model: str | None = None
    task: str | None = None
    since: float | None = None
    until: float | None = None  # exclusive
    limit: int | None = None  # keeps the newest
    containing: str | None = None  # a piece of the record's JSON

    def columns(self) -> dict[str, str | None]:
        """The wanted value of each indexed column, with the most selective column first."""
        broad = ("agent", "verdict") if self.verdict == "allowed" else ("verdict", "agent")
        values = {name: getattr(self, name) for name in ("session", "tool", *broad)}
        return {name: indexed(value) for name, value in values.items() if value is not None}

    def body_fields(self) -> dict[str, str]:
        """The wanted value of each field that has no column."""
        values = {"user": self.user, "model": self.model, "task": self.task}
        return {name: value for name, value in values.items() if value is not None}

    def matches_body(self, item: Item) -> bool:
        """SQL only finds a field's text somewhere in a body, where it may be a call's argument."""
        return all(item.get(name) == value for name, value in self.body_fields().items())

    def period(self) -> tuple[float, float]:
        return self.since or 0.0, math.inf if self.until is None else self.until


def list_calls(store: Store, wanted: AuditQuery, progress: Progress = no_progress) -> Iterator[Item]:
    """One object for each call, with `CALL_FIELDS`, in the order of their latest verdicts."""
    return _oldest_first(store, wanted, progress, calls=True)


def list_events(store: Store, wanted: AuditQuery, progress: Progress = no_progress) -> Iterator[Item]:
    return _oldest_first(store, wanted, progress, calls=False)


def events_with(store: Store, ids: Set[str]) -> list[Item]:
    """The events that have one of `ids` as their `request_id`, `call_id`, `ref` or `approval_id`."""
    return [_decode(_event, row) for row in rows_with(store, ids)] if ids else []


def list_bodies(
    store: Store, wanted: AuditQuery, progress: Progress = no_progress, span: tuple[int, int] | None = None
) -> Iterator[Row]:
    """The number, kind and JSON of each record, among the numbers `(after, through]` if `span` gives them.

    Nothing is parsed, so `limit` is ignored, and `body_fields` may match within a call's arguments.
    """
    after, through = span or store.read_sync(lambda tx: span_of(tx, wanted))
    return _rows(store, wanted, "seq, kind, body", after, through, progress, calls=False)


def sessions_going_on(store: Store, sessions: Set[str], after: int) -> set[str]:
    """Those of `sessions` that have a record with a number above `after`."""

    def last_numbers(tx: Transaction) -> list[Row]:
        query = f"SELECT session, MAX(seq + 0) FROM audit WHERE session IN ({', '.join('?' * len(some))})"
        return tx.db.execute(f"{query} GROUP BY session", some).fetchall()

    names, found = {indexed(each): each for each in sessions}, set[str]()
    waiting = iter(names)
    while some := list(islice(waiting, PAGE_ROWS)):
        found.update(names[name] for name, last in store.read_sync(last_numbers) if last > after)
    return found


def span_of(tx: Transaction, wanted: AuditQuery) -> tuple[int, int]:
    """The record numbers `(after, through]` within which the wanted period lies."""
    if wanted.since is None and wanted.until is None:
        return max(tx.audit.first_number() - 1, 0), tx.audit.last_number()
    first, last = tx.db.execute(
        "SELECT MIN(seq + 0), MAX(seq + 0) FROM audit WHERE time >= ? AND time < ?", wanted.period()
    ).fetchone()
    return (0, 0) if first is None else (first - 1, last)


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_time(text: str) -> float:
    """An ISO 8601 date or time, which is UTC unless it has an offset, as seconds since the epoch."""
    date = datetime.fromisoformat(text.strip().upper())
    return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp())


def newest(
    tx: Transaction,
    wanted: AuditQuery,
    before: int | None,
    most: int,
    may_see: Callable[[str | None], bool],
    *,
    refused_requests: bool = False,
    calls: bool = True,
) -> tuple[list[Item], int | None]:
    """Calls, and optionally refused requests, whose user passes `may_see`. Newest first.

    Also returns the `before` that continues the search, or None when nothing older can match.
    """
    columns = wanted.columns()
    refused_requests = refused_requests and wanted.tool is None and wanted.verdict in (None, "denied")
    # One index is walked, and other conditions only mark its rows: a query for a rare mix has no bound.
    # Requests are in no index but that of sessions.
    walked = [name for name in columns if name == "session" or not refused_requests][:1]
    walk = [f"{name} = ?" for name in walked]
    if walked and walked != ["session"]:
        walk.append("verdict IS NOT NULL")
    # A refused request has no verdict, and counts as denied.
    marks = [f"{name} = ?" if name != "verdict" else "COALESCE(verdict, 'denied') = ?" for name in columns]
    texts = _body_texts(wanted)
    marks += [_BODY_CONTAINS] * len(texts)
    if refused_requests:
        marks.append(f"(kind = 'verdict' OR (kind = 'request' AND {_BODY_CONTAINS}))")
        texts.append('"refusal":{')
    else:
        marks.append("kind = 'verdict'")
    rows = tx.db.execute(
        f"SELECT seq, time, CASE WHEN {' AND '.join(marks)} THEN kind END FROM audit a"
        f" WHERE {' AND '.join([*walk, 'seq < ?'])} ORDER BY seq DESC LIMIT ?",
        (*columns.values(), *texts, *(columns[name] for name in walked), before or 2**63 - 1, SCAN_ROWS),
    ).fetchall()
    since, until = wanted.period()
    in_period = [(seq, kind) for seq, time, kind in rows if since <= time < until]
    items: list[Item] = []
    for seq, kind in in_period:
        item = item_at(tx, seq, kind) if kind and (calls or kind == "request") else None
        if item and wanted.matches_body(item) and may_see(item["user"]):
            if len(items) == most:
                return items, seq + 1
            items.append(item)
    if len(rows) < SCAN_ROWS:
        return items, None
    return items, rows[-1][0] if in_period else _skip_to_period(tx, wanted, rows[-1][0])


def item_at(tx: Transaction, seq: int, kind: str) -> Item | None:
    """A request as an event, or a verdict as a call with its `attempt`. None if it was replaced or pruned."""
    if kind == "request":
        row = tx.db.execute(f"SELECT {_EVENT_COLUMNS} FROM audit WHERE seq = ?", (seq,)).fetchone()
        return _decode(_event, row) if row else None
    query = f"SELECT {_CALL_COLUMNS} FROM audit a WHERE a.seq = ? AND {_IS_LATEST_VERDICT}"
    row = tx.db.execute(query, (seq,)).fetchone()
    return _decode(_call, (*row, (*CALL_FIELDS, "attempt"))) if row else None


def _skip_to_period(tx: Transaction, wanted: AuditQuery, before: int) -> int | None:
    """The `before` that finds the next older record of the wanted period, or None if there is none."""
    (last,) = tx.db.execute(
        "SELECT MAX(seq + 0) FROM audit WHERE time >= ? AND time < ? AND seq + 0 < ?",
        (*wanted.period(), before),
    ).fetchone()
    return None if last is None else last + 1


def _body_texts(wanted: AuditQuery) -> list[str]:
    """Pieces of JSON that every wanted record's body contains."""
    texts = [f'"{name}":{jsonio.dump_text(value)}' for name, value in wanted.body_fields().items()]
    return [*texts, wanted.containing] if wanted.containing else texts


def _oldest_first(store: Store, wanted: AuditQuery, progress: Progress, *, calls: bool) -> Iterator[Item]:
    def matches(progress: Progress, *, backwards: bool = False) -> Iterator[tuple[int, Item]]:
        columns, shape = (_CALL_COLUMNS, _call) if calls else (_EVENT_COLUMNS, _event)
        for row in _rows(store, wanted, columns, after, through, progress, calls=calls, backwards=backwards):
            if wanted.matches_body(item := _decode(shape, row)):
                yield row[0], item

    after, through = store.read_sync(lambda tx: span_of(tx, wanted))
    if wanted.limit is not None:
        kept = islice(matches(no_progress, backwards=True), min(wanted.limit, through))
        after = min((seq - 1 for seq, _ in kept), default=through)
    for _, item in matches(progress):
        yield item


def _rows(
    store: Store,
    wanted: AuditQuery,
    columns: str,
    after: int,
    through: int,
    progress: Progress,
    *,
    calls: bool,
    backwards: bool = False,
) -> Iterator[Row]:
    """What SQL can tell is wanted of the records `(after, through]`. The first of `columns` is `seq`."""
    order, total = f"ORDER BY seq {'DESC' if backwards else 'ASC'} LIMIT {PAGE_ROWS}", through - after

    def next_page(tx: Transaction) -> list[Row]:
        where, parameters = _conditions(wanted, after, through, calls=calls)
        return tx.db.execute(f"SELECT {columns} FROM audit a WHERE {where} {order}", parameters).fetchall()

    while after < through:
        progress("Reading the log", total - (through - after), total)
        page = store.read_sync(next_page)
        yield from page
        if len(page) < PAGE_ROWS:
            return
        after, through = (after, page[-1][0] - 1) if backwards else (page[-1][0], through)


def _conditions(wanted: AuditQuery, after: int, through: int, *, calls: bool) -> tuple[str, Row]:
    terms = ["a.seq > ?", "a.seq <= ?"]
    parameters: list[Any] = [after, through]
    # `|| ''` and `+ 0` hide a column's index, so that a planner with no statistics picks the best one.
    no_index = ""
    for column, value in wanted.columns().items():
        terms.append(f"a.{column}{no_index} = ?")
        parameters.append(value)
        no_index = " || ''"
    if wanted.since is not None or wanted.until is not None:
        terms.append("a.time + 0 >= ? AND a.time + 0 < ?")
        parameters += wanted.period()
    for text in _body_texts(wanted):
        terms.append(_BODY_CONTAINS)
        parameters.append(text)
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
    verdict = {"attempt": 0, "user_verified": False, **jsonio.loads(verdict_body.encode())}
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
