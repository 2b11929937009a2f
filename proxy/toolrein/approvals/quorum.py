"""Whose votes count for a pending call, and how many it needs, under the rules in force now."""

from typing import NamedTuple

from msgspec.structs import replace

from toolrein.approvals.people import Person, is_same_person, why_not_approve
from toolrein.core.approvals import Approval, Vote
from toolrein.policy.tools import ToolKey, resolve
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.values import ADMIN


class Quorum(NamedTuple):
    needed: int
    eligible: list[str]  # the holders of tokens who may approve
    votes: list[Vote]  # those that count
    has_groups: bool  # members of groups may approve too, and the rules do not say how many there are

    @property
    def why_unreachable(self) -> str | None:
        if self.has_groups or len(self.eligible) >= self.needed:
            return None
        if not self.eligible:
            return "Nobody in the rules may approve this call."
        return f"It needs {self.needed} approvers, and only {' and '.join(self.eligible)} may approve it."


def as_of_today(ruleset: RuleSet, approval: Approval) -> Approval:
    """With the stricter of what held the call and what the rules ask now, since its release is judged by those."""
    record = approval.record
    key = ToolKey(approval.tool, record.agent, record.task, approval.asks_approval, approval.declared_risk)
    rules = resolve(ruleset, key)
    return replace(
        approval,
        approver_lists=approval.approver_lists + rules.approver_lists,
        needed=max(approval.needed, rules.enforced.quorum),
    )


def quorum_of(ruleset: RuleSet, approval: Approval) -> Quorum:
    today, approvers = as_of_today(ruleset, approval), ruleset.rules.approvals.approvers or {}
    eligible = [name for name in approvers or [ADMIN] if not why_not_approve(ruleset, Person(name), today)]
    in_every_group = Person("", groups=tuple(group for each in approvers.values() for group in each.groups))
    has_groups = not why_not_approve(ruleset, in_every_group, today)
    return Quorum(today.needed, eligible, counted_votes(ruleset, today), has_groups)


def counted_votes(ruleset: RuleSet, approval: Approval) -> list[Vote]:
    """The first vote of each person who may still approve the call."""
    counted: list[Vote] = []
    for vote in approval.votes:
        may_approve = not why_not_approve(ruleset, Person(vote.by, groups=vote.groups), approval)
        if may_approve and not has_voted(ruleset, vote.by, counted):
            counted.append(vote)
    return counted


def has_voted(ruleset: RuleSet, name: str, votes: list[Vote]) -> bool:
    return any(is_same_person(ruleset, name, vote.by) for vote in votes)
