"""What one client has open with one server, whichever transport the client uses."""

import asyncio

from toolrein.core import jsonio
from toolrein.core.errors import ProxyError, StoreDown
from toolrein.core.identity import Identity
from toolrein.core.log import log, log_bug
from toolrein.gateway.services import Services
from toolrein.mcp.door import Door
from toolrein.mcp.headers import MirroredHeaders
from toolrein.mcp.link import Link
from toolrein.mcp.messages import CANCELLED, Emit, Message, failure, is_id, params_of

_MAX_WAITING_BYTES = 2**20  # of messages for a client that is not listening


class Session:
    def __init__(
        self, services: Services, door: Door, server: str, mirrored: MirroredHeaders, *, shared: bool = False
    ) -> None:
        """A `shared` one serves many clients of revision 2026-07-28, whose ids may be the same."""
        self.server = server
        self.link = Link(
            server, lambda: services.policy.rules.mcp.get(server), None if shared else self._keep, mirrored
        )
        self.listener: asyncio.Task[Message | None] | None = None
        self._door = door
        self._running: dict[asyncio.Task[Message | None], object] = {}
        self._waiting: asyncio.Queue[bytes] = asyncio.Queue()
        self._waiting_bytes = 0

    @property
    def running(self) -> list[asyncio.Task[Message | None]]:
        return list(self._running)

    def start(self, identity: Identity, request: Message, emit: Emit) -> asyncio.Task[Message | None]:
        """Take a request through the door. The task gives its response, unless it is cancelled."""
        task: asyncio.Task[Message | None] = asyncio.create_task(self._answer(identity, request, emit))
        self._running[task] = request["id"]
        task.add_done_callback(self._running.pop)
        return task

    async def pass_on(self, message: Message) -> None:
        """Take a notification or a response."""
        if message.get("method") != CANCELLED:
            await self.link.pass_on(message)
            return
        # The server knows the request by another id, and is told if the request has got that far.
        cancelled = params_of(message).get("requestId")
        for task, request_id in self._running.items():
            if is_id(cancelled) and request_id == cancelled:
                task.cancel()

    async def next_unprompted(self) -> bytes:
        """The server's next message that is about no request."""
        data = await self._waiting.get()
        self._waiting_bytes -= len(data)
        return data

    async def close(self) -> None:
        tasks = [*self._running, *filter(None, [self.listener])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.link.close()

    def _keep(self, message: Message) -> None:
        self._door.notice(self.server, message)
        if self._waiting_bytes < _MAX_WAITING_BYTES:
            self._waiting.put_nowait(data := jsonio.dumps(message))
            self._waiting_bytes += len(data)

    async def _answer(self, identity: Identity, request: Message, emit: Emit) -> Message:
        try:
            return await self._door.handle(self.server, identity, request, self.link, emit)
        except Exception as error:
            return failure(request["id"], for_client(error))


def for_client(error: Exception) -> ProxyError:
    """What a client may be told of an error. The rest goes to the log."""
    if isinstance(error, StoreDown):
        log.error("%s", error)
        return StoreDown("toolrein's store is not available, so no tool can be called.")
    if isinstance(error, ProxyError):
        return error
    log_bug("serving an MCP request", error)
    return ProxyError("toolrein failed. Its log has the cause.")
