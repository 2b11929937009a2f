"""The inbox with many calls, edits and several approvers: in the API, on the command line and in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from support import held
from support.agent import Agent
from support.approvals import decide, hold, noted, pending
from support.chat import tool
from support.proxy import json_lines, sha256
from support.script import call, reply
from toolrein.store import open_store

ENV = {"TOOLREIN_ADMIN_TOKEN": "admin-token"}
RULES = f"""\
defaults: {{on_deny: message, max_risk: critical}}
tools:
  mail: {{risk: high, args: {{to: {{domains: [example.com]}}}}}}
  invite: {{risk: high, args: {{to: {{source: trusted}}}}}}
  refund: {{redact: [pin], args: {{amount: [{{max: 1000}}, {{max: 100, else: ask}}], pin: {{max: 5, else: ask}}}}}}
  pay: {{risk: high, args: {{to: {{domains: [example.com], else: ask}}}}}}
  wire: {{risk: high, min_approvers: 2}}
limits: [{{per: user, tools: [refund], sum: amount, max: 500}}]
approvals:
  hold: 0s
  approvers:
    alice: {{token_sha256: "{sha256("alice-token")}"}}
    bob: {{token_sha256: "{sha256("bob-token")}"}}
    carol: {{token_sha256: "{sha256("carol-token")}"}}
