"""The interface between the table classes and a database engine."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from toolrein.store.keys import Keys

Row = tuple[Any, ...]

# How far the clocks of two nodes may differ. A stored time that is further ahead came from a wrong clock.
CLOCK_SKEW_SECONDS = 60.0


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...
    def __iter__(self) -> Iterator[Any]: ...


class Connection(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Rows:
        """Run one statement, whose parameters are marked with `?`."""


class Table:
    """Base of the classes that read and write one table with encrypted values or digests as keys."""

    def __init__(self, db: Connection, keys: Keys) -> None:
        self._db = db
        self._keys = keys
        self.invalidate()

    def invalidate(self) -> None:
        """Empty the table's in-memory cache, if it has one."""
