"""Takes a request to the worker that holds its session, since the system gives it to any of them."""

import socket
from typing import NamedTuple

import aiohttp
from yarl import URL

from toolrein.core.errors import UpstreamFailed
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
    sending = aiohttp.request(client.method, url, headers=headers, data=body, timeout=aiohttp.ClientTimeout())
    try:
        async with client.present(), sending as reply:
            client.our_headers.clear()
            relayed = [each for each in reply.raw_headers if each[0].decode() not in _FRAMING]
            await client.start(reply.status, relayed)
            async for data in reply.content.iter_any():
                await client.write(data)
            await client.end()
    except aiohttp.ClientError:
        raise UpstreamFailed("The worker of toolrein that held this session has ended.") from None
