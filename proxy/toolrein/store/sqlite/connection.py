"""One SQLite connection: its settings, its transactions, and waiting while the database is locked."""

import random
import sqlite3
import time
from collections.abc import Callable, Iterator
from operator import methodcaller
from pathlib import Path
from typing import TypeVar

from toolrein.core.errors import StoreDown
from toolrein.store.connection import Database

T = TypeVar("T")
LOCK_WAIT_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 0.02
LONGEST_LOG_BYTES = 64 * 2**20  # past this a writer checkpoints, in case no server is doing so
_CACHE_KIB = 8192


class Locked(Exception):
    """Another connection is in the way. Nothing was changed, so the work can be tried again."""


def pauses() -> Iterator[float]:
    """Growing pauses between attempts on a locked database. Raises `StoreDown` at the deadline."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    pause = 0.0005
    while time.monotonic() < deadline:
        yield pause * random.uniform(0.5, 1.0)
        pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
    raise StoreDown(f"The store has been locked by another process for {LOCK_WAIT_SECONDS:g} seconds.")


def retry_while_locked(attempt: Callable[[], T]) -> T:
    waits = pauses()
    while True:
        try:
            return attempt()
        except Locked:
            time.sleep(next(waits))


class SqliteDatabase(Database):
    """The tables of an SQLite store."""

    # To be able to undo one statement that fires a trigger, SQLite first copies each page that it changes.
    # FAIL spares that, and any error rolls the whole transaction back anyway.
    _insert_verb = "INSERT OR FAIL"


class SqliteConnection:
    def __init__(self, path: Path, busy_seconds: float = 0) -> None:
        """By default a locked database raises `Locked` at once, so that it never blocks the event loop."""
        try:
            self.db = sqlite3.connect(
                f"{path.as_uri()}?mode=rw",
                busy_seconds,
                uri=True,
                isolation_level=None,
                check_same_thread=False,
            )
        except sqlite3.Error as error:
            raise _translated(error) from error
        # An edited record that is not UTF-8 must reach `verify`, which names it.
        self.db.text_factory = methodcaller("decode", "utf-8", "surrogateescape")
        self._data_version = None

    def configure(self) -> None:
        try:
            self.db.execute("PRAGMA journal_mode = WAL").fetchall()
            self.db.execute("PRAGMA synchronous = NORMAL")
            self.db.execute(f"PRAGMA journal_size_limit = {LONGEST_LOG_BYTES}").fetchall()
            self.db.execute("PRAGMA wal_autocheckpoint = 0").fetchall()  # see checkpoints.py
            self.db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            self.db.execute("PRAGMA temp_store = MEMORY")  # statement journals would spill to a file
        except sqlite3.Error as error:
            raise _translated(error) from error

    def others_wrote(self) -> bool:
        """True if another connection has committed since the last call. Call it inside a transaction."""
        before, self._data_version = self._data_version, self.db.execute("PRAGMA data_version").fetchone()
        return bool(self._data_version != before)

    def transact(self, work: Callable[[], T], *, write: bool) -> T:
        db = self.db
        try:
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                changes = db.total_changes
                result = work()
                if not write and db.total_changes != changes:
                    raise RuntimeError("a read transaction wrote to the store")
                db.execute("COMMIT")
            except BaseException:
                db.rollback()
                raise
        except sqlite3.Error as error:
            raise _translated(error) from error
        return result


def _translated(error: sqlite3.Error) -> Exception:
    if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
        return Locked()
    return StoreDown(f"The store failed: {error}.")
