import asyncio
import base64
import hashlib
import hmac
import json
import re
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from standardwebhooks import Webhook, WebhookVerificationError

from toolrein.approvals.notify import Notifier, check_channels, delivery, notifier, signing_secret
from toolrein.approvals.notify.notices import defang
from toolrein.core.approvals import Approval
from toolrein.core.charges import BudgetAlert
from toolrein.core.errors import SetupError
from toolrein.core.records import VerdictRecord
from toolrein.rules.loader import load_rules
from toolrein.store import open_store

KINDS = ["webhook", "slack", "dingtalk", "feishu"]
CHATS = KINDS[1:]
STORE_KEY = bytes(range(32))
SECRET = "whsec" + "_" + base64.b64encode(bytes(range(40, 72))).decode()
TOKEN = "in-the" + "-url"
LINK = "http://127.0.0.1:9/approvals/apr_0123456789ab"


def approval(shown=None, text="Mail the report", tool="send_email"):
    blank = dict.fromkeys(["request_id", "trace_id", "span_id", "session", "ref", "model", "call_id"], "x")
    record = VerdictRecord(
        **blank,
        **dict.fromkeys(["parent_span_id", "task", "detail"]),
        time=0,
        agent=tool,
        user=text,
        tool=tool,
        risk="high",
        arguments={},
        redacted=[],
        verdict="pending",
        reason="approval",
        rule="rules.yaml:3",
        shadow=False,
        cost_micro_usd=0,
        rules_version="v",
    )
    return Approval(
        id="apr_0123456789ab",
        created=0,
        expires=600,
        record=record,
        why=[text] * 5,
        request=text,
        arguments={"password": "never-shown"},
        shown=shown or {"to": "the board"},
        redact=[],
        free_text=False,
        needed=2,
        approver_lists=[],
    )


@pytest.fixture
def settings(tmp_path):
    def load(*channels, console=""):
        lines = ["approvals:", "  notify:", *(f"    - {{{each}}}" for each in channels), console]
        (tmp_path / "rules.yaml").write_text("\n".join(lines))
        return load_rules(tmp_path / "rules.yaml").rules.approvals

    return load


def lost(caplog):
    """The channel's kind, for each notification that the log reports as lost."""
    reports = re.findall(r"(A|\d+) notifications? did not reach the (\w+) channel", caplog.text)
    return [kind for count, kind in reports for _ in range(1 if count == "A" else int(count))]


@pytest.fixture
def rig(monkeypatch, caplog):
    """A notifier, and a loopback receiver at $A and $B. It plays `replies` at $A, then accepts."""
    monkeypatch.setattr(notifier, "RETRY_SECONDS", (0, 0))
    monkeypatch.setattr(notifier, "CLOSING_SECONDS", 30)
    monkeypatch.setattr(delivery, "SECONDS_APART", {})
    monkeypatch.setenv("SECRET", SECRET + "\r\n")

    @asynccontextmanager
    async def start(*replies):
        replies, got = list(replies), defaultdict(list)
        caplog.clear()
        arrived = defaultdict(asyncio.Event)

        async def receive(request):
            body, name = await request.read(), request.path[1:]
            got[name].append(
                SimpleNamespace(
                    body=body, json=json.loads(body), headers=request.headers, query=request.query
                )
            )
            arrived[name].set()
            reply = replies.pop(0) if replies and name == "A" else {"errcode": 0, "code": 0}
            if reply == "hang":
                await asyncio.Event().wait()
            if reply == "drop":
                request.transport.close()
            return reply if isinstance(reply, web.Response) else web.json_response(reply)

        async with RawTestServer(receive) as server:
            for name in "AB":
                monkeypatch.setenv(name, str(server.make_url(f"/{name}?access_token={TOKEN}")))
            sender = Notifier("http://127.0.0.1:9/", STORE_KEY)
            yield SimpleNamespace(sender=sender, got=got, arrived=arrived)
            await sender.close()

    return start


@pytest.fixture
def send(rig, settings, caplog):
    def run(kind, more="", *, what=None, replies=(), console=""):
        rules = settings(f"kind: {kind}, url_env: A, {more}", console=console)

        async def play():
            async with rig(*replies) as running:
                if isinstance(what, BudgetAlert):
                    running.sender.budget(rules, what, "mailer")
                else:
                    running.sender.held(rules, what or approval())
            return running

        done = asyncio.run(play())
        return SimpleNamespace(posts=done.got["A"], failed=lost(caplog), others=done.got["B"])

    return run


