"""The console in Chromium, with the real proxy and the official SDK."""

import pytest
from playwright.sync_api import expect

from support.agent import Agent
from support.approvals import hold, pending
from support.proxy import sha256
from support.script import call, reply
from toolrein.console.app import sign_in_link
from toolrein.store import open_store

RULES = f"""\
defaults: {{on_deny: message, max_risk: critical}}
tools:
  "send_*": {{risk: high, redact: [pin]}}
  "pay_*": {{risk: critical}}
  "read_*": {{args: {{path: {{under: [/workspace]}}}}}}
  banned: {{deny: true}}
limits: [{{per: all, tools: ["count_*"], calls: 4/hour}}]
approvals:
  hold: 100s
  approvers:
    alice: {{token_sha256: "{sha256("alice-token")}"}}
    bob: {{token_sha256: "{sha256("bob-token")}"}}
"""
BIG = 123456789012345678901234567890


@pytest.fixture
def held(proxy, provider, unique):
    """Starts an SDK request whose call waits."""

    def held(kind="send", stream=False, **arguments):
        name = f"{kind}_{unique}"
        provider.script(reply(call(name, **arguments)))
        return hold(proxy, lambda: Agent(proxy, name, stream=stream).say(f"Go on, {unique}."))

    return held


@pytest.fixture
def as_admin(page, proxy):
    def open_page(path):
        with open_store(str(proxy.store)) as store:
            page.goto(sign_in_link(store, proxy.admin, path))

    return open_page


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def test_an_approver_signs_in_edits_and_approves_and_the_waiting_sdk_gets_the_call(page, proxy, held, stream):
    arguments = {"to": "all@example.com", "order": BIG, "rate": 1.0, "pin": "4921", "body": "a\r\nb"}
    waiting = held(stream=stream, **arguments)
    page.goto(f"{proxy.admin}/approvals/{waiting.id}")
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("neither the admin token")
    page.get_by_label("Token").fill("alice-token")
    page.keyboard.press("Enter")

    card = page.get_by_role("article")
    expect(card).to_contain_text(str(BIG))
    expect(card).not_to_contain_text("4921")
    assert waiting.id in pending(proxy)
    press(card, "Edit")
    card.get_by_role("textbox", name="to", exact=True).fill("mei@example.com")
    press(card, "Approve with edits")

    (received,) = waiting.turn.arguments
    assert repr(received) == repr(arguments | {"to": "mei@example.com"})
    expect(card).to_contain_text("Edited and approved by alice, released")


def test_the_inbox_is_live_and_a_rejection_carries_its_reason(page, proxy, held, unique):
    page.goto(f"{proxy.admin}/#token=alice-token")
    expect(page.get_by_role("heading", name="Approvals")).to_be_visible()
    waiting = held(to="mei@example.com")
    card = page.get_by_role("article").filter(has_text=unique)
    press(card, "Reject")
    page.keyboard.type("Wrong customer")
    page.keyboard.press("Enter")
    assert waiting.turn.calls == []
    assert "Wrong customer" in proxy.audit(tool=f"send_{unique}")[0]["detail"]
    expect(card).to_have_count(0)


def test_other_peoples_decisions_leave_an_edit_alone(page, proxy, held, admin, unique):
    waiting = held("pay", amount=10)
    page.goto(f"{proxy.admin}/#token=alice-token")
    card = page.get_by_role("article").filter(has_text=unique)
    press(card, "Edit")
    amount = card.get_by_role("textbox")
    amount.fill("12,")
    press(card, "Approve with edits")
    expect(card.get_by_role("alert")).to_contain_text("amount is not valid JSON")
    amount.fill("12")

    bob, path = admin("bob-token"), f"/api/approvals/{waiting.id}"
    bob.post(f"{path}/approve", json={"arguments": {"amount": 11}}).raise_for_status()
    expect(card.get_by_role("alert")).to_contain_text("Someone else has edited")
    expect(amount).to_be_focused()
    press(card, "Approve with edits")
    expect(card.get_by_role("alert")).to_contain_text("edited since you saw them")
    bob.post(f"{path}/reject").raise_for_status()
    expect(card.get_by_role("alert")).to_contain_text("Rejected by bob")
    expect(amount).to_have_value("12")
    assert waiting.turn.calls == []


