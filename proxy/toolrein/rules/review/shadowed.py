"""Settings that a stricter one always overrides, and guards that contradict each other."""

from collections.abc import Callable, Iterator
from typing import Any

from toolrein.core.risk import Risk
from toolrein.rules.diagnostics import Finding, KeyPath
from toolrein.rules.globs import is_glob
from toolrein.rules.guards import CHECKS, Guard
from toolrein.rules.review.entries import beside, every_entry, warning
from toolrein.rules.schema import Rules, ToolEntry
from toolrein.rules.values import Quota

_Passes = Callable[[Guard, Any], bool]
_NEED_A_CALL = ("args", "rules", "schema", "rate", "once", "serial", "after_untrusted", "requires_approval")


def _is_lower(one: Quota, other: Quota) -> bool:
    return one.window == other.window and one.millionths < other.millionths


# Whether the first value wins over the second.
_BEATS: dict[str, Callable[[Any, Any], bool]] = {
    "rate": _is_lower,
    "cost": lambda one, other: one > other,
    "max_result": lambda one, other: one < other,
    "min_approvers": lambda one, other: one > other,
    "retry": lambda one, other: one.max < other.max and other.strategy in ("immediate", one.strategy),
    "output": lambda one, other: (one, other) == ("untrusted", "trusted"),
    "after_untrusted": lambda one, other: (one, other) == ("deny", "ask"),
    "unmask": lambda one, other: other and not one,
}


def shadowed_rules(rules: Rules, passes: _Passes) -> Iterator[Finding]:
    """Warn of each overridden setting. `passes` says whether a guard accepts a value."""
    for path, pattern, entry in every_entry(rules):
        others = beside(rules, path)
        if ban := next((each for each in others if each.deny), None):
            yield from _banned(path, entry, ban)
            continue
        for key, beats in _BEATS.items():
            own = getattr(entry, key)
            rivals = (each for each in others if own is not None and getattr(each, key) is not None)
            if winner := next((each for each in rivals if beats(getattr(each, key), own)), None):
                yield _overridden((*path, key), winner.at(key))
        yield from _overridden_risk(rules, path, pattern, entry, others)
        for field, guards in entry.args.items():
            together = [
                *guards,
                *(g for each in others if each is not entry for g in each.args.get(field, ())),
            ]
            yield from _guards((*path, "args", field), guards, together, passes)
    yield from _limits(rules)


def _overridden(path: KeyPath, place: str | None) -> Finding:
    return warning(path, f"has no effect: the stricter setting at {place} always wins")


def _banned(path: KeyPath, entry: ToolEntry, ban: ToolEntry) -> Iterator[Finding]:
    if not entry.deny:
        # Tags and `redact` still serve the records of refused calls.
        if entry.model_fields_set - {"mode", "say", "tags", "redact"}:
            yield warning(path, f"has no effect: the ban at {ban.at('deny')} always wins")
        return
    for key in _NEED_A_CALL:
        if getattr(entry, entry.spellings()[key]) not in (None, False, {}, ()):
            yield warning((*path, key), f"never applies: the tool is banned at {ban.at('deny')}")


def _overridden_risk(
    rules: Rules, path: KeyPath, pattern: str, entry: ToolEntry, others: list[ToolEntry]
) -> Iterator[Finding]:
    """Overridden `risk` and `requires_approval`. These differ from other keys: an exact name beats a glob."""
    if path[0] != "tools":
        exact = (each for name, each in rules.tools.items() if name.casefold() == pattern.casefold())
        # A high risk under `restrict` also brings back a waived approval.
        is_moot = not is_glob(pattern) and entry.risk is Risk.MEDIUM
        others = [each for each in exact if is_moot and each.mode == "enforce"]
    elif not is_glob(pattern):
        return
    for other in others:
        if entry.risk and other.risk and other.risk > entry.risk:
            yield _overridden((*path, "risk"), other.at("risk"))
            break
    if entry.requires_approval is False and (asking := [each for each in others if each.requires_approval]):
        yield _overridden((*path, "requires_approval"), asking[0].at("requires_approval"))


def _guards(
    path: KeyPath, own: tuple[Guard, ...], together: list[Guard], passes: _Passes
) -> Iterator[Finding]:
    refusing = [guard for guard in together if guard.else_ == "deny"]
    if any(guard.else_ == "deny" for guard in own) and (why := _contradiction(refusing, passes)):
        yield warning(path, f"no value can pass: {why}")
        return
    for n, guard in enumerate(own):
        for other in refusing:
            # Of two equal guards that refuse, neither is the needless one.
            if _implies(other, guard, passes) and (
                guard.else_ == "ask" or not _implies(guard, other, passes)
            ):
                verb = "asks" if guard.else_ == "ask" else "matters"
                message = f"never {verb}: the guard at {other.at()} already refuses all that fails it"
                yield warning((*path, n), message)
                break


def _contradiction(guards: list[Guard], passes: _Passes) -> str | None:
    lows = [guard.min for guard in guards if guard.min is not None]
    highs = [guard.max for guard in guards if guard.max is not None]
    if lows and highs and max(lows) > min(highs):
        return "a `min` is above a `max`"
    for check in CHECKS if lows or highs else ():
        if check.takes != "any" and any(getattr(guard, check.key) is not None for guard in guards):
            return f"`min` and `max` take only numbers, and `{check.key}` takes none"
    choices = [choice for guard in guards for choice in guard.one_of or ()]
    if choices and not any(all(passes(guard, choice) for guard in guards) for choice in choices):
        return "every choice of `one_of` fails another check"
    return None


def _implies(strict: Guard, loose: Guard, passes: _Passes) -> bool:
    """Whether all that passes `strict` surely passes `loose`."""
    if strict is loose or loose.source or (loose.required and not strict.required):
        return False
    if strict.one_of:
        return all(passes(loose, choice) for choice in strict.one_of)
    for check, wide in loose.settings:
        key, tight = check.key, getattr(strict, check.key)
        if tight is None:
            return False
        if key in ("min", "max", "max_length"):
            holds = tight >= wide if key == "min" else tight <= wide
        else:
            holds = set(tight) <= set(wide) if check.is_allow_list else repr(tight) == repr(wide)
        if not holds:
            return False
    return True


def _limits(rules: Rules) -> Iterator[Finding]:
    for n, limit in enumerate(rules.limits):
        alike = [
            other
            for other in rules.limits
            if other.mode == "enforce" and not limit.warn_at
            if (other.per, set(other.tools or ())) == (limit.per, set(limit.tools or ()))
        ]
        for key in ("calls", "usd", "tokens", "max"):
            for other in alike if getattr(limit, key) else ():
                is_rival = getattr(other, key) and (key != "max" or other.sum == limit.sum)
                if is_rival and _is_lower(getattr(other, key), getattr(limit, key)):
                    yield _overridden(("limits", n, key), other.at(key))
                    break
