"""Statements that are sent without waiting for their answers. Only reading a result costs a round trip.

This drives libpq's pipeline mode directly, to spare each statement the cost of a psycopg cursor.
"""

import itertools
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import generators
from psycopg.abc import PQGen
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus

from toolrein.store.connection import Row

_Statement = tuple[str, tuple[int, ...] | None]  # with the types of its parameters


class PendingRows:
    """The result of a statement that has been sent. The first access waits for the server."""

    def __init__(self, wait_for_results: Callable[[], None]) -> None:
        self._wait_for_results = wait_for_results
        self._arrived: tuple[int, Iterator[Row]] | None = None

    def arrive(self, rowcount: int, rows: Iterable[Row]) -> None:
        self._arrived = rowcount, iter(rows)

    @property
    def rowcount(self) -> int:
        return self._awaited()[0]

    def fetchone(self) -> Any:
        return next(iter(self), None)

    def fetchall(self) -> list[Any]:
        return list(self)

    def __iter__(self) -> Iterator[Any]:
        return self._awaited()[1]

    def _awaited(self) -> tuple[int, Iterator[Row]]:
        if self._arrived is None:
            self._wait_for_results()
        assert self._arrived is not None
        return self._arrived


class Pipeline:
    def __init__(self, connection: Any, wait: Callable[[Any], Any]) -> None:
        """`wait` gives the result of a call to `connection`, which may be an asynchronous one."""
        self.connection = connection
        self._wait = wait
        self._pq = connection.pgconn
        self._values = Transformer(connection)
        self._prepared: dict[_Statement, bytes] = {}
        self._names = (b"toolrein_%d" % number for number in itertools.count())
        self._expected: deque[PendingRows | _Statement | None] = deque()  # None stands for a sync
        self._failure: psycopg.Error | None = None
        self._pq.enter_pipeline_mode()

    def send(self, sql: str, parameters: Sequence[Any] = ()) -> PendingRows:
        # Raise any unread failure first: ROLLBACK TO would clear it, and the commit would miss a write.
        if sql.startswith("ROLLBACK TO"):
            self.wait_for_results()
        values = self._values.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        name = self._prepare((sql, self._values.types))
        self._pq.send_query_prepared(name, values, self._values.formats)
        # A sync after each statement restarts the server's idle timer, which frees a frozen node's lock.
        self._pq.pipeline_sync()
        answer = PendingRows(self.wait_for_results)
        self._expected += answer, None
        return answer

    def wait_for_results(self) -> None:
        """Wait for all that was sent. Once a statement has failed, this raises until `roll_back`."""
        if self._expected:
            self._wait(self.connection.wait(self._receive()))
        if self._failure:
            raise self._failure

    def roll_back(self) -> None:
        with suppress(psycopg.Error):
            self.wait_for_results()
        self._failure = None
        self.send("ROLLBACK")
        self.wait_for_results()

    def copy(self, statement: str, rows: Iterable[Row]) -> int:
        """Run a COPY statement, outside pipeline mode. Only on a blocking connection."""
        self.wait_for_results()
        self._pq.exit_pipeline_mode()
        try:
            with self.connection.cursor() as cursor:
                with cursor.copy(statement) as copy:
                    for row in rows:
                        copy.write_row(row)
                return int(cursor.rowcount)
        finally:
            self._pq.enter_pipeline_mode()

    def _prepare(self, statement: _Statement) -> bytes:
        if statement not in self._prepared:
            sql, types = statement
            name, numbers = next(self._names), itertools.count(1)
            self._pq.send_prepare(name, re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode(), types)
            self._prepared[statement] = name
            self._expected.append(statement)
        return self._prepared[statement]

    def _receive(self) -> PQGen[None]:
        yield from generators.send(self._pq)
        while self._expected:
            results = yield from generators.fetch_many(self._pq)
            if not results:
                raise self._failure or psycopg.OperationalError("the connection is lost")
            result, expected = results[0], self._expected.popleft()
            if result.status in (ExecStatus.FATAL_ERROR, ExecStatus.PIPELINE_ABORTED):
                self._failure = self._failure or psycopg.errors.error_from_result(result)
                if isinstance(expected, tuple):
                    del self._prepared[expected]
            elif isinstance(expected, PendingRows):
                expected.arrive(result.command_tuples or 0, self._rows(result))

    def _rows(self, result: Any) -> list[Row]:
        if not result.ntuples:
            return []
        self._values.set_pgresult(result)
        return self._values.load_rows(0, result.ntuples, tuple)
