"""Makes the audit records of requests and calls. Whatever a client or a model wrote is redacted here."""

import random
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from toolrein.core.identity import owner_of
from toolrein.core.records import Outcome, ReleasedCall, RequestRecord, ResultRecord, VerdictRecord
from toolrein.core.text import clip, digest, ordered_id, random_id
from toolrein.policy.decision import Decision, Verdicts
from toolrein.policy.policy import Policy
from toolrein.policy.session import Session

_LONGEST_RAW_ARGUMENTS = 16_384


def common_fields(session: Session) -> dict[str, Any]:
    """What every record of a request, or of a call in it, says of who made it."""
    identity, caller = session.identity, session.caller
    return {
        "request_id": identity.request_id,
        # Without the client's own trace, a session is one trace.
        "trace_id": identity.trace_id or digest(caller.agent, caller.session),
        "span_id": random_id(8),
        "session": caller.session,
        "agent": caller.agent,
        "user": caller.user,
        "user_verified": caller.user_verified,
        "task": caller.task,
        "named_task": identity.task and session.policy.stored_name(identity.task),
        "rules_version": session.policy.ruleset.version,
    }


def draft(session: Session, request: RequestRecord | None, decision: Decision, now: float) -> VerdictRecord:
    """The record of a call without its verdict, which `with_verdict` adds once the limits have been checked."""
    call, rules, redactor = decision.call, decision.rules, session.policy.redactor
    if decision.arguments is None:
        text, redacted = redactor.value(call.arguments, decision.redact)
        arguments = {"_raw": clip(text, _LONGEST_RAW_ARGUMENTS)}
    else:
        arguments, redacted = redactor.value(decision.arguments, decision.redact)
    return VerdictRecord(
        **common_fields(session),
        time=now,
        parent_span_id=request.span_id if request else session.identity.parent_span_id,
        ref=ordered_id(random.randbytes(8)),
        model=request.model if request else None,
        tool=session.policy.stored_name(call.name),
        call_id="",
        risk=str((rules.shadow or rules.enforced).risk),
        arguments=arguments,
        redacted=redacted,
        verdict="denied",
        reason=None,
        detail=None,
        rule=None,
        shadow=False,
        cost_micro_usd=0,
        run_by=decision.run_by,
        attempt=request.attempt if request else 0,
        groups=session.caller.groups,
        repairs=tuple(map(redactor.text, decision.repairs)),
        hinted_risk=str(decision.tool.hinted_risk) if decision.tool.hinted_risk else UNSET,
    )


def with_verdict(policy: Policy, drafted: VerdictRecord, decision: Decision) -> VerdictRecord:
    record, violation, rules = replace(drafted), decision.violation, decision.rules
    record.notes = tuple(map(policy.redactor.text, decision.notes))
    for grant in decision.session_grants:  # an approver's name is not redacted, though it may be an address
        record.notes += (f"{grant.votes[-1].by} approved this for the session, in {grant.id}.",)
    record.session_grants = tuple(grant.id for grant in decision.session_grants)
    record.call_id = policy.stored_id(decision.call.id)
    record.verdict = "allowed" if violation is None else "pending" if violation.asks else "denied"
    if approval := decision.approval:
        record.ref, record.approval_id = approval.record.ref, approval.id
    record.shadow = violation.shadow if violation else policy.shadow or rules.shadow is not None
    record.cost_micro_usd = (rules.shadow or rules.enforced).cost if decision.state == "allowed" else 0
    if violation:
        record.reason, record.rule = violation.reason, violation.rule
        record.detail = policy.redactor.text(violation.message)
    return record


def of_result(policy: Policy, call: ReleasedCall, outcome: Outcome, now: float) -> ResultRecord:
    return ResultRecord(
        time=now,
        request_id=call.request_id,
        trace_id=call.trace_id,
        span_id=random_id(8),
        parent_span_id=call.span_id,
        session=call.session,
        agent=call.agent,
        user=call.user,
        user_verified=bool(owner_of(call.session)),
        task=call.task,
        ref=call.ref,
        tool=call.tool,
        call_id=policy.stored_id(call.call_id),
        outcome=outcome,
        duration_ms=round(max(now - call.released_at, 0) * 1000, 1),
    )


def with_ending(request: RequestRecord, verdicts: Verdicts, follows_refusal: bool) -> RequestRecord:
    """A request's record, with any back-off, and with how it went if the model was being asked again."""
    request = replace(request, duration_ms=request.duration_ms + 1000 * verdicts.waited)
    if follows_refusal:
        states = {each.state for each in verdicts}
        went = "answered" if not states else "refused" if states == {"denied"} else "mended"
        return replace(request, reask="failed" if request.error else went)
    return request
