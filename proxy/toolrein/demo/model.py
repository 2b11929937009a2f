"""A Chat Completions server on loopback that says what it is told to."""

import json
import secrets
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler


@dataclass(frozen=True)
class ScriptedCall:
    tool: str
    arguments: dict[str, Any] | str  # text is sent as it is


Reply = ScriptedCall | str


class ScriptedModel:
    def __init__(self) -> None:
        self._replies: deque[Reply] = deque()
        self.tools_shown: list[str] = []  # in the last request
        self.answers: dict[str, str] = {}  # what it was told of each call, by call id

    def script(self, replies: Iterable[Reply]) -> None:
        self._replies = deque(replies)

    async def complete(self, request: web.Request) -> web.Response:
        body = await request.json()
        self.tools_shown = [tool["function"]["name"] for tool in body.get("tools", [])]
        self.answers |= {
            message["tool_call_id"]: message["content"]
            for message in body["messages"]
            if message["role"] == "tool"
        }
        reply = self._replies.popleft() if self._replies else "That is all."
        return web.json_response(
            {
                "id": f"chatcmpl-{secrets.token_hex(6)}",
                "object": "chat.completion",
                "model": body["model"],
                "choices": [choice_for(reply)],
                "usage": {"prompt_tokens": 400, "completion_tokens": 30, "total_tokens": 430},
            }
        )


@asynccontextmanager
async def listening(complete: Handler) -> AsyncIterator[str]:
    """Yields the base URL."""
    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


def choice_for(reply: Reply) -> dict[str, Any]:
    if isinstance(reply, str):
        return {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": reply}}
    arguments = reply.arguments if isinstance(reply.arguments, str) else json.dumps(reply.arguments)
    function = {"name": reply.tool, "arguments": arguments}
    call = {"id": f"call_{secrets.token_hex(6)}", "type": "function", "function": function}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    return {"index": 0, "finish_reason": "tool_calls", "message": message}
