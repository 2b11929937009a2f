"""Lets held replies wait for decisions. One query serves them all, wherever the decision was made."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from toolrein.core.errors import StoreDown
from toolrein.store import Store

_POLL_SECONDS = 0.2


class ApprovalWaiter:
    def __init__(self, store: Store, most: int) -> None:
        """At most `most` replies wait at once. They do not count as open requests, so they crowd out no others."""
        self._most = most
        self._store = store
        self._waiting: dict[asyncio.Event, Collection[str]] = {}
        self._woken = asyncio.Event()
        self._closed = False

    @property
    def count(self) -> int:
        return len(self._waiting)

    async def wait(self, approval_ids: Collection[str], seconds: float) -> None:
        """Return when none of these approvals is pending, the time is up, or the server is stopping."""
        if self._closed or self.count >= self._most:
            return  # as if the time were up: the calls stay pending
        done = asyncio.Event()
        if not self._waiting:
            self._woken.set()
        self._waiting[done] = approval_ids
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await done.wait()
        finally:
            del self._waiting[done]

    def wake(self) -> None:
        self._woken.set()

    def close(self) -> None:
        self._closed = True
        for done in self._waiting:
            done.set()

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS if self._waiting else None):
                    await self._woken.wait()
            self._woken.clear()
            waiting = dict(self._waiting)  # whoever joins during the query may be missing from its answer
            with suppress(StoreDown):
                pending = await self._store.read(lambda tx: tx.approvals.pending_ids())
                for done, approval_ids in waiting.items():
                    if pending.isdisjoint(approval_ids):
                        done.set()
