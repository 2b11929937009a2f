import click

from toolrein.cli.options import flag, store_option
from toolrein.cli.progress import ProgressBar
from toolrein.store.moving import move as move_store
from toolrein.store.opening import is_postgres, open_store


@click.group()
def command() -> None:
    """Move an SQLite store into PostgreSQL."""


@command.command()
@store_option
@flag(
    "to",
    "url",
    metavar="URL",
    required=True,
    help="The postgresql:// URL of a database whose store is absent or empty.",
)
def move(store_location: str | None, url: str) -> None:
    """Copy everything in an SQLite store into PostgreSQL.

    Stop the proxy first, and set TOOLREIN_SECRET_FILE to the store's key file. The file is left as it was.
    """
    if not is_postgres(url):
        raise click.BadParameter("It must be a postgresql:// URL.", param_hint="--to")
    if is_postgres(store_location or ""):
        raise click.BadParameter("It must be the SQLite file to move.", param_hint="--store")
    with open_store(store_location, create=False) as source, ProgressBar() as progress:
        location, rows = move_store(source, url, progress)
    click.echo(f"Copied {sum(rows.values())} rows into {location} (audit records: {rows['audit']}).")
    click.echo("Start each node with that store and the same secret.")
