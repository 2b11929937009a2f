"""Each service's message format, signature and error codes."""

import base64
import hmac
import html
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from yarl import URL

from toolrein.approvals.notify.endpoints import Endpoint
from toolrein.approvals.notify.notices import Notice, iso_seconds
from toolrein.core import jsonio


class QueuedNotice(NamedTuple):
    id: str  # the same in every attempt
    time: float
    notice: Notice
    endpoint: Endpoint


class SignedPost(NamedTuple):
    url: URL
    body: bytes
    headers: Mapping[str, str] = {}


class ChatService(NamedTuple):
    post: Callable[[QueuedNotice, float], SignedPost]  # signs at the time given, since signatures go stale
    code_fields: tuple[str, ...] = ()  # where a 200 reply says whether it worked: 0 if so
    retryable_codes: tuple[int, ...] = ()  # busy or throttled
    hints: Mapping[int, str] = {}


def _webhook(message: QueuedNotice, now: float) -> SignedPost:
    notice, key = message.notice, message.endpoint.key
    assert key is not None
    data = {**notice.facts, "url": notice.link, "text": notice.as_text()}
    body = jsonio.dumps({"type": notice.event, "timestamp": iso_seconds(message.time), "data": data})
    stamp = str(int(now))
    signature = _sign(key, f"{message.id}.{stamp}.".encode() + body)
    headers = {"webhook-id": message.id, "webhook-timestamp": stamp, "webhook-signature": f"v1,{signature}"}
    return SignedPost(message.endpoint.url, body, headers)


def _slack(message: QueuedNotice, now: float) -> SignedPost:
    notice = message.notice
    # A link, not a button: Slack reports a button's click to the app, and a bare webhook has none.
    link = f"<{html.escape(notice.link, quote=False)}|{notice.link_label}>"
    blocks = [
        {"type": "header", "text": _plain(notice.title)},
        *({"type": "section", "text": _plain(text) | {"emoji": False}} for text in notice.paragraphs),
        {"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}},
    ]
    body = {"text": notice.title, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}
    return SignedPost(message.endpoint.url, jsonio.dumps(body))


def _dingtalk(message: QueuedNotice, now: float) -> SignedPost:
    url, key = message.endpoint.url, message.endpoint.key
    if key:
        stamp = int(now * 1000)
        url = url.update_query(timestamp=stamp, sign=_sign(key, b"%d\n%b" % (stamp, key)))
    # DingTalk's cards are Markdown throughout. Only a text message keeps arguments as text.
    body = {"msgtype": "text", "text": {"content": message.notice.as_text()}, "at": {"isAtAll": False}}
    return SignedPost(url, jsonio.dumps(body))


def _feishu(message: QueuedNotice, now: float) -> SignedPost:
    def plain(text: str) -> dict[str, str]:
        return {"tag": "plain_text", "content": text}

    notice = message.notice
    button = {"tag": "button", "type": "primary", "text": plain(notice.link_label), "url": notice.link}
    card = {
        "header": {"template": "orange", "title": plain(notice.title)},
        "elements": [
            *({"tag": "div", "text": plain(text)} for text in notice.paragraphs),
            {"tag": "action", "actions": [button]},
        ],
    }
    body = {"msg_type": "interactive", "card": card}
    if key := message.endpoint.key:
        # Feishu makes a key of the time and the secret, and signs nothing with it.
        body |= {"timestamp": str(int(now)), "sign": _sign(b"%d\n%b" % (int(now), key), b"")}
    return SignedPost(message.endpoint.url, jsonio.dumps(body))


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": text}


def _sign(key: bytes, data: bytes) -> str:
    return base64.b64encode(hmac.digest(key, data, "sha256")).decode()


SERVICES = {
    "webhook": ChatService(_webhook),
    "slack": ChatService(_slack),
    "dingtalk": ChatService(
        _dingtalk,
        code_fields=("errcode",),
        retryable_codes=(-1, 130101, 410100),
        hints={310000: "check the secret, the clock, and the robot's keywords and IP list"},
    ),
    "feishu": ChatService(
        _feishu,
        code_fields=("code", "StatusCode"),
        retryable_codes=(11232,),
        hints={19021: "check the secret and the clock", 19024: "check the bot's keywords"},
    ),
}
