"""On a proxy's PYTHONPATH, this makes SQLite fail as it writes an audit record that names a fault."""

import sqlite3
from functools import partial

failed = set()


class Flaky(sqlite3.Connection):
    def execute(self, sql, parameters=(), /):
        written = repr(parameters) if " INTO audit " in sql else ""
        if "always_a_bug" in written:
            raise ZeroDivisionError
        if "busy_once" in written and not failed:
            failed.add(sql)
            error = sqlite3.OperationalError("database is locked")
            error.sqlite_errorcode = sqlite3.SQLITE_BUSY
            raise error
        return super().execute(sql, parameters)


sqlite3.connect = partial(sqlite3.connect, factory=Flaky)
