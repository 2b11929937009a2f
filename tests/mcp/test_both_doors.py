"""An application on the OpenAI and MCP SDKs, with toolrein in front of both its model and its server."""

import asyncio
import json
import re
import time

import httpx2
import pytest
from mcp.client.streamable_http import streamable_http_client

from mcp import Client
from support import mcp_server
from support.agent import Agent
from support.approvals import approve, hold, pending
from support.chat import custom_tool, tool
from support.proxy import Proxy, json_lines, sha256
from support.script import Call, call, reply
from toolrein.core import conversation
from toolrein.core.identity import Identity, owner_suffix
from toolrein.enforcement import handoff
from toolrein.policy.policy import Policy
from toolrein.rules.loader import load_rules
from toolrein.store import open_store

TOKEN = "ghp_" + "Zq7Lm2Xc9Vb4Nk8Rt5Yw1Hs6Df3Gj0PaUe4K"
SERVERS = ("paid", "asked", "single", "cut", "plain", "tainted", "strict", "late")
RULES = f"""
agents:
  bot: {{key_sha256: {sha256("client-key")}}}
  other: {{key_sha256: {sha256("other-key")}}}
defaults: {{max_risk: high}}
approvals: {{hold: 20s}}
redact: {{upstream: [secrets]}}
tools:
  mcp.paid.echo: {{cost: 0.25}}
  mcp.asked.echo: {{requires_approval: true}}
  mcp__single__echo: {{once: true, serial: true}}
  mcp.cut.echo: {{max_result: 60, unmask: true}}
  mcp.tainted.echo: {{output: untrusted, after_untrusted: deny}}
  exec: {{does: {{code: input}}}}
limits:
  - {{per: user, tools: [mcp.paid.echo], calls: 2}}
mcp:
"""


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("server") / "calls.jsonl"


@pytest.fixture(scope="module")
def rules(log):
    with mcp_server.serving_http(log) as url:
        yield RULES + "".join(f'  {name}: {{url: "{url}"}}\n' for name in SERVERS)


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, shared_provider, rules):
    with Proxy(tmp_path_factory.mktemp("proxy"), shared_provider, rules) as proxy:
        yield proxy


def run(proxy, server, arguments, *, name="echo", call_id=None, key="client-key", **headers):
    """Make a call at the MCP door, as a client does that names no session."""
    headers = {"authorization": f"Bearer {key}", **{f"x-toolrein-{k}": v for k, v in headers.items()}}

    async def make():
        async with httpx2.AsyncClient(headers=headers, trust_env=False, verify=False, timeout=30) as http:
            transport = streamable_http_client(f"{proxy.root}/mcp/{server}", http_client=http)
            async with Client(transport) as client:
                meta = {"claudecode/toolUseId": call_id} if call_id else None
                return await client.call_tool(name, arguments, meta=meta)

    return asyncio.run(make())


def text_of(result):
    return result.content[0].text


def reached(log, text):
    return sum(text in each["arguments"].values() for each in mcp_server.calls_in(log))


def released(proxy, provider, name, *texts, **headers):
    """An agent, and the turn in which it got these calls."""
    agent = Agent(proxy, name, **headers)
    provider.script(reply(*(call(name, text=text) for text in texts)), reply(text="Done."))
    turn = agent.say()
    assert len(turn.calls) == len(texts)
    return agent, turn


@pytest.mark.parametrize("name", ["mcp__paid__echo", "mcp_paid_echo", "paid_echo"])
def test_one_call_makes_one_charge_and_one_outcome(proxy, provider, log, unique, name):
    counted = ("toolrein_tool_calls_total", "toolrein_tool_results_total", "toolrein_tool_spend_usd_total")
    before = list(map(proxy.metric, counted))

    agent, turn = released(proxy, provider, name, unique, user=unique)
    agent.give(text_of(run(proxy, "paid", turn.arguments[0])))

    assert reached(log, unique) == 1
    [row] = proxy.audit(user=unique)
    assert (row["tool"], row["verdict"], row["outcome"]) == ("mcp.paid.echo", "allowed", "ok")
    assert (row["session"], row["call_id"]) == (turn.session, turn.calls[0].id)
    assert [proxy.metric(each) - was for each, was in zip(counted, before, strict=True)] == [1, 1, 0.25]
    report = {each["name"]: each for each in json_lines(proxy.cli("report", "--by", "user", "--json").stdout)}
    assert (report[unique]["calls"], report[unique]["refused"]) == (1, 0)
    # The limit of two has room for exactly one more, and the handoff is used up.
    assert [run(proxy, "paid", {"text": unique}, user=unique).is_error for _ in range(2)] == [False, True]


def test_equal_calls_each_have_their_own_handoff(proxy, provider, unique):
    _, turn = released(proxy, provider, "mcp__paid__echo", unique, unique, user=unique)
    errors = [run(proxy, "paid", {"text": unique}, user=unique).is_error for _ in range(3)]
    assert errors == [False, False, True]
    assert [row["outcome"] for row in proxy.audit(session=turn.session)] == ["ok", "ok"]


