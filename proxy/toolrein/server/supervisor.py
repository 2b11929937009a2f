"""Keeps the workers running, sends them the rules, and gathers their metrics.

The supervisor and each worker exchange pickled messages, over a socket pair that only those two hold.
"""

import asyncio
import pickle
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

from prometheus_client import Metric

from toolrein.core.errors import SetupError
from toolrein.core.log import log
from toolrein.rules.loader import Sources
from toolrein.server.assembly import Settings
from toolrein.server.listening import DRAIN_SECONDS, bind
from toolrein.telemetry.pooling import Pool

_LENGTH_BYTES = 8
_REPORT_SECONDS = 2  # a worker that takes longer is shown as it last reported
_RESTART_SECONDS = 1
_STOP_SECONDS = DRAIN_SECONDS + 4


@dataclass(frozen=True)
class WorkerConfig:
    settings: Settings
    rules: Sources
    admin_url: str
    listener: int  # the inherited descriptor of the proxy port
    own_listener: int = -1  # that of the port on which other workers hand over requests of MCP sessions
    worker_ports: tuple[int, ...] = ()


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
        """The next message, or None once the other process is gone."""
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            message: ControlMessage = pickle.loads(await self._reader.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None
        return message

    async def close(self) -> None:
        self._writer.close()
        await asyncio.gather(self._writer.wait_closed(), return_exceptions=True)


@dataclass(eq=False)
class _Worker:
    process: asyncio.subprocess.Process
    channel: ControlChannel
    answered: int = -1  # the number of the last `MetricsRequest` that it answered
    failure: str = ""
    updated: asyncio.Event = field(default_factory=asyncio.Event)


class Supervisor:
    def __init__(self, start: WorkerConfig, listener: socket.socket, pool: Pool) -> None:
        self._start = start
        self._listener = listener
        self._pool = pool
        self._workers: set[_Worker] = set()
        self._report_number = 0
        self._stopping = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Start the workers and wait until all serve. On exit, let them finish their requests and stop."""
        loop = asyncio.get_running_loop()
        started = [loop.create_future() for _ in range(self._start.settings.workers)]
        own = [bind("127.0.0.1", 0, "--workers") for _ in started]
        self._start = replace(self._start, worker_ports=tuple(each.getsockname()[1] for each in own))
        slots = [asyncio.create_task(self._keep_running(*each)) for each in zip(started, own, strict=True)]
        try:
            if failure := next(filter(None, await asyncio.gather(*started)), None):
                raise SetupError(f"A worker could not start: {failure}")
            yield
        finally:
            self._stopping = True
            for listener in (self._listener, *own):
                listener.close()  # or connections would queue with nobody to accept them
            for worker in self._workers:
                with suppress(ProcessLookupError):
                    worker.process.terminate()
            await asyncio.wait(slots, timeout=_STOP_SECONDS)
            for worker in self._workers:
                with suppress(ProcessLookupError):
                    worker.process.kill()
            await asyncio.gather(*slots)

    def share_rules(self, rules: Sources) -> None:
        """Send rules to every worker, and keep them for new ones: the files may later hold a refused edit."""
        self._start = replace(self._start, rules=rules)
        for worker in self._workers:
            worker.channel.send(rules)

    async def gather_metrics(self) -> None:
        self._report_number += 1
        number = self._report_number
        serving = [worker for worker in self._workers if worker.answered >= 0]
        for worker in serving:
            worker.channel.send(MetricsRequest(number))
        with suppress(TimeoutError):
            async with asyncio.timeout(_REPORT_SECONDS):
                for worker in serving:
                    while worker.answered < number and worker in self._workers:
                        worker.updated.clear()
                        await worker.updated.wait()

    async def _keep_running(self, started: asyncio.Future[str | None], own: socket.socket) -> None:
        """Run one worker, and replace it if it ends. `started` gets None once it serves, or why it failed to."""
        while not self._stopping:
            try:
                ending = await self._read_until_exit(await self._spawn(own.fileno()), started)
            except OSError as error:
                ending = f"{error.strerror}."
            if not started.done():
                started.set_result(ending)
                return
            if not self._stopping:
                log.error("A worker ended, and another takes its place: %s", ending)
                await asyncio.sleep(_RESTART_SECONDS)

    async def _spawn(self, own_listener: int) -> _Worker:
        ours, theirs = socket.socketpair()
        channel = await ControlChannel.over(ours)
        try:
            with theirs:
                # -P: nothing is imported from the current folder, where an agent may be able to write.
                process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", "toolrein.server.worker", str(theirs.fileno())),
                    pass_fds=(theirs.fileno(), self._start.listener, own_listener),
                    start_new_session=True,  # Ctrl-C is for the supervisor
                )
        except OSError:
            await channel.close()
            raise
        if self._stopping:
            process.terminate()
        channel.send(replace(self._start, own_listener=own_listener))
        return _Worker(process, channel)

    async def _read_until_exit(self, worker: _Worker, started: asyncio.Future[str | None]) -> str:
        """Read a worker's messages until it ends, and say how it did."""
        self._workers.add(worker)
        while (message := await worker.channel.receive()) is not None:
            if isinstance(message, StartFailed):
                worker.failure = message.why
            elif isinstance(message, MetricsSnapshot):
                self._pool.add(worker, message.metrics)
                worker.answered = max(worker.answered, message.number)
                worker.updated.set()
                if not started.done():
                    started.set_result(None)
        await worker.channel.close()
        status = await worker.process.wait()
        self._workers.remove(worker)
        self._pool.retire(worker)
        worker.updated.set()
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return worker.failure or f"process {worker.process.pid} {how}."
