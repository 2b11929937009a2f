"""The audit log as a queue for export, with a cursor that outlives the process."""

import time

from toolrein.core import jsonio, records
from toolrein.core.records import Record
from toolrein.store.audit.log import HeadLostRecord, PruneRecord
from toolrein.store.lease import Lease
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

_TRAFFIC = records.RequestRecord | records.VerdictRecord | records.ResultRecord | records.DecisionRecord
_read_record = jsonio.reader_of(
    _TRAFFIC | records.SwitchRecord | records.PinRecord | PruneRecord | HeadLostRecord
)
_CURSOR = "exported_through"
_TRIED = "export_tried"
LEASE_SECONDS = 30.0
_OFF_AFTER_SECONDS = 7 * 86_400


def exported_through(tx: Transaction) -> int | None:
    """The number of the last record that needs no export, or None if export was never on."""
    cursor = tx.meta.get(_CURSOR)
    return int(cursor) if cursor else None


def is_export_on(tx: Transaction, now: float) -> bool:
    """Whether any process has lately tried to export, with success or not. The cursor outlives export."""
    return now - float(tx.meta.get(_TRIED) or 0) < _OFF_AFTER_SECONDS


class Feed:
    """Hands out audit records for export. The cursor starts at the log's end when it is first created.

    A lease makes sure that only one of the processes that share a store sends the next batch.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lease = Lease("export_lease", LEASE_SECONDS)

        def begin(tx: Transaction) -> None:
            tx.meta.put(_CURSOR, tx.meta.get(_CURSOR) or str(tx.audit.last_number()))
            tx.meta.put(_TRIED, repr(time.time()))

        store.run_sync(begin)

    def backlog(self) -> int:
        """How many records this process should send. If there are any, it takes the lease."""

        def claim(tx: Transaction) -> int:
            if waiting := self._waiting(tx):
                self._lease.take(tx)
                tx.meta.put(_TRIED, repr(time.time()))
            return waiting

        return self._store.read_sync(self._waiting) and self._store.run_sync(claim)

    def unsent(self, limit: int) -> tuple[list[Record], int]:
        sent = self._store.read_sync(_sent)
        settled = self._store.settled_sync()
        rows = self._store.read_sync(lambda tx: tx.audit.bodies_after(sent, limit))
        rows = [row for row in rows if row[0] <= settled]
        # A damaged record is for `audit verify` to name.
        readable = [record for _, body in rows if (record := _read_record(body))]
        return readable, rows[-1][0] if rows else sent

    def mark_sent(self, through: int) -> None:
        def mark(tx: Transaction) -> None:
            tx.meta.put(_CURSOR, str(max(through, _sent(tx))))
            self._lease.release(tx)

        self._store.run_sync(mark)

    def _waiting(self, tx: Transaction) -> int:
        waiting = tx.audit.last_number() - _sent(tx)
        return waiting if waiting > 0 and not self._lease.is_held_by_another(tx) else 0


def _sent(tx: Transaction) -> int:
    return exported_through(tx) or 0
