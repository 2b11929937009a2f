"""Commits batches to PostgreSQL one after another, each onto the writer's own chain of the audit log."""

import itertools
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

import msgspec

from toolrein.core.cache import Cache
from toolrein.core.errors import StoreDown
from toolrein.store.audit.head import GENESIS, ChainLink, Head
from toolrein.store.audit.log import Chain
from toolrein.store.connection import CLOCK_SKEW_SECONDS, Row
from toolrein.store.keys import Keys
from toolrein.store.postgres.batch import Answers, Batch, Lookup, Unanswered
from toolrein.store.postgres.counters import BatchCounters, Filled, Learned, Reserved
from toolrein.store.tables.chains import ChainEnd, ChainTable
from toolrein.store.transaction import Transaction

T = TypeVar("T")
Steps = Generator[tuple[str, Sequence[Any]], list[Row], T]  # yields queries, and is sent their answers

CONFLICT_SECONDS = 10.0
_IDLE_SECONDS = 2 * CLOCK_SKEW_SECONDS  # after this long, another writer may take a chain over
_ROW_BYTES = 200
_FREES_AT = (
    "SELECT frees_at(decode(asked->>0, 'base64'), (asked->>2)::float8, (asked->>1)::numeric)"
    " FROM jsonb_array_elements(?) WITH ORDINALITY AS sent (asked, place) ORDER BY place"
)


class Writer:
    """It does no I/O with the server itself, so that the event loop and a blocking caller can both drive it."""

    def __init__(self, keys: Keys, head_of: Callable[[str], Head]) -> None:
        self._keys = keys
        self._head_of = head_of
        self._rows: Cache[Lookup, Sequence[Row]] = Cache(32 * 2**20)
        self._levels: Cache[bytes, Filled] = Cache(4 * 2**20)
        self._reservations: Cache[str, Reserved] = Cache(16 * 2**20)
        self.chain: Chain | None = None
        self._chain_rows: list[Row] = []  # its row in `chains`, as this writer last saw it

    def commit(self, work: Callable[[Transaction], T], *, is_last: bool = False) -> Steps[T]:
        """Run `work` until the server agrees with what it read. `is_last` gives the chain up for others to use.

        An error from `work` is checked with the server too, since it may have come of a wrong guess.
        """
        rows: dict[Lookup, Sequence[Row]] = {}  # from the server, and safe from the cache's limits
        answers: Answers = {}
        learned = Learned()

        def guess(lookup: Lookup) -> Sequence[Row]:
            return rows[lookup] if lookup in rows else self._rows.get(lookup) or []

        deadline = time.monotonic() + CONFLICT_SECONDS
        while time.monotonic() < deadline:
            if self.chain is None:
                self._choose_chain((yield "SELECT name, sealed FROM chains", ()))
            assert self.chain is not None
            name, head = self.chain.name, self._head_of(self.chain.name)
            rows[own := Lookup("chains", "name", name)] = self._chain_rows
            batch = Batch(guess, answers)
            counters = BatchCounters(batch, self._keys, learned, self._levels, self._reservations)
            tx, failure = Transaction(batch, self._keys, head, self.chain, counters), None
            try:
                result = work(tx)
            except Unanswered as query:
                answers[query.key] = yield query.sql, query.parameters
                continue
            except Exception as error:
                failure = error
                batch.drop_writes()
                counters.drop_writes()
            if counters.questions:
                asked = [(*question, now) for question, now in counters.questions.items()]
                times = yield _FREES_AT, (msgspec.json.encode(asked).decode(),)
                learned.frees_at.update(zip(counters.questions, (each for (each,) in times), strict=True))
                continue
            end, sent = tx.audit.uncommitted or self.chain.end, None
            if batch.has_writes or counters.has_writes:
                batch.find("chains", "name", [name])  # so that no two writers add to one chain
                sent = [tx.chains.put_end(name, ChainEnd(end, 0 if is_last else time.time()))]
            message = msgspec.json.encode(batch.message() | counters.message()).decode()
            [(answer,)] = yield "SELECT commit_batch(?)::text", (message,)
            is_applied, stale, found = msgspec.json.decode(answer)
            true_rows, true_levels = batch.true_rows(stale), counters.true_levels(found)
            # The chain's row is the batch's own if it was sent again after its first answer was lost.
            if is_applied or (sent and true_rows.get(own) == sent):
                if failure:
                    raise failure
                self._learn(dict(batch.committed_rows()), dict(counters.committed(true_levels)))
                if sent:
                    self.chain, self._chain_rows = Chain(name, end), sent
                    if not is_applied:
                        # Its wait for a synchronous standby may have been cut short. A later commit waits for both.
                        yield "UPDATE chains SET sealed = sealed WHERE name = ? RETURNING 1", (name,)
                    tx.audit.transaction_ended(committed=True)
                return result
            if own in true_rows:
                self.chain = None
            rows.update(true_rows)
            learned.levels.update(true_levels)
            self._learn(true_rows, true_levels)
        raise StoreDown(
            f"Other nodes kept changing what a write depends on for {CONFLICT_SECONDS:g} seconds."
        )

    def _learn(self, rows: dict[Lookup, Sequence[Row]], levels: dict[bytes, Filled]) -> None:
        for lookup, found in rows.items():
            self._rows.pop(lookup)
            if found:
                sizes = [len(value) for row in found for value in row if isinstance(value, bytes | str)]
                self._rows.put(lookup, found, sum(sizes) + _ROW_BYTES * len(found))
        for counter, level in levels.items():
            self._levels.pop(counter)
            self._levels.put(counter, level, 0)

    def _choose_chain(self, rows: list[Row]) -> None:
        """Take the first chain that is not in use. It goes on from the furthest link that anyone has seen of it,
        so that removed records leave a gap.
        """
        table = ChainTable(Batch(lambda _: [], {}), self._keys)
        ends, now = table.ends(rows), time.time()
        in_use = {name for name, end in ends.items() if abs(now - end.written) < _IDLE_SECONDS}
        name = next(name for name in map(str, itertools.count(1)) if name not in in_use)
        links = [
            self._head_of(name).read(),
            (table.checkpoint(rows) or {}).get(name),
            ends[name].link if name in ends else GENESIS,
        ]
        end = max((each for each in links if isinstance(each, ChainLink)), key=lambda link: link.seq)
        self.chain, self._chain_rows = Chain(name, end), [row for row in rows if row[0] == name]
