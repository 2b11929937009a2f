"""A store in one SQLite file, for the processes of one machine."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from toolrein.core.concurrency import await_uncancelled
from toolrein.store.audit.head import Head
from toolrein.store.keys import Keys
from toolrein.store.sqlite.checkpoints import Checkpointer
from toolrein.store.sqlite.connection import Locked, Sqlite, patiently, pauses
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

T = TypeVar("T")


class SqliteStore(Store):
    """Work runs inline, with no await between its begin and commit: a thread would cost more than it does."""

    def __init__(self, location: str, engine: Sqlite, keys: Keys, head: Head) -> None:
        super().__init__(location, keys, head, sqlite3.Error)
        self._engine = engine
        self._tables = Transaction(engine.connection, keys, head)
        self._one_thread = threading.RLock()
        self._checkpointer = Checkpointer(Path(location))

    async def _commit(self, work: Callable[[Transaction], None]) -> None:
        await self._when_free(work, write=True)

    async def read(self, work: Callable[[Transaction], T]) -> T:
        return await self._when_free(work, write=False)

    def run_sync(self, work: Callable[[Transaction], T]) -> T:
        return patiently(lambda: self._attempt(work, write=True))

    def read_sync(self, work: Callable[[Transaction], T]) -> T:
        return patiently(lambda: self._attempt(work, write=False))

    async def checkpoint(self) -> None:
        await await_uncancelled(asyncio.get_running_loop().run_in_executor(None, self._checkpointer.run))

    def close(self) -> None:
        self._checkpointer.close()
        with self._one_thread:
            self._engine.close()
            self.head.close()

    async def _when_free(self, work: Callable[[Transaction], T], *, write: bool) -> T:
        waits = pauses()
        while True:
            try:
                return self._attempt(work, write=write)
            except Locked:
                pass
            await asyncio.sleep(next(waits))

    def _attempt(self, work: Callable[[Transaction], T], *, write: bool) -> T:
        def on_fresh_tables() -> T:
            if self._engine.others_wrote():
                tables.forget()
            return work(tables)

        tables = self._tables
        with self._one_thread:
            try:
                result = self._engine.transact(on_fresh_tables, write=write)
            except BaseException:
                tables.audit.transaction_ended(committed=False)
                tables.forget()
                raise
            tables.audit.transaction_ended(committed=True)
            return result
