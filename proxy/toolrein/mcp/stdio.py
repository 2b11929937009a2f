"""`mcp run`: one client on this process's stdin and stdout.

Threads do the reading and writing, since stdin and stdout may be files, which a loop cannot watch.
"""

import asyncio
import os
import secrets
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress

from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.errors import ProxyError
from toolrein.core.identity import Identity
from toolrein.enforcement.sessions import check_still_admitted
from toolrein.gateway.services import Services
from toolrein.mcp.door import Door
from toolrein.mcp.headers import MirroredHeaders
from toolrein.mcp.messages import MAX_MESSAGE_BYTES, Message, failure, is_request, read_message
from toolrein.mcp.session import GRACE_SECONDS, Session

_writer = ThreadPoolExecutor(1)  # which keeps the order, and is waited for at exit


async def serve_stdio(services: Services, server: str, identity: Identity) -> None:
    """Return when stdin ends. Then, or if it is cancelled, open requests get a while to finish."""
    session, first_policy = Session(services, Door(services), server, MirroredHeaders()), services.policy
    lines: asyncio.Queue[bytes] = asyncio.Queue(1)

    async def tend() -> None:
        while True:
            await asyncio.sleep(1)
            session.tend()

    async def take(message: Message) -> None:
        if not is_request(message):
            await session.pass_on(message)
            return
        check_still_admitted(identity, first_policy, services.policy)
        task = session.start(replace(identity, request_id="req_" + secrets.token_hex(12)), message, _emit)
        task.add_done_callback(lambda _: task.cancelled() or _writer.submit(_write, task.result()))
        if message["method"] == "initialize":  # a script may send the rest without waiting for the response
            await asyncio.wait([task], timeout=GRACE_SECONDS)

    threading.Thread(target=_read, args=[lines, asyncio.get_running_loop()], daemon=True).start()
    tending = asyncio.create_task(tend())
    session.listen(identity, _emit)
    try:
        while line := await lines.get():
            message: Message = {}
            try:
                if line.strip():
                    await take(message := read_message(line))
            except ProxyError as error:
                await _emit(failure(message.get("id"), error))
    finally:
        services.waiter.close()
        if calls := session.running.keys() - session.streams:
            await asyncio.wait(calls, timeout=GRACE_SECONDS)
        tending.cancel()
        await session.close()


async def _emit(message: Message) -> None:
    await asyncio.wrap_future(_writer.submit(_write, message))


def _write(message: Message | None) -> None:
    with suppress(OSError), open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
        stdout.write(jsonio.dumps(message) + b"\n")


def _read(lines: asyncio.Queue[bytes], loop: asyncio.AbstractEventLoop) -> None:
    # Python could not exit while a thread holds the lock of `sys.stdin`.
    with suppress(RuntimeError, CancelledError), os.fdopen(os.dup(sys.stdin.fileno()), "rb") as stdin:
        line = b"\n"
        while line:
            line = rest = stdin.readline(MAX_MESSAGE_BYTES + 1)
            while len(rest) > MAX_MESSAGE_BYTES and not rest.endswith(b"\n"):
                rest = stdin.readline(MAX_MESSAGE_BYTES + 1)
            asyncio.run_coroutine_threadsafe(lines.put(line), loop).result()
