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
            sealed = self._keys.seal(jsonio.dumps(record), _CONTEXT)
            self._db.put("news", (None, record.time + KEPT_SECONDS, sealed))

    def any(self) -> bool:
        return self._db.execute("SELECT 1 FROM news LIMIT 1").fetchone() is not None

    def take(self, limit: int) -> list[Record]:
        numbers = self._db.execute("SELECT seq FROM news ORDER BY seq LIMIT ?", (limit,))
        taken: list[Record] = []
        for seq, _, sealed in sorted(self._db.find("news", "seq", [seq for (seq,) in numbers])):
            self._db.delete("news", seq)
            taken.append(convert(jsonio.loads(self._keys.unseal(sealed, _CONTEXT)), OutboxRecord))
        return taken
