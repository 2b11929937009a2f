"""An expiring map from what a later request may repeat, such as its digest, to a session or a call."""

from toolrein.store.connection import Table


class LookupTable(Table):
    def put(self, agent: str, key: str, value: str, expires: float) -> None:
        row_id = self._keys.digest("mark", agent, key)
        sealed = self._keys.seal(value.encode(errors="surrogatepass"), row_id)
        self._db.put("marks", (row_id, sealed, expires))

    def get(self, agent: str, key: str, now: float) -> str | None:
        for row_id, sealed, expires in self._db.find("marks", "id", [self._keys.digest("mark", agent, key)]):
            if expires > now:
                return self._keys.unseal(sealed, row_id).decode(errors="surrogatepass")
        return None
