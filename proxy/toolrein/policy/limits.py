"""The counters that a call or a model request is charged to."""

import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from toolrein.core.amounts import MILLION, plain, to_millionths
from toolrein.core.charges import Cap, Charge, Meter
from toolrein.core.identity import Caller
from toolrein.core.text import digest
from toolrein.policy.paths import values_at
from toolrein.policy.policy import Policy
from toolrein.policy.tools import ToolRules
from toolrein.policy.violations import Violation
from toolrein.rules.schema import Limit
from toolrein.rules.values import LARGEST_AMOUNT, Quota

Unit = Literal["calls", "usd", "tokens", "sum"]

SESSION_LIFE = 30 * 86400  # what we keep about a session is forgotten after this long without use
_METER_BYTES = 500
_NEVER = 10.0**11
_ROLLING = {"second": 1, "minute": 60, "hour": 3600}
_OWNERS = {"session": "this session", "user": "this user", "agent": "this agent", "all": "all agents"}
# A gauge is known by its words, so those of an agent's own limit differ from those of an equal global one.
_OWNERS_IN_AGENT = {
    "session": "this session of this agent",
    "user": "this user of this agent",
    "agent": "this agent alone",
}
_DECIMAL_TEXT = re.compile(r"[0-9]{1,20}(\.[0-9]{1,20})?")
_key = lru_cache(maxsize=1024)(digest)


class Claim(NamedTuple):
    """An amount to be counted. It has no expiry yet: its window starts when it is committed."""

    meter: Meter
    amount: int
    window: str | None


def call_claims(
    policy: Policy, caller: Caller, name: str, rules: ToolRules, arguments: dict[str, Any]
) -> tuple[tuple[Claim, ...], list[Violation]]:
    """What releasing a call would count, and a violation for each `sum` whose amount it does not give."""
    claims = list(_rate_claims(policy, name, rules))
    violations = []
    effective = rules.enforced
    for limit in policy.ruleset.limits_for(caller.agent):
        if limit.tools is not None and not policy.names.selects(limit.tools, name, effective.tags):
            continue
        if limit.calls:
            claims.append(_claim(policy, caller, limit, "calls", limit.calls, MILLION))
        if limit.usd and effective.cost:
            claims.append(_claim(policy, caller, limit, "usd", limit.usd, effective.cost))
        if limit.sum and limit.max:
            amount = _summed(values_at(arguments, limit.sum))
            if amount is None:
                message = f"`{limit.sum}` must be given, as a number that is not negative"
                violations.append(
                    Violation("budget", message, limit.at("sum"), shadow=limit.mode == "shadow")
                )
            else:
                claims.append(_claim(policy, caller, limit, "sum", limit.max, amount))
    return _merged(claims), violations


def spend_claims(policy: Policy, caller: Caller, tokens: int, cost: int) -> tuple[Claim, ...]:
    """What a model request counts against the dollar and token limits."""
    claims = []
    for limit in policy.ruleset.limits_for(caller.agent):
        if limit.tools is None and limit.usd:
            claims.append(_claim(policy, caller, limit, "usd", limit.usd, cost))
        if limit.tokens:
            claims.append(_claim(policy, caller, limit, "tokens", limit.tokens, tokens * MILLION))
    return _merged(claims)


def charges_at(policy: Policy, claims: Iterable[Claim], now: float) -> list[Charge]:
    """The claims as the store counts them, with windows that start at `now`."""
    return [
        Charge(replace(meter, expires=_expiry(policy, window, meter.scope, now)), amount)
        for meter, amount, window in claims
    ]


def shared_meters(policy: Policy, now: float) -> Iterator[tuple[Meter, tuple[str, ...] | None]]:
    """The counters of each agent and of all agents, each with the tools that it covers."""
    for path, limit in policy.rules.every_limit():
        if limit.per not in ("agent", "all"):
            continue
        each_or_all = policy.rules.agent_names() if limit.per == "agent" else [""]
        agents = [str(path[1])] if path[0] == "agents" else each_or_all
        quotas: dict[Unit, Quota | None] = {
            "calls": limit.calls,
            "usd": limit.usd,
            "tokens": limit.tokens,
            "sum": limit.max,
        }
        for agent in agents:
            caller = Caller(agent, "", None, None, policy.rules.defaults.max_risk)
            for unit, quota in quotas.items():
                if quota:
                    [charge] = charges_at(policy, [_claim(policy, caller, limit, unit, quota, 0)], now)
                    yield charge.meter, limit.tools


