"""A Chat Completions server that follows one script for each conversation, and takes its time."""

import asyncio
import json
import random
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from aiohttp import web

from toolrein.demo.model import choice_for
from toolrein.demo.traffic.jobs import Job, Outage, Step


class ScriptedProvider:
    def __init__(self, pace: float) -> None:
        self._pace = pace
        self._scripts: dict[str, tuple[Job, Iterator[Step]]] = {}

    @contextmanager
    def following(self, job: Job) -> Iterator[str]:
        """Yields the name that a request gives as `metadata.script`."""
        name = secrets.token_hex(6)
        self._scripts[name] = job, iter(job.steps)
        try:
            yield name
        finally:
            del self._scripts[name]

    async def complete(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        script = self._scripts.get(body["metadata"]["script"])
        if script is None:  # its agent has left
            return _error(410)
        job, steps = script
        step = next(steps, "That is all.")
        await self._think(0.4)
        if isinstance(step, Outage):
            return _error(step.status)
        reply = {"id": f"chatcmpl-{secrets.token_hex(6)}", "model": body["model"]}
        choice, usage = choice_for(step), _usage(job, len(body["messages"]))
        if body.get("stream"):
            return await self._stream(request, reply, choice, usage)
        await self._think(1)
        return web.json_response(reply | {"object": "chat.completion", "choices": [choice], "usage": usage})

    async def _stream(
        self, request: web.Request, reply: dict[str, Any], choice: dict[str, Any], usage: dict[str, Any]
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})

        async def send(**fields: Any) -> None:
            chunk = reply | {"object": "chat.completion.chunk"} | fields
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())

        for index, call in enumerate(choice["message"].get("tool_calls", [])):
            call["index"] = index
        with suppress(ConnectionError):
            await response.prepare(request)
            await send(choices=[{"index": 0, "delta": choice["message"]}])
            await self._think(1)
            await send(choices=[{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
            await send(choices=[], usage=usage)
            await response.write(b"data: [DONE]\n\n")
        return response

    async def _think(self, seconds: float) -> None:
        await asyncio.sleep(self._pace * seconds * random.lognormvariate(0, 0.5))


def _error(status: int) -> web.Response:
    return web.json_response(
        {"error": {"message": "A scripted outage.", "type": "server_error"}}, status=status
    )


def _usage(job: Job, messages: int) -> dict[str, Any]:
    prompt, completion = job.prompt_tokens + 80 * messages, random.randint(20, 200)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": job.prompt_tokens if messages > 1 else 0},
    }