def strings(value):
    if isinstance(value, dict | list):
        return [s for each in (value.values() if isinstance(value, dict) else value) for s in strings(each)]
    return [value] if isinstance(value, str) else []


@pytest.mark.parametrize(
    ("more", "secret"), [("", signing_secret(STORE_KEY)), ("secret_env: SECRET", SECRET)]
)
def test_the_reference_library_verifies_a_webhook(send, more, secret):
    [post] = send("webhook", more).posts
    event = Webhook(secret).verify(post.body, dict(post.headers))
    assert (event["type"], event["data"]["url"]) == ("approval.held", LINK)
    assert event["data"]["arguments"] == {"to": "the board"}
    with pytest.raises(WebhookVerificationError):
        Webhook(signing_secret(b"another store")).verify(post.body, dict(post.headers))


def test_dingtalk_is_signed_in_the_query_in_milliseconds(send):
    [post] = send("dingtalk", "secret_env: SECRET").posts
    stamp = post.query["timestamp"]
    expected = hmac.new(SECRET.encode(), f"{stamp}\n{SECRET}".encode(), hashlib.sha256).digest()
    assert base64.b64decode(post.query["sign"]) == expected
    assert abs(int(stamp) / 1000 - time.time()) < 3600
    assert (post.query["access_token"], post.json["msgtype"]) == (TOKEN, "actionCard")


def test_feishu_is_signed_in_the_body_in_seconds(send):
    [post] = send("feishu", "secret_env: SECRET").posts
    stamp = post.json["timestamp"]
    assert (
        base64.b64decode(post.json["sign"]) == hmac.new(f"{stamp}\n{SECRET}".encode(), b"", "sha256").digest()
    )
    assert abs(int(stamp) - time.time()) < 3600


@pytest.mark.parametrize("kind", KINDS)
def test_a_card_has_the_link_and_only_what_approvers_may_see(send, kind):
    sent = send(kind)
    text = sent.posts[0].body.decode()
    assert all(part in text for part in (LINK, "send_email", "the board", "Mail the report"))
    assert "never-shown" not in text
    assert sent.failed == []


@pytest.mark.parametrize("kind", KINDS)
def test_without_details_only_the_link_is_sent(send, kind):
    [post] = send(kind, "details: false", console="  console_url: https://rein.example/").posts
    assert b"https://rein.example/approvals/apr_0123456789ab" in post.body
    assert not re.search(b"send_email|board|report|rules.yaml", post.body)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("spent", "title"), [(True, b"is spent"), (False, b"running low")])
def test_budgets_use_the_same_channels(send, kind, spent, title):
    [post] = send(kind, what=BudgetAlert("The limit of $5.00 a day.", "rules.yaml:9", spent)).posts
    assert all(part in post.body for part in (title, b"$5.00 a day", b"mailer"))


@pytest.mark.parametrize("kind", CHATS)
@pytest.mark.parametrize(
    ("hostile", "alive"),
    [
        ("<!channel> <at id=all></at>", "<!|<at"),
        ("@all", "@"),
        ("[pay](https://bad.example)", "https://|bad\\.example"),
        ("see 192.0.2.1/x mailto:a", "192\\.0\\.2\\.1|mailto:"),
        ("&lt;b&#62; [smile]", "&lt;|&#62;|\\[smile"),
        ("a\nRisk: low", "\nRisk: low"),
        ("a\u202e\u200b\u3164\ufe0f\U000e0041\ud800", "[\u202e\u200b\u3164\ufe0f\U000e0041\ud800]"),
    ],
)
def test_hostile_text_is_inert_in_every_field(send, kind, hostile, alive):
    [post] = send(kind, what=approval({hostile: [hostile]}, hostile, hostile)).posts
    assert not re.search(alive, " ".join(strings(post.json)))


