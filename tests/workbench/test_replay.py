"""`replay`, and `explain` with an id, on what a real proxy recorded."""

import sqlite3
from contextlib import closing

import pytest

from support.agent import Agent
from support.approvals import approve, noted, reject
from support.audit_records import request, verdict
from support.proxy import eventually, json_lines
from support.script import call, reply
from toolrein.core.conversation import Usage
from toolrein.store import open_store

RULES = """\
defaults: {max_risk: high, on_deny: message}
approvals: {hold: 0}
tools:
  wipe: {deny: true}
  trial: {deny: true, mode: shadow}
  wire: {risk: high}
  ticket: {once: true}
"""


@pytest.fixture(scope="module")
def log(proxy, shared_provider):
    shared_provider.reset()

    def converse(session, *turns, result="done", text="Hello."):
        agent = Agent(proxy, "search", "wipe", "trial", "wire", "mail", "ticket", session=session)
        shared_provider.script(*(reply(*calls) for calls in turns), reply(text="Done."))
        turn = agent.say(text)
        while turn.calls:
            turn = agent.give(*[result] * len(turn.calls))
        shared_provider.reset()
        return turn

    converse("search", *[[call("search", q="a", n=5)]] * 3)
    converse("pair", [call("search", q="b", n=1), call("search", q="c", n=50)])
    converse("wipe", [call("wipe")])
    converse("trial", [call("trial")])
    converse(
        "mail", [call("search", q="d")], *([call("mail", to=f"{n}@example.com", n=1)] for n in ("al", "bo"))
    )
    converse("ticket", [call("ticket", n=1)], [call("ticket", n=1)])
    approve(proxy, noted(converse("wire", [call("wire", n=1)])))
    converse("wire", [call("wire", n=1)], text="Go on.")
    reject(proxy, noted(converse("wire", [call("wire", n=2)])))
    converse("failing", *[[call("search", q="e")]] * 2, result="Error: down")
    return proxy


@pytest.fixture
def replay(log, tmp_path):
    def run(rules, *args):
        (tmp_path / "new.yaml").write_text(rules)
        result = log.cli("replay", "--rules", tmp_path / "new.yaml", *args)
        assert result.exit_code == 0, result.output
        return json_lines(result.stdout) if "--json" in args else result.stdout

    return run


def outcomes(rows):
    return [(row["session"], row["now"]["reason"] if row["now"] else "?") for row in rows]


def test_the_same_rules_change_nothing_and_the_store_is_untouched(log, replay):
    def dump():
        with closing(sqlite3.connect(log.store)) as db:
            return list(db.iterdump())

    eventually(
        lambda: not any(line.startswith('INSERT INTO "news"') for line in dump())
    )  # the proxy drains it
    before = dump()
    assert replay(RULES) == f"Calls: 0 would change, 0 cannot be told, {len(log.audit())} stay.\n"
    assert dump() == before


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ("  search: {args: {n: {max: 10}}}", [("pair", "guard")]),
        ("  search: {rate: 6/hour}", [("failing", "rate")] * 2),
        ("  search: {serial: true}", [("pair", "serial")]),
        ("  search: {retry: 0}", [("failing", "retry")]),
        ("  search: {output: untrusted}\n  mail: {after_untrusted: ask}", [("mail", "untrusted")] * 2),
        ("limits: [{per: all, tools: [wire], calls: 1}]", [("wire", "budget")]),
        ("loops: {steps: 2}", [("search", "loop"), ("mail", "loop")]),
        ("  mail: {args: {n: {max: 5}}, secrets: deny}", []),
        ("  mail: {args: {n: {max: 0}, to: {domains: [example.com]}}}", [("mail", "guard")] * 2),
        ("  mail: {rules: [{when: args.n > 5, then: deny}]}", []),
        # What the log lacks:
        ("  mail: {args: {to: {domains: [example.com]}}}", [("mail", "?")] * 2),
        ("  mail: {rules: [{when: 'args.to.endsWith(\".org\")', then: deny}]}", [("mail", "?")] * 2),
        ("  mail: {args: {n: {source: trusted}}}", [("mail", "?")] * 2),
        ("  mail: {args: {misspelt: {max: 1}}}", [("mail", "?")] * 2),
        ("  mail: {once: true}", [("mail", "?")]),
        ("loops: {repeats: 2}", [("search", "?")]),
        ("tasks: {quiet: {except: [mail], match: [hush]}}", [("mail", "?")] * 2),
    ],
)
def test_it_finds_what_would_change_and_says_what_it_cannot_tell(replay, added, expected):
    assert outcomes(replay(RULES + added, "--json")) == expected


