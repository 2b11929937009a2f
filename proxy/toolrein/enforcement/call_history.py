"""What stands for a session and its history at a door that sees no conversation.

Each result adds to the session's journal what the model's door would have read from the history. Every call
reads that journal, so each part of it has a bound.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import convert
from msgspec.structs import replace

from toolrein.core.conversation import LoopState, Origin, Result
from toolrein.core.identity import Identity
from toolrein.core.records import Record, ReleasedCall, ResultRecord
from toolrein.core.text import random_id
from toolrein.enforcement import handoff, records, sessions
from toolrein.enforcement.journal import JournalChanges
from toolrein.enforcement.session_lookup import LookupKeys, new_session_id
from toolrein.enforcement.stored_context import MASKED
from toolrein.policy.limits import SESSION_LIFE
from toolrein.policy.loops import PAUSE_SECONDS, after_call
from toolrein.policy.masking import Masked
from toolrein.policy.policy import Policy
from toolrein.policy.provenance import ORIGIN, next_position, origins_in, stored_origins, taint_after
from toolrein.policy.session import Conversation, Handoff, Session
from toolrein.store import Transaction

_IDLE_SECONDS = 8 * 3600  # after which a caller who names no session gets a new one
_RENEW_SECONDS = 60
_MOST_MASKED = 4096
_MOST_ORIGINS = 32  # of those that can vouch for a value, and again of the others
_LONGEST_ORIGIN = {"vouching": 128 * 1024, "other": 4 * 1024}
_LAST_WORD = re.compile(r"\s\S*\Z")
_LOOPS, _ORIGIN_COUNTS = "loops", "origins kept"  # names in the journal


class Reading(NamedTuple):
    """What a tool gave, as the client is about to get it."""

    tool: str
    arguments: str
    results: Sequence[Result]  # the result, and then any other form that it also came in
    began: float  # when it was asked for. A call's own release stands in its place
    time: float
    unanswered: bool = False  # no result came, so nobody knows whether the call had its effect


def load(
    tx: Transaction,
    policy: Policy,
    identity: Identity,
    tools: Conversation,
    taken: Handoff | None,
    now: float,
) -> Session:
    if taken:
        identity = handoff.identity_for(identity, taken)
    elif not identity.session:
        identity = replace(identity, session=_session_of_user(tx, identity, now))
    session, _ = sessions.load(tx, policy, identity, tools, LookupKeys(), now)
    return replace(session, loops=_loops_at(session.journal, now), handoff=taken)


def _session_of_user(tx: Transaction, identity: Identity, now: float) -> str:
    """One session for all connections of an agent and user, to all servers, so that no reconnecting clears it."""
    agent, key = identity.agent, f"session of {identity.owner}:{identity.user or ''}"
    session, _, renewed = (tx.lookups.get(agent, key, now) or "").partition(" ")
    idle = now - float(renewed or 0)
    if idle > _IDLE_SECONDS and not (
        session
        and any(each.is_open and each.expires > now for each in tx.approvals.in_session(agent, session))
    ):
        session = new_session_id(identity)
    if idle > _RENEW_SECONDS:
        tx.lookups.put(agent, key, f"{session} {now}", now + SESSION_LIFE)
    return session


def _loops_at(journal: Mapping[str, Any], now: float) -> LoopState:
    ended, state = journal.get(_LOOPS, (0, {}))
    return convert(state, LoopState) if now - ended < PAUSE_SECONDS else LoopState()


def add(tx: Transaction, session: Session, reading: Reading) -> list[Record]:
    """Record the outcome of a call, if the reading is of one, and keep what later calls are judged by."""
    policy, caller, result, now = session.policy, session.caller, reading.results[0], reading.time
    released = tx.calls.find(caller.agent, [result.call_id]) if result.call_id else {}
    call, written = released.get(result.call_id), list[Record]()
    if call and reading.unanswered:
        # The call itself keeps no outcome, so a repeat of a `once` call is asked about.
        written.append(replace(records.of_result(policy, call, "error", now), unanswered=True))
    elif call:
        written += sessions.record_results(tx, policy, caller, [result], released, now)
    elif not result.call_id:
        written.append(_record_without_call(session, reading))
    tx.audit.append(written)

    failed = reading.unanswered or (call is not None and released[result.call_id].outcome == "error")
    loops = policy.rules.loops
    is_step = call and written and (failed or session.loops.failures or loops.steps or loops.repeats)
    taints = taint_after(policy, caller, session.taint, [reading.tool]) != session.taint
    masked = _not_in(session.journal, session.masker.table.values()) if session.masker else []
    if is_step or taints or masked or policy.follows_sources:
        journal = tx.journal.read(caller.agent, caller.session, now)  # again, since other calls run meanwhile
        was_read = result.text or result.media or not result.flagged_error
        entries = _read_in(session, reading, masked, journal) if was_read else {}
        if call and is_step:
            entries[_LOOPS] = now, _after(policy, journal, call, result, failed)
        JournalChanges(entries).write(tx, session.caller, now)
    return written


def _record_without_call(session: Session, reading: Reading) -> Record:
    """For a resource or a prompt, so that the log shows all that a session has read."""
    fields = records.common_fields(session)
    del fields["named_task"], fields["rules_version"]
    return ResultRecord(
        **fields,
        time=reading.time,
        parent_span_id=session.identity.parent_span_id,
        ref=random_id(12),
        tool=reading.tool,
        call_id="",
        outcome="error" if reading.results[0].flagged_error else "ok",
        duration_ms=round(max(reading.time - reading.began, 0) * 1000, 1),
    )


def _after(
    policy: Policy, journal: Mapping[str, Any], call: ReleasedCall, result: Result, failed: bool
) -> LoopState:
    return after_call(policy, _loops_at(journal, call.released_at), call.context.fingerprint, result, failed)


def _read_in(
    session: Session, reading: Reading, masked: list[Masked], journal: Mapping[str, Any]
) -> dict[str, Any]:
    """The entries for the taint, the masked values and the origins that a result brings."""
    policy, caller, entries = session.policy, session.caller, dict[str, Any]()
    earlier = sessions.stored_taint(journal)
    if (taint := taint_after(policy, caller, earlier, [reading.tool])) != earlier:
        entries[sessions.TAINT] = taint
    if fresh := _not_in(journal, masked):
        entries[MASKED] = [*journal.get(MASKED, ()), *fresh][-_MOST_MASKED:]
    if policy.follows_sources:
        known, counts = stored_origins(journal), dict(journal.get(_ORIGIN_COUNTS, {}))
        call = reading.tool, reading.arguments
        for origin in origins_in(policy, caller, list(reading.results), lambda _: call):
            group = "vouching" if origin.asked or origin.kind == "trusted" else "other"
            origin = _shortened(origin, _LONGEST_ORIGIN[group])
            if origin.text and not any(replace(each, call_id=origin.call_id) == origin for each in known):
                counts[group] = counts.get(group, 0) + 1
                name = f"{ORIGIN}{group}:{counts[group] % _MOST_ORIGINS}"
                entries[name] = next_position({**journal, **entries}), origin
                entries[_ORIGIN_COUNTS] = counts
                known.append(origin)
    return entries


def _not_in(journal: Mapping[str, Any], values: Iterable[Masked]) -> list[Masked]:
    stored = set(map(tuple, journal.get(MASKED, ())))
    return [each for each in values if each not in stored]


def _shortened(origin: Origin, most: int) -> Origin:
    """Cut between words, since half a value must not vouch for itself."""
    if len(origin.text) <= most:
        return origin
    last = _LAST_WORD.search(origin.text, 0, most)
    return replace(origin, text=origin.text[: last.start() if last else 0])
