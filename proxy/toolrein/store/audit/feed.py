"""The audit log as a queue for export, with a cursor that outlives the process."""

import os
import secrets
import socket
import time

from msgspec import Struct, convert

from toolrein.core import jsonio
from toolrein.core.records import (
    DecisionRecord,
    Record,
    RequestRecord,
    ResultRecord,
    SwitchRecord,
    VerdictRecord,
)
from toolrein.store.audit.log import HeadLostRecord, PruneRecord
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

_ANY = (
    RequestRecord
    | VerdictRecord
    | ResultRecord
    | DecisionRecord
    | SwitchRecord
    | PruneRecord
    | HeadLostRecord
)
_read_record = jsonio.reader_of(_ANY)
_CURSOR = "exported_through"
_LEASE = "export_lease"
LEASE_SECONDS = 30.0


class _Lease(Struct):
    holder: str
    host: str
    process: int
    until: float

    def has_lapsed(self) -> bool:
        if self.until <= time.time():
            return True
        if os.name == "posix" and self.host == socket.gethostname():  # a restart need not wait it out
            try:
                os.kill(self.process, 0)
            except OSError as error:
                return isinstance(error, ProcessLookupError)
        return False


class Feed:
    """It starts at the log's end the first time that it is opened.

    Of the processes that share a store, one at a time has a lease on the next batch.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._name = secrets.token_hex(8)
        store.run_sync(lambda tx: tx.meta.put(_CURSOR, tx.meta.get(_CURSOR) or str(tx.audit.last_number())))

    def backlog(self) -> int:
        """How many records are this process's to send. If there are any, it now has the lease."""

        def claim(tx: Transaction) -> int:
            if waiting := self._waiting(tx):
                lease = _Lease(self._name, socket.gethostname(), os.getpid(), time.time() + LEASE_SECONDS)
                tx.meta.put(_LEASE, jsonio.dumps(lease).decode())
            return waiting

        return self._store.read_sync(self._waiting) and self._store.run_sync(claim)

    def unsent(self, limit: int) -> tuple[list[Record], int]:
        def read(tx: Transaction) -> tuple[int, list[tuple[int, str]]]:
            sent = _sent(tx)
            return sent, tx.audit.bodies_after(sent, limit)

        sent, rows = self._store.read_sync(read)
        # A damaged record is for `audit verify` to name.
        records = [record for _, body in rows if (record := _read_record(body))]
        return records, rows[-1][0] if rows else sent

    def mark_sent(self, through: int) -> None:
        def mark(tx: Transaction) -> None:
            tx.meta.put(_CURSOR, str(max(through, _sent(tx))))
            if not self._is_anothers(tx):
                tx.meta.put(_LEASE, "")

        self._store.run_sync(mark)

    def _waiting(self, tx: Transaction) -> int:
        waiting = tx.audit.last_number() - _sent(tx)
        return waiting if waiting > 0 and not self._is_anothers(tx) else 0

    def _is_anothers(self, tx: Transaction) -> bool:
        if not (stored := tx.meta.get(_LEASE)):
            return False
        lease = convert(jsonio.loads(stored), _Lease)
        return lease.holder != self._name and not lease.has_lapsed()


def _sent(tx: Transaction) -> int:
    return int(tx.meta.get(_CURSOR) or 0)
