"""Extra warnings for `toolrein check`, on rules that load. They report only what surely has no effect.

That is a rule that never matches, one that a stricter rule overrides, or one that names an unknown argument.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from toolrein.core.risk import Risk
from toolrein.rules.checks import agents_of, every_entry, is_listed, tool_tables
from toolrein.rules.diagnostics import Finding, KeyPath, warning
from toolrein.rules.fields import FieldUse, ToolFields, missing_fields, names_one_tool, nearest_field
from toolrein.rules.globs import is_glob, is_tag
from toolrein.rules.guards import CHECKS, Guard
from toolrein.rules.mcp_names import McpNames
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.schema import Rules, Task, ToolEntry
from toolrein.rules.values import Quota

_Passes = Callable[[Guard, Any], bool]
_NEED_A_CALL = ("args", "rules", "schema", "rate", "once", "serial", "after_untrusted", "requires_approval")


def idle_rules(ruleset: RuleSet) -> Iterator[Finding]:
    """Warn of rules that can never match."""
    rules = ruleset.rules
    for name, task in rules.tasks.items():
        yield from _idle_in_task(ruleset, name, task)
    if rules.defaults.always and not (rules.defaults.keep or any(task.keep for task in rules.tasks.values())):
        yield warning(("defaults", "always"), "has no effect without `keep`")
    for n, selector in enumerate(rules.defaults.always):
        if why := _why_out(ruleset, Task(), selector):
            yield warning(("defaults", "always", n), f"selects nothing: {why}", selector)
    yield from _idle_limits(ruleset)
    yield from _lone_keys(rules)


def idle_words(rules: Rules, chosen: Callable[[str, str], str | None]) -> Iterator[Finding]:
    """Tasks and `match` words that never win. `chosen` gives the task for an agent and a first message."""
    agents = agents_of(rules).items()
    for name, task in rules.tasks.items():
        permitted = [who for who, each in agents if each.tasks is None or name in each.tasks]
        if not permitted:
            yield warning(("tasks", name), "can never be chosen: no agent lists it in `tasks`")
            continue
        for n, word in enumerate(task.match):
            takers = [chosen(agent, word) for agent in permitted]
            if name not in takers:
                message = f"never chooses this task: the earlier task {takers[0]} matches it first"
                yield warning(("tasks", name, "match", n), message, word)


def _idle_in_task(ruleset: RuleSet, name: str, task: Task) -> Iterator[Finding]:
    path = ("tasks", name)
    for key, selectors in (("tools", task.tools or ()), ("always", task.always)):
        for n, selector in enumerate(selectors):
            if why := _why_out(ruleset, task, selector):
                yield warning((*path, key, n), f"selects nothing: {why}", selector)
    for n, selector in enumerate(task.except_):
        if _is_unlisted(ruleset, task, selector):
            yield warning((*path, "except", n), "takes nothing out: `tools` does not list it", selector)
    for pattern in task.restrict:
        if _is_unlisted(ruleset, task, pattern):
            yield warning((*path, "restrict", pattern), "never applies: `tools` does not list it")
    if task.always and not (task.keep or ruleset.rules.defaults.keep):
        yield warning((*path, "always"), "has no effect without `keep`")


def _why_out(ruleset: RuleSet, task: Task, selector: str) -> str | None:
    if ban := _ban_on(ruleset, task.restrict, selector):
        return f"it is banned at {ban.at('deny')}"
    if is_tag(selector):
        is_excepted = selector.casefold() in map(str.casefold, task.except_)
    else:
        is_excepted = any(
            ruleset.names.covers(outer, selector) for outer in task.except_ if not is_tag(outer)
        )
    if is_excepted:
        return "`except` takes it out again"
    return "`tools` does not list it" if _is_unlisted(ruleset, task, selector) else None


def _is_unlisted(ruleset: RuleSet, task: Task, name: str) -> bool:
    if task.tools is None or is_glob(name) or is_tag(name):
        return False
    in_servers = (f"mcp.{server}.{name}" for server in ruleset.names.servers if not ruleset.names.read(name))
    return not any(is_listed(ruleset, task, each) for each in (name, *in_servers))


def _idle_limits(ruleset: RuleSet) -> Iterator[Finding]:
    rules = ruleset.rules
    priced = [pattern for _, pattern, entry in every_entry(rules) if entry.cost]
    for path, limit in rules.every_limit():
        restrict = agents_of(rules)[str(path[1])].restrict if path[0] == "agents" else {}
        for m, selector in enumerate(limit.tools or ()):
            if ban := _ban_on(ruleset, restrict, selector):
                message = f"counts nothing: it is banned at {ban.at('deny')}"
                yield warning((*path, "tools", m), message, selector)
        if limit.usd and limit.tools:
            pairs = ((pattern, selector) for pattern in priced for selector in limit.tools)
            if not any(
                is_glob(each) or is_tag(each) or _overlap(ruleset.names, pattern, each)
                for pattern, each in pairs
            ):
                yield warning((*path, "usd"), "counts nothing: none of its `tools` has a `cost`")


def _overlap(names: McpNames, pattern: str, name: str) -> bool:
    """Whether a tool may match both. A bare name may be that of any server's tool."""
    return any(names.covers(pattern, each) for each in (name, *(f"mcp.{s}.{name}" for s in names.servers)))


