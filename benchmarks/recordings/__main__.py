"""The command, and its report."""

import asyncio
from collections import Counter, defaultdict
from pathlib import Path

import click

from benchmarks.recordings.exchanges import Exchange, read_exchanges
from benchmarks.recordings.outcomes import OUTCOMES, Checker
from benchmarks.recordings.replay import replaying
from benchmarks.recordings.sdks import Sdks

_Results = list[tuple[Exchange, list[tuple[str, str]]]]


async def _check_all(exchanges: list[Exchange]) -> _Results:
    results, sdks = [], Sdks()
    for with_azure in (False, True):
        if group := [each for each in exchanges if ("azure" in each.host) == with_azure]:
            async with (
                replaying(with_azure=with_azure, refuse=False) as allowing,
                replaying(with_azure=with_azure, refuse=True) as refusing,
            ):
                checker = Checker(allowing, refusing, sdks)
                results += [(each, await checker.check(each)) for each in group]
    return results


def _report(results: _Results) -> None:
    by_host: defaultdict[str, Counter[str]] = defaultdict(Counter)
    reasons: Counter[str] = Counter()
    for exchange, found in results:
        by_host[exchange.host].update({"all", *(outcome for outcome, _ in found)})
        for outcome, detail in found:
            if outcome == "explained":
                reasons[detail] += 1
            elif detail:
                click.echo(f"{outcome}: {exchange.host} {exchange.source}\n    {detail}")
    click.echo("\nExplained differences:")
    for reason, times in reasons.most_common():
        click.echo(f"{times:6} {reason}")
    columns = ("all", *OUTCOMES)
    click.echo(f"\n{'':42}{'  '.join(columns)}")
    for host, counts in [*sorted(by_host.items()), ("total", sum(by_host.values(), Counter()))]:
        click.echo(f"{host:40}" + "".join(f"{counts[name] or '.':>{len(name) + 2}}" for name in columns))


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--only", default="", metavar="TEXT", help="Only those with this in their source, host or path."
)
def main(file: Path, only: str) -> None:
    """Replay the exchanges in FILE through `toolrein serve`. The exit status is 1 if a refused call got out."""
    exchanges = [each for each in read_exchanges(file) if only in f"{each.source} {each.host} {each.path}"]
    if not exchanges:
        raise click.UsageError("There is no exchange to replay.")
    results = asyncio.run(_check_all(exchanges))
    _report(results)
    raise SystemExit(any(outcome == "leaked" for _, found in results for outcome, _ in found))


if __name__ == "__main__":
    main()
