"""Guards and rules decide which calls reach the client."""

import pytest

from support.agent import Agent
from support.chat import tool
from support.provider import call, reply

RULES = """\
defaults: {on_deny: message}
tools:
  "read_*": {args: {path: {under: [/workspace]}}}
  "trial_*": {mode: shadow, args: {path: {under: [/workspace]}}}
  "pay_*":
    rules:
      - {when: 'args.currency != "EUR" && user != "treasury"', then: deny, say: Only euros are allowed.}
  misspelt: {args: {pth: {under: [/workspace]}}}
  bulk: {rules: [{when: 'size(args.v.filter(x, x.qty > 0)) > 9', then: deny, say: Too many lines.}]}
  pairs: {rules: [{when: 'args.v.all(x, args.v.all(y, y == x))', then: deny}]}
"""
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}, "currency": {"type": "string"}}}


@pytest.fixture
def attempt(proxy, provider, stream):
    def attempt(*calls, **caller):
        provider.script(reply(*calls))
        return Agent(proxy, tool(calls[0].name, parameters=SCHEMA), stream=stream, **caller).say()

    return attempt


def test_only_the_call_that_passes_its_guard_is_released(attempt, proxy, unique):
    name = f"read_{unique}"
    turn = attempt(call(name, path="notes.txt"), call(name, path="../outside.txt"))
    assert turn.arguments == [{"path": "notes.txt"}]
    assert "`path`" in turn.text
    assert "workspace" not in turn.text and "outside" not in turn.text
    refused = proxy.audit(tool=name)[1]
    assert (refused["verdict"], refused["reason"], refused["rule"]) == ("denied", "guard", "rules.yaml:3")


def test_a_shadow_guard_is_recorded_and_changes_nothing(attempt, proxy, unique):
    name = f"trial_{unique}"
    assert attempt(call(name, path="../outside.txt")).names == [name]
    assert [(row["reason"], row["shadow"]) for row in proxy.audit(tool=name)] == [("guard", True)]


def test_a_rule_sees_the_caller_and_refuses_when_it_errors(attempt, proxy, unique):
    name = f"pay_{unique}"
    assert attempt(call(name, currency="USD"), user="treasury").names == [name]
    assert "Only euros are allowed" in attempt(call(name, currency="USD")).text
    assert attempt(call(name)).names == []
    assert [row["reason"] for row in proxy.audit(tool=name)] == [None, "rule", "error"]


def test_a_guard_on_an_undeclared_field_refuses_and_says_why(attempt):
    turn = attempt(call("misspelt", path="notes.txt"))
    assert turn.names == []
    assert "`pth`" in turn.text


def test_a_condition_over_a_large_list_gets_its_verdict(attempt):
    empty = [{"qty": 0}] * 10_000
    assert attempt(call("bulk", v=empty + [{"qty": 1}] * 9)).names == ["bulk"]
    assert "Too many lines" in attempt(call("bulk", v=[{"qty": 1}] * 10_000)).text


def test_a_condition_past_its_budget_refuses_the_call(attempt, proxy):
    assert attempt(call("pairs", v=[1] * 3000 + [2])).names == ["pairs"]
    assert attempt(call("pairs", v=[1] * 3000)).names == []
    assert proxy.audit(tool="pairs")[-1]["reason"] == "error"
