"""The counters that a call or a model request is charged to."""

import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from toolrein.core.amounts import MILLION, plain, to_millionths
from toolrein.core.charges import Cap, Charge, Meter
from toolrein.core.conversation import Caller
from toolrein.core.text import digest
from toolrein.policy.paths import values_at
from toolrein.policy.policy import Policy
from toolrein.policy.tools import ToolRules
from toolrein.policy.violations import Violation
from toolrein.rules import globs
from toolrein.rules.schema import Limit
from toolrein.rules.values import LARGEST_AMOUNT, Quota

Unit = Literal["calls", "usd", "tokens", "sum"]

SESSION_LIFE = 30 * 86400  # what we keep about a session is forgotten after this long without use
_METER_BYTES = 500
_NEVER = 10.0**11
_ROLLING = {"second": 1, "minute": 60, "hour": 3600}
_OWNERS = {"session": "this session", "user": "this user", "agent": "this agent", "all": "all agents"}
_DECIMAL_TEXT = re.compile(r"[0-9]{1,20}(\.[0-9]{1,20})?")
_key = lru_cache(maxsize=1024)(digest)


class Claims(NamedTuple):
    charges: list[Charge]
    violations: list[Violation]


def call_claims(
    policy: Policy, caller: Caller, name: str, rules: ToolRules, arguments: dict[str, Any], now: float
) -> Claims:
    charges = [Charge(meter, MILLION) for meter in _rate_meters(policy, name, rules, now)]
    violations = []
    effective = rules.enforced
    for limit in policy.rules.limits:
        if limit.tools is not None and not globs.selects(limit.tools, name, effective.tags):
            continue
        if limit.calls:
            charges.append(Charge(limit_meter(policy, caller, limit, "calls", limit.calls, now), MILLION))
        if limit.usd and effective.cost:
            charges.append(Charge(limit_meter(policy, caller, limit, "usd", limit.usd, now), effective.cost))
        if limit.sum and limit.max:
            amount = _summed(values_at(arguments, limit.sum))
            if amount is None:
                words = f"`{limit.sum}` must be given, as a number that is not negative"
                violations.append(Violation("budget", words, limit.at("sum"), shadow=limit.mode == "shadow"))
            else:
                charges.append(Charge(limit_meter(policy, caller, limit, "sum", limit.max, now), amount))
    return Claims(_merged(charges), violations)


def spend_charges(policy: Policy, caller: Caller, tokens: int, cost: int, now: float) -> list[Charge]:
    """The charges for a model request."""
    charges = []
    for limit in policy.rules.limits:
        if limit.tools is None and limit.usd:
            charges.append(Charge(limit_meter(policy, caller, limit, "usd", limit.usd, now), cost))
        if limit.tokens:
            charges.append(
                Charge(limit_meter(policy, caller, limit, "tokens", limit.tokens, now), tokens * MILLION)
            )
    return _merged(charges)


def shared_meters(policy: Policy, now: float) -> Iterator[tuple[Meter, tuple[str, ...] | None]]:
    for limit in policy.rules.limits:
        agents = {"agent": policy.rules.agent_names(), "all": [""]}.get(limit.per, [])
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
                    yield limit_meter(policy, caller, limit, unit, quota, now), limit.tools


def _summed(values: list[Any]) -> int | None:
    total = Decimal(0)
    for value in values:
        is_number = type(value) in (int, float) and value >= 0
        if not (is_number or (isinstance(value, str) and _DECIMAL_TEXT.fullmatch(value))):
            return None
        total += Decimal(str(min(value, LARGEST_AMOUNT + 1)) if is_number else value)
    return to_millionths(min(total, Decimal(LARGEST_AMOUNT + 1)))


def _rate_meters(policy: Policy, name: str, rules: ToolRules, now: float) -> Iterator[Meter]:
    for applied in rules.entries:
        if rate := applied.entry.rate:
            words = f"{_quota_words('calls', rate)} for this tool"
            cap = Cap(
                rate.millionths, "rate", words, applied.entry.at("rate"), applied.shadow or policy.shadow
            )
            key = _key("rate", applied.scope, applied.subject, name.casefold(), rate.window or "")
            expires = _expiry(policy, rate, applied.scope, now)
            yield Meter(key, "calls", (cap,), expires, True, applied.scope, applied.subject)


def limit_meter(policy: Policy, caller: Caller, limit: Limit, unit: Unit, quota: Quota, now: float) -> Meter:
    subject = _subject(limit.per, caller)
    known_as = id(limit), unit, subject, policy.shadow
    meter = policy.meters.get(known_as) or policy.meters.put(
        known_as, _new_meter(policy, limit, unit, quota, subject), _METER_BYTES + len(subject)
    )
    return replace(meter, expires=_expiry(policy, quota, limit.per, now))


def _subject(scope: str, caller: Caller) -> str:
    subjects = {
        "session": f"{caller.agent}\n{caller.session}",
        "user": caller.user or "",
        "agent": caller.agent,
    }
    return subjects.get(scope, "")


def _new_meter(policy: Policy, limit: Limit, unit: Unit, quota: Quota, subject: str) -> Meter:
    tools = "*" if limit.tools is None else "\n".join(sorted({tool.casefold() for tool in limit.tools}))
    counted = f"sum of {limit.sum}" if unit == "sum" else unit
    words = f"{_quota_words(unit, quota, limit.sum)} for {_OWNERS[limit.per]}"
    if limit.tools is not None:
        words += " on tools of this kind"
    rule = limit.at("max" if unit == "sum" else unit)
    cap = Cap(quota.millionths, "budget", words, rule, limit.mode == "shadow" or policy.shadow, limit.warn_at)
    key = digest("limit", limit.per, subject, tools, counted, quota.window or "")
    return Meter(key, unit, (cap,), 0, bool(quota.window), limit.per, subject)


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


def _expiry(policy: Policy, quota: Quota, scope: str, now: float) -> float:
    if quota.window is None:
        return now + SESSION_LIFE if scope == "session" else _NEVER
    if quota.window in _ROLLING:
        return now + _ROLLING[quota.window]
    zone = policy.ruleset.zone
    return _end_of(quota.window, datetime.fromtimestamp(now, zone).date(), zone)


@lru_cache(maxsize=16)
def _end_of(window: str, today: date, zone: ZoneInfo) -> float:
    first = today + timedelta(1) if window == "day" else (today.replace(day=1) + timedelta(32)).replace(day=1)
    return datetime(first.year, first.month, first.day, tzinfo=zone).timestamp()


def _merged(charges: list[Charge]) -> list[Charge]:
    """Rules that cap the same counter share one charge."""
    if len(charges) < 2:
        return charges
    by_key: dict[str, Charge] = {}
    for charge in charges:
        meter = charge.meter
        if same := by_key.get(meter.key):
            meter = replace(meter, caps=same.meter.caps + meter.caps)
        by_key[meter.key] = Charge(meter, charge.amount)
    return list(by_key.values())
