"""Writes that could not be made when they were due, because the store was down or locked."""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from toolrein.core.errors import StoreDown
from toolrein.core.log import log, log_bug
from toolrein.store import Store, Transaction

_MOST_WRITES = 10_000
_MOST_BYTES = 64 * 2**20
_WRITES_PER_COMMIT = 100
_RECEIPT_SECONDS = 86400


class _Write(NamedTuple):
    work: Callable[[Transaction], Any]
    size: int
    on_recorded: Callable[[Any], None] | None


class Backlog:
    """None of these writes releases a call. They are charges, refusals, results, journals and ends of leases.

    A commit can succeed without our hearing of it, so each must be safe to make twice.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._writes: deque[_Write] = deque()
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        return len(self._writes) >= _MOST_WRITES or self._bytes >= _MOST_BYTES

    @property
    def fits_one_commit(self) -> bool:
        return len(self._writes) <= _WRITES_PER_COMMIT

    def add(
        self,
        work: Callable[[Transaction], Any],
        *,
        size: int = 0,
        is_promised: bool = False,
        on_recorded: Callable[[Any], None] | None = None,
    ) -> None:
        """`size` is the bytes of text that `work` holds. `is_promised` keeps it even if the backlog is full.

        Work that writes records has an `on_recorded`, which gets its result after the commit.
        """
        if self.is_full and not is_promised:
            log.error("The store is still down and its backlog is full, so a request's records are lost.")
            return
        self._writes.append(_Write(work, size, on_recorded))
        self._bytes += size

    async def write(self) -> None:
        """Write those that wait now, oldest first. Raises StoreDown, and keeps the rest, if the store is away."""
        left, most = len(self._writes), _WRITES_PER_COMMIT
        while writes := list(islice(self._writes, min(left, most))):
            try:
                results = await self._store.run(partial(_run_all, writes))
            except StoreDown:
                raise
            except Exception as error:
                if len(writes) > 1:  # one at a time, so that only the faulty one is lost
                    most = 1
                    continue
                log_bug("writing the backlog", error)
                results = []
            for _ in writes:
                self._bytes -= self._writes.popleft().size
            left -= len(writes)
            for each, result in zip(writes, results, strict=False):
                if each.on_recorded:
                    each.on_recorded(result)

    async def close(self) -> None:
        try:
            await self.write()
        except StoreDown as error:
            lost = sum(each.on_recorded is not None for each in self._writes)
            log.error("%s The records of %d requests are lost.", error, lost)


def _run_all(writes: list[_Write], tx: Transaction) -> list[Any]:
    return [each.work(tx) for each in writes]


def is_first(tx: Transaction, receipt: str, now: float) -> bool:
    """Store the receipt. False if it was there, from a commit that succeeded without our hearing of it."""
    if tx.lookups.get("", f"receipt:{receipt}", 0):
        return False
    tx.lookups.put("", f"receipt:{receipt}", "written", now + _RECEIPT_SECONDS)
    return True
