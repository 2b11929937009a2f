"""On a command's PYTHONPATH, this kills it just before the last step of an SQLite store's migration."""

import os
import signal
import sqlite3


class Dying(sqlite3.Connection):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.set_trace_callback(self._die_at_the_last_step)

    def _die_at_the_last_step(self, statement):
        if statement.startswith("PRAGMA user_version ="):
            os.kill(os.getpid(), signal.SIGKILL)


connect = sqlite3.connect
sqlite3.connect = lambda *args, **options: connect(*args, **options, factory=Dying)
