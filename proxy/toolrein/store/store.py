"""An open store: the interface of both engines, the transactions that it hands out, and its queue of writers."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from toolrein.core.concurrency import await_uncancelled
from toolrein.core.errors import StoreDown
from toolrein.store.audit.head import Head
from toolrein.store.audit.log import AuditLog
from toolrein.store.connection import Connection
from toolrein.store.keys import Keys
from toolrein.store.schema import TABLES, MetaTable
from toolrein.store.tables.approvals import ApprovalTable, Outbox, StopTable
from toolrein.store.tables.counters import CounterTable
from toolrein.store.tables.sessions import CallTable, JournalTable, LookupTable

T = TypeVar("T")
_SWEEP_ROWS = 250  # from each table in one transaction
_SWEEP_ROUNDS = 400
LARGEST_GROUP = 32  # bounds how long the lock is held


class Transaction:
    """Access to every table. It is valid only inside the function that the store passed it to."""

    def __init__(self, db: Connection, keys: Keys, head: Head) -> None:
        self.db = db
        self.counters = CounterTable(db, keys)
        self.calls = CallTable(db, keys)
        self.journal = JournalTable(db, keys)
        self.lookups = LookupTable(db, keys)
        self.approvals = ApprovalTable(db, keys)
        self.stops = StopTable(db, keys)
        self.outbox = Outbox(db, keys)
        self.audit = AuditLog(db, keys, head)
        self.meta = MetaTable(db)

    def invalidate(self) -> None:
        """Empty the tables' caches. A rollback, or a write by another process, makes them stale."""
        for table in (self.counters, self.calls, self.stops, self.approvals):
            table.invalidate()

    def delete_expired(self, now: float, limit: int) -> bool:
        """Delete up to `limit` expired rows from each table. True if more may remain."""
        self.invalidate()
        deleted = [
            self.db.execute(
                f"DELETE FROM {name} WHERE ({key}) IN (SELECT {key} FROM {name} WHERE expires <= ? LIMIT ?)",
                (now, limit),
            )
            for name, table in TABLES.items()
            if "expires" in table.columns and (key := ", ".join(table.key))
        ]
        return any(rows.rowcount >= limit for rows in deleted)


Work = Callable[[Transaction], Any]


class Store(ABC):
    is_shared = False  # true if other machines use it too, so that files beside it are not shared

    def __init__(self, location: str, keys: Keys, head: Head, engine_error: type[Exception]) -> None:
        self.location = location  # a path or URL, without any password
        self.keys = keys
        self.head = head
        self._writers = GroupCommit(self._commit, engine_error)

    async def run(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` under the write lock, and commit it. An exception undoes all of it.

        If the database is busy, `work` is rolled back and run again, so it must change nothing outside the store.
        """
        return await self._writers.submit(work)

    @abstractmethod
    async def _commit(self, work: Callable[[Transaction], None]) -> None: ...

    @abstractmethod
    async def read(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` on one consistent snapshot, without holding up writers."""

    @abstractmethod
    def run_sync(self, work: Callable[[Transaction], T]) -> T:
        """Like `run`, but blocking: for commands and threads."""

    @abstractmethod
    def read_sync(self, work: Callable[[Transaction], T]) -> T: ...

    @abstractmethod
    def close(self) -> None: ...

    async def report_decisions(self, wake: Callable[[], None]) -> None:  # noqa: B027 (SQLite cannot)
        """Call `wake` whenever a held call may have stopped being pending, if the engine can tell."""

    async def checkpoint(self) -> None:  # noqa: B027 (a server does its own)
        """Copy SQLite's write-ahead log into the database file. A server calls this every second."""

    async def maintain(self, now: float) -> None:
        """Delete expired rows, a few at a time, with room for requests in between."""
        self.head.close()  # so that a removed or replaced head file is noticed
        await self.run(lambda tx: tx.counters.repair_leases(now))
        for _ in range(_SWEEP_ROUNDS):
            if not await self.run(lambda tx: tx.delete_expired(now, _SWEEP_ROWS)):
                return
            await asyncio.sleep(0.005)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@dataclass(slots=True)
class _Writer:
    work: Work
    woken: asyncio.Future[None]
    begun: bool = False
    result: Any = None
    error: Exception | None = None


class GroupCommit:
    """Writers that wait at the same moment share one transaction, since commits are costly."""

    def __init__(self, commit: Callable[[Work], Awaitable[None]], engine_error: type[Exception]) -> None:
        """`commit` runs work under the write lock, perhaps more than once. An `engine_error` aborts a whole group."""
        self._commit = commit
        self._engine_error = engine_error
        self._waiting: deque[_Writer] = deque()
        self._draining: asyncio.Task[None] | None = None
        self._group_ended: asyncio.Future[None] | None = None

    async def submit(self, work: Callable[[Transaction], T]) -> T:
        """Queue `work` for the next commit, and return its result.

        If the caller is cancelled before the work starts, it is skipped. Otherwise the caller still gets the
        result, and the cancellation is raised at its next await.
        """
        loop = asyncio.get_running_loop()
        writer = _Writer(work, loop.create_future())
        self._waiting.append(writer)
        if self._draining is None or self._draining.done():
            self._draining = loop.create_task(self._drain())
        try:
            await writer.woken
        except asyncio.CancelledError:
            if not writer.begun:
                raise
            assert self._group_ended is not None
            await await_uncancelled(self._group_ended, cancelled=True)
        if writer.error:
            raise writer.error
        result: T = writer.result
        return result

    async def _drain(self) -> None:
        await self._commit_group()
        while self._waiting:
            await asyncio.sleep(0)
            await self._commit_group()

    async def _commit_group(self) -> None:
        group: list[_Writer] = []
        ended = asyncio.get_running_loop().create_future()

        def work(tx: Transaction) -> None:
            self._group_ended = ended
            while self._waiting and len(group) < LARGEST_GROUP:
                group.append(self._waiting.popleft())
            self._run_group(tx, group)

        try:
            await self._commit(work)
        except BaseException as error:
            if not group:  # the store is down or locked, so fail every waiting writer now
                group += self._waiting
                self._waiting.clear()
            for writer in group:
                writer.error = error if isinstance(error, Exception) else StoreDown("The store is closed.")
            if not isinstance(error, Exception):
                raise
        finally:
            ended.set_result(None)
            for writer in group:
                if not writer.woken.done():
                    writer.woken.set_result(None)

    def _run_group(self, tx: Transaction, group: list[_Writer]) -> None:
        for writer in group:
            if writer.woken.cancelled() and not writer.begun:
                continue
            writer.begun, writer.result, writer.error = True, None, None  # an earlier run was rolled back
            if len(group) == 1:
                writer.result = writer.work(tx)
            else:
                self._savepoint(tx, writer)

    def _savepoint(self, tx: Transaction, writer: _Writer) -> None:
        """Run one writer's work so that an exception in it undoes only that work."""
        end_of_chain = tx.audit.uncommitted
        tx.db.execute("SAVEPOINT writer")
        try:
            writer.result = writer.work(tx)
        except self._engine_error:
            raise
        except Exception as error:
            writer.error = error
            tx.db.execute("ROLLBACK TO writer")
            tx.audit.uncommitted = end_of_chain
            tx.invalidate()
        tx.db.execute("RELEASE writer")
