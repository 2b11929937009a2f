"""Starts a server as a process of its own, and reads what it uses."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

import click
import psutil

_HERE = Path(__file__).parent
_START_SECONDS = 120
_SETTING = re.compile(
    r"PYTHONDONTWRITEBYTECODE|TOOLREIN_|OTEL_|LITELLM_|OPENAI_|ANTHROPIC_|SMG_|DATABASE_|REDIS_|\w+_PROXY$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Launch:
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)  # sent with each request


def _cpu_seconds(process: psutil.Process) -> float:
    if sys.platform == "linux":
        # The id that clock_getcpuclockid gives. cpu_times counts in steps of 10 ms.
        return time.clock_gettime(~process.pid << 3 | 2)
    return float(sum(process.cpu_times()[:2]))


@dataclass(frozen=True)
class Server:
    url: str
    headers: dict[str, str]
    process: psutil.Process

    def _family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def cpu_seconds(self) -> float:
        """User and system time of every thread, worker processes included."""
        return sum(map(_cpu_seconds, self._family()))

    def resident_mb(self) -> float:
        return float(sum(member.memory_info().rss for member in self._family())) / 1e6


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _require_loopback(server: Server, name: str) -> None:
    for each in server.process.net_connections("tcp"):
        if each.status == psutil.CONN_LISTEN and not ip_address(each.laddr.ip).is_loopback:
            raise click.ClickException(f"{name} was stopped, because it listened on {each.laddr.ip}.")


@contextmanager
def started(launch: Launch, port: int, log: Path) -> Iterator[Server]:
    # The caller's own settings must not change what is measured, or where anything is sent.
    inherited = {name: value for name, value in os.environ.items() if not _SETTING.match(name)}
    with log.open("wb") as output:
        process = subprocess.Popen(
            launch.command, env=inherited | launch.environment, cwd=_HERE.parent, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise click.ClickException(f"{log.stem} did not start:\n{log.read_text()}")
            time.sleep(0.02)
        server = Server(f"http://127.0.0.1:{port}", launch.headers, psutil.Process(process.pid))
        _require_loopback(server, log.stem)
        yield server
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
