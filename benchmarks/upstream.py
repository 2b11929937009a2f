"""A model and an MCP server that answer at once, and an OTLP sink: `python -m benchmarks.upstream PORT`."""

import asyncio
import json
import random
import sys
from collections import Counter, defaultdict
from typing import Any

import msgspec
from aiohttp import web
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import coding_turns
from benchmarks.workloads import (
    MCP_CONTENT,
    MCP_PATH,
    MODEL,
    OPENING_MESSAGES,
    PACED_MODEL,
    SLOW_MODEL,
    STREAM_CHUNKS,
    mcp_tools,
    tool_call,
)

_PAUSE_SECONDS = {PACED_MODEL: 0.003, SLOW_MODEL: 1}
_USAGE = {"prompt_tokens": 3000, "completion_tokens": 40, "total_tokens": 3040}
_HEAD = {"id": "chatcmpl-bench", "created": 1, "model": MODEL}


def _event(delta: dict[str, str] | None, finish_reason: str | None = None, **rest: Any) -> bytes:
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    chunk = {**_HEAD, "object": "chat.completion.chunk", "choices": choices, **rest}
    return f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n".encode()


class Upstream:
    def __init__(self) -> None:
        self._rng = random.Random(0)
        self._opening = _event({"role": "assistant", "content": ""})
        self._words = [_event({"content": f" word{number}"}) for number in range(STREAM_CHUNKS)]
        self._closing = [_event({}, "stop"), _event(None, usage=_USAGE), b"data: [DONE]\n\n"]
        self._last_request = b"{}"
        self._exports: list[tuple[str, str, bytes]] = []

    async def complete(self, request: web.Request) -> web.StreamResponse:
        self._last_request = await request.read()
        asked = msgspec.json.decode(self._last_request)
        if not asked.get("stream"):
            # A long conversation's next request holds this call, so it must be known beforehand.
            length = len(asked["messages"])
            rng = random.Random(length) if length > OPENING_MESSAGES else self._rng
            message = {"role": "assistant", "content": None, "tool_calls": [tool_call(rng)]}
            choices = [{"index": 0, "message": message, "finish_reason": "tool_calls"}]
            return web.json_response(
                {**_HEAD, "object": "chat.completion", "choices": choices, "usage": _USAGE}
            )
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        chunks = asked.get("max_tokens") or asked.get("max_completion_tokens")
        for event in [self._opening, *self._words[:chunks], *self._closing]:
            await response.write(event)
            if pause := _PAUSE_SECONDS.get(asked["model"]):
                await asyncio.sleep(pause)
        return response

    async def message(self, request: web.Request) -> web.StreamResponse:
        self._last_request = await request.read()
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for event in coding_turns.reply_to(msgspec.json.decode(self._last_request)):
            await response.write(event)
        return response

    async def mcp(self, request: web.Request) -> web.Response:
        self._last_request = await request.read()
        asked = msgspec.json.decode(self._last_request)
        result = {"tools": mcp_tools()} if asked["method"] == "tools/list" else {"content": MCP_CONTENT}
        return web.json_response(
            {"jsonrpc": "2.0", "id": asked["id"], "result": {"resultType": "complete", **result}}
        )

    async def models(self, _: web.Request) -> web.Response:
        """SMG routes only to models that the upstream lists."""
        listed = [{"id": model, "object": "model"} for model in (MODEL, *_PAUSE_SECONDS)]
        return web.json_response({"object": "list", "data": listed})

    async def collect(self, request: web.Request) -> web.Response:
        # Decoded in `exported`, so that the sink delays no reply while a run is timed.
        self._exports.append(
            (request.match_info["source"], request.match_info["signal"], await request.read())
        )
        return web.Response(content_type="application/x-protobuf")

    async def last(self, _: web.Request) -> web.Response:
        """The last request's tools and placeholders."""
        tools = msgspec.json.decode(self._last_request).get("tools", [])
        return web.json_response({"tools": len(tools), "masked": self._last_request.count(b"[[email:")})

    async def exported(self, _: web.Request) -> web.Response:
        """The spans and logs of each sender, since this was last asked."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for sender, signal, body in self._exports:
            if signal == "traces":
                for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                    counts[sender]["spans"] += sum(len(scope.spans) for scope in resource.scope_spans)
            else:
                for source in ExportLogsServiceRequest.FromString(body).resource_logs:
                    counts[sender]["logs"] += sum(len(scope.log_records) for scope in source.scope_logs)
        self._exports.clear()
        return web.json_response(counts)


if __name__ == "__main__":
    upstream = Upstream()
    app = web.Application(client_max_size=64 * 2**20)
    app.router.add_post("/v1/chat/completions", upstream.complete)
    app.router.add_post("/v1/messages", upstream.message)
    app.router.add_post(MCP_PATH, upstream.mcp)
    app.router.add_get("/v1/models", upstream.models)
    app.router.add_post("/sink/{source}/v1/{signal:traces|logs}", upstream.collect)
    app.router.add_get("/last", upstream.last)
    app.router.add_get("/exported", upstream.exported)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None, access_log=None)
