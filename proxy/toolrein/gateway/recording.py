"""Turns what happened into records. Whatever a client or a model wrote is redacted here."""

import secrets
from typing import Any

from toolrein.core.conversation import Caller
from toolrein.core.errors import Refused
from toolrein.core.records import Refusal, RequestRecord, VerdictRecord
from toolrein.core.text import clip, digest
from toolrein.dialects.base import Request
from toolrein.gateway.identity import Identity
from toolrein.policy.policy import Policy
from toolrein.policy.scene import Judgement, Scene
from toolrein.policy.selection import Selection
from toolrein.transport.targets import Target

_LONGEST_RAW_ARGUMENTS = 16_384


class Recorder:
    def __init__(self, policy: Policy, identity: Identity, caller: Caller, request_id: str) -> None:
        self._policy = policy
        self._parent_span_id = identity.parent_span_id
        self._context: dict[str, Any] = {
            "request_id": request_id,
            # Without the client's own trace, a session is one trace.
            "trace_id": identity.trace_id or digest(caller.agent, caller.session),
            "session": caller.session,
            "agent": caller.agent,
            "user": caller.user,
            "task": caller.task,
            "named_task": identity.task and self.name(identity.task),
            "rules_version": policy.ruleset.version,
        }

    def name(self, name: str) -> str:
        return self._policy.stored_name(name)

    def request(
        self, dialect: str, request: Request, target: Target, selection: Selection, now: float
    ) -> RequestRecord:
        return RequestRecord(
            **self._context,
            time=now,
            span_id=secrets.token_hex(8),
            parent_span_id=self._parent_span_id,
            dialect=dialect,
            provider=target.name,
            server=target.server,
            model=self.name(request.model),
            stream=request.stream,
            tools_offered=selection.offered_on_record,
            tools_hidden=selection.hidden_on_record,
        )

    def refusal(self, refused: Refused, shadow: bool) -> Refusal:
        return Refusal(refused.code, self._policy.redactor.text(refused.message), refused.rule, shadow)

    def verdict(self, request: RequestRecord, judgement: Judgement, scene: Scene) -> VerdictRecord:
        """The record of a call, but for its verdict, which `with_verdict` adds once the limits have spoken."""
        call, rules, redactor = judgement.call, judgement.rules, self._policy.redactor
        if judgement.arguments is None:
            text, redacted = redactor.malformed(call.arguments, judgement.redact)
            arguments = {"_raw": clip(text, _LONGEST_RAW_ARGUMENTS)}
        else:
            arguments, redacted = redactor.value(judgement.arguments, judgement.redact)
        return VerdictRecord(
            **self._context | {"rules_version": scene.policy.ruleset.version},
            time=scene.now,
            span_id=secrets.token_hex(8),
            parent_span_id=request.span_id,
            ref=secrets.token_hex(12),
            model=request.model,
            tool=self.name(call.name),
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
            run_by=judgement.run_by,
            attempt=request.attempt,
            repairs=tuple(map(redactor.text, judgement.repairs)),
            notes=tuple(map(redactor.text, judgement.notes)),
        )

    def with_verdict(self, record: VerdictRecord, judgement: Judgement) -> VerdictRecord:
        violation, rules = judgement.violation, judgement.rules
        record.call_id = self.name(judgement.call.id)
        record.verdict = "allowed" if violation is None else "pending" if violation.asks else "denied"
        if approval := judgement.approval:
            record.ref, record.approval_id = approval.record.ref, approval.id
        record.shadow = violation.shadow if violation else self._policy.shadow or rules.shadow is not None
        record.cost_micro_usd = (rules.shadow or rules.enforced).cost if judgement.released else 0
        if violation:
            record.reason, record.rule = violation.reason, violation.rule
            record.detail = self._policy.redactor.text(violation.message)
        return record
