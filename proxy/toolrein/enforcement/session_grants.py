"""Approvals for the rest of a session. Each waives the same violation again, and nothing wider.

A violation's `scopes` say what it is about: a program and its subcommand, a folder, a recipient. A blanket
grant for a tool would let through whatever an injected instruction asked of that tool.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from toolrein.approvals.people import why_not_allowed
from toolrein.approvals.views import shown_text
from toolrein.core.approvals import Approval
from toolrein.core.text import digest
from toolrein.policy.decision import Decision
from toolrein.policy.policy import Policy
from toolrein.policy.session import Session
from toolrein.policy.violations import Violation


def offer(policy: Policy, decision: Decision, shown: dict[str, Any]) -> dict[str, str]:
    """What a session grant for a pending call would cover, by key. Empty if none is offered."""
    scopes = _scopes(decision)
    hidden = set(_leaves(decision.arguments)) - set(_leaves(shown))
    if any(value in scope for scope in scopes.values() for value in hidden):
        return {}  # the approver could not be told what they were agreeing to
    return {key: shown_text(policy.redactor, scope) for key, scope in scopes.items()}


def waived(session: Session, decision: Decision, approvals: Iterable[Approval], now: float) -> Decision:
    """The decision without its reasons to ask, if the session's grants cover every one of them."""
    grants = [each for each in approvals if each.covers_session(now) and _applies(session, decision, each)]
    if not grants or not (scopes := _scopes(decision)):
        return decision
    used = {grant.id: grant for grant in grants if not scopes.keys().isdisjoint(grant.covers)}
    if not all(any(key in grant.covers for grant in used.values()) for key in scopes):
        return decision
    # Where risk holds it too, someone must have approved this very tool at this risk.
    if any(each.reason == "approval" for each in _asking(decision)):
        risk = str(decision.rules.enforced.risk)
        if not any((grant.tool, grant.record.risk) == (decision.call.name, risk) for grant in used.values()):
            return decision
    notes = [f"{grant.votes[-1].by} approved this for the session, in {grant.id}." for grant in used.values()]
    left = tuple(each for each in decision.violations if each.shadow)
    return replace(decision, violations=left, notes=(*decision.notes, *notes), session_grants=tuple(used))


def _asking(decision: Decision) -> list[Violation]:
    return [each for each in decision.violations if not each.shadow]


def _scopes(decision: Decision) -> dict[str, str]:
    """By key. Empty if any reason to ask has no scope, or if more than one person must agree."""
    about_arguments = [each for each in _asking(decision) if each.reason != "approval"]
    if decision.rules.enforced.quorum > 1 or not all(each.scopes for each in about_arguments):
        return {}
    scopes = [(each.reason, scope) for each in about_arguments for scope in each.scopes]
    whole_tool = [("approval", f"any call to `{decision.call.name}` that nothing but its risk holds")]
    return {digest(*each): each[1] for each in scopes or whole_tool}


def _applies(session: Session, decision: Decision, grant: Approval) -> bool:
    """It is for the same user, and whoever gave it could approve this call today."""
    today = replace(grant, approver_lists=decision.rules.approver_lists)
    may_approve = why_not_allowed(session.policy.ruleset, grant.votes[-1].by, today) is None
    return may_approve and grant.record.user == session.caller.user


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _leaves(child)
    elif value != "":
        yield str(value)
