"""Everything that outlives a request: counters, released calls, sessions' memory and the audit log.

Each table is one class that speaks portable SQL to a `Connection`. What is particular to SQLite is in
`sqlite*.py` and `schema.py`, and to PostgreSQL in `postgres/`.
"""

from toolrein.store.opening import open_store
from toolrein.store.store import Store
from toolrein.store.tables.calls import ReleasedCall
from toolrein.store.transaction import Transaction

__all__ = ["ReleasedCall", "Store", "Transaction", "open_store"]
