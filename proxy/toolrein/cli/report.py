"""`toolrein report`: spend, calls and refusals, from the store's totals."""

import sys
from functools import partial
from typing import get_args

import click
from msgspec.structs import asdict

from toolrein.cli import formats
from toolrein.cli.audit import read_moment
from toolrein.cli.options import flag, json_option, store_option
from toolrein.cli.progress import ProgressBar
from toolrein.store import open_store
from toolrein.store.totals.figures import Grouping
from toolrein.store.totals.queries import grouped, report_row
from toolrein.store.totals.updating import catch_up_sync

report_flag = partial(flag, prefix="TOOLREIN_REPORT_")


@click.command("report", epilog="Example: toolrein report --by user --since 2026-01-01 --format csv")
@store_option
@report_flag(
    "by",
    type=click.Choice(get_args(Grouping), case_sensitive=False),
    default="agent",
    show_default=True,
    help="What a row stands for.",
)
@report_flag("since", metavar="WHEN", callback=read_moment, help="An age such as 30d, or a date (UTC).")
@report_flag("until", metavar="WHEN", callback=read_moment, help="Likewise. That moment is left out.")
@json_option
@report_flag(
    "format",
    "format_name",
    type=click.Choice(["table", "jsonl", "csv"], case_sensitive=False),
    help="Default: jsonl with --json, else table.",
)
def command(
    store_location: str | None,
    by: Grouping,
    since: float | None,
    until: float | None,
    as_json: bool,
    format_name: str | None,
) -> None:
    """Print spend, calls and refusals, dearest first."""
    if since is not None and until is not None and since > until:
        raise click.BadParameter("It is before --since.", param_hint="--until")
    with open_store(store_location, create=False) as store, ProgressBar() as progress:
        catch_up_sync(store, progress=progress)
        rows = [asdict(report_row(*row)) for row in store.read_sync(lambda tx: grouped(tx, by, since, until))]
    if format_name == "csv":
        click.echo("".join(formats.report_csv(rows)).encode(), nl=False)
    elif format_name == "jsonl" or (as_json and not format_name):
        formats.echo_json(rows)
    elif rows:
        table = "".join(formats.report_table(by, rows))
        click.echo(table.encode(sys.stdout.encoding, "backslashreplace"), nl=False)
    else:
        click.echo("No traffic is recorded for that time.", err=True)
