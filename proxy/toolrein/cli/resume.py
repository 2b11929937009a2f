"""`toolrein resume`: undo a stop."""

from typing import Any

import click

from toolrein.cli.acting import acting, actor_options, chosen_switch, subject, switch_options


@click.command("resume", epilog='Example: toolrein resume --tool "send_*"')
@switch_options
@actor_options
def command(tool: str | None, agent: str | None, everything: bool, why: str | None, **where: Any) -> None:
    """Undo the `toolrein stop` that had the same --tool, --agent or --all. Other stops stay."""
    scope, name = chosen_switch(tool, agent, everything)
    with acting(**where) as actor:
        changed = actor.switch(scope, name, stopped=False, why=why)
        stops = actor.store.read_sync(lambda tx: tx.stops.all())
    rest = ", ".join(subject(stop.scope, stop.name) for stop in stops)
    still = f" Still stopped: {rest}." if rest else ""
    if not changed:
        raise click.ClickException(f"There is no stop for {subject(scope, name)}.{still}")
    click.echo(f"Resumed {subject(scope, name)}.{still}")
