"""Takes a request to the worker that holds its session, since the system gives it to any of them."""

import socket
from contextlib import suppress
from typing import NamedTuple

import aiohttp
from yarl import URL

from toolrein.transport.downstream import Client

_FRAMING = ("content-length", "content-encoding", "transfer-encoding", "connection", "expect")


class Workers(NamedTuple):
    """Each worker has a loopback port for the others. The supervisor keeps it, so it outlasts a restart."""

    listener: socket.socket
    ports: tuple[int, ...]

    @property
    def prefix(self) -> str:
        """What begins the id of each session of this worker."""
        return f"{self.ports.index(self.listener.getsockname()[1])}-"

    def port_for(self, session_id: str) -> int | None:
        """The port of the worker that made this id, unless it is this one."""
        if session_id.startswith(self.prefix):
            return None
        return next((port for n, port in enumerate(self.ports) if session_id.startswith(f"{n}-")), None)


async def hand_over(client: Client, headers: list[tuple[str, str]], body: bytes, port: int) -> None:
    url = URL(f"http://127.0.0.1:{port}{client.raw_path}", encoded=True)
    headers = [header for header in headers if header[0] not in _FRAMING]
    async with (
        client.present(),
        aiohttp.request(
            client.method, url, headers=headers, data=body, timeout=aiohttp.ClientTimeout()
        ) as reply,
    ):
        client.our_headers.clear()
        await client.start(
            reply.status, [each for each in reply.raw_headers if each[0].decode() not in _FRAMING]
        )
        with suppress(aiohttp.ClientError):  # that worker has died, and the stream ends with no response
            async for data in reply.content.iter_any():
                await client.write(data)
        await client.end()
