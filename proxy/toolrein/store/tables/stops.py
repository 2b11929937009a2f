"""The stop switches that are in force, and their history."""

from msgspec import convert

from toolrein.core import jsonio
from toolrein.core.records import SwitchRecord
from toolrein.store.connection import Table

_read_switch = jsonio.reader_of(SwitchRecord)


class StopTable(Table):
    def invalidate(self) -> None:
        self._cached: list[SwitchRecord] | None = None

    def all(self) -> list[SwitchRecord]:
        """Every stop in force. Oldest first."""
        if self._cached is None:
            rows = self._db.find_all("switches")
            stops = [jsonio.loads(self._keys.unseal(sealed, id_)) for id_, sealed in rows]
            self._cached = sorted(convert(stops, list[SwitchRecord]), key=lambda stop: stop.time)
        return self._cached

    def history(self, before: int, most: int) -> list[tuple[int, SwitchRecord]]:
        """Stops and resumes with their numbers in the audit log, newest first. Damaged ones are left out."""
        # `+ 0` keeps a planner from walking the whole log by `seq`.
        rows = self._db.execute(
            "SELECT seq, body FROM audit WHERE ref = ? AND seq + 0 < ? ORDER BY seq + 0 DESC LIMIT ?",
            (SwitchRecord.ref, before, most),
        ).fetchall()
        return [(seq, switch) for seq, body in rows if (switch := _read_switch(body))]

    def apply(self, switch: SwitchRecord) -> bool:
        """Add or remove a stop, or give it a new reason. False if it was already as asked."""
        self.invalidate()
        earlier = next((stop for stop in self.all() if stop.is_for(switch.scope, switch.name)), None)
        if switch.stopped and earlier and switch.why in (None, earlier.why):
            return False
        self.invalidate()
        self._db.exclude_other_writers()
        name = switch.name.casefold() if switch.scope == "tool" else switch.name
        row_id = self._keys.digest("stop", switch.scope, name)
        if switch.stopped:
            self._db.put("switches", (row_id, self._keys.seal(jsonio.dumps(switch), row_id)))
        else:
            self._db.delete("switches", row_id)
        return switch.stopped or earlier is not None
