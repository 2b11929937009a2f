"""Traffic minute by minute, rolled up in memory. Each audit record is read once, and only when charts are open."""

import asyncio
import math
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial

from toolrein.store import Store
from toolrein.store.audit import activity

KEPT_SECONDS = 8 * 86_400
_WORK_SECONDS = 0.3  # for one request; a page that is told there is more asks again
_REFUSALS_A_MINUTE = 50  # kinds of them: a model makes up the names

RefusalKind = tuple[str, str | None, str | None]  # tool, reason, rule


@dataclass(slots=True)
class Tally:
    allowed: int = 0
    denied: int = 0
    held: int = 0
    micro_usd: int = 0
    refusals: Counter[RefusalKind] = field(default_factory=Counter)

    def count(self, fact: activity.Fact) -> None:
        self.micro_usd += fact.cost_micro_usd or 0
        if fact.kind != "verdict":
            return
        if fact.verdict == "allowed" or fact.shadow:
            self.allowed += 1
        elif fact.verdict == "pending":
            self.held += 1
        else:
            self.denied += 1
            kind = (fact.tool or "", fact.reason, fact.rule)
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
        self._reaches = math.inf  # the newest time in the oldest slice counted
        self._reading = asyncio.Lock()

    async def catch_up(self, since: float) -> bool:
        """Read forward to the log's end, then back to `since`. False if that will take another call."""
        async with self._reading:
            first, last = await self._store.read(activity.extent)
            if self._through <= first:
                self._after = self._through = last
                self._reaches = math.inf
            deadline = time.monotonic() + _WORK_SECONDS
            while self._through < last or (self._after > first and self._reaches >= since):
                if time.monotonic() > deadline:
                    return False
                if self._through < last:
                    through = min(self._through + activity.SLICE_ROWS, last)
                    await self._count(self._through, through)
                    self._through = through
                else:
                    after = max(self._after - activity.SLICE_ROWS, first)
                    facts = await self._count(after, self._after)
                    self._after = after
                    self._reaches = max((fact.time for fact in facts), default=self._reaches)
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

    async def _count(self, after: int, through: int) -> list[activity.Fact]:
        facts = await self._store.read(partial(activity.facts, after=after, through=through))
        oldest = time.time() - KEPT_SECONDS
        for fact in facts:
            if fact.time >= oldest:
                self._minutes[int(fact.time // 60)].count(fact)
        return facts
