"""A Slack app: posting and updating cards, and reading presses from callbacks or Socket Mode."""

import asyncio
import hmac
import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from importlib.util import find_spec
from typing import Any

import aiohttp
from yarl import URL

from toolrein.approvals.notify.delivery import DeliveryError, exchange, new_session
from toolrein.approvals.notify.notices import Notice
from toolrein.approvals.notify.presses import Press, is_fresh
from toolrein.approvals.notify.services import read_variable, slack_message
from toolrein.core import jsonio
from toolrein.core.errors import SetupError
from toolrein.core.log import log
from toolrein.core.network import proxy_for
from toolrein.rules.approvals import Channel

_API_URL = "https://slack.com/api/"
_RECONNECT_SECONDS = 30
_RETRYABLE = ("ratelimited", "rate_limited", "internal_error", "service_unavailable", "request_timeout")
_HINTS = {
    "not_in_channel": "; invite the app to the channel",
    "channel_not_found": "; check the channel's id, and invite the app to it",
    "invalid_auth": "; check the token",
    "missing_scope": "; the app needs chat:write",
}


class SlackApp:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel.channel
        self._api = URL((channel.api_url or _API_URL).rstrip("/") + "/")
        self._bot_token = read_variable(channel, "bot_token_env")
        self._secret = channel.signing_secret_env and read_variable(channel, "signing_secret_env")
        self._app_token = channel.app_token_env and read_variable(channel, "app_token_env")
        if self._app_token and not find_spec("slack_sdk"):
            raise SetupError(
                f"{channel.at('app_token_env')}: Socket Mode needs slack_sdk: pip install 'toolrein[slack]'."
            )

    async def post(self, http: aiohttp.ClientSession, notice: Notice, unique: str) -> str:
        posted = await self._call(http, "chat.postMessage", channel=self._channel, **slack_message(notice))
        return f"{posted.get('channel')} {posted.get('ts')}"  # an update needs the id, even if we gave a name

    async def update(self, http: aiohttp.ClientSession, message_id: str, notice: Notice) -> None:
        channel, ts = message_id.split(" ")
        message = slack_message(notice)
        await self._call(
            http, "chat.update", channel=channel, ts=ts, text=message["text"], blocks=message["blocks"]
        )

    async def tell(self, press: Press, text: str) -> None:
        """Answer a press with a message that only the presser sees."""
        blocks = [{"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}]
        message: dict[str, Any] = {"text": "toolrein: nothing was decided", "blocks": blocks}
        try:
            async with new_session() as http:
                await self._call(http, "chat.postEphemeral", channel=press.chat, user=press.user, **message)
        except DeliveryError as error:
            log.warning("The answer to a press did not reach Slack: %s.", error)

    def has_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        stamp = headers.get("x-slack-request-timestamp", "")
        if not self._secret or not re.fullmatch(r"[0-9]{1,12}", stamp) or not is_fresh(int(stamp)):
            return False
        expected = hmac.new(self._secret.encode(), f"v0:{stamp}:".encode() + body, "sha256").hexdigest()
        return hmac.compare_digest(f"v0={expected}".encode(), headers.get("x-slack-signature", "").encode())

    async def listen(self, decide: Callable[[Press], Awaitable[str | None]]) -> None:
        """Take presses by Socket Mode until cancelled. The SDK reconnects by itself."""
        from slack_sdk.socket_mode.aiohttp import SocketModeClient
        from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
        from slack_sdk.socket_mode.request import SocketModeRequest
        from slack_sdk.socket_mode.response import SocketModeResponse
        from slack_sdk.web.async_client import AsyncWebClient

        async def receive(client: AsyncBaseSocketModeClient, request: SocketModeRequest) -> None:
            await client.send_socket_mode_response(SocketModeResponse(request.envelope_id))
            if (press := read_press(request.payload)) and (refusal := await decide(press)):
                await self.tell(press, refusal)

        assert self._app_token
        address = await self._socket_address(self._app_token)
        web = AsyncWebClient(base_url=str(self._api))
        client = SocketModeClient(self._app_token, logging.getLogger("slack_sdk"), web)
        web.proxy = client.proxy = proxy_for(
            self._api.scheme, self._api.host or ""
        )  # the SDK ignores NO_PROXY
        client.wss_uri = address
        client.socket_mode_request_listeners.append(receive)
        try:
            await client.connect()  # type: ignore[no-untyped-call]
            await asyncio.Event().wait()
        finally:
            await client.close()  # type: ignore[no-untyped-call]

    async def _socket_address(self, app_token: str) -> str:
        """Left to the SDK, a wrong token would be tried, with a traceback, every five seconds."""
        while True:
            try:
                async with new_session() as http:
                    return str((await self._call(http, "apps.connections.open", app_token)).get("url"))
            except DeliveryError as error:
                log.warning("Slack's Socket Mode is not connected: %s. Trying again.", error)
                await asyncio.sleep(max(_RECONNECT_SECONDS, error.retry_after))

    async def _call(
        self, http: aiohttp.ClientSession, method: str, token: str = "", **fields: Any
    ) -> dict[str, Any]:
        headers = {"Authorization": f"Bearer {token or self._bot_token}"}
        reply = await exchange(http, self._api / method, jsonio.dumps(fields), headers)
        reply.check_status()
        if reply.fields.get("ok") is True:
            return reply.fields
        code = str(reply.fields.get("error", ""))
        if not re.fullmatch(r"[a-z_]{1,60}", code):
            raise DeliveryError("its answer had no result code; check `api_url`")
        why = f"it answered with error {code}{_HINTS.get(code, '')}"
        raise DeliveryError(why, code in _RETRYABLE, reply.retry_after)


def read_press(payload: Any) -> Press | None:
    """The press in an interaction's payload. None for any other interaction."""
    match payload:
        case {
            "type": "block_actions",
            "user": {"id": str(user)},
            "channel": {"id": str(chat)},
            "actions": [{"value": str(button), "action_ts": str(stamp)}],
        } if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", stamp):
            return Press("slack", f"{user} {stamp}", float(stamp), user, button, chat)
    return None
