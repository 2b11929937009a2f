"""`toolrein approvals`: list, approve and reject held calls, and revoke session grants."""

import time
from collections.abc import Iterator
from typing import Any

import click

from toolrein.approvals import deciding
from toolrein.approvals.people import is_shown
from toolrein.approvals.views import view
from toolrein.cli.acting import acting, actor_options
from toolrein.cli.formats import echo_json, json_lines
from toolrein.cli.options import json_option
from toolrein.core.records import Scope
from toolrein.core.text import visible
from toolrein.policy.arguments import Malformed, parse_value


def _json_object(_: click.Context, __: click.Parameter, text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        value = parse_value(text.removeprefix("\ufeff"))
    except Malformed as error:
        raise click.BadParameter(f"the arguments {error}.") from None
    if not isinstance(value, dict):
        raise click.BadParameter('expected a JSON object, such as {"to": "ops@example.com"}.')
    return value


@click.group("approvals")
def command() -> None:
    """List, approve and reject held calls."""


@command.command("list")
@click.option("--grants", is_flag=True, help="List the session grants that are in force instead.")
@actor_options
@json_option
def list_command(grants: bool, as_json: bool, **where: Any) -> None:
    """Print the calls that wait, oldest first. With an approver's token, those that they may decide."""
    with acting(**where) as (ruleset, _, store, person):
        now = time.time()
        found = store.read_sync(
            lambda tx: tx.approvals.session_grants(now) if grants else tx.approvals.pending()
        )
    items = [
        view(approval) for approval in found if approval.expires > now and is_shown(ruleset, person, approval)
    ]
    if as_json:
        echo_json(items)
    elif items:
        click.echo("\n\n".join("\n".join(map(visible, _card(item))) for item in items))
    else:
        click.echo("No session grant is in force." if grants else "No calls are waiting.", err=True)


@command.command(epilog="""Example: toolrein approvals approve apr_0123456789ab --args '{"amount": 50}'""")
@click.argument("approval_id", metavar="ID")
@click.option(
    "--args",
    "arguments",
    metavar="JSON",
    callback=_json_object,
    help="All the arguments, edited. A [REDACTED:...] that is left alone keeps its real value.",
)
@click.option(
    "--revision", type=click.IntRange(min=0), help="Approve only this revision, as `list` shows it."
)
@click.option(
    "--scope",
    type=click.Choice(["once", "session"], case_sensitive=False),
    default="once",
    show_default=True,
    help="`session` also stops this session from asking again about what `list` shows under Covers.",
)
@actor_options
def approve(
    approval_id: str, arguments: dict[str, Any] | None, revision: int | None, scope: Scope, **where: Any
) -> None:
    """Approve a held call."""
    with acting(**where) as (ruleset, redactor, store, person):
        approval = store.run_sync(
            lambda tx: deciding.approve(
                tx, ruleset, redactor, person, approval_id, time.time(), arguments, revision, scope
            )
        )
    missing = approval.needed - len(approval.votes)
    rest = f" It needs {missing} more." if missing > 0 else ""
    click.echo(visible(f"Approved {approval.id} ({approval.record.tool}) as {person.name}.{rest}"))
    if scope == "session":
        click.echo(visible(f"Its session will not ask again about {'; '.join(approval.covers.values())}."))
    if approval.revision:
        click.echo(f"Its arguments, as edited: {_json(approval.shown)}")


@command.command(epilog='Example: toolrein approvals reject apr_0123456789ab --why "Wrong recipient"')
@click.argument("approval_id", metavar="ID")
@click.option("--why", metavar="TEXT", help="The reason, which the model is told.")
@actor_options
def reject(approval_id: str, why: str | None, **where: Any) -> None:
    """Reject a held call."""
    with acting(**where) as (ruleset, redactor, store, person):
        approval = store.run_sync(
            lambda tx: deciding.reject(tx, ruleset, redactor, person, approval_id, time.time(), why)
        )
    click.echo(visible(f"Rejected {approval.id} ({approval.record.tool}) as {person.name}."))


@command.command(epilog="Example: toolrein approvals revoke apr_0123456789ab")
@click.argument("approval_id", metavar="ID")
@actor_options
def revoke(approval_id: str, **where: Any) -> None:
    """End a session grant, so that its session asks again."""
    with acting(**where) as (ruleset, redactor, store, person):
        approval = store.run_sync(
            lambda tx: deciding.revoke(tx, ruleset, redactor, person, approval_id, time.time())
        )
    click.echo(visible(f"Revoked {approval.id} ({approval.record.tool}) as {person.name}."))


def _json(arguments: dict[str, Any]) -> str:
    return next(json_lines([arguments])).rstrip()


def _card(item: dict[str, Any]) -> Iterator[str]:
    """The lines that describe one held call. Arguments are shown whole, since any part may matter."""
    yield f"{item['id']}  {item['tool']}  ({item['risk']} risk)"
    by = f" ({', '.join(item['approved_by'])})" if item["approved_by"] else ""
    is_offer = item["covers"] and item["status"] == "pending"
    rows = {
        "Held": "; ".join(item["why"]),
        "Covers": "; ".join(item["covers"]) + (" (with --scope session)" if is_offer else ""),
        "Agent": item["agent"],
        "User": item["user"],
        "Request": item["request"],
        "Arguments": _json(item["arguments"]),
        "Revision": str(item["revision"]),
        "Approvals": f"{len(item['approved_by'])} of {item['needed']}{by}",
        "Expires": item["expires"],
    }
    yield from (f"  {label:10} {text}" for label, text in rows.items() if text)
