"""Builds a request's `Session` from its history and from what the store remembers.

What the history shows is always read from it too, so a new session id does not clear a taint or a loop. And
what it showed earlier is in the journal, so trimming it does not either.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from toolrein.approvals.deciding import expire_due
from toolrein.approvals.stops import stop_for
from toolrein.core.concurrency import QUICK_PASS
from toolrein.core.conversation import History, ModelTurn, Result, Tool
from toolrein.core.errors import BadKey, NotYours, Refused
from toolrein.core.identity import DEFAULT_AGENT, Caller, Identity
from toolrein.core.records import Record, ReleasedCall, SwitchRecord
from toolrein.enforcement import origins, risk_hints, session_lookup
from toolrein.enforcement.records import of_result
from toolrein.enforcement.session_lookup import LookupKeys
from toolrein.policy import limits, tasks
from toolrein.policy.advice import suggests_tools
from toolrein.policy.decision import Decision
from toolrein.policy.loops import loop_state
from toolrein.policy.policy import Policy
from toolrein.policy.provenance import (
    ORIGIN,
    ORIGIN_LIST,
    Taint,
    extended,
    origins_in,
    stored_origins,
    taint_after,
)
from toolrein.policy.results import outcome_of, shaping_for
from toolrein.policy.selection import Selection, select
from toolrein.policy.session import Conversation, Session
from toolrein.policy.shortfalls import violation_for, worst
from toolrein.policy.violations import Violation
from toolrein.store import Transaction

# Names in a session's journal.
TASK = "task"
TAINT = "taint"

_TOOL_EFFORT = 512  # selecting a new tool takes about as long as masking this many bytes


def load(
    tx: Transaction,
    policy: Policy,
    identity: Identity,
    conversation: Conversation,
    keys: LookupKeys,
    now: float,
    texts: origins.Texts = origins.NO_TEXTS,
) -> tuple[Session, list[Record]]:
    """The part of a session that needs the store, and the records of its new results. `complete` adds the rest.

    `texts` are the history's. A session that `lacks_origins` must pass through `Enforcer.with_origins`.
    """
    agent, history = identity.agent, conversation.history
    if keys.ids_are_optional:
        session_lookup.recover_ids(tx, identity, history, now)
    released = tx.calls.find(agent, _call_ids(history))
    if policy.rules.identity:
        released = {call_id: call for call_id, call in released.items() if identity.owns(call.session)}
    cites_anothers = keys.continued_session is not None and not identity.owns(keys.continued_session)

    named = identity.session or session_lookup.followed_session(policy, history, released)
    named = named or (None if cites_anothers else keys.continued_session)
    found = named or session_lookup.recognised_session(tx, identity, conversation, keys, now)
    session_id = found or session_lookup.start_session(tx, identity, conversation, now)
    journal = tx.journal.read(agent, session_id, now) if found else {}
    approvals = tx.approvals.in_session(agent, session_id) if found else []
    if any(approval.is_open and approval.expires <= now for approval in approvals):
        expire_due(tx, now)
        approvals = tx.approvals.in_session(agent, session_id)

    new_entries: dict[str, Any] = {}
    stop = stop_for(tx.stops.all(), agent, None, policy.names)
    barred = _stopped(policy) if stop else NotYours(policy.shadow) if cites_anothers else None
    task, matched, refusal = _task(policy, identity, conversation, journal, new_entries)
    caller = tasks.caller_for(policy.rules, identity, session_id, task, matched)
    records = []
    if released:
        results = [item for item in history if isinstance(item, Result)]
        tx.audit.append(records := list(record_results(tx, policy, caller, results, released, now)))
    if policy.names.servers and not conversation.is_unseen:
        conversation = replace(
            conversation, tools=risk_hints.applied(tx, policy.names, conversation.tools, now)
        )
    session = Session(
        policy,
        identity,
        caller,
        Selection(policy, {}, {}),
        conversation,
        journal=journal,
        released=released,
        approvals=approvals,
        task_was_matched=matched,
        refusal=barred or refusal,
        stop=stop,
        is_followable=named is not None,
    )
    session = _with_taint(session, new_entries)
    if policy.follows_sources or ORIGIN_LIST in journal:
        seen = zip(
            origins_in(policy, caller, texts.items, partial(_call_of, session)), texts.digests, strict=True
        )
        known = origins.keep(tx, caller, journal, seen, new_entries, now)
        session = replace(session, origins=known or (), lacks_origins=known is None)
    for name, value in new_entries.items():
        journal[name] = value
        tx.journal.write(agent, session_id, name, value, now + limits.SESSION_LIFE)
    return session, records


def without_store(policy: Policy, identity: Identity, conversation: Conversation) -> Session:
    """In place of `load`, for shadow mode while the store is down."""
    session_id = identity.session or session_lookup.new_session_id(identity)
    caller = tasks.caller_for(policy.rules, identity, session_id, None)
    return Session(policy, identity, caller, Selection(policy, {}, {}), conversation)


def from_memory(
    policy: Policy,
    identity: Identity,
    conversation: Conversation,
    stops: Sequence[SwitchRecord],
    journal: Mapping[str, Any],
) -> tuple[Session, dict[str, Any]]:
    """In place of `load` while the store is down, from what the process knows. Also gives new journal entries."""
    session = without_store(policy, identity, conversation)
    new_entries: dict[str, Any] = {}
    stop = stop_for(stops, identity.agent, None, policy.names)
    barred = _stopped(policy) if stop else None
    task, matched, refusal = _task(policy, identity, conversation, journal, new_entries)
    session = replace(
        session,
        caller=tasks.caller_for(policy.rules, identity, session.caller.session, task, matched),
        journal=journal,
        task_was_matched=matched,
        refusal=barred or refusal,
        stop=stop,
        is_followable=identity.session is not None,
    )
    session = with_origins_in_history(_with_taint(session, new_entries))
    new_entries |= {f"{ORIGIN}{n}": (n, origin) for n, origin in enumerate(session.origins)}
    return replace(session, journal={**journal, **new_entries}), new_entries


def effort_of(session: Session) -> int:
    """The size of the work in `complete`, in bytes or their like."""
    return len(session.conversation.tools) * _TOOL_EFFORT + session.conversation.size // QUICK_PASS


def complete(session: Session) -> Session:
    """Add the selection of tools and the loop state. They can take long, so the store is not locked for them."""
    policy, caller, conversation = session.policy, session.caller, session.conversation
    loops = (
        session.loops
        if conversation.is_unseen
        else loop_state(policy, caller, conversation.history, session.released)
    )
    return replace(session, selection=select(policy, caller, conversation.tools), loops=loops)


def under(session: Session, policy: Policy) -> Session:
    """The session under rules that were loaded since it was opened.

    A change of mode does not reach it: in shadow mode its reply has passed already, and a switch to shadow
    mode must not release what was being judged or held.
    """
    if policy is session.policy or policy.shadow or session.policy.shadow:
        return session
    identity, caller = session.identity, session.caller
    check_still_admitted(identity, session.policy, policy)
    task = caller.task and tasks.named_task(policy.rules, caller.agent, caller.task)
    caller = tasks.caller_for(policy.rules, identity, caller.session, task, session.task_was_matched)
    session = _with_taint(replace(session, policy=policy, caller=caller), {})
    return complete(with_origins_in_history(session))


def with_origins_in_history(session: Session) -> Session:
    """Add the origins that the history shows to those at hand, without the store."""
    if not session.policy.follows_sources:
        return session
    seen = origins_in(
        session.policy, session.caller, session.conversation.history, partial(_call_of, session)
    )
    return replace(session, origins=extended(session.origins or stored_origins(session.journal), seen))


def check_still_admitted(identity: Identity, earlier: Policy, policy: Policy) -> None:
    """Raise `BadKey` if a change of the rules took an open request's agent or user away.

    A token is not verified again, so one that expires during a long reply or a hold fails nothing.
    """
    before, provider = earlier.rules.identity, policy.rules.identity
    if identity.user_verified and before and not (provider and provider.agrees_with(before)):
        raise BadKey("The rules' `identity` changed while this request was open.", retry_may_help=True)
    if policy.rules.agents is None:
        is_admitted = identity.agent == DEFAULT_AGENT
    elif identity.key:
        is_admitted = identity.agent == policy.ruleset.agent_for_key(identity.key)
    elif identity.user_verified:
        is_admitted = identity.agent in policy.ruleset.agents_for_groups(identity.groups)
    else:  # whoever started the process named the agent
        is_admitted = identity.agent in policy.rules.agents and earlier.rules.agents is not None
    if not is_admitted:
        shown = "token" if identity.user_verified and not identity.key else "key"
        raise BadKey(
            f"The rules changed while this request was open, and its {shown} is no longer its agent's."
        )


def without_exhausted(tx: Transaction, session: Session, now: float) -> Session:
    """Hide the tools that the provider runs, if they are stopped or out of limits: their calls cannot be refused."""
    policy, selection = session.policy, session.selection
    violations = dict(selection.violations)
    for name, tool in selection.offered.items():
        if tool.hosted and name not in selection.hidden and (violation := _barrier(tx, session, tool, now)):
            violations[name] = violation
    if violations == selection.violations:
        return session
    return replace(session, selection=Selection(policy, selection.offered, violations))


def with_unavailable(tx: Transaction, session: Session, refused: Sequence[Decision], now: float) -> Session:
    """Add the tools that advice on these calls must not recommend."""
    stops, agent, selection = tx.stops.all(), session.caller.agent, session.selection
    if not any(
        suggests_tools(each) or stop_for(stops, agent, each.call.name, session.policy.names)
        for each in refused
    ):
        return session
    barriers = {name: _barrier(tx, session, selection.offered[name], now) for name in selection.usable}
    return replace(session, unavailable={name for name, each in barriers.items() if each and not each.shadow})


def _barrier(tx: Transaction, session: Session, tool: Tool, now: float) -> Violation | None:
    """The stop or the full limit that any call of this tool would meet now."""
    policy, caller = session.policy, session.caller
    if stop_for(tx.stops.all(), caller.agent, tool.name, policy.names):
        return Violation("banned", "an operator has stopped this tool", shadow=policy.shadow)
    claims, _ = limits.call_claims(policy, caller, tool.name, policy.tool_rules(caller, tool), {})
    shortfall = worst(tx.counters.check(limits.charges_at(policy, claims, now), now)) if claims else None
    return violation_for(shortfall, now) if shortfall else None


def stored_taint(journal: Mapping[str, Any]) -> Taint | None:
    return Taint(*journal[TAINT]) if TAINT in journal else None


def _call_ids(history: History) -> set[str]:
    ids = set()
    for item in history:
        if isinstance(item, Result):
            ids.add(item.call_id)
        elif isinstance(item, ModelTurn):
            for call in item.calls:
                ids.add(call.id)
    return ids


def task_or_refusal(policy: Policy, agent: str, named: str) -> tuple[str | None, Refused | None]:
    """The task that the client named. If the agent may not use it, its default task and the refusal."""
    try:
        return tasks.named_task(policy.rules, agent, named), None
    except Refused as refused:
        refused.shadow = policy.shadow
        return tasks.default_task(policy.rules, agent), refused.with_traceback(None)


def _task(
    policy: Policy,
    identity: Identity,
    conversation: Conversation,
    journal: Mapping[str, Any],
    new_entries: dict[str, Any],
) -> tuple[str | None, bool, Refused | None]:
    """The task, whether the user's words chose it, and the refusal if the client named one that it may not use."""
    rules, agent = policy.rules, identity.agent
    if identity.task:
        task, refusal = task_or_refusal(policy, agent, identity.task)
        return task, False, refusal
    if not policy.matches_tasks or (conversation.is_unseen and TASK not in journal):
        return tasks.default_task(rules, agent), False, None
    matched = journal.get(TASK)
    if TASK not in journal or (matched and matched not in tasks.permitted_tasks(rules, agent)):
        matched = new_entries[TASK] = tasks.matched_task(rules, agent, conversation.history)
    return matched or tasks.default_task(rules, agent), bool(matched), None


