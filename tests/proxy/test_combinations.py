"""The promises hold where two features meet."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from support.agent import Agent
from support.approvals import approve, hold, in_background, noted, pending
from support.chat import tool
from support.provider import Gate, call, reply
from support.proxy import PATIENCE_SECONDS, eventually, sha256

RULES = "{}"
SECRET = "ghp_" + "Zq7Lm2Xc9Vb4Nk8Rt5Yw1Hs6Df3Gj0PaUe4K"


def use(proxy, rules, unique):
    assert proxy.edit_rules(f"# {unique}\n{rules}")


def test_retries_that_back_off_together_still_keep_to_the_rate(proxy, provider, unique):
    rule = "{rate: 1/second, retry: {max: 5, strategy: exponential_backoff}}"
    use(proxy, f"defaults: {{on_deny: message}}\ntools: {{{unique}: {rule}}}", unique)
    made = {"id": "call_1", "type": "function", "function": {"name": unique, "arguments": "{}"}}
    failed = [
        {"role": "user", "content": "Fetch it."},
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "call_1", "content": "Error: try again"},
    ]
    provider.always(reply(call(unique)))
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda _: proxy.post(messages=failed, tools=[tool(unique)]), range(20)))
    reasons = [row["reason"] for row in proxy.audit(tool=unique)]
    assert len(reasons) == 20 and set(reasons) == {None, "rate"}
    assert reasons.count(None) <= 3  # one for each second that a busy machine may spread them over


def masking(rule, hold="25s"):
    return f"""
