"""What both transports to a server share: matching what it sends to the requests that are open."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from toolrein.core.log import log
from toolrein.mcp.messages import (
    CANCELLED,
    LISTEN,
    METHOD_NOT_FOUND,
    BadMessage,
    Emit,
    Message,
    ServerFailed,
    failure,
    is_id,
    is_stateless,
    meta_of,
    notification,
    params_of,
    read_message,
    with_params,
)
from toolrein.rules.mcp import McpServer

FLOOD_MESSAGES = 20_000  # besides responses, within FLOOD_SECONDS
FLOOD_SECONDS = 10
_FLOOD_BYTES_PER_MESSAGE = 8192  # a longer message counts as several
_SHORTEST_SECRET = 8
_TIMEOUTS_OF_A_HUNG_SERVER = 2  # one may be a slow tool, and a restart would lose the server's state
_SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
_LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
_ids = count(1)  # never reused, so that a late response cannot answer a request of a restarted server


@dataclass(eq=False)
class OpenRequest:
    message: Message  # as the caller wrote it
    id: int = field(default_factory=lambda: next(_ids))  # as the server knows it
    inbox: asyncio.Queue[Message | ServerFailed] = field(default_factory=asyncio.Queue)
    reader: asyncio.Task[None] | None = None


class Channel(ABC):
    """One run of a program, or one session at a URL. Once it has ended, it is replaced."""

    def __init__(self, name: str, server: McpServer, unprompted: Callable[[Message], None] | None) -> None:
        """`unprompted` takes what belongs to no request. It is None if many clients share the channel."""
        self.name = name
        self.server = server
        self.has_ended = False
        self._variables = server.variables()
        self._unprompted = unprompted
        self._open: dict[int, OpenRequest] = {}
        self._asked: dict[int, Any] = {}  # the server's own id for each request that it has sent the client
        self._tasks: set[asyncio.Task[None]] = set()
        self._junk = 0
        self._timeouts = 0  # since its last message
        self._flood, self._flood_since = 0, 0.0

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def send(self, message: Message, request: OpenRequest | None = None) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    @property
    def is_busy(self) -> bool:
        return any(each.message["method"] != LISTEN for each in self._open.values())

    async def request(self, message: Message, emit: Emit) -> Message:
        if self.has_ended:
            raise ServerFailed(self.name, "has just ended", may_have_reached=False)
        request = OpenRequest(message)
        outgoing = {**message, "id": request.id}
        if not self._unprompted and "progressToken" in meta_of(message):
            outgoing = with_params(outgoing, _meta=meta_of(message) | {"progressToken": request.id})
        patience = None if message["method"] in (LISTEN, "tasks/result") else self.server.timeout
        self._open[request.id] = request
        junk_before = self._junk
        try:
            async with asyncio.timeout(patience):
                await self.send(outgoing, request)
                received = await request.inbox.get()
            while not isinstance(received, ServerFailed) and "method" in received:
                await emit(received)
                async with asyncio.timeout(patience):
                    received = await request.inbox.get()
        except TimeoutError:
            self._timeouts += 1
            self.has_ended |= self._timeouts >= _TIMEOUTS_OF_A_HUNG_SERVER
            junk = ", apart from text that is not JSON-RPC" if self._junk > junk_before else ""
            problem = f"was silent for {patience:g} seconds{junk}"
            raise ServerFailed(self.name, problem, code="upstream_timeout") from None
        finally:
            if self._open.pop(request.id, None):
                self._abandon(request)
        if isinstance(received, ServerFailed):
            raise received
        return received

    async def pass_on(self, message: Message) -> None:
        """Send a client's notification, or its response to the server's request."""
        if "method" not in message:
            if not is_id(message.get("id")) or message["id"] not in self._asked:
                return
            message = {**message, "id": self._asked.pop(message["id"])}
        with suppress(TimeoutError):
            async with asyncio.timeout(self.server.timeout):
                await self.send(message)

    def end(self, problem: str) -> None:
        """Fail what is open, and take no more."""
        self.has_ended = True
        for request in list(self._open.values()):
            self._finish(request, ServerFailed(self.name, problem))

    def _finish(self, request: OpenRequest, outcome: Message | ServerFailed) -> None:
        self._open.pop(request.id, None)
        request.inbox.put_nowait(outcome)

    def _abandon(self, request: OpenRequest) -> None:
        if request.reader:
            request.reader.cancel()
        is_told_by_hanging_up = request.reader and is_stateless(request.message)
        if not is_told_by_hanging_up and request.message["method"] != "initialize":
            self._spawn(self.pass_on(notification("cancelled", requestId=request.id)))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def run() -> None:
            try:
                await work
            except ServerFailed as error:
                log.warning("%s", error)

        task = asyncio.create_task(run())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: work.close())  # it may have been cancelled before it began
        return task

    def _without_secrets(self, data: bytes) -> bytes:
        for name, value in self._variables.items():
            if len(value) >= _SHORTEST_SECRET:
                data = data.replace(value.encode(errors="replace"), f"[REDACTED:{name}]".encode())
        return data

    async def _receive(self, data: bytes, about: OpenRequest | None = None) -> None:
        """Take one message from the server. `about` is the request on whose stream it came."""
        try:
            message = read_message(data)
        except BadMessage as error:
            # Many servers print a banner or a log line to stdout, and clients skip those.
            self._junk += 1
            if self._junk == 1:
                log.warning("The MCP server `%s` wrote text that is not JSON-RPC. %s", self.name, error)
            if b'"method"' not in data and (request := self._by_id(error.request_id)):
                self._finish(request, ServerFailed(self.name, "sent a response that is not valid JSON-RPC"))
        else:
            self._timeouts = 0
            if "method" in message:
                self._route(message, about)
            elif request := (about if message.get("id") is None else self._by_id(message["id"])):
                kind = "error" if message.get("result") is None else "result"
                message.pop("result" if kind == "error" else "error", None)
                _restore_subscription(message[kind], request)
                self._finish(request, {**message, "id": request.message["id"]})
                return
        if (now := time.monotonic()) - self._flood_since > FLOOD_SECONDS:
            self._flood, self._flood_since = 0, now
        self._flood += 1 + len(data) // _FLOOD_BYTES_PER_MESSAGE
        if self._flood > FLOOD_MESSAGES:
            raise ServerFailed(self.name, "sent a flood of messages, and was cut off")
        await asyncio.sleep(0)  # a burst must not keep other work off the loop

    def _by_id(self, value: object) -> OpenRequest | None:
        return self._open.get(value) if isinstance(value, int) else None

    def _route(self, message: Message, about: OpenRequest | None) -> None:
        method, params = message["method"], params_of(message)
        if "id" in message:
            if not self._unprompted:
                refusal = BadMessage("This client takes no requests.", METHOD_NOT_FOUND)
                self._spawn(self.send(failure(message["id"], refusal)))
                return
            self._asked[ours := next(_ids)] = message["id"]
            message["id"], about = ours, about or self._likely_cause()
        elif method == CANCELLED:
            theirs = params.get("requestId")
            if asked := next((key for key, value in self._asked.items() if value == theirs), None):
                del self._asked[asked]
                params["requestId"], about = asked, about or self._likely_cause()
            else:
                if (request := self._by_id(theirs)) and request.message["method"] == LISTEN:
                    self._finish(request, ServerFailed(self.name, "ended the subscription"))
                return
        elif method == "notifications/progress":
            token = params.get("progressToken")
            if self._unprompted:
                users = (r for r in self._open.values() if meta_of(r.message).get("progressToken") == token)
                about = about or next(users, None)
            elif about := self._by_id(token):
                params["progressToken"] = meta_of(about.message).get("progressToken")
        elif subscription := self._by_id(meta_of(message).get(_SUBSCRIPTION_KEY)):
            _restore_subscription(params, about := subscription)
        elif method == "notifications/message":
            about = about or self._likely_cause()
        if about:
            about.inbox.put_nowait(message)
        elif self._unprompted:
            self._unprompted(message)

    def _likely_cause(self) -> OpenRequest | None:
        """The request that a log line or a question is probably about, since stdio does not say."""
        calls = [r for r in self._open.values() if r.message["method"] not in (LISTEN, "tools/list")]
        if len(calls) == 1 and (self._unprompted or _LOG_LEVEL_KEY in meta_of(calls[0].message)):
            return calls[0]
        return calls[-1] if calls and self._unprompted else None  # among many clients, a guess could leak


def _restore_subscription(fields: Message, request: OpenRequest) -> None:
    if isinstance(meta := fields.get("_meta"), dict) and _SUBSCRIPTION_KEY in meta:
        meta[_SUBSCRIPTION_KEY] = request.message["id"]
