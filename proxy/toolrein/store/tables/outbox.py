"""Records that wait for a server to report them, since the command line has no telemetry of its own."""

from collections.abc import Iterable

from msgspec import convert

from toolrein.core import jsonio
from toolrein.core.records import DecisionRecord, Record, SwitchRecord, VerdictRecord
from toolrein.store.connection import Connection, delete_expired
from toolrein.store.keys import Keys

KEPT_SECONDS = 86_400
_CONTEXT = b"news"

Item = DecisionRecord | VerdictRecord | SwitchRecord


class Outbox:
    def __init__(self, db: Connection, keys: Keys) -> None:
        self._db = db
        self._keys = keys

    def add(self, records: Iterable[Item]) -> None:
        for record in records:
            self._db.execute(
                "INSERT INTO news (expires, sealed) VALUES (?, ?)",
                (record.time + KEPT_SECONDS, self._keys.seal(jsonio.dumps(record), _CONTEXT)),
            )

    def any(self) -> bool:
        return self._db.execute("SELECT 1 FROM news LIMIT 1").fetchone() is not None

    def take(self, limit: int) -> list[Record]:
        rows = self._db.execute("SELECT seq, sealed FROM news ORDER BY seq LIMIT ?", (limit,)).fetchall()
        if rows:
            self._db.execute("DELETE FROM news WHERE seq <= ?", (rows[-1][0],))
        return [convert(jsonio.loads(self._keys.unseal(sealed, _CONTEXT)), Item) for _, sealed in rows]

    def delete_expired(self, now: float, limit: int) -> int:
        return delete_expired(self._db, "news", "seq", now, limit)
