"""Deciding on the card, through the installed proxy and mocks of Slack and Feishu."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web

from support.chat_apps import (
    ENV,
    ChatApps,
    buttons,
    feishu_callback,
    feishu_press,
    slack_payload,
    slack_press,
)
from support.held import hold
from support.provider import call, reply
from support.proxy import Proxy, eventually, first_on_path, sha256
from toolrein.store import open_store

RULES = f"""
defaults: {{max_risk: high}}
tools: {{send: {{risk: high}}}}
approvals:
  hold: 20s
  self_approval: false
  approvers:
    alice: {{token_sha256: "{sha256("alice-token")}", slack: alice, feishu: alice, user: alice@example.com}}
    bob: {{token_sha256: "{sha256("bob-token")}", slack: bob, feishu: bob, for_users: ["sales-*"]}}
  notify:
    - {{kind: slack, channel: C1, bot_token_env: BOT, signing_secret_env: SIGNING, app_token_env: SOCKET,
       api_url: $CHAT/slack/}}
    - {{kind: feishu, channel: oc_1, app_id: cli_1, app_secret_env: APP_SECRET, encrypt_key_env: ENCRYPT,
       api_url: $CHAT/open-apis}}
"""
HURRY = """
from toolrein.approvals.notify import cards, delivery
cards.POLL_SECONDS, cards.RETRY_SECONDS = 0.05, (0.05,)
delivery.SECONDS_APART.update(slack=0.01, feishu=0.01)
"""
LARK = Path(__file__).parents[1] / "support/lark_check.py"
PRESS = {"slack": slack_press, "feishu": feishu_press}
both = pytest.mark.parametrize("service", PRESS)


@pytest.fixture(scope="module")
def chat():
    with ChatApps() as apps:
        yield apps


@pytest.fixture(scope="module")
def proxy(chat, tmp_path_factory, shared_provider):
    folder = tmp_path_factory.mktemp("proxy")
    (folder / "sitecustomize.py").write_text(HURRY)
    rules = RULES.replace("$CHAT", chat.url)
    with Proxy(folder, shared_provider, rules, env=ENV | first_on_path(folder)) as proxy:
        yield proxy


@pytest.fixture
def held(proxy):
    """Holds a call as another node would: only the store says so."""
    with open_store(str(proxy.store)) as store:
        yield lambda *arguments, **changes: hold(store, *arguments, **changes).id


def card(chat, service, *words):
    """The one card that has all these words, once there is one."""

    def find():
        cards = list(chat.cards[service].values())
        return [each for each in cards if all(word in json.dumps(each) for word in words)]

    [found] = eventually(find)
    return found


def api(proxy, path, who="alice", **body):
    method, headers = "POST" if "/" in path else "GET", {"authorization": f"Bearer {who}-token"}
    url = f"{proxy.admin}/api/approvals/{path}"
    return proxy.http.request(method, url, headers=headers, json=body or None).raise_for_status().json()


def send(proxy, service, press):
    return proxy.http.post(f"{proxy.admin}/hooks/{service}", **press)


def refusal(proxy, chat, service, press):
    chat.whispers.clear()
    answer = send(proxy, service, press).raise_for_status()
    return (
        answer.json()["toast"]["content"] if service == "feishu" else eventually(lambda: chat.whispers)[0][1]
    )


@both
def test_a_press_releases_the_waiting_call(proxy, provider, chat, service, unique):
    provider.script(reply(call("send", to=unique)))
    with proxy.leaving(
        {"x-toolrein-session": unique},
        tools=[{"type": "function", "function": {"name": "send", "parameters": {"type": "object"}}}],
    ):
        approve = buttons(card(chat, service, unique))["Approve"]
        send(proxy, service, PRESS[service]("alice", approve)).raise_for_status()
        for each in PRESS:
            assert buttons(card(chat, each, unique, "approved and released", "Approved by alice")) == {}
    assert [row["verdict"] for row in proxy.audit(session=unique)].count("allowed") == 1


@both
def test_the_rules_of_deciding_apply(proxy, chat, held, service):
    press, approval = PRESS[service], held(user="ops-1", needed=2)
    offered = buttons(card(chat, service, approval))
    assert f"`{service}: eve`" in refusal(proxy, chat, service, press("eve", offered["Reject"]))
    assert "does not decide for" in refusal(proxy, chat, service, press("bob", offered["Approve"]))
    send(proxy, service, press("alice", offered["Approve"]))
    card(chat, service, approval, "Approved by alice (1 of 2)")
    assert "already approved" in refusal(proxy, chat, service, press("alice", offered["Approve"]))
    send(proxy, service, press("alice", offered["Reject"]))
    assert buttons(card(chat, service, approval, "Rejected by alice")) == {}


@both
def test_a_press_rejects_ones_own_call_and_does_not_approve_it(proxy, chat, held, service):
    press, approval = PRESS[service], held(user="Alice@example.com")
    offered = buttons(card(chat, service, approval))
    assert "your own call" in refusal(proxy, chat, service, press("alice", offered["Approve"]))
    send(proxy, service, press("alice", offered["Reject"]))
    card(chat, service, approval, "Rejected by alice")


@both
def test_a_forged_stale_or_replayed_press_decides_nothing(proxy, chat, held, service):
    press, approval = PRESS[service], held(needed=2)
    approve = buttons(card(chat, service, approval))["Approve"]
    real = press("alice", approve)
    for forged in (press("alice", approve, secret="other"), real | {"headers": {}}, {"content": b"\xff["}):
        assert send(proxy, service, forged).status_code == 401
    assert send(proxy, service, {"content": b"x" * 300_000}).status_code == 413
    stale = send(proxy, service, press("alice", approve, age=400))
    assert stale.status_code == 401 if service == "slack" else "too late" in stale.text
    made_up = json.loads(re.sub(r":0:", ":1:", json.dumps(approve)))
    assert "not made by" in refusal(proxy, chat, service, press("alice", made_up))
    assert api(proxy, approval)["approved_by"] == []
    send(proxy, service, real)
    assert "already received" in refusal(proxy, chat, service, real)
    assert api(proxy, approval)["approved_by"] == ["alice"]


@both
def test_a_card_from_before_an_edit_decides_nothing(proxy, chat, held, service):
    approval = held({"to": "ann"}, needed=2)
    before = buttons(card(chat, service, approval))
    api(proxy, f"{approval}/approve", "bob", arguments={"to": "zed"})
    for value in before.values():
        assert "edited since" in refusal(proxy, chat, service, PRESS[service]("alice", value))
    after = buttons(card(chat, service, approval, "zed", "edited"))
    send(proxy, service, PRESS[service]("alice", after["Approve"]))
    assert api(proxy, approval)["status"] == "approved"


def test_only_a_card_that_shows_the_whole_call_has_approve(chat, held):
    whole, cut = held({"text": "x" * 2500 + "END"}), held({"text": "😀" * 1500})
    for service in PRESS:
        assert list(buttons(card(chat, service, whole, "END"))) == ["Approve", "Reject"]
        assert list(buttons(card(chat, service, cut, "does not show the whole call"))) == ["Reject"]


def test_socket_mode_takes_a_press(proxy, chat, held):
    approval = held()
    payload = slack_payload("bob", buttons(card(chat, "slack", approval))["Approve"])
    socket = eventually(lambda: chat.sockets)[-1]
    chat.run(socket.send_json({"type": "interactive", "envelope_id": "e1", "payload": payload}))
    card(chat, "slack", approval, "Approved by bob", "not yet collected")
    assert chat.acks == ["e1"]


def test_throttled_cards_arrive_once(chat, held):
    chat.faults["slack"] += [
        web.Response(status=429),
        web.json_response({"ok": False, "error": "ratelimited"}),
    ]
    chat.faults["feishu"] += [web.json_response({"code": code}, status=400) for code in (230020, 99991663)]
    for approval in [held() for _ in range(5)]:
        for service in PRESS:
            card(chat, service, approval)
    assert chat.faults == {"slack": [], "feishu": []}


def test_cards_are_closed_however_calls_ended_while_the_proxy_was_down(proxy, chat, held):
    endings = {
        held(): ({"expires": 1}, "nobody decided in time"),
        held(): ({"status": "approved", "outcome": "refused"}, "then refused"),
        held(): ({"status": "rejected"}, "was rejected"),
    }
    for approval in endings:
        for service in PRESS:
            card(chat, service, approval)
    proxy.stop()

    def end(tx):
        for approval, (changes, _) in endings.items():
            found = tx.approvals.get(approval)
            for name, value in changes.items():
                setattr(found, name, found.created if name == "expires" else value)
            tx.approvals.put(found)

    with open_store(str(proxy.store)) as store:
        store.run_sync(end)
    proxy.restart()
    for approval, (_, words) in endings.items():
        for service in PRESS:
            assert buttons(card(chat, service, approval, words)) == {}
            card(chat, service, approval)  # updated, not posted again


def test_without_details_a_card_has_no_approve_and_nothing_of_the_call(proxy, chat, held):
    rules = RULES.replace("$CHAT", chat.url)
    approval = held({"to": "private"})
    card(chat, "slack", approval, "private")
    assert proxy.edit_rules(rules.replace("channel: C1", "channel: C1, details: false"))
    bare = card(chat, "slack", approval, "does not show the whole call")
    assert list(buttons(bare)) == ["Reject"]
    assert "private" not in json.dumps(bare)
    assert proxy.edit_rules(rules)


def test_feishu_can_verify_the_address(proxy):
    challenge = {"type": "url_verification", "challenge": "c-1", "token": "verification"}
    assert send(proxy, "feishu", feishu_callback(challenge) | {"headers": {}}).json() == {"challenge": "c-1"}
    assert send(proxy, "feishu", feishu_callback(challenge, "other")).status_code == 401


def test_feishus_sdk_agrees_on_the_callback_the_answer_and_the_requests(proxy, chat, held):
    approval = held()
    press = feishu_press("alice", buttons(card(chat, "feishu", approval))["Approve"])
    answer = send(proxy, "feishu", press).json()
    card(chat, "feishu", approval, "Approved by alice")
    given = json.dumps([ENV["ENCRYPT"], press, answer, chat.feishu_requests])
    done = subprocess.run([sys.executable, "-P", LARK], input=given, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_card_counts_votes_by_the_rules_of_the_moment(proxy, chat, held):
    approval, rules = held(needed=2), RULES.replace("$CHAT", chat.url)
    api(proxy, f"{approval}/approve")
    card(chat, "slack", approval, "Approved by alice (1 of 2)")
    try:
        assert proxy.edit_rules(rules.replace("    alice:", "    carol:"))
        eventually(lambda: "alice" not in json.dumps(card(chat, "slack", approval)))
    finally:
        assert proxy.edit_rules(rules)
