"""Judges a code-mode script as the tool calls that it makes, each under its own tool's rules."""

from collections.abc import Callable
from dataclasses import replace as copy_with
from typing import Any

from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.conversation import Call, Tool
from toolrein.policy.decision import Batch, Decision
from toolrein.policy.own_checks import unread_script_violations
from toolrein.policy.policy import Policy
from toolrein.policy.session import Session
from toolrein.policy.tools import AppliedEntry
from toolrein.policy.violations import Violation

Judge = Callable[[Decision, Batch], Decision]


def quotable(decision: Decision, policy: Policy) -> Callable[[str], bool]:
    """A test of whether a message may quote some words of the call."""
    named = {path for each in decision.rules.entries if each.entry.does for path in each.entry.does.paths}
    is_private = any(path.startswith(field) or "*" in field for field in decision.redact for path in named)
    return lambda text: not is_private and policy.redactor.text(text) == text


def check_calls(decision: Decision, batch: Batch, judge: Judge) -> Decision:
    script = decision  # its calls are made from this, so that one's `redact` does not blank the next
    for applied in script.rules.entries:
        if applied.entry.does and applied.entry.does.code:
            decision = _check_script(script, decision, applied, applied.entry.does.code, batch, judge)
    return decision


def _check_script(
    script: Decision,
    decision: Decision,
    applied: AppliedEntry,
    fields: tuple[str, ...],
    batch: Batch,
    judge: Judge,
) -> Decision:
    from toolrein.policy.effects import calls, code_mode, report  # loads tree-sitter

    session = batch.session
    try:
        texts = calls.given(script.arguments or {}, fields)
        if not all(isinstance(text, str) for text in texts):
            raise report.Unclear("a script that is not text")
        made = [each for text in texts for each in code_mode.calls_in(text)]
    except report.Unclear as unclear:
        effect = report.Effect("unknown", str(unclear))
        return decision.with_violations(
            calls.violations_of([effect], session.policy.rules.effects, applied, bool)
        ).with_violations(unread_script_violations(session, decision.tool.name, applied.shadow))
    batch = copy_with(
        batch, once_claimed=set(batch.once_claimed), not_denied=batch.not_denied.copy(), allowed=[]
    )
    for name, argument in made:
        for n, inner in enumerate(_decisions(session, script, name, argument)):
            judged = judge(inner, batch)
            if judged.arguments != inner.arguments:
                message = "its arguments would have to be changed, which cannot be done inside a script"
                judged = judged.with_violations([Violation("guard", message, applied.entry.at("does"))])
            judged = judged.with_violations(_unfollowed(judged))
            batch.add(judged)
            if n:  # one call counts once against a limit that covers both of its names
                counted = decision.claims
                judged = replace(judged, claims=tuple(each for each in judged.claims if each not in counted))
            decision = _joined(decision, judged, applied.shadow, fields)
    return decision


def _unfollowed(inner: Decision) -> list[Violation]:
    """A script's output is one result, so nothing can mark the part that came from an untrusted tool."""
    message = "its result is untrusted, which cannot be followed inside a script"
    advice = f"{message}. Call the tool directly"
    return [
        Violation("guard", message, each.entry.at("output"), asks=True, shadow=each.shadow, advice=advice)
        for each in inner.rules.entries
        if each.entry.output == "untrusted"
    ]


def _decisions(session: Session, outer: Decision, name: str, argument: Any) -> list[Decision]:
    """The call under each name that the rules know its tool by. Scripts drop a namespace, or join it with `__`."""
    namespace, dot, _ = outer.tool.name.rpartition(".")
    is_text = not isinstance(argument, dict)
    arguments = {"input": argument} if is_text else argument
    text = argument if isinstance(argument, str) else jsonio.dump_text(argument)
    found: list[Decision] = []
    seen: set[int] = set()
    for each in dict.fromkeys([name, namespace + dot + name, name.replace("__", ".")]):
        tool = session.selection.offered.get(each) or Tool(each, free_text=is_text)
        rules = session.policy.tool_rules(session.caller, tool)
        call = Call(outer.call.id, each, text, free_text=is_text)
        entries = {id(applied.entry) for applied in rules.entries}
        if not found or entries - seen:
            private = tuple(arguments) if outer.secret_fields else ()
            inner = Decision(
                call, call, tool, rules, arguments, unmasked=outer.unmasked, secret_fields=private
            )
            found = [*found, inner] if seen else [inner]
        seen |= entries
    return found


def _joined(outer: Decision, inner: Decision, shadow: bool, fields: tuple[str, ...]) -> Decision:
    """The script's decision, with what one of its calls adds: violations, checks, charges, and who must approve."""
    name = inner.tool.name
    violations = [
        replace(
            each,
            message=f"`{name}`: {each.message}",
            advice=each.advice and f"`{name}`: {each.advice}",
            shadow=each.shadow or shadow,
        )
        for each in inner.violations
    ]
    outer = outer.with_violations(each for each in dict.fromkeys(violations) if each not in outer.violations)
    if inner.checks:
        checks = (each._replace(shadow=each.shadow or shadow, in_script=True) for each in inner.checks)
        outer = replace(outer, checks=(*outer.checks, *checks))
    if shadow:
        return outer
    rules, enforced = outer.rules, outer.rules.enforced
    entries = [each for each in inner.rules.entries if each.entry.approvers]
    enforced = replace(
        enforced,
        quorum=max(enforced.quorum, inner.rules.enforced.quorum),
        risk=max(enforced.risk, inner.rules.enforced.risk),
    )
    return replace(
        outer,
        rules=replace(rules, enforced=enforced, entries=(*rules.entries, *entries)),
        claims=outer.claims + inner.claims,
        once=outer.once + inner.once,
        inner_calls=(*outer.inner_calls, inner),
        secret_fields=outer.secret_fields + (fields if inner.rules.redact else ()),
    )
