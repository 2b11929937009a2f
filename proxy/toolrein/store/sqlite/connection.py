"""The SQLite engine: connecting, transactions, and its errors in our terms."""

import random
import sqlite3
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from toolrein.core.errors import StoreDown

T = TypeVar("T")
LOCK_WAIT_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 0.02
_LONGEST_LOG_PAGES = 16_000  # past which a commit checkpoints, in case no server is doing so
_CACHE_KIB = 8192


class Locked(Exception):
    """Another connection is in the way. Nothing was changed, so the work can be tried again."""


def pauses() -> Iterator[float]:
    """How long to wait after each refusal. Raises once the store has been locked for too long."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    pause = 0.0005
    while time.monotonic() < deadline:
        yield pause * random.uniform(0.5, 1.0)
        pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
    raise StoreDown(f"The store has been locked by another process for {LOCK_WAIT_SECONDS:g} seconds.")


def patiently(attempt: Callable[[], T]) -> T:
    waits = pauses()
    while True:
        try:
            return attempt()
        except Locked:
            time.sleep(next(waits))


class Sqlite:
    def __init__(self, path: Path) -> None:
        # With no timeout, a locked database never blocks the event loop: callers wait in their own way.
        self.connection = sqlite3.connect(
            f"{path.as_uri()}?mode=rw", uri=True, timeout=0, isolation_level=None, check_same_thread=False
        )
        # An edited record that is not UTF-8 must reach `verify`, which names it.
        self.connection.text_factory = lambda raw: raw.decode(errors="surrogateescape")
        self._version = None

    def configure(self) -> None:
        try:
            self.connection.execute("PRAGMA journal_mode = WAL").fetchall()
            self.connection.execute("PRAGMA synchronous = NORMAL")
            self.connection.execute(f"PRAGMA journal_size_limit = {64 << 20}").fetchall()
            self.connection.execute(f"PRAGMA wal_autocheckpoint = {_LONGEST_LOG_PAGES}").fetchall()
            self.connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            self.connection.execute("PRAGMA temp_store = MEMORY")  # savepoints would spill to a file
        except sqlite3.Error as error:
            raise translated(error) from error

    def others_wrote(self) -> bool:
        """Since this was last asked. Ask inside a transaction."""
        before, self._version = self._version, self.connection.execute("PRAGMA data_version").fetchone()
        return bool(self._version != before)

    def transact(self, work: Callable[[], T], *, write: bool) -> T:
        db = self.connection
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
            raise translated(error) from error
        return result

    def close(self) -> None:
        self.connection.close()


def translated(error: sqlite3.Error) -> Exception:
    if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
        return Locked()
    return StoreDown(f"The store failed: {error}.")