def test_arguments_go_only_in_plain_text_elements(send):
    what = approval({"body": "*bold*"})
    blocks = send("slack", what=what).posts[0].json["blocks"]
    assert [(b["text"]["type"], b["text"]["emoji"]) for b in blocks if "*bold*" in str(b)] == [
        ("plain_text", False)
    ]
    elements = send("feishu", what=what).posts[0].json["card"]["elements"]
    assert [e["text"]["tag"] for e in elements if "*bold*" in str(e)] == ["plain_text"]


def test_hidden_characters_are_spelled_out_and_ordinary_text_is_kept():
    assert defang("a\u202eb\u3164", 99) == r"a\u202eb\u3164"
    assert defang("Pay $1.50 to R&D. 你好。谢谢", 99) == "Pay $1.50 to R&D. 你好。谢谢"


@pytest.mark.parametrize("kind", CHATS)
@pytest.mark.parametrize("char", ["😀", "\u202e", '"', "<"])
def test_a_huge_call_fits_and_says_what_is_left_out(send, kind, char):
    huge = char * 5000
    [post] = send(kind, what=approval({f"{n}{huge}": huge for n in range(50)}, huge, huge)).posts
    assert len(post.body) < 20_000
    assert LINK.encode() in post.body
    assert re.search(rb"and \d+ more", post.body)
    if kind == "slack":
        assert all(len(text.encode("utf-16-le")) <= 2 * 3000 for text in strings(post.json))


def test_a_retry_keeps_its_id(send):
    sent = send("webhook", replies=[web.Response(status=503), "drop"])
    assert (len(sent.posts), sent.failed) == (3, [])
    assert len({post.headers["webhook-id"] for post in sent.posts}) == 1


def test_retries_back_off_and_obey_retry_after(send, monkeypatch):
    waits, sleep = [], asyncio.sleep
    clock = SimpleNamespace(**vars(asyncio) | {"sleep": lambda seconds: waits.append(seconds) or sleep(0)})
    monkeypatch.setattr(notifier, "asyncio", clock)
    monkeypatch.setattr(notifier, "RETRY_SECONDS", (1, 5, 20))
    throttled = web.Response(status=429, headers={"Retry-After": "42"})
    send("slack", replies=[web.Response(status=500), throttled, web.Response(status=500)])
    assert waits == [1, 42, 20]


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("Thu, 01 Jan 1970 00:01:00 GMT", 50), ("9" * 400, 600), ("nan", 0), ("-1", 0), ("", 0), ("1.2.3", 0)],
)
def test_retry_after_is_read_within_reason(header, seconds):
    assert min(delivery.retry_after(header, 10), 600) == seconds


@pytest.mark.parametrize(
    ("kind", "reply", "attempts", "logged"),
    [
        ("dingtalk", {"errcode": 310000, "errmsg": TOKEN}, 1, "error 310000; check the secret"),
        ("dingtalk", {"errcode": 410100}, 3, "error 410100"),
        ("dingtalk", ["errcode"], 1, "no result code"),
        ("feishu", {"code": 19021}, 1, "error 19021"),
        ("feishu", {"code": 11232}, 3, "error 11232"),
        ("dingtalk", {"errcode": 660026}, 3, "error 660026"),
        ("feishu", {"code": 9499, "msg": "too many request"}, 3, "error 9499"),
        ("feishu", {"code": 9499, "msg": "Bad Request"}, 1, "error 9499"),
        ("feishu", {}, 1, "no result code"),
        ("slack", 404, 1, "HTTP 404"),
        ("slack", "drop", 3, "connection failed"),
        ("webhook", 307, 1, "HTTP 307"),
        ("webhook", 500, 3, "HTTP 500"),
    ],
)
def test_a_failure_is_logged_without_the_url(send, caplog, kind, reply, attempts, logged):
    replies = [
        web.Response(status=reply, headers={"Location": "/B"}) if isinstance(reply, int) else reply
        for _ in range(3)
    ]
    sent = send(kind, replies=replies)
    assert (len(sent.posts), sent.failed, sent.others) == (attempts, [kind], [])
    assert logged in caplog.text
    assert TOKEN not in caplog.text


def test_a_silent_receiver_is_tried_again(send, monkeypatch):
    monkeypatch.setattr(delivery, "TIMEOUT_SECONDS", 0.5)
    assert len(send("slack", replies=["hang"]).posts) >= 2


