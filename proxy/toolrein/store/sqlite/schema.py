"""The tables, as a list of migrations. A store's format is the number of them that it has had."""

import sqlite3
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from toolrein.core.errors import SetupError

if TYPE_CHECKING:
    from sqlite_utils import Database

_APPLICATION_ID = int.from_bytes(b"rein")


def _first_tables(db: "Database") -> None:
    def keyed(name: str, key: tuple[str, ...], /, **columns: Any) -> None:
        # Without a rowid the key needs no index of its own: one page fewer in each commit.
        pk = key if len(key) > 1 else key[0]
        sql = db.create_table_sql(name, columns, pk=pk, not_null=set(columns) - {"outcome"})
        db.execute(sql.strip().removesuffix(";") + " WITHOUT ROWID")

    keyed("meta", ("name",), name=str, value=str)
    keyed("counters", ("counter", "expires"), counter=bytes, expires=float, total_before=str, total_after=str)
    keyed("reservations", ("counter", "id"), counter=bytes, id=str, amount=int, expires=float)
    keyed("calls", ("id",), id=bytes, sealed=bytes, outcome=str, expires=float)
    keyed("marks", ("id",), id=bytes, sealed=bytes, expires=float)
    db.table("journal").create(
        {"owner": bytes, "entry": bytes, "expires": float, "sealed": bytes}, pk=("owner", "entry")
    )
    db.table("reservations").create_index(["id"])
    for table in ("counters", "calls", "marks", "journal"):
        db.table(table).create_index(["expires"])

    keyed("stops", ("id",), id=bytes, sealed=bytes)
    db.table("news").create({"seq": int, "expires": float, "sealed": bytes}, pk="seq")
    times = dict.fromkeys(("waiting_since", "due", "ended", "expires"), float)
    lookups = {"session": bytes, "request": bytes, **times}
    db.table("approvals").create({"id": str, "created": float, **lookups, "sealed": bytes}, pk="id")
    for column in lookups:
        db.execute(f"CREATE INDEX idx_approvals_{column} ON approvals ({column}) WHERE {column} IS NOT NULL")

    texts = ("kind", "session", "agent", "tool", "verdict", "ref", "previous_mac", "mac", "body")
    audit = db.table("audit")
    audit.create({"seq": int, "version": int, "time": float, **dict.fromkeys(texts, str)}, pk="seq")
    audit.create_index(["time"])
    # Partial, so that a record pays only for the indexes that can find it. Each ends in `seq` implicitly.
    for column in ("session", "ref"):
        db.execute(f"CREATE INDEX idx_audit_{column} ON audit ({column}) WHERE {column} IS NOT NULL")
    for column in ("agent", "tool", "verdict"):
        db.execute(f"CREATE INDEX idx_audit_{column} ON audit ({column}) WHERE verdict IS NOT NULL")


MIGRATIONS: list[Callable[["Database"], None]] = [_first_tables]


def format_of(db: sqlite3.Connection, location: str) -> int:
    """0 for an empty database."""
    (application,) = db.execute("PRAGMA application_id").fetchone()
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if application == version == 0 and not db.execute("SELECT 1 FROM sqlite_master").fetchall():
        return 0
    if application != _APPLICATION_ID or version < 1:
        raise SetupError(f"{location} is another program's database. Choose another path with --store.")
    if version > len(MIGRATIONS):
        raise SetupError(
            f"The store {location} has format {version}, and this toolrein reads formats up to"
            f" {len(MIGRATIONS)}. Upgrade toolrein."
        )
    return int(version)


def migrate(db: sqlite3.Connection, version: int) -> None:
    """Runs inside the caller's write transaction, so of several processes only one does the work."""
    from sqlite_utils import Database  # slow to import, and most starts have nothing to migrate

    database = Database(db, execute_plugins=False)
    for migration in MIGRATIONS[version:]:
        migration(database)
    db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
