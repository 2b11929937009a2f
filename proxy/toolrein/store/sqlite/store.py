"""A store in one SQLite file, for the processes of one machine."""

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from toolrein.core.concurrency import await_uncancelled
from toolrein.core.errors import StoreDown
from toolrein.store.audit.head import Head
from toolrein.store.keys import Keys
from toolrein.store.sqlite import connection
from toolrein.store.sqlite.connection import Locked, SqliteConnection, pauses, retry_while_locked
from toolrein.store.store import Store, Transaction

T = TypeVar("T")
_LONG_LOG_PAGES = 4000


class SqliteStore(Store):
    """Transactions run on the event loop, with no await inside: they take less time than a thread switch."""

    def __init__(self, path: Path, engine: SqliteConnection, keys: Keys, head: Head) -> None:
        super().__init__(str(path), keys, head, sqlite3.Error)
        self._engine = engine
        self._tables = Transaction(engine.db, keys, head)
        self._one_thread = threading.RLock()
        self._checkpointer = Checkpointer(path)
        files = (Path(f"{path}{suffix}") for suffix in ("", "-shm", "-wal"))
        self._open_files = {file: file.stat() for file in files if file.exists()}
        self._log_is_long = False

    async def _commit(self, work: Callable[[Transaction], None]) -> None:
        if self._log_is_long:
            await self.checkpoint()
        await self._when_free(work, write=True)

    async def read(self, work: Callable[[Transaction], T]) -> T:
        return await self._when_free(work, write=False)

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
                if os.path.samestat(found := file.stat(), opened):
                    if file.name.endswith("-wal"):
                        self._log_is_long = found.st_size > connection.LONGEST_LOG_BYTES
                    continue
            raise StoreDown(
                f"The store's {file.name} was deleted or replaced while in use. Restart toolrein."
            )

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


class Checkpointer:
    """Copies the write-ahead log into the database file, off the event loop, since it waits for the disk.

    Before 3.51.3, SQLite loses commits if one connection restarts the log while another is starting a
    checkpoint (sqlite.org/wal.html#walresetbug). So automatic checkpoints are off, and each of ours runs while
    a second connection holds a transaction open. If that transaction reads from the log, no process can restart
    the log. If it reads only the database file, the checkpoint may not write to that file. Either way the race
    cannot happen.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connections: list[SqliteConnection] = []
        self._one_thread = threading.Lock()

    def run(self) -> None:
        with self._one_thread, suppress(Locked):
            while len(self._connections) < 2:
                self._connections.append(SqliteConnection(self._path, busy_seconds=0.02))
            guard, copier = self._connections

            def checkpoint() -> int:
                guard.db.execute("PRAGMA user_version").fetchall()  # a transaction starts at its first read
                return int(copier.db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()[1])

            if guard.transact(checkpoint, write=False) >= _LONG_LOG_PAGES:
                # Steady writes keep the log from ever being copied to its end, so they wait for the last pages.
                guard.transact(checkpoint, write=True)

    def close(self) -> None:
        with self._one_thread:
            for each in self._connections:
                each.db.close()
