"""Connections to PostgreSQL. They block, so the event loop uses them from threads.

Nothing is kept in a session, neither settings nor prepared statements, so a pooler such as PgBouncer may hand
each transaction to another one. Each statement is sent as one message, which the server runs whole even if
its sender freezes.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

import psycopg
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from toolrein.core.errors import StoreDown
from toolrein.store.connection import Row, Rows, Unavailable
from toolrein.store.postgres.address import DatabaseUrl

T = TypeVar("T")
LOCK_WAIT_SECONDS = 5.0
_CHECK_SECONDS = 0.05
_LONGEST_IDLE_SECONDS = 30.0
_SETTINGS = (
    "SET LOCAL search_path = toolrein",
    "SET LOCAL extra_float_digits = 3",  # times are signed, so they must come back exactly
    "SET LOCAL enable_seqscan = off",  # a plan made while a table was empty is kept as it grows
    "SET LOCAL jit = off",
    "SET LOCAL toolrein.chains = on",  # see `old_writer` in schema.py
)
_ONE_STATEMENT = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"
BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED"

logging.getLogger("psycopg.pool").setLevel(logging.ERROR)  # its warnings repeat ours, with the URL's parts


class Session:
    """One transaction on one connection. Its opening statements are sent together with its first."""

    def __init__(self, connection: psycopg.Connection[Row], opening: str, patience: float) -> None:
        self.connection = connection
        self.patience = patience  # how long the server may take to answer, in seconds
        self.deadline: float | None = None  # while a statement waits for its answer
        self.was_answered = False
        self.was_silent = False
        settings = [*_SETTINGS, f"SET LOCAL lock_timeout = {LOCK_WAIT_SECONDS * 1000:.0f}"]
        if opening != _ONE_STATEMENT:  # or a frozen process would keep its snapshot, which stops vacuuming
            idle = min(patience, _LONGEST_IDLE_SECONDS)
            settings.append(f"SET LOCAL idle_in_transaction_session_timeout = {idle * 1000:.0f}")
        self._opening = "; ".join([opening, *settings, ""])

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Rows:
        sql = sql.replace("%", "%%").replace("?", "%s") if parameters else sql
        cursor = psycopg.ClientCursor(self.connection)
        self.deadline = time.monotonic() + self.patience
        try:
            cursor.execute((self._opening + sql).encode(), parameters or None)
        finally:
            self.deadline, self._opening = None, ""
        self.was_answered = True
        return cursor.set_result(-1)

    def load(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> int:
        """Insert rows with COPY, and return how many. It cannot be the session's first statement."""
        cursor = self.connection.cursor()
        try:
            with cursor.copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN".encode()) as copy:
                for row in rows:
                    self.deadline = time.monotonic() + self.patience
                    copy.write_row(row)
        finally:
            self.deadline = None
        return cursor.rowcount

    def end(self, statement: str) -> None:
        if self.connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            self.execute(statement)

    def hang_up(self) -> None:
        """Shut the socket, so that a statement that is waiting for a silent server fails."""
        self.was_silent = True
        with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(self.connection.fileno())) as sock:
            sock.shutdown(socket.SHUT_RDWR)


class Pool:
    def __init__(self, address: DatabaseUrl, size: int) -> None:
        self._address = address
        self._refusals: list[tuple[float, psycopg.Error]] = []  # the latest failure to connect, and its time
        self._sessions: set[Session] = set()
        self._closed = threading.Event()
        self._pool = ConnectionPool(
            connection_class=_noting_failures(self._refusals),
            kwargs=address.options,
            min_size=0,
            max_size=size,
            reconnect_timeout=0,  # whoever needs a connection next tries again
            open=True,
        )
        threading.Thread(target=self._watch, name="toolrein-store-watch", daemon=True).start()

    def query(self, sql: str, parameters: Sequence[Any], patience: float) -> list[Row]:
        """Run one statement as a transaction of its own, in one round trip. It may be sent twice."""
        return self.transact(_ONE_STATEMENT, lambda db: db.execute(sql, parameters).fetchall(), patience)

    def transact(self, opening: str, work: Callable[[Session], T], patience: float) -> T:
        """If its first statement finds the connection dead, or on a standby, `work` is run again on a new one."""
        may_retry = True
        while True:
            with self._session(opening, patience) as session:
                try:
                    result = work(session)
                    session.end("COMMIT")
                    return result
                except psycopg.errors.LockNotAvailable:
                    raise Unavailable(
                        f"The store has been locked by another process for {LOCK_WAIT_SECONDS:g} seconds."
                    ) from None
                except psycopg.Error as error:
                    is_read_only = isinstance(error, psycopg.errors.ReadOnlySqlTransaction)
                    if is_read_only and opening == BEGIN_READ:
                        raise RuntimeError("a read transaction wrote to the store") from None
                    if not (is_read_only or session.connection.closed):
                        raise self._address.down(error) from None
                    self._pool.drain()  # the other connections lead to the same server
                    if session.was_silent:
                        raise Unavailable(f"The store gave no answer for {patience:g} seconds.") from None
                    if session.was_answered or not may_retry:
                        raise Unavailable(str(self._address.down(error))) from None
                    may_retry = False

    def close(self) -> None:
        self._closed.set()
        for session in list(self._sessions):
            session.hang_up()
        self._pool.close(timeout=0.2)

    @contextmanager
    def _session(self, opening: str, patience: float) -> Iterator[Session]:
        session = Session(self._connection(patience), opening, patience)
        self._sessions.add(session)
        try:
            yield session
        finally:
            try:
                session.end("ROLLBACK")
            except psycopg.Error:
                session.connection.close()
            self._sessions.discard(session)
            self._pool.putconn(session.connection)

    def _connection(self, patience: float) -> psycopg.Connection[Row]:
        """The pool connects in the background, and would have its caller wait out a server that refuses."""
        began = time.monotonic()
        while time.monotonic() < began + patience:
            try:
                return self._pool.getconn(_CHECK_SECONDS)
            except PoolClosed:
                raise StoreDown("The store is closed.") from None
            except PoolTimeout:
                for failed_at, error in self._refusals:
                    if failed_at > began:
                        raise Unavailable(str(self._address.down(error))) from None
        raise Unavailable(f"The store gave no answer for {patience:g} seconds.")

    def _watch(self) -> None:
        while not self._closed.wait(0.25):
            for session in list(self._sessions):
                if (deadline := session.deadline) and deadline < time.monotonic():
                    session.hang_up()


def _noting_failures(latest: list[tuple[float, psycopg.Error]]) -> type[psycopg.Connection[Row]]:
    class Noting(psycopg.Connection[Row]):
        @classmethod
        def connect(cls, conninfo: str = "", **options: Any) -> Self:
            try:
                return super().connect(conninfo, **options)
            except psycopg.Error as error:
                latest[:] = [(time.monotonic(), error)]
                raise

    return Noting
