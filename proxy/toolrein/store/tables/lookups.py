"""Ties something that a later request may show again, such as its body's digest, to a session or a call."""

from toolrein.store.connection import Connection, delete_expired
from toolrein.store.keys import Keys


class Lookups:
    def __init__(self, db: Connection, keys: Keys) -> None:
        self._db = db
        self._keys = keys

    def put(self, agent: str, mark: str, value: str, expires: float) -> None:
        row_id = self._keys.digest("mark", agent, mark)
        self._db.execute(
            "INSERT INTO marks (id, sealed, expires) VALUES (?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET sealed = excluded.sealed, expires = excluded.expires",
            (row_id, self._keys.seal(value.encode(errors="surrogatepass"), row_id), expires),
        )

    def get(self, agent: str, mark: str, now: float) -> str | None:
        row_id = self._keys.digest("mark", agent, mark)
        row = self._db.execute(
            "SELECT sealed FROM marks WHERE id = ? AND expires > ?", (row_id, now)
        ).fetchone()
        return self._keys.unseal(row[0], row_id).decode(errors="surrogatepass") if row else None

    def delete_expired(self, now: float, limit: int) -> int:
        return delete_expired(self._db, "marks", "id", now, limit)
