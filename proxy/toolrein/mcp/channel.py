"""What both transports to a server share: its ids are kept apart from clients', and its faults are contained."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from itertools import count
from typing import Any

from toolrein.core import jsonio
from toolrein.core.log import log
from toolrein.mcp.messages import (
    CANCELLED,
    LISTEN,
    METHOD_NOT_FOUND,
    PROGRESS,
    BadMessage,
    Emit,
    Message,
    ServerFailed,
    failure,
    meta_of,
    notification,
    params_of,
    read_message,
    with_params,
)
from toolrein.rules.mcp import McpServer

SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
_FLOOD_MESSAGES = 20_000  # besides responses, within _FLOOD_SECONDS
_FLOOD_SECONDS = 10
_FLOOD_BYTES_PER_MESSAGE = 8192  # a longer message counts as several
_PASS_ON_SECONDS = 10
_SHORTEST_SECRET = 8
_TIMEOUTS_OF_A_HUNG_SERVER = 2  # one may be a slow tool, and a restart would lose the server's state
_numbers = count(1)

Unprompted = Callable[[Message], None]  # takes what a server sends about no request


class Channel(ABC):
    """One run of a program, or one session at a URL. Once it has ended, it is replaced.

    A server never sees a client's id. Clients that share it may choose the same one, and a client that gave
    one id to two requests could get a tool's result as the response that the rules do not read.
    """

    def __init__(self, name: str, server: McpServer, unprompted: Unprompted | None) -> None:
        """`unprompted` is None if many clients share the channel."""
        self.name = name
        self.server = server
        self.has_ended = False
        self._why_shut = ""
        self._variables = server.variables()
        self._unprompted = unprompted
        self._open: dict[int, str] = {}  # the method of each request, by the id that the server knows
        self._tag = f"{next(_numbers)}:"  # on its requests' ids, so that no late answer reaches its successor
        self._tasks: set[asyncio.Task[object]] = set()
        self._junk = self._flood = self._timeouts = 0
        self._flood_since = 0.0

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def _exchange(self, request: Message, relay: Emit) -> Message:
        """Send a request, relay what comes about it, and return the response."""

    @abstractmethod
    async def _send(self, message: Message) -> None:
        """Send a message that gets no response."""

    @abstractmethod
    async def _shut(self) -> None: ...

    async def request(self, message: Message, emit: Emit) -> Message:
        ours, method, junk = next(_numbers), message["method"], self._junk
        outgoing = {**message, "id": ours}
        if not self._unprompted and "progressToken" in meta_of(message):
            outgoing = with_params(outgoing, _meta=meta_of(message) | {"progressToken": ours})
        patience = None if method in (LISTEN, "tasks/result") else self.server.timeout

        async def relay(received: Message) -> None:
            params = params_of(received)
            if received["method"] == CANCELLED and params.get("requestId") == ours:
                raise ServerFailed(self.name, "ended the subscription")
            if received["method"] == PROGRESS and not self._unprompted:
                params["progressToken"] = meta_of(message).get("progressToken")
            _restore_subscription(params, message)
            clock.reschedule(None)  # a slow client is not the server's silence
            await emit(received)
            clock.reschedule(patience and asyncio.get_running_loop().time() + patience)

        self._open[ours] = method
        try:
            async with asyncio.timeout(patience) as clock:
                response = await self._exchange(outgoing, relay)
        except TimeoutError:
            self._cancel(outgoing)
            self._timeouts += 1
            self.has_ended |= self._timeouts >= _TIMEOUTS_OF_A_HUNG_SERVER
            apart = ", apart from text that is not JSON-RPC" if self._junk > junk else ""
            raise ServerFailed(self.name, f"was silent for {patience:g} seconds{apart}") from None
        except BaseException as error:
            if not isinstance(error, ServerFailed):
                self._cancel(outgoing)
            raise
        finally:
            del self._open[ours]
        if (outcome := response.get("result", response.get("error"))) is None:
            raise ServerFailed(self.name, "sent a response that is not valid JSON-RPC")
        _restore_subscription(outcome, message)
        return {**response, "id": message["id"]}

    async def pass_on(self, message: Message) -> None:
        """Send a client's notification, or its response to the server's request. Neither can be told of a failure."""
        try:
            if "method" not in message:
                if not (tagged := str(message.get("id"))).startswith(self._tag):
                    return
                message = {**message, "id": jsonio.loads(tagged.removeprefix(self._tag))}
            async with asyncio.timeout(_PASS_ON_SECONDS):
                await self._send(message)
        except (ServerFailed, TimeoutError, jsonio.BadJson) as error:
            log.warning("A message did not reach the MCP server `%s`. %s", self.name, error)

    async def close(self, problem: str, grace: float = 0) -> None:
        """End the server. What is still open after `grace` seconds fails with `problem`."""
        self.has_ended, deadline = True, time.monotonic() + grace
        while set(self._open.values()) - {LISTEN} and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        self._why_shut = problem
        await self._shut()
        for task in self._tasks:
            task.cancel()

    def _cancel(self, request: Message) -> None:
        if request["method"] != "initialize":
            self._spawn(self.pass_on(notification("cancelled", requestId=request["id"])))

    def _spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[object]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _without_secrets(self, data: bytes) -> bytes:
        for name, value in self._variables.items():
            for line in value.encode(errors="replace").splitlines():
                if len(line) >= _SHORTEST_SECRET:
                    data = data.replace(line, f"[REDACTED:{name}]".encode())
        return data

    async def _parse(self, data: bytes) -> Message | None:
        """One message from the server, or None if there is nothing in it for a client."""
        try:
            message = read_message(data)
        except BadMessage as error:
            # Many servers print a banner or a log line to stdout, and clients skip those.
            self._junk += 1
            if self._junk == 1:
                log.warning("The MCP server `%s` wrote text that is not JSON-RPC. %s", self.name, error)
            if error.request_id in self._open and b'"method"' not in data:
                return {"id": error.request_id}  # no better response will come
            await self._count(data)
            return None
        self._timeouts = 0
        if "method" in message or message.get("id") not in self._open:
            await self._count(data)
        if "method" in message and "id" in message:
            if not self._unprompted:
                refusal = BadMessage("This client takes no requests.", METHOD_NOT_FOUND)
                self._spawn(self.pass_on(failure(self._tag + jsonio.dump_text(message["id"]), refusal)))
                return None
            message["id"] = self._tag + jsonio.dump_text(message["id"])
        elif message.get("method") == CANCELLED and LISTEN not in self._open.values():
            params_of(message)["requestId"] = self._tag + jsonio.dump_text(
                params_of(message).get("requestId")
            )
        return message

    async def _count(self, data: bytes) -> None:
        if (now := time.monotonic()) - self._flood_since > _FLOOD_SECONDS:
            self._flood, self._flood_since = 0, now
        self._flood += 1 + len(data) // _FLOOD_BYTES_PER_MESSAGE
        if self._flood > _FLOOD_MESSAGES:
            raise ServerFailed(self.name, "sent a flood of messages, and was cut off")
        await asyncio.sleep(0)  # a burst must not keep other work off the loop


def _restore_subscription(fields: Message, request: Message) -> None:
    if isinstance(meta := fields.get("_meta"), dict) and SUBSCRIPTION_KEY in meta:
        meta[SUBSCRIPTION_KEY] = request["id"]