def test_loosened_rules_are_compared_with_shadow_and_held_verdicts(replay):
    rows = replay("mode: shadow", "--json")
    assert [(row["tool"], row["was"]["verdict"], row["now"]["verdict"]) for row in rows] == [
        ("wipe", "denied", "allowed"),
        ("trial", "denied", "allowed"),
        ("ticket", "denied", "allowed"),
        ("wire", "pending", "allowed"),
        ("wire", "pending", "allowed"),
    ]
    assert "schema" in rows[0]["assuming"]


def test_filtered_out_traffic_still_counts(replay):
    shown = replay(RULES + "  search: {rate: 6/hour}", "--session", "failing", "--limit", "1")
    assert "allowed -> denied (rate)\n  new.yaml:8: " in shown
    assert shown.endswith("Calls: 1 would change, 0 cannot be told, 0 stay.\n")


def test_model_requests_meet_token_budgets(replay):
    rows = replay(RULES + "limits: [{per: session, tokens: 45}]", "--json", "--session", "search")
    assert [(row["kind"], row["now"]["reason"]) for row in rows] == [("request", "budget")]


def test_requests_are_charged_for_the_model_and_tier_that_answered(replay, tmp_path):
    ran = {"model": "gpt-4o-mini", "response_model": "mine", "usage": Usage(1_000_000, tier="priority")}
    with open_store(str(tmp_path / "old.db")) as store:
        store.run_sync(lambda tx: tx.audit.append([request(request_id=id, **ran) for id in "ab"]))
    rules = "limits: [{per: all, usd: 2}]\nprices: {mine: {input: 1, output: 1, tiers: {priority: %d}}}"
    assert replay(rules % 1, "--json", "--store", tmp_path / "old.db") == []
    rows = replay(rules % 2, "--json", "--store", tmp_path / "old.db")
    assert [row["now"]["reason"] for row in rows] == ["budget"]


def test_an_agent_that_the_rules_lack_cannot_be_told(replay):
    shown = replay(f'agents: {{bot: {{key_sha256: "{"ab" * 32}"}}}}', "--tool", "wipe")
    assert "cannot tell\n  these rules have no agent `default`" in shown


def test_windows_follow_the_recorded_times(replay, tmp_path):
    records = [
        verdict(time=1e9 + second, ref=f"at{second}", request_id=str(second)) for second in (0, 30, 61)
    ]
    with open_store(str(tmp_path / "old.db")) as store:
        store.run_sync(lambda tx: tx.audit.append(records))
    rows = replay('tools: {"*": {rate: 1/minute}}', "--json", "--store", tmp_path / "old.db")
    assert [(row["ref"], row["now"] and row["now"]["reason"]) for row in rows] == [("at30", "rate")]


def test_explain_finds_a_call_by_each_of_its_ids(log):
    row = log.audit(tool="wire")[0]
    for wanted in (row["ref"], row["call_id"], row["request_id"], row["approval"]["id"]):
        shown = log.cli("explain", wanted).stdout
        assert "wire: pending (approval)\n  by rules.yaml:6" in shown
        assert "wire: approved" in shown
        assert "wire: allowed" in shown
    assert "wipe: hidden (banned)\n  by rules.yaml:4" in log.cli("explain", row["request_id"]).stdout
    assert "no such id" in log.cli("explain", "req_0").stderr
