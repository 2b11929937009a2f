"""The tables, as a transaction sees them."""

from collections.abc import Callable
from typing import TypeVar

from toolrein.store.audit.head import Head
from toolrein.store.audit.log import Audit
from toolrein.store.audit.queries import History
from toolrein.store.connection import Connection
from toolrein.store.keys import Keys
from toolrein.store.tables.approvals import Approvals
from toolrein.store.tables.calls import Calls
from toolrein.store.tables.counters import Counters
from toolrein.store.tables.journal import Journal
from toolrein.store.tables.lookups import Lookups
from toolrein.store.tables.meta import Meta
from toolrein.store.tables.outbox import Outbox
from toolrein.store.tables.stops import Stops

T = TypeVar("T")


class Transaction:
    """The tables. Use them only inside the function that was handed this."""

    def __init__(self, db: Connection, keys: Keys, head: Head) -> None:
        self.db = db
        self.counters = Counters(db, keys)
        self.calls = Calls(db, keys)
        self.journal = Journal(db, keys)
        self.lookups = Lookups(db, keys)
        self.approvals = Approvals(db, keys)
        self.stops = Stops(db, keys)
        self.outbox = Outbox(db, keys)
        self.audit = Audit(db, keys, head)
        self.meta = Meta(db)
        self.history = History(db)

    def apart(self, work: Callable[["Transaction"], T]) -> T:
        """Do `work` so that an exception undoes it, and nothing else in the transaction."""
        end_of_chain = self.audit.uncommitted
        self.db.execute("SAVEPOINT apart")
        try:
            result = work(self)
        except Exception:
            self.db.execute("ROLLBACK TO apart")
            self.audit.uncommitted = end_of_chain
            self.forget()
            raise
        self.db.execute("RELEASE apart")
        return result

    def forget(self) -> None:
        """Tables remember what they read often. That ends with a rollback, or another process's write."""
        self.counters.forget()
        self.calls.forget()
        self.stops.forget()
        self.approvals.forget()