redact: {{upstream: [secrets]}}
approvals: {{hold: {hold}, resume: automatic}}
tools: {{login: {{requires_approval: true, {rule}}}}}
"""


def placeholder_call(request):
    placeholder = request.json["messages"][0]["content"].split()[-1]
    return reply(call("login", token="x" * 90 + placeholder, note="hi"))


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize("late", [False, True])
def test_advice_never_quotes_a_secret_that_was_unmasked_before_a_hold(
    proxy, provider, agent, unique, edited, late
):
    wait = "0.01s" if late else "25s"
    use(proxy, masking("unmask: true", wait), unique)
    provider.script(placeholder_call, reply(text="I could not."))
    app = agent("login", session=unique)
    held = hold(proxy, lambda: app.say(f"Log in with {SECRET}"))
    use(proxy, masking("unmask: true, args: {token: {max_length: 10}}", wait), unique + "2")
    approve(proxy, held.id, args=held.listed["arguments"] | {"note": "edited"} if edited else None)
    turn = held.turn
    assert (app.say("Go on.") if late else turn).calls == []
    assert "allowed length" in json.dumps(provider.last.json)
    assert not any(SECRET[:8] in json.dumps(request.json) for request in provider.requests)


@pytest.mark.parametrize("edited", [False, True])
def test_a_held_call_loses_its_secret_if_the_tool_may_no_longer_have_it(
    proxy, provider, agent, unique, edited
):
    use(proxy, masking("unmask: true"), unique)
    provider.script(placeholder_call, reply(text="I could not."))
    held = hold(proxy, lambda: agent("login", session=unique).say(f"Log in with {SECRET}"))
    use(proxy, masking("unmask: false"), unique)
    approve(proxy, held.id, args=held.listed["arguments"] | {"note": "edited"} if edited else None)
    assert held.turn.calls == [] and proxy.reasons(unique) == ["secret"]


def test_of_two_approved_refunds_of_one_order_the_second_is_asked_about_again(proxy, provider, agent, unique):
    use(proxy, "tools: {refund: {requires_approval: true, once: [order]}}", unique)
    provider.script(
        reply(call("refund", order="A1", amount=10)), reply(call("refund", order="A1", amount=12))
    )
    refund = tool("refund", parameters={"properties": {"order": {}, "amount": {}}})
    first, second = (hold(proxy, agent(refund, session=unique).say) for _ in range(2))
    cards = pending(proxy)
    assert second.id in json.dumps(cards[first.id]) and first.id in json.dumps(cards[second.id])

    approve(proxy, first.id)
    assert first.turn.arguments == [{"order": "A1", "amount": 10}]
    approve(proxy, second.id)
    assert second.turn.calls == []
    assert "released before" in json.dumps(pending(proxy)[noted(second.turn)])
    assert [row["verdict"] for row in proxy.audit(session=unique)] == ["allowed", "pending"]


def test_a_grant_does_not_cover_a_reason_to_ask_that_came_later(proxy, provider, agent, unique):
    use(proxy, "tools: {pay: {requires_approval: true}}", unique)
    provider.always(reply(call("pay", amount=500)))
    app = agent(tool("pay", parameters={"properties": {"amount": {}}}), session=unique)
    held = hold(proxy, app.say)
    use(proxy, "tools: {pay: {requires_approval: true, args: {amount: {max: 100, else: ask}}}}", unique)
    approve(proxy, held.id)
    again = noted(held.turn)
    assert again != held.id and "`amount`" in json.dumps(pending(proxy)[again])
    approve(proxy, again)
    assert app.say("Go on.").arguments == [{"amount": 500}]


def answer_after_edit(proxy, provider, app, rules, unique):
    """The model calls `send`, and the rules are edited before its reply ends."""
    gate = Gate()
    provider.script(reply(call("send", to="mei@example.com"), text="Sending.", gate=gate), reply(text="No."))
    answer = in_background(lambda: app.say("Write to mei@example.com"))
    eventually(lambda: provider.requests)
    use(proxy, rules, unique + "2")
    gate.set()
    return answer.result(PATIENCE_SECONDS)


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("send: {deny: true}", "banned"),
        ("'s*': {args: {to: {domains: [example.org]}}}", "guard"),
        ("'s*': {args: {to: {source: trusted}}}", None),
    ],
)
def test_a_call_is_judged_by_the_rules_of_the_moment_of_its_commit(
    proxy, provider, agent, unique, rule, reason
):
    use(proxy, "tools: {send: {risk: low}}", unique)
    turn = answer_after_edit(proxy, provider, agent("send", session=unique), f"tools: {{{rule}}}", unique)
    assert proxy.reasons(unique) == [reason] and bool(turn.calls) == (reason is None)


def test_a_key_that_is_revoked_during_a_reply_gets_no_call(start_proxy, provider, stream, unique):
    rules = "agents: {{shop: {{key_sha256: '{}'}}}}"
    proxy = start_proxy(rules.format(sha256("old-key")))
    with pytest.raises(openai.APIError, match="no longer"):
        answer_after_edit(
            proxy,
            provider,
            Agent(proxy, "send", stream=stream, key="old-key", session=unique),
            rules.format(sha256("new")),
            unique,
        )
    assert [row["verdict"] for row in proxy.audit(session=unique)] == ["denied"]


def test_a_thousand_calls_in_one_reply_each_get_their_verdict(proxy, provider, unique):
    use(proxy, f"tools: {{{unique}: {{once: true, rate: 600/day}}}}", unique)
    provider.always(reply(*(call(unique, n=n // 2 if n < 200 else n) for n in range(1000))))
    message = proxy.post(tools=[tool(unique)]).json()["choices"][0]["message"]
    assert len(message["tool_calls"]) == 600
    assert [len(proxy.audit(tool=unique, reason=each)) for each in ("duplicate", "rate")] == [100, 300]


@pytest.mark.parametrize("late", [False, True])
def test_an_approved_call_that_is_then_banned_leaves_no_secret_in_the_audit(proxy, provider, unique, late):
    wait = "0.01s" if late else "25s"
    use(proxy, masking("unmask: true", wait), unique)
    provider.script(
        lambda request: reply(call("login", v=request.json["messages"][0]["content"].split()[-1], n=1)),
        reply(text="No."),
    )
    app = Agent(proxy, "login", session=unique)
    held = hold(proxy, lambda: app.say("Use password: hunter2Xq9z"))
    use(proxy, masking("unmask: true, deny: true", wait), unique + "2")
    approve(proxy, held.id, args=held.listed["arguments"] | {"n": 2})
    assert held.turn.calls == [] and app.say("Go on.").calls == []
    assert proxy.reasons(unique) == ["banned"] and "hunter2" not in json.dumps(proxy.audit())


def test_an_edit_does_not_waive_another_guard_on_the_same_line(proxy, provider, agent, unique):
    rules = "tools: {'p*': {args: {amount: {max: 100, else: ask}, %s}}}"
    use(proxy, rules % "", unique)
    provider.always(reply(call("pay", amount=500, to="eve")))
    held = hold(proxy, agent("pay", session=unique).say)
    use(proxy, rules % "to: {one_of: [bob], else: ask}", unique)
    approve(proxy, held.id, args={"amount": 400, "to": "eve"})
    again = noted(held.turn)
    assert "`to`" in json.dumps(pending(proxy)[again])


def test_a_known_duplicate_is_waived_for_the_earlier_call_that_its_card_was_about(
    proxy, provider, agent, unique
):
    use(proxy, "tools: {'ref*': {once: [order]}}", unique)
    provider.script(*(reply(call("refund", order="A1", n=n)) for n in range(3)))
    assert agent("refund", session=unique).say().calls
    second, third = (hold(proxy, agent("refund", session=unique).say) for _ in range(2))
    approve(proxy, second.id)
    assert second.turn.calls
    approve(proxy, third.id)
    assert third.turn.calls == [] and noted(third.turn) != third.id


@pytest.mark.parametrize(("where", "reason"), [("client", None), ("rules", "schema")])
def test_only_a_clients_pattern_is_also_read_as_unicode(proxy, provider, unique, where, reason):
    schema = {"properties": {"name": {"type": "string", "pattern": r"^\w+$"}}}
    use(
        proxy,
        json.dumps({"tools": {"greet": {"schema": schema} if where == "rules" else {"risk": "low"}}}),
        unique,
    )
    provider.script(reply(call("greet", name="Zoë")), reply(text="No."))
    Agent(proxy, tool("greet", parameters=schema), session=unique).say()
    assert proxy.reasons(unique) == [reason]
