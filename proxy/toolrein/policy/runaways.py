"""Loops, retries, and writes that must happen once."""

from collections.abc import Callable, Iterator, Sequence

from toolrein.core import jsonio
from toolrein.core.conversation import Result
from toolrein.core.records import Outcome
from toolrein.core.risk import Risk
from toolrein.policy.fingerprints import fingerprint
from toolrein.policy.loops import arguments_of, cycle_length
from toolrein.policy.paths import ABSENT, WRONG_SHAPE, values_at
from toolrein.policy.results import outcome_of, shaping_for
from toolrein.policy.scene import Judgement, OnceClaim, Scene
from toolrein.policy.tools import AppliedEntry
from toolrein.policy.violations import Violation

_LONGEST_BACKOFF_SECONDS = 32
_LONGEST_QUOTE = 2000


def runaway_violations(
    scene: Scene, judgement: Judgement, before: Sequence[Judgement], declares: Callable[[str], bool]
) -> Iterator[Violation]:
    """`before` are the earlier calls of the same reply."""
    if failures := scene.trail.failures.get(judgement.fingerprint, 0):
        failures += sum(each.fingerprint == judgement.fingerprint and not each.refused for each in before)
    retrying = [applied for applied in judgement.rules.entries if applied.entry.retry] if failures else []
    # A tool's own `retry` says how often a failure may be repeated, in place of `loops.repeats`.
    yield from _loops(scene, judgement, before, repeats_apply=all(applied.shadow for applied in retrying))
    for applied in retrying:
        yield from _retry(scene, judgement, applied, failures)
    effective = judgement.rules.enforced
    if failures and effective.risk >= Risk.HIGH:
        words = "it repeats a high-risk call that failed, which needs a person's approval"
        yield Violation("retry", words, effective.risk_rule, asks=True)
    for applied in judgement.rules.entries:
        unknown = [path for path in applied.entry.once or () if applied.exact and not declares(path)]
        if unknown:
            words = f"the rules are wrong: `once` names `{unknown[0]}`, which this tool does not have"
            yield Violation("rule", words, applied.entry.at("once"), shadow=applied.shadow, final=True)
        elif applied.entry.once is not None:
            yield from _once(scene, judgement, applied, before)


def _loops(
    scene: Scene, judgement: Judgement, before: Sequence[Judgement], repeats_apply: bool
) -> Iterator[Violation]:
    loops = scene.policy.rules.loops
    if loops.steps and scene.trail.turns >= loops.steps:
        words = f"the agent has taken {loops.steps} steps since your last message; send a message to go on"
        advice = (
            f"you have taken {loops.steps} steps since the user last spoke. Call no more tools: "
            "tell the user what you have done and what is left"
        )
        yield Violation("loop", words, loops.at("steps"), advice=advice)
    if loops.repeats and repeats_apply:
        steps = [*scene.trail.steps, *((earlier.fingerprint, "") for earlier in before if earlier.released)]
        if length := cycle_length(steps, judgement.fingerprint, loops.repeats):
            what = "the same call" if length == 1 else f"the same {length} calls"
            words = f"the agent made {what} {loops.repeats} times in a row, and nothing changed"
            advice = (
                f"you made {what} {loops.repeats} times in a row with the same results. Do something else"
            )
            yield Violation("loop", words, loops.at("repeats"), advice=advice)


def _retry(scene: Scene, judgement: Judgement, applied: AppliedEntry, failures: int) -> Iterator[Violation]:
    retry = applied.entry.retry
    assert retry is not None
    if failures > retry.max:
        words = f"it has failed {failures} time{'s' if failures > 1 else ''}, and may not be tried again"
        fallbacks = (
            each.entry.fallback for each in judgement.rules.entries if not each.shadow or each is applied
        )
        fallback = next((name for name in fallbacks if name in scene.selection.usable), None)
        advice = f"{words}. Use `{fallback}` instead" if fallback else None
        yield Violation("retry", words, applied.entry.at("retry"), shadow=applied.shadow, advice=advice)
    elif retry.strategy == "exponential_backoff" and not (applied.shadow or scene.policy.shadow):
        judgement.delay = max(judgement.delay, min(2 ** (failures - 1), _LONGEST_BACKOFF_SECONDS))


def _once_key(name: str, arguments: dict[str, object], fields: Sequence[str]) -> str:
    if not fields:
        return fingerprint(name, arguments)
    picked = {
        path: [None if v in (ABSENT, WRONG_SHAPE) else v for v in values_at(arguments, path)]
        for path in fields
    }
    return fingerprint(name, picked)


def _once(
    scene: Scene, judgement: Judgement, applied: AppliedEntry, before: Sequence[Judgement]
) -> Iterator[Violation]:
    name, fields = judgement.call.name, applied.entry.once or ()
    claim = OnceClaim(_once_key(name, judgement.arguments or {}, fields), applied)
    judgement.once.append(claim)
    if any(claim in earlier.once and not earlier.refused for earlier in before):
        words = "the same call was already made in this reply"
        yield Violation("duplicate", words, applied.entry.at("once"), shadow=applied.shadow)
        return
    for item in reversed(scene.history):
        if isinstance(item, Result) and item.call and item.call.name == name:
            arguments = arguments_of(item.call)
            is_same = arguments is not None and _once_key(name, arguments, fields) == claim.key
            outcome = outcome_of(scene.policy, scene.caller, name, item) if is_same else "error"
            most = min(
                shaping_for(scene.policy, judgement.rules).max_length or _LONGEST_QUOTE, _LONGEST_QUOTE
            )
            if violation := repeat_violation(
                claim, outcome, item.text[: scene.policy.scanner.cut_before(item.text, most)]
            ):
                yield violation
                return


def repeat_violation(
    claim: OnceClaim, outcome: Outcome | None, result: str | None = None
) -> Violation | None:
    """Against a `once` call that was released before, given how that went."""
    rule, shadow = claim.applied.entry.at("once"), claim.applied.shadow
    if outcome == "error":
        return None
    if outcome is None:
        words = "the same call was released before and its result never came back, so a person must decide"
        return Violation("duplicate", words, rule, asks=True, shadow=shadow)
    advice = "this has already happened in this session"
    if result:
        advice += f". Its result was: {jsonio.dump_text(result)}"
    return Violation("duplicate", "it has already been done", rule, shadow=shadow, advice=advice)


def serial_violation(judgement: Judgement, released: Sequence[Judgement]) -> Violation | None:
    """Against a second serial call. `released` are this reply's calls that have got past their limits."""
    mine = _serial_entry(judgement)
    others = [entry for earlier in released if (entry := _serial_entry(earlier))]
    if mine is None or not others:
        return None
    words = "only one such call runs at a time; it can be made again once the first has finished"
    shadow = mine.shadow or all(other.shadow for other in others)
    return Violation("serial", words, mine.entry.at("serial"), shadow=shadow)


def _serial_entry(judgement: Judgement) -> AppliedEntry | None:
    serial = (applied for applied in judgement.rules.entries if applied.entry.serial)
    return min(serial, key=lambda applied: applied.shadow, default=None)
