"""Approvals of held calls. Each is encrypted whole; the other columns exist only for queries."""

import time
from collections.abc import Iterable
from operator import itemgetter

from msgspec import convert

from toolrein.core import jsonio
from toolrein.core.approvals import Approval
from toolrein.store.connection import Row, Table

KEPT_SECONDS = 7 * 86_400
_SESSION_GRANT = b"session grant"  # in `request`, once the call itself has been collected
_CREATED, _ENDED = 1, 6  # columns


class ApprovalTable(Table):
    def invalidate(self) -> None:
        self._any_in_sessions: bool | None = None

    def put(self, approval: Approval) -> None:
        """Insert or update. An indexed column is null while its query must not find the row."""
        self.invalidate()
        if approval.revocation:
            self._db.exclude_other_writers()
        agent, is_open = approval.record.agent, approval.is_open
        is_session_grant = approval.covers_session(approval.created)
        concerns_session = is_open or not approval.told or approval.status == "rejected" or is_session_grant
        request = self._keys.digest("held for", agent, approval.request_digest) if is_open else None
        ended = next((row[_ENDED] for row in self._db.find("approvals", "id", [approval.id])), None)
        self._db.put(
            "approvals",
            (
                approval.id,
                approval.created,
                self._keys.digest("held in", agent, approval.record.session) if concerns_session else None,
                request or (_SESSION_GRANT if is_session_grant else None),
                approval.created if approval.status == "pending" else None,
                approval.expires if is_open else None,
                ended or (None if is_open else time.time()),
                None if is_open else approval.expires + KEPT_SECONDS,
                self._keys.seal(jsonio.dumps(approval), approval.id.encode()),
            ),
        )

    def get(self, approval_id: str) -> Approval | None:
        is_plain = approval_id.isascii() and approval_id.isprintable()  # PostgreSQL rejects some other text
        found = self._find("id", [approval_id]) if is_plain else []
        return found[0] if found else None

    def in_session(self, agent: str, session: str) -> list[Approval]:
        """Those that are open, rejected, session grants, or not yet reported to the model. Oldest first."""
        if not self._has_any_in_sessions():
            return []
        return self._find("session", [self._keys.digest("held in", agent, session)])

    def by_request(self, agent: str, request_digest: str) -> list[Approval]:
        """The open approvals that were made for the client request with this digest. Oldest first."""
        if not self._has_any_in_sessions():
            return []
        return self._find("request", [self._keys.digest("held for", agent, request_digest)])

    def pending_ids(self) -> set[str]:
        rows = self._db.execute("SELECT id FROM approvals WHERE waiting_since IS NOT NULL")
        return {row[0] for row in rows}

    def pending(self, limit: int | None = None) -> list[Approval]:
        """Approvals that wait for a decision. Oldest first."""
        most = 2**62 if limit is None else limit
        return self._select("waiting_since IS NOT NULL ORDER BY waiting_since LIMIT ?", (most,))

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

    def session_grants(self, now: float) -> list[Approval]:
        """Those that are in force. Newest first."""
        collected = self._select("request = ? AND expires > ?", (_SESSION_GRANT, now + KEPT_SECONDS))
        waiting = self._select("due > ? AND waiting_since IS NULL", (now,))
        grants = (each for each in collected + waiting if each.covers_session(now))
        return sorted(grants, key=lambda each: -each.created)

    def due(self, now: float, limit: int) -> list[Approval]:
        """Open approvals that have passed their expiry."""
        ids = self._db.execute("SELECT id FROM approvals WHERE due <= ? ORDER BY due LIMIT ?", (now, limit))
        found = self._find("id", [id_ for (id_,) in ids])  # since the caller goes on to write them
        return [each for each in found if each.is_open and each.expires <= now]

    def any_due(self, now: float) -> bool:
        return bool(self._db.execute("SELECT 1 FROM approvals WHERE due <= ? LIMIT 1", (now,)).fetchone())

    def _has_any_in_sessions(self) -> bool:
        """False if `in_session` is empty for every session. Cached, to save most requests a query."""
        if self._any_in_sessions is None:
            self._any_in_sessions = self._db.may_have("approvals", "session")
        return self._any_in_sessions

    def _find(self, column: str, keys: list[str] | list[bytes]) -> list[Approval]:
        """Oldest first."""
        return self._unsealed(sorted(self._db.find("approvals", column, keys), key=itemgetter(_CREATED)))

    def _select(self, where: str, parameters: Row) -> list[Approval]:
        return self._unsealed(self._db.execute(f"SELECT id, sealed FROM approvals WHERE {where}", parameters))

    def _unsealed(self, rows: Iterable[Row]) -> list[Approval]:
        return [convert(jsonio.loads(self._keys.unseal(row[-1], row[0].encode())), Approval) for row in rows]
