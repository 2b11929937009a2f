"""Passes a call from the model's door to the MCP door, so that it is charged and asked about once.

Releasing a call to a configured server's tool leaves a `Handoff` in the store, under the agent, the verified
user, the tool and the exact arguments. The MCP door takes it when that call arrives.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import convert
from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.conversation import Call
from toolrein.core.identity import Identity
from toolrein.core.records import VerdictRecord
from toolrein.policy.arguments import arguments_of
from toolrein.policy.decision import Decision
from toolrein.policy.fingerprints import exact_fingerprint
from toolrein.policy.policy import Policy
from toolrein.policy.session import Handoff, Session
from toolrein.store import Transaction

LIFE_SECONDS = 600  # a client may ask its own user before it makes the call
_MOST_ALIKE = 64  # equal calls that wait at once; beyond that, the oldest is forgotten


def leave(tx: Transaction, session: Session, decision: Decision, record: VerdictRecord, now: float) -> None:
    """Note a released call, and those that it makes if it is a script, where they go to a configured server."""
    policy, identity = session.policy, session.identity
    for call, arguments in _calls(policy, decision):
        if arguments is None or not policy.names.read(call.tool.name):
            continue
        handoff = Handoff(
            call_id=decision.call.id,
            expires=now + LIFE_SECONDS,
            in_script=call is not decision,
            settled=frozenset(
                [claim.meter.key for claim in call.claims]
                + [claim.key for claim in call.once]
                + [request.name for request in call.checks]
            ),
            secret_fields=call.secret_fields,
            shadow_violation=decision.violation if call is decision else None,
            record=replace(record, arguments={}),
        )
        key = _key(policy, identity, call.tool.name, arguments)
        _write(tx, identity, key, [*_waiting(tx, identity, key, now), handoff][-_MOST_ALIKE:], now)


def take(
    tx: Transaction, policy: Policy, identity: Identity, call: Call, model_call_id: str | None, now: float
) -> Handoff | None:
    """Use up the handoff of this call, if it has one."""
    if (arguments := arguments_of(call)) is None:
        return None
    key = _key(policy, identity, call.name, arguments)
    waiting = _waiting(tx, identity, key, now)
    fitting = [each for each in waiting if each.in_script or model_call_id in (None, each.call_id)]
    if not fitting:
        return None
    # A call that already has a result was given up by its client, or refused by that client's user.
    released = tx.calls.find(identity.agent, {each.call_id for each in fitting})
    fitting = [each for each in fitting if each.call_id in released and not released[each.call_id].outcome]
    taken = min(fitting, key=lambda each: each.record.session != identity.session, default=None)
    if taken:
        _write(tx, identity, key, [each for each in waiting if each is not taken], now)
    return taken


def identity_for(identity: Identity, handoff: Handoff) -> Identity:
    """The MCP request as a part of the model's session. A task or a ceiling that it names itself still holds."""
    first = handoff.record
    return replace(
        identity,
        session=first.session,
        user=first.user,
        task=identity.task or first.task,
        trace_id=first.trace_id,
        parent_span_id=first.parent_span_id,
    )


def continued(record: VerdictRecord, handoff: Handoff) -> VerdictRecord:
    """The MCP door's record as a later verdict on the same call, which supersedes the first and keeps its facts."""
    first = handoff.record
    if handoff.in_script:  # the first record is that of the script
        return replace(record, handed_off=True, script_ref=first.ref)
    return replace(
        record,
        handed_off=True,
        ref=first.ref,
        call_id=first.call_id,
        request_id=first.request_id,
        model=first.model,
        attempt=first.attempt,
        approval_id=record.approval_id or first.approval_id,
        session_grants=record.session_grants or first.session_grants,
        repairs=first.repairs + record.repairs,
        notes=tuple(dict.fromkeys(first.notes + record.notes)),
    )


def _calls(policy: Policy, decision: Decision) -> Iterator[tuple[Decision, dict[str, Any] | None]]:
    """Each call, and the arguments that the client gets. Shadow mode repairs none."""
    yield decision, arguments_of(decision.original) if policy.shadow else decision.arguments
    yield from ((inner, inner.arguments) for inner in decision.inner_calls)


def _key(policy: Policy, identity: Identity, tool: str, arguments: dict[str, Any]) -> str:
    return f"handoff:{exact_fingerprint(policy.names.key(tool), arguments)}:{identity.owner}"


def _waiting(tx: Transaction, identity: Identity, key: str, now: float) -> list[Handoff]:
    stored = tx.lookups.get(identity.agent, key, now)
    handoffs = convert(jsonio.loads(stored), list[Handoff]) if stored else []
    return [each for each in handoffs if each.expires > now]


def _write(tx: Transaction, identity: Identity, key: str, waiting: list[Handoff], now: float) -> None:
    expires = max((each.expires for each in waiting), default=now)
    tx.lookups.put(identity.agent, key, jsonio.dump_text(waiting), expires)
