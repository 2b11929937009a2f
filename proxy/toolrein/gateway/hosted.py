"""Tools that the provider runs. Their calls have happened by the time that we see them."""

from msgspec.structs import replace

from toolrein.approvals.stops import stop_for
from toolrein.core.conversation import Call, Caller, Tool
from toolrein.policy import limits
from toolrein.policy.loops import arguments_of
from toolrein.policy.scene import Judgement, Scene
from toolrein.policy.selection import Selection
from toolrein.policy.shortfalls import violation_for, worst
from toolrein.policy.violations import Violation
from toolrein.store import Transaction


def without_exhausted(tx: Transaction, caller: Caller, selection: Selection, now: float) -> Selection:
    """A stop switch or a full limit can hold such a tool back only in the request."""
    policy, violations = selection.policy, dict(selection.violations)
    for name, tool in selection.offered.items():
        if not tool.hosted or name in selection.hidden:
            continue
        charges = limits.call_claims(policy, caller, name, policy.tool_rules(caller, tool), {}, now).charges
        if stop_for(tx.stops.all(), caller.agent, name):
            violations[name] = Violation("banned", "an operator has stopped this tool", shadow=policy.shadow)
        elif shortfall := worst(tx.counters.check(charges, now)):
            violations[name] = violation_for(shortfall, now)
    return (
        selection if violations == selection.violations else Selection(policy, selection.offered, violations)
    )


def account_for(scene: Scene, call: Call, listed_cost: int) -> Judgement:
    """`listed_cost` is the catalogue's, for a tool that the rules give no `cost`."""
    rules = scene.policy.tool_rules(scene.caller, scene.selection.offered.get(call.name) or Tool(call.name))
    if all(applied.entry.cost is None for applied in rules.entries):
        rules = replace(rules, enforced=replace(rules.enforced, cost=listed_cost))
    judgement = Judgement(
        call, rules, arguments_of(call), notes=["The provider ran this call itself."], run_by="provider"
    )
    judgement.charges = limits.call_claims(
        scene.policy, scene.caller, call.name, rules, judgement.arguments or {}, scene.now
    ).charges
    return judgement
