"""Finds audit records by the id of a request, a call or an approval.

An SQL index on random ids would make every commit write more pages. Instead each block of 500 record numbers
gets one row afterwards, with the checksums of its ids. A search reads those rows, which take 4 bytes an id, and
then only the blocks that match and the newest records, which have no row yet.
"""

import asyncio
import struct
import time
import zlib
from collections.abc import Iterator, Set
from functools import partial

from msgspec import Struct
from msgspec.structs import astuple

from toolrein.core import jsonio
from toolrein.core.progress import Progress, no_progress
from toolrein.store.connection import Row
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

BLOCK = 500  # this and the checksums are stored data
_BLOCKS_PER_READ = 1000


class _Ids(Struct):
    request_id: str | None = None
    call_id: str | None = None
    ref: str | None = None
    approval_id: str | None = None


ID_FIELDS = _Ids.__struct_fields__
_read_ids = jsonio.reader_of(_Ids)


def rows_with(store: Store, ids: Set[str]) -> Iterator[Row]:
    """The number, version and body of each record that has one of `ids`, oldest first."""
    for block in _blocks_with(store, set(map(_checksum, ids))):
        for row in store.read_sync(partial(_records, block)):
            if not ids.isdisjoint(_ids_in(row[-1])):
                yield row


async def catch_up(store: Store) -> None:
    """Index the blocks that are full, leaving the store to requests for half of the time."""
    block, end = await store.read(_backlog)
    if block < end:
        end = (await store.settled() + 1) // BLOCK
    while block < end:
        began = time.monotonic()
        await store.run(partial(_write, block, await store.read(partial(_checksums, block))))
        await asyncio.sleep(min(time.monotonic() - began, 0.05))
        block, _ = await store.read(_backlog)  # another process may be at it too


def catch_up_sync(store: Store, progress: Progress = no_progress) -> None:
    first, end = store.read_sync(_backlog)
    if (block := first) < end:
        end = (store.settled_sync() + 1) // BLOCK
    while block < end:
        progress("Indexing ids", block - first, end - first)
        store.run_sync(partial(_write, block, store.read_sync(partial(_checksums, block))))
        block, _ = store.read_sync(_backlog)


def _blocks_with(store: Store, checksums: Set[int]) -> Iterator[int]:
    def indexed_after(tx: Transaction) -> list[Row]:
        query = "SELECT block, checksums FROM audit_ids WHERE block > ? ORDER BY block LIMIT ?"
        return tx.db.execute(query, (block, _BLOCKS_PER_READ)).fetchall()

    block = -1
    while page := store.read_sync(indexed_after):
        for block, packed in page:
            if not checksums.isdisjoint(struct.unpack(f"<{len(packed) // 4}I", packed)):
                yield block
    while (following := store.read_sync(partial(_block_after, block))) is not None:
        yield (block := following)


def _backlog(tx: Transaction) -> tuple[int, int]:
    """The first block to index, and the first that is not full."""
    (last,) = tx.db.execute("SELECT MAX(block) FROM audit_ids").fetchone()
    block, end = _block_after(-1 if last is None else last, tx), (tx.audit.last_number() + 1) // BLOCK
    return end if block is None else block, end


def _block_after(block: int, tx: Transaction) -> int | None:
    """The next one that has a record, since pruning leaves a gap."""
    (seq,) = tx.db.execute("SELECT MIN(seq) FROM audit WHERE seq >= ?", ((block + 1) * BLOCK,)).fetchone()
    return None if seq is None else int(seq) // BLOCK


def _records(block: int, tx: Transaction) -> list[Row]:
    query = "SELECT seq, version, body FROM audit WHERE seq BETWEEN ? AND ? ORDER BY seq"
    return tx.db.execute(query, (block * BLOCK, (block + 1) * BLOCK - 1)).fetchall()


def _checksums(block: int, tx: Transaction) -> bytes:
    ids = {each for _, _, body in _records(block, tx) for each in _ids_in(body) if each}
    return struct.pack(f"<{len(ids)}I", *map(_checksum, ids))


def _write(block: int, checksums: bytes, tx: Transaction) -> None:
    """Rows whose records were pruned go at the same time."""
    tx.db.execute("INSERT INTO audit_ids VALUES (?, ?) ON CONFLICT DO NOTHING", (block, checksums))
    tx.db.execute(f"DELETE FROM audit_ids WHERE block < (SELECT MIN(seq) FROM audit) / {BLOCK}")


def _ids_in(body: str) -> tuple[str | None, ...]:
    """A record that cannot be read has none. `audit verify` names it."""
    return astuple(ids) if (ids := _read_ids(body)) else ()


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))
