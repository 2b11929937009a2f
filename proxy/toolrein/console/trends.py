"""Traffic minute by minute, rolled up in memory. Each audit record is read once, and only when charts are open."""

import asyncio
import math
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial

from toolrein.store import Store
from toolrein.store.audit import queries

KEPT_SECONDS = 8 * 86_400
_WORK_SECONDS = 0.3  # for one request; a page that is told there is more asks again
_REFUSALS_A_MINUTE = 50  # distinct kinds kept, since a model can invent any number of tool names

RefusalKind = tuple[str, str | None, str | None]  # tool, reason, rule


@dataclass(slots=True)
class Tally:
    allowed: int = 0
    denied: int = 0
    held: int = 0
    micro_usd: int = 0
    refusals: Counter[RefusalKind] = field(default_factory=Counter)

    def count(self, record: queries.ChartRecord) -> None:
        self.micro_usd += record.cost_micro_usd or 0
        if record.kind != "verdict":
            return
        if record.verdict == "allowed" or record.shadow:
            self.allowed += 1
        elif record.verdict == "pending":
            self.held += 1
        else:
            self.denied += 1
            kind = (record.tool or "", record.reason, record.rule)
            if kind in self.refusals or len(self.refusals) < _REFUSALS_A_MINUTE:
                self.refusals[kind] += 1

    def add(self, other: "Tally") -> None:
        self.allowed += other.allowed
        self.denied += other.denied
        self.held += other.held
        self.micro_usd += other.micro_usd
        if other.refusals:
            self.refusals.update(other.refusals)


class Trends:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._minutes: defaultdict[int, Tally] = defaultdict(Tally)
        self._after = self._through = 0  # the records between these are counted
        self._counted_back_to = math.inf  # the newest time in the oldest batch counted
        self._reading = asyncio.Lock()

    async def catch_up(self, since: float) -> bool:
        """Read forward to the log's end, then back to `since`. False if that will take another call."""
        async with self._reading:
            first, last = await self._store.read(queries.extent)
            if self._through <= first:
                self._after = self._through = last
                self._counted_back_to = math.inf
            deadline = time.monotonic() + _WORK_SECONDS
            while self._through < last or (self._after > first and self._counted_back_to >= since):
                if time.monotonic() > deadline:
                    return False
                if self._through < last:
                    through = min(self._through + queries.SCAN_ROWS, last)
                    await self._count(self._through, through)
                    self._through = through
                else:
                    after = max(self._after - queries.SCAN_ROWS, first)
                    records = await self._count(after, self._after)
                    self._after = after
                    self._counted_back_to = max(
                        (record.time for record in records), default=self._counted_back_to
                    )
                await asyncio.sleep(0)
            for minute in [each for each in self._minutes if each * 60 < time.time() - KEPT_SECONDS]:
                del self._minutes[minute]
            return True

    async def bars(self, starts: range) -> list[Tally]:
        """A tally for each step of `starts`, which are whole minutes."""
        tallies = []
        for start in starts:
            tally = Tally()
            for minute in range(start // 60, (start + starts.step) // 60):
                if minute in self._minutes:
                    tally.add(self._minutes[minute])
            tallies.append(tally)
            await asyncio.sleep(0)
        return tallies

    async def _count(self, after: int, through: int) -> list[queries.ChartRecord]:
        records = await self._store.read(partial(queries.chart_records, after=after, through=through))
        oldest = time.time() - KEPT_SECONDS
        for record in records:
            if record.time >= oldest:
                self._minutes[int(record.time // 60)].count(record)
        return records
