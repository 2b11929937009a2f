"""Reading the audit log: as events, or folded into one object for each call.

Each page is a query of its own, so a slow reader never holds a snapshot open against a running server.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from toolrein.core import jsonio
from toolrein.core.amounts import MILLION
from toolrein.core.errors import SetupError
from toolrein.store.audit.log import indexed
from toolrein.store.connection import Connection, Row

if TYPE_CHECKING:
    from toolrein.store.store import Store

PAGE_ROWS = 500
CALL_FIELDS = (
    *("time", "request_id", "trace_id", "session", "agent", "user", "task", "model", "tool", "call_id"),
    *("risk", "arguments", "verdict", "reason", "rule", "shadow", "outcome", "duration_ms", "cost_usd"),
    *("approval", "rules_version", "detail", "repairs", "notes", "ref"),
)
Item = dict[str, Any]
Page = list[tuple[int, Item]]

_IS_LATEST_VERDICT = (
    "a.verdict IS NOT NULL AND NOT EXISTS"
    " (SELECT 1 FROM audit later WHERE later.ref = a.ref AND later.seq > a.seq AND later.kind = 'verdict')"
    " AND a.kind = 'verdict'"
)
_RESULT = "(SELECT body FROM audit r WHERE r.ref = a.ref AND r.kind = 'result' ORDER BY r.seq LIMIT 1)"
_DECISION = (
    "(SELECT body FROM audit d WHERE d.ref = a.ref AND d.kind = 'decision' ORDER BY d.seq DESC LIMIT 1)"
)


class Filter(Struct, frozen=True, kw_only=True):
    session: str | None = None
    tool: str | None = None
    agent: str | None = None
    verdict: str | None = None
    since: float | None = None
    limit: int | None = None  # keeps the newest

    def columns(self) -> dict[str, str | None]:
        """The values wanted, as the indexed columns hold them. The narrowest column is first."""
        broad = ("agent", "verdict") if self.verdict == "allowed" else ("verdict", "agent")
        values = {name: getattr(self, name) for name in ("session", "tool", *broad)}
        return {name: indexed(value) for name, value in values.items() if value is not None}


class History:
    def __init__(self, db: Connection) -> None:
        self._db = db

    def span(self, wanted: Filter, *, calls: bool) -> tuple[int, int]:
        """The record numbers `(after, through]` within which everything wanted lies."""
        through = self._db.execute("SELECT MAX(seq) FROM audit").fetchone()[0] or 0
        after = 0
        if wanted.since is not None:
            (first,) = self._db.execute(
                "SELECT MIN(seq + 0) FROM audit WHERE time >= ?", (wanted.since,)
            ).fetchone()
            after = through if first is None else first - 1
        if wanted.limit is not None:
            where, parameters = _conditions(wanted, after, through, calls=calls)
            (oldest,) = self._db.execute(
                "SELECT MIN(seq) FROM"
                f" (SELECT seq FROM audit a WHERE {where} ORDER BY seq DESC LIMIT ?) newest",
                (*parameters, min(wanted.limit, through)),
            ).fetchone()
            after = through if oldest is None else oldest - 1
        return after, through

    def calls(self, wanted: Filter, after: int, through: int) -> Page:
        rows = self._page(f"body, {_RESULT}, {_DECISION}", _conditions(wanted, after, through, calls=True))
        return [(row[0], _read(_fold, row)) for row in rows]

    def events(self, wanted: Filter, after: int, through: int) -> Page:
        rows = self._page("version, body", _conditions(wanted, after, through, calls=False))
        return [(row[0], _read(_event, row)) for row in rows]

    def call_at(self, seq: int) -> Item | None:
        """The call, with its `attempt`, if this record is its latest verdict."""
        row = self._db.execute(
            f"SELECT seq, body, {_RESULT}, {_DECISION} FROM audit a WHERE a.seq = ? AND {_IS_LATEST_VERDICT}",
            (seq,),
        ).fetchone()
        return _read(partial(_fold, fields=(*CALL_FIELDS, "attempt")), row) if row else None

    def event_at(self, seq: int) -> Item | None:
        row = self._db.execute("SELECT seq, version, body FROM audit WHERE seq = ?", (seq,)).fetchone()
        return _read(_event, row) if row else None

    def _page(self, columns: str, conditions: tuple[str, Row]) -> list[Row]:
        where, parameters = conditions
        return self._db.execute(
            f"SELECT seq, {columns} FROM audit a WHERE {where} ORDER BY seq LIMIT {PAGE_ROWS}", parameters
        ).fetchall()


def list_calls(store: "Store", wanted: Filter) -> Iterator[Item]:
    """One object for each call, with `CALL_FIELDS`, in the order of their latest verdicts."""
    return _stream(store, wanted, calls=True)


def list_events(store: "Store", wanted: Filter) -> Iterator[Item]:
    return _stream(store, wanted, calls=False)


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _stream(store: "Store", wanted: Filter, *, calls: bool) -> Iterator[Item]:
    read_page = History.calls if calls else History.events
    start, through = store.read_sync(lambda tx: tx.history.span(wanted, calls=calls))

    def page_after(seq: int) -> Page:
        return store.read_sync(lambda tx: read_page(tx.history, wanted, seq, through))

    while page := page_after(start):
        yield from (item for _, item in page)
        if len(page) < PAGE_ROWS:
            return
        start = page[-1][0]


def _conditions(wanted: Filter, after: int, through: int, *, calls: bool) -> tuple[str, Row]:
    terms = ["a.seq > ?", "a.seq <= ?"]
    parameters: list[Any] = [after, through]
    # Only the narrowest column is left bare, so that a planner with no statistics picks its index.
    disguise = ""
    for column, value in wanted.columns().items():
        terms.append(f"a.{column}{disguise} = ?")
        parameters.append(value)
        disguise = " || ''"
    if wanted.since is not None:
        terms.append("a.time + 0 >= ?")
        parameters.append(wanted.since)
    if calls:
        terms.append(_IS_LATEST_VERDICT)
    return " AND ".join(terms), tuple(parameters)


def _read(shape: Callable[..., Item], row: Row) -> Item:
    try:
        return shape(*row)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, OSError):
        raise SetupError(f"Audit record {row[0]} cannot be read. Run `toolrein audit verify`.") from None


def _fold(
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
