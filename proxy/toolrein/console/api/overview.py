"""The status and the overview: traffic over time, budgets and the state of the rules."""

import math
import re
import time
from datetime import datetime
from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException

from toolrein.console.api.approvals import Inbox
from toolrein.console.api.report import COUNTING_SECONDS, Complete, RangeQuery
from toolrein.console.api.switches import Stop, list_stops
from toolrein.console.operations import ApiContext, Backend, Input, Operation
from toolrein.core.amounts import MILLION
from toolrein.policy.limits import Unit, shared_meters
from toolrein.policy.policy import Policy
from toolrein.store import Transaction
from toolrein.store.audit.queries import iso_time
from toolrein.store.totals.figures import DAY, HOUR, MINUTE, Figures, Names, kept_seconds
from toolrein.store.totals.limits import limit_starts
from toolrein.store.totals.queries import totals
from toolrein.store.totals.updating import catch_up

_BARS = {"hour": (60, 60), "day": (48, 1800), "week": (56, 10_800)}  # how many, and the seconds in each
_STEPS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR)
_MOST_BARS = 62
_MOST_REFUSED = 6
_MOST_GAUGES = 24
_WINDOW = re.compile(r" per (second|minute|hour|day|month) for ")


class OverviewQuery(RangeQuery):
    period: Annotated[Literal["hour", "day", "week"], Meta(description="Used without `since`.")] = "hour"


class Traffic(Struct):
    """From `time` on. A held call counts again once it is allowed or denied; a shadow verdict is allowed."""

    time: str
    allowed: int
    denied: int
    held: int
    usd: float
    requests: int
    refused_requests: int
    unpriced_tokens: int


class Refusals(Struct):
    tool: str
    reason: str | None
    rule: str | None
    calls: int


class RequestRefusals(Struct):
    reason: str | None
    rule: str | None
    requests: int


class Gauge(Struct):
    words: str
    agent: str | None
    unit: Unit
    used: float
    maximum: float
    warn_at: float | None
    rule: str | None
    shadow: bool
    since: Annotated[str | None, Meta(description="The start of its window, or when it was added if later.")]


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
    complete: Complete
    points: list[Traffic]
    totals: Traffic
    most_refused: list[Refusals]
    refused_requests: list[RequestRefusals]
    budgets: Annotated[list[Gauge], Meta(description="Limits per agent and for all, the fullest first.")]
    rules: RulesState


class Status(Struct):
    pending: int
    stops: list[Stop]
    mode: str
    rules_valid: bool


def operations(inbox: Inbox, backend: Backend) -> list[Operation]:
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
        bounds = _bounds(query, now)
        complete = await catch_up(backend.store, COUNTING_SECONDS)

        def read(tx: Transaction) -> tuple[list[Figures], list[tuple[Names, Figures]]]:
            bars = [totals(tx, "all", *bar).get((), Figures()) for bar in pairwise(bounds)]
            causes = totals(tx, "refusal", bounds[0], bounds[-1]).items()
            return bars, sorted(causes, key=lambda cause: -cause[1].refused - cause[1].refused_requests)

        bars, causes = await backend.store.read_at_length(read)
        total = Figures()
        for bar in bars:
            total.add(bar)
        calls = [
            Refusals(tool or "", why, rule, of.refused) for (tool, why, rule), of in causes if of.refused
        ]
        requests = [
            RequestRefusals(why, rule, of.refused_requests)
            for (_, why, rule), of in causes
            if of.refused_requests
        ]
        return Overview(
            complete,
            list(map(_traffic, bounds, bars)),
            _traffic(bounds[0], total),
            calls[:_MOST_REFUSED],
            requests[:_MOST_REFUSED],
            await backend.store.read(lambda tx: _gauges(tx, backend, now)),
            _rules_state(backend),
        )

    return [
        Operation("GET", "/api/status", "What needs attention", get_status, Status),
        Operation(
            "GET", "/api/overview", "Traffic, budgets and rules", get_overview, Overview, OverviewQuery
        ),
    ]


def _bounds(query: OverviewQuery, now: float) -> list[float]:
    """Where each bar begins, and where the last one ends."""
    since, until = query.range()
    if since is None:
        bars, step = _BARS[query.period]
        if until is None:
            end = (int(now) // step + 1) * step
            return list(range(end - bars * step, end + 1, step))
        since = max(0, until - bars * step)
    if until is None:
        until = max(since, (now // MINUTE + 1) * MINUTE)
    # Bars meet where stored rows do, so that only the two ends of the range are read from the log.
    least = max((until - since) / _MOST_BARS, MINUTE if since + kept_seconds("all", MINUTE) > now else HOUR)
    step = next((each for each in _STEPS if each >= least), math.ceil(least / DAY) * DAY)
    unit = min(step, HOUR if since + kept_seconds("all", HOUR) > now else DAY)
    return [since, *range(int(since // unit * unit) + step, math.ceil(until), step), until]


def _traffic(start: float, of: Figures) -> Traffic:
    calls = of.allowed, of.refused, of.held
    return Traffic(
        iso_time(start), *calls, of.micro_usd / MILLION, of.requests, of.refused_requests, of.unpriced_tokens
    )


def _window_start(policy: Policy, description: str, now: float) -> float:
    """When the window that a limit's description names began, or 0 if it names none."""
    window = found[1] if (found := _WINDOW.search(description)) else ""
    if window in ("day", "month"):
        today = datetime.fromtimestamp(now, policy.ruleset.zone)
        day = today.day if window == "day" else 1
        return datetime(today.year, today.month, day, tzinfo=today.tzinfo).timestamp()
    return now - {"second": 1, "minute": MINUTE, "hour": HOUR}.get(window, now)


def _gauges(tx: Transaction, backend: Backend, now: float) -> list[Gauge]:
    gauges, policy = [], backend.policy()
    meters = list(shared_meters(policy, now))
    starts = limit_starts(tx, backend.store.keys, (meter for meter, _ in meters))
    for (meter, tools), added in zip(meters, starts, strict=True):
        (cap,) = meter.caps
        # The description is written for the model, so it leaves out names that an admin should see.
        words = cap.description.replace("this agent", f"`{meter.subject}`")
        words = words.replace("tools of this kind", ", ".join(f"`{tool}`" for tool in tools or ()))
        used, maximum = tx.counters.used(meter, now) / MILLION, cap.maximum / MILLION
        since = max(added or 0, _window_start(policy, cap.description, now))
        state = used, maximum, cap.warn_at, cap.rule, cap.shadow, iso_time(since) if since else None
        gauges.append(Gauge(words, meter.subject or None, meter.unit, *state))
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
