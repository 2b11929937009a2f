"""A running `serve`, between a client and a loopback upstream that answers with a recording."""

import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import aiohttp
from aiohttp import web
from yarl import URL

from benchmarks.recordings.exchanges import Answer, Exchange
from benchmarks.recordings.replies import parsed
from benchmarks.targets import Launch, free_port, started
from toolrein.transport.providers import PROVIDERS


class Replayed(NamedTuple):
    answer: Answer
    forwarded: list[Any]  # the bodies that the upstream got


def _rules(root: str, with_azure: bool, refuse: bool) -> dict[str, Any]:
    """Groq's path is also Azure's, so no proxy can serve them both."""
    upstreams = {
        name: {
            "provider": name,
            "models": ["*"],
            "url": root + "/v1" * provider.url_is_v1,
            "api_key_env": "REPLAY_KEY",
            "retries": 0,
        }
        for name, provider in PROVIDERS.items()
        if with_azure or name != "azure"
    }
    # A ban would hide the tools and turn some requests away. A condition is met only in the reply.
    refusal = {"rules": [{"when": "tool != ''", "then": "deny"}]} if refuse else {}
    return {
        "upstreams": upstreams,
        "defaults": {"max_risk": "critical", "unlisted": "low", "on_deny": "message"},
        "tools": {"*": {"requires_approval": False, **refusal}},
    }


def _key_headers(exchange: Exchange) -> dict[str, str]:
    """Recordings keep no headers, and on shared routes these tell the providers apart."""
    if "anthropic" in exchange.host or exchange.route.startswith("/v1/messages"):
        return {"x-api-key": "key", "anthropic-version": "2023-06-01"}
    if exchange.host.startswith(("generativelanguage", "google")) and exchange.dialect != "chat":
        return {"x-goog-api-key": "key"}
    return {"authorization": "Bearer key"}


class Replayer:
    """Replays one exchange at a time."""

    def __init__(self, http: aiohttp.ClientSession) -> None:
        self.proxy_url = ""
        self._http = http
        self._sessions = count()
        self._recorded = Answer(500, "", b"")
        self._forwarded: list[Any] = []

    async def answer(self, request: web.BaseRequest) -> web.Response:
        self._forwarded.append(parsed(await request.content.read() or b"null"))
        status, content_type, body = self._recorded
        return web.Response(status=status, body=body, headers={"content-type": content_type})

    async def replay(self, exchange: Exchange, path: str) -> Replayed:
        self._recorded, self._forwarded = exchange.answer, []
        headers = _key_headers(exchange) | {
            "x-toolrein-session": f"replay-{next(self._sessions)}",
        }
        url = URL(self.proxy_url + path, encoded=True)
        async with self._http.request(
            exchange.method, url, json=exchange.request, headers=headers
        ) as response:
            answer = Answer(response.status, response.headers.get("content-type", ""), await response.read())
        return Replayed(answer, self._forwarded)


@asynccontextmanager
async def replaying(*, with_azure: bool, refuse: bool) -> AsyncIterator[Replayer]:
    async with aiohttp.ClientSession() as http:
        replayer = Replayer(http)
        upstream = web.ServerRunner(web.Server(replayer.answer, access_log=None))
        await upstream.setup()
        await web.TCPSite(upstream, "127.0.0.1", 0).start()
        try:
            with TemporaryDirectory() as name:
                folder, port = Path(name), free_port()
                rules = folder / "rules.yaml"
                rules.write_text(
                    json.dumps(_rules(f"http://127.0.0.1:{upstream.addresses[0][1]}", with_azure, refuse))
                )
                flags = ["--rules", rules, "--store", folder / "replay.db", "--port", port, "--admin-port", 0]
                command = [Path(sys.executable).with_name("toolrein"), "serve", *flags]
                environment = {"REPLAY_KEY": "the-replay-upstream-key", "AWS_EC2_METADATA_DISABLED": "true"}
                with started(
                    Launch(list(map(str, command)), environment), port, folder / "serve.log"
                ) as server:
                    replayer.proxy_url = server.url
                    yield replayer
        finally:
            await upstream.cleanup()
