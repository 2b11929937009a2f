"""Copies an SQLite store into an empty PostgreSQL one, whole or not at all."""

import time
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, cast

from toolrein.core.errors import SetupError
from toolrein.core.progress import Progress, no_progress
from toolrein.store.audit.head import ChainLink, HeadFault
from toolrein.store.audit.log import HeadLostRecord
from toolrein.store.connection import Database, Row
from toolrein.store.keys import shared_key
from toolrein.store.opening import open_store
from toolrein.store.schema import TABLES
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

if TYPE_CHECKING:
    from toolrein.store.postgres.pool import Session
    from toolrein.store.postgres.store import PostgresStore

_TABLES = sorted(TABLES.keys() - {"meta", "chains"}, key=lambda name: (name != "audit", name))


def move(source: Store, url: str, progress: Progress = no_progress) -> tuple[str, dict[str, int]]:
    """Copy the store, which is left unchanged. Returns the new location and each table's row count."""
    if shared_key().check != source.keys.check:
        raise SetupError(
            f"The shared secret must be this store's key: set TOOLREIN_SECRET_FILE={source.location}.key."
        )
    with cast("PostgresStore", open_store(url)) as target:

        def under_lock(old: Transaction) -> dict[str, int]:
            head = source.head.read()
            counts = target.run_alone(partial(_copy, old.db, target.location, head, progress))
            if isinstance(head, ChainLink):
                target.head.follow(head)  # so that `verify` still detects a truncated log
            else:
                target.run_sync(lambda new: new.audit.append([HeadLostRecord(time=time.time(), fault=head)]))
            return counts

        return target.location, source.run_sync(under_lock)


def _copy(
    old: Database,
    location: str,
    head: ChainLink | HeadFault,
    progress: Progress,
    new: Transaction,
    session: "Session",
) -> dict[str, int]:
    from toolrein.store.postgres.schema import close_first_chain

    if any(new.db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone() for table in _TABLES):
        raise SetupError(f"The store {location} is already in use. Move into an empty database.")
    counts = {}
    for table in _TABLES:
        columns = list(TABLES[table].columns)
        selected = ["COALESCE(chain, '')" if column == "chain" else column for column in columns]
        try:
            counts[table] = session.load(table, columns, _rows(old, table, selected, progress))
        except UnicodeError:
            raise SetupError(f"A row of `{table}` is damaged. Run `toolrein audit verify`.") from None
    new.db.execute("SELECT setval('news_seq_seq', MAX(seq)) FROM news")
    for name, value in old.find_all("meta"):
        new.meta.put(name, value)
    close_first_chain(new, head)
    return counts


def _rows(old: Database, table: str, columns: list[str], progress: Progress) -> Iterator[Row]:
    step, (total,) = f"Copying {table}", old.execute(f"SELECT COUNT(*) FROM {table}").fetchone()
    for number, row in enumerate(old.execute(f"SELECT {', '.join(columns)} FROM {table}")):
        progress(step, number, total)
        yield row
