"""Held calls. A row is sealed whole; its other columns say only when and where to look."""

import time

from msgspec import convert

from toolrein.core import jsonio
from toolrein.core.approvals import Approval
from toolrein.store.connection import Connection, Row, delete_expired
from toolrein.store.keys import Keys

KEPT_SECONDS = 7 * 86_400


class Approvals:
    def __init__(self, db: Connection, keys: Keys) -> None:
        self._db = db
        self._keys = keys
        self._any_current: bool | None = None

    def forget(self) -> None:
        self._any_current = None

    def put(self, approval: Approval) -> None:
        """A look-up column is null while its query must not find the row, which keeps each index small."""
        self.forget()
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
        found = (
            self._select("id = ?", (approval_id,))
            if approval_id.isascii() and approval_id.isprintable()
            else []
        )
        return found[0] if found else None

    def in_session(self, agent: str, session: str) -> list[Approval]:
        """Those that are open, not yet told, or rejected. Oldest first."""
        if not self._has_current():
            return []
        return self._select("session = ? ORDER BY created", (self._keys.digest("held in", agent, session),))

    def by_request(self, agent: str, request_digest: str) -> list[Approval]:
        """The open ones, oldest first."""
        if not self._has_current():
            return []
        key = self._keys.digest("held for", agent, request_digest)
        return self._select("request = ? ORDER BY created", (key,))

    def pending_ids(self) -> set[str]:
        return {
            row[0] for row in self._db.execute("SELECT id FROM approvals WHERE waiting_since IS NOT NULL")
        }

    def pending(self, limit: int | None = None) -> list[Approval]:
        """Oldest first."""
        most = 2**62 if limit is None else limit
        return self._select("waiting_since IS NOT NULL ORDER BY waiting_since LIMIT ?", (most,))

    def pending_summary(self, now: float) -> tuple[int, float]:
        """How many are pending, and the age of the oldest in seconds."""
        count, oldest = self._db.execute(
            "SELECT COUNT(*), MIN(waiting_since) FROM approvals WHERE waiting_since IS NOT NULL"
        ).fetchone()
        return count, max(now - oldest, 0.0) if count else 0.0

    def recently_ended(self, limit: int) -> list[Approval]:
        """Newest first."""
        return self._select("ended IS NOT NULL ORDER BY ended DESC LIMIT ?", (limit,))

    def granted(self, limit: int) -> list[Approval]:
        """Approved and not yet used. Newest first."""
        return self._select("due IS NOT NULL AND waiting_since IS NULL ORDER BY due DESC LIMIT ?", (limit,))

    def due(self, now: float, limit: int) -> list[Approval]:
        """Open ones whose time is up."""
        return self._select("due <= ? ORDER BY due LIMIT ?", (now, limit))

    def any_due(self, now: float) -> bool:
        return bool(self._db.execute("SELECT 1 FROM approvals WHERE due <= ? LIMIT 1", (now,)).fetchone())

    def delete_expired(self, now: float, limit: int) -> int:
        return delete_expired(self._db, "approvals", "id", now, limit)

    def _has_current(self) -> bool:
        """Every request asks for its approvals, and many stores have none that any session must hear of."""
        if self._any_current is None:
            found = self._db.execute("SELECT 1 FROM approvals WHERE session IS NOT NULL LIMIT 1").fetchone()
            self._any_current = found is not None
        return self._any_current

    def _select(self, where: str, parameters: Row) -> list[Approval]:
        rows = self._db.execute(f"SELECT id, sealed FROM approvals WHERE {where}", parameters).fetchall()
        return [
            convert(jsonio.loads(self._keys.unseal(sealed, id_.encode())), Approval) for id_, sealed in rows
        ]
