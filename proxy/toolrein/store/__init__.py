"""Everything that outlives a request: counters, released calls, approvals, session state and the audit log.

Callers pass a function to `Store.run` or `Store.read`, and it receives a `Transaction` with one attribute for
each table. The classes in `tables/` and `audit/` use SQL that both engines accept. What is particular to an
engine is in `sqlite/` and `postgres/`.
"""

from toolrein.store.opening import open_store
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

__all__ = ["Store", "Transaction", "open_store"]
