"""Reads a call's arguments, unmasks them, repairs what has one reading, and checks them against schemas."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.policy.arguments import parse_arguments
from toolrein.policy.decision import Batch, Decision
from toolrein.policy.masking import Masked, Masker
from toolrein.policy.redaction import SECRETS, Redactor
from toolrein.policy.schemas import Schema, compile_rule_schema, compile_schema, read_arguments
from toolrein.policy.session import Session
from toolrein.policy.violations import Violation

_DECIMAL = re.compile(r"(?<![\d.])-?(?:0|[1-9]\d*)\.\d+(?:[eE][+-]?\d+)?")


class BoundSchema(NamedTuple):
    """A schema, and the rule that it comes from."""

    schema: Schema
    rule: str | None  # None for the client's own
    shadow: bool


def _schemas(decision: Decision) -> list[BoundSchema]:
    return [BoundSchema(compile_schema(decision.tool.schema), None, False)] + [
        BoundSchema(
            compile_rule_schema(applied.entry.schema_.json), applied.entry.at("schema_"), applied.shadow
        )
        for applied in decision.rules.entries
        if applied.entry.schema_
    ]


def declared_by(decision: Decision) -> Callable[[str], bool]:
    """A test of whether the tool has an argument at some path. With no schema, it may have any."""

    def declares(path: str) -> bool:
        if decision.tool.free_text:
            return path == "input"
        given = [bound.schema for bound in _schemas(decision) if bound.rule or decision.tool.schema]
        return not given or any(schema.declares(path) for schema in given)

    return declares


def read(decision: Decision, masker: Masker | None) -> Decision:
    """Parse the arguments. Raises Malformed."""
    call = decision.call
    if call.cut_off or call.free_text:
        arguments, repairs = parse_arguments(call), list[str]()
    else:
        arguments, repairs = read_arguments(call.arguments)
    # Now, since a call that is refused at once is still recorded, and may hold real values already.
    secret_fields = (
        tuple(masker.fields_with_secrets(arguments, weak_too=call.from_approval)) if masker else ()
    )
    decision = replace(
        decision, arguments=arguments, secret_fields=secret_fields, unmasked=call.from_approval
    )
    return _repaired(decision, arguments, repairs)


def prepare(decision: Decision, session: Session) -> Decision:
    """Make the arguments what the client would get. Every check then sees exactly those."""
    if session.masker:
        decision = _unmasked(decision, session.masker)
    decision = replace(decision, unrepaired=decision.arguments)
    for bound in _schemas(decision):
        if decision.arguments is not None and not (bound.shadow or decision.call.free_text):
            decision = _repaired(decision, *bound.schema.repair(decision.arguments))
    return _without_secrets(decision, session.policy.redactor)


def check_schemas(decision: Decision, batch: Batch) -> Decision:
    arguments = decision.arguments or {}
    for schema, rule, shadow in _schemas(decision):
        if schema.fault:
            note = f"The tool's schema was not checked: {schema.fault}"
            decision = replace(decision, notes=(*decision.notes, note))
        problems = schema.problems(schema.repair(arguments)[0] if shadow else arguments)
        if not (problems or rule) and batch.session.policy.names.read(decision.tool.name):
            problems = schema.ambiguous_keys(arguments)  # many MCP servers are written in Go
        if problems:
            advice = "; ".join(problem.advice for problem in problems)
            violation = Violation("schema", problems[0].words, rule, shadow=shadow, advice=advice)
            decision = decision.with_violations([violation])
    return decision


def _unmasked(decision: Decision, masker: Masker) -> Decision:
    """Put real values in the place of placeholders. Secrets go only into tools that the rules name."""
    entries = (each.entry for each in decision.rules.entries if not each.shadow)
    settings = [entry.unmask for entry in entries if entry.unmask is not None]
    takes_secrets = bool(settings) and all(settings)
    was_allowed: list[bool] = []

    def allows(masked: Masked) -> bool:
        was_allowed.append(takes_secrets or masked.group != "secret")
        return was_allowed[-1]

    arguments = masker.unmask_value(decision.arguments or {}, allows)
    if arguments != (decision.arguments or {}):
        secret_fields = tuple(masker.fields_with_secrets(arguments, weak_too=takes_secrets))
        decision = _with_arguments(replace(decision, unmasked=True, secret_fields=secret_fields), arguments)
    if decision.call.from_approval:  # it was unmasked before, perhaps under other rules
        was_allowed.append(takes_secrets or not masker.holds_secret(arguments))
    if all(was_allowed):
        return decision
    message = "its arguments hold a masked secret, which this tool may not be given"
    return decision.with_violations(
        [Violation("secret", message, advice=f"{message}. Leave the placeholder out")]
    )


def _without_secrets(decision: Decision, redactor: Redactor) -> Decision:
    """Apply the tool's `secrets` key: refuse a credential in the arguments, or take it out."""
    entries = [applied for applied in decision.rules.entries if applied.entry.secrets]
    if not entries:
        return decision
    cleaned, kinds = redactor.value(decision.arguments, groups=SECRETS)
    if not kinds:
        return decision
    found = ", ".join(sorted(set(kinds)))
    message = "its arguments hold a credential"
    advice = f"{message} ({found}), which may not be sent with this tool. Leave it out"
    decision = decision.with_violations(
        Violation(
            "secret", each.entry.say or message, each.entry.at("secrets"), shadow=each.shadow, advice=advice
        )
        for each in entries
        if each.entry.secrets == "deny"
    )
    if any(applied.entry.secrets == "redact" and not applied.shadow for applied in entries):
        return _repaired(decision, cleaned, [f"removed a credential ({found})"])
    return decision


def _repaired(decision: Decision, arguments: dict[str, object], repairs: list[str]) -> Decision:
    if not repairs:
        return decision
    return _with_arguments(replace(decision, repairs=(*decision.repairs, *repairs)), arguments)


def _with_arguments(decision: Decision, arguments: dict[str, object]) -> Decision:
    call = decision.call
    text = str(arguments["input"]) if call.free_text else _rewritten(arguments, call.arguments)
    return replace(decision, arguments=arguments, call=replace(call, arguments=text))


def _rewritten(arguments: dict[str, object], original: str) -> str:
    """Decimals that a float cannot hold keep the digits that the model wrote."""
    exact = {float(text): text for text in _DECIMAL.findall(original) if len(text) > 16}

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: restored(child) for key, child in value.items()}
        if isinstance(value, list):
            return [restored(child) for child in value]
        return Raw(exact[value]) if type(value) is float and value in exact else value

    return jsonio.dump_text(restored(arguments) if exact else arguments)
