"""A session's saved state: named JSON values, encrypted, each with an expiry."""

from typing import Any

from toolrein.core import jsonio
from toolrein.store.connection import Table


class JournalTable(Table):
    def read(self, agent: str, session: str, now: float) -> dict[str, Any]:
        owner = self._keys.digest("journal", agent, session)
        rows = self._db.execute(
            "SELECT entry, sealed FROM journal WHERE owner = ? AND expires > ?", (owner, now)
        ).fetchall()
        return dict(jsonio.loads(self._keys.unseal(sealed, owner + entry)) for entry, sealed in rows)

    def write(self, agent: str, session: str, name: str, value: Any, expires: float) -> None:
        owner = self._keys.digest("journal", agent, session)
        entry = self._keys.digest("entry", agent, session, name)
        self._db.execute(
            "INSERT INTO journal (owner, entry, sealed, expires) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (owner, entry) DO UPDATE SET sealed = excluded.sealed, expires = excluded.expires",
            (owner, entry, self._keys.seal(jsonio.dumps([name, value]), owner + entry), expires),
        )
