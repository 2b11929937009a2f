"""Writers that are waiting at the same moment share one commit, which is much of what a write costs."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from toolrein.core.concurrency import await_uncancelled
from toolrein.core.errors import StoreDown
from toolrein.store.transaction import Transaction

T = TypeVar("T")
Work = Callable[[Transaction], Any]

LARGEST_GROUP = 32  # bounds how long the lock is held


class _Writer:
    __slots__ = ("begun", "error", "result", "woken", "work")

    def __init__(self, work: Work, woken: asyncio.Future[None]) -> None:
        self.work = work
        self.woken = woken
        self.begun = False
        self.result: Any = None
        self.error: Exception | None = None


class Line:
    def __init__(self, commit: Callable[[Work], Awaitable[None]], engine_error: type[Exception]) -> None:
        """`commit` runs work under the write lock. After an `engine_error` nothing can be committed."""
        self._commit = commit
        self._engine_error = engine_error
        self._waiting: deque[_Writer] = deque()
        self._serving: asyncio.Task[None] | None = None
        self._group_ended: asyncio.Future[None] | None = None

    async def join(self, work: Callable[[Transaction], T]) -> T:
        """A writer that is cancelled before its turn writes nothing. After that, it learns how it went."""
        loop = asyncio.get_running_loop()
        writer = _Writer(work, loop.create_future())
        self._waiting.append(writer)
        if self._serving is None or self._serving.done():
            self._serving = loop.create_task(self._serve())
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

    async def _serve(self) -> None:
        await self._serve_group()
        while self._waiting:
            await asyncio.sleep(0)
            await self._serve_group()

    async def _serve_group(self) -> None:
        group: list[_Writer] = []
        ended = asyncio.get_running_loop().create_future()

        def work(tx: Transaction) -> None:
            self._group_ended = ended
            while self._waiting and len(group) < LARGEST_GROUP:
                group.append(self._waiting.popleft())
            self._do(tx, group)

        try:
            await self._commit(work)
        except BaseException as error:
            if not group:  # the store is away or locked, so whoever is next would fare no better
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

    def _do(self, tx: Transaction, group: list[_Writer]) -> None:
        for writer in group:
            if writer.woken.cancelled() and not writer.begun:
                continue
            writer.begun = True
            if len(group) == 1:
                writer.result = writer.work(tx)
                return
            try:
                writer.result = tx.apart(writer.work)
            except self._engine_error:
                raise
            except Exception as error:
                writer.error = error
