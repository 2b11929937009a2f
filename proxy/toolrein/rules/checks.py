"""Checks across keys that are each valid alone, run at every load.

An error stops the load. A warning is for rules that work, but probably do not do what was meant.
"""

from collections.abc import Iterable, Iterator

from toolrein.core.risk import Risk
from toolrein.rules.approvers import (
    approver_errors,
    approver_warnings,
    own_token_warnings,
    quorum_errors,
    quorum_warnings,
)
from toolrein.rules.channels import channel_errors, channel_warnings
from toolrein.rules.diagnostics import Finding, KeyPath, nearest, warning
from toolrein.rules.globs import is_glob, is_tag, tag_in
from toolrein.rules.identity import identity_errors, identity_warnings
from toolrein.rules.mcp import server_errors
from toolrein.rules.mcp_names import McpNames
from toolrein.rules.own_checks import unknown_checks
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.schema import Agent, Limit, Rules, Task, ToolEntry
from toolrein.rules.upstreams import upstream_errors, upstream_warnings


def find_errors(rules: Rules) -> Iterator[Finding]:
    yield from upstream_errors(rules)
    yield from _agent_errors(rules)
    yield from identity_errors(rules)
    yield from approver_errors(rules)
    yield from channel_errors(rules.approvals)
    yield from _case_duplicates(("approvals", "approvers"), rules.approvals.approvers or ())
    yield from _case_duplicates(("prices",), rules.prices)
    yield from _case_duplicates(("mcp",), rules.mcp)
    yield from server_errors(rules.mcp)
    for path, entries in tool_tables(rules):
        yield from _case_duplicates(path, entries)
        yield from _spelling_duplicates(path, entries, rules.mcp_names())
        for name, entry in entries.items():
            if is_tag(name):
                yield Finding((*path, name), "expected a tool name or a glob; `tag:` works only in lists")
            if entry.fallback and (is_glob(entry.fallback) or entry.fallback.casefold() == name.casefold()):
                yield Finding((*path, name, "fallback"), "expected another tool's name", entry.fallback)
            yield from quorum_errors(rules, (*path, name), entry)
            yield from unknown_checks(rules.checks, (*path, name), entry.checks)
            if path != ("tools",):
                yield from _restriction((*path, name), entry)
    seen: dict[tuple[KeyPath, str], Limit] = {}
    for path, limit in rules.every_limit():
        yield from _limit(path, limit)
        if (first := seen.setdefault((path[:-1], repr(limit)), limit)) is not limit:
            yield Finding(path, f"already defined at {first.at()}")


def tool_tables(rules: Rules) -> Iterator[tuple[KeyPath, dict[str, ToolEntry]]]:
    yield ("tools",), rules.tools
    for name, task in rules.tasks.items():
        yield ("tasks", name, "restrict"), task.restrict
    for name, agent in (rules.agents or {}).items():
        yield ("agents", name, "restrict"), agent.restrict


def every_entry(rules: Rules) -> Iterator[tuple[KeyPath, str, ToolEntry]]:
    """The path, the name or glob, and the entry of every tool rule, including those under `restrict`."""
    for table, entries in tool_tables(rules):
        yield from (((*table, pattern), pattern, entry) for pattern, entry in entries.items())


def _case_duplicates(path: KeyPath, names: Iterable[str]) -> Iterator[Finding]:
    seen: dict[str, str] = {}
    for name in names:
        if seen.setdefault(name.casefold(), name) != name:
            yield Finding((*path, name), "already defined in another letter case, which names ignore")


def _spelling_duplicates(path: KeyPath, patterns: Iterable[str], names: McpNames) -> Iterator[Finding]:
    seen: dict[str, str] = {}
    for pattern in patterns:
        if (first := seen.setdefault(names.pattern_key(pattern), pattern)).casefold() != pattern.casefold():
            yield Finding((*path, pattern), f"already defined as `{first}`, and one entry serves both doors")