def test_markup_stays_text_and_invisible_characters_are_shown_on_a_phone(page, proxy, held):
    arguments = {"<i>k</i>": "<img src=x>" + "w" * 300, "to": "a\u202eb\u200bc\U000e0041", "__proto__": [{}]}
    waiting = held(**arguments)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{proxy.admin}/approvals/{waiting.id}#token=alice-token")
    card = page.get_by_role("article")
    expect(card).to_contain_text("<i>k</i><img src=x>")
    expect(card).to_contain_text("aU+202EbU+200BcU+E0041")
    expect(card.locator("img, i")).to_have_count(0)
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
    press(card, "Edit")
    press(card, "Edit as JSON")
    assert r"a\u202eb\u200bc" in card.get_by_role("textbox").input_value()
    press(card, "Approve with edits")
    assert waiting.turn.arguments == [arguments]


def test_the_sign_in_link_leaves_no_token_in_an_address_or_the_log(page, proxy, as_admin):
    addresses = []
    page.on("request", lambda request: addresses.append(request.url.split("#")[0]))
    as_admin("/activity")
    expect(page.get_by_role("heading", name="Activity")).to_be_visible()
    token = proxy.store.with_name("toolrein.db.admin").read_text().strip()
    assert token not in " ".join([*addresses, page.url, proxy.log, page.evaluate("() => document.cookie")])
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()


def test_activity_filters_calls_and_leads_to_the_sessions_timeline(page, proxy, provider, as_admin, unique):
    name = f"read_{unique}"
    as_admin(f"/activity?tool={name}")
    expect(page.get_by_text("No call matches")).to_be_visible()
    provider.script(reply(call(name, path="/workspace/a"), call(name, path="/srv/b")))
    Agent(proxy, name, "banned", session=f"a/b?{unique}").say()
    expect(page.locator(".call")).to_have_count(2)
    page.get_by_label("Verdict").select_option("Refused")
    expect(page.locator(".call")).to_have_count(1)
    page.get_by_text("rules.yaml:5").click()
    page.get_by_role("link", name=unique).click()
    page.get_by_text("1 of 2 tools hidden").click()
    expect(page.get_by_text("rules.yaml:6")).to_be_visible()
    expect(page.locator(".call")).to_have_count(2)


def test_a_switch_stops_a_tool_and_the_overview_follows(page, proxy, provider, as_admin, unique):
    name = f"count_{unique}"
    provider.always(reply(call(name)))
    as_admin("/switches")
    page.get_by_label("Name").fill(name)
    press(page, "Stop the tool")
    expect(page.get_by_role("listitem")).to_contain_text(name)
    assert Agent(proxy, name).say().calls == []
    press(page, "Resume")
    expect(page.get_by_text("Nothing is stopped")).to_be_visible()
    assert Agent(proxy, name).say().names == [name]
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "0.25")
    expect(page.locator(".chart rect.good").first).to_be_visible()


def test_an_approver_sees_what_a_session_grant_covers_gives_it_and_revokes_it(page, proxy, provider, unique):
    name = f"send_{unique}"
    provider.always(reply(call(name, to="mei@example.com")))
    waiting = hold(proxy, Agent(proxy, name, session=unique).say)
    page.goto(f"{proxy.admin}/approvals/{waiting.id}")
    page.get_by_label("Token").fill("alice-token")
    press(page, "Sign in")
    press(page, "Approve for the session")
    expect(page.locator(".covers")).to_contain_text(f"any call to {name}")
    press(page, "Approve these")
    assert waiting.turn.calls and Agent(proxy, name, session=unique).say().calls

    page.goto(f"{proxy.admin}/approvals")
    page.locator("section", has_text="Approved for a session").get_by_role("link", name=name).click()
    press(page, "Revoke")
    expect(page.locator("article")).to_contain_text("alice has revoked")
    again = hold(proxy, Agent(proxy, name, session=unique).say)
    assert proxy.cli("approvals", "reject", again.id, "--token", "bob-token").exit_code == 0
