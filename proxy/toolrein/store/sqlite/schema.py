"""Creates and migrates an SQLite store. Its format is kept in `user_version`."""

import sqlite3
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from toolrein.core.errors import SetupError
from toolrein.store.schema import FORMAT_3_CHANGES, FORMATS, OLD_WRITER, Additions, check_format

if TYPE_CHECKING:
    from sqlite_utils import Database

_APPLICATION_ID = int.from_bytes(b"rein")
MOST_CALLS_COPIED = 100_000  # about a second's work, and 100 MB of write-ahead log


def _create(added: Additions, db: "Database") -> None:
    for name, table in added.tables.items():
        key = table.key if len(table.key) > 1 else table.key[0]
        sql = db.create_table_sql(name, table.columns, pk=key, not_null=table.not_null)
        # Without a rowid the key needs no index of its own: one page fewer in each commit.
        db.execute(sql.strip().removesuffix(";") + " WITHOUT ROWID" if table.compact else sql)
    for name, column, needed in added.indexes:
        if needed:
            db.execute(f"CREATE INDEX idx_{name}_{column} ON {name} ({column}) WHERE {needed} IS NOT NULL")
        else:
            db.table(name).create_index([column])


def _to_format_3(db: "Database") -> None:
    _create(FORMATS[2], db)
    for statement in FORMAT_3_CHANGES:
        db.execute(statement)
    db.execute("ALTER TABLE audit ADD COLUMN chain text")
    db.execute(  # not ABORT: see `SqliteDatabase`
        "CREATE TRIGGER old_writer BEFORE INSERT ON audit WHEN NEW.chain IS NULL"
        f" BEGIN SELECT RAISE(FAIL, '{OLD_WRITER}'); END"
    )
    _give_calls_rowids(db)


def _give_calls_rowids(db: "Database") -> None:
    """Their rows are too long to keep in the order of a random key: every few calls would split a page.

    Both layouts take the same statements, so a table that would take long to copy stays as it is.
    """
    if db.execute("SELECT 1 FROM calls LIMIT 1 OFFSET ?", [MOST_CALLS_COPIED]).fetchone():
        return
    calls = FORMATS[0].tables["calls"]
    db.execute("ALTER TABLE calls RENAME TO old_calls")
    db.create_table("calls", calls.columns, pk=calls.key[0], not_null=calls.not_null)
    db.execute("INSERT INTO calls SELECT * FROM old_calls")
    db.execute("DROP TABLE old_calls")
    db.table("calls").create_index(["expires"])


MIGRATIONS: list[Callable[["Database"], None]] = [
    partial(_create, FORMATS[0]),
    partial(_create, FORMATS[1]),
    _to_format_3,
]


def format_of(db: sqlite3.Connection, location: str) -> int:
    """The store's format, or 0 for an empty database."""
    (application,) = db.execute("PRAGMA application_id").fetchone()
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if application == version == 0 and not db.execute("SELECT 1 FROM sqlite_master").fetchall():
        return 0
    if application != _APPLICATION_ID or version < 1:
        raise SetupError(f"{location} is another program's database. Choose another path with --store.")
    return check_format(version, len(MIGRATIONS), location)


def migrate(db: sqlite3.Connection, version: int) -> None:
    """Runs inside the caller's write transaction, so of several processes only one does the work."""
    from sqlite_utils import Database  # slow to import, and most starts have nothing to migrate

    database = Database(db, execute_plugins=False)
    for migration in MIGRATIONS[version:]:
        migration(database)
    db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
