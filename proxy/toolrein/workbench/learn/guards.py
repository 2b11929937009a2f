"""Proposes guards from recorded arguments. One is kept only if the real guard passes every recorded call."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pydantic import ValidationError

from toolrein.core import jsonio
from toolrein.core.risk import Risk
from toolrein.policy.guards import first_failure
from toolrein.policy.redaction import Redactor
from toolrein.rules.guards import Guard
from toolrein.workbench.learn.calls import COMMAND_FIELDS, ToolCalls, Values, last_word

ENOUGH_CALLS = 5
HEADROOM = 2
_MOST_CHOICES = 5
MOST_LISTED = 10  # hosts, domains or folders; more suggests that they are open-ended
_MOST_COMMANDS = 30
_LARGEST_BOUND = 10**9
_CHOICE = re.compile(r"[^\W\d][\w-]{0,23}")
_HOST = re.compile(r"https?://([^/?#]+)", re.IGNORECASE)
_DOMAIN = re.compile(r"@([\w-]+(?:\.[\w-]+)+)")
_STATEMENT = re.compile(r"[\s(]*(select|with|show|explain|describe|insert|update|delete)\s", re.IGNORECASE)
# Identifiers and free text: past values do not predict the next, and may be private.
_OPEN_ENDED_FIELDS = frozenset(
    str.split(
        "id ids uuid key pin otp code token number no phone zip account user username name year date time"
        " timestamp port offset page line seed lat lon lng latitude longitude query q text body content"
        " message subject title input branch revision ref pattern"
    )
)
# Numbers that cost something when they grow. Others, such as `head` or `timeout`, are left free.
_STAKES = frozenset(
    str.split(
        "amount total sum price cost fee budget value cents usd dollars credit credits discount percent"
        " quantity qty shares units replicas instances"
    )
)
_WITH_SUBCOMMANDS = frozenset(
    str.split("git npm pnpm yarn pip uv cargo go docker kubectl helm terraform gh aws gcloud make systemctl")
)

_CONFINING = frozenset({"commands", "sql", "hosts", "domains", "under", "matches"})
_RUNS_OTHERS = re.compile(
    r"(?:[\w/]*/)?(?:python[\d.]*|node|deno|bun|perl|ruby|php|\w{0,2}sh|awk|sed|find|xargs|env|sudo|ssh|npx"
    r"|pytest|(?:make|npm|pnpm|yarn|uv|cargo|go|docker|kubectl)(?: (?:run|exec|test))?)"
)

Settings = dict[str, Any]


class ProposedGuard(NamedTuple):
    path: str
    settings: Settings  # empty if the field should have a guard, but none fits its values
    calls: int  # how many calls had a value at this path

    @property
    def confines(self) -> bool:
        return not _CONFINING.isdisjoint(self.settings)

    @property
    def launchers(self) -> list[str]:
        """The allowed programs that can run others."""
        return [each for each in self.settings.get("commands", ()) if _RUNS_OTHERS.fullmatch(each)]


def propose(calls: ToolCalls, risk: Risk, redactor: Redactor) -> Iterator[ProposedGuard]:
    for path in calls.paths:
        values = calls.at(path)
        if not values.calls or values.has_wrong_shape or redactor.find(path):
            continue
        candidates = list(_candidates(path, values, risk))
        # A redacted value cannot be tested, and the real one might fail the guard.
        has_evidence = values.calls >= ENOUGH_CALLS and not values.has_redacted
        for settings in candidates if has_evidence else ():
            if not redactor.find(f"{path} {jsonio.dump_text(settings)}") and passes(settings, values):
                yield ProposedGuard(path, settings, values.calls)
                break
        else:
            if last_word(path) in COMMAND_FIELDS or any(_CONFINING & each.keys() for each in candidates):
                yield ProposedGuard(path, {}, values.calls)


def with_headroom(peak: float) -> int:
    """The first of 1, 2, 5, 10, 20, 50 and so on that leaves room above `peak`."""
    wanted = max(peak * HEADROOM, 1)
    scale: int = 10 ** math.floor(math.log10(wanted))
    return next(step * scale for step in (1, 2, 5, 10) if step * scale >= wanted)


def passes(settings: Settings, values: Iterable[Any]) -> bool:
    try:
        return first_failure(Guard.model_validate(settings), values) is None
    except ValidationError:
        return False


def _few(names: Iterable[str]) -> list[str]:
    """The different names, sorted. It stops at one more than can be listed."""
    found: set[str] = set()
    for name in names:
        found.add(name.lower())
        if len(found) > MOST_LISTED:
            break
    return sorted(found)


def _candidates(path: str, values: Values, risk: Risk) -> Iterator[Settings]:
    """Guard settings that might fit these values, the strictest first."""
    word = last_word(path)
    if word in COMMAND_FIELDS and (commands := _commands(values)):
        yield {"commands": commands}
    if all(type(value) in (int, float) and abs(value) < _LARGEST_BOUND for value in values):
        least, most = min(values), max(values)
        if risk > Risk.LOW and word in _STAKES:
            yield {"min": -with_headroom(-least) if least < 0 else 0, "max": with_headroom(most)}
    if not all(isinstance(value, str) for value in values):
        return
    if all(map(_STATEMENT.match, values)):
        yield {"sql": "read_only"}
        verbs = _few(found[1] for found in map(_STATEMENT.match, values) if found)
        writes = [each for each in verbs if each in ("insert", "update", "delete")]
        yield {"sql": {"allow": ["read_only", *writes]}}
    if hosts := _few(found[1] for found in map(_HOST.match, values) if found):
        yield {"hosts": hosts if len(hosts) <= MOST_LISTED else ["public"]}
    domains = _few(domain for value in values for domain in _DOMAIN.findall(value))
    if 0 < len(domains) <= MOST_LISTED:
        yield {"domains": domains}
    repeats = values.calls >= max(2 * ENOUGH_CALLS, 4 * len(values)) and len(values) <= _MOST_CHOICES
    if repeats and risk > Risk.LOW and word not in _OPEN_ENDED_FIELDS and all(map(_CHOICE.fullmatch, values)):
        yield {"one_of": sorted(values)}


def _commands(values: Values) -> list[str]:
    from toolrein.rules.guards.shell import ScriptRefused, commands_in  # loads tree-sitter

    prefixes = set()
    for value in values:
        is_argv = isinstance(value, list) and bool(value) and all(isinstance(word, str) for word in value)
        if is_argv and len(value) == 3 and re.fullmatch(r"\S*sh -\w*c\w*", " ".join(value[:2])):
            value, is_argv = value[2], False
        if not is_argv and not isinstance(value, str):
            return []
        try:
            commands = [value] if is_argv else commands_in(value)
        except ScriptRefused:
            return []
        for program, *rest in filter(None, commands):
            narrows = program in _WITH_SUBCOMMANDS and rest and re.fullmatch(r"[a-z-]{1,20}", rest[0] or "")
            prefixes.add(f"{program} {rest[0]}" if narrows else program or "")
        if len(prefixes) > _MOST_COMMANDS:
            return []
    return sorted(prefixes)