def _stopped(policy: Policy) -> Refused:
    return Refused("An operator has stopped this agent.", code="banned", shadow=policy.shadow)


def _with_taint(session: Session, new_entries: dict[str, Any]) -> Session:
    """Add the taint. If the journal lacks it, it goes into `new_entries`."""
    policy, stored = session.policy, stored_taint(session.journal)
    taint = session.taint or stored
    if policy.marks_output:
        results = (item for item in session.conversation.history if isinstance(item, Result))
        read = dict.fromkeys(_call_of(session, result)[0] for result in results)
        if (taint := taint_after(policy, session.caller, taint, read)) != stored:
            new_entries[TAINT] = taint
    return replace(session, taint=taint)


def _call_of(session: Session, result: Result) -> tuple[str, str]:
    if result.call:
        return result.call.name, result.call.arguments or "{}"
    known = session.released.get(result.call_id)
    return (known.tool, known.context.arguments) if known else ("", "")


def record_results(
    tx: Transaction,
    policy: Policy,
    caller: Caller,
    results: list[Result],
    released: dict[str, ReleasedCall],
    now: float,
) -> Iterator[Record]:
    """Give each released call the outcome of its first result, in the store and in `released`.

    `released` must have been read in this transaction, so that a result counts once.
    """
    # Where an id could not be made unique, its last use is the one that we hold.
    for call_id, result in {result.call_id: result for result in results}.items():
        call = released.get(call_id)
        if (
            call is None
            or call.outcome
            or (result.call and policy.stored_name(result.call.name) != call.tool)
        ):
            continue
        outcome = outcome_of(policy, caller, call.tool, result)
        shaping = shaping_for(policy, policy.tool_rules(caller, Tool(call.tool)))
        released[call_id] = replace(call, outcome=outcome, context=replace(call.context, shaping=shaping))
        tx.calls.put(released[call_id])
        yield of_result(policy, call, outcome, now)
