"""The open store: who gets which connection, and when."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import psycopg

from toolrein.core.errors import StoreDown
from toolrein.store.audit.head import Head
from toolrein.store.keys import Keys
from toolrein.store.postgres.address import Address
from toolrein.store.postgres.connection import Session, Unavailable
from toolrein.store.postgres.greenlets import in_greenlet
from toolrein.store.postgres.schema import DECISIONS
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

T = TypeVar("T")
SILENCE_SECONDS = 10.0
_READERS = 4


class _Pool:
    """Connections for the event loop, made when first needed."""

    def __init__(self, address: Address, size: int) -> None:
        self._free = [Session(address, blocking=False) for _ in range(size)]
        self._turns = asyncio.Semaphore(size)
        self._outage = (-1.0, "")
        self._closed = False

    async def use(self, work: Callable[[Session], T]) -> T:
        joined = time.monotonic()
        async with self._turns:
            if self._closed:
                raise StoreDown("The store is closed.")
            failed_at, why = self._outage
            if failed_at > joined:  # or a long line would wait out one timeout each
                raise StoreDown(why)
            session = self._free.pop()
            watchdog = asyncio.get_running_loop().call_later(SILENCE_SECONDS, session.hang_up)
            try:
                return await in_greenlet(lambda: work(session))
            except Unavailable as error:
                self._outage = (time.monotonic(), str(error))
                raise
            finally:
                watchdog.cancel()
                self._free.append(session)
                if self._closed:
                    session.close()

    def close(self) -> None:
        self._closed = True
        for session in self._free:
            session.close()


class PostgresStore(Store):
    is_shared = True

    def __init__(self, address: Address, blocking: Session, keys: Keys, head: Head) -> None:
        super().__init__(address.shown, keys, head, psycopg.Error)
        self.blocking = blocking
        self._address = address
        self._one_thread = threading.RLock()
        self._writer = _Pool(address, 1)  # writers take turns anyway
        self._readers = _Pool(address, _READERS)
        self._running: set[asyncio.Task[Any]] = set()

    async def _commit(self, work: Callable[[Transaction], None]) -> None:
        await self._writer.use(lambda session: self._attempt(session, work, write=True))

    async def read(self, work: Callable[[Transaction], T]) -> T:
        task = asyncio.create_task(
            self._readers.use(lambda session: self._attempt(session, work, write=False))
        )
        self._running.add(task)
        task.add_done_callback(self._ended)
        await asyncio.wait([task])  # a cancelled caller leaves it to finish
        return task.result()

    def run_sync(self, work: Callable[[Transaction], T]) -> T:
        with self._one_thread:
            return self._attempt(self.blocking, work, write=True)

    def read_sync(self, work: Callable[[Transaction], T]) -> T:
        with self._one_thread:
            return self._attempt(self.blocking, work, write=False)

    async def report_decisions(self, wake: Callable[[], None]) -> None:
        while True:
            with suppress(psycopg.Error):
                async with await psycopg.AsyncConnection.connect(**self._address.options) as listener:
                    await listener.execute(f"LISTEN {DECISIONS}")
                    wake()  # for those made while nobody listened
                    async for _ in listener.notifies():
                        wake()
            await asyncio.sleep(1)

    def close(self) -> None:
        self._writer.close()
        self._readers.close()
        if not self._one_thread.acquire(timeout=1):  # another thread is waiting on the server
            self.blocking.hang_up()
            return
        self.blocking.close()
        self._one_thread.release()
        self.head.close()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # its caller may be gone

    def _attempt(self, session: Session, work: Callable[[Transaction], T], *, write: bool) -> T:
        tables = Transaction(session, self.keys, self.head)
        result = session.transact(lambda: work(tables), write=write)
        tables.audit.transaction_ended(committed=True)
        return result
