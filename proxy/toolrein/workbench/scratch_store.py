"""The store of a bench: the real tables, with no durability and no audit log."""

import secrets
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from toolrein.core.records import Record
from toolrein.store import Store, Transaction
from toolrein.store.audit.head import Head
from toolrein.store.audit.log import AuditLog
from toolrein.store.connection import Database
from toolrein.store.keys import Keys
from toolrein.store.sqlite.schema import migrate

T = TypeVar("T")


class _NoLog(AuditLog):
    def append(self, records: Sequence[Record]) -> None:
        return


class ScratchStore(Store):
    """Work runs at once and is never undone. SQLite moves what outgrows its cache to a temporary file."""

    def __init__(self) -> None:
        keys = Keys(secrets.token_bytes(32))
        super().__init__("a scratch store", keys, Head(Path(), keys), sqlite3.Error)
        self._db = sqlite3.connect("", isolation_level=None)
        self._db.execute("BEGIN")
        migrate(self._db, 0)
        self._tables = Transaction(Database(self._db), keys, self.head)
        self._tables.audit = _NoLog(self._tables.db, keys, self.head, None)

    async def run(self, work: Callable[[Transaction], T]) -> T:
        return work(self._tables)

    def run_sync(self, work: Callable[[Transaction], T]) -> T:
        return work(self._tables)

    read = _commit = run
    read_sync = run_sync

    async def checkpoint(self) -> None:
        return

    def close(self) -> None:
        self._db.close()
