"""Judges a call: reads and repairs its arguments, then runs each of `CALL_CHECKS` on it.

Nothing here does I/O. What only the store knows, such as whether a limit has room, is left to the commit,
and own checks to the `Enforcer`.
"""

from collections.abc import Callable, Sequence
from datetime import datetime

from msgspec.structs import replace

from toolrein.core.conversation import Call, Tool
from toolrein.core.log import log_bug
from toolrein.core.text import clip
from toolrein.policy import guards, limits, mentions, nested, own_checks, provenance, repairs, runaways
from toolrein.policy.access import access_violations
from toolrein.policy.arguments import Malformed, arguments_of
from toolrein.policy.decision import Batch, Decision
from toolrein.policy.fingerprints import fingerprint
from toolrein.policy.policy import Policy
from toolrein.policy.session import Handoff, Session
from toolrein.policy.violations import Violation
from toolrein.rules.guards.check import LEAST_EFFORT

_CALL_EFFORT = 2048  # of any call, however short
_NEED_THE_CONVERSATION = ("loop", "retry", "duplicate", "untrusted")  # the model's door judges these better

# A check is given a decision whose arguments are final, and returns that one with its findings added.
CallCheck = Callable[[Decision, Batch], Decision]


def judge_all(session: Session, calls: Sequence[Call], now: float) -> list[Decision]:
    batch, decisions = Batch(session, now), []
    for call in calls:
        decisions.append(judge(batch, call))
        batch.add(decisions[-1])
    return decisions


def judge(batch: Batch, call: Call) -> Decision:
    session = batch.session
    tool = session.selection.offered.get(call.name) or Tool(clip(call.name, 512))
    decision = Decision(call, call, tool, session.policy.tool_rules(session.caller, tool))
    if call.from_text:
        decision = replace(decision, repairs=("recovered a call written as text",))
    try:
        decision = _admitted(decision, session)
        # Advice on the arguments would teach the model a tool that it may not use.
        if decision.state == "allowed":
            decision = repairs.prepare(decision, session)
            decision = replace(decision, fingerprint=fingerprint(tool.name, decision.arguments or {}))
            for check in CALL_CHECKS:
                decision = check(decision, batch)
    except Exception as error:
        log_bug("judging a call", error)
        decision = decision.with_violations([Violation("error", "it could not be checked")])
    if session.handoff:
        decision = _without_settled(decision, session.handoff)
    if decision.checks and decision.state == "denied":
        decision = replace(decision, checks=())
    if session.policy.shadow:
        return replace(decision, violations=tuple(replace(each, shadow=True) for each in decision.violations))
    return decision


def effort_of(policy: Policy, session: Session, calls: Sequence[Call]) -> int:
    """The size of the work in judging and redacting these calls, in the unit of `offload_if_large`."""
    effort = session.conversation.size if calls and policy.follows_sources else 0
    for call in calls:
        tool = session.selection.offered.get(call.name)
        per_byte = policy.tool_rules(session.caller, tool).effort if tool else LEAST_EFFORT
        effort += _CALL_EFFORT + len(call.arguments) * per_byte
    return effort


def hosted_decision(session: Session, call: Call, listed_cost: int) -> Decision:
    """For a call that the provider ran itself: it can only be charged and recorded.

    `listed_cost` is the price catalogue's, and is used if the rules give the tool no `cost`.
    """
    tool = session.selection.offered.get(call.name) or Tool(call.name)
    rules, arguments = session.policy.tool_rules(session.caller, tool), arguments_of(call)
    if all(applied.entry.cost is None for applied in rules.entries):
        rules = replace(rules, enforced=replace(rules.enforced, cost=listed_cost))
    claims, _ = limits.call_claims(session.policy, session.caller, call.name, rules, arguments or {})
    notes = ("The provider ran this call itself.",)
    return Decision(call, call, tool, rules, arguments, notes=notes, run_by="provider", claims=claims)


def _admitted(decision: Decision, session: Session) -> Decision:
    """Reads the arguments, and adds what bars the call whatever they hold."""
    call, tool, allowed = decision.call, decision.tool, session.conversation.callable
    malformed = []
    try:
        decision = repairs.read(decision, session.masker)
    except Malformed as error:
        advice = f"its arguments {error}. Send exactly one complete JSON object"
        malformed = [Violation("malformed", f"its arguments {error}", advice=advice)]
    if tool.hosted or call.name not in session.selection.offered:
        unknown = session.barriers or [Violation("not_offered", "there is no such tool")]
        return decision.with_violations(malformed if malformed and call.cut_off else unknown)
    barriers = [*access_violations(decision.rules, session.caller, tool), *session.barriers]
    if allowed is not None and call.name not in allowed:
        barriers.append(Violation("not_offered", "the application does not allow this tool on this turn"))
    if tool.free_text != call.free_text:
        kind = "free text" if tool.free_text else "JSON arguments"
        barriers.append(Violation("malformed", f"this tool takes {kind}"))
    return decision.with_violations(barriers + malformed)


