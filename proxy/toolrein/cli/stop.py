"""`toolrein stop`: stop a tool, an agent or everything, or list the stops in force."""

from typing import Any

import click
from msgspec.structs import asdict

from toolrein.cli.acting import acting, actor_options, chosen_switch, subject, switch_options
from toolrein.cli.formats import json_lines
from toolrein.cli.options import json_option
from toolrein.core.text import visible
from toolrein.store import open_store
from toolrein.store.audit.queries import iso_time


@click.command("stop", epilog='Example: toolrein stop --tool "send_*" --why "Wrong mailing list"')
@switch_options
@click.option("--list", "listing", is_flag=True, help="List the stops in force.")
@json_option
@actor_options
def command(
    tool: str | None,
    agent: str | None,
    everything: bool,
    why: str | None,
    listing: bool,
    as_json: bool,
    **where: Any,
) -> None:
    """Stop a tool, an agent or everything, at once and until `toolrein resume`."""
    if listing:
        if tool is not None or agent is not None or everything:
            raise click.UsageError("--list stops nothing, so it takes no --tool, --agent or --all.")
        _list(where["store_location"], as_json)
        return
    scope, name = chosen_switch(tool, agent, everything)
    with acting(**where) as actor:
        changed = actor.switch(scope, name, stopped=True, why=why)
    click.echo(f"{'Stopped' if changed else 'Already stopped:'} {subject(scope, name)}.")
    rules = actor.ruleset.rules
    if scope == "agent" and name not in (agents := rules.agent_names()):
        click.echo(f"Warning: these rules have no such agent, only {visible(', '.join(agents))}.", err=True)
    if rules.mode == "shadow":
        click.echo(
            "Warning: the rules are in shadow mode, so traffic is recorded and still passes.", err=True
        )


def _list(store_location: str | None, as_json: bool) -> None:
    with open_store(store_location, create=False) as store:
        stops = store.read_sync(lambda tx: tx.stops.all())
    if as_json:
        items = (asdict(stop) | {"time": iso_time(stop.time)} for stop in stops)
        click.echo("".join(json_lines(items)).encode(), nl=False)
        return
    for stop in stops:
        by = visible(f"by {stop.by}" + (f": {stop.why}" if stop.why else ""))
        click.echo(f"{iso_time(stop.time)}  {subject(stop.scope, stop.name)}  {by}")
    if not stops:
        click.echo("Nothing is stopped.", err=True)
