"""A store in PostgreSQL. Writes are batches (see `batch.py`), and reads are transactions on a snapshot."""

import asyncio
import os
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar, cast

import psycopg

from toolrein.core.errors import SetupError, StoreDown
from toolrein.store.audit.head import GENESIS, ChainLink, Head
from toolrein.store.audit.log import HeadLostRecord
from toolrein.store.connection import Database, Unavailable
from toolrein.store.keys import Keys, shared_key
from toolrein.store.postgres import schema
from toolrein.store.postgres.address import DatabaseUrl
from toolrein.store.postgres.functions import BATCHES_LOCK
from toolrein.store.postgres.pool import BEGIN_READ, BEGIN_WRITE, Pool, Session
from toolrein.store.postgres.writer import Steps, Writer
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

T = TypeVar("T")
SILENCE_SECONDS = 10.0  # how long a request waits for the server
CHECKPOINT_SECONDS = 5.0
_COMMAND_SECONDS = 30.0
_CLOSING_SECONDS = 2.0
_READERS = 4


class PostgresStore(Store):
    is_shared = True

    def __init__(self, address: DatabaseUrl, keys: Keys, head: Head) -> None:
        super().__init__(address.shown, keys, head, psycopg.Error)
        self._patience = _command_patience()
        self._pool = Pool(address, _READERS + 3)
        self._heads: dict[str, Head] = {}
        self._writer, self._blocking_writer = Writer(keys, self._head_of), Writer(keys, self._head_of)
        self._one_thread = threading.RLock()  # uses the blocking writer
        self._write_thread = ThreadPoolExecutor(1, "toolrein-store-write")
        self._read_threads = ThreadPoolExecutor(_READERS, "toolrein-store-read")
        self._outage = (-1.0, "")
        self._checkpoint_due = 0.0

    async def _commit(self, work: Callable[[Transaction], None]) -> None:
        steps, loop = self._writer.commit(work), asyncio.get_running_loop()
        with suppress(StopIteration):
            query = next(steps)
            while True:
                rows = await loop.run_in_executor(
                    self._write_thread, self._pool.query, *query, SILENCE_SECONDS
                )
                query = steps.send(rows)

    async def read(self, work: Callable[[Transaction], T]) -> T:
        return await self._on_reader(partial(self._read, work, SILENCE_SECONDS))

    def run_sync(self, work: Callable[[Transaction], T]) -> T:
        with self._one_thread:
            return self._drive(self._blocking_writer.commit(work), self._patience)

    def read_sync(self, work: Callable[[Transaction], T]) -> T:
        return self._read(work, self._patience)

    def run_alone(self, work: Callable[[Transaction, Session], T]) -> T:
        """An ordinary transaction, for which every other writer waits: to migrate a store, or to fill one."""

        def locked(session: Session) -> T:
            session.execute(f"SELECT pg_advisory_xact_lock({schema.SETUP_LOCK})")
            session.execute(f"SELECT pg_advisory_xact_lock({BATCHES_LOCK})")
            return work(Transaction(Database(session), self.keys, self.head), session)

        return self._pool.transact(BEGIN_WRITE, locked, self._patience)

    async def settled(self) -> int:
        return await self._on_reader(partial(self._settled, SILENCE_SECONDS))

    def settled_sync(self) -> int:
        return self._settled(self._patience)

    def chain_heads(self) -> dict[str, ChainLink]:
        files = self.head.path.parent.glob(f"{self.head.path.stem}.*.head")
        heads = {name: self._head_of(name).read() for name in (file.suffixes[-2][1:] for file in files)}
        return {name: link for name, link in heads.items() if isinstance(link, ChainLink)}

    async def checkpoint(self) -> None:
        if time.monotonic() >= self._checkpoint_due:
            self._checkpoint_due = time.monotonic() + CHECKPOINT_SECONDS
            if (links := await self.read(self._follow_chains)) is not None:
                await self.run(partial(_advance_checkpoint, links))

    def close(self) -> None:
        with suppress(StoreDown):
            for writer in (self._writer, self._blocking_writer):
                if writer.chain:
                    own = {writer.chain.name: writer.chain.end}
                    self._drive(
                        writer.commit(partial(_advance_checkpoint, own), is_last=True), _CLOSING_SECONDS
                    )
                    writer.chain = None
        self._pool.close()
        for head in (self.head, *self._heads.values()):
            head.close()

    def _drive(self, steps: Steps[T], patience: float) -> T:
        try:
            query = next(steps)
            while True:
                query = steps.send(self._pool.query(*query, patience))
        except StopIteration as done:
            return cast(T, done.value)

    def _read(self, work: Callable[[Transaction], T], patience: float) -> T:
        return self._pool.transact(
            BEGIN_READ, lambda session: work(Transaction(Database(session), self.keys, self.head)), patience
        )

    def _settled(self, patience: float) -> int:
        return int(self._pool.query("SELECT settled()", (), patience)[0][0])

    async def _on_reader(self, read: Callable[[], T]) -> T:
        queued_at = time.monotonic()

        def unless_down() -> T:
            failed_at, why = self._outage
            if failed_at > queued_at:  # otherwise each queued caller would wait out its own timeout
                raise StoreDown(why)
            try:
                return read()
            except Unavailable as error:
                self._outage = time.monotonic(), str(error)
                raise

        return await asyncio.get_running_loop().run_in_executor(self._read_threads, unless_down)

    def _head_of(self, chain: str) -> Head:
        if chain not in self._heads:
            self._heads.setdefault(chain, Head(self.head.path.with_suffix(f".{chain}.head"), self.keys))
        return self._heads[chain]

    def _follow_chains(self, tx: Transaction) -> dict[str, ChainLink] | None:
        """Copy every chain's end to this machine's head files. Returns them unless the checkpoint has them all."""
        rows = tx.db.find_all("chains")
        links = {name: end.link for name, end in tx.chains.ends(rows).items()}
        for name, link in links.items():
            with closing(self._head_of(name)) as head:
                head.follow(link)
        known = tx.chains.checkpoint(rows)
        is_behind = known is None or any(
            link.seq > known.get(name, GENESIS).seq for name, link in links.items()
        )
        return links if is_behind else None


