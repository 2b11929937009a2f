"""Runs each workload through each proxy, and prints the tables."""

import compileall
import os
import platform
import signal
import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import psutil
from rich.console import Console

import toolrein
from benchmarks import report
from benchmarks.proxies import PROXIES
from benchmarks.run import DIRECT, help_seconds, run
from benchmarks.targets import Launch, free_port, started
from benchmarks.workloads import WORKLOADS


@click.command()
@click.option(
    "--target", "names", type=click.Choice(PROXIES), multiple=True, help="Default: all but long-log."
)
@click.option("--workload", "chosen", type=click.Choice(WORKLOADS), multiple=True, help="Default: all.")
@click.option("--requests", type=click.IntRange(1, 20_000), help="The most in a phase.")
@click.option("--seconds", type=click.FloatRange(0), help="After which a phase starts no more requests.")
@click.option(
    "--peers", type=click.Path(path_type=Path), default=".cache/peers", help="Where they are installed."
)
def main(
    names: tuple[str, ...],
    chosen: tuple[str, ...],
    requests: int | None,
    seconds: float | None,
    peers: Path,
) -> None:
    """Measure proxies against one fixed upstream on loopback."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
    began, console = time.monotonic(), Console(width=170, highlight=False, markup=False)
    console.print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, load average {psutil.getloadavg()[0]:.1f}\n"
    )
    compileall.compile_dir(toolrein.__path__[0], quiet=2)  # as installing a wheel does
    plan = {
        replace(each, seconds=each.seconds if seconds is None else seconds): each.bodies(
            requests or each.requests
        )
        for each in WORKLOADS.values()
        if each.name in (chosen or WORKLOADS)
    }
    port = free_port()
    launch = Launch([sys.executable, "-m", "benchmarks.upstream", str(port)])
    with TemporaryDirectory() as folder, started(launch, port, Path(folder, "upstream.log")) as upstream:
        everyone = [name for name, proxy in PROXIES.items() if proxy.by_default]
        results = run(list(names) or everyone, upstream, peers, plan)

    direct = results.pop(DIRECT)
    for workload in plan:
        reading = direct.readings[workload.name]
        size = statistics.mean(map(len, plan[workload].together))
        console.print(
            f"{workload.name}: requests of {size / 1000:.1f} KB, answered by "
            f"{workload.summary}. With no proxy, p50 {reading.p50_ms:.2f} ms and p99 {reading.p99_ms:.2f} ms."
        )
        console.print(report.workload_table(workload, reading, results))
    console.print(report.footprint_table(results))
    if "toolrein" in results:
        console.print(report.targets_table(results, help_seconds()))
    for name, result in results.items():
        for failure in result.failures:
            console.print(f"{name} has no figure. {failure}")
    console.print(f"The run took {time.monotonic() - began:.0f} s.")
    if any(result.failures for result in results.values()):
        sys.exit(1)


if __name__ == "__main__":
    main()
