"""Members of groups as approvers, and `self_approval: false`."""

import time

import pytest

from support.held import REDACTOR, hold
from support.proxy import sha256
from toolrein.approvals import deciding
from toolrein.approvals.people import THE_ADMIN, DecisionError, Person, is_shown, signed_in
from toolrein.approvals.quorum import quorum_of
from toolrein.rules.diagnostics import RulesError
from toolrein.rules.loader import load_rules
from toolrein.store import open_store
from toolrein.store.audit.queries import AuditQuery, list_events

IDENTITY = (
    "identity: {issuer: 'https://login.example.com', audience: toolrein, admins: [ops], viewers: [audit]}\n"
)
ALICE = f"alice: {{token_sha256: '{sha256('alice-token')}', user: alice@example.com}}"
RULES = f"""{IDENTITY}
approvals:
  self_approval: false
  approvers:
    {ALICE}
    leads: {{groups: [finance]}}
    sales: {{groups: [sales], for_users: ["sales-*"]}}
"""


@pytest.fixture
def store(tmp_path):
    with open_store(str(tmp_path / "t.db")) as opened:
        yield opened


@pytest.fixture
def rules(tmp_path):
    def load(text=RULES):
        (tmp_path / "a.yaml").write_text(text)
        return load_rules(tmp_path / "a.yaml")

    return load


@pytest.fixture
def decide(store, rules):
    """Decides as a `Person`, or as a name and its groups. Gives the approval's status, or that of the refusal."""

    def decide(held, who, *groups, how=deciding.approve, text=RULES, **more):
        ruleset = rules(text)
        try:
            person = who if isinstance(who, Person) else signed_in(ruleset, who, groups)
            return store.run_sync(
                lambda tx: how(tx, ruleset, REDACTOR, person, held.id, time.time(), **more)
            ).status
        except DecisionError as error:
            return error.status

    return decide


def test_two_members_of_one_group_make_a_quorum_of_two(store, decide, rules):
    held = hold(store, needed=2, approver_lists=[["leads"]])
    assert quorum_of(rules(), held).why_unreachable is None
    assert decide(held, "kim", "finance") == "pending"
    assert decide(held, "KIM", "finance", "sales") == 409
    assert decide(held, "lee", "finance") == "approved"


@pytest.mark.parametrize("name", ["alice", "Alice", "ALICE@example.com"])
def test_one_person_has_one_vote_by_token_and_by_sign_in(store, decide, name):
    first, second = hold(store, needed=2), hold(store, needed=2)
    assert (decide(first, Person("alice")), decide(first, name, "finance")) == ("pending", 409)
    assert (decide(second, name, "finance"), decide(second, Person("alice"))) == ("pending", 409)


def test_votes_become_one_when_the_rules_join_their_names(store, decide):
    held = hold(store, needed=3)
    apart = RULES.replace("alice@example.com", "other")
    decide(held, Person("alice"), text=apart)
    decide(held, "alice@example.com", "finance", text=apart)
    assert decide(held, "lee", "finance") == "pending"


@pytest.mark.parametrize("name", ["admin", "alice", "alice@example.com", "leads"])
def test_a_name_gives_no_rights(store, decide, rules, name):
    assert decide(hold(store), name) == decide(hold(store), name, "audit") == 403
    assert decide(hold(store, approver_lists=[["alice"], ["leads"]]), name, "sales") == 403
    assert decide(hold(store), name, "audit", text=IDENTITY) == 403
    person = signed_in(rules(), name, ("sales",))
    assert not person.is_admin
    assert person.name != THE_ADMIN.name


def test_lists_and_for_users_hold_for_members(store, decide, rules):
    assert decide(hold(store, user="eng-1"), "kim", "sales") == 403
    assert not is_shown(rules(), signed_in(rules(), "kim", ("sales",)), hold(store, user="eng-1"))
    assert decide(hold(store, user="eng-1", approver_lists=[["sales"]]), "kim", "sales", "finance") == 403
    both = hold(store, approver_lists=[["leads"], ["sales"]])
    assert decide(both, "kim", "sales") == 403
    assert decide(both, "kim", "sales", "finance") == "approved"


