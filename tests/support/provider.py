"""A scripted model provider on a loopback socket.

provider.script(reply(call("search", q="x")), reply(text="Done."))
...
assert provider.last.tools == ["search"]
"""

import asyncio
import json
import threading
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from aiohttp import web

from support import anthropic_messages, chat, converse, gemini, responses
from support.script import DROP, Call, Gate, Raw, Usage, call, raw, raw_json, reply, sse, text_of

__all__ = ["DROP", "Call", "Gate", "Provider", "Usage", "call", "raw", "raw_json", "reply", "sse"]

# By the end of the path.
DIALECTS = {
    chat.PATH: chat,
    "/responses": responses,
    "/responses/input_tokens": responses,
    "/v1/messages": anthropic_messages,
    "/v1/messages/count_tokens": anthropic_messages,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
    ":countTokens": gemini,
    "/converse": converse,
    "/converse-stream": converse,
    "/count-tokens": converse,
}
COUNTED_TOKENS = 42
COUNTS = {
    "/input_tokens": "input_tokens",
    "/count_tokens": "input_tokens",
    ":countTokens": "totalTokens",
    "/count-tokens": "inputTokens",
}


@dataclass
class Request:
    method: str
    path: str  # with its query
    headers: Mapping[str, str]
    body: bytes
    port: int  # the caller's, which tells connections apart
    time: float = field(default_factory=time.monotonic)
    cancelled: bool = False  # the caller hung up before the reply ended
    problem: str | None = None  # why it got a 400
    stored: list = field(default_factory=list)  # the items that it continues, which the provider holds

    @cached_property
    def json(self):
        return json.loads(self.body)

    def by_route(self, table):
        route = self.path.partition("?")[0]
        return next((value for ending, value in table.items() if route.endswith(ending)), None)

    @property
    def dialect(self):
        return self.by_route(DIALECTS)

    @property
    def seen(self):
        """The conversation as the model reads it, in pairs: user or model and text, call and name, result and text."""
        if self.dialect is responses:
            return list(responses.seen(self.stored + responses.items(self.json)))
        return list((_seen_in_chat if self.dialect is chat else self.dialect.seen)(self.json))

    @property
    def results(self):
        return [text for kind, text in self.seen if kind == "result"]

    @property
    def tools(self):
        return self.dialect.offered(self.json)


def _seen_in_chat(body):
    for message in body["messages"]:
        text = text_of(message.get("content"))
        if message["role"] == "tool":
            yield "result", text
        elif text:
            yield "model" if message["role"] == "assistant" else "user", text
        yield from (("call", each[each["type"]]["name"]) for each in message.get("tool_calls") or [])


def _with_fields(answer, fields):
    """Put them at the top of a Chat reply, or of each of its chunks."""
    opening = json.dumps(fields).encode()[:-1] + b", "
    parts = (each.replace(b"{", opening, 1) if isinstance(each, bytes) else each for each in answer.parts)
    return replace(answer, parts=tuple(parts))


class Provider:
    def __init__(self):
        self.reset()

    def reset(self):
        self.requests = []
        self._script = deque()
        self._fallback = reply(text="OK.")

    def script(self, *steps):
        """Queue a step for each coming request: a reply, raw bytes, or a function of the request."""
        self._script.extend(steps)

    def always(self, step):
        """What to say once the script has run out."""
        self._fallback = step

    @property
    def last(self):
        return self.requests[-1]

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *_):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=512).start()
        self.root = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.root}/v1"

    async def _handle(self, incoming):
        port = incoming.transport.get_extra_info("peername")[1]
        request = Request(incoming.method, incoming.raw_path, incoming.headers, await incoming.read(), port)
        self.requests.append(request)
        answer = self._answer(request)
        response = web.StreamResponse(status=answer.status, headers=answer.headers)
        try:
            for part in answer.parts:
                if part is DROP:
                    incoming.transport.close()
                    return response
                if isinstance(part, Gate):
                    while not part.is_set():  # noqa: ASYNC110 (it is set from another thread)
                        await asyncio.sleep(0.005)
                else:
                    await response.prepare(incoming)
                    await response.write(part)
        except ConnectionError:
            request.cancelled = True
        except asyncio.CancelledError:
            request.cancelled = True
            raise
        return response

    def _answer(self, request):
        dialect = request.dialect if request.method == "POST" else None
        if dialect and (problem := dialect.problem(request.json)):
            request.problem = problem
            return dialect.error(400, problem)
        if dialect is responses:
            request.stored = responses.stored(request.json)
        if key := request.by_route(COUNTS):
            return raw_json({key: COUNTED_TOKENS})
        step = self._script.popleft() if self._script else self._fallback
        if callable(step):
            step = step(request)
        if isinstance(step, Raw):
            return step
        if dialect is chat and step.extra:
            return _with_fields(chat.render(step, request.json), step.extra)
        if dialect is converse:
            return converse.render(step, request.json, streamed=request.path.endswith("-stream"))
        if dialect is gemini:
            return gemini.render(step, request.path)
        if dialect is None and request.path.endswith("/conversations"):
            return raw_json({"id": responses.new_conversation(), "object": "conversation", "created_at": 1})
        return dialect.render(step, request.json) if dialect else raw_json({"object": "list", "data": []})
