"""Sends one workload to several servers, and takes the readings.

A machine's speed drifts, so each phase is cut into slices, and the servers take turns at them.
"""

import asyncio
import math
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import aiohttp
import click
from yarl import URL

from benchmarks.proxies import EXPORT_DELAY_SECONDS
from benchmarks.targets import Server
from benchmarks.workloads import Bodies, Workload

_SLICES = 20
_TIMEOUT = aiohttp.ClientTimeout(total=60)


class WrongAnswer(click.ClickException):
    """It voids the reading, because refusing is cheap."""


@dataclass(frozen=True)
class Timing:
    first_ms: float  # to the first word of a stream
    last_ms: float
    reads: int


@dataclass(frozen=True)
class Reading:
    requests: int
    cpu_ms: float  # per request
    per_second: float
    timed: int  # the requests behind the percentiles
    p50_ms: float
    p99_ms: float
    first_token_ms: float
    reads: float  # per reply
    # What reached the upstream and the sink, which shows that the work was really done.
    tools_sent: int
    masked: int
    spans: float  # per request
    logs: float  # per request


async def _ask(session: aiohttp.ClientSession, server: Server, workload: Workload, body: bytes) -> Timing:
    headers = workload.headers(body) | server.headers
    parts, first, began = [], None, time.perf_counter()
    try:
        async with session.post(server.url + workload.path, data=body, headers=headers) as reply:
            async for part in reply.content.iter_any():
                parts.append(part)
                if first is None and b" word" in part:
                    first = time.perf_counter()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise WrongAnswer(f"No answer to {workload.name}: {error!r}") from None
    ended, answer = time.perf_counter(), b"".join(parts)
    if reply.status != 200 or not workload.answered(answer):
        raise WrongAnswer(f"Wrong answer to {workload.name} ({reply.status}): {answer[-300:]!r}")
    return Timing(((first or ended) - began) * 1000, (ended - began) * 1000, len(parts))


async def _send(
    session: aiohttp.ClientSession,
    server: Server,
    workload: Workload,
    bodies: Iterator[bytes],
    connections: int,
    seconds: float,
) -> list[Timing]:
    """Until the bodies or the seconds run out, so a slow proxy gets fewer requests."""
    deadline = time.perf_counter() + seconds
    timings = []

    async def connection() -> None:
        for body in bodies:
            timings.append(await _ask(session, server, workload, body))
            if time.perf_counter() > deadline:
                return

    await asyncio.gather(*(connection() for _ in range(connections)))
    return timings


async def ask_once(server: Server, workload: Workload, body: bytes) -> None:
    async with aiohttp.ClientSession(timeout=_TIMEOUT) as session:
        await _ask(session, server, workload, body)


@dataclass
class _Trial:
    """One server's part in a workload."""

    server: Server
    timings: dict[str, list[Timing]] = field(default_factory=lambda: {"alone": [], "together": []})
    seconds: float = 0  # that `together` took
    last_request: dict[str, int] = field(default_factory=dict)
    failure: WrongAnswer | None = None

    def reading(self, cpu_seconds: float, exported: dict[str, int]) -> Reading:
        together = self.timings["together"]
        timed, requests = self.timings["alone"] or together, len(together)
        totals = sorted(timing.last_ms for timing in timed)
        return Reading(
            requests=requests,
            cpu_ms=cpu_seconds * 1000 / requests,
            per_second=requests / self.seconds,
            timed=len(timed),
            p50_ms=statistics.median(totals),
            p99_ms=totals[math.ceil(len(totals) * 0.99) - 1],
            first_token_ms=statistics.median(timing.first_ms for timing in timed),
            reads=statistics.mean(timing.reads for timing in together),
            tools_sent=self.last_request["tools"],
            masked=self.last_request["masked"],
            spans=exported.get("spans", 0) / requests,
            logs=exported.get("logs", 0) / requests,
        )


async def measure(
    servers: dict[str, Server], upstream: Server, workload: Workload, bodies: Bodies
) -> dict[str, Reading | WrongAnswer]:
    trials = {name: _Trial(server) for name, server in servers.items()}

    async def ask_upstream(path: str) -> Any:
        async with session.get(f"{upstream.url}/{path}") as reply:
            return await reply.json()

    async def exported() -> Any:
        """Waits out the last export, so that its cost falls in the phase that caused it."""
        await asyncio.sleep(EXPORT_DELAY_SECONDS * 2)
        return await ask_upstream("exported")

    async def in_turn(phase: str, connections: int, seconds: float, most_slices: int = _SLICES) -> None:
        requests = getattr(bodies, phase)
        waiting = {name: iter(requests) for name in trials}
        slices = min(most_slices, len(requests) // connections) or 1
        for name, trial in list(trials.items()) * (slices if requests else 0):
            if trial.failure:
                continue
            share, began = islice(waiting[name], -(-len(requests) // slices)), time.perf_counter()
            try:
                timings = await _send(session, trial.server, workload, share, connections, seconds / slices)
            except WrongAnswer as error:
                trial.failure = error
                continue
            trial.timings.setdefault(phase, []).extend(timings)
            if phase == "together" and timings:
                trial.seconds += time.perf_counter() - began
                trial.last_request = await ask_upstream("last")

    async with aiohttp.ClientSession(timeout=_TIMEOUT) as session:
        # A conversation must have been seen whole before its next turn is timed.
        await in_turn("warm_up", 1, workload.seconds / 2 if bodies.alone else math.inf, most_slices=1)
        await in_turn("alone", 1, workload.seconds)
        await exported()
        before = {name: server.cpu_seconds() for name, server in servers.items()}
        await in_turn("together", workload.connections, workload.seconds)
        counts = await exported()
    return {
        name: trial.failure
        or trial.reading(
            trial.server.cpu_seconds() - before[name], counts.get(str(URL(trial.server.url).port), {})
        )
        for name, trial in trials.items()
    }
