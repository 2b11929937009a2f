"""Moves SQLite's write-ahead log into the database. That waits for the disk, so it is kept off the event loop."""

import sqlite3
from pathlib import Path

from toolrein.store.sqlite.connection import Locked, Sqlite, translated

_LONG_LOG_PAGES = 4000


class Checkpointer:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._engine: Sqlite | None = None

    def run(self) -> None:
        try:
            self._engine = self._engine or Sqlite(self._path)
            db = self._engine.connection
            _, pages, _ = db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            if pages >= _LONG_LOG_PAGES:
                # Under steady writes the log is never caught up with, unless writers wait for its last pages.
                db.execute("PRAGMA busy_timeout = 20").fetchall()
                db.execute("PRAGMA wal_checkpoint(FULL)").fetchall()
        except sqlite3.Error as error:
            if not isinstance(failure := translated(error), Locked):
                raise failure from error

    def close(self) -> None:
        if self._engine:
            self._engine.close()
