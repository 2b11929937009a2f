"""One PostgreSQL connection and its transactions. It either blocks its thread, or waits in a greenlet."""

import os
import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

import psycopg
from greenlet import getcurrent, greenlet

from toolrein.core.errors import StoreDown
from toolrein.store.connection import Row
from toolrein.store.postgres.address import DatabaseUrl
from toolrein.store.postgres.pipeline import PendingRows, Pipeline

T = TypeVar("T")
LOCK_WAIT_SECONDS = 5.0
WRITE_LOCK = int.from_bytes(b"toolrein")

# Each statement after the lock sees all that earlier holders committed.
_BEGIN_WRITE = (
    "BEGIN ISOLATION LEVEL READ COMMITTED",
    "SET LOCAL idle_in_transaction_session_timeout = '10s'",  # a frozen node loses the lock
    f"SELECT pg_advisory_xact_lock({WRITE_LOCK})",
)
_BEGIN_READ = ("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",)
_SETTINGS = (
    "SET search_path = toolrein",
    "SET extra_float_digits = 3",  # times are signed, so they must come back exactly
    "SET enable_seqscan = off",  # a plan made while a table was empty is kept as it grows
    "SET jit = off",
)


class Unavailable(StoreDown):
    """The server is down or locked, so queued transactions should fail at once too."""


class PostgresConnection:
    def __init__(self, address: DatabaseUrl, *, blocking: bool) -> None:
        self._address = address
        self._driver: Any = psycopg.Connection if blocking else psycopg.AsyncConnection
        self._wait: Callable[[Any], Any] = (lambda result: result) if blocking else _wait_for
        self._pipeline: Pipeline | None = None

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> PendingRows:
        """Send a statement without waiting. If it fails, the next read of a result raises, or the commit."""
        return self._connected().send(sql, parameters)

    def load(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> int:
        """Insert rows with COPY, and return how many. Only on a blocking connection."""
        return self._connected().copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN", rows)

    def transact(self, work: Callable[[], T], *, write: bool) -> T:
        try:
            try:
                self._begin(_BEGIN_WRITE if write else _BEGIN_READ)
                result = work()
                self._complete("COMMIT")
            except Exception:
                self._roll_back()
                raise
            except BaseException:
                self.close()
                raise
        except psycopg.errors.ReadOnlySqlTransaction as error:
            if not write:
                raise RuntimeError("a read transaction wrote to the store") from None
            self.close()  # a standby now: the URL may lead to the new primary
            raise self._address.down(error) from None
        except psycopg.errors.LockNotAvailable:
            raise Unavailable(
                f"The store has been locked by another process for {LOCK_WAIT_SECONDS:g} seconds."
            ) from None
        except psycopg.Error as error:
            down = self._address.down(error)
            raise (down if self._pipeline else Unavailable(str(down))) from None
        return result

    def hang_up(self) -> None:
        """Shut the socket, so that a statement that is waiting for a silent server fails."""
        if self._pipeline:
            with (
                suppress(OSError, psycopg.Error),
                socket.socket(fileno=os.dup(self._pipeline.connection.fileno())) as sock,
            ):
                sock.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        pipeline, self._pipeline = self._pipeline, None
        if pipeline:
            pipeline.connection.pgconn.finish()

    def _connected(self) -> Pipeline:
        if self._pipeline is None:
            raise psycopg.OperationalError("the connection is closed")
        return self._pipeline

    def _complete(self, *statements: str) -> None:
        for statement in statements:
            self.execute(statement)
        self._connected().wait_for_results()

    def _begin(self, statements: Sequence[str]) -> None:
        """Start a transaction, first reconnecting if the connection died while idle."""
        if self._pipeline:
            try:
                self._complete(*statements)
                return
            except psycopg.Error:
                if self._pipeline is None or not self._pipeline.connection.closed:
                    raise
                self.close()
        self._pipeline = Pipeline(self._wait(self._driver.connect(**self._address.options)), self._wait)
        self._complete(*_SETTINGS, f"SET lock_timeout = {LOCK_WAIT_SECONDS * 1000:.0f}", *statements)

    def _roll_back(self) -> None:
        try:
            self._connected().roll_back()
        except psycopg.Error:
            self.close()


async def in_greenlet(work: Callable[[], T]) -> T:
    """Run synchronous `work` without blocking the event loop, by awaiting what it passes to `_wait_for`."""
    worker = greenlet(work)
    handed = worker.switch()
    while not worker.dead:
        try:
            result = await handed
        except BaseException as error:
            handed = worker.throw(type(error), error, error.__traceback__)
        else:
            handed = worker.switch(result)
    return cast(T, handed)


def _wait_for(awaitable: Awaitable[Any]) -> Any:
    return cast(greenlet, getcurrent().parent).switch(awaitable)
