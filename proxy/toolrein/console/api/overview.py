"""The status and the overview: traffic over time, budgets and the state of the rules."""

import asyncio
import math
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException

from toolrein.console.api.approvals import Inbox
from toolrein.console.api.switches import Stop, list_stops
from toolrein.console.operations import ApiContext, Backend, Input, Operation
from toolrein.core.amounts import MILLION
from toolrein.policy.limits import Unit, shared_meters
from toolrein.policy.policy import Policy
from toolrein.store import Store, Transaction
from toolrein.store.audit import queries

KEPT_SECONDS = 8 * 86_400
_WORK_SECONDS = 0.3  # for one request; a page that is told there is more asks again
_REFUSALS_A_MINUTE = 50  # distinct kinds kept, since a model can invent any number of tool names

RefusalKind = tuple[str, str | None, str | None]  # tool, reason, rule
_BARS = {"hour": (60, 60), "day": (48, 1800), "week": (56, 10_800)}  # how many, and the seconds in each
_MOST_REFUSED = 6
_MOST_GAUGES = 24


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
    """Traffic minute by minute, in memory. Each audit record is read once, and only when charts are open."""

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


class OverviewQuery(Input):
    period: Literal["hour", "day", "week"] = "hour"


class Traffic(Struct):
    """From `time` on. A held call counts again once it is allowed or denied; a shadow verdict is allowed."""

    time: str
    allowed: int
    denied: int
    held: int
    usd: float


class Refusals(Struct):
    tool: str
    reason: str | None
    rule: str | None
    calls: int


class Gauge(Struct):
    words: str
    agent: str | None
    unit: Unit
    used: float
    maximum: float
    warn_at: float | None
    rule: str | None
    shadow: bool


class RulesState(Struct):
    version: str
    mode: str
    files: list[str]
    tools: int
    tasks: int
    agents: int
    warnings: list[str]
    error: str | None


class Overview(Struct):
    complete: Annotated[bool, Meta(description="False while the log is still being read: ask again.")]
    points: list[Traffic]
    totals: Traffic
    most_refused: list[Refusals]
    budgets: Annotated[list[Gauge], Meta(description="Limits per agent and for all, the fullest first.")]
    rules: RulesState


class Status(Struct):
    pending: int
    stops: list[Stop]
    mode: str
    rules_valid: bool


def operations(inbox: Inbox, backend: Backend) -> list[Operation]:
    trends = Trends(backend.store)

    async def get_status(context: ApiContext, query: Input) -> Status:
        pending = await inbox.pending_ids(context.visitor.person)
        stops = (await list_stops(context, query)).stops
        return Status(
            len(pending), stops, context.backend.policy().rules.mode, not context.backend.rules_error()
        )

    async def get_overview(context: ApiContext, query: OverviewQuery) -> Overview:
        if context.visitor.person.for_users is not None:
            raise HTTPException(403, "The overview covers all users, and this token is for some of them.")
        backend, now = context.backend, time.time()
        bars, step = _BARS[query.period]
        end = (int(now) // step + 1) * step
        starts = range(end - bars * step, end, step)
        complete = await trends.catch_up(starts[0])
        tallies, total = await trends.bars(starts), Tally()
        for tally in tallies:
            total.add(tally)
        return Overview(
            complete,
            list(map(_traffic, starts, tallies)),
            _traffic(starts[0], total),
            [Refusals(*kind, calls) for kind, calls in total.refusals.most_common(_MOST_REFUSED)],
            await backend.store.read(lambda tx: _gauges(tx, backend.policy(), now)),
            _rules_state(backend),
        )

    return [
        Operation("GET", "/api/status", "What needs attention", get_status, Status),
        Operation(
            "GET", "/api/overview", "Traffic, budgets and rules", get_overview, Overview, OverviewQuery
        ),
    ]


def _traffic(start: int, tally: Tally) -> Traffic:
    return Traffic(
        queries.iso_time(start), tally.allowed, tally.denied, tally.held, tally.micro_usd / MILLION
    )


def _gauges(tx: Transaction, policy: Policy, now: float) -> list[Gauge]:
    gauges = []
    for meter, tools in shared_meters(policy, now):
        (cap,) = meter.caps
        # The description is written for the model, so it leaves out names that an admin should see.
        words = cap.description.replace("this agent", f"`{meter.subject}`")
        words = words.replace("tools of this kind", ", ".join(f"`{tool}`" for tool in tools or ()))
        used, maximum = tx.counters.used(meter, now) / MILLION, cap.maximum / MILLION
        gauges.append(
            Gauge(words, meter.subject or None, meter.unit, used, maximum, cap.warn_at, cap.rule, cap.shadow)
        )
    gauges.sort(key=lambda gauge: gauge.used / gauge.maximum if gauge.maximum else 1, reverse=True)
    return gauges[:_MOST_GAUGES]


def _rules_state(backend: Backend) -> RulesState:
    ruleset = backend.policy().ruleset
    rules = ruleset.rules
    return RulesState(
        version=ruleset.version,
        mode=rules.mode,
        files=list(ruleset.files),
        tools=len(rules.tools),
        tasks=len(rules.tasks),
        agents=len(rules.agents or ()),
        warnings=[str(warning) for warning in ruleset.warnings],
        error=backend.rules_error(),
    )
