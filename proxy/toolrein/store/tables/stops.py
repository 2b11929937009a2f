"""The stop switches that are in force."""

from msgspec import convert

from toolrein.core import jsonio
from toolrein.core.records import SwitchRecord
from toolrein.store.connection import Table


class StopTable(Table):
    def invalidate(self) -> None:
        self._cached: list[SwitchRecord] | None = None

    def all(self) -> list[SwitchRecord]:
        """Every stop in force. Oldest first."""
        if self._cached is None:
            rows = self._db.execute("SELECT id, sealed FROM stops").fetchall()
            stops = [jsonio.loads(self._keys.unseal(sealed, id_)) for id_, sealed in rows]
            self._cached = sorted(convert(stops, list[SwitchRecord]), key=lambda stop: stop.time)
        return self._cached

    def apply(self, switch: SwitchRecord) -> bool:
        """Add or remove a stop. False if it was already as asked."""
        self.invalidate()
        name = switch.name.casefold() if switch.scope == "tool" else switch.name
        row_id = self._keys.digest("stop", switch.scope, name)
        if not switch.stopped:
            return self._db.execute("DELETE FROM stops WHERE id = ?", (row_id,)).rowcount > 0
        added = self._db.execute(
            "INSERT INTO stops (id, sealed) VALUES (?, ?) ON CONFLICT (id) DO NOTHING",
            (row_id, self._keys.seal(jsonio.dumps(switch), row_id)),
        )
        return added.rowcount > 0
