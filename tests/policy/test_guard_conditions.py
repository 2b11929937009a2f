"""CEL conditions keep their released answers, and their work is bounded."""

import json
from pathlib import Path

import pytest

from support.guards import load, violations
from toolrein.policy.tools import ToolKey, resolve
from toolrein.rules import conditions
from toolrein.rules.diagnostics import RulesError

# Generated expressions, then the presets' and the manual's, each with what the first release made of it.
# The first line has the arguments for the rows that list no calls.
_LINES = Path(__file__).with_name("released_conditions.jsonl").read_text(encoding="utf-8").splitlines()
SHARED, *RELEASED = map(json.loads, _LINES)


def rules(when):
    return json.dumps({"tools": {"t": {"rules": [{"when": when, "then": "deny"}]}}})


def answer(when, arguments):
    try:
        found = violations(rules(when), arguments)
    except RulesError:
        return "load"
    return "error" if found and found[0].reason == "error" else bool(found)


def test_conditions_give_their_released_answers():
    wrong = [
        (row["when"], arguments, gives)
        for row in RELEASED
        for arguments, gives in row.get("calls") or [(SHARED["args"], row["gives"])]
        if answer(row["when"], arguments) != gives
    ]
    assert len(RELEASED) > 600
    assert wrong == []


@pytest.mark.parametrize(
    ("when", "value"),
    [
        ("size(args.v.filter(x, x.qty > 0)) == 20000", [{"qty": 1}] * 20_000),
        ("args.v.map(x, x.qty)[19999] == 1", [{"qty": 1}] * 20_000),
        ("args.v.all(x, size(args.v) > x)", [1] * 20_000),
        ("args.v.split(',').exists(x, x.matches('^b$'))", "a," * 20_000 + "b"),
        ("args.v.matches(r'\\bcafé$')", "word " * 1_000_000 + "café"),
    ],
    ids=lambda each: each[:30] if isinstance(each, str) else "",
)
def test_one_pass_over_large_arguments_gets_its_answer(when, value):
    assert answer(when, {"v": value}) is True


@pytest.mark.parametrize(
    "when",
    [
        "args.v.all(x, args.v.all(y, y >= 0))",
        "args.v.all(x, x in args.v)",
        "args.v.all(x, args.v == args.v)",
        "args.v.all(x, size(args.v + args.v) > 0)",
        "args.v.all(x, args.s.contains('a'))",
        "args.v.all(x, args.s.matches('a'))",
        "args.v.all(x, size(args.s.split('b')) > 0)",
        "args.v.all(x, args.s.lowerAscii() != '')",
        "args.v.all(x, !'a'.matches('b{500}' + string(x)))",
        "args.v.all(x, x in args.v) || true",
    ],
)
def test_work_past_the_budget_refuses_the_call(when, monkeypatch):
    monkeypatch.setattr(conditions, "MAX_STEPS", 100_000)
    assert answer(when, {"v": [0], "s": "a"}) is True
    [found] = violations(rules(when), {"v": list(range(1000)), "s": "a" * 10_000})
    assert found.reason == "error" and "send fewer items" in found.advice


def test_a_long_chain_of_alternatives_gets_its_answer():
    when = " || ".join(f"args.n == {n}" for n in range(800))
    assert [answer(when, {"n": n}) for n in (799, 800)] == [True, False]


def test_effort_grows_with_what_the_rules_ask_for():
    def effort(text):
        return resolve(load(text), ToolKey("t", "support", None)).effort

    assert effort("tools: {t: {risk: low}}") == effort("tools: {t: {args: {a: {max: 1}}}}") == 8
    assert 19_000 * effort("tools: {t: {args: {a: {sql: read_only}}}}") > 256 * 1024
    flat, loop, nested = (
        effort(rules(when))
        for when in ("args.n > 1", "args.v.all(x, x > 1)", "args.v.all(x, args.v.all(y, y > x))")
    )
    assert 8 < flat < loop < nested
    assert 1000 * flat < 256 * 1024 < 100 * nested


def test_a_long_list_is_checked_against_a_long_allow_list():
    assert answer(f"args.v.all(x, x in {list(range(500))})", {"v": [499, 3.0] * 4000}) is True
    assert answer("args.v in [1, 'a']", {"v": True}) is False


def test_times_keep_their_nanoseconds():
    times = {"a": "2026-01-01T00:00:00.000000100Z", "b": "2026-01-01T00:00:00.000000900Z"}
    assert answer("timestamp(args.a) < timestamp(args.b)", times) is True
    assert answer("timestamp(args.b) - timestamp(args.a) == duration('800ns')", times) is True
    assert answer("timestamp(args.a) - timestamp(args.b) < duration('0s')", times) is True
    assert answer("duration('1.5ms') + duration('1us') == duration('1501us')", {}) is True
