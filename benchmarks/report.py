"""The readings as Markdown tables, and toolrein's figures beside their targets."""

from collections.abc import Iterator

from rich import box
from rich.table import Table

from benchmarks.measure import Reading
from benchmarks.proxies import MANY_ENTRIES, MANY_RECORDS
from benchmarks.run import Result
from benchmarks.workloads import WORKLOADS, Workload

# What is compared, in which workload, with which proxy, and the highest ratio that meets the target.
_RATIOS = [
    ("CPU per request, to the relay's", "call", "toolrein", "relay", 3.5),
    ("CPU per request, to Portkey's", "call", "toolrein", "portkey", 1),
    ("CPU per chunk in a burst, to the relay's", "burst", "toolrein", "relay", 2),
    ("CPU per chunk one by one, to the relay's", "paced", "toolrein", "relay", 2),
    ("CPU for the next turn at 1 MB, to the relay's", "long", "toolrein", "relay", 3),
    ("CPU per MCP call, to the relay's", "mcp", "toolrein", "relay", 3),
    (
        f"CPU per request with {MANY_ENTRIES:,} more tool entries, to without",
        "call",
        "many-rules",
        "toolrein",
        1.1,
    ),
    (f"CPU per request with {MANY_RECORDS:,} audit records, to none", "call", "long-log", "toolrein", 1.1),
]


def _table(rows: list[dict[str, str]]) -> Table:
    table = Table(box=box.MARKDOWN)
    for number, column in enumerate(rows[0] if rows else ()):
        table.add_column(column, justify="right" if number else "left")
    for row in rows:
        table.add_row(*row.values())
    return table


def _row(workload: Workload, direct: Reading, result: Result) -> dict[str, str]:
    reading = result.readings[workload.name]
    row = {"Requests": str(reading.requests), "CPU ms/request": f"{reading.cpu_ms:.2f}"}
    if workload.chunks > 1:
        chunk = result.chunk_us(workload)
        row |= {"CPU µs/chunk": "" if chunk is None else f"{chunk:.1f}", "Reads": f"{reading.reads:.0f}"}
    row |= {
        "Requests/s": f"{reading.per_second:.1f}",
        "Timed": str(reading.timed),
        "Added p50 ms": f"{reading.p50_ms - direct.p50_ms:.2f}",
        "Added p99 ms": f"{reading.p99_ms - direct.p99_ms:.2f}",
    }
    if workload.chunks or workload.coding:
        row["First-token delay ms"] = f"{reading.first_token_ms - direct.first_token_ms:.2f}"
    if workload.masked:
        row["Masked"] = str(reading.masked)
    return row | {
        "Tools": str(reading.tools_sent),
        "Spans": f"{reading.spans:.1f}",
        "Logs": f"{reading.logs:.1f}",
    }


def workload_table(workload: Workload, direct: Reading, results: dict[str, Result]) -> Table:
    return _table(
        [
            {"Proxy": name} | _row(workload, direct, result)
            for name, result in results.items()
            if workload.name in result.readings
        ]
    )


def footprint_table(results: dict[str, Result]) -> Table:
    return _table(
        [
            {
                "Proxy": name,
                "Start-up s": f"{result.start_seconds:.2f}",
                "Idle MB": f"{result.idle_mb:.0f}",
                "After work MB": f"{result.worked_mb:.0f}",
            }
            for name, result in results.items()
            if result.readings
        ]
    )


def _cost(result: Result | None, workload: Workload) -> float | None:
    if result is None or workload.name not in result.readings:
        return None
    return result.chunk_us(workload) if workload.chunks else result.readings[workload.name].cpu_ms


def _figures(results: dict[str, Result], help_seconds: float) -> Iterator[tuple[str, float | None, float]]:
    for label, workload, ours, theirs, most in _RATIOS:
        cost, base = (_cost(results.get(name), WORKLOADS[workload]) for name in (ours, theirs))
        yield label, cost / base if cost and base and min(cost, base) > 0 else None, most
    yield "Idle memory, MB", results["toolrein"].idle_mb, 130
    yield "Start-up, s", results["toolrein"].start_seconds, 2
    yield "`--help`, s", help_seconds, 0.3


def targets_table(results: dict[str, Result], help_seconds: float) -> Table:
    return _table(
        [
            {
                "toolrein": label,
                "Measured": "" if figure is None else f"{figure:.3g}",
                "At most": f"{most:.3g}",
                "Target": "not measured" if figure is None else "met" if figure <= most else "missed",
            }
            for label, figure, most in _figures(results, help_seconds)
        ]
    )
