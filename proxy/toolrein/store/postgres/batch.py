"""A write transaction that is worked out in the process, and then sent to PostgreSQL as one statement.

The work reads the rows that this process last saw, and takes any others to be absent. The server applies the
writes only if those reads were right. Otherwise it answers with the true rows, and the work is run again.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

from psycopg.sql import Literal

from toolrein.store.connection import Database, Row
from toolrein.store.postgres.functions import LOOKUPS, STAMP_BYTES, STAMP_START, stamped_column
from toolrein.store.schema import TABLES

Answers = dict[tuple[Any, ...], list[Row]]
_MOST_LOCKS = 256  # the server's table of locks is small, so a batch that needs more runs alone


class Lookup(NamedTuple):
    """The rows of `table` that have `key` in `column`, or all of them if `column` is empty."""

    table: str
    column: str
    key: Any


class Unanswered(BaseException):
    """The work needs the answer to a query before it can go on. It is no error, so nothing else may catch it."""

    def __init__(self, sql: str, parameters: Sequence[Any]) -> None:
        self.sql, self.parameters = sql, parameters
        # Times are left out, since work reads the clock anew on each run.
        self.key = sql, *(each for each in parameters if not isinstance(each, float))


class _Answer(list[Row]):
    def fetchone(self) -> Any:
        return self[0] if self else None

    def fetchall(self) -> list[Any]:
        return self


class Batch(Database):
    skip_locked = " FOR UPDATE SKIP LOCKED"

    def __init__(self, guess: Callable[[Lookup], Sequence[Row]], answers: Answers) -> None:
        self._guess = guess
        self._answers = answers
        self._reads: dict[Lookup, Sequence[Row]] = {}
        self._changes: dict[str, dict[Any, Row | None]] = {}  # by table and key; None deletes
        self._additions: dict[str, list[Row]] = {}  # to tables whose rows are numbered or summed
        self._statements: list[str] = []
        self._is_alone = False

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> _Answer:
        """A query sees the store as it was before the batch. Any other statement is run at the batch's end."""
        if not sql.startswith("SELECT"):
            values = [Literal(each).as_string(None) for each in parameters]
            self._statements.append(sql.replace("%", "%%").replace("?", "%s") % tuple(values))
            return _Answer()
        query = Unanswered(sql, parameters)
        if query.key not in self._answers:
            raise query
        return _Answer(self._answers[query.key])

    def find(self, table: str, column: str, keys: Sequence[Any]) -> list[Row]:
        found: list[Row] = []
        for key in keys:
            lookup = Lookup(table, column, key)
            if lookup not in self._reads:
                self._reads[lookup] = self._guess(lookup)
            found += self._changed(lookup, self._reads[lookup])
        return found

    def find_all(self, table: str) -> list[Row]:
        return self.find(table, "", [None])

    def may_have(self, table: str, column: str) -> bool:
        return True

    def put(self, table: str, row: Row) -> None:
        if TABLES[table].is_numbered or TABLES[table].sums:
            self._additions.setdefault(table, []).append(row)
        else:
            self._changes.setdefault(table, {})[_key_of(table)(row)] = row

    def delete(self, table: str, key: Any) -> None:
        self._changes.setdefault(table, {})[key] = None

    def exclude_other_writers(self) -> None:
        self._is_alone = True

    @property
    def has_writes(self) -> bool:
        return bool(self._changes or self._additions or self._statements)

    def drop_writes(self) -> None:
        self._changes, self._additions, self._statements = {}, {}, []

    def message(self) -> dict[str, Any]:
        """The reads and the writes, as `commit_batch` takes them."""
        reads = defaultdict(list)
        for (table, column, key), rows in self._reads.items():
            reads[f"{table}.{column}"].append((key, sum(map(_stamp_of(table), rows))))
        if not self.has_writes:
            return {"reads": reads}
        puts, deletes = defaultdict(list, self._additions), defaultdict(list)
        for table, changes in self._changes.items():
            for key in sorted(changes):  # all writers lock rows in one order, so they cannot deadlock
                if row := changes[key]:
                    puts[table].append(row)
                else:
                    deletes[table].append(key)
        locks = sorted(_lock(each) for each, rows in self._reads.items() if self._changed(each, rows) != rows)
        locking = {"alone": True} if self._is_alone or len(locks) > _MOST_LOCKS else {"locks": locks}
        return {"reads": reads, **locking, "puts": puts, "deletes": deletes, "run": self._statements}

    def true_rows(self, stale: list[tuple[str, int, list[list[Any]]]]) -> dict[Lookup, Sequence[Row]]:
        """Read the server's answer, which names each wrong read by its place in `message`."""
        sent = defaultdict(list)
        for lookup in self._reads:
            sent[f"{lookup.table}.{lookup.column}"].append(lookup)
        return {
            (lookup := sent[name][place - 1]): [_decoded(lookup.table, row) for row in rows]
            for name, place, rows in stale
        }

    def committed_rows(self) -> Iterator[tuple[Lookup, Sequence[Row]]]:
        """What the lookups that the batch has changed give now, as far as this process can tell."""
        lookups = {each for each in self._reads if each.table in self._changes}
        for table, changes in self._changes.items():
            for column in LOOKUPS[table]:
                keys = {_value(table, column, row) for row in changes.values() if row}
                lookups.update(Lookup(table, column, key) for key in keys if key is not None or not column)
        for lookup in lookups:
            rows = self._reads[lookup] if lookup in self._reads else self._guess(lookup)
            if (changed := self._changed(lookup, rows)) != rows:
                yield lookup, changed

    def _changed(self, lookup: Lookup, rows: Sequence[Row]) -> Sequence[Row]:
        """`rows`, with the batch's own writes."""
        table, column, key = lookup
        changes = self._changes.get(table)
        if not changes:
            return rows
        if TABLES[table].key == (column,):
            return rows if key not in changes else [row] if (row := changes[key]) else []
        kept = [row for row in rows if _key_of(table)(row) not in changes]
        return kept + [row for row in changes.values() if row and _value(table, column, row) == key]


@cache
def _place(table: str, column: str) -> int:
    return list(TABLES[table].columns).index(column)


def _value(table: str, column: str, row: Row) -> Any:
    return row[_place(table, column)] if column else None


@cache
def _key_of(table: str) -> Callable[[Row], Any]:
    return itemgetter(*(_place(table, column) for column in TABLES[table].key))


@cache
def _stamp_of(table: str) -> Callable[[Row], int]:
    """A number that changes whenever a row is written. `functions.py` works out the same one in SQL."""
    column = stamped_column(table)
    place = _place(table, column)

    def stamp(row: Row) -> int:
        source = (row[place] or b"") if column == "sealed" else hashlib.sha256(row[place].encode()).digest()
        return 1 + int.from_bytes(source[STAMP_START : STAMP_START + STAMP_BYTES].ljust(STAMP_BYTES, b"\0"))

    return stamp


def _lock(lookup: Lookup) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(tuple(lookup)).encode(), digest_size=8).digest(), signed=True)


def _decoded(table: str, values: list[Any]) -> Row:
    return tuple(
        None if value is None else bytes.fromhex(value) if kind is bytes else kind(value)
        for kind, value in zip(TABLES[table].columns.values(), values, strict=True)
    )
