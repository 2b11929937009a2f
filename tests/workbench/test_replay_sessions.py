"""Replay takes short cuts on a long log, and none of them may change what it reports."""

import random

import pytest

from support.audit_records import append, request, result, verdict
from support.guards import load
from toolrein.store import open_store
from toolrein.workbench import replay as replaying
from toolrein.workbench.bench import open_bench

SESSIONS = [f"s{n}" for n in range(8)]
PRICE = "prices: {m: {input: 1000, output: 1000}}\n"
RULES = [
    "tools: {search: {rate: 3/minute}, pay: {once: true}}",
    "tools: {search: {rate: 40/hour, output: untrusted}, pay: {after_untrusted: ask, retry: {max: 1}}}",
    "limits: [{per: user, tools: [pay], sum: n, max: 9/minute}, {per: session, calls: 9}]\nloops: {steps: 4}",
    PRICE + "limits: [{per: all, usd: 0.6/day}]",
    "limits: [{per: agent, tokens: 700}]\ntools: {pay: {risk: high}}\ndefaults: {max_risk: high}",
    "tools: {pay: {schema: {properties: {N: {type: integer}}}, args: {gone: {max: 1}}}}\n"
    "limits: [{per: all, tools: [pay], sum: N, max: 30/hour}]",
]


def traffic(seed, turns=90):
    rng, now = random.Random(seed), 1.7e9
    for n in range(turns):
        now += rng.choice([1, 5, 20, 200])
        session = SESSIONS[min(n // 14 + rng.randrange(3), 7)]
        common = {"session": session, "user": rng.choice("ab"), "request_id": f"r{n}", "time": now}
        call = {"tool": rng.choice(["search", "pay"]), "arguments": {"n": rng.randint(1, 4)}}
        yield request(**common | {"time": now - rng.choice([0, 3, 90])})
        if rng.random() < 0.15:
            call["approval_id"] = f"apr_{n:012x}"
            yield verdict(n, **common, **call, verdict="pending", reason="approval", rule="old.yaml:1")
            common["time"] += 0.5
        yield verdict(n, **common, **call)
        yield result(n, **common, tool=call["tool"], outcome=rng.choice(["ok", "ok", "error"]))


@pytest.fixture(scope="module", params=[1, 2])
def log(request, tmp_path_factory):
    with open_store(str(tmp_path_factory.mktemp("log") / "toolrein.db")) as store:
        append(store, *traffic(request.param))
        yield store


def replayed(store, rules, session=None):
    with open_bench(load(rules)) as bench:
        return [each.as_json() for each in replaying.replay(bench, store, session)]


@pytest.mark.parametrize("rules", RULES)
def test_a_session_gets_the_verdicts_that_it_has_in_the_whole_log(log, rules):
    whole = replayed(log, rules)
    assert {"same", "changed"} <= {row["status"] for row in whole}
    for session in SESSIONS:
        alone = replayed(log, rules, session)
        assert [row for row in alone if row["session"] == session] == [
            row for row in whole if row["session"] == session
        ]


@pytest.mark.parametrize(
    "rules",
    [
        "limits: [{per: session, calls: 2}]",
        PRICE + "tools: {pay: {rate: 60/minute}}\nlimits: [{per: all, usd: 9/day}]",
    ],
)
def test_other_sessions_are_not_judged_unless_a_shared_limit_may_be_full(log, rules):
    assert {row["session"] for row in replayed(log, rules, "s5")} == {"s5"}


@pytest.mark.parametrize("rules", RULES[:3])
def test_forgetting_sessions_that_have_ended_changes_nothing(log, rules, monkeypatch):
    whole = replayed(log, rules)
    monkeypatch.setattr(replaying, "_FEWEST_KEPT", 0)
    assert replayed(log, rules) == whole


def test_a_call_that_was_approved_during_its_hold_counts_towards_limits(tmp_path):
    held = {"request_id": "r1", "approval_id": "apr_000000000001"}
    with open_store(str(tmp_path / "toolrein.db")) as store:
        append(
            store,
            verdict("a", **held, time=1e9, verdict="pending", reason="approval", rule="old.yaml:1"),
            verdict("a", **held, time=1e9 + 5),
            verdict("b", request_id="r2", time=1e9 + 9),
        )
        rows = replayed(store, "tools: {search: {requires_approval: true, rate: 1/minute}}")
    assert [row["now"]["reason"] for row in rows] == ["approval", "rate"]


def test_a_field_that_only_a_later_call_has_is_no_doubt(tmp_path):
    with open_store(str(tmp_path / "toolrein.db")) as store:
        later = verdict("b", request_id="r2", session="s2", arguments={"to": [{"n": 1}], "q": {"gone": 1}})
        append(store, verdict("a"), later)
        [known] = replayed(store, 'tools: {search: {args: {"to[].n": {max: 5}}}}', "s1")
        [unknown] = replayed(store, "tools: {search: {args: {gone: {max: 5}}}}", "s1")
    assert (known["status"], unknown["status"]) == ("same", "unknown")


def test_a_field_that_only_a_handed_off_call_has_is_no_doubt(tmp_path):
    later = {"request_id": "r2", "arguments": {"n": 1}}
    with open_store(str(tmp_path / "toolrein.db")) as store:
        at_mcp_door = verdict("b", **later, tool="mcp.web.search", handed_off=True)
        append(store, verdict("a"), verdict("b", **later), at_mcp_door)
        rows = replayed(store, "tools: {search: {args: {n: {max: 5}}}}")
    assert [row["status"] for row in rows] == ["same", "same"]
