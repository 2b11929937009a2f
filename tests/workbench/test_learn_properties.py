"""Whatever the traffic, the draft loads, refuses none of it, and admits no other tool."""

import json
from random import Random

import pytest

from toolrein.core.conversation import Call, Tool
from toolrein.core.identity import Caller, Identity
from toolrein.policy.judge import judge_all
from toolrein.policy.policy import Policy
from toolrein.policy.selection import select
from toolrein.policy.session import Session
from toolrein.policy.tasks import ceiling_for, named_task
from toolrein.rules import globs
from toolrein.rules.loader import load_rules
from toolrein.workbench.learn import as_glob, write_draft
from toolrein.workbench.sources import RecordedCall, Recording

NAMES = [
    *("read_file", "Read_File", "delete_all", "shell", "查询", "*", "get_?", "[a-z]*", "delete*", "tag:web"),
    *(" padded ", "\t", "a: {risk: low}\nb", '"\\', "#x", "null", "12", "<<", "&a", "\x1b[2J\u2028", "ß"),
    *("a,b", "\x00" * 300, "😀\U000e0041", "x-a", "schema"),
]
STRANGERS = ["other", "get_x", "delete_db", "padded", "web", "b"]
TASKS = [None, None, "db", "DB", "a: b\n#", "*", "no"]
# For each field, the usual values and then the odd ones.
FIELDS = {
    "path": (["/srv/a/x", "/srv/a/b/y", "/tmp/z"], ["/", "~/x", "/srv/../etc/a", "/a*/b", "rel", "/a /b", 3]),
    "url": (
        ["https://a.example/x", "http://b.example:81"],
        ["https://u@c.example", "ftp://x", "http://[::1]/"],
    ),
    "to": (
        [["a@x.example"], ["B <b@y.example>", "c@x.example"]],
        ["d@z.example", ["a%b@x.example"], [""], []],
    ),
    "sql": (["SELECT 1", "select a from b"], ["DELETE FROM a", "select 1; drop table a", "select odd(1)"]),
    "command": (
        ["ls -l", "git status | wc", ["cat", "x"]],
        ["$X", "ls > f", ["sh", "-c", "id"], [], ["a b"]],
    ),
    "amount": ([0, 3, 99.5], [-7, 10**30, 1e-9, True, "4"]),
    "mode": (["fast", "true", "快"], ["", "Fast", 1, "a b", {"x": 1}]),
    "items": ([[{"price": 2}], [{"price": 40}, {}]], [[1], {"price": 1}, [{"Price": 10**6}], [[{}]]]),
}


def arguments_from(random, oddness):
    chosen = {}
    for name, (usual, odd) in FIELDS.items():
        if random.random() < 0.8:
            key = name.upper() if random.random() < oddness else name
            chosen[key] = random.choice([*odd, None] if random.random() < oddness else usual)
    return chosen


def traffic_from(random):
    traffic, now = Recording(recorded=True), 0.0
    names, oddness = random.sample(NAMES, 5), random.choice([0, 0.03, 0.2])
    for name in names:
        fields = {field: {} for field in random.sample(sorted(FIELDS), 6)}
        traffic.define(Tool(name, schema=json.dumps({"properties": fields}).encode()))
    for _ in range(50):
        now += random.choice([0, 0, 1, 30])
        caller = random.choice(["default", "ops\n"]), random.choice(TASKS)
        traffic.callers.add(caller)
        traffic.calls.append(
            RecordedCall(random.choice(names[:3]), arguments_from(random, oddness), now, *caller)
        )
    return traffic


def judged(policy, tools, seen):
    task = seen.task and named_task(policy.rules, "default", seen.task)
    ceiling = ceiling_for(policy.rules, "default", task, matched=False, asked=None)
    caller = Caller("default", "session", None, task, ceiling.risk)
    session = Session(policy, Identity("default"), caller, select(policy, caller, tools))
    return judge_all(session, [Call("id", seen.tool, json.dumps(seen.arguments))], seen.time)[0]


@pytest.mark.parametrize("seed", range(40))
def test_a_draft_refuses_none_of_its_traffic_and_admits_nothing_else(tmp_path, seed):
    traffic = traffic_from(Random(seed))
    (tmp_path / "draft.yaml").write_text(write_draft(traffic).text, encoding="utf-8")
    policy = Policy(load_rules(tmp_path / "draft.yaml"))
    assert not policy.ruleset.warnings
    assert any(entry.args for entry in policy.rules.tools.values())

    tools, charged = list(traffic.definitions.values()), []
    for seen in traffic.calls:
        decision = judged(policy, tools, seen)
        assert not decision.violations, seen
        (charge,) = decision.claims
        charged = [each for each in [*charged, charge] if each.meter.expires >= seen.time]
        used = sum(each.amount for each in charged if each.meter.key == charge.meter.key)
        assert used <= charge.meter.caps[0].maximum

    called = {seen.tool.casefold() for seen in traffic.calls}
    for name in (name for name in NAMES + STRANGERS if name.casefold() not in called):
        assert judged(policy, [Tool(name)], RecordedCall(name, {}, 0)).violation.reason == "banned", name


@pytest.mark.parametrize("name", [*NAMES, "!x", "]x", "^x", "-x", "\\x", "ßx"])
def test_the_glob_of_a_name_matches_that_tool_alone(name):
    glob = as_glob(name)
    if name == "ß":  # it folds to two letters, which brackets cannot hold
        assert glob is None
        return
    matched = {each.casefold() for each in [name, *NAMES, *STRANGERS, "ax"] if globs.matches(glob, each)}
    assert globs.is_glob(glob)
    assert matched == {name.casefold()}
