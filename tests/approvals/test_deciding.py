import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.held import REDACTOR, TEAM, hold
from toolrein.approvals import deciding
from toolrein.approvals.people import THE_ADMIN, DecisionError, Person, admin_token, authenticate
from toolrein.approvals.stops import set_switch, stop_for
from toolrein.rules.loader import load_rules
from toolrein.rules.mcp_names import NO_SERVERS
from toolrein.store import open_store
from toolrein.store.audit.queries import AuditQuery, list_calls, list_events
from toolrein.store.audit.verification import verify

ALICE, BOB = Person("alice"), Person("bob", for_users=("sales-*",))


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.delenv("TOOLREIN_ADMIN_TOKEN", raising=False)
    with open_store(str(tmp_path / "t.db")) as opened:
        yield opened


@pytest.fixture
def rules(tmp_path):
    def load(text=TEAM):
        (tmp_path / "a.yaml").write_text(text)
        return load_rules(tmp_path / "a.yaml")

    return load


@pytest.fixture
def decide(store, rules):
    team = rules()

    def decide(person, held, how=deciding.approve, ruleset=team, store=store, **more):
        return store.run_sync(lambda tx: how(tx, ruleset, REDACTOR, person, held.id, time.time(), **more))

    return decide


def refusal(decide, *args, **more):
    with pytest.raises(DecisionError) as caught:
        decide(*args, **more)
    return caught.value.status


def test_two_approvals_need_two_people_and_the_audit_names_them(store, decide):
    held = hold(store, needed=2)
    assert decide(ALICE, held).status == "pending"
    assert refusal(decide, ALICE, held) == 409
    assert decide(BOB, held).status == "approved"
    (call,) = list_calls(store, AuditQuery())
    assert call["approval"].pop("decided_at")
    assert call["approval"] == {"id": held.id, "status": "approved", "by": ["alice", "bob"]}
    assert verify(store).intact


def test_one_rejection_ends_it_and_erases_the_real_arguments(store, decide):
    held = hold(store, needed=2)
    decide(ALICE, held)
    decide(BOB, held, deciding.reject, why="ask 10.1.2.3")
    ended = store.read_sync(lambda tx: tx.approvals.get(held.id))
    assert (ended.arguments, ended.request) == (None, "")
    assert "10.1.2.3" not in ended.rejection_reason + str(list(list_events(store, AuditQuery())))
    (call,) = list_calls(store, AuditQuery())
    assert (call["verdict"], call["reason"], call["approval"]["by"]) == ("denied", "rejected", ["bob"])
    assert refusal(decide, ALICE, held) == 409


def test_an_edit_keeps_hidden_values_and_voids_earlier_votes(store, decide):
    held = hold(store, needed=2)
    assert held.shown == {"to": "ops@example.com", "pin": "[REDACTED:field]"}
    assert decide(ALICE, held, arguments=held.shown).revision == 0
    edited = decide(BOB, held, arguments=held.shown | {"to": "it@example.com"})
    assert (edited.status, edited.arguments) == ("pending", {"to": "it@example.com", "pin": "4921"})
    assert refusal(decide, ALICE, held, revision=0) == 409
    assert decide(ALICE, held, revision=1).status == "approved"
    on_disk = b"".join(path.read_bytes() for path in Path(store.location).parent.glob("t.db*"))
    assert b"it@example.com" not in on_disk
    assert b'"4921"' not in on_disk


@pytest.mark.parametrize("arguments", [[1], {"text": "x"}, {"input": 5}])
def test_free_text_stays_free_text(store, decide, arguments):
    assert refusal(decide, ALICE, hold(store, {"input": "x"}, free_text=True), arguments=arguments) == 400


def test_an_edit_may_not_uncover_what_was_hidden(store, decide):
    held = hold(store, {"cmd": "login --password " + "hunter2" + "xyz"})
    assert "hunter2" not in held.shown["cmd"]
    uncovering = {"cmd": held.shown["cmd"].replace("--password", "--name")}
    assert refusal(decide, ALICE, held, arguments=uncovering) == 400


@pytest.mark.parametrize(
    ("person", "changes"),
    [
        (THE_ADMIN, {}),
        (Person("carol"), {}),
        (BOB, {"user": "eng-1"}),
        (BOB, {"user": None}),
        (BOB, {"approver_lists": [["alice", "bob"], ["alice"]]}),
    ],
)
def test_only_the_right_people_decide(store, decide, person, changes):
    held = hold(store, **changes)
    assert refusal(decide, person, held) == refusal(decide, person, held, deciding.reject) == 403
    assert decide(ALICE, held).status == "approved"


def test_the_vote_of_a_removed_approver_does_not_count(store, decide, rules):
    held = hold(store, needed=2)
    decide(ALICE, held)
    assert decide(BOB, held, ruleset=rules(TEAM.replace("alice:", "carol:"))).status == "pending"


def test_decisions_at_once_have_one_winner(store, decide):
    held = hold(store)

    def attempt(how):
        with open_store(store.location) as own:
            try:
                return decide(ALICE, held, how, store=own).status
            except DecisionError as error:
                return error.status

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(attempt, [deciding.approve, deciding.reject] * 3)).count(409) == 5


def test_pending_calls_and_unused_grants_expire_and_are_reported_once(store, decide):
    _, granted, later = hold(store), hold(store), time.time() + 601
    assert not store.read_sync(lambda tx: deciding.has_work(tx, time.time()))
    assert store.read_sync(lambda tx: deciding.has_work(tx, later))
    decide(ALICE, granted)
    assert [each.arguments for each in store.run_sync(lambda tx: deciding.expire_due(tx, later))] == [
        None
    ] * 2
    assert [call["reason"] for call in list_calls(store, AuditQuery())] == ["expired"] * 2
    kinds = [record.__struct_config__.tag for record in store.run_sync(deciding.take_outbox)]
    assert kinds == ["decision", "decision", "verdict", "decision", "verdict"]
    assert not store.read_sync(lambda tx: deciding.has_work(tx, later))


def test_an_overdue_call_cannot_be_approved_before_it_is_swept(store, decide):
    assert refusal(decide, ALICE, hold(store, expires=time.time() - 1)) == 409


def test_tokens_name_people_and_an_agents_key_names_nobody(store, rules, monkeypatch):
    team, token = rules(), admin_token(store)
    assert (len(token), token[:4], admin_token(store)) == (47, "tra_", token)
    assert Path(store.location + ".admin").stat().st_mode & 0o777 == 0o600
    tokens = [token, "bob-token\r\n", "", "\ud800", "agent-key"]
    assert [authenticate(team, store, each) for each in tokens] == [THE_ADMIN, BOB, None, None, None]
    monkeypatch.setenv("TOOLREIN_ADMIN_TOKEN", "agent-key")
    assert authenticate(team, store, "agent-key") is authenticate(team, store, token) is None


@pytest.mark.parametrize(
    ("scope", "name", "stopped"),
    [("tool", "SEND_*", [0]), ("agent", "a", [0, 1]), ("all", "", [0, 1, 2])],
)
def test_a_switch_stops_what_it_names_and_outlives_the_process(store, scope, name, stopped):
    store.run_sync(lambda tx: set_switch(tx, scope, name, True, "admin", None, 1.0))
    with open_store(store.location) as reopened:
        stops = reopened.read_sync(lambda tx: tx.stops.all())
    askers = [("a", "send_mail"), ("a", None), ("b", "read")]
    assert [n for n, asker in enumerate(askers) if stop_for(stops, *asker, NO_SERVERS)] == stopped
