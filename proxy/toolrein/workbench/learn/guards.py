"""Proposes guards from recorded arguments. One is kept only if the real guard passes every recorded call."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from toolrein.core import jsonio
from toolrein.core.risk import Risk
from toolrein.policy.guards import first_failure
from toolrein.policy.paths import ABSENT, WRONG_SHAPE, values_at
from toolrein.policy.redaction import Redactor
from toolrein.relevance.words import spaced
from toolrein.rules.guards import Guard
from toolrein.workbench.recorded import is_redacted

ENOUGH_CALLS = 5
HEADROOM = 2
_MOST_CHOICES = 5
MOST_LISTED = 10  # hosts, domains or folders; more suggests that they are open-ended
_MOST_COMMANDS = 30
DEEPEST_PATH = 4
_LARGEST_BOUND = 10**9
KEY = re.compile(r"[\w-]{1,64}")
_CHOICE = re.compile(r"[^\W\d][\w-]{0,23}")
_HOST = re.compile(r"https?://([^/?#]+)", re.IGNORECASE)
_DOMAIN = re.compile(r"@([\w-]+(?:\.[\w-]+)+)")
_STATEMENT = re.compile(r"[\s(]*(select|with|show|explain|describe|insert|update|delete)\s", re.IGNORECASE)
_COMMAND_FIELDS = frozenset({"command", "commands", "cmd", "argv", "script"})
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


def propose(calls: Sequence[dict[str, Any]], risk: Risk, redactor: Redactor) -> Iterator[ProposedGuard]:
    for path in dict.fromkeys(path for arguments in calls for path in paths_in(arguments)):
        by_call = [values_at(arguments, path) for arguments in calls]
        seen_in = sum(any(value is not ABSENT for value in values) for values in by_call)
        values = [value for values in by_call for value in values if value is not ABSENT]
        if not seen_in or any(value is WRONG_SHAPE for value in values) or redactor.find(path):
            continue
        distinct = {jsonio.dump_text(value): value for value in values}
        candidates = list(_candidates(path, list(distinct.values()), seen_in, risk))
        # A redacted value cannot be tested, and the real one might fail the guard.
        has_evidence = seen_in >= ENOUGH_CALLS and not any(map(is_redacted, distinct))
        for settings in candidates if has_evidence else ():
            if not redactor.find(f"{path} {jsonio.dump_text(settings)}") and passes(
                settings, distinct.values()
            ):
                yield ProposedGuard(path, settings, seen_in)
                break
        else:
            if _last_word(path) in _COMMAND_FIELDS or any(_CONFINING & each.keys() for each in candidates):
                yield ProposedGuard(path, {}, seen_in)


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


def paths_in(value: Any, path: str = "", depth: int = 0) -> Iterator[str]:
    if depth > DEEPEST_PATH:
        return
    if isinstance(value, dict):
        for key, child in value.items():
            if KEY.fullmatch(key):
                yield from paths_in(child, f"{path}.{key}" if path else key, depth + 1)
    elif isinstance(value, list) and _last_word(path) not in _COMMAND_FIELDS:  # an argv is judged whole
        for child in value:
            yield from paths_in(child, f"{path}[]", depth + 1)
    else:
        yield path


def _last_word(path: str) -> str:
    return "".join(re.findall(r"[^\W_]+", spaced(path).casefold())[-1:])


def _candidates(path: str, values: list[Any], calls: int, risk: Risk) -> Iterator[Settings]:
    """Guard settings that might fit these values, the strictest first."""
    word = _last_word(path)
    if word in _COMMAND_FIELDS and (commands := _commands(values)):
        yield {"commands": commands}
    if all(type(value) in (int, float) and abs(value) < _LARGEST_BOUND for value in values):
        least, most = min(values), max(values)
        if risk > Risk.LOW and word in _STAKES:
            yield {"min": -with_headroom(-least) if least < 0 else 0, "max": with_headroom(most)}
    if not all(isinstance(value, str) for value in values):
        return
    if all(statements := [_STATEMENT.match(value) for value in values]):
        yield {"sql": "read_only"}
        writes = {found[1].lower() for found in statements if found} & {"insert", "update", "delete"}
        yield {"sql": {"allow": ["read_only", *sorted(writes)]}}
    if hosts := {found[1].lower() for value in values if (found := _HOST.match(value))}:
        yield {"hosts": sorted(hosts) if len(hosts) <= MOST_LISTED else ["public"]}
    domains = {domain.lower() for value in values for domain in _DOMAIN.findall(value)}
    if 0 < len(domains) <= MOST_LISTED:
        yield {"domains": sorted(domains)}
    repeats = calls >= max(2 * ENOUGH_CALLS, 4 * len(values)) and len(values) <= _MOST_CHOICES
    if repeats and risk > Risk.LOW and word not in _OPEN_ENDED_FIELDS and all(map(_CHOICE.fullmatch, values)):
        yield {"one_of": sorted(values)}


def _commands(values: list[Any]) -> list[str]:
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
    return sorted(prefixes) if len(prefixes) <= _MOST_COMMANDS else []
