from toolrein.store.audit.head import Head
from toolrein.store.audit.log import AuditLog
from toolrein.store.connection import Connection
from toolrein.store.keys import Keys
from toolrein.store.schema import TABLES
from toolrein.store.tables.approvals import ApprovalTable
from toolrein.store.tables.calls import CallTable
from toolrein.store.tables.counters import CounterTable
from toolrein.store.tables.journal import JournalTable
from toolrein.store.tables.lookups import LookupTable
from toolrein.store.tables.meta import MetaTable
from toolrein.store.tables.outbox import Outbox
from toolrein.store.tables.stops import StopTable


class Transaction:
    """Access to every table. It is valid only inside the function that the store passed it to."""

    def __init__(self, db: Connection, keys: Keys, head: Head) -> None:
        self.db = db
        self.counters = CounterTable(db, keys)
        self.calls = CallTable(db, keys)
        self.journal = JournalTable(db, keys)
        self.lookups = LookupTable(db, keys)
        self.approvals = ApprovalTable(db, keys)
        self.stops = StopTable(db, keys)
        self.outbox = Outbox(db, keys)
        self.audit = AuditLog(db, keys, head)
        self.meta = MetaTable(db)

    def invalidate(self) -> None:
        """Empty the tables' caches. A rollback, or a write by another process, makes them stale."""
        for table in (self.counters, self.calls, self.stops, self.approvals):
            table.invalidate()

    def delete_expired(self, now: float, limit: int) -> bool:
        """Delete up to `limit` expired rows from each table. True if more may remain."""
        self.invalidate()
        deleted = [
            self.db.execute(
                f"DELETE FROM {name} WHERE ({key}) IN (SELECT {key} FROM {name} WHERE expires <= ? LIMIT ?)",
                (now, limit),
            )
            for name, table in TABLES.items()
            if "expires" in table.columns and (key := ", ".join(table.key))
        ]
        return any(rows.rowcount >= limit for rows in deleted)
