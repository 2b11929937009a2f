"""Reads a call's arguments, mends what has one reading, and checks them against the tool's schemas."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.conversation import Tool
from toolrein.policy.arguments import parse_arguments
from toolrein.policy.masking import Masked, Masker
from toolrein.policy.redaction import SECRETS, Redactor
from toolrein.policy.scene import Judgement
from toolrein.policy.schemas import Schema, compile_schema, read_arguments
from toolrein.policy.violations import Violation

_DECIMAL = re.compile(r"(?<![\d.])-?(?:0|[1-9]\d*)\.\d+(?:[eE][+-]?\d+)?")


class BoundSchema(NamedTuple):
    schema: Schema
    rule: str | None  # None for the client's own
    shadow: bool


def schemas_for(judgement: Judgement, tool: Tool) -> list[BoundSchema]:
    return [BoundSchema(compile_schema(tool.schema), None, False)] + [
        BoundSchema(compile_schema(applied.entry.schema_.json), applied.entry.at("schema_"), applied.shadow)
        for applied in judgement.rules.entries
        if applied.entry.schema_
    ]


def read(judgement: Judgement) -> None:
    """Raises Malformed."""
    call = judgement.call
    if call.cut_off or call.free_text:
        judgement.arguments = parse_arguments(call)
    else:
        judgement.arguments, repairs = read_arguments(call.arguments)
        _repaired(judgement, judgement.arguments, repairs)


def unmask(judgement: Judgement, masker: Masker) -> Iterator[Violation]:
    """Put real values in the place of placeholders. Secrets go only into tools that the rules name."""
    settings = [
        each.entry.unmask
        for each in judgement.rules.entries
        if each.entry.unmask is not None and not each.shadow
    ]
    takes_secrets = bool(settings) and all(settings)
    refused: list[str] = []

    def allows(masked: Masked) -> bool:
        if masked.group == "secret" and not takes_secrets:
            refused.append(masked.kind)
            return False
        judgement.unmasked = True
        return True

    arguments = masker.unmask_value(judgement.arguments or {}, allows)
    if judgement.unmasked:
        _replace_arguments(judgement, arguments)
    judgement.secret_fields = masker.fields_with_secrets(arguments)
    if refused:
        words = "its arguments hold a masked secret, which this tool may not be given"
        yield Violation("secret", words, advice=f"{words}. Leave the placeholder out")


def repair(judgement: Judgement, schemas: list[BoundSchema]) -> None:
    for bound in schemas:
        if judgement.arguments is not None and not (bound.shadow or judgement.call.free_text):
            _repaired(judgement, *bound.schema.repair(judgement.arguments))


def schema_violations(judgement: Judgement, schemas: list[BoundSchema]) -> Iterator[Violation]:
    arguments = judgement.arguments or {}
    for schema, rule, shadow in schemas:
        if schema.fault:
            judgement.notes.append(f"The tool's schema was not checked: {schema.fault}")
        if problems := schema.problems(schema.repair(arguments)[0] if shadow else arguments):
            advice = "; ".join(problem.advice for problem in problems)
            yield Violation("schema", problems[0].words, rule, shadow=shadow, advice=advice)


def secret_violations(judgement: Judgement, redactor: Redactor) -> Iterator[Violation]:
    entries = [applied for applied in judgement.rules.entries if applied.entry.secrets]
    if not entries:
        return
    cleaned, kinds = redactor.value(judgement.arguments, groups=SECRETS)
    if not kinds:
        return
    found = ", ".join(sorted(set(kinds)))
    for applied in entries:
        if applied.entry.secrets == "deny":
            words = "its arguments hold a credential"
            advice = f"{words} ({found}), which may not be sent with this tool. Leave it out"
            rule = applied.entry.at("secrets")
            yield Violation("secret", applied.entry.say or words, rule, shadow=applied.shadow, advice=advice)
    if any(applied.entry.secrets == "redact" and not applied.shadow for applied in entries):
        _repaired(judgement, cleaned, [f"removed a credential ({found})"])


def _repaired(judgement: Judgement, arguments: dict[str, object], repairs: list[str]) -> None:
    if repairs:
        judgement.repairs += repairs
        _replace_arguments(judgement, arguments)


def _replace_arguments(judgement: Judgement, arguments: dict[str, object]) -> None:
    call = judgement.call
    judgement.arguments = arguments
    call.arguments = str(arguments["input"]) if call.free_text else _rewritten(arguments, call.arguments)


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
