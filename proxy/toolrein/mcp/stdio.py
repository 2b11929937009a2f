"""`mcp run`: one client on this process's stdin and stdout."""

import asyncio
import os
import secrets
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress

from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.errors import ProxyError, TooLarge
from toolrein.core.identity import Identity
from toolrein.enforcement.sessions import check_still_admitted
from toolrein.gateway.services import Services
from toolrein.mcp.door import Door
from toolrein.mcp.headers import MirroredHeaders
from toolrein.mcp.messages import LISTEN, MAX_MESSAGE_BYTES, Message, failure, is_request, read_message
from toolrein.mcp.session import Session

_FINISH_SECONDS = 10  # for the requests that are open when the client leaves


class StdioClient:
    """Threads do the reading and writing, since stdin and stdout may be files, which a loop cannot watch."""

    def __init__(self, services: Services, server: str, identity: Identity) -> None:
        self._services = services
        self._identity = identity
        self._first_policy = services.policy
        self._session = Session(services, Door(services), server, MirroredHeaders())
        self._lines: asyncio.Queue[bytes] = asyncio.Queue(1)
        self._writer = ThreadPoolExecutor(1)
        self._tasks: set[asyncio.Task[None]] = set()
        self._streams: set[asyncio.Task[None]] = set()  # these never end by themselves

    async def serve(self) -> None:
        """Return when stdin ends. Then, or if it is cancelled, open requests get a while to finish."""
        threading.Thread(target=self._read, args=[asyncio.get_running_loop()], daemon=True).start()
        background = [asyncio.create_task(self._relay_unprompted()), asyncio.create_task(self._tend())]
        try:
            while line := await self._lines.get():
                if line.strip():
                    await self._take(line)
        finally:
            self._services.waiter.close()
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=_FINISH_SECONDS)
            for task in background:
                task.cancel()
            await self._session.close()

    async def _take(self, line: bytes) -> None:
        message: Message = {}
        try:
            if len(line) > MAX_MESSAGE_BYTES:
                raise TooLarge(f"The message is over {MAX_MESSAGE_BYTES >> 20} MiB.")
            message = read_message(line)
            if not is_request(message):
                await self._session.pass_on(message)
                return
            check_still_admitted(self._identity, self._first_policy, self._services.policy)
        except ProxyError as error:
            if not message or is_request(message):
                await self._emit(failure(message.get("id"), error))
            return
        identity = replace(self._identity, request_id="req_" + secrets.token_hex(12))
        answering = self._session.start(identity, message, self._emit)
        task = asyncio.create_task(self._respond(answering))
        if message["method"] == "initialize":  # a script may send the rest without waiting for the response
            await asyncio.wait([task], timeout=_FINISH_SECONDS)
        (self._streams if message["method"] == LISTEN else self._tasks).add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(self._streams.discard)

    async def _respond(self, answering: asyncio.Task[Message | None]) -> None:
        if response := await answering:
            await self._emit(response)

    async def _relay_unprompted(self) -> None:
        while True:
            await self._write(await self._session.next_unprompted())

    async def _tend(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._session.link.follow_rules()

    async def _emit(self, message: Message) -> None:
        await self._write(jsonio.dumps(message))

    async def _write(self, data: bytes) -> None:
        def write() -> None:
            with suppress(OSError), open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
                stdout.write(data + b"\n")

        await asyncio.get_running_loop().run_in_executor(self._writer, write)

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        # Python could not exit while a thread holds the lock of `sys.stdin`.
        with suppress(RuntimeError, CancelledError), os.fdopen(os.dup(sys.stdin.fileno()), "rb") as stdin:
            line = b"\n"
            while line:
                line = rest = stdin.readline(MAX_MESSAGE_BYTES + 1)
                while len(rest) > MAX_MESSAGE_BYTES and not rest.endswith(b"\n"):
                    rest = stdin.readline(MAX_MESSAGE_BYTES + 1)
                asyncio.run_coroutine_threadsafe(self._lines.put(line), loop).result()
