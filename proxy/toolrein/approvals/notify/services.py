"""Each service's address, secret, message format, signature and error codes.

Addresses and secrets come from the environment, and no error message quotes either.
"""

import base64
import hmac
import html
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from yarl import URL

from toolrein.approvals.notify.delivery import DeliveryError, Reply
from toolrein.approvals.notify.notices import Notice, full_width, iso_seconds
from toolrein.core import jsonio
from toolrein.core.errors import SetupError
from toolrein.rules.approvals import Channel

_SECRET_PREFIX = "whsec_"
_MARKDOWN = re.compile(r"[*`~|]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(|\\(?=\W)")
_SHORTEST_KEY = 24  # bytes, as Standard Webhooks asks


@dataclass(frozen=True)
class Endpoint:
    url: URL = field(repr=False)
    key: bytes | None = field(repr=False)


def signing_secret(signing_key: bytes) -> str:
    """What a receiver verifies with, if its channel has no `secret_env`."""
    return _SECRET_PREFIX + base64.b64encode(_default_key(signing_key)).decode()


def find_endpoint(channel: Channel, signing_key: bytes) -> Endpoint:
    url = _url(channel)
    if channel.secret_env is None:
        return Endpoint(url, _default_key(signing_key) if channel.kind == "webhook" else None)
    if channel.kind == "slack":
        raise SetupError(f"{channel.at('secret_env')}: Slack's webhooks are not signed. Remove `secret_env`.")
    secret = read_variable(channel, "secret_env")
    return Endpoint(url, _webhook_key(channel, secret) if channel.kind == "webhook" else os.fsencode(secret))


def _default_key(signing_key: bytes) -> bytes:
    # Receivers hold this, so it must not lead back to the store's key.
    return hmac.digest(signing_key, b"toolrein webhook", "sha256")


def _url(channel: Channel) -> URL:
    text = read_variable(channel, "url_env")
    try:
        url = URL(text)
        if (
            url.scheme in ("http", "https")
            and url.host
            and url.port
            and text.isprintable()
            and " " not in text
        ):
            return url
    except ValueError:
        pass
    raise _unusable(channel, "url_env", "does not hold an http:// or https:// URL")


def _webhook_key(channel: Channel, secret: str) -> bytes:
    encoded = secret.removeprefix(_SECRET_PREFIX)
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY:
        raise _unusable(
            channel,
            "secret_env",
            f"does not hold {_SHORTEST_KEY} or more bytes in base64. "
            f'Make a secret with: echo "{_SECRET_PREFIX}$(openssl rand -base64 32)"',
        )
    return key


def read_variable(channel: Channel, setting: str) -> str:
    if value := os.environ.get(getattr(channel, setting), "").strip():
        return value
    raise _unusable(channel, setting, "is not set")


def _unusable(channel: Channel, setting: str, fault: str) -> SetupError:
    what = "URL" if setting == "url_env" else "secret"
    return SetupError(
        f"{channel.at(setting)}: the {channel.kind} channel takes its {what} from "
        f"{getattr(channel, setting)}, which {fault}."
    )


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
    throttled_text: re.Pattern[str] | None = None  # for a code that has other meanings too

    def check(self, reply: Reply) -> None:
        """Raise DeliveryError unless the message was taken. Throttling may come with any HTTP status."""
        try:
            code = int(next(reply.fields[name] for name in self.code_fields if name in reply.fields))
        except (ValueError, TypeError, OverflowError, StopIteration):
            code = None
        if not code or reply.status not in (200, 400):
            reply.check_status()
        if code is None and self.code_fields:
            raise DeliveryError("its answer had no result code; check the URL")
        if code:
            is_throttled = self.throttled_text and self.throttled_text.search(str(reply.fields.get("msg")))
            hint = f"; {self.hints[code]}" if code in self.hints else ""
            is_retryable = code in self.retryable_codes or bool(is_throttled)
            raise DeliveryError(f"it answered with error {code}{hint}", is_retryable, reply.retry_after)


