"""Runs one guard's checks on the values that its path reaches."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from toolrein.core.text import clip
from toolrein.policy.paths import ABSENT, WRONG_SHAPE
from toolrein.rules.guards import Guard
from toolrein.rules.guards.scalars import as_json

_LONGEST_QUOTE = 120
_LONGEST_ADVICE = 600
_SURROGATE = re.compile("[\ud800-\udfff]")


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
            if check.takes == "text" and (not isinstance(value, str) or _SURROGATE.search(value)):
                problem = "holds half of a \\u escape pair" if isinstance(value, str) else "must be text"
            else:
                problem = (
                    check.run(value, setting, *([arguments or {}] if check.needs_arguments else [])) or ""
                )
            if problem:
                advice = f"{clip(problem, _LONGEST_ADVICE)}; you sent {clip(as_json(value), _LONGEST_QUOTE)}"
                return FailedCheck(
                    check.key, check.summary, advice.encode(errors="backslashreplace").decode()
                )
    return None
