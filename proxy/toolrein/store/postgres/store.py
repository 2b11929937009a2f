"""A store in PostgreSQL, with one writing connection, a pool of readers and one blocking connection."""

import asyncio
import os
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, TypeVar

import psycopg

from toolrein.core.errors import SetupError, StoreDown
from toolrein.store.audit.head import GENESIS, Head
from toolrein.store.keys import Keys, shared_key
from toolrein.store.postgres import schema
from toolrein.store.postgres.address import DatabaseUrl
from toolrein.store.postgres.connection import PostgresConnection, Unavailable, in_greenlet
from toolrein.store.store import Store
from toolrein.store.tables.meta import MetaTable
from toolrein.store.transaction import Transaction

T = TypeVar("T")
SILENCE_SECONDS = 10.0
_READERS = 4


class _Pool:
    """Connections for the event loop, made when first needed."""

    def __init__(self, address: DatabaseUrl, size: int) -> None:
        self._free = [PostgresConnection(address, blocking=False) for _ in range(size)]
        self._available = asyncio.Semaphore(size)
        self._outage = (-1.0, "")
        self._closed = False

    async def use(self, work: Callable[[PostgresConnection], T]) -> T:
        queued_at = time.monotonic()
        async with self._available:
            if self._closed:
                raise StoreDown("The store is closed.")
            failed_at, why = self._outage
            if failed_at > queued_at:  # otherwise each queued caller would wait out its own timeout
                raise StoreDown(why)
            connection = self._free.pop()
            watchdog = asyncio.get_running_loop().call_later(SILENCE_SECONDS, connection.hang_up)
            try:
                return await in_greenlet(lambda: work(connection))
            except Unavailable as error:
                self._outage = (time.monotonic(), str(error))
                raise
            finally:
                watchdog.cancel()
                self._free.append(connection)
                if self._closed:
                    connection.close()

    def close(self) -> None:
        self._closed = True
        for connection in self._free:
            connection.close()


class PostgresStore(Store):
    is_shared = True

    def __init__(self, address: DatabaseUrl, blocking: PostgresConnection, keys: Keys, head: Head) -> None:
        super().__init__(address.shown, keys, head, psycopg.Error)
        self.blocking = blocking
        self._address = address
        self._one_thread = threading.RLock()
        self._writer = _Pool(address, 1)  # writers take turns anyway
        self._readers = _Pool(address, _READERS)
        self._running: set[asyncio.Task[Any]] = set()

    async def _commit(self, work: Callable[[Transaction], None]) -> None:
        await self._writer.use(lambda connection: self._attempt(connection, work, write=True))

    async def read(self, work: Callable[[Transaction], T]) -> T:
        task = asyncio.create_task(
            self._readers.use(lambda connection: self._attempt(connection, work, write=False))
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
                    await listener.execute(f"LISTEN {schema.DECISIONS}")
                    wake()  # for decisions made while disconnected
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

    def _attempt(self, connection: PostgresConnection, work: Callable[[Transaction], T], *, write: bool) -> T:
        tables = Transaction(connection, self.keys, self.head)
        result = connection.transact(lambda: work(tables), write=write)
        tables.audit.transaction_ended(committed=True)
        return result


def open_postgres(url: str, state_folder: Path, create: bool) -> PostgresStore:
    """Connect, create or migrate the tables, and check the shared secret."""
    address, keys = DatabaseUrl(url), shared_key()
    connection = PostgresConnection(address, blocking=True)
    head_path = state_folder / f"postgres-{keys.digest('head', address.place).hex()[:16]}.head"
    with ExitStack() as on_failure:
        on_failure.callback(connection.close)
        try:
            version = connection.transact(lambda: _checked_format(connection, address, keys), write=False)
            if version == 0 and not create:
                raise SetupError(f"There is no store in {address.shown}. `toolrein serve` makes one.")
            if version < len(schema.MIGRATIONS):
                connection.transact(lambda: _migrate(connection, address, keys), write=True)
            _start_head(head_path, keys)
        except StoreDown as error:
            cause = str(error).removeprefix("The store failed: ")
            raise SetupError(f"Cannot open the store {address.shown}: {cause}") from None
        except OSError as error:
            raise SetupError(
                f"Cannot keep the audit log's head in {state_folder}: {error.strerror}."
                " XDG_STATE_HOME names another folder."
            ) from None
        on_failure.pop_all()
    return PostgresStore(address, connection, keys, Head(head_path, keys))


def _checked_format(db: PostgresConnection, address: DatabaseUrl, keys: Keys) -> int:
    if db.execute("SHOW server_encoding").fetchone() != ("UTF8",):
        raise SetupError(f"The database {address.shown} must be made with ENCODING 'UTF8'.")
    version = schema.format_of(db, address.shown)
    if version and MetaTable(db).get("key_check") != keys.check:
        raise SetupError(
            f"This is not the secret of the store {address.shown}."
            " Give every node the same TOOLREIN_SECRET or TOOLREIN_SECRET_FILE."
        )
    return version


def _migrate(db: PostgresConnection, address: DatabaseUrl, keys: Keys) -> None:
    schema.migrate(db, _checked_format(db, address, keys))  # another node may have come first
    MetaTable(db).put("key_check", keys.check)


def _start_head(path: Path, keys: Keys) -> None:
    """Create this node's head file if it has none. Atomic, since several processes may start together."""
    if path.exists():
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with closing(Head(Path(folder, "draft"), keys)) as draft:
            draft.advance(GENESIS)
        with suppress(FileExistsError):
            os.link(draft.path, path)