def _lone_keys(rules: Rules) -> Iterator[Finding]:
    has_untrusted = any(entry.output == "untrusted" for _, _, entry in every_entry(rules))
    has_source = any(
        guard.source
        for _, _, entry in every_entry(rules)
        for guards in entry.args.values()
        for guard in guards
    )
    for path, _, entry in every_entry(rules):
        if entry.trusted_fields and path[0] != "tools":
            yield warning((*path, "trusted_fields"), "has no effect: `restrict` can only tighten")
        elif entry.trusted_fields and not has_source:
            yield warning((*path, "trusted_fields"), "has no effect: no argument has `source: trusted`")
        if entry.after_untrusted and not has_untrusted:
            yield warning((*path, "after_untrusted"), "never applies: no tool has `output: untrusted`")
        if entry.unmask and not rules.redact.upstream:
            yield warning((*path, "unmask"), "has no effect: `redact.upstream` masks nothing")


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
    names = rules.mcp_names()
    for path, pattern, entry in every_entry(rules):
        others = _beside(rules, names, path)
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
            more = [guard for each in others if each is not entry for guard in each.args.get(field, ())]
            yield from _needless_guards((*path, "args", field), guards, [*guards, *more], passes)
    yield from _overridden_limits(rules)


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
        key = rules.mcp_names().pattern_key
        exact = (each for name, each in rules.tools.items() if key(name) == key(pattern))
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


def _needless_guards(
    path: KeyPath, own: tuple[Guard, ...], together: list[Guard], passes: _Passes
) -> Iterator[Finding]:
    refusing = [guard for guard in together if guard.else_ == "deny"]
    if any(guard.else_ == "deny" for guard in own) and (why := _contradiction(refusing, passes)):
        yield warning(path, f"no value can pass: {why}")
        return
    for n, guard in enumerate(own):
        asks = guard.else_ == "ask"
        for other in refusing:
            # Of two equal guards that refuse, neither is the needless one.
            if _implies(other, guard, passes) and (asks or not _implies(guard, other, passes)):
                verb = "asks" if asks else "matters"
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
    if strict is loose or loose.source or loose.mentions or (loose.required and not strict.required):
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


