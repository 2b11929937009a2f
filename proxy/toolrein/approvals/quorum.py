"""Whose votes count for a pending call, and how many it needs, under the rules in force now."""

from typing import NamedTuple

from msgspec.structs import replace

from toolrein.approvals.people import why_not_allowed
from toolrein.core.approvals import Approval, Vote
from toolrein.policy.tools import ToolKey, resolve
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.values import ADMIN


class Quorum(NamedTuple):
    needed: int
    eligible: list[str]  # who may approve
    votes: list[Vote]  # those that count

    @property
    def why_unreachable(self) -> str | None:
        if len(self.eligible) >= self.needed:
            return None
        if not self.eligible:
            return "Nobody in the rules may approve this call."
        return f"It needs {self.needed} approvers, and only {' and '.join(self.eligible)} may approve it."


def quorum_of(ruleset: RuleSet, approval: Approval) -> Quorum:
    """The stricter of what held the call and what the rules ask now, since its release is judged by those."""
    record = approval.record
    key = ToolKey(approval.tool, record.agent, record.task, approval.asks_approval, approval.declared_risk)
    rules = resolve(ruleset, key)
    today = replace(approval, approver_lists=approval.approver_lists + rules.approver_lists)
    names = ruleset.rules.approvals.approvers or [ADMIN]
    eligible = [name for name in names if not why_not_allowed(ruleset, name, today)]
    votes = [vote for vote in approval.votes if vote.by in eligible]
    return Quorum(max(approval.needed, rules.enforced.quorum), eligible, votes)
