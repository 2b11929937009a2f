"""The interface between the table classes and a database engine."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Protocol

from toolrein.core.errors import StoreDown
from toolrein.store.keys import Keys
from toolrein.store.schema import TABLES

Row = tuple[Any, ...]

# How far the clocks of two nodes may differ. A stored time that is further ahead came from a wrong clock.
CLOCK_SKEW_SECONDS = 60.0
_KEYS_PER_QUERY = 16_384  # below every engine's cap on parameters


class Unavailable(StoreDown):
    """The server is down or locked, so queued transactions should fail at once too."""


class Gone(StoreDown):
    """The store's file was deleted or replaced, so waiting will not bring it back."""


class Rows(Protocol):
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...
    def __iter__(self) -> Iterator[Any]: ...


class Connection(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Rows:
        """Run one statement, whose parameters are marked with `?`."""


class Database:
    """Whole rows by their keys, and SQL for the rest. A row has the columns of `schema.TABLES`, in order.

    Whatever a write depends on must be read with `find`. On PostgreSQL only those reads are checked at the
    commit, and only they see the transaction's own writes.
    """

    skip_locked = ""  # ends a query for rows to delete, where another transaction may have locked them
    _insert_verb = "INSERT"

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Rows:
        return self._connection.execute(sql, parameters)

    def find(self, table: str, column: str, keys: Sequence[Any]) -> list[Row]:
        """The rows that have one of `keys` in `column`."""
        if len(keys) == 1:
            return self._connection.execute(_select(table, column, 1), keys).fetchall()
        found = []
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY]
            # Padded to a power of two, so that a growing history reuses a few prepared statements.
            size = 1 << (len(some) - 1).bit_length()
            padded = [*some, *[None] * (size - len(some))]
            found += self._connection.execute(_select(table, column, size), padded).fetchall()
        return found

    def find_all(self, table: str) -> list[Row]:
        return self._connection.execute(f"SELECT {', '.join(TABLES[table].columns)} FROM {table}").fetchall()

    def may_have(self, table: str, column: str) -> bool:
        """False if `find` would give nothing for any key."""
        return bool(self.execute(f"SELECT 1 FROM {table} WHERE {column} IS NOT NULL LIMIT 1").fetchone())

    def exclude_other_writers(self) -> None:
        """Commit after every write that is under way, and before any other, as SQLite always does.

        On PostgreSQL a row that is only read is not locked. So without this, a call that was checked just
        before a stop could be recorded just after it.
        """

    def put(self, table: str, row: Row) -> None:
        """Write a row. If its key is taken, the table's `on_conflict` says what happens."""
        self._connection.execute(_insert(self._insert_verb, table), row)

    def delete(self, table: str, key: Any) -> None:
        self._connection.execute(f"DELETE FROM {table} WHERE {TABLES[table].key[0]} = ?", (key,))


@cache
def _select(table: str, column: str, count: int) -> str:
    return f"SELECT {', '.join(TABLES[table].columns)} FROM {table} WHERE {column} IN (?{',?' * (count - 1)})"


@cache
def _insert(verb: str, table: str) -> str:
    columns = TABLES[table].columns
    values = ", ".join("?" * len(columns))
    return f"{verb} INTO {table} ({', '.join(columns)}) VALUES ({values}){TABLES[table].on_conflict(table)}"


class Table:
    """Base of the classes that read and write one table with encrypted values or digests as keys."""

    def __init__(self, db: Database, keys: Keys) -> None:
        self._db = db
        self._keys = keys
        self.invalidate()

    def invalidate(self) -> None:
        """Empty the table's in-memory cache, if it has one."""
