"""Everything that the rules say about one tool, for one agent and task."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from toolrein.core.amounts import to_millionths
from toolrein.core.cache import lazy
from toolrein.core.risk import Risk
from toolrein.policy.violations import Violation
from toolrein.rules import globs
from toolrein.rules.conditions import condition_effort
from toolrein.rules.guards.check import LEAST_EFFORT
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.schema import ToolEntry
from toolrein.rules.sections import stamp
from toolrein.rules.tool_names import Harm

_APPROVALS = {Risk.HIGH: 1, Risk.CRITICAL: 2}
_EFFECTS_EFFORT = 128  # of a byte of a script


class AppliedEntry(NamedTuple):
    """An entry of the rules that matches a tool."""

    entry: ToolEntry
    exact: bool  # it matches by name, not by a glob
    scope: str = "all"  # or agent or task, for an entry under `restrict`
    subject: str = ""
    harm: Harm | None = None  # set if it stands for a line of `defaults.risk_by_name`
    # Set if it may have been written for another tool: the entry as written, while `entry` can only tighten.
    loosely: ToolEntry | None = None

    @property
    def shadow(self) -> bool:
        return self.entry.mode == "shadow"


class EffectiveRule(Struct, frozen=True):
    """A tool's risk, ban, quorum and cost, merged from all matching rules."""

    risk: Risk
    risk_rule: str | None
    barred: Violation | None  # a ban, or a task that leaves it out
    needs_approval: bool
    quorum: int  # how many people must agree, whatever it is that asks
    approval_rule: str | None
    tags: frozenset[str]
    cost: int
    say: str | None


class ToolRules(Struct, frozen=True, dict=True):
    entries: tuple[AppliedEntry, ...]
    enforced: EffectiveRule
    shadow: EffectiveRule | None  # what would hold if shadow entries were enforced; None if there are none

    @property
    def approver_lists(self) -> list[list[str]]:
        return [
            list(each.entry.approvers) for each in self.entries if each.entry.approvers and not each.shadow
        ]

    @property
    def redact(self) -> list[str]:
        return [field for applied in self.entries for field in applied.entry.redact]

    @lazy
    def effort(self) -> int:
        """The CPU time that a byte of arguments may cost under these rules, in units of 20 ns.

        When its product with the arguments' size reaches 256 KiB, judging may take 5 ms and belongs on a thread.
        """
        entries = [applied.entry for applied in self.entries]
        guards = (guard for entry in entries for guards in entry.args.values() for guard in guards)
        efforts = [check.effort for guard in guards for check, _ in guard.settings]
        efforts += [condition_effort(rule.when) for entry in entries for rule in entry.rules]
        runs_code = any(entry.does and (entry.does.script or entry.does.code) for entry in entries)
        return max(LEAST_EFFORT, sum(efforts)) + (_EFFECTS_EFFORT if runs_code else 0)


class ToolKey(NamedTuple):
    """All that `resolve` depends on, which makes it a cache key."""

    name: str
    agent: str
    task: str | None
    asks_approval: bool = False
    declared_risk: Risk | None = None
    hinted_risk: Risk | None = None


def resolve(ruleset: RuleSet, key: ToolKey) -> ToolRules:
    rules = ruleset.rules
    entries = list(_applied(ruleset, key.name, ruleset.entries_for(key.name)))
    entries += _entries_by_name(ruleset, key.name)
    for scope, subject, owner in (
        ("agent", key.agent, (rules.agents or {}).get(key.agent)),
        ("task", key.task or "", rules.tasks.get(key.task or "")),
    ):
        entries += _applied(ruleset, key.name, owner.restrict.items() if owner else (), scope, subject)
    enforced = [applied for applied in entries if not applied.shadow]
    shadow = _effective_rule(ruleset, key, entries) if len(enforced) < len(entries) else None
    return ToolRules(tuple(entries), _effective_rule(ruleset, key, enforced), shadow)


def _applied(
    ruleset: RuleSet, name: str, table: Iterable[tuple[str, ToolEntry]], scope: str = "all", subject: str = ""
) -> Iterator[AppliedEntry]:
    for pattern, entry in table:
        match = ruleset.names.match(pattern, name)
        if match == "sure":
            yield AppliedEntry(entry, not globs.is_glob(pattern), scope, subject)
        elif match == "loose":
            yield AppliedEntry(ruleset.tightening_part(entry), False, scope, subject, loosely=entry)


def _entries_by_name(ruleset: RuleSet, name: str) -> Iterator[AppliedEntry]:
    """For each harm that the name says and `risk_by_name` rates, an entry that works as a glob's would."""
    rated = ruleset.rules.defaults.risk_by_name
    for harm in sorted(ruleset.rated_harms(name)):
        entry = ToolEntry.model_construct(risk=rated[harm], tags=(harm,))
        places, path = ruleset.source.places, ("defaults", "risk_by_name")
        stamp(entry, places, (*path, harm) if (*path, harm) in places else path)
        yield AppliedEntry(entry, exact=False, harm=harm)


def _setting(entries: Sequence[AppliedEntry], field: str) -> list[ToolEntry]:
    """The top-level entries that decide a field: an exact name's, else every glob's."""
    setting = [each for each in entries if each.scope == "all" and getattr(each.entry, field) is not None]
    return [each.entry for each in [each for each in setting if each.exact] or setting]