def _agent_errors(rules: Rules) -> Iterator[Finding]:
    owners: dict[str, str] = {}
    for name, agent in (rules.agents or {}).items():
        if not (agent.key_sha256 or agent.groups):
            yield _no_way_in(name, agent)
        if agent.models == ():
            yield Finding(("agents", name, "models"), "is empty; list its models, or remove it to allow all")
        for n, digest in enumerate(agent.key_sha256):
            if (owner := owners.setdefault(digest, name)) != name:
                yield Finding(("agents", name, "key_sha256", n), f"agent {owner} has the same key")
        if agent.tasks == ():
            yield Finding(("agents", name, "tasks"), "is empty; list its tasks, or remove it to allow all")
        for n, task in enumerate(agent.tasks or ()):
            if task not in rules.tasks:
                suggestion = nearest(task, list(rules.tasks))
                yield Finding(("agents", name, "tasks", n), "no such task", task, suggestion)


def _no_way_in(name: str, agent: Agent) -> Finding:
    remedy = "make a key with `toolrein key new`, or list the `groups` whose tokens act as this agent"
    for key in ("key_sha256", "groups"):
        if key in agent.model_fields_set:
            return Finding(("agents", name, key), f"is empty; {remedy}")
    return Finding(("agents", name), f"is missing `key_sha256` or `groups`, so nobody can use it; {remedy}")


def _restriction(path: KeyPath, entry: ToolEntry) -> Iterator[Finding]:
    idle = {
        "requires_approval": entry.requires_approval is False,
        "deny": "deny" in entry.model_fields_set and not entry.deny,
        "once": "once" in entry.model_fields_set and entry.once is None,
        "serial": "serial" in entry.model_fields_set and not entry.serial,
        "risk": entry.risk is Risk.LOW,
        "tags": bool(entry.tags),
        "unmask": entry.unmask is True,
        "output": entry.output == "trusted",
    }
    for key, is_idle in idle.items():
        if is_idle:
            yield Finding((*path, key), "would do nothing: `restrict` can only tighten. Set it under `tools`")


def _limit(path: KeyPath, limit: Limit) -> Iterator[Finding]:
    if not (limit.calls or limit.usd or limit.tokens or limit.sum or limit.max):
        yield Finding(path, "limits nothing; give it `calls`, `usd`, `tokens`, or `sum` and `max`")
    if limit.sum and not (limit.max and limit.tools):
        yield Finding((*path, "sum"), "needs `max` and `tools` beside it")
    if limit.max and not limit.sum:
        yield Finding((*path, "max"), "needs `sum`, the argument to add up; to count calls, use `calls`")
    if limit.tokens and limit.tools is not None:
        yield Finding((*path, "tokens"), "cannot take `tools`: tokens belong to the model's requests")
    if limit.tools == ():
        yield Finding((*path, "tools"), "is empty; list tools, or remove it to count all")


def find_warnings(ruleset: RuleSet) -> Iterator[Finding]:
    rules = ruleset.rules
    yield from upstream_warnings(rules)
    yield from identity_warnings(rules)
    yield from approver_warnings(rules.approvals)
    yield from own_token_warnings(rules)
    yield from channel_warnings(rules.approvals)
    named = {name for _, _, entry in every_entry(rules) for name in entry.checks}
    for name in rules.checks:
        if name not in named:
            yield warning(("checks", name), "is never asked: no tool entry has it in its `checks`")
    tags = sorted({f"tag:{tag.casefold()}" for entry in rules.tools.values() for tag in entry.tags})
    tags += [f"tag:{harm}" for harm in rules.defaults.risk_by_name]
    for path, selectors in _selectors(rules):
        for n, selector in enumerate(selectors):
            if is_tag(selector) and f"tag:{tag_in(selector)}" not in tags:
                yield warning((*path, n), "no tool has this tag", selector, nearest(selector, tags))
            yield from _names_a_server(ruleset, (*path, n), selector)
    retried = [pattern for _, pattern, entry in every_entry(rules) if entry.retry]
    for path, name, entry in every_entry(rules):
        yield from _names_a_server(ruleset, path, name)
        if entry.risk is Risk.CRITICAL and _may_be_shown_if_critical(ruleset, name):
            yield from quorum_warnings(rules, path, entry)
        if not entry.model_fields_set - {"mode"}:
            yield warning(path, "sets nothing, so it has no effect")
        if (
            entry.fallback
            and not is_glob(name)
            and not any(ruleset.names.matches(each, name) for each in retried)
        ):
            yield warning((*path, "fallback"), "has no effect without `retry`")
    for name in rules.tools:
        if not (is_glob(name) or _may_be_bare(ruleset, name)) and (why := _why_unreachable(ruleset, name)):
            yield warning(("tools", name), f"no task can reach this tool: {why}")