"""
MAIL = {"to": "mei@example.com"}


@pytest.fixture
def ask(proxy, provider, unique):
    """Has a call held, and gives its id."""

    def ask(name, definition=None, **arguments):
        provider.script(reply(call(name, **arguments)))
        app = Agent(proxy, definition or name, user=unique, session=unique)
        return noted(app.say("For mei@example.com or li@example.com."))

    return ask


@pytest.fixture
def edit_rules(proxy):
    yield proxy.edit_rules
    assert proxy.edit_rules(RULES)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def visit(page, proxy, path, name="alice"):
    page.goto("about:blank")
    page.goto(f"{proxy.admin}/approvals{path}#token={name}-token")
    return page.get_by_role("article")


def test_an_edit_that_the_rules_would_refuse_changes_nothing(proxy, admin, ask):
    schema = {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]}
    mail, refund = ask("mail", tool("mail", parameters=schema), **MAIL), ask("refund", amount=150)
    invite, alice = ask("invite", **MAIL), admin("alice-token")
    for id_, edit, words in [
        (mail, {"to": "mei@example.org"}, "`to` is not an allowed mail address (rules.yaml:3)"),
        (mail, {}, "`to`"),
        (refund, {"amount": 2000}, "2000 is over 1000"),
        (refund, {"amount": 600}, "rules.yaml:8"),
        (invite, {"to": "eve@example.com"}, "rules.yaml:4"),
    ]:
        before = alice.get(f"/api/approvals/{id_}").json()
        response = alice.post(f"/api/approvals/{id_}/approve", json={"arguments": edit})
        assert response.status_code == 400 and words in response.json()["error"]
        assert alice.get(f"/api/approvals/{id_}").json() == before
    result = decide(proxy, "approve", mail, token="alice-token", args={"to": "mei@example.org"})
    assert result.exit_code == 1 and "still pending" in result.output
    for id_ in (mail, invite):
        assert (
            decide(proxy, "approve", id_, token="alice-token", args={"to": "li@example.com"}).exit_code == 0
        )


def test_only_approvers_are_told_the_limit_and_never_a_hidden_value(proxy, ask, unique):
    id_ = ask("refund", amount=150, pin=4921)
    assert pending(proxy)[id_]["why"] == [
        "`amount`: 150 is over 100",
        "`pin` is not a number in the allowed range",
    ]
    assert "over 100" not in str(proxy.audit(session=unique))


def test_many_calls_are_searched_paged_and_decided_together(page, proxy, admin):
    with open_store(str(proxy.store)) as store:
        ids = [held.hold(store, user=f"many-{n % 30}").id for n in range(60)]
    alice = admin("alice-token")
    found = alice.get("/api/approvals?user=many-1&tool=SEND&order=newest").json()
    assert [each["id"] for each in found["pending"]] == [ids[31], ids[1]]
    assert alice.get("/api/approvals?agent=nobody").json()["pending_total"] == 0
    listed = proxy.cli("approvals", "list", "--user", "many-*", "--offset", "58", "--limit", "1", "--json")
    assert [each["id"] for each in json_lines(listed.stdout)] == [ids[58]]

    cards = visit(page, proxy, "")
    page.get_by_label("User").fill("many-*")
    page.keyboard.press("Enter")
    page.get_by_label("Order").select_option("Newest first")
    expect(page.get_by_text("1–20 of 60")).to_be_visible()
    press(page, "Next")
    expect(page.get_by_text("21–40 of 60")).to_be_visible()
    cards.first.get_by_role("link", name="send").click()
    expect(page.get_by_text(ids[39])).to_be_visible()
    page.get_by_role("link", name="All approvals").click()
    page.get_by_label("Select all on this page").check()
    press(page, "Approve selected")
    expect(page.get_by_text("21–40 of 40")).to_be_visible()
    expect(page.locator("section", has_text="Approved, not yet collected").locator("li")).to_have_count(20)
    assert pending(proxy).keys() & set(ids) == {*ids[:20], *ids[40:]}

    result = proxy.cli("approvals", "reject", ids[20], ids[0], ids[1], "--token", "bob-token")
    assert (result.exit_code, result.output.count("Rejected"), "already approved" in result.output) == (
        1,
        2,
        True,
    )
    chosen = [{"id": ids[0]}, {"id": ids[2]}]
    results = alice.post("/api/approvals/decide", json={"decision": "reject", "approvals": chosen}).json()
    assert [each["status"] for each in results["results"]] == [None, "rejected"]


def test_an_edit_that_brings_a_reason_to_ask_is_approved_with_it(proxy, provider, unique):
    app, edit = Agent(proxy, "pay", user=unique, session=unique), {"to": "mei@example.org"}
    provider.script(reply(call("pay", **MAIL)), reply(call("pay", **edit)))
    assert decide(proxy, "approve", noted(app.say()), token="alice-token", args=edit).exit_code == 0
    assert app.say("Any news?").arguments == [edit]


def test_votes_follow_the_rules_and_an_edit_is_shown(page, proxy, ask, edit_rules):
    id_ = ask("wire", amount=5)
    decide(proxy, "approve", id_, token="alice-token", args={"amount": 50})
    card = visit(page, proxy, f"/{id_}", "admin")
    expect(card).to_contain_text("1 of 2: approved by alice")
    expect(card.locator(".changes")).to_have_text("alice changedamount from 5 to 50")
    raised = RULES.replace("min_approvers: 2", "min_approvers: 3")
    assert edit_rules(raised)
    assert "needs 1 more" in decide(proxy, "approve", id_, token="bob-token").output
    assert edit_rules(raised.replace("alice: {", "alice: {for_users: [nobody], "))
    expect(card).to_contain_text(
        "1 of 3: approved by bob, with edits. The approval by alice no longer counts"
    )
    expect(card).to_contain_text("It needs 3 approvers, and only bob and carol may approve it")
    decide(proxy, "reject", id_, token="carol-token")
    expect(card).to_contain_text("Rejected by carol (after approval by bob)")


def test_a_waiting_agent_a_repeat_and_a_late_refusal_are_named(
    page, proxy, provider, admin, edit_rules, unique
):
    assert edit_rules(RULES.replace("hold: 0s", "hold: 60s"))
    provider.always(reply(call("mail", **MAIL)))
    first = hold(proxy, Agent(proxy, "mail", user=unique).say)
    found = admin("bob-token").get("/api/approvals?waiting=true").json()["pending"]
    assert [(each["id"], each["repeats"]) for each in found] == [(first.id, None)]
    card = visit(page, proxy, f"/{first.id}")
    expect(card).to_contain_text("agent is waiting")
    press(card, "Edit")
    card.get_by_role("textbox").fill("mei@example.org")
    press(card, "Approve with edits")
    expect(card.get_by_role("alert")).to_contain_text("not an allowed mail address")
    press(card, "Edit as JSON")
    card.get_by_role("textbox").fill("null")
    press(card, "Approve with edits")
    expect(card.get_by_role("alert")).to_contain_text("must be a JSON object")
    press(card, "Cancel")
    press(card, "Approve")
    assert first.turn.arguments == [MAIL]

    second = hold(proxy, Agent(proxy, "mail", user=unique, session=unique).say)
    card = visit(page, proxy, f"/{second.id}")
    expect(card).to_contain_text(f"The same call was released just now, as {first.id}")
    assert edit_rules(RULES.replace("[example.com]", "[example.net]"))
    press(card, "Approve")
    expect(card).to_contain_text("then refused: to is not an allowed mail address")
    expect(card.locator(".pill.good")).to_have_count(0)
    assert second.turn.calls == []


@pytest.mark.parametrize("winner", ["approve", "reject"])
def test_a_reject_during_a_slow_approve_counts_or_says_that_it_did_not(page, proxy, ask, winner):
    id_, slow = ask("mail", **MAIL), []
    page.route(re.compile(r"/approve\b"), lambda route: slow.append(route))
    card = visit(page, proxy, f"/{id_}")
    press(card, "Approve")
    press(card, "Reject")
    if winner == "approve":
        slow[0].continue_()
        expect(card.get_by_role("alert")).to_contain_text("ended meanwhile")
    press(card, "Reject the call")
    expect(card).to_contain_text("Rejected by alice" if winner == "reject" else "rejection came too late")
    if winner == "reject":
        slow[0].continue_()
        expect(page.locator(".toasts")).to_contain_text("already rejected")


def test_ordinary_text_is_edited_as_text_and_hidden_characters_are_found(page, proxy, admin, ask):
    scotland = "🏴" + "".join(chr(0xE0000 + ord(letter)) for letter in "gbsct\x7f")
    ordinary = f"❤\ufe0f ⭐\ufe0f 👩🏽\u200d💻 1\ufe0f\u20e3 {scotland} 5\u00a0kg\r\nBye"
    id_ = ask("wire", body=ordinary)
    card = visit(page, proxy, f"/{id_}")
    press(card, "Edit")
    box = card.get_by_role("textbox")
    expect(box).to_have_value(ordinary.replace("\r", ""))
    box.fill(box.input_value() + "\nMei")
    press(card, "Approve with edits")
    expect(card).to_contain_text("1 of 2")
    assert pending(proxy)[id_]["arguments"] == {"body": ordinary + "\r\nMei"}
    hidden = ["a\u200db", "a\ufe0f", "a\rb", "\u202e", "🏴\U000e0041\U000e007f", "❤\ufe0f\ufe0f", "\u200b"]
    check = "async (texts) => texts.map((await import('/static/unseen.js')).hasUnseen)"
    assert page.evaluate(check, [ordinary, *hidden]) == [False] + [True] * len(hidden)


def test_a_link_from_a_chat_card_prepares_a_decision_and_makes_none(page, proxy, ask):
    id_ = ask("mail", **MAIL)
    card = visit(page, proxy, f"/{id_}?confirm=approve")
    expect(card.get_by_role("button", name="Approve", exact=True)).to_be_focused()
    card = visit(page, proxy, f"/{id_}?confirm=reject")
    expect(card.get_by_role("button", name="Reject the call")).to_be_visible()
    assert id_ in pending(proxy)
