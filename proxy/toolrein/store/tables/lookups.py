"""An expiring map from what a later request may repeat, such as its digest, to a session or a call."""

from toolrein.store.connection import Table


class LookupTable(Table):
    def put(self, agent: str, key: str, value: str, expires: float) -> None:
        row_id = self._keys.digest("mark", agent, key)
        self._db.execute(
            "INSERT INTO marks (id, sealed, expires) VALUES (?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET sealed = excluded.sealed, expires = excluded.expires",
            (row_id, self._keys.seal(value.encode(errors="surrogatepass"), row_id), expires),
        )

    def get(self, agent: str, key: str, now: float) -> str | None:
        row_id = self._keys.digest("mark", agent, key)
        row = self._db.execute(
            "SELECT sealed FROM marks WHERE id = ? AND expires > ?", (row_id, now)
        ).fetchone()
        return self._keys.unseal(row[0], row_id).decode(errors="surrogatepass") if row else None
