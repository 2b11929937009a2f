"""What the results in a request say of the calls that we released."""

import secrets

from msgspec.structs import replace

from toolrein.core.conversation import Caller, History, LoopState, Result, Shaping, Tool
from toolrein.core.records import Record, ResultRecord
from toolrein.policy.loops import follow
from toolrein.policy.policy import Policy
from toolrein.policy.results import outcome_of, shaping_for
from toolrein.store import ReleasedCall, Transaction


def trail_of(
    policy: Policy, caller: Caller, history: History, released: dict[str, ReleasedCall]
) -> LoopState:
    def failed(result: Result) -> bool:
        tool = result.call.name if result.call else released[result.call_id].tool
        return outcome_of(policy, caller, tool, result) == "error"

    lineages = {call_id: call.lineage for call_id, call in released.items()}
    return follow(history, lineages, failed, policy.rules.loops.repeats)


def record_results(
    tx: Transaction,
    policy: Policy,
    caller: Caller,
    results: list[Result],
    released: dict[str, ReleasedCall],
    now: float,
) -> list[Record]:
    records: list[Record] = []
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
        if tx.calls.finish(call.agent, call_id, outcome):
            shaping = shaping_for(policy, policy.tool_rules(caller, Tool(call.tool)))
            released[call_id] = replace(call, outcome=outcome, lineage=replace(call.lineage, shaping=shaping))
            if shaping != Shaping():
                tx.calls.put(released[call_id])
            records.append(
                ResultRecord(
                    time=now,
                    request_id=call.request_id,
                    trace_id=call.trace_id,
                    span_id=secrets.token_hex(8),
                    parent_span_id=call.span_id,
                    session=call.session,
                    agent=call.agent,
                    user=call.user,
                    task=call.task,
                    ref=call.ref,
                    tool=call.tool,
                    call_id=policy.stored_name(call_id),
                    outcome=outcome,
                    duration_ms=round(max(now - call.released_at, 0) * 1000, 1),
                )
            )
    return records
