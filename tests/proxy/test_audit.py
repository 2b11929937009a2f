"""What is recorded about calls, sessions and results."""

import time
from datetime import datetime
from functools import partial

import pytest

from support.agent import Agent
from support.provider import call, reply
from support.proxy import eventually

RULES = """
defaults: {on_deny: message}
tools:
  search: {risk: low, cost: 0.005}
  wipe: {deny: true}
tasks:
  web: {}
"""


def results(proxy, name):
    return proxy.metric("toolrein_tool_results_total", tool=name)


def test_a_call_is_recorded_with_every_field(agent, proxy, provider, unique):
    provider.script(reply(call("search", q="x", n=123456789012345678901234567890)))
    began = time.time()
    turn = agent("search", session=unique, user="u1", task="web").say()
    (row,) = proxy.audit(session=unique)
    expected = {
        "request_id": turn.request_id,
        "session": turn.session,
        "agent": "default",
        "user": "u1",
        "task": "web",
        "model": "test-model",
        "tool": "search",
        "call_id": turn.calls[0].id,
        "risk": "low",
        "arguments": turn.arguments[0],
        "verdict": "allowed",
        "reason": None,
        "shadow": False,
        "outcome": None,
        "duration_ms": None,
        "cost_usd": 0.005,
        "approval": None,
    }
    assert {name: row[name] for name in expected} == expected
    assert began - 1 <= datetime.fromisoformat(row["time"]).timestamp() <= time.time() + 1
    assert len(row["trace_id"]) == 32
    assert row["rules_version"]
    assert "rule" in row


def test_verdicts_are_counted(agent, proxy, provider, unique):
    provider.script(reply(call(unique), call(unique), call(f"{unique}_not")))
    agent(unique, task="web").say()
    counted = partial(proxy.metric, "toolrein_tool_calls_total", agent="default", task="web", shadow="false")
    eventually(lambda: counted(tool=f"{unique}_not", verdict="denied", reason="not_offered") == 1)
    assert counted(tool=unique, verdict="allowed") == 2


def test_an_outcome_comes_from_the_result(agent, proxy, provider):
    given = [
        "3 rows, no error",
        "Error: no such table",
        '{"error": "timed out"}',
        "",
        [{"type": "text", "text": "fine"}],
    ]
    provider.script(reply(*[call("search")] * len(given)))
    app = agent("search")
    turn = app.say()
    time.sleep(0.05)
    app.give(*given)
    rows = proxy.audit(session=turn.session)
    assert [row["outcome"] for row in rows] == ["ok", "error", "error", "empty", "ok"]
    assert all(row["duration_ms"] >= 50 for row in rows)


def test_a_result_counts_once_however_often_it_is_resent(agent, proxy, provider, unique):
    provider.script(reply(call(unique)))
    app = agent(unique)
    turn = app.say()
    app.give("fine")
    recorded = proxy.audit(session=turn.session)
    app.messages[2]["content"] = "Error: rewritten"
    provider.script(reply(text="OK."), reply(call(f"{unique}_last")))
    app.say()
    app.say()
    eventually(lambda: proxy.metric("toolrein_tool_calls_total", tool=f"{unique}_last"))
    assert results(proxy, unique) == 1
    assert proxy.audit(tool=unique) == recorded


def test_a_conversation_is_followed_by_its_calls(agent, provider):
    provider.always(reply(call("search")))
    one, other = agent("search"), agent("search")
    first, second = one.say("The same prompt."), other.say("The same prompt.")
    assert first.session != second.session
    assert [one.give().session, other.give().session, one.say().session] == [
        first.session,
        second.session,
        first.session,
    ]


def test_a_legacy_conversation_is_followed_too(agent, proxy, provider, unique):
    provider.script(reply(call(unique, q="x")))
    app = agent()
    turn = app.say(functions=[{"name": unique}])
    app.messages[-1]["function_call"] = turn.message.function_call.model_dump()
    app.messages.append({"role": "function", "name": unique, "content": "fine"})
    assert app.give(functions=[{"name": unique}]).session == turn.session
    assert [row["outcome"] for row in proxy.audit(tool=unique)] == ["ok"]


def test_an_sdks_retry_stays_in_its_session(proxy, provider, unique):
    messages = [{"role": "user", "content": unique}]
    first, retried, fresh = (
        proxy.post({"x-stainless-retry-count": count}, messages=messages) for count in "010"
    )
    assert first.headers["x-toolrein-session"] == retried.headers["x-toolrein-session"]
    assert first.headers["x-toolrein-session"] != fresh.headers["x-toolrein-session"]
    assert first.headers["x-toolrein-request-id"] != retried.headers["x-toolrein-request-id"]


def test_a_new_sessions_id_has_96_random_bits(proxy, provider):
    ids = [proxy.post().headers["x-toolrein-session"].removeprefix("ses_") for _ in range(12)]
    assert sum(len(set(digits)) > 2 for digits in zip(*ids, strict=True)) * 4 >= 96


@pytest.mark.parametrize("header", ["x-claude-code-session-id", "session-id", "session_id"])
def test_a_clients_own_session_header_is_used_unless_ours_is_given(proxy, provider, header, unique):
    def session(headers):
        return proxy.post(headers).headers["x-toolrein-session"]

    assert session({header: unique}) == session({header: unique}) != session({header: "another"})
    assert provider.last.headers[header] == "another"
    assert session({header: unique, "x-toolrein-session": "ours"}) == "ours"


def test_a_session_is_followed_across_a_crash(proxy, provider, unique):
    provider.script(reply(call(unique)))
    before = Agent(proxy, unique)
    turn = before.say()
    proxy.restart()
    after = Agent(proxy, unique)
    after.messages = before.messages
    assert after.give("fine").session == turn.session
    assert [row["outcome"] for row in proxy.audit(tool=unique)] == ["ok"]
    assert proxy.cli("audit", "verify").exit_code == 0