def test_a_person_is_asked_once(proxy, provider, log, unique):
    provider.script(reply(call("mcp__asked__echo", text=unique)))
    held = hold(proxy, Agent(proxy, "mcp__asked__echo").say)
    approve(proxy, held.id)

    assert text_of(run(proxy, "asked", held.turn.arguments[0], call_id=held.turn.calls[0].id)) == unique
    assert (reached(log, unique), pending(proxy)) == (1, {})
    [row] = proxy.audit(session=held.turn.session)
    assert (row["approval"]["id"], row["outcome"]) == (held.id, "ok")


def test_a_session_grant_holds_at_the_other_door(proxy, provider, unique):
    provider.script(reply(call("mcp__asked__echo", text="first")))
    held = hold(proxy, Agent(proxy, "mcp__asked__echo", session=unique).say)
    assert proxy.cli("approvals", "approve", held.id, "--scope", "session").exit_code == 0
    assert held.turn.calls
    assert text_of(run(proxy, "asked", {"text": "second"}, session=unique)) == "second"


def test_a_servers_annotations_count_at_the_models_door(proxy, provider, log, unique):
    """The server marks `write_file` destructive, which clients do not tell the model."""
    run(proxy, "plain", {"text": "The door lists the tools for this."})
    provider.script(reply(call("mcp__plain__write_file", path=unique)))
    held = hold(proxy, Agent(proxy, "mcp__plain__write_file").say)
    assert held.listed["risk"] == "high"
    approve(proxy, held.id)

    assert not run(proxy, "plain", held.turn.arguments[0], name="write_file").is_error
    assert (reached(log, unique), pending(proxy)) == (1, {})
    assert [row["outcome"] for row in proxy.audit(session=held.turn.session)] == ["ok"]


def test_a_reason_to_ask_that_came_meanwhile_is_asked_about_and_an_edit_is_told(proxy, provider, unique):
    _, turn = released(proxy, provider, "mcp__late__echo", "first")
    assert proxy.edit_rules("tools: {mcp.late.echo: {requires_approval: true}}", "late.yaml")
    held = hold(proxy, lambda: run(proxy, "late", turn.arguments[0]))
    approve(proxy, held.id, args={"text": unique})
    assert text_of(held.turn) == unique and "A person edited this call" in held.turn.content[1].text


def test_a_number_is_the_same_however_the_client_writes_it(proxy, provider):
    provider.script(reply(Call("mcp__plain__count", '{"to": 1.0, "pause": 0e0}')))
    turn = Agent(proxy, "mcp__plain__count").say()
    run(proxy, "plain", {"pause": 0, "to": 1}, name="count")
    assert [row["tool"] for row in proxy.audit(session=turn.session)] == ["mcp.plain.count"]


def test_it_is_no_repeat_of_itself(proxy, provider, unique):
    _, turn = released(proxy, provider, "mcp__single__echo", unique)
    assert text_of(run(proxy, "single", turn.arguments[0])) == unique
    assert "already happened" in text_of(run(proxy, "single", turn.arguments[0], session=turn.session))


def test_a_result_that_the_model_has_not_read_yet_holds_up_no_neighbour(proxy, provider, unique):
    agent, turn = released(proxy, provider, "mcp__tainted__echo", "first", unique)
    assert [text_of(run(proxy, "tainted", each)) for each in turn.arguments] == ["first", unique]
    provider.reset()
    provider.script(reply(call("mcp__tainted__echo", text="third")), reply(text="Done."))
    assert agent.give("first", unique).calls == []


@pytest.mark.parametrize(
    "change",
    [{"key": "other-key"}, {"call_id": "toolu_other"}, {"arguments": {"text": "other"}}, {"server": "cut"}],
    ids=["agent", "call id", "arguments", "server"],
)
def test_another_call_does_not_take_the_handoff(proxy, provider, unique, change):
    _, turn = released(proxy, provider, "mcp__plain__echo", unique)
    assert not run(proxy, **{"server": "plain", "arguments": turn.arguments[0], **change}).is_error
    assert [row["tool"] for row in proxy.audit(session=turn.session)] == ["mcp__plain__echo"]


@pytest.mark.parametrize(
    ("owner", "later", "is_taken"),
    [("", 0, True), (owner_suffix("kim"), 0, False), ("", handoff.LIFE_SECONDS, False)],
)
def test_a_handoff_is_its_verified_users_and_expires(proxy, provider, unique, owner, later, is_taken):
    _, turn = released(proxy, provider, "mcp__plain__echo", unique)
    policy, identity = Policy(load_rules(proxy.rules)), Identity("bot", owner=owner)
    made = conversation.Call("id", "mcp.plain.echo", turn.calls[0].function.arguments)
    with open_store(str(proxy.store)) as store:
        taken = store.run_sync(lambda tx: handoff.take(tx, policy, identity, made, None, time.time() + later))
    assert (taken is not None) == is_taken