def _overridden_limits(rules: Rules) -> Iterator[Finding]:
    """A global limit counts all that an agent's own does, so it can override that, but not the reverse."""
    lists = dict(rules.limit_lists())
    for path, limit in rules.every_limit():
        is_own = path[0] == "agents"
        scopes = ("agent", "all") if is_own and limit.per in ("agent", "all") else (limit.per,)
        alike = [
            other
            for other in rules.limits + (lists[path[:-1]] if is_own else ())
            if other.mode == "enforce" and not limit.warn_at
            if other.per in scopes and set(other.tools or ()) == set(limit.tools or ())
        ]
        for key in ("calls", "usd", "tokens", "max"):
            for other in alike if getattr(limit, key) else ():
                is_rival = getattr(other, key) and (key != "max" or other.sum == limit.sum)
                if is_rival and _is_lower(getattr(other, key), getattr(limit, key)):
                    yield _overridden((*path, key), other.at(key))
                    break


def unknown_fields(
    ruleset: RuleSet, given: Mapping[str, list[ToolFields]], read: Callable[[bytes], ToolFields]
) -> Iterator[Finding]:
    """Warn of unknown fields. `given` has the application's schemas by tool; `read` takes a rule's own."""
    entries, matches = list(every_entry(ruleset.rules)), ruleset.names.matches
    own = [(pattern, read(entry.schema_.json)) for _, pattern, entry in entries if entry.schema_]

    def shapes_of(name: str) -> list[ToolFields]:
        """One for each definition of the tool, which may also have what the rules' own schemas declare."""
        written = [each for pattern, each in own if matches(pattern, name)]
        offered = [each for tool, shapes in given.items() if matches(name, tool) for each in shapes]
        return [_either([each, *written]) for each in offered] or ([_either(written)] if written else [])

    for path, pattern, entry in entries:
        lacking: dict[tuple[FieldUse, str | None], list[str]] = {}
        for name in [tool for tool in given if matches(pattern, tool)] or [pattern]:
            for found in dict.fromkeys(
                f for each in shapes_of(name) for f in missing_fields(pattern, entry, each)
            ):
                lacking.setdefault(found, []).append(name)
        for (use, near), tools in lacking.items():
            more = f" and {len(tools) - 3} more" if len(tools) > 3 else ""
            whose = (
                "the tool's schema"
                if names_one_tool(pattern)
                else f"the schema of {', '.join(tools[:3])}{more}"
            )
            yield warning((*path, *use.at), f"{whose} has no such field", use.field, near)

    for path, limit in ruleset.rules.every_limit():
        selectors = limit.tools or ()
        known = [*given, *(name for name in [*ruleset.rules.tools, *selectors] if not is_glob(name))]
        for name in {name.casefold(): name for name in known}.values():
            shapes = shapes_of(name) if ruleset.names.selects(selectors, name, ruleset.tags_of(name)) else []
            if limit.sum and (without := [each for each in shapes if not each.declares(limit.sum)]):
                message = f"the schema of {name} has no such field, so its calls are refused"
                near = nearest_field(limit.sum, without[0].names)
                yield warning((*path, "sum"), message, limit.sum, near)


def _either(shapes: list[ToolFields]) -> ToolFields:
    names = [name for each in shapes for name in each.names]
    return ToolFields(lambda path: any(each.declares(path) for each in shapes), names)


def _covering(names: McpNames, table: dict[str, ToolEntry], pattern: str) -> list[ToolEntry]:
    """The enforced entries that apply to every tool that `pattern` names."""
    return [
        entry for outer, entry in table.items() if entry.mode == "enforce" and names.covers(outer, pattern)
    ]


def _beside(rules: Rules, names: McpNames, path: KeyPath) -> list[ToolEntry]:
    """The enforced entries that apply wherever the one at `path` does."""
    own = dict(tool_tables(rules))[path[:-1]]
    tables = [own] if own is rules.tools else [own, rules.tools]
    return [entry for table in tables for entry in _covering(names, table, str(path[-1]))]


def _ban_on(ruleset: RuleSet, restrict: dict[str, ToolEntry], selector: str) -> ToolEntry | None:
    tables = () if is_tag(selector) else (ruleset.rules.tools, restrict)
    covering = (each for table in tables for each in _covering(ruleset.names, table, selector))
    return next((each for each in covering if each.deny), None)
