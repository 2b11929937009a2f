"""Ties calls to their session's approvals. A grant is an approval that has been given and not yet used."""

import secrets
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from toolrein.approvals import leases, reasons, repeats
from toolrein.approvals.people import is_self_approval
from toolrein.approvals.quorum import counted_votes
from toolrein.approvals.views import shown_arguments, shown_text
from toolrein.core.approvals import Approval
from toolrein.core.cache import lazy
from toolrein.core.conversation import Call, new_call_id, user_messages
from toolrein.core.records import VerdictRecord
from toolrein.core.text import clip, digest
from toolrein.enforcement import session_grants, sessions
from toolrein.policy.decision import Batch, Decision, Verdicts
from toolrein.policy.fingerprints import exact_fingerprint
from toolrein.policy.judge import judge
from toolrein.policy.policy import Policy
from toolrein.policy.session import Session
from toolrein.policy.violations import Violation
from toolrein.store import Transaction

_LONGEST_REQUEST = 2000


def approved_call(approval: Approval) -> Call:
    """The call that an approval is for, with any edit."""
    text = approval.text_of(approval.arguments or {}) if approval.revision else approval.text
    return Call(new_call_id(), approval.tool, text, approval.free_text, from_approval=True)


def judge_again(
    verdicts: Verdicts, approvals: Mapping[str, Approval | None], policy: Policy, now: float
) -> Verdicts:
    """After a hold: each unrecorded call as the model wrote it, or as an approver edited it."""
    session = sessions.under(verdicts.session, policy)
    by_choice = []
    for choice in verdicts.by_choice:
        batch, decisions = Batch(session, now), []
        for decision in choice:
            if not decision.recorded:
                call, approval = decision.original, decision.approval and approvals[decision.approval.id]
                if approval and approval.revision and approval.is_open:
                    call = replace(call, arguments=approved_call(approval).arguments, from_approval=True)
                decision = replace(judge(batch, call), original=decision.original, approval=approval)
            batch.add(decision)
            decisions.append(decision)
        by_choice.append(decisions)
    return replace(verdicts, session=session, by_choice=by_choice)


def end_hold(tx: Transaction, approval_ids: Iterable[str], answered: bool) -> None:
    """Note that no client waits for these approvals any more, and whether theirs got a reply."""
    for approval in filter(None, map(tx.approvals.get, approval_ids)):
        tx.approvals.put(replace(approval, answered=answered, holder="", waiter=""))


