"""The control messages between the supervisor and a worker, over a socket pair that only they hold."""

import asyncio
import pickle
import socket
from dataclasses import dataclass

from prometheus_client import Metric

from toolrein.rules.loader import Sources
from toolrein.server.settings import Settings

_LENGTH_BYTES = 8


@dataclass(frozen=True)
class WorkerConfig:
    settings: Settings
    rules: Sources
    admin_url: str
    listener: int  # the inherited descriptor of the proxy port


@dataclass(frozen=True)
class MetricsRequest:
    number: int


@dataclass(frozen=True)
class MetricsSnapshot:
    """A worker's metrics. Its first report also means that it is serving."""

    number: int  # of the `MetricsRequest` that it answers, or 0
    metrics: list[Metric]


@dataclass(frozen=True)
class StartFailed:
    why: str


ControlMessage = WorkerConfig | Sources | MetricsRequest | MetricsSnapshot | StartFailed


class ControlChannel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def over(cls, end: socket.socket) -> "ControlChannel":
        return cls(*await asyncio.open_connection(sock=end))

    def send(self, message: ControlMessage) -> None:
        if not self._writer.is_closing():
            data = pickle.dumps(message)
            self._writer.write(len(data).to_bytes(_LENGTH_BYTES) + data)

    async def receive(self) -> ControlMessage | None:
        """None once the other process is gone."""
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            message: ControlMessage = pickle.loads(await self._reader.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None
        return message

    async def close(self) -> None:
        self._writer.close()
        await asyncio.gather(self._writer.wait_closed(), return_exceptions=True)
