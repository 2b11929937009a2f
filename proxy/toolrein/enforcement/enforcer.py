"""The interface through which every door enforces the rules."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from toolrein.approvals.waiter import ApprovalWaiter
from toolrein.core.concurrency import offload_if_large
from toolrein.core.conversation import Call, ModelTurn, Usage
from toolrein.core.errors import ProxyError, Refused, StoreDown
from toolrein.core.identity import Identity
from toolrein.core.records import Record, ReleasedCall, RequestRecord, SwitchRecord
from toolrein.enforcement import grants, origins, sessions
from toolrein.enforcement.backlog import Backlog
from toolrein.enforcement.budgets import Reservation, Spend
from toolrein.enforcement.commit import Commit, Committed
from toolrein.enforcement.journal import JournalChanges, StoredReply
from toolrein.enforcement.outage import Outage, goes_on_without_store, keeps_every_record, serves_text
from toolrein.enforcement.own_checks import Checker, CheckRound
from toolrein.enforcement.session_lookup import LookupKeys
from toolrein.enforcement.stored_context import StoredContext
from toolrein.policy import tasks
from toolrein.policy.decision import Decision, Verdicts
from toolrein.policy.judge import effort_of, judge_all
from toolrein.policy.policy import Policy
from toolrein.policy.prices import Tariff
from toolrein.policy.session import Conversation, Session
from toolrein.policy.violations import Violation
from toolrein.store import Store, Transaction

T = TypeVar("T")
_RENEW_SECONDS = 20
Choices = Sequence[Sequence[Call]]  # the calls of each choice of a reply; most replies have one choice


class Observer(Protocol):
    """Passes what happens on to telemetry and to people."""

    def committed(self, committed: Committed) -> None: ...
    def store_failed(self) -> None: ...
    def tools_changed(self, policy: Policy, server: str, tools: Sequence[str]) -> None: ...


class Clock:
    """The real time. The workbench and tests supply their own."""

    def now(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class Enforcer:
    """A door calls `open` for each request, `decide` on each reply, and `wait` if a call is pending.

    It may hand out a call only if its decision is `allowed` and `recorded`. If `decide` raises, or is never
    reached, the door calls `abandon`, so that the request is still charged and recorded. A door to a model
    also calls `reserve` before asking it and `save` afterwards. The process calls `catch_up` and `close`.
    """

    def __init__(
        self,
        store: Store,
        policy: Policy,
        observer: Observer,
        waiter: ApprovalWaiter | None,
        clock: Clock | None = None,
        checker: Checker | None = None,
    ) -> None:
        """With no `waiter`, nobody is asked: a pending call gets its verdict, but no approval.

        With no `checker`, a call that has own checks is refused.
        """
        self.store = store
        self.policy = policy  # replaced when the rules are edited
        self.clock = clock or Clock()
        self.observer = observer
        self._waiter = waiter
        self._checker = checker
        self._backlog = Backlog(store)
        self.outage = Outage(store, self._backlog)
        self._reservations: set[str] = set()  # the ids of those that are open
        self._renewed = 0.0

    async def stored_reply(self, policy: Policy, agent: str, key: str) -> StoredReply | None:
        """What was saved about the reply that a request continues. The door needs it to read the request."""
        return await self.transact(policy, lambda tx: StoredReply.read(tx, agent, key, self.clock.now()))

    async def stored_contexts(self, policy: Policy, agent: str, keys: Sequence[str]) -> list[StoredContext]:
        """What was saved about the cache or the compacted histories that a request builds on."""

        def read(tx: Transaction) -> list[StoredContext]:
            return [each for key in keys if (each := StoredContext.read(tx, agent, key, self.clock.now()))]

        return await self.transact(policy, read) or []

    async def save_context(self, session: Session, key: str, context: StoredContext) -> None:
        """Raises `StoreDown`, since a client that got the context anyway would be rid of its taint."""
        agent = session.caller.agent
        await self.transact(session.policy, lambda tx: context.write(tx, agent, key, self.clock.now()))

    async def released_calls(self, agent: str, call_ids: Iterable[str]) -> dict[str, ReleasedCall]:
        """Those of `call_ids` that were released to this agent, by id."""
        ids = list(call_ids)
        return await self.outage.run(self.policy, lambda tx: tx.calls.find(agent, ids)) if ids else {}

    async def journal_of(self, policy: Policy, agent: str, session: str) -> dict[str, Any]:
        return await self.transact(policy, lambda tx: tx.journal.read(agent, session, self.clock.now())) or {}

    async def open_without_history(self, policy: Policy, identity: Identity) -> Session:
        """`open`, for a request with no conversation. Only a header names its session, and nothing is written."""
        if self.outage.is_down(policy) and not self.outage.can_serve(policy):
            raise StoreDown("The store is down, and no more requests can be recorded later.")
        session = sessions.without_store(policy, identity, Conversation())
        rules, agent = policy.rules, identity.agent
        task, matched, refusal = tasks.default_task(rules, agent), False, None
        if identity.task:
            task, refusal = sessions.task_or_refusal(policy, agent, identity.task)
        elif identity.session and policy.matches_tasks:
            try:
                found = (await self.journal_of(policy, agent, identity.session)).get(sessions.TASK)
            except StoreDown:
                if not self.outage.can_serve(policy):
                    raise
                found = None
            if found and found in tasks.permitted_tasks(rules, agent):
                task, matched = found, True
        caller = tasks.caller_for(rules, identity, session.caller.session, task, matched)
        return replace(session, caller=caller, task_was_matched=matched, refusal=refusal)

    def reservation(self, tariff: Tariff | None, most: Usage) -> Reservation:
        """For `open` and `reserve` to fill. Use it in a `with` block that lasts as long as the request."""
        return Reservation(self._reservations, self._backlog, tariff, most)

    async def open(
        self,
        policy: Policy,
        identity: Identity,
        conversation: Conversation,
        keys: LookupKeys | None = None,
        reservation: Reservation | None = None,
        *,
        is_plain_text: bool = False,
    ) -> Session:
        """Find or start the session, record the results that the history brings, and select the tools.

        `policy` is the one under which the door checked the identity. If the request as it came fits the
        budgets, `reservation` is taken in the same transaction, which spares `reserve` one of its own.
        A request that `is_plain_text` can use no tool, and so may be served while the store is down.
        """
        texts = origins.NO_TEXTS
        if policy.follows_sources:
            texts = await offload_if_large(conversation.size, partial(origins.Texts.of, conversation.history))

        def load(tx: Transaction) -> tuple[Session, list[Record], bool, list[SwitchRecord]]:
            now, is_held = self.clock.now(), False
            session, results = sessions.load(
                tx, policy, identity, conversation, keys or LookupKeys(), now, texts
            )
            if reservation and policy.limits_spend:
                refusal = reservation.take(tx, session, now)
                if refusal and refusal.shadow:
                    tx.counters.release(reservation.id)  # so that `reserve` finds the refusal, and reports it
                is_held = refusal is None
            return session, results, is_held, tx.stops.all()

        try:
            loaded = await self.transact(policy, load)
        except StoreDown:
            if not (is_plain_text and self.outage.can_serve(policy)):
                raise
            loaded = None
        results: list[Record] = []
        is_held = False
        if loaded:
            session, results, is_held, self.outage.stops = loaded
        elif serves_text(policy):
            session = self.outage.open(policy, identity, conversation, self.clock.now())
        else:
            session = sessions.without_store(policy, identity, conversation)
        if reservation:
            reservation.is_held, reservation.without_store = is_held, not loaded and serves_text(policy)
        if results:
            self.observer.committed(Committed(session, results))
        session = await self.with_origins(session, is_plain_text=is_plain_text)
        session = await offload_if_large(sessions.effort_of(session), lambda: sessions.complete(session))
        if session.selection.has_hosted:
            limited = await self.transact(
                policy, lambda tx: sessions.without_exhausted(tx, session, self.clock.now())
            )
            return limited or session
        return session

    async def with_origins(self, session: Session, *, is_plain_text: bool = False) -> Session:
        """Read the stored origins, off the event loop, if the history is trimmed, unseen or kept by the provider."""
        if not session.lacks_origins:
            return session
        try:
            known = await self.store.read_at_length(lambda tx: origins.read(tx, session, self.clock.now()))
        except StoreDown:
            self.observer.store_failed()
            if session.policy.shadow or (is_plain_text and self.outage.can_serve(session.policy)):
                return sessions.with_origins_in_history(session)
            raise
        return replace(session, origins=known, lacks_origins=False)

    async def reserve(self, session: Session, reservation: Reservation, most: Usage) -> Refused | None:
        """Hold room in the budgets for a model request, as it is about to be sent, or say why there is none."""
        if not session.policy.limits_spend or (reservation.is_held and most.input <= reservation.most.input):
            return None
        reservation.most = most
        policy, outage, now = session.policy, self.outage, self.clock.now
        try:
            refusal = await outage.run(policy, lambda tx: reservation.take(tx, session, now()))
        except StoreDown:
            self.observer.store_failed()
            if goes_on_without_store(session):
                reservation.without_store = True
                return reservation.refusal(outage.budgets.check, session, now())
            if policy.shadow:
                return None
            raise
        reservation.is_held = refusal is None or refusal.shadow
        if refusal and not refusal.shadow and serves_text(policy):  # no charge will show how full they are
            with suppress(StoreDown):
                await outage.read_budgets(
                    (each.meter for each in reservation.charges(session, most, now())), now()
                )
        return refusal

    async def decide(self, session: Session, choices: Choices, spend: Spend | None = None) -> Verdicts:
        """Judge a reply's calls by the rules of the moment, and commit the verdicts together with `spend`.

        If a call is pending and replies are held, its allowed neighbours are not recorded until `wait`.
        """
        waited, checks = 0.0, None
        while True:
            await self.store.keep_in_step()
            rules = self.policy
            verdicts = await self._judge(session, choices, spend.request if spend else None, rules)
            delay = max((each.delay for each in verdicts if each.state == "allowed"), default=0)
            if delay > waited:
                await self.clock.sleep(delay - waited)
                waited = delay
            verdicts = replace(verdicts, waited=waited)
            if verdicts.session.policy.rules.checks:
                checks = checks or CheckRound(self._checker)
                verdicts = await checks.apply(verdicts)
            may_hold = self._waiter is not None and verdicts.session.policy.rules.approvals.hold > 0
            await self.store.keep_in_step()
            commit = await self._prepare(verdicts, spend, may_hold=may_hold)
            try:
                committed = await self._commit(commit, rules if any(choices) else None)
            except StoreDown:
                if not session.policy.shadow and any(each.state != "denied" for each in verdicts):
                    raise
                return self._defer(commit)  # it releases nothing, so the reply need not fail
            if committed is not None:
                return committed

    async def wait(self, verdicts: Verdicts, most_seconds: float = math.inf) -> Verdicts:
        """Wait for people to decide, then judge and check what was held once more, and commit it."""
        assert self._waiter is not None
        waiting = {each.approval.id for each in verdicts if each.approval and not each.recorded}
        try:
            await self._waiter.wait(waiting, min(verdicts.session.policy.rules.approvals.hold, most_seconds))
            checks = CheckRound(self._checker)
            while True:
                approvals = await self.store.read(
                    lambda tx: {each: tx.approvals.get(each) for each in waiting}
                )
                rules = self.policy
                again = await offload_if_large(
                    verdicts.effort, partial(grants.judge_again, verdicts, approvals, rules, self.clock.now())
                )
                commit = await self._prepare(await checks.apply(again), None, waited_for=waiting)
                if (committed := await self._commit(commit, rules)) is not None:
                    return committed
        except BaseException as error:
            # A call with an approval stays pending, or granted. Its neighbours are lost with the reply.
            lost = [[each for each in choice if each.approval is None] for choice in verdicts.by_choice]
            await self._abandon(replace(verdicts, by_choice=lost), None, error, waiting)
            raise

    async def abandon(self, session: Session, choices: Choices, spend: Spend, error: BaseException) -> None:
        """Charge and record a request that failed, with any calls that the model had begun as denied."""
        if isinstance(error, ProxyError):
            error.is_recorded = True
        await self._abandon(await self._judge(session, choices, spend.request, session.policy), spend, error)

    async def commit(
        self, verdicts: Verdicts, amend: Callable[[Decision], Decision] | None = None
    ) -> Verdicts:
        """The last step of `decide` alone, for a door that plays people's part. It asks no own check.

        `amend` may drop violations, both before and after the store has added its own.
        """
        committed = await self._commit(await self._prepare(verdicts, None, amend=amend), None)
        assert committed is not None
        return committed

    async def save(self, session: Session, changes: JournalChanges, delivered: ModelTurn | None) -> None:
        """Keep what later requests will need. `delivered` is the turn that the client got, if it got one."""
        changes.add_session_state(session, delivered)
        self.outage.note_masked(session, changes)
        if changes and serves_text(session.policy):
            await self.outage.save(session, changes, self.clock.now())
        elif changes:
            with suppress(StoreDown):  # the calls are released by now, and must not be lost over this
                await self.transact(
                    session.policy, lambda tx: changes.write(tx, session.caller, self.clock.now())
                )

    async def catch_up(self) -> None:
        """Write what a store outage left unwritten, and renew the open reservations. Call it regularly."""
        await self.outage.catch_up(self.policy, self.clock.now())
        now = self.clock.now()
        if self._reservations and not 0 <= now - self._renewed < _RENEW_SECONDS:
            await self.store.run(lambda tx: tx.counters.renew(list(self._reservations), now))
            self._renewed = now

    async def close(self) -> None:
        await self._backlog.close()

    async def _judge(
        self, session: Session, choices: Choices, request: RequestRecord | None, rules: Policy
    ) -> Verdicts:
        def work() -> Verdicts:
            current = sessions.under(session, rules) if any(choices) else session
            decisions = [judge_all(current, calls, self.clock.now()) for calls in choices]
            return Verdicts(current, decisions, request, effort)

        effort = effort_of(rules, session, [call for calls in choices for call in calls])
        return await offload_if_large(effort, work)

    async def _prepare(
        self,
        verdicts: Verdicts,
        spend: Spend | None,
        *,
        may_hold: bool = False,
        delivered: bool = True,
        waited_for: Iterable[str] = (),
        amend: Callable[[Decision], Decision] | None = None,
    ) -> Commit:
        asks_people = self._waiter is not None and delivered and not verdicts.session.policy.shadow
        now = self.clock.now()
        make = partial(Commit, verdicts, spend, now, asks_people, may_hold, delivered, waited_for, amend)
        return await offload_if_large(verdicts.effort, make)

    async def _commit(self, commit: Commit, rules: Policy | None) -> Verdicts | None:
        """None, with nothing written, if `rules` have been replaced by the time that the store is ours."""

        def work(tx: Transaction) -> tuple[Verdicts, Committed] | None:
            return commit.run(tx, self.clock.now()) if rules is None or rules is self.policy else None

        policy = commit.verdicts.session.policy
        # A reply that is paid for is worth one more try, if it would be lost without the store.
        insist = not policy.shadow and any(each.state != "denied" for each in commit.verdicts)
        try:
            done = await self.outage.run(policy, work, insist=insist)
        except StoreDown:
            self.observer.store_failed()
            raise
        if done is None:
            return None
        if commit.spend and commit.spend.reservation:
            commit.spend.reservation.is_held = False
        if not self.outage.is_down(policy):
            self.outage.budgets.note(done[1].levels)
        self.observer.committed(done[1])
        return done[0]

    async def _abandon(
        self, verdicts: Verdicts, spend: Spend | None, error: BaseException, waited_for: Iterable[str] = ()
    ) -> None:
        lost = [Violation("error", "the reply was not delivered", shadow=verdicts.session.policy.shadow)]
        by_choice = [[each.with_violations(lost) for each in choice] for choice in verdicts.by_choice]
        commit = await self._prepare(
            replace(verdicts, by_choice=by_choice), spend, delivered=False, waited_for=waited_for
        )
        if not isinstance(error, StoreDown):  # if it is, the client has waited for the store long enough
            with suppress(Exception):  # the backlog tries again, and reports a second failure
                await self._commit(commit, None)
                return
        self._defer(commit)

    def _defer(self, commit: Commit) -> Verdicts:
        """The money is spent and the calls are refused whether or not the store can be told now."""
        session = commit.verdicts.session
        if commit.spend and goes_on_without_store(session):
            commit.spend.request.without_store = True
        # Refusals of new requests have no bound, unlike the requests that were let in and paid for.
        was_served = commit.spend is not None and commit.spend.request.usage is not None
        verdicts, records, write = commit.without_store()
        self.outage.budgets.add(commit.spent(commit.judged_at))
        bare = sessions.without_store(session.policy, session.identity, Conversation())
        self._backlog.add(
            lambda tx: write(tx, self.clock.now()),
            is_promised=was_served and keeps_every_record(session.policy),
            on_recorded=lambda levels: self.observer.committed(Committed(bare, levels=levels)),
        )
        self.observer.committed(Committed(verdicts.session, records))
        return verdicts

    async def transact(self, policy: Policy, work: Callable[[Transaction], T]) -> T | None:
        """Shadow mode changes no traffic, so there a store that is down gives None."""
        try:
            return await self.outage.run(policy, work)
        except StoreDown:
            self.observer.store_failed()
            if policy.shadow:
                return None
            raise
