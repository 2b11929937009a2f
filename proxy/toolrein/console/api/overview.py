import time
from typing import Annotated, Literal

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException

from toolrein.console.api.approvals import Inbox
from toolrein.console.api.switches import Stop, list_stops
from toolrein.console.backend import Backend
from toolrein.console.operations import ApiContext, Input, Operation
from toolrein.console.trends import Tally, Trends
from toolrein.core.amounts import MILLION
from toolrein.policy.limits import Unit, shared_meters
from toolrein.policy.policy import Policy
from toolrein.store import Transaction
from toolrein.store.audit.queries import iso_time

_BARS = {"hour": (60, 60), "day": (48, 1800), "week": (56, 10_800)}  # how many, and the seconds in each
_MOST_REFUSED = 6
_MOST_GAUGES = 24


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


def operations(inbox: Inbox, trends: Trends) -> list[Operation]:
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
    return Traffic(iso_time(start), tally.allowed, tally.denied, tally.held, tally.micro_usd / MILLION)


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