def _webhook(message: QueuedNotice, now: float) -> SignedPost:
    notice, key = message.notice, message.endpoint.key
    assert key is not None
    data = {**notice.facts, "url": notice.link, "text": notice.as_text()}
    body = jsonio.dumps({"type": notice.event, "timestamp": iso_seconds(message.time), "data": data})
    stamp = str(int(now))
    signature = _sign(key, f"{message.id}.{stamp}.".encode() + body)
    headers = {"webhook-id": message.id, "webhook-timestamp": stamp, "webhook-signature": f"v1,{signature}"}
    return SignedPost(message.endpoint.url, body, headers)


def slack_message(notice: Notice) -> dict[str, Any]:
    # A link, not a button: Slack reports a button's click to the app, and a bare webhook has none.
    link = f"<{html.escape(notice.link, quote=False)}|{notice.link_label}>"
    buttons = [
        {
            "type": "button",
            "action_id": label.lower(),
            "text": _plain(label),
            "style": "danger" if label == "Reject" else "primary",
            "value": value,
        }
        for label, value in notice.buttons
    ]
    blocks = [
        {"type": "header", "text": _plain(notice.title)},
        *({"type": "section", "text": _plain(text) | {"emoji": False}} for text in notice.paragraphs),
        *([{"type": "actions", "elements": buttons}] if buttons else []),
        {"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}},
    ]
    return {"text": notice.title, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _slack(message: QueuedNotice, now: float) -> SignedPost:
    return SignedPost(message.endpoint.url, jsonio.dumps(slack_message(message.notice)))


def _dingtalk(message: QueuedNotice, now: float) -> SignedPost:
    url, key = message.endpoint.url, message.endpoint.key
    if key:
        stamp = int(now * 1000)
        url = url.update_query(timestamp=stamp, sign=_sign(key, b"%d\n%b" % (stamp, key)))
    notice = message.notice
    if notice.event != "approval.held":
        body = {"msgtype": "text", "text": {"content": notice.as_text()}, "at": {"isAtAll": False}}
        return SignedPost(url, jsonio.dumps(body))
    # DingTalk's cards are Markdown throughout, and its clients differ on escapes, so its signs are replaced.
    lines = [_MARKDOWN.sub(full_width, line) for text in notice.paragraphs for line in text.split("\n")]
    card = {
        "title": notice.title,
        "text": "\n\n".join([f"### {notice.title}", *lines]),
        "btnOrientation": "1",
        "btns": [
            {"title": label, "actionURL": f"{notice.link}?confirm={label.lower()}"}
            for label in ("Approve", "Reject")
        ],
    }
    return SignedPost(url, jsonio.dumps({"msgtype": "actionCard", "actionCard": card}))


def feishu_card(notice: Notice) -> dict[str, Any]:
    def plain(text: str) -> dict[str, str]:
        return {"tag": "plain_text", "content": text}

    def button(label: str, style: str, **action: object) -> dict[str, object]:
        return {"tag": "button", "type": style, "text": plain(label), **action}

    buttons = [
        button(label, "danger" if label == "Reject" else "primary", value={"button": value})
        for label, value in notice.buttons
    ]
    buttons.append(button(notice.link_label, "default" if buttons else "primary", url=notice.link))
    colour = {"approval.approved": "green", "approval.closed": "grey"}.get(notice.event, "orange")
    return {
        "header": {"template": colour, "title": plain(notice.title)},
        "elements": [
            *({"tag": "div", "text": plain(text)} for text in notice.paragraphs),
            {"tag": "action", "actions": buttons},
        ],
    }


def _feishu(message: QueuedNotice, now: float) -> SignedPost:
    body = {"msg_type": "interactive", "card": feishu_card(message.notice)}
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
        retryable_codes=(-1, 130101, 410100, 660026),
        hints={310000: "check the secret, the clock, and the robot's keywords and IP list"},
    ),
    "feishu": ChatService(
        _feishu,
        code_fields=("code", "StatusCode"),
        retryable_codes=(11232, 11233, 230020, 99991400),
        throttled_text=re.compile("too many request|frequency limit", re.IGNORECASE),  # as code 9499
        hints={
            19021: "check the secret and the clock",
            19024: "check the bot's keywords",
            230002: "add the bot to the chat",
        },
    ),
}
