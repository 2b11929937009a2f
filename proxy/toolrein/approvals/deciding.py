"""Approving, rejecting and expiring. Each runs in the caller's write transaction, so a race has one winner."""

import re
import secrets
from typing import Any, Literal

from msgspec.structs import replace

from toolrein.approvals import edits, reasons
from toolrein.approvals.edit_checks import check_edit
from toolrein.approvals.people import DecisionError, Person, why_not_allowed, why_not_approve
from toolrein.approvals.quorum import as_of_today, has_voted, quorum_of
from toolrein.approvals.views import shown_arguments, shown_text
from toolrein.core import jsonio
from toolrein.core.approvals import APPROVAL_ID, Approval, Edit, Vote
from toolrein.core.records import DecisionRecord, DecisionWord, Record, Scope, TrafficRecord, VerdictRecord
from toolrein.policy.redaction import Redactor
from toolrein.rules.ruleset import RuleSet
from toolrein.store import Transaction

LONGEST_REASON = 2000
_EDITS_KEPT = 10
_BATCH = 200  # in one transaction, which holds up traffic while it lasts
_QUOTED_VALUE = re.compile(r"(?:(?<= being )|(?<= mentioning )).*", re.DOTALL)
_OUTDATED = ", before the edit"
_ONLY_ONCE = (
    "This call can only be approved once. No grant for the session is offered after an edit, for a quorum, "
    "after an untrusted result, or for a reason that cannot be named, such as a repeat."
)


def approve(
    tx: Transaction,
    ruleset: RuleSet,
    redactor: Redactor,
    person: Person,
    approval_id: str,
    now: float,
    arguments: dict[str, Any] | None = None,
    revision: int | None = None,
    scope: Scope = "once",
) -> Approval:
    """Add this person's vote. `arguments` is their edit, if any. `revision` is the one that the person saw."""
    approval = _pending(tx, ruleset, person, approval_id, now)
    if revision is not None and revision != approval.revision:
        raise DecisionError("The arguments were edited since you saw them. Look at the call again.", 409)
    if refusal := why_not_approve(ruleset, person, approval):
        raise DecisionError(refusal, 403)
    if why_not_allowed(ruleset, person, as_of_today(ruleset, approval)):
        raise DecisionError(f"{person.name} is no longer among this tool's approvers.", 403)
    quorum = quorum_of(ruleset, approval)
    approval.votes = quorum.votes  # whoever has lost the right to decide has lost their vote too
    is_edited = arguments is not None and _edit(tx, ruleset, redactor, person, approval, arguments, now)
    if scope == "session" and (is_edited or not approval.covers or quorum.needed > 1):
        raise DecisionError(_ONLY_ONCE)
    if not has_voted(ruleset, person.name, approval.votes):
        approval.votes.append(person.vote(now))
    elif len(approval.votes) < quorum.needed:
        raise DecisionError(f"{person.name} has already approved this call. It needs someone else too.", 409)
    if len(approval.votes) >= quorum.needed:
        approval.status, approval.needed = "approved", quorum.needed
    approval.scope = scope
    decision = _decision(approval, "approved", person.name, now)
    decision.covers = _covers_on_record(approval, redactor) if scope == "session" else ()
    decision.edited_arguments = approval.record.arguments if is_edited else None
    _save(tx, approval, [decision])
    return approval


def reject(
    tx: Transaction,
    ruleset: RuleSet,
    redactor: Redactor,
    person: Person,
    approval_id: str,
    now: float,
    why: str | None = None,
) -> Approval:
    approval = _pending(tx, ruleset, person, approval_id, now)
    why = (why or "").strip()
    if len(why) > LONGEST_REASON:
        raise DecisionError(f"Give the reason in at most {LONGEST_REASON} characters.")
    quorum = quorum_of(ruleset, approval)
    approval.needed, approval.votes = quorum.needed, quorum.votes
    approval.status, approval.rejection = "rejected", Vote(person.name, now)
    approval.rejection_reason = shown_text(redactor, why) or None
    decision = _decision(approval, "rejected", person.name, now)
    decision.why = redactor.text(why) or None
    detail = f"rejected by {person.name}" + (f": {decision.why}" if decision.why else "")
    approval.end()
    _save(tx, approval, [decision, _denial(approval, "rejected", detail, now)])
    return approval


def revoke(
    tx: Transaction, ruleset: RuleSet, redactor: Redactor, person: Person, approval_id: str, now: float
) -> Approval:
    """End a session grant. The call that was held for it stays approved. The admin may always do this."""
    approval = find(tx, approval_id)
    if not person.is_admin and (refusal := why_not_allowed(ruleset, person, approval)):
        raise DecisionError(refusal, 403)
    if not approval.covers_session(now):
        raise DecisionError(f"{approval.id} is not a session grant that is in force.", 409)
    decision = _decision(approval, "revoked", person.name, now)
    decision.covers = _covers_on_record(approval, redactor)
    approval.covers, approval.revocation = {}, Vote(person.name, now)
    _save(tx, approval, [decision])
    return approval


