"""Prints the table in docs/operate/postgres.md. It starts PostgreSQL and PgBouncer as the tests do."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
import click
import psutil
import psycopg

from benchmarks.endurance.stage import client
from benchmarks.nodes.stage import TURNS, Messages, ask, load, opening, turn, two_nodes
from benchmarks.targets import Server
from support.network import Network
from support.postgres import Postgres

Rows = AsyncIterator[tuple[str, str]]

CLIENTS = 64
DELAY_SECONDS = 0.004
_SLICES = 4  # a machine's speed drifts, so the two sides of a comparison take turns
_SESSIONS = 50
_EARLIER_CALLS = 50
_OPEN_REQUESTS = 10_000
# The rows that so many open requests would have. The budget is the counter with the highest total.
_RESERVE = (
    "INSERT INTO toolrein.reservations (counter, id, amount, expires) SELECT"
    " (SELECT counter FROM toolrein.counters ORDER BY total_after::numeric DESC LIMIT 1), 'open ' || n, 1, %(expires)s"
    " FROM generate_series(1, %(count)s) n"
)
_FREEZES, _FROZEN_SECONDS = 4, 1.5


@dataclass
class Bench:
    http: aiohttp.ClientSession
    server: psutil.Process  # PostgreSQL's first
    db: psycopg.Connection[Any]
    network: Network
    nodes: Sequence[Server]
    seconds: float

    async def round_trips(self) -> Rows:
        """All that crosses the network counts, so the nodes' periodic work is in the figure."""
        sessions = [opening() for _ in range(_SESSIONS)]
        steps = {"a new session": 0, "a later turn on the same node": 0, "a later turn on the other": 1}
        for name, node in steps.items():
            before = self.network.round_trips
            for messages in sessions:
                await turn(self.http, self.nodes[node], messages)
            yield (
                f"Round trips for a request: {name}",
                f"{(self.network.round_trips - before) / _SESSIONS:.1f}",
            )

    async def throughput(self) -> Rows:
        for name, turns in {"new sessions": 1, "sessions that change node on every turn": TURNS}.items():
            requests, seconds = [0, 0], [0.0, 0.0]
            for is_far in [False, True, True, False] * (_SLICES // 2):
                self.network.delay, began = is_far * DELAY_SECONDS, time.monotonic()
                requests[is_far] += len(
                    await load(self.http, self.nodes, CLIENTS, self.seconds / _SLICES, turns)
                )
                seconds[is_far] += time.monotonic() - began
            self.network.delay = 0
            near, far = requests[0] / seconds[0], requests[1] / seconds[1]
            yield (
                f"Requests a second from {CLIENTS} clients, with {DELAY_SECONDS * 1000:g} ms added: {name}",
                f"{far:,.0f}, which is {far / near:.0%} of {near:,.0f} with none",
            )

    async def frozen(self) -> Rows:
        frozen, other = self.nodes
        slowest = 0.0
        for _ in range(_FREEZES):
            loads = [
                asyncio.create_task(load(self.http, [node], CLIENTS // 2, 0.3 + _FROZEN_SECONDS))
                for node in (frozen, other)
            ]
            await asyncio.sleep(0.3)
            frozen.process.suspend()
            try:
                await asyncio.sleep(_FROZEN_SECONDS)
            finally:
                frozen.process.resume()
            slowest = max(slowest, *(await asyncio.gather(*loads))[1])
        yield "A node's slowest request while the other is frozen", f"{slowest * 1000:,.0f} ms"

    async def costs(self) -> Rows:
        name = "Database CPU for a request"
        nodes, (tables, log) = self._nodes_cpu(), self._bytes()
        requests, cpu = await self._cost(CLIENTS)
        yield f"{name}, with {CLIENTS} clients", cpu
        nodes = (self._nodes_cpu() - nodes) / requests
        tables, log = (self._bytes()[0] - tables) / requests, (self._bytes()[1] - log) / requests
        yield f"{name}, with one client, so that no commit is shared", (await self._cost(1))[1]

        histories = [opening() for _ in range(CLIENTS)]
        for count in range(_EARLIER_CALLS):
            await asyncio.gather(*(turn(self.http, self.nodes[count % 2], each) for each in histories))
        requests, cpu = await self._cost(CLIENTS, histories)
        yield (
            f"{name}, with about {_EARLIER_CALLS + requests / CLIENTS / 2:.0f} earlier calls in its session",
            cpu,
        )

        self.db.execute(_RESERVE, {"count": _OPEN_REQUESTS, "expires": time.time() + 3600})
        cpu = (await self._cost(CLIENTS))[1]
        self.db.execute("DELETE FROM toolrein.reservations WHERE id LIKE 'open %'")
        yield f"{name}, while {_OPEN_REQUESTS:,} others are open on its budget", cpu
        yield "Node CPU for a request", f"{nodes:.1f} ms"
        yield "Disk for a request", f"{tables / 1000:.1f} KB of tables, and {log / 1000:.1f} KB of WAL"

    async def _cost(self, clients: int, histories: Sequence[Messages] = ()) -> tuple[int, str]:
        """How many requests were sent, and the database's CPU for each."""
        await self.until_counted()
        before = self._database_cpu()
        requests = len(await load(self.http, self.nodes, clients, self.seconds, TURNS, histories))
        await self.until_counted()
        return requests, f"{(self._database_cpu() - before) / requests:.2f} ms"

    async def until_counted(self) -> None:
        """Wait for the nodes to add the records to the totals, which is part of what a request costs."""
        counted = "SELECT value::bigint FROM toolrein.meta WHERE name = 'totals.counted'"
        behind = f"SELECT MAX(seq) - ({counted}) FROM toolrein.audit"
        while self.db.execute(behind).fetchone() != (0,):  # noqa: ASYNC110 (another process does it)
            await asyncio.sleep(0.5)

    def _database_cpu(self) -> float:
        """Milliseconds of all the server's processes, with those that have ended."""
        while True:
            with suppress(psutil.NoSuchProcess):
                return 1000 * sum(
                    sum(each.cpu_times()[:4]) for each in [self.server, *self.server.children()]
                )

    def _nodes_cpu(self) -> float:
        return 1000 * sum(node.cpu_seconds() for node in self.nodes)

    def _bytes(self) -> tuple[int, int]:
        query = "SELECT pg_database_size(current_database()), (pg_current_wal_lsn() - '0/0')::bigint"
        return self.db.execute(query).fetchall()[0]


async def crowd(url: str) -> int:
    with two_nodes(url, "100/hour") as nodes:
        async with client() as http:
            return sum(await asyncio.gather(*(ask(http, nodes[n % 2], opening()) for n in range(1000))))


async def rows(database: Postgres, phases: Sequence[str], seconds: float) -> Rows:
    if loaded := [name for name in phases if name != "limit"]:
        with (
            psycopg.connect(database.url, autocommit=True) as db,
            Network(database.port) as network,
            two_nodes(database.url_at(network.port), "1000000/minute") as nodes,
        ):
            async with client() as http:
                await load(http, nodes, CLIENTS, 1, TURNS)  # to warm up
                bench = Bench(http, psutil.Process(database.pid), db, network, nodes, seconds)
                await bench.until_counted()
                for name in loaded:
                    async for row in getattr(bench, name.replace("-", "_"))():
                        yield row
    if "limit" in phases:
        name = "1,000 concurrent calls against a limit of 100"
        yield name, f"{await crowd(database.emptied())} released"
        database.emptied()
        with database.pgbouncer() as url:
            yield f"{name}, through PgBouncer", f"{await crowd(url)} released"


PHASES = ("round-trips", "throughput", "frozen", "costs", "limit")


@click.command()
@click.option(
    "--phase", "phases", type=click.Choice(PHASES), multiple=True, default=PHASES, help="Default: all."
)
@click.option("--seconds", default=8.0, show_default=True, help="Of load, for each figure.")
def main(phases: Sequence[str], seconds: float) -> None:
    async def show(database: Postgres) -> None:
        async for name, figure in rows(database, phases, seconds):
            click.echo(f"| {name} | {figure} |")

    click.echo(f"{os.cpu_count()} cores, with a load average of {os.getloadavg()[0]:.1f} at the start.\n")
    click.echo("| | |\n|---|---|")
    with Postgres(durable=True) as database:
        asyncio.run(show(database))


if __name__ == "__main__":
    main()
