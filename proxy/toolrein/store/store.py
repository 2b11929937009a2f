"""The interface of an open store, which both engines implement."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self, TypeVar

from toolrein.store.audit.head import Head
from toolrein.store.group_commit import GroupCommit
from toolrein.store.keys import Keys
from toolrein.store.transaction import Transaction

T = TypeVar("T")
_SWEEP_ROWS = 250  # from each table in one transaction
_SWEEP_ROUNDS = 400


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

    async def read_at_length(self, work: Callable[[Transaction], T]) -> T:
        """Like `read`, for queries that take too long to run on the event loop."""
        return await self.read(work)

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
