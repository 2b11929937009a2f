"""Acts on decisions that people made after the reply had stopped waiting for them."""

import time
from collections.abc import Sequence

from toolrein.core.approvals import Approval
from toolrein.core.conversation import Call, ModelTurn
from toolrein.dialects.base import Reply
from toolrein.enforcement.grants import approved_call
from toolrein.enforcement.journal import JournalChanges
from toolrein.gateway.flow import Filter
from toolrein.policy.advice import sentence


class LateDecisions(Filter):
    """Either tells the model of a decision, or sets `resumed` to the approved calls, to be sent in its place."""

    resumed: Sequence[Call] = ()
    _reported: Sequence[Approval] = ()

    async def request(self) -> None:
        request, session = self.flow.request, self.flow.session
        # Clients also send side requests in a session, such as for a title. Those offer other tools.
        for approval in session.approvals if self.flow.route.kind == "generate" else ():
            if approval.tool not in session.selection.offered:
                continue
            is_grant = approval.status == "approved" and approval.is_open and approval.expires > time.time()
            if is_grant and self._can_resume(approval):
                self.resumed = [*self.resumed, approved_call(approval)]
            elif not approval.told and (is_grant or not approval.is_open):
                self._reported = [*self._reported, approval]
        if self._reported:
            lines = (
                f"[toolrein] The call to `{each.tool}` ({each.id}) {_outcome(each)}"
                for each in self._reported
            )
            request.append(request.notice("\n".join(lines)))

    def response(self, reply: Reply, delivered: ModelTurn | None, changes: JournalChanges) -> None:
        if delivered or self.flow.request.choices > 1:
            changes.reported += [approval.id for approval in self._reported]

    def _can_resume(self, approval: Approval) -> bool:
        request, session = self.flow.request, self.flow.session
        is_automatic = session.policy.rules.approvals.resume == "automatic"
        return (
            (is_automatic or approval.request_digest == session.conversation.digest())
            and request.choices == 1
            and (request.callable is None or approval.tool in request.callable)
        )


def _outcome(approval: Approval) -> str:
    if approval.outcome == "released":
        return (
            "was edited by a person before it ran. The conversation shows their arguments, not the ones that you "
            "wrote. Go on from their version, and do not undo it."
        )
    if approval.status == "approved":
        return (
            f"has been approved{', with edits' if approval.revision else ''}, and has not run yet. Unless the user "
            f"no longer wants it, make the call now with exactly these arguments: {approved_call(approval).arguments}"
        )
    if approval.status == "rejected":
        reason = (
            f" The reason given: {sentence(approval.rejection_reason)}" if approval.rejection_reason else ""
        )
        return f"was rejected by a person, and did not run.{reason}"
    return "did not run: its approval expired."
