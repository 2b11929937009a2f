"""A session's saved state: named JSON values, encrypted, each with an expiry."""

from typing import Any

from toolrein.core import jsonio
from toolrein.store.connection import Table


class JournalTable(Table):
    def invalidate(self) -> None:
        self._has_entries: bool | None = None

    def has_entries(self) -> bool:
        """False if nothing is saved for any session. Cached, to save most requests a query."""
        if self._has_entries is None:
            self._has_entries = self._db.may_have("journal", "owner")
        return self._has_entries

    def read(self, agent: str, session: str, now: float) -> dict[str, Any]:
        owner = self._keys.digest("journal", agent, session)
        return dict(
            jsonio.loads(self._keys.unseal(sealed, owner + entry))
            for _, entry, expires, sealed in self._db.find("journal", "owner", [owner])
            if expires > now
        )

    def write(self, agent: str, session: str, name: str, value: Any, expires: float) -> None:
        owner = self._keys.digest("journal", agent, session)
        entry = self._keys.digest("entry", agent, session, name)
        sealed = self._keys.seal(jsonio.dumps([name, value]), owner + entry)
        self._has_entries = True
        self._db.put("journal", (owner, entry, expires, sealed))
