"""What a failed guard or rule says, to whom, and from which line."""

import pytest

from support.guards import load, violations
from toolrein.policy.violations import deciding
from toolrein.rules.diagnostics import RulesError

TIERS = """\
tools:
  t:
    args:
      amount:
        - {max: 100, else: ask, say: Large amounts need a second look.}
        - min: 1
          max: 1000
"""


def rule(when, then="deny"):
    return f"tools:\n  t:\n    rules:\n      - then: {then}\n        when: |-\n          {when}\n"


def test_a_refusal_beats_an_ask_and_names_the_line_of_its_check():
    assert violations(TIERS, {"amount": 100}) == []
    asked, refused = (deciding(violations(TIERS, {"amount": amount})) for amount in (500, 4321))
    assert (asked.asks, asked.rule, asked.message) == (
        True,
        "rules.yaml:5",
        "Large amounts need a second look.",
    )
    assert (refused.asks, refused.rule) == (False, "rules.yaml:7")


def test_only_the_model_hears_the_setting_and_the_value():
    refused = deciding(violations(TIERS, {"amount": 4321}))
    assert refused.message == "`amount` is not a number in the allowed range"
    assert refused.advice == "`amount` must be a number, at most 1000; you sent 4321"
    assert len(deciding(violations(TIERS, {"amount": "x" * 9999})).advice) < 200


@pytest.mark.parametrize(
    ("arguments", "passes"),
    [
        ({"items": [{"price": 1}, {"price": 5}]}, True),
        ({"items": []}, True),
        ({"items": [{"price": 1}, {"price": 6}]}, False),
        ({"items": [{"price": 1, "Price": 6}]}, False),
        ({"items": [{}]}, False),
        ({"items": {"price": 1}}, False),
        ({}, False),
    ],
)
def test_a_path_reaches_every_item(arguments, passes):
    rules = "tools: {t: {args: {'items[].price': {max: 5, required: true}}}}"
    assert (not violations(rules, arguments)) == passes


def test_an_undeclared_field_is_a_wrong_rule_only_under_an_exact_name():
    rules = "tools: {NAME: {say: No., args: {amout: {max: 5, else: ask}}}}"
    [wrong] = violations(rules.replace("NAME", "t"), {"amount": 9}, declares=lambda path: False)
    assert "`amout`" in wrong.message and "does not declare" in wrong.message and not wrong.asks
    assert violations(rules.replace("NAME", "'t*'"), {"amount": 9}, declares=lambda path: False) == []


def test_a_shadow_entry_lends_its_mode_and_its_words():
    rules = "tools: {t: {mode: shadow, say: No., args: {a: {max: 1}}, rules: {when: 'true', then: ask}}}"
    found = [(each.reason, each.shadow, each.asks, each.message) for each in violations(rules, {"a": 2})]
    assert found == [("guard", True, False, "No."), ("rule", True, True, "No.")]


@pytest.mark.parametrize(
    ("when", "harmless", "harmful"),
    [
        ("args.a > 5", 5.0, 5.5),
        ("args.a > 5.5", 5, 6),
        ("args.a > 5", 5, 2**63),
        ("args.a in [5]", 5.1, 5.0),
        ("double(args.a) * 1.5 > 6", 4, 4.5),
        ("args.a.trim().lowerAscii() != 'eur'", " EUR", "USD"),
        ("args.a.exists(x, x.endsWith('.exe'))", ["a.txt"], ["a.txt", "b.exe"]),
        ("has(args.a.b) && args.a.b", {}, {"b": True}),
        ("[tool, agent, user, task] == args.a", [], ["t", "support", None, None]),
        ("now.getHours() == args.a && now.getDayOfWeek() == 4", 15, 23),
    ],
)
def test_a_rule_objects_when_its_condition_holds(when, harmless, harmful):
    assert violations(rule(when), {"a": harmless}) == []
    [found] = violations(rule(when), {"a": harmful})
    assert (found.reason, found.rule) == ("rule", "rules.yaml:5")
    assert when not in found.message


@pytest.mark.parametrize(
    ("when", "value"),
    [
        ("args.b > 5", 1),
        ("args.a > 5", "6"),
        ("args.a > 5", None),
        ("args.a", 0),
        ("args.a < 5", 10**30),
        ("args.a == []", [10**400]),
        ("args.a == 'x'", "\ud800"),
        ("args.a == {}", {"\ud800": 1}),
        ("args.a + 1 < 0", 2**63 - 1),
        ("1 / args.a > 1", 0),
        ("args.a.lowerAscii() == 'x'", 1),
    ],
)
def test_a_rule_that_errors_refuses_even_if_it_would_only_ask(when, value):
    [found] = violations(rule(when, "ask"), {"a": value})
    assert (found.reason, found.asks) == ("error", False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("args: {a: {matches: '(?=x)'}}", "not an RE2 pattern"),
        ("args: {a: {under: [workspace]}}", "absolute path"),
        ("args: {a: {hosts: ['https://example.com']}}", "without a scheme"),
        ("args: {a: {domains: ['@example.com']}}", "what follows the @"),
        ("args: {a: {sql: {dialect: postgress}}}", "expected one of"),
        ("args: {a: {sql: {allow: [selct]}}}", "expected one of"),
        ("args: {a: {sql: readonly}}", "expected read_only"),
        ("args: {a: {min: 2, max: 1}}", "`min` is above `max`"),
        ("args: {a: {max: nan}}", "finite"),
        ("args: {a: {max: ten}}", "expected a number"),
        ("args: {a: {else: ask, required: false}}", "checks nothing"),
        ("args: {a: }", "checks nothing"),
        ("args: {a: []}", "empty"),
        ("args: {a: {one_of: [[1]]}}", "expected text, a number"),
        ("args: {a: {source: anywhere}}", "expected one of trusted"),
        ("args: {'to[0]': {max: 1}}", "expected a path"),
        ("args: {'a..b': {max: 1}}", "expected a path"),
        ("rules: [{when: 'args.a >', then: deny}]", "not a CEL expression"),
        ("rules: [{when: 'arg.a > 1', then: deny}]", "unknown name `arg`"),
        ("rules: [{when: 'tool.startswith(user)', then: deny}]", "unknown function `startswith`"),
        ("rules: [{when: 'true', then: allow}]", "deny, ask"),
    ],
)
def test_a_guard_that_cannot_work_does_not_load(text, message):
    with pytest.raises(RulesError) as caught:
        load(f"tools:\n  t:\n    risk: low\n    {text}\n")
    [error] = caught.value.diagnostics
    assert (error.file, error.line) == ("rules.yaml", 4)
    assert message in str(error)


def test_a_fault_in_a_lone_guard_is_put_at_its_own_line():
    with pytest.raises(RulesError) as caught:
        load("tools:\n  t:\n    args:\n      a:\n        min: 1\n        mx: 2\n")
    assert [error.line for error in caught.value.diagnostics] == [6]
