"""The transaction that charges a request, takes its calls' share of the limits, and writes the records.

A call is released by this commit and by nothing else. That keeps limits exact when replies race, and leaves
no released call unrecorded.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from toolrein.approvals.stops import described, stop_for
from toolrein.core.approvals import Approval
from toolrein.core.cache import lazy
from toolrein.core.charges import Charge, Level
from toolrein.core.conversation import Call, CallContext, ModelTurn, new_call_id
from toolrein.core.records import Record, ReleasedCall, SwitchRecord, VerdictRecord
from toolrein.core.text import random_id
from toolrein.enforcement import handoff, records, sessions
from toolrein.enforcement.backlog import is_first
from toolrein.enforcement.budgets import Spend
from toolrein.enforcement.grants import Grants, end_hold
from toolrein.enforcement.outage import goes_on_without_store
from toolrein.enforcement.own_checks import unless_endless
from toolrein.policy import limits
from toolrein.policy.advice import sentence
from toolrein.policy.decision import Decision, Verdicts
from toolrein.policy.runaways import SerialCalls, repeat_violation
from toolrein.policy.session import Session
from toolrein.policy.shortfalls import violation_for, worst
from toolrein.policy.violations import Violation
from toolrein.store import Transaction


@dataclass(slots=True)
class Committed:
    """What a transaction wrote, for telemetry and notifications."""

    session: Session
    records: list[Record] = field(default_factory=list)
    levels: list[Level] = field(default_factory=list)  # of the counters that were charged
    approvals: list[Approval] = field(default_factory=list)  # new ones


@dataclass
class Commit:
    """One commit, ready to be run. `run` changes nothing outside its transaction, so it can be run again."""

    verdicts: Verdicts
    spend: Spend | None
    judged_at: float
    asks_people: bool  # a pending call gets an approval, and a grant can be used
    may_hold: bool  # a pending call keeps the reply's allowed calls unrecorded
    delivered: bool  # the client is still there to get the reply
    waited_for: Iterable[str]  # the approvals whose hold this commit ends
    amend: Callable[[Decision], Decision] | None

    def __post_init__(self) -> None:
        """Redaction is done now, so that the store is not locked meanwhile."""
        session, request = self.verdicts.session, self.verdicts.request
        decisions = [*(self.spend.already_run if self.spend else ()), *self.verdicts]
        self.drafts: dict[Call, VerdictRecord] = {
            each.original: records.draft(session, request, each, self.judged_at)
            for each in decisions
            if not each.recorded
        }

    def run(self, tx: Transaction, now: float) -> tuple[Verdicts, Committed]:
        committed = Committed(self.verdicts.session)
        if self._receipt and not is_first(tx, self._receipt, now):
            return self.verdicts, committed
        committed.levels += _charge(tx, self._reservation_id, self.spent(now), now)
        verdicts = _Release(self, tx, now, committed).run() if any(self.verdicts.by_choice) else self.verdicts
        committed.records[:0] = self._spend_records(verdicts)
        end_hold(tx, self.waited_for, self.delivered)
        tx.audit.append(committed.records)
        return verdicts, committed

    def without_store(self) -> tuple[Verdicts, list[Record], Callable[[Transaction, float], list[Level]]]:
        """The verdicts as they stand, their records, and a write of both for when the store is back.

        The write refers to none of the conversation, since many may have to be kept.
        """
        made = self._spend_records(self.verdicts)
        made += [self.record_of(each) for each in self.verdicts if not each.recorded]
        reservation, receipt = self._reservation_id, self._receipt or random_id(12)
        policy = self.verdicts.session.policy
        claims = list(zip(self._spent_claims(), self.spent(self.judged_at), strict=True))
        waited_for, delivered = self.waited_for, self.delivered

        def write(tx: Transaction, now: float) -> list[Level]:
            if not is_first(tx, receipt, now):
                return []
            # Dated now: a counter takes a charge from the past as a sign that its later ones are misdated.
            due = [claim for claim, charge in claims if charge.meter.expires > now]
            levels = _charge(tx, reservation, limits.charges_at(policy, due, now), now)
            end_hold(tx, waited_for, delivered)
            tx.audit.append(made)
            return levels

        by_choice = [[replace(each, recorded=True) for each in choice] for choice in self.verdicts.by_choice]
        return replace(self.verdicts, by_choice=by_choice), made, write

    def record_of(self, decision: Decision) -> VerdictRecord:
        record = records.with_verdict(self.verdicts.session.policy, self.drafts[decision.original], decision)
        if (violation := decision.violation) and violation.detail:
            record.detail = violation.detail
        taken = self.verdicts.session.handoff
        return handoff.continued(record, taken) if taken else record

    @property
    def _reservation_id(self) -> str | None:
        reservation = self.spend.reservation if self.spend else None
        return reservation.id if reservation and reservation.is_held else None

    @property
    def _receipt(self) -> str | None:
        """A name for the commit of a request that is recorded exactly once, even if the store fails during it."""
        session = self.verdicts.session
        if self.spend is None or not goes_on_without_store(session):
            return None
        return self.spend.request.request_id + self.spend.request.span_id

    def spent(self, now: float) -> list[Charge]:
        """What has been spent already, and so is counted whatever the limits say."""
        return limits.charges_at(self.verdicts.session.policy, self._spent_claims(), now)

    def _spent_claims(self) -> list[limits.Claim]:
        if self.spend is None:
            return []
        session, request = self.verdicts.session, self.spend.request
        claims = [claim for each in self.spend.already_run for claim in each.claims]
        if usage := request.usage:
            tokens, cost = usage.input + usage.output, request.cost_micro_usd or 0
            claims[:0] = limits.spend_claims(session.policy, session.caller, tokens, cost)
        return [claim for claim in claims if claim.amount]

    def _spend_records(self, verdicts: Verdicts) -> list[Record]:
        if self.spend is None:
            return []
        request = records.with_ending(self.spend.request, verdicts, self.spend.follows_refusal)
        if self.spend.reservation and self.spend.reservation.without_store:
            request.without_store = True
        if (
            (stop := verdicts.session.stop)
            and request.refusal
            and request.refusal.reason == "banned"
            and not request.refusal.rule
        ):
            words = described(stop)
            request.refusal = replace(request.refusal, message=sentence(words[0].upper() + words[1:]))
        return [request, *map(self.record_of, self.spend.already_run)]


def _charge(tx: Transaction, reservation_id: str | None, charges: list[Charge], now: float) -> list[Level]:
    if reservation_id:
        tx.counters.release(reservation_id)
    return tx.counters.add(charges, now) if charges else []


class _Release:
    """One run of a commit over a reply's calls. The first pass finds who must wait, and the second releases."""

    def __init__(self, commit: Commit, tx: Transaction, now: float, committed: Committed) -> None:
        self._commit = commit
        self._session = commit.verdicts.session
        self._agent = self._session.caller.agent
        self._tx = tx
        self._now = now
        self._committed = committed
        self._grants = Grants(tx, self._session, now, answered=not commit.may_hold)
        taken = self._session.handoff  # its call is already remembered, and gets one outcome under that id
        self._continued_id = taken.call_id if taken and not taken.in_script else None

    def run(self) -> Verdicts:
        commit = self._commit
        examined = [list(self._examine(choice)) for choice in commit.verdicts.by_choice]
        holding = commit.may_hold and any(each.state == "pending" for choice in examined for each in choice)
        by_choice = [list(self._conclude(choice, holding)) for choice in examined]
        session = self._session
        if refused := [each for choice in by_choice for each in choice if each.state == "denied"]:
            session = sessions.with_unavailable(self._tx, session, refused, self._now)
        return replace(commit.verdicts, session=session, by_choice=by_choice, is_held=holding)

    def _examine(self, choice: Sequence[Decision]) -> Iterator[Decision]:
        """Add what the store knows against each call, apply grants, and open approvals."""
        amend = self._commit.amend
        going, waiting = SerialCalls(), SerialCalls()
        for decision in choice:
            if decision.recorded:
                yield decision
                continue
            was_held = decision.approval is not None
            decision = amend(self._with_stored(amend(decision))) if amend else self._with_stored(decision)
            if self._commit.asks_people:
                decision = self._grants.consult(decision)
            if decision.state == "pending":
                decision = self._ask(self._add(decision, going.violation_for(decision)), was_held)
            elif decision.state == "allowed":
                decision = self._add(decision, waiting.violation_for(decision))
            if decision.state != "denied":
                going.add(decision)
            if decision.state == "pending":
                waiting.add(decision)
            yield decision

    def _with_stored(self, decision: Decision) -> Decision:
        """A stop switch, or an earlier release of a `once` call."""
        if decision.state == "denied":
            return decision
        if stop := self._stop_for(decision):
            message = f"an operator has stopped {'this tool' if stop.scope == 'tool' else 'the agent'}"
            stopped = Violation("banned", message, final=stop.scope != "tool", detail=described(stop))
            decision = self._add(decision, stopped)
        for claim in decision.once:
            call_id = self._tx.lookups.get(self._agent, self._once_lookup(claim.key), self._now)
            if call_id and (earlier := self._tx.calls.find(self._agent, [call_id]).get(call_id)):
                decision = self._add(decision, repeat_violation(claim, call_id, earlier.outcome))
        return decision

    def _stop_for(self, decision: Decision) -> SwitchRecord | None:
        if not (stops := self._tx.stops.all()):
            return None
        calls, names = (decision, *decision.inner_calls), self._session.policy.names
        return next(
            filter(None, (stop_for(stops, self._agent, each.call.name, names) for each in calls)), None
        )

    def _ask(self, decision: Decision, was_held: bool) -> Decision:
        """Record a pending call. Nobody is asked about one that could not be released anyway."""
        is_new = decision.approval is None or not decision.approval.is_open
        if is_new:
            decision = unless_endless(self._session.policy, decision)
            decision = self._add(decision, self._check_limits(decision)[1])
        if is_new and decision.state == "pending":
            decision = self._add(decision, self._grants.lack_of_room())
        if decision.state != "pending" or (was_held and not is_new):
            return decision
        if is_new and self._commit.asks_people:
            decision = self._grants.open(decision, self._commit.record_of(decision))
            self._committed.approvals += filter(None, [decision.approval])
        self._committed.records.append(self._commit.record_of(decision))
        return decision

    def _conclude(self, choice: Sequence[Decision], holding: bool) -> Iterator[Decision]:
        """Give each call that need not wait its final verdict."""
        released = SerialCalls()
        for decision in choice:
            state = decision.state
            if decision.recorded or state == "pending" or (holding and state == "allowed"):
                yield decision
                continue
            if self._continued_id:
                decision = replace(
                    decision, call=replace(decision.call, id=self._continued_id, id_is_fixed=True)
                )
            if state == "allowed":
                decision = self._take_claims(decision, released)
            if decision.approval and decision.approval.status == "pending":
                decision = replace(decision, approval=None)  # denied on its own account; the approval goes on
            record = self._commit.record_of(decision)
            self._committed.records.append(record)
            self._grants.use(decision)
            if decision.state == "allowed" and not self._continued_id:
                self._remember(decision, record)
                if self._session.policy.names.servers and self._commit.verdicts.request:
                    handoff.leave(self._tx, self._session, decision, record, self._now)
            yield replace(decision, recorded=True)

    def _check_limits(self, decision: Decision) -> tuple[list[Charge], Violation | None]:
        """The charges that have room, and the violation if any has none."""
        charges = limits.charges_at(self._session.policy, decision.claims, self._now)
        shortfalls = self._tx.counters.check(charges, self._now)
        if (shortfall := worst(shortfalls)) is None:
            return charges, None
        full = {each.cap for each in shortfalls}
        return [each for each in charges if not full.issuperset(each.meter.caps)], violation_for(
            shortfall, self._now
        )

    def _take_claims(self, decision: Decision, released: SerialCalls) -> Decision:
        """Take all that the call claims, or none of it."""
        shadow = self._session.policy.shadow
        charges, violation = self._check_limits(decision)
        decision = self._add(self._add(decision, released.violation_for(decision)), violation)
        # Shadow counters count what enforcing would have released, so that they tell what it would do.
        if decision.state != "allowed" or (shadow and decision.violations):
            return decision
        released.add(decision)
        call = decision.call
        if not (shadow or call.id_is_fixed) and self._is_taken(call.id):
            decision = replace(decision, call=replace(call, id=new_call_id()))
        self._committed.levels += self._tx.counters.add(charges, self._now)
        for claim in decision.once:
            expires = self._now + limits.SESSION_LIFE
            self._tx.lookups.put(self._agent, self._once_lookup(claim.key), decision.call.id, expires)
        return decision

    def _add(self, decision: Decision, violation: Violation | None) -> Decision:
        if violation is None:
            return decision
        return decision.with_violations(
            [replace(violation, shadow=True) if self._session.policy.shadow else violation]
        )

    def _once_lookup(self, key: str) -> str:
        return f"once:{key}:{self._session.caller.session}"

    def _is_taken(self, call_id: str) -> bool:
        """Some providers number their calls afresh in each reply, but a result must lead back to one call."""
        return call_id in self._ids_in_history or self._tx.calls.taken(self._agent, call_id)

    @lazy
    def _ids_in_history(self) -> set[str]:
        history = self._session.conversation.history
        return {call.id for item in history if type(item) is ModelTurn for call in item.calls}

    def _remember(self, decision: Decision, record: VerdictRecord) -> None:
        has_fields = any(each.entry.trusted_fields for each in decision.rules.entries)
        arguments = decision.call.arguments or "{}" if has_fields else ""
        self._tx.calls.put(
            ReleasedCall(
                agent=record.agent,
                call_id=decision.call.id,
                tool=record.tool,
                ref=record.ref,
                session=record.session,
                user=record.user,
                task=record.task,
                request_id=record.request_id,
                trace_id=record.trace_id,
                span_id=record.parent_span_id or "",
                released_at=self._now,
                context=CallContext(
                    decision.fingerprint,
                    self._session.loops,
                    arguments=arguments,
                    replaced_id=_replaced_id(decision),
                ),
            )
        )


def _replaced_id(decision: Decision) -> str | None:
    original = decision.original
    if original.id_is_lost or original.from_approval:
        return ""
    return None if decision.call.id == original.id else original.id
