from toolrein.store.audit.head import Head
from toolrein.store.audit.log import AuditLog, Chain
from toolrein.store.connection import Database
from toolrein.store.keys import Keys
from toolrein.store.schema import TABLES
from toolrein.store.tables.approvals import ApprovalTable
from toolrein.store.tables.calls import CallTable
from toolrein.store.tables.chains import ChainTable
from toolrein.store.tables.counters import CounterTable
from toolrein.store.tables.journal import JournalTable
from toolrein.store.tables.lookups import LookupTable
from toolrein.store.tables.meta import MetaTable
from toolrein.store.tables.outbox import Outbox
from toolrein.store.tables.stops import StopTable


class Transaction:
    """Access to every table. It is valid only inside the function that the store passed it to."""

    def __init__(
        self,
        db: Database,
        keys: Keys,
        head: Head,
        chain: Chain | None = None,
        counters: CounterTable | None = None,
    ) -> None:
        """A writer to PostgreSQL brings its `chain` of the audit log, and its own kind of `counters`."""
        self.db = db
        self.counters = counters or CounterTable(db, keys)
        self.calls = CallTable(db, keys)
        self.journal = JournalTable(db, keys)
        self.lookups = LookupTable(db, keys)
        self.approvals = ApprovalTable(db, keys)
        self.stops = StopTable(db, keys)
        self.outbox = Outbox(db, keys)
        self.audit = AuditLog(db, keys, head, chain)
        self.chains = ChainTable(db, keys)
        self.meta = MetaTable(db)

    def invalidate(self) -> None:
        """Empty the tables' caches. A rollback, or a write by another process, makes them stale."""
        for table in (self.counters, self.calls, self.journal, self.stops, self.approvals):
            table.invalidate()

    def delete_expired(self, now: float, limit: int) -> bool:
        """Delete up to `limit` expired rows from each table. True if more may remain."""
        self.invalidate()
        expiring = {
            name: ", ".join(table.key) for name, table in TABLES.items() if "expires" in table.columns
        }
        expired = "FROM {} WHERE expires <= ? LIMIT ?".format
        counting = ", ".join(f"(SELECT COUNT(*) FROM (SELECT 1 {expired(name)}) found)" for name in expiring)
        counts = self.db.execute(f"SELECT {counting}", (now, limit) * len(expiring)).fetchone()
        for (name, key), count in zip(expiring.items(), counts, strict=True):
            if count:
                rows = f"SELECT {key} {expired(name)}{self.db.skip_locked}"
                self.db.execute(f"DELETE FROM {name} WHERE ({key}) IN ({rows})", (now, limit))
        return bool(max(counts) >= limit)
