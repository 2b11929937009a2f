"""What a full counter, or a filling one, means and how it is put into words."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from toolrein.core.charges import BudgetAlert, Charge, Level, Shortfall
from toolrein.policy.violations import Violation, deciding


def worst(shortfalls: Iterable[Shortfall]) -> Shortfall | None:
    """The enforced one that frees up last."""

    def severity(shortfall: Shortfall) -> tuple[bool, bool, float]:
        return not shortfall.cap.shadow, not shortfall.in_flight, shortfall.frees_at or math.inf

    return max(shortfalls, key=severity, default=None)


def violation_for(shortfall: Shortfall, now: float) -> Violation:
    cap = shortfall.cap
    if shortfall.in_flight:
        when = "the rest is reserved by running requests, and frees up as they finish"
    elif shortfall.frees_at is None:
        when = "waiting will not free it up"
    else:
        moment = datetime.fromtimestamp(math.ceil(shortfall.frees_at), UTC)
        when = f"it frees up in {_span(shortfall.frees_at - now)}, at {moment:%Y-%m-%d %H:%M:%S} UTC"
    return Violation(
        cap.reason,
        f"it would pass the limit of {cap.description}; {when}",
        cap.rule,
        shadow=cap.shadow,
        final=cap.reason == "budget",
    )


def spend_violation(
    needed: Sequence[Charge], shortfall: Shortfall | None, is_priced: bool, now: float
) -> Violation | None:
    """Why a model request may not be sent, given the worst shortfall of what its prompt needs."""
    violations = [violation_for(shortfall, now)] if shortfall else []
    if not is_priced:
        message = (
            "a dollar limit applies, and this model has no known price. Add it under `prices` in the rules"
        )
        caps = [cap for charge in needed if charge.meter.unit == "usd" for cap in charge.meter.caps]
        violations += [Violation("budget", message, cap.rule, shadow=cap.shadow) for cap in caps]
    return deciding(violations)


def _span(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return f"{round(seconds / length)} {unit}s"
    whole = max(math.ceil(seconds), 1)
    return f"{whole} second{'' if whole == 1 else 's'}"


def alerts(levels: Iterable[Level]) -> Iterator[BudgetAlert]:
    """The budgets that a charge has just taken past their `warn_at`, or filled."""
    for level in levels:
        for cap in level.meter.caps:
            spent = level.before < cap.maximum <= level.used
            warned = cap.warn_at is not None and level.before < cap.maximum * cap.warn_at <= level.used
            if cap.reason == "budget" and not cap.shadow and (spent or warned):
                state = "is spent" if spent else f"is {level.used / cap.maximum:.0%} used"
                yield BudgetAlert(f"The limit of {cap.description} {state}.", cap.rule, spent)
