"""Works out the `LoopState`: what the model has done since the user last spoke.

It is read from the history, so a fresh session id does not clear it. Each released call also stores the
state that led to it, so a trimmed history does not either.
"""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from toolrein.core.conversation import Call, History, LoopState, ModelTurn, Result, user_messages
from toolrein.core.identity import Caller
from toolrein.core.records import ReleasedCall
from toolrein.core.text import digest
from toolrein.policy.arguments import arguments_of
from toolrein.policy.fingerprints import fingerprint
from toolrein.policy.policy import Policy
from toolrein.policy.results import outcome_of

LONGEST_CYCLE = 4
PAUSE_SECONDS = 120  # where the conversation is unseen, so long without a call stands for the user speaking
_MOST_FAILURES = 32


class _Step(Struct):
    fingerprint: str
    result: Result | None


def loop_state(
    policy: Policy, caller: Caller, history: History, released: Mapping[str, ReleasedCall]
) -> LoopState:
    def failed(result: Result) -> bool:
        tool = result.call.name if result.call else released[result.call_id].tool
        return outcome_of(policy, caller, tool, result) == "error"

    recent = _since_user_spoke(history)
    results = {item.call_id: item for item in recent if isinstance(item, Result)}
    turns: list[list[_Step]] = []
    start = LoopState()
    for item in reversed(recent):
        if isinstance(item, ModelTurn):
            turns.append([_Step(_fingerprint_of(call), results.get(call.id)) for call in item.calls])
            if known := next((released[call.id] for call in item.calls if call.id in released), None):
                start = known.context.loops
                break
    else:
        # The provider keeps the history, or the client cut it between a call and its result.
        orphans = [
            result for result in results.values() if result.call is None and result.call_id in released
        ]
        if orphans:
            turns.append([_Step(released[result.call_id].context.fingerprint, result) for result in orphans])
            start = released[orphans[0].call_id].context.loops
    return _extended(start, turns[::-1], failed, policy)


def after_call(policy: Policy, state: LoopState, call: str, result: Result, failed: bool) -> LoopState:
    """The state after one more turn, which made the call with this fingerprint."""
    return _extended(state, [[_Step(call, result)]], lambda _: failed, policy)


def _since_user_spoke(history: History) -> History:
    for position in range(len(history) - 1, -1, -1):
        if user_messages(history[position : position + 1]):
            return history[position + 1 :]
    return history


def _fingerprint_of(call: Call) -> str:
    arguments = arguments_of(call)
    return fingerprint(call.name, call.arguments if arguments is None else arguments)


def _extended(
    start: LoopState, turns: Sequence[Sequence[_Step]], failed: Callable[[Result], bool], policy: Policy
) -> LoopState:
    keep = (policy.rules.loops.repeats or 0) * LONGEST_CYCLE
    steps, failures = list(start.steps), dict(start.failures)
    for step in (step for turn in turns for step in turn):
        if keep:
            steps.append((step.fingerprint, _result_digest(step.result)))
        if step.result:
            earlier = failures.pop(step.fingerprint, 0)
            if failed(step.result):
                failures[step.fingerprint] = earlier + 1
    return LoopState(
        start.turns + len(turns),
        steps[-keep:] if keep else [],
        dict(list(failures.items())[-_MOST_FAILURES:]),
    )


def _result_digest(result: Result | None) -> str:
    return digest(result.text, result.media)[:16] if result else ""


def cycle_length(steps: Sequence[tuple[str, str]], next_call: str, repeats: int) -> int | None:
    """The length of the cycle that `next_call` would begin once too often. An unknown result matches any."""
    for length in range(1, LONGEST_CYCLE + 1):
        window = steps[-length * repeats :]
        if len(window) < length * repeats or window[0][0] != next_call:
            continue
        columns = [window[offset::length] for offset in range(length)]
        if all(
            len({call for call, _ in column}) == 1 and len({result for _, result in column if result}) <= 1
            for column in columns
        ):
            return length
    return None
