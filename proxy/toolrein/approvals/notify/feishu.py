"""A Feishu or Lark app: posting and updating cards, and reading presses from encrypted callbacks."""

import base64
import hashlib
import hmac
import re
import time
from collections.abc import Mapping
from typing import Any

import aiohttp
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7
from yarl import URL

from toolrein.approvals.notify.delivery import DeliveryError, Reply, exchange
from toolrein.approvals.notify.notices import Notice
from toolrein.approvals.notify.presses import Press
from toolrein.approvals.notify.services import SERVICES, feishu_card, read_variable
from toolrein.core import jsonio
from toolrein.rules.approvals import Channel

_API_URL = "https://open.feishu.cn/open-apis/"
_TOKEN_SECONDS = 1200  # Feishu hands out no token that has under 30 minutes left
_BAD_TOKEN = (99991661, 99991663)


class FeishuApp:
    def __init__(self, channel: Channel) -> None:
        self._chat = channel.channel
        self._api = URL(channel.api_url or _API_URL)
        self._credentials = {"app_id": channel.app_id, "app_secret": read_variable(channel, "app_secret_env")}
        self._encrypt_key = read_variable(channel, "encrypt_key_env").encode()
        self._token, self._token_ends = "", 0.0

    async def post(self, http: aiohttp.ClientSession, notice: Notice, unique: str) -> str:
        """Feishu drops a repeat of `unique`, so a retry makes no second card."""
        url = (self._api / "im/v1/messages").with_query(receive_id_type="chat_id")
        body = {"receive_id": self._chat, "msg_type": "interactive", "uuid": unique, **_content(notice)}
        match await self._call(http, "POST", url, body):
            case {"data": {"message_id": str(message_id)}}:
                return message_id
        raise DeliveryError("its answer had no message id; check `api_url`")

    async def update(self, http: aiohttp.ClientSession, message_id: str, notice: Notice) -> None:
        await self._call(http, "PATCH", self._api / "im/v1/messages" / message_id, _content(notice))

    def has_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        prefix = headers.get("x-lark-request-timestamp", "") + headers.get("x-lark-request-nonce", "")
        expected = hashlib.sha256(prefix.encode() + self._encrypt_key + body).hexdigest()
        return hmac.compare_digest(expected.encode(), headers.get("x-lark-signature", "").encode())

    def decrypt(self, body: bytes) -> Any:
        """A callback's content, or None if it was not encrypted with this app's key."""
        try:
            data = base64.b64decode(jsonio.loads(body)["encrypt"])
            key = hashlib.sha256(self._encrypt_key).digest()
            cipher = Cipher(algorithms.AES(key), modes.CBC(data[:16])).decryptor()
            padding = PKCS7(128).unpadder()
            return jsonio.loads(
                padding.update(cipher.update(data[16:]) + cipher.finalize()) + padding.finalize()
            )
        except (ValueError, TypeError, KeyError, RecursionError):
            return None

    async def _call(self, http: aiohttp.ClientSession, method: str, url: URL, body: object) -> dict[str, Any]:
        if time.monotonic() >= self._token_ends:
            issuer = self._api / "auth/v3/tenant_access_token/internal"
            issued = _checked(await exchange(http, issuer, jsonio.dumps(self._credentials), {}))
            self._token = issued.get("tenant_access_token", "")
            self._token_ends = time.monotonic() + _TOKEN_SECONDS
        reply = await exchange(
            http, url, jsonio.dumps(body), {"Authorization": f"Bearer {self._token}"}, method
        )
        if reply.fields.get("code") in _BAD_TOKEN:
            self._token_ends = 0
            raise DeliveryError("it refused the access token", True)
        return _checked(reply)


def _content(notice: Notice) -> dict[str, str]:
    # Only a card that is shared by all its readers can be updated.
    return {"content": jsonio.dump_text({"config": {"update_multi": True}, **feishu_card(notice)})}


def _checked(reply: Reply) -> dict[str, Any]:
    SERVICES["feishu"].check(reply)
    return reply.fields


def read_press(callback: Any) -> Press | None:
    """The press in a decrypted callback. None for any other event."""
    match callback:
        case {
            "header": {
                "event_type": "card.action.trigger",
                "event_id": str(event),
                "create_time": str(stamp),
            },
            "event": {"operator": {"open_id": str(user)}, "action": {"value": {"button": str(button)}}},
        } if re.fullmatch(r"[0-9]{10,19}", stamp):
            return Press("feishu", event, int(stamp[:10]), user, button)  # it is in milli- or microseconds
    return None
