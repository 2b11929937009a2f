"""Checkpoints, which copy SQLite's write-ahead log into the database file.

Before 3.51.3, SQLite loses commits if one connection restarts the log while another is starting a checkpoint
(sqlite.org/wal.html#walresetbug). So automatic checkpoints are off, and each of ours runs while a second
connection holds a transaction open. If that transaction reads from the log, no process can restart the log.
If it reads only the database file, the checkpoint may not write to that file. Either way the race cannot happen.
"""

import threading
from contextlib import suppress
from pathlib import Path

from toolrein.store.sqlite.connection import Locked, SqliteConnection

_LONG_LOG_PAGES = 4000


class Checkpointer:
    """It waits for the disk, so it has its own connections and is run off the event loop."""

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
            for connection in self._connections:
                connection.db.close()
