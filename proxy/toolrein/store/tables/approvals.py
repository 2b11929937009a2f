"""What people decide: approvals of held calls, stop switches, and the outbox that reports both."""

import time
from collections.abc import Iterable

from msgspec import convert

from toolrein.core import jsonio
from toolrein.core.approvals import Approval
from toolrein.core.records import DecisionRecord, Record, SwitchRecord, VerdictRecord
from toolrein.store.connection import Row, Table

KEPT_SECONDS = 7 * 86_400
_OUTBOX_SECONDS = 86_400
_OUTBOX_CONTEXT = b"news"

OutboxRecord = DecisionRecord | VerdictRecord | SwitchRecord


class ApprovalTable(Table):
    """Each approval is encrypted whole. The other columns exist only for queries."""

    def invalidate(self) -> None:
        self._any_in_sessions: bool | None = None

    def put(self, approval: Approval) -> None:
        """Insert or update. An indexed column is null while its query must not find the row."""
        self.invalidate()
        agent, is_open = approval.record.agent, approval.is_open
        concerns_session = is_open or not approval.told or approval.status == "rejected"
        self._db.execute(
            "INSERT INTO approvals (id, created, session, request, waiting_since, due, ended, expires, sealed)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET session = excluded.session,"
            " request = excluded.request, waiting_since = excluded.waiting_since, due = excluded.due,"
            " ended = COALESCE(approvals.ended, excluded.ended), expires = excluded.expires,"
            " sealed = excluded.sealed",
            (
                approval.id,
                approval.created,
                self._keys.digest("held in", agent, approval.record.session) if concerns_session else None,
                self._keys.digest("held for", agent, approval.request_digest) if is_open else None,
                approval.created if approval.status == "pending" else None,
                approval.expires if is_open else None,
                None if is_open else time.time(),
                None if is_open else approval.expires + KEPT_SECONDS,
                self._keys.seal(jsonio.dumps(approval), approval.id.encode()),
            ),
        )

    def get(self, approval_id: str) -> Approval | None:
        is_plain = approval_id.isascii() and approval_id.isprintable()  # PostgreSQL rejects some other text
        found = self._select("id = ?", (approval_id,)) if is_plain else []
        return found[0] if found else None

    def in_session(self, agent: str, session: str) -> list[Approval]:
        """A session's approvals that are open, rejected, or not yet reported to the model. Oldest first."""
        if not self._has_any_in_sessions():
            return []
        return self._select("session = ? ORDER BY created", (self._keys.digest("held in", agent, session),))

    def by_request(self, agent: str, request_digest: str) -> list[Approval]:
        """The open approvals that were made for the client request with this digest. Oldest first."""
        if not self._has_any_in_sessions():
            return []
        key = self._keys.digest("held for", agent, request_digest)
        return self._select("request = ? ORDER BY created", (key,))

    def pending_ids(self) -> set[str]:
        rows = self._db.execute("SELECT id FROM approvals WHERE waiting_since IS NOT NULL")
        return {row[0] for row in rows}

    def pending(self) -> list[Approval]:
        """Approvals that wait for a decision. Oldest first."""
        return self._select("waiting_since IS NOT NULL ORDER BY waiting_since", ())

    def pending_summary(self, now: float) -> tuple[int, float]:
        """How many are pending, and the age of the oldest in seconds."""
        count, oldest = self._db.execute(
            "SELECT COUNT(*), MIN(waiting_since) FROM approvals WHERE waiting_since IS NOT NULL"
        ).fetchone()
        return count, max(now - oldest, 0.0) if count else 0.0

    def recently_ended(self, limit: int) -> list[Approval]:
        """Approvals that are no longer open. Newest first."""
        return self._select("ended IS NOT NULL ORDER BY ended DESC LIMIT ?", (limit,))

    def granted(self, limit: int) -> list[Approval]:
        """Approved and not yet used. Newest first."""
        return self._select("due IS NOT NULL AND waiting_since IS NULL ORDER BY due DESC LIMIT ?", (limit,))

    def due(self, now: float, limit: int) -> list[Approval]:
        """Open approvals that have passed their expiry."""
        return self._select("due <= ? ORDER BY due LIMIT ?", (now, limit))

    def any_due(self, now: float) -> bool:
        return bool(self._db.execute("SELECT 1 FROM approvals WHERE due <= ? LIMIT 1", (now,)).fetchone())

    def _has_any_in_sessions(self) -> bool:
        """False if `in_session` is empty for every session. Cached, to save most requests a query."""
        if self._any_in_sessions is None:
            found = self._db.execute("SELECT 1 FROM approvals WHERE session IS NOT NULL LIMIT 1").fetchone()
            self._any_in_sessions = found is not None
        return self._any_in_sessions

    def _select(self, where: str, parameters: Row) -> list[Approval]:
        rows = self._db.execute(f"SELECT id, sealed FROM approvals WHERE {where}", parameters).fetchall()
        return [
            convert(jsonio.loads(self._keys.unseal(sealed, id_.encode())), Approval) for id_, sealed in rows
        ]


class StopTable(Table):
    def invalidate(self) -> None:
        self._cached: list[SwitchRecord] | None = None

    def all(self) -> list[SwitchRecord]:
        """Every stop in force. Oldest first."""
        if self._cached is None:
            rows = self._db.execute("SELECT id, sealed FROM stops").fetchall()
            stops = [jsonio.loads(self._keys.unseal(sealed, id_)) for id_, sealed in rows]
            self._cached = sorted(convert(stops, list[SwitchRecord]), key=lambda stop: stop.time)
        return self._cached

    def apply(self, switch: SwitchRecord) -> bool:
        """Add or remove a stop. False if it was already as asked."""
        self.invalidate()
        name = switch.name.casefold() if switch.scope == "tool" else switch.name
        row_id = self._keys.digest("stop", switch.scope, name)
        if not switch.stopped:
            return self._db.execute("DELETE FROM stops WHERE id = ?", (row_id,)).rowcount > 0
        added = self._db.execute(
            "INSERT INTO stops (id, sealed) VALUES (?, ?) ON CONFLICT (id) DO NOTHING",
            (row_id, self._keys.seal(jsonio.dumps(switch), row_id)),
        )
        return added.rowcount > 0


class Outbox(Table):
    """Records queued for a running server to emit, since the command line has no telemetry of its own."""

    def add(self, records: Iterable[OutboxRecord]) -> None:
        for record in records:
            self._db.execute(
                "INSERT INTO news (expires, sealed) VALUES (?, ?)",
                (record.time + _OUTBOX_SECONDS, self._keys.seal(jsonio.dumps(record), _OUTBOX_CONTEXT)),
            )

    def any(self) -> bool:
        return self._db.execute("SELECT 1 FROM news LIMIT 1").fetchone() is not None

    def take(self, limit: int) -> list[Record]:
        rows = self._db.execute("SELECT seq, sealed FROM news ORDER BY seq LIMIT ?", (limit,)).fetchall()
        if rows:
            self._db.execute("DELETE FROM news WHERE seq <= ?", (rows[-1][0],))
        return [
            convert(jsonio.loads(self._keys.unseal(sealed, _OUTBOX_CONTEXT)), OutboxRecord)
            for _, sealed in rows
        ]
