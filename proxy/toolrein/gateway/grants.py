"""Ties the calls of a reply to their session's approvals, inside the transaction that settles them."""

import secrets

from msgspec.structs import replace

from toolrein.approvals import holders
from toolrein.approvals.people import why_not
from toolrein.approvals.views import shown_arguments, shown_text
from toolrein.core.approvals import Approval
from toolrein.core.cache import lazy
from toolrein.core.conversation import Message
from toolrein.core.records import VerdictRecord
from toolrein.core.text import clip, digest
from toolrein.policy.fingerprints import exact_fingerprint
from toolrein.policy.scene import Judgement, Scene
from toolrein.policy.violations import Violation
from toolrein.store import Transaction

_LONGEST_REQUEST = 2000


class Grants:
    def __init__(self, tx: Transaction, scene: Scene, now: float) -> None:
        self._tx = tx
        self._scene = scene
        self._now = now
        self._spoken_for: set[str] = set()

    @lazy
    def _approvals(self) -> list[Approval]:
        caller = self._scene.caller
        return self._tx.approvals.in_session(caller.agent, caller.session)

    @lazy
    def _user_messages(self) -> list[str]:
        said = (item for item in self._scene.history if isinstance(item, Message))
        return [item.text for item in said if item.role == "user" and not item.beside_results]

    @property
    def _user_turn(self) -> str:
        return digest(str(len(self._user_messages)), *self._user_messages[-1:])

    def consult(self, judgement: Judgement) -> None:
        """Apply what people have said of this call, if anything."""
        waited_for = judgement.approval
        approval = self._tx.approvals.get(waited_for.id) if waited_for else self._find(judgement)
        judgement.approval = None
        if approval is None:
            return
        rule = approval.record.rule
        if approval.status == "rejected":
            reason = f": {approval.rejection_reason}" if approval.rejection_reason else ""
            self._refuse(
                judgement, approval, Violation("rejected", f"a person rejected it{reason}", rule), waited_for
            )
        elif approval.status == "expired" or (approval.is_open and approval.expires <= self._now):
            self._refuse(
                judgement, approval, Violation("expired", "nobody approved it in time", rule), waited_for
            )
        elif not approval.is_open or approval.id in self._spoken_for:
            words = "the same call was approved once, and that approval is taken"
            judgement.violations.append(Violation("duplicate", words, rule))
        elif approval.status == "pending" or (waited_for and waited_for.revision != approval.revision):
            if not judgement.refused:
                self._join(judgement, approval)
        else:
            self._grant(judgement, approval)

    def _find(self, judgement: Judgement) -> Approval | None:
        if judgement.arguments is None or not self._approvals:
            return None
        name = judgement.call.name
        forms = {exact_fingerprint(name, judgement.arguments), exact_fingerprint(name, judgement.as_sent)}
        for approval in reversed(self._approvals):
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

    def _refuse(
        self, judgement: Judgement, approval: Approval, why: Violation, waited_for: Approval | None
    ) -> None:
        judgement.violations.insert(0, why)
        judgement.settled = waited_for is not None  # the decision wrote its verdict
        if not approval.told:
            approval.told = True
            self._tx.approvals.put(approval)

    def _join(self, judgement: Judgement, approval: Approval) -> None:
        self._spoken_for.add(approval.id)
        judgement.approval = approval
        if approval.user_turn != self._user_turn:
            approval.user_turn = self._user_turn
            self._tx.approvals.put(approval)
        if judgement.released:
            judgement.violations.append(
                Violation("approval", "it needs a person's approval", approval.record.rule, asks=True)
            )

    def _grant(self, judgement: Judgement, approval: Approval) -> None:
        self._spoken_for.add(approval.id)
        judgement.approval = approval
        rules = judgement.rules
        today = replace(approval, approver_lists=rules.approver_lists)
        voters = {
            vote.by for vote in approval.votes if not why_not(self._scene.policy.ruleset, vote.by, today)
        }
        if len(voters) >= rules.enforced.quorum:
            judgement.violations = [each for each in judgement.violations if not each.asks]
        else:
            words = "the rules changed, and its approval is no longer enough"
            judgement.violations.insert(0, Violation("approval", words, rules.enforced.approval_rule))

    def use(self, judgement: Judgement) -> None:
        """A grant is used once, whether its call is released or refused."""
        approval = judgement.approval
        if approval and approval.status == "approved":
            approval.outcome = "released" if judgement.released else "refused"
            approval.told = True
            approval.end()
            self._tx.approvals.put(approval)

    def check_room(self, judgement: Judgement) -> None:
        """Refuse a call that would be one pending approval too many."""
        settings = self._scene.policy.rules.approvals
        if sum(approval.status == "pending" for approval in self._approvals) >= settings.max_pending:
            words = f"this session already has {settings.max_pending} calls waiting for approval"
            judgement.violations.append(Violation("approval", words, settings.at("max_pending")))

    def open(self, judgement: Judgement, record: VerdictRecord, request_digest: str) -> Approval:
        policy, rules, call = self._scene.policy, judgement.rules, judgement.call
        arguments = judgement.arguments or {}
        record.approval_id = "apr_" + secrets.token_hex(6)
        approval = Approval(
            id=record.approval_id,
            created=self._now,
            expires=self._now + policy.rules.approvals.expires,
            record=replace(record),
            why=list(
                dict.fromkeys(
                    shown_text(policy.redactor, each.message)
                    for each in judgement.violations
                    if not each.shadow
                )
            ),
            request=clip(
                shown_text(policy.redactor, "".join(self._user_messages[-1:])[: 8 * _LONGEST_REQUEST]),
                _LONGEST_REQUEST,
            ),
            arguments=arguments,
            shown=shown_arguments(policy.redactor, arguments, judgement.redact),
            redact=judgement.redact,
            free_text=call.free_text,
            needed=rules.enforced.quorum,
            approver_lists=rules.approver_lists,
            tool=call.name,
            text=call.arguments,
            answered=not policy.rules.approvals.hold,
            holder=holders.THIS_PROCESS,
            fingerprint=exact_fingerprint(call.name, arguments),
            request_digest=request_digest,
            user_turn=self._user_turn,
        )
        self._tx.approvals.put(approval)
        holders.renew(self._tx, self._now)
        self._approvals.append(approval)
        self._join(judgement, approval)
        return approval
