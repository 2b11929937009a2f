"""Approvals for the rest of a session. Each waives the same violation again, and nothing wider.

A violation's `scopes` say what it is about: a program and its subcommand, a folder, a recipient. A blanket
grant for a tool would let through whatever an injected instruction asked of that tool.
"""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from toolrein.approvals.quorum import counted_votes
from toolrein.approvals.views import shown_text
from toolrein.core.approvals import Approval
from toolrein.core.text import digest
from toolrein.policy.decision import Decision
from toolrein.policy.policy import Policy
from toolrein.policy.session import Session


def offer(policy: Policy, decision: Decision, shown: dict[str, Any]) -> dict[str, str]:
    """What a session grant for a pending call would cover, by key. Empty if none is offered."""
    scopes = _scopes(decision)
    hidden = [
        f"`{key}".casefold() for key, value in (decision.arguments or {}).items() if shown.get(key) != value
    ]
    if any(field in scope.casefold() for scope in scopes.values() for field in hidden):
        return {}  # the approver could not be told what they were agreeing to
    return {key: shown_text(policy.redactor, scope) for key, scope in scopes.items()}


def waived(session: Session, decision: Decision, approvals: Iterable[Approval], now: float) -> Decision:
    """The decision without its reasons to ask, if the session's grants cover every one of them."""
    grants = [each for each in approvals if each.covers_session(now) and _applies(session, decision, each)]
    if not grants or not (scopes := _scopes(decision)):
        return decision
    used = [grant for grant in grants if not scopes.keys().isdisjoint(grant.covers)]
    if not all(any(key in grant.covers for grant in used) for key in scopes):
        return decision
    left = tuple(each for each in decision.violations if each.shadow)
    return replace(decision, violations=left, session_grants=tuple(used))


def _scopes(decision: Decision) -> dict[str, str]:
    """By key. Empty if any reason to ask has no scope, or if more than one person must agree."""
    asking = [each for each in decision.violations if not each.shadow]
    if decision.rules.enforced.quorum > 1 or not all(each.scopes for each in asking):
        return {}
    for_risk = sorted({scope for each in asking if each.reason == "approval" for scope in each.scopes})
    others = [scope for each in asking if each.reason != "approval" for scope in each.scopes]
    # A risky tool that something else holds too is waived only together with that.
    context = [str(decision.rules.enforced.risk), *(for_risk if others else ())] if for_risk else []
    return {digest(scope, *context): scope for scope in others or for_risk}


def _applies(session: Session, decision: Decision, grant: Approval) -> bool:
    """It is for the same user, and whoever gave it could approve this call today."""
    today = replace(grant, approver_lists=decision.rules.approver_lists)
    return grant.record.user == session.caller.user and bool(counted_votes(session.policy.ruleset, today))
