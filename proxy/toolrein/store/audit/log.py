"""The audit log: numbered records, each with a MAC over all its columns and the MAC before it.

On SQLite the records are one chain, named "". On PostgreSQL each writer has a chain of its own, so that none
waits for another. There the server numbers the records, and what is signed is a record's position in its chain.
"""

import hashlib
import hmac
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import field

from toolrein.core import jsonio
from toolrein.core.records import Record
from toolrein.store.audit.head import ChainLink, Head, HeadFault
from toolrein.store.connection import CLOCK_SKEW_SECONDS, Database, Row
from toolrein.store.keys import Keys

RECORD_VERSION = 1
_LONGEST_INDEXED = 200
_PAGE_ROWS = 500


class PruneRecord(Record, kw_only=True, tag="prune"):
    """States that every record up to number `through` was removed on purpose."""

    before: float
    through: int
    discarded_evidence: tuple[str, ...] = ()
    unexported: int = 0  # how many of them were past the export cursor
    chains: dict[str, int] = field(default_factory=dict)  # the last position removed of each writer's chain


class HeadLostRecord(Record, kw_only=True, tag="head_lost"):
    """States that the head file was missing or forged, which the next append would otherwise hide."""

    fault: HeadFault
    checkpoint: bool = False  # it was not the head file, but the checkpoint of the writers' chains


class Chain(NamedTuple):
    """A writer's own chain. The `seq` of its links is a position in it."""

    name: str
    end: ChainLink


class AuditRow(NamedTuple):
    """A row as stored. Until its MAC is checked, a column may hold anything."""

    seq: int
    version: int
    time: float
    kind: str
    session: str | None
    agent: str | None
    tool: str | None
    verdict: str | None
    ref: str | None
    previous_mac: str
    mac: str
    body: str
    position: int | None
    chain: str | None  # None on SQLite for a record from before format 3


_INDEXED = ("session", "agent", "tool", "verdict", "ref")
_SIGNED = AuditRow._fields.index("mac")
_COLUMNS = ", ".join(AuditRow._fields)


def indexed(text: str | None) -> str | None:
    """A name as its indexed column holds it: itself, or a digest if it is long or not plain text."""
    if text is None or (len(text) <= _LONGEST_INDEXED and text.isprintable() and not text.startswith("#")):
        return text
    return "#" + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


