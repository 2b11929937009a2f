"""Copies an SQLite store into an empty PostgreSQL one, whole or not at all."""

import time
from typing import TYPE_CHECKING, cast

from toolrein.core.errors import SetupError
from toolrein.store.audit.head import ChainLink, HeadFault
from toolrein.store.audit.log import HeadLostRecord
from toolrein.store.connection import Connection
from toolrein.store.keys import shared_key
from toolrein.store.opening import open_store
from toolrein.store.schema import TABLES
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

if TYPE_CHECKING:
    from toolrein.store.postgres.store import PostgresStore

_TABLES = sorted(TABLES.keys() - {"meta"}, key=lambda name: (name != "audit", name))


def move(source: Store, url: str) -> tuple[str, dict[str, int]]:
    """Copy the store, which is left unchanged. Returns the new location and each table's row count."""
    if shared_key().check != source.keys.check:
        raise SetupError(
            f"The shared secret must be this store's key: set TOOLREIN_SECRET_FILE={source.location}.key."
        )
    with cast("PostgresStore", open_store(url)) as target:

        def under_lock(old: Transaction) -> dict[str, int]:
            head = source.head.read()
            counts = target.run_sync(lambda new: _copy(old.db, target, new, head))
            if isinstance(head, ChainLink):
                target.head.follow(head)  # so that `verify` still detects a truncated log
            return counts

        return target.location, source.run_sync(under_lock)


def _copy(
    old: Connection, target: "PostgresStore", new: Transaction, head: ChainLink | HeadFault
) -> dict[str, int]:
    if any(new.db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone() for table in _TABLES):
        raise SetupError(f"The store {target.location} is already in use. Move into an empty database.")
    counts = {}
    for table in _TABLES:
        columns = list(TABLES[table].columns)
        try:
            rows = old.execute(f"SELECT {', '.join(columns)} FROM {table}")
            counts[table] = target.blocking.load(table, columns, rows)
        except UnicodeError:
            raise SetupError(f"A row of `{table}` is damaged. Run `toolrein audit verify`.") from None
    new.db.execute("SELECT setval('news_seq_seq', MAX(seq)) FROM news")
    for name, value in old.execute("SELECT name, value FROM meta").fetchall():
        new.meta.put(name, value)
    if not isinstance(head, ChainLink):
        new.audit.append([HeadLostRecord(time=time.time(), fault=head)])
    return counts
