"""A session's turns and totals, read from the audit log.

A turn is one request to a model, with the calls in its reply. Numbering turns and adding them up takes the whole
session, so that is read first, in slices and keeping little. Only the turns on a page are then read in full.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec import Struct

from toolrein.core import jsonio
from toolrein.core.amounts import MILLION
from toolrein.core.conversation import Usage
from toolrein.core.errors import SetupError
from toolrein.core.records import Refusal
from toolrein.store.audit import queries
from toolrein.store.audit.log import indexed
from toolrein.store.transaction import Transaction


class SessionTotals(Struct):
    """Of the whole session. `cost_usd` leaves out `unpriced_tokens`, whose model had no known price."""

    turns: int
    calls: int
    refused_calls: int
    refused_requests: int
    tokens: int
    cost_usd: float
    unpriced_tokens: int


@dataclass(slots=True)
class TurnIndex:
    """Where a turn's records are in the log."""

    request_id: str
    attempt: int
    time: float
    first_seq: int
    request_seq: int | None = None
    verdict_seqs: list[int] = field(default_factory=list)


class _Record(Struct):
    """The fields of a request or verdict record that turns and totals need."""

    kind: str
    time: float
    request_id: str
    user: str | None
    attempt: int = 0
    cost_micro_usd: int | None = None
    usage: Usage | None = None
    refusal: Refusal | None = None
    ref: str = ""
    verdict: str | None = None
    shadow: bool = False


_read_record = jsonio.reader_of(_Record)


class SessionIndex:
    """The turns and totals of one session, as far as their user passes `may_see`."""

    def __init__(self, session: str, agent: str | None, may_see: Callable[[str | None], bool]) -> None:
        self._session, self._agent, self._may_see = indexed(session), indexed(agent), may_see
        self._read_through = 0
        self._turns: dict[tuple[str, int], TurnIndex] = {}
        self._is_refused: dict[str, bool] = {}  # by each call's `ref`
        self._refused_requests = self._tokens = self._unpriced_tokens = self._micro_usd = 0

    def read_more(self, tx: Transaction) -> bool:
        """Read the next slice of the session's records. False once it was the last."""
        rows = tx.db.execute(
            "SELECT seq, agent, kind, body FROM audit WHERE session = ? AND seq > ? ORDER BY seq LIMIT ?",
            (self._session, self._read_through, queries.SCAN_ROWS),
        ).fetchall()
        for seq, agent, kind, body in rows:
            self._read_through = seq
            if kind in ("request", "verdict") and self._agent in (None, agent):
                if (record := _read_record(body)) is None:
                    raise SetupError(f"Audit record {seq} cannot be read. Run `toolrein audit verify`.")
                if self._may_see(record.user):
                    self._add(seq, record)
        return len(rows) == queries.SCAN_ROWS

    def page(self, before: int | None, most: int) -> tuple[list[tuple[int, TurnIndex]], int | None]:
        """The latest turns that start before a record, each with its number, and the `before` for earlier ones."""
        earlier = [turn for turn in self._turns.values() if before is None or turn.first_seq < before]
        shown = {turn.first_seq for turn in earlier[-most:]}
        in_order = sorted(self._turns.values(), key=lambda turn: (turn.time, turn.attempt))
        page = [(number, turn) for number, turn in enumerate(in_order, 1) if turn.first_seq in shown]
        return page, min(shown) if len(earlier) > most else None

    def totals(self) -> SessionTotals:
        return SessionTotals(
            turns=len(self._turns),
            calls=len(self._is_refused),
            refused_calls=sum(self._is_refused.values()),
            refused_requests=self._refused_requests,
            tokens=self._tokens,
            cost_usd=self._micro_usd / MILLION,
            unpriced_tokens=self._unpriced_tokens,
        )

    def _add(self, seq: int, record: _Record) -> None:
        key = record.request_id, record.attempt
        turn = self._turns.setdefault(key, TurnIndex(*key, record.time, seq))
        self._micro_usd += record.cost_micro_usd or 0
        if record.kind == "verdict":
            turn.verdict_seqs.append(seq)
            self._is_refused[record.ref] = record.verdict == "denied" and not record.shadow
            return
        turn.request_seq, turn.time = seq, record.time
        tokens = record.usage.input + record.usage.output if record.usage else 0
        self._tokens += tokens
        if record.cost_micro_usd is None:
            self._unpriced_tokens += tokens
        if record.refusal and not record.refusal.shadow:
            self._refused_requests += 1