def _rating(entries: Sequence[AppliedEntry], unlisted: Risk) -> list[ToolEntry]:
    """The entries that decide the risk. A loose match counts as a glob does, but only if it raises the risk."""
    sure = _setting([each for each in entries if not each.loosely], "risk")
    otherwise = max((entry.risk for entry in sure if entry.risk), default=unlisted)
    return _setting(
        [each for each in entries if not each.loosely or (each.entry.risk or otherwise) > otherwise], "risk"
    )


def _effective_rule(ruleset: RuleSet, key: ToolKey, entries: Sequence[AppliedEntry]) -> EffectiveRule:
    defaults = ruleset.rules.defaults
    unlisted = Risk.CRITICAL if defaults.unlisted == "deny" else defaults.unlisted
    rating = _rating(entries, max(unlisted, key.hinted_risk or unlisted))
    listed = [(entry.risk, entry.at("risk")) for entry in rating if entry.risk] or [
        (key.hinted_risk, None)
        if key.hinted_risk and key.hinted_risk > unlisted
        else (unlisted, defaults.at("unlisted"))
    ]
    raised = [
        (each.entry.risk, each.entry.at("risk"))
        for each in entries
        if each.scope != "all" and each.entry.risk
    ]
    raised += [(key.declared_risk, None)] if key.declared_risk else []
    risk, risk_rule = max(listed + raised, key=lambda rated: rated[0])

    waived = _is_waived(entries, rating)
    demands = [(_APPROVALS.get(level, 0), rule) for level, rule in (raised if waived else listed + raised)]
    asking = _setting(entries, "requires_approval") + [each.entry for each in entries if each.scope != "all"]
    at_least_one = _APPROVALS.get(risk, 1)
    demands = [
        (at_least_one, entry.at("requires_approval")) for entry in asking if entry.requires_approval
    ] + demands
    demands.append((at_least_one if key.asks_approval else 0, None))
    quorate = (each for each in entries if each.entry.min_approvers and not (waived and each.scope == "all"))
    demands += [(1, each.entry.at("min_approvers")) for each in quorate]
    approvals, approval_rule = max(demands, key=lambda demand: demand[0])

    tags = frozenset(tag.casefold() for each in entries for tag in each.entry.tags)
    by_closeness = sorted(entries, key=lambda each: not each.exact)
    say = next((each.entry.say for each in by_closeness if each.entry.say), None)
    # Whoever wrote the tool chose its name, so a name alone gets nothing past `unlisted: deny`.
    is_listed = any(
        each.entry.risk and each.scope == "all" and not (each.harm or each.loosely) for each in entries
    )
    return EffectiveRule(
        risk=risk,
        risk_rule=risk_rule,
        barred=_barred(ruleset, key, entries, tags, is_listed=is_listed, say=say),
        needs_approval=bool(approvals),
        quorum=_quorum(entries, rating, [level for level, _ in listed], [level for level, _ in raised]),
        approval_rule=approval_rule,
        tags=tags,
        cost=max((to_millionths(each.entry.cost or 0) for each in entries), default=0),
        say=say,
    )


def _quorum(
    entries: Sequence[AppliedEntry], rating: Sequence[ToolEntry], listed: list[Risk], raised: list[Risk]
) -> int:
    """`min_approvers` replaces what a risk implies only on an exact name, or beside that risk."""
    written = [each.entry.min_approvers for each in entries if each.entry.min_approvers]
    if any(each.exact and each.scope == "all" and each.entry.min_approvers for each in entries):
        listed = []
    elif rating:
        listed = [entry.risk for entry in rating if entry.risk and not entry.min_approvers]
    return max([1, *written, *(_APPROVALS.get(risk, 1) for risk in listed + raised)])


def _is_waived(entries: Sequence[AppliedEntry], rating: Sequence[ToolEntry]) -> bool:
    """`requires_approval: false` holds on an exact name, and on a glob unless another entry's risk asks."""
    waiving = [each for each in entries if each.scope == "all" and each.entry.requires_approval is False]
    return any(each.exact for each in waiving) or (
        bool(waiving)
        and all(entry.requires_approval is False or entry.risk not in _APPROVALS for entry in rating)
    )


def _barred(
    ruleset: RuleSet,
    key: ToolKey,
    entries: Sequence[AppliedEntry],
    tags: frozenset[str],
    is_listed: bool,
    say: str | None,
) -> Violation | None:
    rules = ruleset.rules
    if ban := next((each.entry for each in entries if each.entry.deny), None):
        return Violation("banned", ban.say or say or "this tool is not allowed", ban.at("deny"))
    if not is_listed and rules.defaults.unlisted == "deny":
        return Violation(
            "banned", say or "this tool is not on the allowed list", rules.defaults.at("unlisted")
        )
    if task := rules.tasks.get(key.task or ""):
        words = say or "this tool is not available for the current task"
        sure_tags = frozenset(
            tag.casefold() for each in entries if not each.loosely for tag in each.entry.tags
        )
        if task.tools is not None and not ruleset.names.admits(task.tools, key.name, sure_tags):
            return Violation("task", words, task.at("tools"))
        if ruleset.names.selects(task.except_, key.name, tags):
            return Violation("task", words, task.at("except_"))
    return None
