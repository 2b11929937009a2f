"""Applies guards and CEL conditions to a call's arguments. Values are only read, never run or fetched."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from toolrein.core.identity import Caller
from toolrein.core.text import clip
from toolrein.policy.paths import ABSENT, WRONG_SHAPE, values_at
from toolrein.policy.tools import AppliedEntry
from toolrein.policy.violations import Violation
from toolrein.rules.conditions import ConditionError, holds
from toolrein.rules.fields import fields_in
from toolrein.rules.guards import Guard
from toolrein.rules.guards.check import Check
from toolrein.rules.guards.scalars import as_json
from toolrein.rules.mcp_names import NO_SERVERS, McpNames

_LONGEST_QUOTE = 120
_LONGEST_ADVICE = 600
_LONGEST_SCOPE = 300
_MOST_SCOPES = 20
_SURROGATE = re.compile("[\ud800-\udfff]")


def guard_violations(
    entries: Sequence[AppliedEntry],
    tool_name: str,
    arguments: dict[str, Any],
    caller: Caller,
    now: datetime,
    declares: Callable[[str], bool],
    spellings: McpNames = NO_SERVERS,
) -> Iterator[Violation]:
    """Every failed guard and condition. `now` is in the rules' zone; `declares` finds a path in the schema."""
    for applied in entries:
        if applied.entry.args:
            yield from _from_guards(applied, spellings.canonical(tool_name), arguments, declares)
        if applied.entry.rules:
            variables = {
                "args": arguments,
                "tool": tool_name,
                "agent": caller.agent,
                "user": caller.user,
                "task": caller.task,
                "verified": caller.user_verified,
                "groups": list(caller.groups),
            }
            yield from _from_rules(applied, variables, now)


def _from_guards(
    applied: AppliedEntry, tool_name: str, arguments: dict[str, Any], declares: Callable[[str], bool]
) -> Iterator[Violation]:
    for path, guards in applied.entry.args.items():
        if applied.exact and not declares(path):
            # An absent value passes, so a misspelt field would otherwise guard nothing.
            message = f"its rule is wrong: it guards `{path}`, which the tool's schema does not declare"
            yield Violation("guard", message, guards[0].at(), shadow=applied.shadow, final=True)
            continue
        values = values_at(arguments, path)
        for guard in guards:
            if failure := first_failure(guard, values, arguments):
                say = guard.say or applied.entry.say
                yield Violation(
                    "guard",
                    say or f"`{path}` {failure.summary}",
                    guard.at(failure.key),
                    asks=guard.else_ == "ask",
                    shadow=applied.shadow,
                    advice=f"`{path}` {failure.advice}" + (f" ({say})" if say else ""),
                    scopes=_scopes(guard, tool_name, path, values, arguments) if guard.else_ == "ask" else (),
                )


def _scopes(guard: Guard, tool_name: str, path: str, values: list[Any], arguments: Any) -> tuple[str, ...]:
    """What a session grant would cover: for each check that each value fails, the values that are like it."""
    scopes = []
    for value in values:
        if value is ABSENT or value is WRONG_SHAPE:
            if first_failure(guard, [value]):
                return ()
            continue
        for check, setting in guard.settings:
            if _problem(check, setting, value, arguments):
                alike = check.scopes(value, setting) if check.scopes and isinstance(value, str) else None
                scopes += [
                    f"`{path}` of `{tool_name}` {each}" for each in alike or [f"being {as_json(value)}"]
                ]
    is_readable = len(scopes) <= _MOST_SCOPES and all(len(each) <= _LONGEST_SCOPE for each in scopes)
    return tuple(dict.fromkeys(scopes)) if is_readable else ()


def _scopes_of_condition(when: str, say: str | None, variables: dict[str, Any]) -> tuple[str, ...]:
    """A session grant covers the same values in the fields that the condition reads."""
    read = {field: values_at(variables["args"], field) for field in fields_in(when)}
    given = [
        f"`{field}` being {as_json(value)}"
        for field, values in sorted(read.items())
        for value in values
        if value is not ABSENT and value is not WRONG_SHAPE
    ]
    reason = say.rstrip(".") if say and given else " ".join(when.split())
    scope = f"calls to `{variables['tool']}` ({reason})" + (f" with {' and '.join(given)}" if given else "")
    return (scope,) if len(scope) <= 2 * _LONGEST_SCOPE else ()


def _from_rules(applied: AppliedEntry, variables: dict[str, Any], now: datetime) -> Iterator[Violation]:
    for rule in applied.entry.rules:
        try:
            if not holds(rule.when, variables, now):
                continue
        except ConditionError as error:
            message = "a rule for this tool could not be checked"
            advice = f"{message}: {error}"
            yield Violation("error", message, rule.at("when"), shadow=applied.shadow, advice=advice)
            continue
        asks = rule.then == "ask"
        say = rule.say or applied.entry.say
        message = say or ("it needs a person's approval" if asks else "a rule does not allow this call")
        advice = say or f"{message}, because this holds: {rule.when}"
        scopes = _scopes_of_condition(rule.when, say, variables) if asks else ()
        yield Violation("rule", message, rule.at("when"), asks, applied.shadow, advice, scopes=scopes)


class FailedCheck(NamedTuple):
    key: str
    summary: str  # for end users: quotes neither the value nor the setting
    advice: str  # for the model


def first_failure(guard: Guard, values: Iterable[Any], arguments: Any = None) -> FailedCheck | None:
    """The first check that a value fails. `arguments` are those of the whole call, where there is one."""
    for value in values:
        if value is WRONG_SHAPE:
            advice = "has the wrong shape: send a list where the path has [] and an object before each dot"
            return FailedCheck("", "has the wrong shape", advice)
        if value is ABSENT:
            if guard.required:
                return FailedCheck("required", "is missing", "is required and may not be null")
            continue
        for check, setting in guard.settings:
            if problem := _problem(check, setting, value, arguments):
                advice = f"{clip(problem, _LONGEST_ADVICE)}; you sent {clip(as_json(value), _LONGEST_QUOTE)}"
                encodable = advice.encode(errors="backslashreplace").decode()
                return FailedCheck(check.key, check.summary, encodable)
    return None


def _problem(check: Check, setting: Any, value: Any, arguments: Any) -> str | None:
    if check.takes == "text" and (not isinstance(value, str) or _SURROGATE.search(value)):
        return "holds half of a \\u escape pair" if isinstance(value, str) else "must be text"
    return check.run(value, setting, *([arguments or {}] if check.needs_arguments else []))
