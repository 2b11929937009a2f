"""The least that a proxy can do on toolrein's stack: parse, prune, re-encode.

`python -m benchmarks.relay PORT UPSTREAM_URL`
"""

import sys
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
import uvicorn
from msgspec import json

from benchmarks.workloads import KEPT_TOOLS, MCP_HEADERS, MCP_PATH

Message = dict[str, Any]


def _reencode_event(event: bytes) -> bytes:
    name, _, data = event.partition(b"data: ")
    return b"%bdata: %b\n\n" % (name, data if data == b"[DONE]" else json.encode(json.decode(data)))


class Relay:
    def __init__(self, upstream: str) -> None:
        self._upstream = upstream.removesuffix("/v1")
        self._session: aiohttp.ClientSession | None = None

    async def __call__(
        self,
        scope: Message,
        receive: Callable[[], Awaitable[Message]],
        send: Callable[[Message], Awaitable[None]],
    ) -> None:
        parts = [await receive()]
        while parts[-1].get("more_body"):
            parts.append(await receive())
        request = json.decode(b"".join(part["body"] for part in parts))
        if scope["path"] == "/v1/chat/completions":  # the coding preset hides no tool
            request["tools"] = [tool for tool in request["tools"] if tool["function"]["name"] in KEPT_TOOLS]

        self._session = self._session or aiohttp.ClientSession(headers={"content-type": "application/json"})
        url, mirrored = self._upstream + scope["path"], MCP_HEADERS if scope["path"] == MCP_PATH else None
        async with self._session.post(url, data=json.encode(request), headers=mirrored) as reply:
            headers = [(b"content-type", reply.content_type.encode())]
            await send({"type": "http.response.start", "status": reply.status, "headers": headers})
            if not request.get("stream"):
                await send(
                    {"type": "http.response.body", "body": json.encode(json.decode(await reply.read()))}
                )
                return
            rest = b""
            async for received in reply.content.iter_any():
                *events, rest = (rest + received).split(b"\n\n")
                body = b"".join(map(_reencode_event, events))
                await send({"type": "http.response.body", "body": body, "more_body": True})
            await send({"type": "http.response.body"})


if __name__ == "__main__":
    uvicorn.run(
        Relay(sys.argv[2]), host="127.0.0.1", port=int(sys.argv[1]), lifespan="off", log_level="error"
    )
