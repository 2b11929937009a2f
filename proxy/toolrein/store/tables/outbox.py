"""Records queued for a running server to emit, since the command line has no telemetry of its own."""

from collections.abc import Iterable

from msgspec import convert

from toolrein.core import jsonio
from toolrein.core.records import DecisionRecord, Record, SwitchRecord, VerdictRecord
from toolrein.store.connection import Table

KEPT_SECONDS = 86_400
_CONTEXT = b"news"

OutboxRecord = DecisionRecord | VerdictRecord | SwitchRecord


class Outbox(Table):
    def add(self, records: Iterable[OutboxRecord]) -> None:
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
        return [
            convert(jsonio.loads(self._keys.unseal(sealed, _CONTEXT)), OutboxRecord) for _, sealed in rows
        ]
