import pytest

from support.guards import load
from toolrein.core.conversation import Tool
from toolrein.core.identity import Caller
from toolrein.core.risk import Risk
from toolrein.policy.limits import call_claims, spend_claims
from toolrein.policy.policy import Policy

CALLERS = [
    Caller(agent, session, user, None, Risk.HIGH)
    for agent in "ab"
    for session in "st"
    for user in (None, "u")
]


@pytest.mark.parametrize(("per", "counters"), [("all", 1), ("agent", 2), ("user", 2), ("session", 4)])
def test_claims_do_not_depend_on_who_was_charged_before(per, counters):
    ruleset = load(f"""
tools: {{"*": {{rate: 5/minute, cost: 0.5}}}}
limits: [{{per: {per}, usd: 9/day, tokens: 99/day}}, {{per: {per}, tools: [pay], sum: amount, max: 50}}]
""")

    def claims(policy, caller, number):
        calls = [
            call_claims(policy, caller, name, policy.tool_rules(caller, Tool(name)), {"amount": number})
            for name in ("pay", "read")
        ]
        return spend_claims(policy, caller, number, 2 * number), calls

    shared = Policy(ruleset)
    found = [claims(shared, caller, number) for number, caller in enumerate(CALLERS)]
    assert found == [claims(Policy(ruleset), caller, number) for number, caller in enumerate(CALLERS)]
    assert len({spent[0].meter.key for spent, _ in found}) == counters
    assert [claim.amount for claim in found[3][0]] == [6, 3_000_000]