def _without_settled(decision: Decision, handoff: Handoff) -> Decision:
    """Leave out what the model's door has already counted, asked or judged with the conversation in view."""
    violations = [
        each
        for each in decision.violations
        if each.reason not in _NEED_THE_CONVERSATION and not (each.asks and handoff.was_approved)
    ]
    return replace(
        decision,
        violations=tuple(filter(None, [handoff.shadow_violation, *violations])),
        delay=0.0,
        claims=tuple(each for each in decision.claims if each.meter.key not in handoff.settled),
        once=tuple(each for each in decision.once if each.key not in handoff.settled),
        checks=tuple(each for each in decision.checks if each.name not in handoff.settled),
        secret_fields=decision.secret_fields + handoff.secret_fields,
    )


def _guards(decision: Decision, batch: Batch) -> Decision:
    session, entries = batch.session, decision.rules.entries
    now = datetime.fromtimestamp(batch.now, session.policy.ruleset.zone)
    declares = repairs.declared_by(decision)
    return decision.with_violations(
        guards.guard_violations(
            entries,
            decision.tool.name,
            decision.arguments or {},
            session.caller,
            now,
            declares,
            session.policy.names,
        )
    )


def _effects(decision: Decision, batch: Batch) -> Decision:
    policy, arguments = batch.session.policy, decision.arguments or {}
    for applied in decision.rules.entries:
        if (does := applied.entry.does) is None:
            continue
        from toolrein.policy.effects import calls  # only rules that use it pay for loading it

        if applied.exact and not any(map(repairs.declared_by(decision), does.paths)):
            message = "its rule is wrong: the tool's schema declares no argument that `does` names"
            wrong = Violation("guard", message, applied.entry.at("does"), asks=True, shadow=applied.shadow)
            decision = decision.with_violations([wrong])
            continue
        effects = calls.effects_of(policy.ruleset, does, arguments)
        decision = decision.with_violations(
            calls.violations_of(effects, policy.rules.effects, applied, nested.quotable(decision, policy))
        )
    return decision


def _nested_calls(decision: Decision, batch: Batch) -> Decision:
    return nested.check_calls(decision, batch, _judge_nested)


def _judge_nested(decision: Decision, batch: Batch) -> Decision:
    """A call that a script makes. Whether it repeats is judged on the script as a whole."""
    session = batch.session
    decision = decision.with_violations(access_violations(decision.rules, session.caller, decision.tool))
    if decision.state == "allowed":
        decision = repairs.prepare(decision, session)
        decision = replace(decision, fingerprint=fingerprint(decision.tool.name, decision.arguments or {}))
        for check in CALL_CHECKS:
            if check not in (runaways.check_repeats, _nested_calls):
                decision = check(decision, batch)
    return decision


def _provenance(decision: Decision, batch: Batch) -> Decision:
    session, entries = batch.session, decision.rules.entries
    policy, arguments = session.policy, decision.arguments or {}
    if not (policy.follows_sources or session.taint):
        return decision
    sources = provenance.source_violations(entries, arguments, session.origins, policy, session.caller)
    untyped = mentions.mention_violations(entries, arguments, session.origins, policy.redactor)
    of_this_tool = [
        replace(
            each,
            scopes=tuple(
                f"{scope}, in `{policy.names.canonical(decision.tool.name)}`" for scope in each.scopes
            ),
        )
        for each in (*sources, *untyped)
    ]
    return decision.with_violations(
        [*of_this_tool, *provenance.after_untrusted_violations(entries, session.taint)]
    )


def _limits(decision: Decision, batch: Batch) -> Decision:
    policy, caller, name = batch.session.policy, batch.session.caller, decision.tool.name
    claims, violations = limits.call_claims(policy, caller, name, decision.rules, decision.arguments or {})
    return replace(decision, claims=claims).with_violations(violations)


def _approval(decision: Decision, batch: Batch) -> Decision:
    for rule, shadow in ((decision.rules.enforced, False), (decision.rules.shadow, True)):
        if rule and rule.needs_approval:
            message = rule.say or f"it needs a person's approval (its risk is {rule.risk})"
            name = batch.session.policy.names.canonical(decision.tool.name)
            scopes = (f"any call to `{name}` that nothing but its risk holds",)
            asking = Violation("approval", message, rule.approval_rule, True, shadow, scopes=scopes)
            decision = decision.with_violations([asking])
    return decision


# In order: of two violations of equal weight, the earlier one gives the verdict its reason.
CALL_CHECKS: tuple[CallCheck, ...] = (
    repairs.check_schemas,
    _guards,
    _effects,
    _provenance,
    runaways.check_repeats,
    runaways.check_once,
    _limits,
    _approval,
    _nested_calls,
    own_checks.list_requests,  # last, since a script's calls can add to what is redacted
)