class Grants:
    """A session's approvals, within one run of a commit."""

    def __init__(self, tx: Transaction, session: Session, now: float, answered: bool) -> None:
        """`answered`: the client will get its reply without waiting for approvals opened now."""
        self._tx = tx
        self._session = session
        self._policy = session.policy
        self._now = now
        self._answered = answered
        self._claimed: set[str] = set()  # by a call of this reply

    @lazy
    def _approvals(self) -> dict[str, Approval]:
        caller = self._session.caller
        return {each.id: each for each in self._tx.approvals.in_session(caller.agent, caller.session)}

    @lazy
    def _user_messages(self) -> list[str]:
        return user_messages(self._session.conversation.history)

    @lazy
    def _user_turn(self) -> str:
        return digest(str(len(self._user_messages)), *self._user_messages[-1:])

    def consult(self, decision: Decision) -> Decision:
        """Apply what people have said of this call, if anything."""
        held = decision.approval
        approval = (
            (self._approvals.get(held.id) or self._tx.approvals.get(held.id))
            if held
            else self._find(decision)
        )
        if approval is None:
            return self._with_session_grants(replace(decision, approval=None) if held else decision)
        decision, rule = replace(decision, approval=None), approval.record.rule
        if approval.status == "rejected":
            reason = f": {approval.rejection_reason}" if approval.rejection_reason else ""
            refusal = Violation("rejected", f"a person rejected it{reason}", rule)
        elif approval.status == "expired" or (approval.is_open and approval.expires <= self._now):
            refusal = Violation("expired", "nobody approved it in time", rule)
        elif not approval.is_open or approval.id in self._claimed:
            message = "the same call was approved once, and that approval is taken"
            return decision.with_violations([Violation("duplicate", message, rule)])
        elif approval.status == "pending" or (held and held.revision != approval.revision):
            return decision if decision.state == "denied" else self._join(decision, approval)
        else:
            return self._grant(decision, approval)
        if not approval.told:
            approval.told = True
            self._tx.approvals.put(approval)
        # A held call's last verdict is written by the rejection or the expiry itself.
        return replace(decision, violations=(refusal, *decision.violations), recorded=held is not None)

    def use(self, decision: Decision) -> None:
        """A grant is used once, whether or not its call is released."""
        approval = decision.approval
        if approval and approval.status == "approved" and approval.is_open:
            approval.outcome = "released" if decision.state == "allowed" else "refused"
            if approval.outcome == "released":
                repeats.note_release(self._tx, approval, self._now)
            elif violation := decision.violation:
                again = "it needs a new approval, because " if violation.asks else ""
                approval.refusal = again + self._policy.redactor.text(violation.message)
            # The model must be told that the call which ran is not the one that it wrote.
            approval.told = approval.told or not (approval.revision and approval.outcome == "released")
            approval.end()
            self._tx.approvals.put(approval)

    def lack_of_room(self) -> Violation | None:
        """The violation if one more pending approval would be too many."""
        settings = self._policy.rules.approvals
        if sum(approval.status == "pending" for approval in self._approvals.values()) < settings.max_pending:
            return None
        message = f"this session already has {settings.max_pending} calls waiting for approval"
        return Violation("approval", message, settings.at("max_pending"))

    def open(self, decision: Decision, record: VerdictRecord) -> Decision:
        """Ask people about a pending call."""
        redactor, rules, call = self._policy.redactor, decision.rules, decision.call
        arguments, approval_id = decision.arguments or {}, "apr_" + secrets.token_hex(6)
        asking = [each for each in decision.violations if not each.shadow]
        request = "".join(self._user_messages[-1:])[: 8 * _LONGEST_REQUEST]
        shown = shown_arguments(redactor, arguments, decision.redact)
        earlier = decision.approval  # a grant for this call that proved not to be enough
        approval = Approval(
            id=approval_id,
            created=self._now,
            expires=self._now + self._policy.rules.approvals.expires,
            record=replace(record, approval_id=approval_id),
            why=list(dict.fromkeys(shown_text(redactor, each.message) for each in asking)),
            explained=reasons.explain(decision, shown, redactor),
            subjects=[each.subject for each in asking if each.subject],
            request=clip(shown_text(redactor, request), _LONGEST_REQUEST),
            arguments=arguments,
            shown=shown,
            covers={}
            if earlier and earlier.revision
            else session_grants.offer(self._policy, decision, shown),
            revision=earlier.revision if earlier else 0,
            redact=decision.redact,
            free_text=call.free_text,
            needed=rules.enforced.quorum,
            approver_lists=rules.approver_lists,
            tool=call.name,
            schema=decision.tool.schema.decode(errors="replace"),
            asks_approval=decision.tool.asks_approval,
            declared_risk=decision.tool.declared_risk,
            text=call.arguments,
            waiter="" if self._answered else leases.THIS_PROCESS,
            answered=self._answered,
            holder=leases.THIS_PROCESS,
            fingerprint=earlier.fingerprint if earlier else exact_fingerprint(call.name, arguments),
            request_digest=self._session.conversation.digest(),
            user_turn=self._user_turn,
            once_keys=[claim.key for claim in decision.once if not claim.applied.shadow],
        )
        self._name_duplicates(approval)
        self._tx.approvals.put(approval)
        leases.renew(self._tx, self._now)
        self._approvals[approval.id] = approval
        return self._join(decision, approval)

    def _name_duplicates(self, new: Approval) -> None:
        """Two held calls that `once` counts as the same name each other, unless they are choices of one reply."""
        for other in self._approvals.values() if new.once_keys else ():
            if (
                other.is_open
                and other.id not in self._claimed
                and not set(other.once_keys).isdisjoint(new.once_keys)
            ):
                new.why.append(f"it is a duplicate of {other.id}, which is also held")
                other.why.append(f"it is a duplicate of {new.id}, which is also held")
                self._tx.approvals.put(other)

    def _with_session_grants(self, decision: Decision) -> Decision:
        if decision.state != "pending":
            return decision
        return session_grants.waived(self._session, decision, self._approvals.values(), self._now)

    def _find(self, decision: Decision) -> Approval | None:
        if decision.arguments is None or not self._approvals:
            return None
        name = decision.call.name
        forms = {exact_fingerprint(name, decision.arguments), exact_fingerprint(name, decision.unrepaired)}
        for approval in reversed(self._approvals.values()):
            as_made = approval.fingerprint in forms
            if approval.is_open and approval.expires > self._now:
                is_same_tool = approval.tool == name
                if (is_same_tool and exact_fingerprint(name, approval.arguments) in forms) or (
                    as_made and approval.status == "pending"
                ):
                    return approval
            elif as_made and approval.status == "rejected" and approval.user_turn == self._user_turn:
                return approval
        return None

    def _join(self, decision: Decision, approval: Approval) -> Decision:
        """Have the call wait for an approval that is pending."""
        self._claimed.add(approval.id)
        if not self._answered and approval.waiter != leases.THIS_PROCESS:
            approval.waiter = leases.THIS_PROCESS
            self._tx.approvals.put(approval)
            leases.renew(self._tx, self._now)
        if approval.user_turn != self._user_turn:
            approval.user_turn = self._user_turn
            self._tx.approvals.put(approval)
        if decision.state == "allowed":
            waits = Violation("approval", "it needs a person's approval", approval.record.rule, asks=True)
            decision = decision.with_violations([waits])
        return replace(decision, approval=approval)

    def _grant(self, decision: Decision, approval: Approval) -> Decision:
        self._claimed.add(approval.id)
        rules, violations = decision.rules, decision.violations
        today = replace(approval, approver_lists=rules.approver_lists)
        ruleset, user = self._policy.ruleset, self._session.caller.user
        # Another user of the session may be the one who collects it.
        voters = [
            vote for vote in counted_votes(ruleset, today) if not is_self_approval(ruleset, vote.by, user)
        ]
        decision = replace(decision, approval=approval)
        if len(voters) < rules.enforced.quorum:
            message = "the rules changed, and its approval is no longer enough"
            return replace(
                decision,
                violations=(Violation("approval", message, rules.enforced.approval_rule), *violations),
            )
        left = tuple(each for each in violations if not (each.asks and self._was_seen(each, approval)))
        waived = self._with_session_grants(replace(decision, violations=left))
        if waived.state != "pending":
            return waived
        # There is a new reason to ask. This grant ends, and a new approval shows that reason first.
        self.use(waived)
        return replace(decision, violations=tuple(dict.fromkeys(left + violations)))

    def _was_seen(self, violation: Violation, approval: Approval) -> bool:
        """A grant waives only what its approver saw."""
        if violation.shadow or violation.reason == "approval":
            return True
        if violation.subject and approval.subjects:
            return violation.subject in approval.subjects
        return shown_text(self._policy.redactor, violation.message) in approval.why