def _names_a_server(ruleset: RuleSet, path: KeyPath, pattern: str) -> Iterator[Finding]:
    for server in ruleset.names.servers:
        if pattern.casefold() in (f"mcp.{server}".casefold(), f"mcp__{server}".casefold()):
            yield warning(path, f"names a server and none of its tools; write `mcp.{server}.*`")


def _selectors(rules: Rules) -> Iterator[tuple[KeyPath, tuple[str, ...]]]:
    for name, task in rules.tasks.items():
        yield ("tasks", name, "tools"), task.tools or ()
        yield ("tasks", name, "except"), task.except_
        yield ("tasks", name, "always"), task.always
    yield ("defaults", "always"), rules.defaults.always
    for path, limit in rules.every_limit():
        yield (*path, "tools"), limit.tools or ()


def _may_be_bare(ruleset: RuleSet, name: str) -> bool:
    """Whether it may be the bare name of a configured server's tool, which a task lists by its full name."""
    full = (f"mcp.{server}.{name}" for server in ruleset.names.servers if not ruleset.names.read(name))
    return any(_why_unreachable(ruleset, each) is None for each in full)


def _why_unreachable(ruleset: RuleSet, name: str) -> str | None:
    rules = ruleset.rules
    entries = ruleset.entries_for(name)
    if any(entry.deny for _, entry in entries):
        return None  # out of reach on purpose
    sure = [entry for pattern, entry in entries if ruleset.names.match(pattern, name) == "sure"]
    risks = [entry.risk for entry in sure if entry.risk and entry.mode == "enforce"]
    own = rules.tools.get(name) or ToolEntry()
    risk = (own.risk if own.mode == "enforce" else None) or max(risks, default=rules.defaults.unlisted)
    if not isinstance(risk, Risk):
        return "no entry sets its `risk`, and defaults.unlisted is deny"
    offering = [(agent, task) for agent, task in _callers(rules) if _lists(ruleset, task, name)]
    if not offering:
        return "no task in use lists it"
    if not any(_admits(ruleset, agent, task, name, risk) for agent, task in offering):
        return f"a `max_risk` or `restrict` keeps it out everywhere (its risk is {risk})"
    return None


def _may_be_shown_if_critical(ruleset: RuleSet, pattern: str) -> bool:
    rules = ruleset.rules
    with_no_task = [(agent, Task()) for agent in agents_of(rules).values() if agent.tasks is None]
    return any(
        (is_glob(pattern) or _lists(ruleset, task, pattern))
        and _admits(ruleset, agent, task, pattern, Risk.CRITICAL)
        for agent, task in [*_callers(rules), *with_no_task]
    )


def agents_of(rules: Rules) -> dict[str, Agent]:
    """The agents by name. Rules that list none have one, which nothing limits."""
    return rules.agents or {"default": Agent(key_sha256=())}


def _callers(rules: Rules) -> Iterator[tuple[Agent, Task]]:
    """Each agent with each task that it may use. Where there are none, one that limits nothing."""
    for agent in agents_of(rules).values():
        tasks = [task for name, task in rules.tasks.items() if agent.tasks is None or name in agent.tasks]
        for task in tasks or [Task()]:
            yield agent, task


def is_listed(ruleset: RuleSet, task: Task, name: str) -> bool:
    """Whether the task's `tools` let it in."""
    return task.tools is None or ruleset.names.admits(task.tools, name, ruleset.tags_of(name, only_sure=True))


def _lists(ruleset: RuleSet, task: Task, name: str) -> bool:
    return is_listed(ruleset, task, name) and not ruleset.names.selects(
        task.except_, name, ruleset.tags_of(name)
    )


def _admits(ruleset: RuleSet, agent: Agent, task: Task, name: str, risk: Risk) -> bool:
    ceiling = task.max_risk or agent.max_risk or ruleset.rules.defaults.max_risk
    ceiling = min(ceiling, agent.max_risk or ceiling)
    return risk <= ceiling and not any(
        entry.mode == "enforce"
        and ruleset.names.matches(pattern, name)
        and (entry.deny or (entry.risk or risk) > ceiling)
        for pattern, entry in [*agent.restrict.items(), *task.restrict.items()]
    )
