"""Slack's and Feishu's APIs on loopback, and the presses that they would send."""

import asyncio
import base64
import hashlib
import json
import os
import time
from itertools import count
from threading import Thread
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7
from slack_sdk.models.blocks import Block
from slack_sdk.signature import SignatureVerifier

ENV = {name: f"fake-{name.lower()}" for name in ("BOT", "SIGNING", "SOCKET", "APP_SECRET", "ENCRYPT")}
_numbers = count(1)


class ChatApps:
    """`cards` has each message as it stands. `faults` are replies to play first, by service."""

    def __init__(self):
        self.cards = {"slack": {}, "feishu": {}}
        self.faults = {"slack": [], "feishu": []}
        self.whispers, self.acks, self.sockets, self.feishu_requests = [], [], [], []

    def __enter__(self):
        app = web.Application()
        app.router.add_post("/slack/{method}", self._slack)
        app.router.add_get("/socket", self._socket)
        app.router.add_post("/open-apis/auth/v3/tenant_access_token/internal", self._feishu_token)
        app.router.add_post("/open-apis/im/v1/messages", self._feishu)
        app.router.add_patch("/open-apis/im/v1/messages/{id}", self._feishu)
        self._loop, self._server = asyncio.new_event_loop(), TestServer(app)
        self._thread = Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.run(self._server.start_server())
        self.url = str(self._server.make_url("")).rstrip("/")
        return self

    def __exit__(self, *_):
        self.run(self._server.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(30)

    async def _slack(self, request):
        method = request.match_info["method"]
        token = ENV["SOCKET" if method == "apps.connections.open" else "BOT"]
        if request.headers.get("authorization") != f"Bearer {token}":
            return web.json_response({"ok": False, "error": "invalid_auth"})
        if method == "apps.connections.open":
            return web.json_response({"ok": True, "url": f"{self.url}/socket".replace("http", "ws")})
        if self.faults["slack"]:
            return self.faults["slack"].pop(0)
        body = await request.json()
        for block in body["blocks"]:
            Block.parse(block).to_dict()  # the SDK checks fields and lengths
        ts = body.get("ts", f"1700000000.{next(_numbers):06}")
        if method == "chat.postEphemeral":
            self.whispers.append((body["user"], body["blocks"][0]["text"]["text"]))
        elif (method == "chat.update") != (ts in self.cards["slack"]):
            return web.json_response({"ok": False, "error": "message_not_found"})
        else:
            self.cards["slack"][ts] = body
        return web.json_response({"ok": True, "channel": body["channel"], "ts": ts})

    async def _socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self.sockets.append(socket)
        async for message in socket:
            self.acks.append(message.json()["envelope_id"])
        return socket

    async def _feishu_token(self, request):
        if await request.json() != {"app_id": "cli_1", "app_secret": ENV["APP_SECRET"]}:
            return web.json_response({"code": 10014, "msg": "app secret invalid"})
        return web.json_response({"code": 0, "tenant_access_token": "t-1", "expire": 7200})

    async def _feishu(self, request):
        if request.headers.get("authorization") != "Bearer t-1":
            return web.json_response({"code": 99991663}, status=400)
        if self.faults["feishu"]:
            return self.faults["feishu"].pop(0)
        body = await request.json()
        self.feishu_requests.append((request.method, request.path, dict(request.query), body))
        card, message_id = json.loads(body["content"]), request.match_info.get("id", f"om_{next(_numbers)}")
        is_update = request.method == "PATCH"
        if is_update and not self.cards["feishu"].get(message_id, {}).get("config", {}).get("update_multi"):
            return web.json_response({"code": 230001, "msg": "not a shared card"}, status=400)
        self.cards["feishu"][message_id] = card
        return web.json_response({"code": 0, "data": {"message_id": message_id}})


def buttons(card):
    """The value of each button that decides, by its label."""
    if "blocks" in card:
        found = [each for block in card["blocks"] for each in block.get("elements", ())]
        return {each["text"]["text"]: each["value"] for each in found}
    return {
        each["text"]["content"]: each["value"] for each in card["elements"][-1]["actions"] if "value" in each
    }


def slack_payload(user, value, age=0):
    action = {"type": "button", "action_id": "a", "value": value, "action_ts": f"{time.time() - age:.6f}"}
    return {"type": "block_actions", "user": {"id": user}, "channel": {"id": "C1"}, "actions": [action]}


def slack_press(user, value, age=0, secret=ENV["SIGNING"]):
    body, stamp = (
        urlencode({"payload": json.dumps(slack_payload(user, value, age))}),
        str(int(time.time() - age)),
    )
    signature = SignatureVerifier(secret).generate_signature(timestamp=stamp, body=body)
    return {"content": body, "headers": {"x-slack-request-timestamp": stamp, "x-slack-signature": signature}}


def feishu_callback(content, secret=ENV["ENCRYPT"]):
    iv, padding = os.urandom(16), PKCS7(128).padder()
    cipher = Cipher(algorithms.AES(hashlib.sha256(secret.encode()).digest()), modes.CBC(iv)).encryptor()
    data = (
        cipher.update(padding.update(json.dumps(content).encode()) + padding.finalize()) + cipher.finalize()
    )
    body, stamp = json.dumps({"encrypt": base64.b64encode(iv + data).decode()}), str(int(time.time()))
    signature = hashlib.sha256(f"{stamp}nonce{secret}{body}".encode()).hexdigest()
    headers = {
        "X-Lark-Request-Timestamp": stamp,
        "X-Lark-Request-Nonce": "nonce",
        "X-Lark-Signature": signature,
    }
    return {"content": body, "headers": headers}


def feishu_press(user, value, age=0, secret=ENV["ENCRYPT"]):
    header = {
        "event_id": f"event{next(_numbers)}",
        "event_type": "card.action.trigger",
        "create_time": str(int((time.time() - age) * 1e6)),
        "token": "verification",
    }
    event = {"operator": {"open_id": user}, "action": {"tag": "button", "value": value}}
    return feishu_callback({"schema": "2.0", "header": header, "event": event}, secret)
