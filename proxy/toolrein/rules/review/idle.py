"""Rules that can never match."""

from collections.abc import Callable, Iterator

from toolrein.rules.diagnostics import Finding
from toolrein.rules.globs import covers, is_glob, is_tag, selects
from toolrein.rules.review.entries import ban_on, every_entry, warning
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.schema import Rules, Task


def idle_rules(ruleset: RuleSet) -> Iterator[Finding]:
    rules = ruleset.rules
    for name, task in rules.tasks.items():
        yield from _task(ruleset, name, task)
    if rules.defaults.always and not (rules.defaults.keep or any(task.keep for task in rules.tasks.values())):
        yield warning(("defaults", "always"), "has no effect without `keep`")
    for n, selector in enumerate(rules.defaults.always):
        if why := _why_out(ruleset, Task(), selector):
            yield warning(("defaults", "always", n), f"selects nothing: {why}", selector)
    yield from _limits(ruleset)
    yield from _lone_keys(rules)


def idle_words(rules: Rules, chosen: Callable[[str, str], str | None]) -> Iterator[Finding]:
    """Tasks and `match` words that never win. `chosen` gives the task for an agent and a first message."""
    for name, task in rules.tasks.items():
        permitted = (
            [agent for agent, entry in rules.agents.items() if entry.tasks is None or name in entry.tasks]
            if rules.agents
            else ["default"]
        )
        if not permitted:
            yield warning(("tasks", name), "can never be chosen: no agent lists it in `tasks`")
            continue
        for n, word in enumerate(task.match):
            takers = [chosen(agent, word) for agent in permitted]
            if name not in takers:
                message = f"never chooses this task: the earlier task {takers[0]} matches it first"
                yield warning(("tasks", name, "match", n), message, word)


def _task(ruleset: RuleSet, name: str, task: Task) -> Iterator[Finding]:
    for key, selectors in (("tools", task.tools or ()), ("always", task.always)):
        for n, selector in enumerate(selectors):
            if why := _why_out(ruleset, task, selector):
                yield warning(("tasks", name, key, n), f"selects nothing: {why}", selector)
    for n, selector in enumerate(task.except_):
        if _is_unlisted(ruleset, task, selector):
            yield warning(
                ("tasks", name, "except", n), "takes nothing out: `tools` does not list it", selector
            )
    for pattern in task.restrict:
        if _is_unlisted(ruleset, task, pattern):
            yield warning(("tasks", name, "restrict", pattern), "never applies: `tools` does not list it")
    if task.always and not (task.keep or ruleset.rules.defaults.keep):
        yield warning(("tasks", name, "always"), "has no effect without `keep`")


def _why_out(ruleset: RuleSet, task: Task, selector: str) -> str | None:
    if ban := ban_on(ruleset.rules.tools, selector) or ban_on(task.restrict, selector):
        return f"it is banned at {ban.at('deny')}"
    if is_tag(selector):
        is_excepted = selector.casefold() in map(str.casefold, task.except_)
    else:
        is_excepted = any(covers(outer, selector) for outer in task.except_ if not is_tag(outer))
    if is_excepted:
        return "`except` takes it out again"
    return "`tools` does not list it" if _is_unlisted(ruleset, task, selector) else None


def _is_unlisted(ruleset: RuleSet, task: Task, name: str) -> bool:
    if task.tools is None or is_glob(name) or is_tag(name):
        return False
    return not selects(task.tools, name, ruleset.tags_of(name))


def _limits(ruleset: RuleSet) -> Iterator[Finding]:
    rules = ruleset.rules
    priced = [pattern for _, pattern, entry in every_entry(rules) if entry.cost]
    for n, limit in enumerate(rules.limits):
        for m, selector in enumerate(limit.tools or ()):
            if ban := ban_on(rules.tools, selector):
                message = f"counts nothing: it is banned at {ban.at('deny')}"
                yield warning(("limits", n, "tools", m), message, selector)
        if limit.usd and limit.tools:
            pairs = ((pattern, selector) for pattern in priced for selector in limit.tools)
            if not any(is_glob(each) or is_tag(each) or covers(pattern, each) for pattern, each in pairs):
                yield warning(("limits", n, "usd"), "counts nothing: none of its `tools` has a `cost`")


def _lone_keys(rules: Rules) -> Iterator[Finding]:
    has_untrusted = any(entry.output == "untrusted" for _, _, entry in every_entry(rules))
    for path, _, entry in every_entry(rules):
        if entry.after_untrusted and not has_untrusted:
            yield warning((*path, "after_untrusted"), "never applies: no tool has `output: untrusted`")
        if entry.unmask and not rules.redact.upstream:
            yield warning((*path, "unmask"), "has no effect: `redact.upstream` masks nothing")
