"""Guards and CEL rules on a call's arguments. They read values as text and never act on them."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any

from toolrein.core.conversation import Caller
from toolrein.policy.guards.checks import first_failure
from toolrein.policy.guards.conditions import Undecidable, holds
from toolrein.policy.paths import values_at
from toolrein.policy.tools import AppliedEntry
from toolrein.policy.violations import Violation

__all__ = ["guard_violations"]


def guard_violations(
    entries: Sequence[AppliedEntry],
    tool_name: str,
    arguments: dict[str, Any],
    caller: Caller,
    now: datetime,
    declares: Callable[[str], bool],
) -> Iterator[Violation]:
    """`now` is in the rules' time zone; `declares` says whether the tool's schema has a path."""
    names = {"tool": tool_name, "agent": caller.agent, "user": caller.user, "task": caller.task}
    for applied in entries:
        yield from _from_guards(applied, arguments, declares)
        yield from _from_rules(applied, {"args": arguments, **names}, now)


def _from_guards(
    applied: AppliedEntry, arguments: dict[str, Any], declares: Callable[[str], bool]
) -> Iterator[Violation]:
    for path, guards in applied.entry.args.items():
        if applied.exact and not declares(path):
            # An absent value passes, so a misspelt field would otherwise guard nothing.
            words = f"its rule is wrong: it guards `{path}`, which the tool's schema does not declare"
            yield Violation("guard", words, guards[0].at(), shadow=applied.shadow, final=True)
            continue
        values = values_at(arguments, path)
        for guard in guards:
            if failure := first_failure(guard, values):
                say = guard.say or applied.entry.say
                yield Violation(
                    "guard",
                    say or f"`{path}` {failure.plainly}",
                    guard.at(failure.check),
                    asks=guard.else_ == "ask",
                    shadow=applied.shadow,
                    advice=f"`{path}` {failure.advice}" + (f" ({say})" if say else ""),
                )


def _from_rules(applied: AppliedEntry, variables: dict[str, Any], now: datetime) -> Iterator[Violation]:
    for rule in applied.entry.rules:
        try:
            if not holds(rule.when, variables, now):
                continue
        except Undecidable as error:
            words = "a rule for this tool could not be checked"
            yield Violation(
                "error", words, rule.at("when"), shadow=applied.shadow, advice=f"{words}: {error}"
            )
            continue
        asks = rule.then == "ask"
        say = rule.say or applied.entry.say
        words = say or ("it needs a person's approval" if asks else "a rule does not allow this call")
        advice = say or f"{words}, because this holds: {rule.when}"
        yield Violation("rule", words, rule.at("when"), asks=asks, shadow=applied.shadow, advice=advice)