def expire_due(tx: Transaction, now: float) -> list[Approval]:
    """End pending approvals and unused grants whose time is up. `has_work` says whether more remain."""
    due = tx.approvals.due(now, _BATCH)
    for approval in due:
        detail = (
            "nobody decided in time" if approval.status == "pending" else "approved, but not used in time"
        )
        approval.status, approval.told = "expired", False
        approval.end()
        _save(
            tx,
            approval,
            [_decision(approval, "expired", None, now), _denial(approval, "expired", detail, now)],
        )
    return due


def take_outbox(tx: Transaction) -> list[Record]:
    """Decisions and switches of any process, each handed out once, for telemetry."""
    return tx.outbox.take(2 * _BATCH)


def has_work(tx: Transaction, now: float) -> bool:
    return tx.outbox.any() or tx.approvals.any_due(now)


def find(tx: Transaction, approval_id: str) -> Approval:
    approval_id = approval_id.strip().lower()
    if not re.fullmatch(APPROVAL_ID, approval_id):  # it may be a token pasted in the wrong place
        raise DecisionError("There is no such approval. An id is apr_ and 12 hex digits.", 404)
    if approval := tx.approvals.get(approval_id):
        return approval
    raise DecisionError(f"There is no approval {approval_id}.", 404)


def _pending(tx: Transaction, ruleset: RuleSet, person: Person, approval_id: str, now: float) -> Approval:
    approval = find(tx, approval_id)
    if refusal := why_not_allowed(ruleset, person, approval):
        raise DecisionError(refusal, 403)
    if approval.status in ("approved", "rejected"):
        by = " and ".join(_deciders(approval))
        raise DecisionError(f"{approval.id} was already {approval.status} by {by}.", 409)
    if approval.status == "expired" or approval.expires <= now:
        raise DecisionError(f"{approval.id} has expired.", 409)
    return approval


def _edit(
    tx: Transaction,
    ruleset: RuleSet,
    redactor: Redactor,
    person: Person,
    approval: Approval,
    edited: object,
    now: float,
) -> bool:
    """Apply an approver's edit, which clears earlier votes. False if it changes nothing."""
    if not isinstance(edited, dict):
        raise DecisionError("The arguments must be a JSON object.")
    if approval.free_text and (list(edited) != ["input"] or not isinstance(edited["input"], str)):
        raise DecisionError('This tool takes free text, so its arguments must be {"input": "the text"}.')
    try:
        jsonio.check_depth(edited)
        real = edits.restore(approval.arguments, approval.shown, edited)
    except (jsonio.TooDeep, RecursionError):
        raise DecisionError("The arguments are nested too deeply.") from None
    if edits.same(real, approval.arguments):
        return False
    shown = shown_arguments(redactor, real, approval.redact)
    edits.check_still_hidden(edited, shown)
    decision, questions = check_edit(tx, ruleset, redactor, approval, real, now)
    # The editor wrote what raises them, and any other approver now sees them.
    approval.why = list(
        dict.fromkeys(approval.why + [shown_text(redactor, each.message) for each in questions])
    )
    approval.subjects = approval.subjects + [each.subject for each in questions if each.subject]
    outdated = {
        message: words.removesuffix(_OUTDATED) + _OUTDATED for message, words in approval.explained.items()
    }
    approval.explained = outdated | reasons.explain(decision, shown, redactor)
    old = approval.arguments or {}
    edit = Edit(person.name, edits.changed(old, approval.shown, real), edits.changed(real, shown, old))
    approval.edits = [*approval.edits, edit][-_EDITS_KEPT:]
    recorded, kinds = redactor.value(real, approval.redact)
    approval.arguments, approval.shown = real, shown
    approval.record = replace(approval.record, arguments=recorded, redacted=kinds)
    approval.revision += 1
    approval.covers = {}  # it was worked out for another call
    approval.votes = []  # they were for another call
    return True


def _covers_on_record(approval: Approval, redactor: Redactor) -> tuple[str, ...]:
    """A scope quotes a value away from the context that it is detected by, so it follows the call's record."""
    covers = approval.covers.values()
    return tuple(
        redactor.text(_QUOTED_VALUE.sub("[REDACTED]", each) if approval.record.redacted else each)
        for each in covers
    )


def _deciders(approval: Approval) -> tuple[str, ...]:
    return tuple(vote.by for vote in ([approval.rejection] if approval.rejection else approval.votes))


def _decision(approval: Approval, word: DecisionWord, by: str | None, now: float) -> DecisionRecord:
    held = approval.record
    context = {name: getattr(held, name) for name in TrafficRecord.__struct_fields__}
    context.update(time=now, span_id=secrets.token_hex(8), parent_span_id=held.span_id)
    return DecisionRecord(
        **context,
        ref=held.ref,
        approval_id=approval.id,
        tool=held.tool,
        decision=word,
        by=by,
        status=approval.status,
        deciders=_deciders(approval),
        scope=approval.scope,
        waited_ms=max(now - approval.created, 0) * 1000,
    )


def _denial(
    approval: Approval, reason: Literal["rejected", "expired"], detail: str, now: float
) -> VerdictRecord:
    return replace(
        approval.record,
        time=now,
        span_id=secrets.token_hex(8),
        verdict="denied",
        reason=reason,
        detail=detail,
        cost_micro_usd=0,
        approval_id=approval.id,
    )


def _save(tx: Transaction, approval: Approval, records: list[DecisionRecord | VerdictRecord]) -> None:
    tx.approvals.put(approval)
    tx.audit.append(records)
    tx.outbox.add(records)
