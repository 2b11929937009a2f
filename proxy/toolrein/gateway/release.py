"""The step that lets calls out. It runs inside the transaction that writes their records."""

from msgspec.structs import replace

from toolrein.approvals.stops import stop_for
from toolrein.core.charges import Level, Shortfall
from toolrein.core.conversation import CallContext, ModelTurn
from toolrein.core.records import VerdictRecord
from toolrein.dialects.fields import new_call_id
from toolrein.policy import limits
from toolrein.policy.runaways import repeat_violation, serial_violation
from toolrein.policy.scene import Judgement, Scene
from toolrein.policy.shortfalls import violation_for, worst
from toolrein.policy.violations import Violation
from toolrein.store import ReleasedCall, Transaction


class Release:
    """The calls of one choice of a reply, taken in order."""

    def __init__(self, tx: Transaction, scene: Scene, now: float) -> None:
        self._tx = tx
        self._scene = scene
        self._now = now
        self._agent = scene.caller.agent
        self._hopeful: list[Judgement] = []
        self._released: list[Judgement] = []
        self.levels: list[Level] = []

    def check_state(self, judgement: Judgement) -> None:
        """Object on the grounds that only the store knows: a stop switch, an earlier release."""
        if judgement.refused:
            return
        if stop := stop_for(self._tx.stops.all(), self._agent, judgement.call.name):
            words = f"an operator has stopped {'this tool' if stop.scope == 'tool' else 'the agent'}"
            self._object(judgement, Violation("banned", words, final=stop.scope != "tool"))
        for claim in judgement.once:
            call_id = self._tx.lookups.get(self._agent, self._once_mark(claim.key), self._now)
            if call_id and (earlier := self._tx.calls.find(self._agent, [call_id]).get(call_id)):
                self._object(judgement, repeat_violation(claim, earlier.outcome))

    def check_before_asking(self, judgement: Judgement) -> None:
        """Nobody is asked about a call that could not be released anyway."""
        if judgement.waits:
            self._object(judgement, serial_violation(judgement, self._hopeful))
            if judgement.approval is None:
                self._check_limits(judgement)
        elif judgement.released:
            self._object(
                judgement, serial_violation(judgement, [each for each in self._hopeful if each.waits])
            )
        if not judgement.refused:
            self._hopeful.append(judgement)

    def _check_limits(self, judgement: Judgement) -> list[Shortfall]:
        shortfalls = self._tx.counters.check(judgement.charges, self._now)
        if shortfall := worst(shortfalls):
            self._object(judgement, violation_for(shortfall, self._now))
        return shortfalls

    def _object(self, judgement: Judgement, violation: Violation | None) -> None:
        if violation:
            judgement.violations.append(
                replace(violation, shadow=True) if self._scene.policy.shadow else violation
            )

    def take_claims(self, judgement: Judgement) -> None:
        """Take all that the call claims, or none of it and object."""
        if not judgement.released:
            return
        shadow = self._scene.policy.shadow
        self._object(judgement, serial_violation(judgement, self._released))
        shortfalls = self._check_limits(judgement)
        # Shadow counters count what enforcing would have released, so that they tell what it would do.
        if not judgement.released or (shadow and judgement.violations):
            return
        self._released.append(judgement)
        if not shadow:
            self._make_id_unique(judgement)
        full = {shortfall.cap for shortfall in shortfalls}
        charges = [charge for charge in judgement.charges if not full.issuperset(charge.meter.caps)]
        self.levels += self._tx.counters.add(charges, self._now)
        for claim in judgement.once:
            self._tx.lookups.put(
                self._agent, self._once_mark(claim.key), judgement.call.id, self._now + limits.SESSION_LIFE
            )

    def _once_mark(self, key: str) -> str:
        return f"once:{key}:{self._scene.caller.session}"

    def _make_id_unique(self, judgement: Judgement) -> None:
        call = judgement.call
        history = self._scene.history
        in_history = call.id in [
            each.id for item in history if type(item) is ModelTurn for each in item.calls
        ]
        if not call.id_is_fixed and (in_history or self._tx.calls.taken(self._agent, call.id)):
            call.id = new_call_id()

    def remember(self, judgement: Judgement, record: VerdictRecord) -> None:
        self._tx.calls.put(
            ReleasedCall(
                agent=record.agent,
                call_id=judgement.call.id,
                tool=record.tool,
                ref=record.ref,
                session=record.session,
                user=record.user,
                task=record.task,
                request_id=record.request_id,
                trace_id=record.trace_id,
                span_id=record.parent_span_id or "",
                released_at=self._now,
                lineage=CallContext(judgement.fingerprint, self._scene.trail),
            )
        )
