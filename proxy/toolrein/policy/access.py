"""Whether a caller may use a tool at all, whatever its arguments."""

from collections.abc import Iterator

from msgspec.structs import replace

from toolrein.core.conversation import Tool
from toolrein.core.identity import Caller
from toolrein.policy.tools import EffectiveRule, ToolRules
from toolrein.policy.violations import Violation

# These keys mean nothing unless we see the call first.
NEED_A_CALL = ("args", "does", "rules", "checks", "schema_", "once", "after_untrusted")


def access_violations(rules: ToolRules, caller: Caller, tool: Tool) -> Iterator[Violation]:
    if violation := _access_violation(rules.enforced, caller, tool):
        yield violation
    elif rules.shadow and (violation := _access_violation(rules.shadow, caller, tool)):
        yield replace(violation, shadow=True)
    for applied in rules.entries if tool.hosted else ():
        if key := next((key for key in NEED_A_CALL if key in applied.entry.model_fields_set), None):
            message = "the provider runs it, so its calls could not be checked"
            yield Violation("guard", message, applied.entry.at(key), shadow=applied.shadow)


def _access_violation(effective: EffectiveRule, caller: Caller, tool: Tool) -> Violation | None:
    if effective.barred:
        return effective.barred
    if effective.risk > caller.ceiling:
        message = f"its risk is {effective.risk}, and at most {caller.ceiling} is allowed here"
        return Violation("risk", effective.say or message, effective.risk_rule or caller.ceiling_rule)
    if tool.hosted and effective.needs_approval:
        message = "it needs approval, but the provider runs it before anyone could be asked"
        return Violation("approval", effective.say or message, effective.approval_rule)
    return None
