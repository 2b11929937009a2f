"""An open store, and the transactions through which all of it is used."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self, TypeVar

from toolrein.store.audit.head import Head
from toolrein.store.group_commit import Line
from toolrein.store.keys import Keys
from toolrein.store.transaction import Transaction

T = TypeVar("T")
_SWEEP_ROWS = 250  # from each table in one transaction
_SWEEP_ROUNDS = 400


class Store(ABC):
    is_shared = False  # between machines, which have no files in common

    def __init__(self, location: str, keys: Keys, head: Head, engine_error: type[Exception]) -> None:
        self.location = location  # safe to show
        self.keys = keys
        self.head = head
        self._writers = Line(self._commit, engine_error)

    async def run(self, work: Callable[[Transaction], T]) -> T:
        """Do `work` under the write lock, and commit it. An exception undoes all of it."""
        return await self._writers.join(work)

    @abstractmethod
    async def _commit(self, work: Callable[[Transaction], None]) -> None: ...

    @abstractmethod
    async def read(self, work: Callable[[Transaction], T]) -> T:
        """Do `work` on one consistent view, without holding up writers."""

    @abstractmethod
    def run_sync(self, work: Callable[[Transaction], T]) -> T: ...

    @abstractmethod
    def read_sync(self, work: Callable[[Transaction], T]) -> T: ...

    @abstractmethod
    def close(self) -> None: ...

    async def report_decisions(self, wake: Callable[[], None]) -> None:  # noqa: B027 (SQLite cannot)
        """Call `wake` whenever a held call may have stopped being pending, if the engine can tell."""

    async def checkpoint(self) -> None:  # noqa: B027 (a server does its own)
        """Move recent commits to their lasting place on disk."""

    async def maintain(self, now: float) -> None:
        """Delete expired rows, a few at a time, with room for requests in between."""

        def sweep(tx: Transaction) -> bool:
            tables = (tx.counters, tx.calls, tx.journal, tx.lookups, tx.approvals, tx.outbox)
            return max(table.delete_expired(now, _SWEEP_ROWS) for table in tables) >= _SWEEP_ROWS

        self.head.close()
        for _ in range(_SWEEP_ROUNDS):
            if not await self.run(sweep):
                return
            await asyncio.sleep(0.005)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
