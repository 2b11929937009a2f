"""Checks against runaway agents: loops, retries, and the `once` and `serial` keys."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.conversation import Result
from toolrein.core.records import Outcome
from toolrein.core.risk import Risk
from toolrein.policy.arguments import arguments_of
from toolrein.policy.decision import Batch, Decision, OnceClaim
from toolrein.policy.fingerprints import fingerprint
from toolrein.policy.loops import LONGEST_CYCLE, PAUSE_SECONDS, cycle_length
from toolrein.policy.paths import ABSENT, WRONG_SHAPE, values_at
from toolrein.policy.repairs import declared_by
from toolrein.policy.results import outcome_of, shaping_for
from toolrein.policy.session import Session
from toolrein.policy.tools import AppliedEntry
from toolrein.policy.violations import Violation

_LONGEST_BACKOFF_SECONDS = 32
_LONGEST_QUOTE = 2000


def check_repeats(decision: Decision, batch: Batch) -> Decision:
    """Loops, and retries of a call that failed."""
    if failures := batch.session.loops.failures.get(decision.fingerprint, 0):
        failures += batch.not_denied[decision.fingerprint]
    retrying = [applied for applied in decision.rules.entries if applied.entry.retry] if failures else []
    # A tool's own `retry` says how often a failure may be repeated, in place of `loops.repeats`.
    repeats_apply = all(applied.shadow or applied.loosely for applied in retrying)
    decision = decision.with_violations(_loops(decision, batch, repeats_apply))
    for applied in retrying:
        decision = _retry(decision, batch.session, applied, failures)
    effective = decision.rules.enforced
    if failures and effective.risk >= Risk.HIGH:
        message = "it repeats a high-risk call that failed, which needs a person's approval"
        return decision.with_violations([Violation("retry", message, effective.risk_rule, asks=True)])
    return decision


def _loops(decision: Decision, batch: Batch, repeats_apply: bool) -> Iterator[Violation]:
    loops, state = batch.session.policy.rules.loops, batch.session.loops
    if loops.steps and state.turns >= loops.steps:
        message = f"the agent has taken {loops.steps} steps since your last message; send a message to go on"
        advice = (
            f"you have taken {loops.steps} steps since the user last spoke. Call no more tools: "
            "tell the user what you have done and what is left"
        )
        if batch.session.conversation.is_unseen:
            message = f"the agent has made {loops.steps} calls without a pause of {PAUSE_SECONDS} seconds"
            advice = f"{message}. Call no more tools: tell the user what you have done and what is left"
        yield Violation("loop", message, loops.at("steps"), advice=advice)
    if loops.repeats and repeats_apply:
        steps = [*state.steps, *((each, "") for each in batch.allowed[-loops.repeats * LONGEST_CYCLE :])]
        if length := cycle_length(steps, decision.fingerprint, loops.repeats):
            what = "the same call" if length == 1 else f"the same {length} calls"
            message = f"the agent made {what} {loops.repeats} times in a row, and nothing changed"
            advice = (
                f"you made {what} {loops.repeats} times in a row with the same results. Do something else"
            )
            yield Violation("loop", message, loops.at("repeats"), advice=advice)


def _retry(decision: Decision, session: Session, applied: AppliedEntry, failures: int) -> Decision:
    retry, rule = applied.entry.retry, applied.entry.at("retry")
    assert retry is not None
    if failures > retry.max:
        message = f"it has failed {failures} time{'s' if failures > 1 else ''}, and may not be tried again"
        fallbacks = tuple(
            each.entry.fallback
            for each in decision.rules.entries
            if each.entry.fallback and (not each.shadow or each is applied)
        )
        return decision.with_violations(
            [Violation("retry", message, rule, shadow=applied.shadow, fallbacks=fallbacks)]
        )
    if retry.strategy == "exponential_backoff" and not (applied.shadow or session.policy.shadow):
        return replace(decision, delay=min(2 ** (failures - 1), _LONGEST_BACKOFF_SECONDS))
    return decision


def check_once(decision: Decision, batch: Batch) -> Decision:
    """`once`, as far as this reply and the history show. The commit also asks the store."""
    for applied in decision.rules.entries:
        if (fields := applied.entry.once) is None:
            continue
        declares, rule = declared_by(decision), applied.entry.at("once")
        if unknown := [path for path in fields if applied.exact and not declares(path)]:
            message = f"the rules are wrong: `once` names `{unknown[0]}`, which this tool does not have"
            violation: Violation | None = Violation("rule", message, rule, shadow=applied.shadow, final=True)
        else:
            tool = batch.session.policy.names.key(decision.call.name)
            claim = OnceClaim(_once_key(tool, decision.arguments or {}, fields), applied)
            decision = replace(decision, once=(*decision.once, claim))
            violation = _earlier_use(decision, batch, claim)
        decision = decision.with_violations([violation])
    return decision


def _once_key(name: str, arguments: dict[str, object], fields: Sequence[str]) -> str:
    if not fields:
        return fingerprint(name, arguments)
    picked = {
        path: [None if v in (ABSENT, WRONG_SHAPE) else v for v in values_at(arguments, path)]
        for path in fields
    }
    return fingerprint(name, picked)


def _earlier_use(decision: Decision, batch: Batch, claim: OnceClaim) -> Violation | None:
    entry, name, policy = claim.applied.entry, decision.call.name, batch.session.policy
    if (claim.key, id(entry)) in batch.once_claimed:
        message = "the same call was already made in this reply"
        return Violation("duplicate", message, entry.at("once"), shadow=claim.applied.shadow)
    for result in reversed(_results_by_key(batch, name, entry.once or ()).get(claim.key, ())):
        outcome = outcome_of(policy, batch.session.caller, name, result)
        most = min(shaping_for(policy, decision.rules).max_length or _LONGEST_QUOTE, _LONGEST_QUOTE)
        quote = result.text[: policy.scanner.cut_before(result.text, most)]
        if violation := repeat_violation(claim, result.call_id, outcome, quote):
            return violation
    return None


def _results_by_key(batch: Batch, name: str, fields: Sequence[str]) -> dict[str, list[Result]]:
    found = batch.once_results.get((name, *fields))
    if found is None:
        found = batch.once_results[name, *fields] = {}
        tool = batch.session.policy.names.key(name)
        for item in batch.session.conversation.history:
            if not (isinstance(item, Result) and item.call and item.call.name == name):
                continue
            if (arguments := arguments_of(item.call)) is not None:
                found.setdefault(_once_key(tool, arguments, fields), []).append(item)
    return found


def repeat_violation(
    claim: OnceClaim, call_id: str, outcome: Outcome | None, result: str | None = None
) -> Violation | None:
    """The violation in repeating a `once` call, given the outcome of its earlier release."""
    rule, shadow = claim.applied.entry.at("once"), claim.applied.shadow
    if outcome == "error":
        return None
    if outcome is None:
        message = "the same call was released before and its result never came back, so a person must decide"
        return Violation("duplicate", message, rule, asks=True, shadow=shadow, subject=call_id)
    advice = "this has already happened in this session"
    if result:
        advice += f". Its result was: {jsonio.dump_text(result)}"
    return Violation("duplicate", "it has already been done", rule, shadow=shadow, advice=advice)


class SerialCalls:
    """The `serial` calls of a reply that have gone ahead so far. Only the first may."""

    def __init__(self) -> None:
        self._shadow_flags: set[bool] = set()

    def add(self, decision: Decision) -> None:
        if applied := _serial_entry(decision):
            self._shadow_flags.add(applied.shadow)

    def violation_for(self, decision: Decision) -> Violation | None:
        if not self._shadow_flags or (mine := _serial_entry(decision)) is None:
            return None
        message = "only one such call runs at a time; it can be made again once the first has finished"
        return Violation(
            "serial", message, mine.entry.at("serial"), shadow=mine.shadow or all(self._shadow_flags)
        )


def _serial_entry(decision: Decision) -> AppliedEntry | None:
    serial = [applied for applied in decision.rules.entries if applied.entry.serial]
    return min(serial, key=lambda applied: applied.shadow) if serial else None
