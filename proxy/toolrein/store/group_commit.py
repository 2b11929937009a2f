"""Group commit: writers that wait at the same moment share one transaction, since commits are costly."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from toolrein.core.concurrency import await_uncancelled
from toolrein.core.errors import StoreDown
from toolrein.store.connection import Unavailable
from toolrein.store.transaction import Transaction

T = TypeVar("T")
Work = Callable[[Transaction], Any]

LARGEST_GROUP = 32  # bounds how long locks are held
_QUIET_TURNS = 3  # gathering ends once this many turns of the event loop in a row bring no writer
_GATHER_SECONDS = 0.005  # or with the first turn that ends later than this


@dataclass(slots=True)
class _Writer:
    work: Work
    woken: asyncio.Future[None]
    begun: bool = False
    result: Any = None
    error: Exception | None = None


class _WriterFailed(Exception):
    """Rolls a group back, to be run again without that writer. A savepoint for each would cost far more."""

    def __init__(self, writer: _Writer, error: Exception) -> None:
        self.writer, self.error = writer, error


class GroupCommit:
    def __init__(self, commit: Callable[[Work], Awaitable[None]], engine_error: type[Exception]) -> None:
        """`commit` runs work as a transaction, perhaps more than once. An `engine_error` aborts a whole group."""
        self._commit = commit
        self._engine_error = engine_error
        self._waiting: deque[_Writer] = deque()
        self.is_busy = False  # the last commit was shared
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
        while self._waiting:
            if self.is_busy or len(self._waiting) > 1:
                await self._gather()
            self.is_busy = len(self._waiting) > 1
            await self._commit_group()
            if self._waiting:
                await asyncio.sleep(0)  # so that those who were just committed go on

    async def _gather(self) -> None:
        """Let the requests that are ready to run join the group. It sets no timer, so the loop never idles for it.

        Besides sharing a commit, they then take each later step one after another, while its code is in the
        processor's cache.
        """
        deadline, quiet_turns = time.monotonic() + _GATHER_SECONDS, 0
        while quiet_turns < _QUIET_TURNS and (waiting := len(self._waiting)) < LARGEST_GROUP:
            await asyncio.sleep(0)
            quiet_turns = quiet_turns + 1 if len(self._waiting) == waiting else 0
            if time.monotonic() > deadline:
                return

    async def _commit_group(self) -> None:
        group: list[_Writer] = []
        ended = asyncio.get_running_loop().create_future()

        def work(tx: Transaction) -> None:
            self._group_ended = ended
            if not group:  # newcomers would keep a commit that is run again from ever being up to date
                group.extend(self._waiting.popleft() for _ in range(min(len(self._waiting), LARGEST_GROUP)))
            self._run_group(tx, group)

        try:
            while not group or not all(writer.error for writer in group):
                try:
                    return await self._commit(work)
                except _WriterFailed as failed:
                    failed.writer.error = failed.error
        except BaseException as error:
            if not group or isinstance(error, Unavailable):  # fail every waiting writer now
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
            if writer.error or (writer.woken.cancelled() and not writer.begun):
                continue
            writer.begun = True
            try:
                writer.result = writer.work(tx)
            except self._engine_error:
                raise
            except Exception as error:
                raise _WriterFailed(writer, error) from None
