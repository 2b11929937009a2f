"""Takes the proxies from their start through the workloads."""

import asyncio
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.measure import Reading, WrongAnswer, ask_once, measure
from benchmarks.proxies import PROXIES, Setting
from benchmarks.targets import Server, free_port, started
from benchmarks.workloads import Bodies, Workload, first_request

DIRECT = "no proxy"


@dataclass
class Result:
    start_seconds: float = 0  # to its first right answer
    idle_mb: float = 0
    worked_mb: float = 0
    readings: dict[str, Reading] = field(default_factory=dict)  # by workload
    failures: list[str] = field(default_factory=list)

    def chunk_us(self, workload: Workload) -> float | None:
        """What each further chunk costs: a stream of one chunk has paid for the request."""
        whole, one = self.readings.get(workload.name), self.readings.get("token")
        if whole is None or one is None or workload.chunks < 2:
            return None
        return (whole.cpu_ms - one.cpu_ms) * 1000 / (workload.chunks - 1)


def _require_work(reading: Reading, workload: Workload) -> None:
    if not (reading.spans and reading.logs):
        raise click.ClickException(f"toolrein exported no spans or no logs during {workload.name}.")
    if workload.masked and not reading.masked:
        raise click.ClickException(f"toolrein masked nothing during {workload.name}.")


def _start(
    stack: ExitStack, name: str, upstream: Server, peers: Path, workload: Workload, result: Result
) -> Server:
    folder, port = Path(stack.enter_context(TemporaryDirectory())), free_port()
    launch = PROXIES[name].launch(
        Setting(port, upstream.url, folder, peers, workload.masked, workload.coding, workload.mcp)
    )
    began = time.perf_counter()
    server = stack.enter_context(started(launch, port, folder / f"{name}.log"))
    asyncio.run(ask_once(server, *first_request(workload.coding)))
    if not result.start_seconds:
        result.start_seconds, result.idle_mb = time.perf_counter() - began, server.resident_mb()
    return server


def run(names: list[str], upstream: Server, peers: Path, plan: dict[Workload, Bodies]) -> dict[str, Result]:
    """By proxy. `DIRECT` has the readings with no proxy."""
    results = {name: Result() for name in (DIRECT, *names)}
    for _, group in groupby(plan, lambda workload: (workload.masked, workload.coding, workload.mcp)):
        with ExitStack() as stack:
            running: dict[str, Server] = {}
            for workload in group:
                click.echo(f"Measuring {workload.name}", err=True)
                servers = {DIRECT: upstream}
                for name in (name for name in names if PROXIES[name].only in (None, workload.name)):
                    if workload.mcp and not PROXIES[name].relays_mcp:
                        continue
                    if name not in running:
                        running[name] = _start(stack, name, upstream, peers, workload, results[name])
                    servers[name] = running[name]
                for name, reading in asyncio.run(
                    measure(servers, upstream, workload, plan[workload])
                ).items():
                    result = results[name]
                    if isinstance(reading, WrongAnswer):
                        result.failures.append(reading.message)
                        continue
                    if name != DIRECT and PROXIES[name].governs:
                        _require_work(reading, workload)
                    result.readings[workload.name] = reading
                    result.worked_mb = max(result.worked_mb, servers[name].resident_mb())
    return results


def help_seconds() -> float:
    def once() -> float:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "toolrein", "--help"], check=True, capture_output=True)
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(3))
