"""What approvers see: enough to judge a call, and nothing that would let them act as its agent."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import asdict

from toolrein.approvals import leases, repeats
from toolrein.approvals.quorum import quorum_of
from toolrein.core.approvals import Approval
from toolrein.policy.redaction import EVERYTHING, Redactor
from toolrein.rules.ruleset import RuleSet
from toolrein.store import Transaction
from toolrein.store.audit.queries import iso_time

_HIDDEN = EVERYTHING - {"pii"}  # nobody can judge a mail or a payment without its recipient


def shown_arguments(
    redactor: Redactor, arguments: dict[str, Any], redact_fields: Iterable[str]
) -> dict[str, Any]:
    shown, _ = redactor.value(arguments, redact_fields, _HIDDEN)
    return shown if isinstance(shown, dict) else {"arguments": shown}


def shown_text(redactor: Redactor, text: str) -> str:
    return redactor.text(text, _HIDDEN)


def is_awaited(tx: Transaction, approval: Approval, now: float) -> bool:
    """Whether an agent's reply is being held open for it."""
    return approval.is_open and bool(approval.waiter) and leases.is_alive(tx, approval.waiter, now)


def current_view(tx: Transaction, ruleset: RuleSet, approval: Approval, now: float) -> dict[str, Any]:
    """`view`, with what changes while a call is pending: its quorum, its agent, and releases of the same call."""
    shown: dict[str, Any] = view(approval) | {
        "agent_waiting": is_awaited(tx, approval, now),
        "void_votes": [],
        "unreachable": None,
        "repeats": None,
    }
    if approval.status != "pending":
        return shown
    quorum, earlier = quorum_of(ruleset, approval), repeats.earlier_release(tx, approval, now)
    return shown | {
        "needed": quorum.needed,
        "approved_by": [vote.by for vote in quorum.votes],
        "void_votes": [vote.by for vote in approval.votes if vote not in quorum.votes],
        "unreachable": quorum.why_unreachable,
        "covers": shown["covers"] if quorum.needed == 1 else [],
        "repeats": earlier and {"id": earlier.approval_id, "released": iso_time(earlier.time)},
    }


def view(approval: Approval) -> dict[str, Any]:
    """Plain JSON values, with times in ISO 8601. Its text is a model's or a client's: escape it."""
    record, rejection = approval.record, approval.rejection
    is_approved = approval.status != "pending" and len(approval.votes) >= max(approval.needed, 1)
    final_vote = rejection or (approval.votes[-1] if is_approved else None)
    return {
        "id": approval.id,
        "status": approval.status,
        "tool": record.tool,
        "arguments": approval.shown,
        "free_text": approval.free_text,
        "risk": record.risk,
        "why": [approval.explained.get(each, each) for each in approval.why],
        "rule": record.rule,
        "agent": record.agent,
        "user": record.user,
        "user_verified": record.user_verified,
        "task": record.task,
        "session": record.session,
        "model": record.model,
        "request": approval.request,
        "needed": approval.needed,
        "approved_by": [vote.by for vote in approval.votes],
        "rejected_by": rejection.by if rejection else None,
        "rejection_reason": approval.rejection_reason,
        "revision": approval.revision,
        "edits": [asdict(edit) for edit in approval.edits],
        "outcome": approval.outcome,
        "refusal": approval.refusal,
        "scope": approval.scope,
        "covers": list(approval.covers.values()),
        "revoked_by": approval.revocation.by if approval.revocation else None,
        "created": iso_time(approval.created),
        "expires": iso_time(approval.expires),
        "decided_at": iso_time(final_vote.time) if final_vote else None,
    }