def test_a_dead_channel_delays_no_other_and_its_queue_is_bounded(rig, settings, monkeypatch, caplog):
    monkeypatch.setattr(notifier, "MOST_QUEUED", 2)
    monkeypatch.setattr(notifier, "CLOSING_SECONDS", 0)
    monkeypatch.setattr(delivery, "TIMEOUT_SECONDS", 3600)
    dead, live = settings("kind: slack, url_env: A"), settings("kind: feishu, url_env: B")

    async def play():
        async with rig("hang") as running:
            for _ in range(3):
                running.sender.held(dead, approval())
            assert lost(caplog) == ["slack"]
            await running.arrived["A"].wait()
            running.sender.held(live, approval())
            await running.arrived["B"].wait()
        running.sender.held(dead, approval())
        assert lost(caplog).count("slack") == 4

    asyncio.run(play())


@pytest.mark.parametrize(
    ("url", "secret", "fault"),
    [
        ("", SECRET, "URL from A, which is not set"),
        (TOKEN, SECRET, "does not hold an http"),
        (f"ftp://a.example/{TOKEN}", SECRET, "does not hold an http"),
        (f"https://a.example:{TOKEN}/", SECRET, "does not hold an http"),
        ("https://a.example", " ", "secret from SECRET, which is not set"),
        ("https://a.example", TOKEN, "bytes in base64"),
    ],
)
def test_a_bad_variable_is_named_by_line_and_never_quoted(settings, monkeypatch, url, secret, fault, caplog):
    monkeypatch.setenv("A", url)
    monkeypatch.setenv("SECRET", secret)
    rules = settings("kind: webhook, url_env: A, secret_env: SECRET")
    with pytest.raises(SetupError, match=rf"rules.yaml:3: .*{fault}") as caught:
        check_channels(rules)
    assert TOKEN not in str(caught.value)
    Notifier("http://127.0.0.1:9", STORE_KEY).held(rules, approval())
    assert lost(caplog) == ["webhook"]


def test_dingtalks_buttons_open_the_console_and_its_markdown_is_inert(send):
    card = send("dingtalk", what=approval({"a_b": "**x** _y_ `z` ![i](/j)"})).posts[0].json["actionCard"]
    assert card["btns"] == [
        {"title": "Approve", "actionURL": f"{LINK}?confirm=approve"},
        {"title": "Reject", "actionURL": f"{LINK}?confirm=reject"},
    ]
    assert 'a_b = "＊＊x＊＊ ＿y＿ ｀z｀ !［i]（/j)"' in card["text"]


def test_feishus_throttling_is_retried_when_it_comes_as_http_400(send):
    sent = send("feishu", replies=[web.json_response({"code": 9499, "msg": "too many request"}, status=400)])
    assert (len(sent.posts), sent.failed) == (2, [])


@pytest.mark.parametrize(("kind", "a_minute"), [("slack", 50), ("feishu", 100), ("dingtalk", 20)])
def test_processes_share_a_services_limit(tmp_path, monkeypatch, kind, a_minute):
    waits, now = [], time.time()

    async def sleep(seconds):
        waits.append(seconds)

    async def play(store):
        pacers = [delivery.Pacer(store), delivery.Pacer(store)]
        for n in range(a_minute + 1):
            await pacers[n % 2].wait(delivery.ChannelKey(kind, "A"))

    monkeypatch.setattr(delivery, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(delivery, "time", SimpleNamespace(time=lambda: now))
    with open_store(str(tmp_path / "store.db")) as store:
        asyncio.run(play(store))
    assert waits[0] == 0
    assert 59.9 < waits[-1] < 70


@pytest.mark.parametrize(
    ("channel", "fault"),
    [
        ("kind: dingtalk", "needs `url_env`"),
        ("kind: slack, url_env: A, channel: C1", "is for an app"),
        ("kind: slack, channel: C1, bot_token_env: A", "needs `signing_secret_env`"),
        ("kind: feishu, channel: oc_1, app_id: cli_1", "also needs `app_secret_env`, `encrypt_key_env`"),
        ("kind: slack, channel: C1, bot_token_env: A, app_token_env: B, app_id: x", "not for a slack app"),
    ],
)
def test_half_an_app_does_not_load(settings, channel, fault):
    with pytest.raises(SetupError, match=rf"rules.yaml:3.*{fault}"):
        settings(channel)
