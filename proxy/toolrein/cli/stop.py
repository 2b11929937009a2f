"""`toolrein stop` and `toolrein resume`: stop a tool, an agent or everything, list the stops, or undo one."""

import time
from typing import Any

import click
from msgspec.structs import asdict

from toolrein.approvals.stops import Scope, set_switch
from toolrein.cli.acting import Actor, acting, actor_options
from toolrein.cli.formats import echo_json
from toolrein.cli.options import json_option, together
from toolrein.core.text import visible
from toolrein.store import open_store
from toolrein.store.audit.queries import iso_time

# These read no environment variables: one left over in a shell must not choose what is stopped.
_switch_options = together(
    click.option("--tool", metavar="NAME", help="A tool's name, or a glob."),
    click.option("--agent", metavar="NAME", help="An agent."),
    click.option("--all", "everything", is_flag=True, help="Everything."),
    click.option("--why", metavar="TEXT", help="A reason, for the audit log."),
)


@click.command("stop", epilog='Example: toolrein stop --tool "send_*" --why "Wrong mailing list"')
@_switch_options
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
    scope, name = _chosen_switch(tool, agent, everything)
    with acting(**where) as actor:
        changed = _switch(actor, scope, name, stopped=True, why=why)
    click.echo(f"{'Stopped' if changed else 'Already stopped:'} {_subject(scope, name)}.")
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
        echo_json(asdict(stop) | {"time": iso_time(stop.time)} for stop in stops)
        return
    for stop in stops:
        by = visible(f"by {stop.by}" + (f": {stop.why}" if stop.why else ""))
        click.echo(f"{iso_time(stop.time)}  {_subject(stop.scope, stop.name)}  {by}")
    if not stops:
        click.echo("Nothing is stopped.", err=True)


@click.command("resume", epilog='Example: toolrein resume --tool "send_*"')
@_switch_options
@actor_options
def resume(tool: str | None, agent: str | None, everything: bool, why: str | None, **where: Any) -> None:
    """Undo the `toolrein stop` that had the same --tool, --agent or --all. Other stops stay."""
    scope, name = _chosen_switch(tool, agent, everything)
    with acting(**where) as actor:
        changed = _switch(actor, scope, name, stopped=False, why=why)
        stops = actor.store.read_sync(lambda tx: tx.stops.all())
    rest = ", ".join(_subject(stop.scope, stop.name) for stop in stops)
    still = f" Still stopped: {rest}." if rest else ""
    if not changed:
        raise click.ClickException(f"There is no stop for {_subject(scope, name)}.{still}")
    click.echo(f"Resumed {_subject(scope, name)}.{still}")


def _switch(actor: Actor, scope: Scope, name: str, *, stopped: bool, why: str | None) -> bool:
    """Stop or resume. False if nothing changed."""
    by, why = actor.person.name, actor.redactor.text(why or "")
    return bool(actor.store.run_sync(lambda tx: set_switch(tx, scope, name, stopped, by, why, time.time())))


def _chosen_switch(tool: str | None, agent: str | None, everything: bool) -> tuple[Scope, str]:
    given: dict[Scope, str | None] = {"tool": tool, "agent": agent, "all": "" if everything else None}
    chosen = [(scope, name.strip()) for scope, name in given.items() if name is not None]
    if len(chosen) != 1:
        raise click.UsageError("Give one of --tool, --agent and --all.")
    return chosen[0]


def _subject(scope: Scope, name: str) -> str:
    return "everything" if scope == "all" else f"{scope} {visible(name)}"
