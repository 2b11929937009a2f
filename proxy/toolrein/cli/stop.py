"""`toolrein stop` and `toolrein resume`: stop a tool, an agent or everything, list the stops, or undo one."""

import time
from collections.abc import Iterable
from typing import Any

import click
from msgspec.structs import asdict

from toolrein.approvals.people import DecisionError
from toolrein.approvals.stop_warnings import warnings_for
from toolrein.approvals.stops import Scope, remaining_stops, set_switch
from toolrein.cli.acting import Actor, acting, actor_options
from toolrein.cli.formats import echo_json
from toolrein.cli.options import json_option, together
from toolrein.core.records import SwitchRecord
from toolrein.core.text import visible
from toolrein.store import Transaction, open_store
from toolrein.store.audit.queries import iso_time

_HISTORY_LINES = 100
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
@click.option("--history", is_flag=True, help=f"List the last {_HISTORY_LINES} stops and resumes.")
@json_option
@actor_options
def command(
    tool: str | None,
    agent: str | None,
    everything: bool,
    why: str | None,
    listing: bool,
    history: bool,
    as_json: bool,
    **where: Any,
) -> None:
    """Stop a tool, an agent or everything, at once and until `toolrein resume`."""
    if listing or history:
        if tool is not None or agent is not None or everything:
            flag = "--history" if history else "--list"
            raise click.UsageError(f"{flag} stops nothing, so it takes no --tool, --agent or --all.")
        if listing and history:
            raise click.UsageError("Give one of --list and --history.")
        _list(where["store_location"], as_json, history=history)
        return
    scope, name = _chosen_switch(tool, agent, everything)
    with acting(**where) as actor:
        rules = actor.ruleset.rules
        was_on = any(stop.is_for(scope, name) for stop in _stops(actor))
        changed = _switch(actor, scope, name, stopped=True, why=why)
        thrown = [stop for stop in _stops(actor) if stop.is_for(scope, name)]
        warnings = actor.store.read_sync(lambda tx: warnings_for(tx, rules, thrown))
    subject, is_shadow = _subject(scope, name), rules.mode == "shadow"
    if is_shadow or any(warnings):
        done = f"Already on: the switch for {subject}." if was_on else f"The switch for {subject} is on."
    else:
        done = f"{'Already stopped:' if was_on else 'Stopped'} {subject}."
    click.echo(done + (" The new reason is recorded." if was_on and changed else ""))
    for warning in filter(None, warnings):
        meant = f" Did you mean {', '.join(warning.suggestions)}?" if warning.suggestions else ""
        click.echo(visible(f"Warning: {warning.message}{meant}"), err=True)
    if is_shadow:
        click.echo(
            "Warning: the rules are in shadow mode, so traffic is recorded and still passes.", err=True
        )


def _list(store_location: str | None, as_json: bool, *, history: bool) -> None:
    def read(tx: Transaction) -> list[SwitchRecord]:
        if not history:
            return tx.stops.all()
        return [
            switch for _, switch in reversed(tx.stops.history(tx.audit.last_number() + 1, _HISTORY_LINES))
        ]

    with open_store(store_location, create=False) as store:
        switches = store.read_sync(read)
    if as_json:
        echo_json(asdict(each) | {"time": iso_time(each.time)} for each in switches)
        return
    for each in switches:
        verb = ("stopped " if each.stopped else "resumed ") if history else ""
        by = visible(f"by {each.by}" + (f": {each.why}" if each.why else ""))
        click.echo(f"{iso_time(each.time)}  {verb}{_subject(each.scope, each.name)}  {by}")
    if not switches:
        click.echo("No stop is on record." if history else "Nothing is stopped.", err=True)


@click.command("resume", epilog='Example: toolrein resume --tool "send_*"')
@_switch_options
@actor_options
def resume(tool: str | None, agent: str | None, everything: bool, why: str | None, **where: Any) -> None:
    """Undo the `toolrein stop` that had the same --tool, --agent or --all. Other stops stay."""
    scope, name = _chosen_switch(tool, agent, everything)
    with acting(**where) as actor:
        changed = _switch(actor, scope, name, stopped=False, why=why)
        stops = _stops(actor)
    rules, subject = actor.ruleset.rules, _subject(scope, name)
    is_shadow = rules.mode == "shadow"
    still = f" {'Still on' if is_shadow else 'Still stopped'}: {_subjects(stops)}." if stops else ""
    if not changed:
        raise click.ClickException(f"There is no stop for {subject}.{still}")
    holding, _ = remaining_stops(stops, scope, name, rules)
    if is_shadow:
        click.echo(f"The switch for {subject} is off. In shadow mode it stopped nothing.{still}")
    elif holding:
        click.echo(
            f"The switch for {subject} is off, but it is still stopped by the switch for {_subjects(holding)}."
        )
    else:
        click.echo(f"Resumed {subject}.{still}")


def _stops(actor: Actor) -> list[SwitchRecord]:
    return actor.store.read_sync(lambda tx: tx.stops.all())


def _subjects(stops: Iterable[SwitchRecord]) -> str:
    return ", ".join(_subject(stop.scope, stop.name) for stop in stops)


def _switch(actor: Actor, scope: Scope, name: str, *, stopped: bool, why: str | None) -> bool:
    """Stop or resume. False if nothing changed."""
    if actor.person.is_read_only:
        raise DecisionError(f"{actor.person.name} is a viewer, and cannot throw a switch.", 403)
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
