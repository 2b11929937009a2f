import json

import pytest
from click.testing import CliRunner

from support.held import TEAM, hold
from toolrein.cli import main
from toolrein.store import open_store
from toolrein.store.audit.queries import AuditQuery, list_events


@pytest.fixture
def store(tmp_path):
    with open_store(str(tmp_path / "t.db")) as opened:
        yield opened


@pytest.fixture
def run(store, tmp_path):
    def run(*args, rules="mode: enforce", status=0):
        (tmp_path / "a.yaml").write_text(rules)
        env = {"TOOLREIN_RULES": str(tmp_path / "a.yaml"), "TOOLREIN_STORE": store.location}
        result = CliRunner().invoke(main, args, env=env, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


def test_the_admin_lists_edits_and_approves(store, run):
    held = hold(store)
    item = json.loads(run("approvals", "list", "--json"))
    assert (item["id"], item["tool"], item["arguments"]) == (held.id, "send", held.shown)
    edited = json.dumps(item["arguments"] | {"to": "it@example.com"})
    assert "as admin" in run("approvals", "approve", held.id.upper(), "--args", edited)
    real = store.read_sync(lambda tx: tx.approvals.get(held.id)).arguments
    assert real == {"to": "it@example.com", "pin": "4921"}
    assert "No calls are waiting" in run("approvals", "list")
    assert "already approved by admin" in run("approvals", "reject", held.id, status=1)


def test_with_approvers_only_their_tokens_decide(store, run):
    held, other = hold(store), hold(store, user="eng-1")
    listed = run("approvals", "list", "--token", "bob-token", rules=TEAM)
    assert (held.id in listed, other.id in listed) == (True, False)
    for token in ([], ["--token", "agent-key"], ["--token", ""], ["--token", run("key", "admin")]):
        assert "approver's" in run("approvals", "approve", held.id, *token, rules=TEAM, status=1)
    assert "as bob" in run("approvals", "reject", held.id, "--token", "bob-token", rules=TEAM)


def test_a_new_approvers_lines_load_and_their_token_decides(store, run):
    printed = run("key", "approver", "Ann Lee")
    token, rules = printed.split("\n\n")[1].strip(), printed.split("\n\n")[-1]
    assert "as Ann Lee" in run("approvals", "approve", hold(store).id, "--token", token, rules=rules)


def test_invisible_characters_are_shown(store, run):
    hold(store, {"to": "a\u202eb\x1b[2J\ud83d"}, request="one\n  Approvals  2 of 2")
    listed = run("approvals", "list")
    assert r"a\u202eb\u001b[2J\ud83d" in listed
    assert r"one\n  Approvals" in listed


def test_bad_input_is_named(store, run):
    held = hold(store)
    assert "not valid JSON" in run("approvals", "approve", held.id, "--args", "{", status=2)
    assert "JSON object" in run("approvals", "approve", held.id, "--args", "[]", status=2)
    assert "no such approval" in run("approvals", "approve", "nonsense", status=1)
    assert "one of --tool" in run("stop", "--all", "--tool", "x", status=2)
    assert "Name the tool" in run("stop", "--tool", " ", status=1)


def test_stops_are_listed_resumed_and_audited(store, run):
    run("stop", "--tool", "Send_*", "--why", "wrong list")
    assert json.loads(run("stop", "--list", "--json"))["why"] == "wrong list"
    assert "Already" in run("stop", "--tool", "send_*")
    assert "Still stopped: tool Send_*" in run("resume", "--all", status=1)
    run("resume", "--tool", "send_*", "--token", "alice-token", rules=TEAM)
    assert "Nothing is stopped" in run("stop", "--list")
    events = [(event["stopped"], event["by"]) for event in list_events(store, AuditQuery())]
    assert events == [(True, "admin"), (False, "alice")]


def test_a_stop_that_may_do_nothing_is_warned_of(run):
    assert "shadow mode" in run("stop", "--all", rules="mode: shadow")
    assert "no such agent" in run("stop", "--agent", "suport")