def _advance_checkpoint(links: dict[str, ChainLink], tx: Transaction) -> None:
    if tx.chains.checkpoint() is None:
        tx.audit.append([HeadLostRecord(time=time.time(), fault="missing", checkpoint=True)])
    tx.chains.advance_checkpoint(links)


def _command_patience() -> float:
    text = os.environ.get("TOOLREIN_STORE_TIMEOUT", "").strip()
    if text and not (text.isdecimal() and int(text)):
        raise SetupError("TOOLREIN_STORE_TIMEOUT must be a number of seconds, such as 300.")
    return float(text or _COMMAND_SECONDS)


def open_postgres(url: str, state_folder: Path, create: bool) -> PostgresStore:
    """Connect, create or migrate the tables, and check the shared secret."""
    address, keys = DatabaseUrl(url), shared_key()
    head_path = state_folder / f"postgres-{keys.digest('head', address.place).hex()[:16]}.head"
    with ExitStack() as on_failure:
        store = on_failure.enter_context(PostgresStore(address, keys, Head(head_path, keys)))
        try:
            version = store.read_sync(partial(_checked_format, store))
            if version == 0 and not create:
                raise SetupError(f"There is no store in {address.shown}. `toolrein serve` makes one.")
            _start_head(head_path, keys)
            if version < len(schema.MIGRATIONS):
                store.run_alone(lambda tx, _: _migrate(store, tx))
        except StoreDown as error:
            cause = str(error).removeprefix("The store failed: ")
            raise SetupError(f"Cannot open the store {address.shown}: {cause}") from None
        except OSError as error:
            raise SetupError(
                f"Cannot keep the audit log's head in {state_folder}: {error.strerror}."
                " XDG_STATE_HOME names another folder."
            ) from None
        on_failure.pop_all()
    return store


def _checked_format(store: Store, tx: Transaction) -> int:
    if tx.db.execute("SHOW server_encoding").fetchone() != ("UTF8",):
        raise SetupError(f"The database {store.location} must be made with ENCODING 'UTF8'.")
    version = schema.format_of(tx.db, store.location)
    if version and tx.meta.get("key_check") != store.keys.check:
        raise SetupError(
            f"This is not the secret of the store {store.location}."
            " Give every node the same TOOLREIN_SECRET or TOOLREIN_SECRET_FILE."
        )
    return version


def _migrate(store: Store, tx: Transaction) -> None:
    schema.migrate(tx, _checked_format(store, tx), store.head.read())  # another node may have come first
    tx.meta.put("key_check", store.keys.check)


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
