"""The stop switches that are in force."""

from msgspec import convert

from toolrein.core import jsonio
from toolrein.core.records import SwitchRecord
from toolrein.store.connection import Connection
from toolrein.store.keys import Keys


class Stops:
    def __init__(self, db: Connection, keys: Keys) -> None:
        self._db = db
        self._keys = keys
        self._known: list[SwitchRecord] | None = None

    def forget(self) -> None:
        self._known = None

    def all(self) -> list[SwitchRecord]:
        """Oldest first."""
        if self._known is None:
            self._known = self._read()
        return self._known

    def _read(self) -> list[SwitchRecord]:
        rows = self._db.execute("SELECT id, sealed FROM stops").fetchall()
        stops = (convert(jsonio.loads(self._keys.unseal(sealed, id_)), SwitchRecord) for id_, sealed in rows)
        return sorted(stops, key=lambda stop: stop.time)

    def apply(self, switch: SwitchRecord) -> bool:
        """Says whether it changed anything."""
        self.forget()
        name = switch.name.casefold() if switch.scope == "tool" else switch.name
        row_id = self._keys.digest("stop", switch.scope, name)
        if not switch.stopped:
            return self._db.execute("DELETE FROM stops WHERE id = ?", (row_id,)).rowcount > 0
        added = self._db.execute(
            "INSERT INTO stops (id, sealed) VALUES (?, ?) ON CONFLICT (id) DO NOTHING",
            (row_id, self._keys.seal(jsonio.dumps(switch), row_id)),
        )
        return added.rowcount > 0
