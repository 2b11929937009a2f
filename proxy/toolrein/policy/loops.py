"""What the model has done since the user last spoke.

It is read from the history, so a fresh session id does not clear it. Each released call also stores the
trail that led to it, so a trimmed history does not either.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from toolrein.core.conversation import Call, CallContext, History, LoopState, Message, ModelTurn, Result
from toolrein.core.text import digest
from toolrein.policy.arguments import Malformed, parse_arguments
from toolrein.policy.fingerprints import fingerprint

LONGEST_CYCLE = 4
_MOST_FAILURES = 32


def arguments_of(call: Call) -> dict[str, Any] | None:
    try:
        return parse_arguments(call)
    except Malformed:
        return None


class _Done(Struct):
    fingerprint: str
    result: Result | None


def follow(
    history: History, known: Mapping[str, CallContext], failed: Callable[[Result], bool], repeats: int | None
) -> LoopState:
    recent = _since_user_spoke(history)
    results = {item.call_id: item for item in recent if isinstance(item, Result)}
    turns: list[list[_Done]] = []
    start = LoopState()
    for item in reversed(recent):
        if isinstance(item, ModelTurn):
            turns.append([_Done(_fingerprint_of(call), results.get(call.id)) for call in item.calls])
            if lineage := next((known[call.id] for call in item.calls if call.id in known), None):
                start = lineage.trail
                break
    else:
        # The provider keeps the history, or the client cut it between a call and its result.
        orphans = [result for result in results.values() if result.call is None and result.call_id in known]
        if orphans:
            turns.append([_Done(known[result.call_id].fingerprint, result) for result in orphans])
            start = known[orphans[0].call_id].trail
    return _extended(start, turns[::-1], failed, (repeats or 0) * LONGEST_CYCLE)


def _since_user_spoke(history: History) -> History:
    for position in range(len(history) - 1, -1, -1):
        item = history[position]
        if isinstance(item, Message) and item.role == "user" and not item.beside_results:
            return history[position + 1 :]
    return history


def _fingerprint_of(call: Call) -> str:
    arguments = arguments_of(call)
    return fingerprint(call.name, call.arguments if arguments is None else arguments)


def _extended(
    start: LoopState, turns: Sequence[Sequence[_Done]], failed: Callable[[Result], bool], keep: int
) -> LoopState:
    steps, failures = list(start.steps), dict(start.failures)
    for done in (done for turn in turns for done in turn):
        if keep:
            steps.append((done.fingerprint, _result_digest(done.result)))
        if done.result:
            earlier = failures.pop(done.fingerprint, 0)
            if failed(done.result):
                failures[done.fingerprint] = earlier + 1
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