class AuditLog:
    def __init__(self, db: Database, keys: Keys, head: Head, chain: Chain | None) -> None:
        self._db = db
        self._chain = chain
        self._head = head
        self._signer = hmac.new(keys.derive("audit.chain"), digestmod="sha256")
        self.uncommitted: ChainLink | None = None  # the last link that this transaction added

    def append(self, records: Sequence[Record]) -> None:
        for record in records:
            self.uncommitted = self._insert(record, self.uncommitted or self._end_of_chain())

    def transaction_ended(self, *, committed: bool) -> None:
        link, self.uncommitted = self.uncommitted, None
        if link and committed:
            self._head.follow(link)

    def entries(self) -> Iterator[AuditRow]:
        """Every row in order, read a page at a time, since PostgreSQL sends a query's rows all at once."""
        select, page = f"SELECT {_COLUMNS} FROM audit", f"ORDER BY seq LIMIT {_PAGE_ROWS}"
        rows = self._db.execute(f"{select} {page}").fetchall()
        while rows:
            yield from map(AuditRow._make, rows)
            rows = self._db.execute(f"{select} WHERE seq > ? {page}", (rows[-1][0],)).fetchall()

    def prunes_from(self, seq: int) -> list[AuditRow]:
        rows = self._db.execute(f"SELECT {_COLUMNS} FROM audit WHERE seq >= ? AND kind = 'prune'", (seq,))
        return list(map(AuditRow._make, rows.fetchall()))

    def has_more_than_prunes(self, through: int) -> bool:
        query = "SELECT 1 FROM audit WHERE seq <= ? AND kind <> 'prune' ORDER BY seq LIMIT 1"
        return bool(self._db.execute(query, (through,)).fetchone())

    def count(self, after: int, through: int) -> int:
        query = "SELECT COUNT(*) FROM audit WHERE seq > ? AND seq <= ?"
        return int(self._db.execute(query, (after, through)).fetchone()[0])

    def first_number(self) -> int:
        return int(self._db.execute("SELECT MIN(seq) FROM audit").fetchone()[0] or 0)

    def last_number(self) -> int:
        return int(self._db.execute("SELECT MAX(seq) FROM audit").fetchone()[0] or 0)

    def last_link(self) -> ChainLink | None:
        row = self._db.execute("SELECT seq, mac FROM audit ORDER BY seq DESC LIMIT 1").fetchone()
        return ChainLink(row[0], indexed(str(row[1])) or "") if row else None

    def bodies_after(self, seq: int, limit: int) -> list[tuple[int, str]]:
        return self._db.execute(
            "SELECT seq, body FROM audit WHERE seq > ? ORDER BY seq LIMIT ?", (seq, limit)
        ).fetchall()

    def is_authentic(self, row: AuditRow) -> bool:
        columns: Row = row[:_SIGNED]
        if row.chain or row.position is not None:
            columns = (row.position, *columns[1:], row.chain)
        try:
            return hmac.compare_digest(row.mac, self._mac(columns, row.body.encode(errors="surrogatepass")))
        except (TypeError, AttributeError):  # a column was given a value of another type
            return False

    def last_prunable(self, before: float, now: float) -> int | None:
        """The number of the last record in the log's opening run of records that are older than `before`.

        A record dated in the future does not end that run, or one wrong clock would stop pruning until its date.
        """
        kept = self._db.execute(
            "SELECT seq FROM audit WHERE time + 0 >= ? AND time + 0 <= ? ORDER BY seq LIMIT 1",
            (before, now + CLOCK_SKEW_SECONDS),
        ).fetchone()
        last = self._db.execute(
            "SELECT seq FROM audit WHERE seq < ? AND time + 0 < ? ORDER BY seq DESC LIMIT 1",
            (kept[0] if kept else self.last_number() + 1, before),
        ).fetchone()
        return int(last[0]) if last else None

    def delete_oldest(self, through: int, limit: int) -> int:
        oldest = "SELECT seq FROM audit WHERE seq <= ? ORDER BY seq LIMIT ?"
        count, last = self._db.execute(
            f"SELECT COUNT(*), MAX(seq) FROM ({oldest}) old", (through, limit)
        ).fetchone()
        if count:
            self._db.execute("DELETE FROM audit WHERE seq <= ?", (last,))
        return int(count)

    def _end_of_chain(self) -> ChainLink:
        """The newest link in the table, the head file or memory, so that removed records leave a gap."""
        if self._chain:
            return self._chain.end
        stored, head, ours = self.last_link(), self._head.read(), self._head.last_commit
        end = head if isinstance(head, ChainLink) and head.seq > ours.seq else ours
        if stored and stored.seq > end.seq:
            end = stored
        if not isinstance(head, ChainLink):
            end = self._insert(HeadLostRecord(time=time.time(), fault=head), end)
        return end

    def _insert(self, record: Record, previous: ChainLink) -> ChainLink:
        seq = previous.seq + 1
        columns = (
            seq,
            RECORD_VERSION,
            record.time + 0.0,
            record.__struct_config__.tag,
            *[indexed(getattr(record, name, None)) for name in _INDEXED],
            previous.mac,
        )
        body = jsonio.dumps(record)
        if self._chain:
            mac = self._mac((*columns, self._chain.name), body)
            self._db.put("audit", (None, *columns[1:], mac, body.decode(), seq, self._chain.name))
        else:
            mac = self._mac(columns, body)
            self._db.put("audit", (*columns, mac, body.decode(), None, ""))
        return ChainLink(seq, mac)

    def _mac(self, columns: Row, body: bytes) -> str:
        # ascii() keeps types and boundaries apart, and does not vary with Python's Unicode tables.
        signer = self._signer.copy()
        signer.update(ascii(columns).encode() + body)
        return signer.hexdigest()