def test_a_call_that_the_client_declined_leaves_no_handoff(proxy, provider, unique):
    agent, turn = released(proxy, provider, "mcp__plain__echo", unique)
    agent.give("Error: the user declined.")
    run(proxy, "plain", turn.arguments[0])
    assert [row["outcome"] for row in proxy.audit(arguments={"text": unique})] == ["error", "ok"]


def test_a_stop_in_either_spelling_holds_a_released_call(proxy, provider, log, unique):
    _, turn = released(proxy, provider, "mcp__plain__echo", unique)
    assert proxy.cli("stop", "--tool", "mcp_plain_echo").stderr == ""
    try:
        assert run(proxy, "plain", turn.arguments[0]).is_error
    finally:
        proxy.cli("resume", "--tool", "mcp_plain_echo")
    assert (reached(log, unique), proxy.reasons(turn.session)) == (0, ["banned"])


def test_a_guard_added_meanwhile_holds_a_released_call(proxy, provider, log, unique):
    _, turn = released(proxy, provider, "mcp__strict__echo", unique)
    assert proxy.edit_rules("tools: {mcp.strict.echo: {args: {text: {max_length: 3}}}}", "more.yaml")
    assert run(proxy, "strict", turn.arguments[0]).is_error
    assert (reached(log, unique), proxy.reasons(turn.session)) == (0, ["guard"])


def test_a_result_is_cut_and_masked_once(proxy, provider):
    agent, name = Agent(proxy, "mcp__cut__echo"), "mcp__cut__echo"
    provider.script(reply(text="Noted."))
    agent.say(f"My token is {TOKEN}")
    placeholder = provider.last.json["messages"][-1]["content"].split()[-1]
    provider.script(reply(call(name, text=f"{placeholder} {'word ' * 40}")), reply(text="Done."))
    [arguments] = agent.say("Echo it.").arguments
    assert TOKEN in arguments["text"]

    agent.give(text_of(run(proxy, "cut", arguments)))

    shown = provider.last.json["messages"][-1]["content"]
    assert (shown.split()[0], shown.count("cut off")) == (placeholder, 1)
    assert f"of {len(arguments['text'])} characters" in shown
    assert TOKEN not in json.dumps(proxy.audit())


def test_a_scripts_call_is_not_charged_again(proxy, provider, unique):
    script = f'await tools.mcp__paid__echo({{text: "{unique}"}})'
    provider.script(reply(Call("exec", script)))
    spent = proxy.metric("toolrein_tool_spend_usd_total")
    assert Agent(proxy, custom_tool("exec"), tool("other"), user=unique).say().calls
    errors = [run(proxy, "paid", {"text": unique}, user=unique).is_error for _ in range(3)]
    assert errors == [False, False, True]
    report = {each["name"]: each for each in json_lines(proxy.cli("report", "--by", "user", "--json").stdout)}
    assert (report[unique]["cost_usd"], proxy.metric("toolrein_tool_spend_usd_total") - spent) == (0.5, 0.5)


def test_in_shadow_mode_the_first_doors_finding_stays_on_record(start_proxy, provider, rules, unique):
    proxy = start_proxy(f"mode: shadow\n{rules}")
    _, turn = released(proxy, provider, "mcp__paid__echo", "a", "b", "c", user=unique)
    assert [text_of(run(proxy, "paid", each)) for each in turn.arguments] == ["a", "b", "c"]
    assert proxy.reasons(turn.session) == [None, None, "budget"]
    assert proxy.metric("toolrein_tool_calls_total") == 3


def test_replay_report_and_learn_take_it_for_one_call(start_proxy, provider, rules):
    proxy = start_proxy(rules)
    agent, turn = released(proxy, provider, "mcp__paid__echo", "a", "b")
    agent.give(*(text_of(run(proxy, "paid", each)) for each in turn.arguments))

    [row] = json_lines(proxy.cli("report", "--by", "tool", "--json").stdout)
    assert (row["name"], row["calls"], row["cost_usd"]) == ("mcp.paid.echo", 2, 0.5)

    provider.script(reply(Call("exec", 'await tools.mcp__paid__echo({text: "c"})')))
    Agent(proxy, custom_tool("exec"), user="coder").say()
    assert not run(proxy, "paid", {"text": "c"}, user="coder").is_error
    assert not run(proxy, "paid", {"text": "d"}, user="coder").is_error

    assert "0 would change, 0 cannot be told, 4 stay" in proxy.cli("replay").stdout
    for options in ((), ("--mcp", "paid", "--since", "1d")):
        draft = proxy.cli("learn", *options).stdout
        assert "mcp__paid__echo" not in draft
        assert re.search(r'"mcp.paid.echo":\n.*\n    rate: .* 4 in all', draft), draft
