"""The audit log as a queue for export, with a cursor that outlives the process."""

import os
import secrets
import socket
import time

from msgspec import Struct, convert

from toolrein.core import jsonio, records
from toolrein.core.records import Record
from toolrein.store.audit.log import HeadLostRecord, PruneRecord
from toolrein.store.connection import CLOCK_SKEW_SECONDS
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

_TRAFFIC = records.RequestRecord | records.VerdictRecord | records.ResultRecord | records.DecisionRecord
_read_record = jsonio.reader_of(_TRAFFIC | records.SwitchRecord | PruneRecord | HeadLostRecord)
_CURSOR = "exported_through"
_LEASE = "export_lease"
LEASE_SECONDS = 30.0


class _Lease(Struct):
    holder: str
    host: str
    process: int
    until: float

    def has_lapsed(self) -> bool:
        if not 0 < self.until - time.time() <= LEASE_SECONDS + CLOCK_SKEW_SECONDS:  # past, or misdated
            return True
        if os.name == "posix" and self.host == socket.gethostname():  # a restart need not wait it out
            try:
                os.kill(self.process, 0)
            except OSError as error:
                return isinstance(error, ProcessLookupError)
        return False


class Feed:
    """Hands out audit records for export. The cursor starts at the log's end when it is first created.

    A lease makes sure that only one of the processes that share a store sends the next batch.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._name = secrets.token_hex(8)
        store.run_sync(lambda tx: tx.meta.put(_CURSOR, tx.meta.get(_CURSOR) or str(tx.audit.last_number())))

    def backlog(self) -> int:
        """How many records this process should send. If there are any, it takes the lease."""

        def claim(tx: Transaction) -> int:
            if waiting := self._waiting(tx):
                lease = _Lease(self._name, socket.gethostname(), os.getpid(), time.time() + LEASE_SECONDS)
                tx.meta.put(_LEASE, jsonio.dumps(lease).decode())
            return waiting

        return self._store.read_sync(self._waiting) and self._store.run_sync(claim)

    def unsent(self, limit: int) -> tuple[list[Record], int]:
        sent = self._store.read_sync(_sent)
        rows = self._store.read_sync(lambda tx: tx.audit.bodies_after(sent, limit))
        # A damaged record is for `audit verify` to name.
        readable = [record for _, body in rows if (record := _read_record(body))]
        return readable, rows[-1][0] if rows else sent

    def mark_sent(self, through: int) -> None:
        def mark(tx: Transaction) -> None:
            tx.meta.put(_CURSOR, str(max(through, _sent(tx))))
            if not self._is_leased_to_another(tx):
                tx.meta.put(_LEASE, "")

        self._store.run_sync(mark)

    def _waiting(self, tx: Transaction) -> int:
        waiting = tx.audit.last_number() - _sent(tx)
        return waiting if waiting > 0 and not self._is_leased_to_another(tx) else 0

    def _is_leased_to_another(self, tx: Transaction) -> bool:
        if not (stored := tx.meta.get(_LEASE)):
            return False
        lease = convert(jsonio.loads(stored), _Lease)
        return lease.holder != self._name and not lease.has_lapsed()


def _sent(tx: Transaction) -> int:
    return int(tx.meta.get(_CURSOR) or 0)
