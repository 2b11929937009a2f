"""A store in one SQLite file, for the processes of one machine."""

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from toolrein.core.concurrency import await_uncancelled
from toolrein.store.audit.head import Head
from toolrein.store.connection import Gone
from toolrein.store.keys import Keys
from toolrein.store.sqlite import connection
from toolrein.store.sqlite.checkpoints import Checkpointer
from toolrein.store.sqlite.connection import (
    Locked,
    SqliteConnection,
    SqliteDatabase,
    pauses,
    retry_while_locked,
)
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

T = TypeVar("T")


class SqliteStore(Store):
    """Transactions run on the event loop, with no await inside: they take less time than a thread switch."""

    def __init__(self, path: Path, engine: SqliteConnection, keys: Keys, head: Head) -> None:
        super().__init__(str(path), keys, head, sqlite3.Error)
        self._engine = engine
        self._tables = Transaction(SqliteDatabase(engine.db), keys, head)
        self._one_thread = threading.RLock()
        self._checkpointer = Checkpointer(path)
        files = (f"{path}{suffix}" for suffix in ("", "-shm", "-wal"))
        self._open_files = {file: Path(file).stat() for file in files if Path(file).exists()}
        self._log_is_long = False

    async def _commit(self, work: Callable[[Transaction], None]) -> None:
        if self._log_is_long:
            await self.checkpoint()
        await self._when_free(work, write=True)

    async def read(self, work: Callable[[Transaction], T]) -> T:
        return await self._when_free(work, write=False)

    async def read_at_length(self, work: Callable[[Transaction], T]) -> T:
        def on_own_connection() -> T:
            engine = SqliteConnection(Path(self.location))
            with closing(engine.db):
                tables = Transaction(SqliteDatabase(engine.db), self.keys, self.head)
                return retry_while_locked(lambda: engine.transact(lambda: work(tables), write=False))

        return await asyncio.to_thread(on_own_connection)

    def run_sync(self, work: Callable[[Transaction], T]) -> T:
        if self._log_is_long:
            self._checkpoint()
        return retry_while_locked(lambda: self._attempt(work, write=True))

    def read_sync(self, work: Callable[[Transaction], T]) -> T:
        return retry_while_locked(lambda: self._attempt(work, write=False))

    async def checkpoint(self) -> None:
        await await_uncancelled(asyncio.get_running_loop().run_in_executor(None, self._checkpoint))

    def close(self) -> None:
        self._checkpointer.close()
        with self._one_thread:
            self._engine.db.close()
            self.head.close()

    def _checkpoint(self) -> None:
        self._check_files()
        self._checkpointer.run()

    def _check_files(self) -> None:
        """Raise if a path no longer leads to the open file. SQLite would go on committing to it, unseen."""
        for file, opened in self._open_files.items():
            with suppress(OSError):
                if os.path.samestat(found := os.stat(file), opened):  # noqa: PTH116 (Path is slower)
                    if file.endswith("-wal"):
                        self._log_is_long = found.st_size > connection.LONGEST_LOG_BYTES
                    continue
            name = Path(file).name
            raise Gone(f"The store's {name} was deleted or replaced while in use. Restart toolrein.")

    async def _when_free(self, work: Callable[[Transaction], T], *, write: bool) -> T:
        waits = pauses()
        while True:
            try:
                return self._attempt(work, write=write)
            except Locked:
                await asyncio.sleep(next(waits))

    def _attempt(self, work: Callable[[Transaction], T], *, write: bool) -> T:
        def on_fresh_tables() -> T:
            if self._engine.others_wrote():
                tables.invalidate()
            result = work(tables)
            if write:
                self._check_files()
            return result

        tables = self._tables
        with self._one_thread:
            try:
                result = self._engine.transact(on_fresh_tables, write=write)
            except BaseException:
                tables.audit.transaction_ended(committed=False)
                tables.invalidate()
                raise
            tables.audit.transaction_ended(committed=True)
            return result
