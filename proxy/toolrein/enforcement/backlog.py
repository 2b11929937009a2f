"""Writes that could not be made when they were due, because the store was down or locked."""

from collections import deque
from collections.abc import Callable

from toolrein.core.errors import StoreDown
from toolrein.core.log import log, log_bug
from toolrein.store import Store, Transaction

_MOST_WRITES = 10_000


class Backlog:
    """None of these writes releases a call. They are charges, refusals and the ends of reservations."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._writes: deque[Callable[[Transaction], object]] = deque()

    def add(self, write: Callable[[Transaction], object]) -> None:
        if len(self._writes) < _MOST_WRITES:
            self._writes.append(write)
        else:
            log.error("The store is still down and its backlog is full, so a request's records are lost.")

    async def write(self) -> None:
        """Oldest first. Raises StoreDown, and keeps the rest, if the store is still away."""
        while self._writes:
            try:
                await self._store.run(self._writes[0])
            except StoreDown:
                raise
            except Exception as error:
                log_bug("writing the backlog", error)
            self._writes.popleft()

    async def close(self) -> None:
        try:
            await self.write()
        except StoreDown as error:
            log.error("%s The records of %d requests are lost.", error, len(self._writes))
