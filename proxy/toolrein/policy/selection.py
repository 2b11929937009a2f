"""Which of the client's tools the model may see."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from toolrein.core.cache import lazy
from toolrein.core.conversation import Tool
from toolrein.core.errors import Refused
from toolrein.core.identity import Caller
from toolrein.core.records import HiddenTool
from toolrein.policy import mcp
from toolrein.policy.access import access_violations
from toolrein.policy.policy import Policy
from toolrein.policy.violations import Violation, deciding

_BYTES_PER_TOOL = 400  # that a selection takes in memory, besides the tool's own text


@dataclass(frozen=True)
class Selection:
    """The offered tools, and why any is hidden. Shared by all requests with the same tools, agent, task and ceiling."""

    policy: Policy
    offered: Mapping[str, Tool]
    violations: Mapping[str, Violation]  # by tool; shadow ones hide nothing

    @lazy
    def hidden(self) -> frozenset[str]:
        return frozenset(name for name, violation in self.violations.items() if not violation.shadow)

    @lazy
    def hidden_tokens(self) -> int:
        return sum(self.offered[name].tokens for name in self.hidden)

    @lazy
    def usable(self) -> Sequence[str]:
        """The tools whose calls the client may be handed."""
        return [name for name, tool in self.offered.items() if name not in self.hidden and not tool.hosted]

    @lazy
    def has_hosted(self) -> bool:
        return any(tool.hosted for tool in self.offered.values())

    @lazy
    def offered_on_record(self) -> tuple[str, ...]:
        return tuple(map(self.policy.stored_name, self.offered))

    @lazy
    def hidden_on_record(self) -> tuple[HiddenTool, ...]:
        return tuple(
            HiddenTool(self.policy.stored_name(name), violation.reason, violation.rule, violation.shadow)
            for name, violation in self.violations.items()
        )


def select(policy: Policy, caller: Caller, tools: Sequence[Tool]) -> Selection:
    key = tuple(tools), caller.agent, caller.task, caller.ceiling, caller.ceiling_rule
    selection: Selection | None = policy.selections.get(key)
    if selection is None:
        selection = _select(policy, caller, tools)
        policy.selections.put(key, selection, sum(tool.size + _BYTES_PER_TOOL for tool in tools))
    return selection


def _select(policy: Policy, caller: Caller, tools: Sequence[Tool]) -> Selection:
    offered: dict[str, Tool] = {}
    for tool in tools:
        offered[tool.name] = _stricter(offered[tool.name], tool) if tool.name in offered else tool
    switches = {name for name, tool in offered.items() if mcp.is_switch(tool)}
    offered = {name: tool for name, tool in offered.items() if name not in switches}
    violations = {
        name: violation
        for name, tool in offered.items()
        if (violation := deciding(access_violations(policy.tool_rules(caller, tool), caller, tool)))
    }
    mcp.select_servers(policy, caller, offered, violations, switches)
    if policy.shadow:
        violations = {name: replace(each, shadow=True) for name, each in violations.items()}
    selection = Selection(policy, offered, violations)
    for name in selection.usable:
        policy.field_warnings.check(offered[name], caller.agent, caller.task)
    return selection


def _stricter(first: Tool, second: Tool) -> Tool:
    """A name defined twice is one tool, with the stricter marks of the two."""
    risks = [tool.declared_risk for tool in (first, second) if tool.declared_risk]
    kept = second if first.hosted else first
    return replace(
        kept,
        asks_approval=first.asks_approval or second.asks_approval,
        declared_risk=max(risks, default=None),
    )


def forced_choice_refusal(selection: Selection, forced: Iterable[str]) -> Refused | None:
    """The refusal for a `tool_choice` that leaves the model nothing to call."""
    violations = {name: selection.violations.get(name) for name in forced}
    if not violations or not all(violations.values()):
        return None
    name = next(iter(violations))
    first = selection.violations[name]
    message = f"`tool_choice` demands `{name}`, which the rules hide: {first.message.rstrip('.')}."
    shadow = any(selection.violations[name].shadow for name in violations)
    return Refused(message, code=first.reason, rule=first.rule, shadow=shadow)
