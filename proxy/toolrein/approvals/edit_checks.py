"""Judges an approver's edit before it counts, so that a mistake does not use up the approval.

The conversation is not at hand here, so this does not replace the judging at release.
"""

from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from toolrein.approvals import reasons
from toolrein.approvals.people import DecisionError
from toolrein.approvals.views import shown_arguments, shown_text
from toolrein.core.approvals import Approval
from toolrein.core.conversation import Call, Tool, new_call_id
from toolrein.core.identity import Caller, Identity
from toolrein.core.risk import Risk
from toolrein.policy import limits
from toolrein.policy.decision import Batch, Decision
from toolrein.policy.judge import judge
from toolrein.policy.policy import Policy
from toolrein.policy.provenance import origins_owner, stored_origins
from toolrein.policy.redaction import Redactor
from toolrein.policy.selection import Selection
from toolrein.policy.session import Session
from toolrein.policy.shortfalls import violation_for, worst
from toolrein.policy.violations import Violation
from toolrein.rules.ruleset import RuleSet
from toolrein.store import Transaction

_policy = lru_cache(maxsize=1)(Policy)


def check_edit(
    tx: Transaction,
    ruleset: RuleSet,
    redactor: Redactor,
    approval: Approval,
    edited: dict[str, Any],
    now: float,
) -> tuple[Decision, list[Violation]]:
    """The decision on the edited call, and the reasons to ask that the edit brings.

    Raises DecisionError if the edit brings a reason to refuse it. A reason that the call has without
    the edit, such as a full rate limit, may be gone by its release.
    """
    session = _session(tx, _policy(ruleset), approval, now)
    before, after = (_judge(tx, session, approval, each, now) for each in (approval.arguments or {}, edited))
    brought = [each for each in after.violations if not (each.shadow or each in before.violations)]
    refusals = [each for each in brought if not each.asks]
    # Only its session could tell that a field holds a secret, so a message made here might quote it.
    may_quote_secret = not set(approval.redact) <= set(after.redact)
    if not refusals:
        return after, [] if may_quote_secret else brought
    if may_quote_secret:
        refusals = [replace(each, message="a rule does not allow it") for each in refusals]
    explained = reasons.explain(
        after, shown_arguments(redactor, after.arguments or {}, approval.redact), redactor
    )
    places = {shown_text(redactor, each.message): f" ({each.rule})" if each.rule else "" for each in refusals}
    why = "; ".join(explained.get(message, message) + place for message, place in places.items())
    raise DecisionError(
        f"The rules would refuse this edit: {why}. Nothing was changed, and the call is still pending."
    )


def _session(tx: Transaction, policy: Policy, approval: Approval, now: float) -> Session:
    """The call's session, as far as the store knows it. No edit changes a tool's risk, so there is no ceiling."""
    record = approval.record
    tool = Tool(
        approval.tool,
        schema=approval.schema.encode(),
        free_text=approval.free_text,
        asks_approval=approval.asks_approval,
        declared_risk=approval.declared_risk,
    )
    owners = (record.session, origins_owner(record.session)) if policy.follows_sources else ()
    journal = {
        name: value for each in owners for name, value in tx.journal.read(record.agent, each, now).items()
    }
    return Session(
        policy,
        Identity(record.agent),
        Caller(
            record.agent,
            record.session,
            record.user,
            record.task,
            Risk.CRITICAL,
            user_verified=record.user_verified,
            groups=record.groups,
        ),
        Selection(policy, {tool.name: tool}, {}),
        origins=stored_origins(journal),
    )


def _judge(
    tx: Transaction, session: Session, approval: Approval, arguments: dict[str, Any], now: float
) -> Decision:
    call = Call(
        new_call_id(), approval.tool, approval.text_of(arguments), approval.free_text, from_approval=True
    )
    decision = judge(Batch(session, now), call)
    shortfall = worst(tx.counters.check(limits.charges_at(session.policy, decision.claims, now), now))
    return decision.with_violations([violation_for(shortfall, now) if shortfall else None])