def test_admins_decide_only_without_approvers_and_as_one_person(store, decide):
    assert decide(hold(store), "kim", "ops") == 403
    assert decide(hold(store), "kim", "ops", text=IDENTITY) == "approved"
    held = hold(store, needed=2)
    assert decide(held, "kim", "ops", text=IDENTITY) == "pending"
    assert decide(held, THE_ADMIN, text=IDENTITY) == 409


def test_a_vote_is_void_once_its_group_leaves_the_rules(store, decide):
    held = hold(store, needed=2)
    decide(held, "kim", "finance")
    assert decide(held, Person("alice"), text=RULES.replace("[finance]", "[legal]")) == "pending"


@pytest.mark.parametrize(
    ("user", "who"),
    [
        ("Kim@example.com", ("kim@example.com", "finance")),
        ("alice@example.com", (Person("alice"),)),
        ("alice", ("alice@example.com", "finance")),
        ("admin", ("admin", "finance")),
    ],
)
def test_a_user_may_reject_their_own_call_and_not_approve_it(store, decide, user, who):
    held = hold(store, user=user, covers={"key": "this tool"})
    assert decide(held, *who) == 403
    assert decide(held, *who, arguments={"to": "it@example.com"}) == 403
    assert decide(held, *who, scope="session") == 403
    assert decide(held, *who, how=deciding.reject) == "rejected"


def test_a_standing_vote_is_void_once_self_approval_is_off(store, decide):
    held = hold(store, user="kim", needed=2)
    assert decide(held, "kim", "finance", text=RULES.replace("false", "true")) == "pending"
    assert decide(held, "lee", "finance") == "pending"


def test_a_decision_records_whether_the_user_was_verified(store, decide):
    held = hold(store)
    held.record.user_verified = True
    store.run_sync(lambda tx: tx.approvals.put(held))
    decide(held, "kim", "finance")
    (decision,) = (each for each in list_events(store, AuditQuery()) if each["kind"] == "decision")
    assert (decision["by"], decision["user_verified"]) == ("kim", True)


def test_a_call_that_only_its_user_could_approve_says_so(store, rules):
    held = hold(store, user="alice@example.com", approver_lists=[["alice"]])
    assert quorum_of(rules(), held).why_unreachable == "Nobody in the rules may approve this call."


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (RULES.replace(IDENTITY, ""), "needs an `identity` section"),
        (RULES.replace("[finance]", "[finance], slack: U1"), "is for one person"),
        (RULES + f"    bob: {{token_sha256: '{sha256('b')}', user: ALICE}}", "alice has the same name"),
        (RULES + "    bob: {}", "or give `groups`"),
        ("approvals: {self_approval: false}", "the admin token names nobody"),
        (RULES + "tools: {pay: {min_approvers: 2, approvers: [alice]}}", "only 1 may decide"),
    ],
)
def test_rules_that_cannot_hold_are_refused(rules, text, words):
    with pytest.raises(RulesError, match=words):
        rules(text)


def test_a_group_is_enough_for_any_quorum(rules):
    tools = "tools: {pay: {min_approvers: 5, approvers: [leads]}, wire: {risk: critical, approvers: [leads]}}"
    assert not [each for each in rules(RULES + tools).warnings if "approver" in str(each)]


@pytest.mark.parametrize("name", ["alice", "alice@example.com"])
def test_a_token_that_is_not_tied_to_a_user_gets_a_warning(rules, name):
    """Users are named by `sub` here, so an address ties it to nobody."""
    (warning,) = rules(RULES.replace(", user: alice@example.com", "").replace("alice:", f"{name}:")).warnings
    assert "once under this name and once by signing in" in str(warning)


def test_a_member_needs_no_token_to_vote_in_chat_and_still_has_one_vote(store, decide):
    text, held = RULES + "    kim: {slack: U1, user: kim@example.com}", hold(store, needed=2)
    assert decide(held, Person("kim"), text=text) == "pending"
    assert decide(held, "kim@example.com", "finance", text=text) == 409
