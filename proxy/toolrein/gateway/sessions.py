"""What is known of a request's session: its task, its memory, its approvals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from toolrein.approvals.deciding import expire_due
from toolrein.approvals.stops import stop_for
from toolrein.core.approvals import Approval
from toolrein.core.cache import lazy
from toolrein.core.conversation import Caller, History, LoopState, ModelTurn, Result
from toolrein.core.errors import Refused
from toolrein.core.records import Record
from toolrein.gateway import lost_ids
from toolrein.gateway.exposure import Exposure, exposure_of
from toolrein.gateway.following import Clues, find_session, new_session_id, start_session
from toolrein.gateway.identity import Identity
from toolrein.gateway.legacy import Legacy, Prefix
from toolrein.gateway.outcomes import record_results, trail_of
from toolrein.policy import tasks
from toolrein.policy.limits import SESSION_LIFE
from toolrein.policy.policy import Policy
from toolrein.store import ReleasedCall, Transaction


@dataclass
class Session:
    caller: Caller
    journal: dict[str, Any]
    results: list[Record]
    released: dict[str, ReleasedCall]  # those of the history's calls that we released
    follow_trail: Callable[[], LoopState]
    is_followable: bool  # the next request will lead back to it with no further help
    approvals: Sequence[Approval] = ()
    matched: bool = False  # the user's words chose the task
    refusal: tuple[Refused, bool] | None = None  # of the request, and whether only in shadow
    prefix: Prefix | None = None
    exposure: Exposure = field(default_factory=Exposure)

    @lazy
    def trail(self) -> LoopState:
        """Not worked out while the store is locked, since it may read a long history."""
        return self.follow_trail()


def open_session(tx: Transaction, policy: Policy, clues: Clues, now: float) -> Session:
    identity, request = clues.identity, clues.request
    legacy = Legacy.read(tx, identity.agent, request.continues, now) if request.continues else None
    if legacy and legacy.state is not None and not policy.shadow:
        request.resume(legacy.state)
    history = request.history
    if request.ids_are_optional:
        lost_ids.recover(tx, identity.agent, identity.user, history, now)
    results = [item for item in history if isinstance(item, Result)]
    ids = {call.id for item in history if isinstance(item, ModelTurn) for call in item.calls}
    released = tx.calls.find(identity.agent, ids.union([result.call_id for result in results]))

    found, is_followable = find_session(tx, policy, clues, released, legacy, now)
    session = found or start_session(tx, clues, now)
    journal = tx.journal.read(identity.agent, session, now) if found else {}
    refusal = None
    try:
        task, matched = _task(tx, policy, identity, history, session, journal, now)
    except Refused as refused:
        task, matched, refusal = (
            tasks.default_task(policy.rules, identity.agent),
            False,
            (refused, policy.shadow),
        )
    caller = caller_for(policy, identity, session, task, matched)
    records = record_results(tx, policy, caller, results, released, now)
    if records:
        tx.audit.append(records)
    if stop_for(tx.stops.all(), identity.agent, None):
        refusal = Refused("An operator has stopped this agent.", code="banned"), policy.shadow
    approvals = tx.approvals.in_session(identity.agent, session) if found else []
    if any(approval.is_open and approval.expires <= now for approval in approvals):
        expire_due(tx, now)
        approvals = tx.approvals.in_session(identity.agent, session)
    return Session(
        caller,
        journal,
        records,
        released,
        partial(trail_of, policy, caller, history, released),
        is_followable,
        approvals,
        matched,
        refusal,
        legacy.prefix if legacy else None,
        exposure_of(tx, policy, caller, history, released, journal, now),
    )


def session_without_store(policy: Policy, identity: Identity) -> Session:
    return Session(
        caller_for(policy, identity, identity.session or new_session_id(), None, False),
        {},
        [],
        {},
        LoopState,
        False,
    )


def caller_for(policy: Policy, identity: Identity, session: str, task: str | None, matched: bool) -> Caller:
    ceiling = tasks.ceiling_for(policy.rules, identity.agent, task, matched=matched, asked=identity.max_risk)
    return Caller(identity.agent, session, identity.user, task, ceiling.risk, ceiling.rule)


def _task(
    tx: Transaction,
    policy: Policy,
    identity: Identity,
    history: History,
    session: str,
    journal: dict[str, Any],
    now: float,
) -> tuple[str | None, bool]:
    """The task, and whether the user's words chose it."""
    rules, agent = policy.rules, identity.agent
    if identity.task:
        return tasks.named_task(rules, agent, identity.task), False
    if not policy.matches_tasks:
        return tasks.default_task(rules, agent), False
    matched = journal.get("task")
    if "task" not in journal or (matched and matched not in tasks.permitted_tasks(rules, agent)):
        matched = tasks.matched_task(rules, agent, history)
        tx.journal.write(agent, session, "task", matched, now + SESSION_LIFE)
    return (matched, True) if matched else (tasks.default_task(rules, agent), False)
