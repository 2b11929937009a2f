"""The interface of an open store, which both engines implement."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self, TypeVar

from toolrein.store.audit.head import ChainLink, Head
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
        """Run `work` as one transaction, and commit it. An exception undoes all of it.

        `work` may be run several times, so it must change nothing outside the store. SQLite runs it again if
        the database is busy, and PostgreSQL if what it read proves out of date.
        """
        return await self._writers.submit(work)

    async def keep_in_step(self) -> None:
        """Under load, let the other ready requests finish their current step before this one takes its next.

        Requests that share a commit go on together. A request's code does not fit the processor's caches, but
        one step's does, so they cost less if each step is taken by all of them in turn.
        """
        if self._writers.is_busy:
            await asyncio.sleep(0)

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

    async def settled(self) -> int:
        """The number of the newest audit record, once no record with a lower one can still be committed.

        Whoever keeps a cursor in the log must not pass it.
        """
        return await self.read(lambda tx: tx.audit.last_number())

    def settled_sync(self) -> int:
        return self.read_sync(lambda tx: tx.audit.last_number())

    def chain_heads(self) -> dict[str, ChainLink]:
        """Beside `head`, the last link that this machine has seen of each writer's own chain."""
        return {}

    @abstractmethod
    async def checkpoint(self) -> None:
        """Empty SQLite's write-ahead log, or tie PostgreSQL's chains together. A server calls this every second."""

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