def _summed(values: list[Any]) -> int | None:
    total = Decimal(0)
    for value in values:
        is_number = type(value) in (int, float) and value >= 0
        if not (is_number or (isinstance(value, str) and _DECIMAL_TEXT.fullmatch(value))):
            return None
        total += Decimal(str(min(value, LARGEST_AMOUNT + 1)) if is_number else value)
    return to_millionths(min(total, Decimal(LARGEST_AMOUNT + 1)))


def _rate_claims(policy: Policy, name: str, rules: ToolRules) -> Iterator[Claim]:
    for applied in rules.entries:
        if rate := applied.entry.rate:
            words = f"{_quota_words('calls', rate)} for this tool"
            cap = Cap(
                rate.millionths, "rate", words, applied.entry.at("rate"), applied.shadow or policy.shadow
            )
            tool = policy.names.key(name).casefold()
            key = _key("rate", applied.scope, applied.subject, tool, rate.window or "")
            yield Claim(
                Meter(key, "calls", (cap,), 0, True, applied.scope, applied.subject), MILLION, rate.window
            )


def _claim(policy: Policy, caller: Caller, limit: Limit, unit: Unit, quota: Quota, amount: int) -> Claim:
    is_own = id(limit) in policy.agent_limit_ids
    scope = "agent" if is_own and limit.per == "all" else limit.per
    subject = _subject(scope, caller)
    if is_own and scope == "user":
        subject = f"{caller.agent}\n{subject}"
    known_as = id(limit), unit, subject, policy.shadow
    meter = policy.meters.get(known_as) or policy.meters.put(
        known_as, _new_meter(policy, limit, unit, quota, scope, subject), _METER_BYTES + len(subject)
    )
    return Claim(meter, amount, quota.window)


def _subject(scope: str, caller: Caller) -> str:
    subjects = {
        "session": f"{caller.agent}\n{caller.session}",
        "user": caller.user or "",
        "agent": caller.agent,
    }
    return subjects.get(scope, "")


def _new_meter(policy: Policy, limit: Limit, unit: Unit, quota: Quota, scope: str, subject: str) -> Meter:
    is_own = id(limit) in policy.agent_limit_ids
    tools = "*" if limit.tools is None else "\n".join(sorted({tool.casefold() for tool in limit.tools}))
    counted = f"sum of {limit.sum}" if unit == "sum" else unit
    words = f"{_quota_words(unit, quota, limit.sum)} for {(_OWNERS_IN_AGENT if is_own else _OWNERS)[scope]}"
    if limit.tools is not None:
        words += " on tools of this kind"
    rule = limit.at("max" if unit == "sum" else unit)
    cap = Cap(quota.millionths, "budget", words, rule, limit.mode == "shadow" or policy.shadow, limit.warn_at)
    key = digest("agent limit" if is_own else "limit", scope, subject, tools, counted, quota.window or "")
    return Meter(key, unit, (cap,), 0, bool(quota.window), scope, subject)


@lru_cache(maxsize=4096)
def _quota_words(unit: Unit, quota: Quota, field: str | None = None) -> str:
    amount = plain(quota.millionths)
    counted = {
        "usd": f"${amount}",
        "sum": f"{amount} in total `{field}`",
        "calls": f"{amount} call{'' if amount == '1' else 's'}",
        "tokens": f"{amount} tokens",
    }[unit]
    return f"{counted} per {quota.window}" if quota.window else counted


def _expiry(policy: Policy, window: str | None, scope: str, now: float) -> float:
    if window is None:
        return now + SESSION_LIFE if scope == "session" else _NEVER
    if window in _ROLLING:
        return now + _ROLLING[window]
    zone = policy.ruleset.zone
    return _end_of(window, datetime.fromtimestamp(now, zone).date(), zone)


@lru_cache(maxsize=16)
def _end_of(window: str, today: date, zone: ZoneInfo) -> float:
    first = today + timedelta(1) if window == "day" else (today.replace(day=1) + timedelta(32)).replace(day=1)
    return datetime(first.year, first.month, first.day, tzinfo=zone).timestamp()


def _merged(claims: list[Claim]) -> tuple[Claim, ...]:
    """Rules that cap the same counter share one claim."""
    by_key: dict[str, Claim] = {}
    for claim in claims:
        if same := by_key.get(claim.meter.key):
            claim = claim._replace(meter=replace(claim.meter, caps=same.meter.caps + claim.meter.caps))
        by_key[claim.meter.key] = claim
    return tuple(by_key.values())
