"""`toolrein approvals`: list, approve and reject held calls, and revoke session grants."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, get_args

import click

from toolrein.approvals import deciding
from toolrein.approvals.people import DecisionError, is_shown
from toolrein.approvals.quorum import quorum_of
from toolrein.approvals.search import Order, Search
from toolrein.approvals.views import current_view, is_awaited
from toolrein.cli.acting import Actor, acting, actor_options
from toolrein.cli.formats import echo_json, json_lines
from toolrein.cli.options import json_option
from toolrein.core.approvals import Approval
from toolrein.core.records import Scope
from toolrein.core.text import visible
from toolrein.policy.arguments import Malformed, parse_value
from toolrein.store import Transaction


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
@click.option("--uncollected", is_flag=True, help="List approved calls that no agent has collected instead.")
@click.option("--tool", metavar="GLOB", help="Only calls to this tool.")
@click.option("--agent", metavar="GLOB", help="Only this agent's calls.")
@click.option("--user", metavar="GLOB", help="Only this user's calls.")
@click.option("--waiting", is_flag=True, help="Only calls whose agent is still waiting.")
@click.option(
    "--order",
    type=click.Choice(get_args(Order)),
    help="What comes first. Default: oldest, or with --grants newest.",
)
@click.option("--limit", type=click.IntRange(min=1), help="Print at most this many.")
@click.option("--offset", type=click.IntRange(min=0), default=0, help="Skip this many first.")
@actor_options
@json_option
def list_command(
    grants: bool,
    uncollected: bool,
    tool: str | None,
    agent: str | None,
    user: str | None,
    waiting: bool,
    order: Order | None,
    limit: int | None,
    offset: int,
    as_json: bool,
    **where: Any,
) -> None:
    """Print the calls that wait, oldest first. With an approver's token, those that they may decide."""
    if grants and uncollected:
        raise click.UsageError("Give --grants or --uncollected, not both.")
    search, now = Search(tool, agent, user), time.time()

    def read(tx: Transaction) -> list[dict[str, Any]]:
        if grants:
            found = tx.approvals.session_grants(now)
        else:
            found = tx.approvals.granted(sys.maxsize) if uncollected else tx.approvals.pending()
        shown = [
            each
            for each in search.ordered(found, order or ("newest" if grants else "oldest"))
            if each.expires > now
            and is_shown(ruleset, person, each)
            and (not waiting or is_awaited(tx, each, now))
        ]
        return [current_view(tx, ruleset, each, now) for each in shown[offset:][:limit]]

    with acting(**where) as (ruleset, _, store, person):
        items = store.read_sync(read)
    if as_json:
        echo_json(items)
    elif items:
        click.echo("\n\n".join("\n".join(map(visible, _card(item))) for item in items))
    elif any(search) or waiting or offset or uncollected:
        click.echo("No calls match.", err=True)
    else:
        click.echo("No session grant is in force." if grants else "No calls are waiting.", err=True)


@command.command(epilog="""Example: toolrein approvals approve apr_0123456789ab --args '{"amount": 50}'""")
@click.argument("approval_ids", metavar="ID...", nargs=-1, required=True)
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
    approval_ids: tuple[str, ...],
    arguments: dict[str, Any] | None,
    revision: int | None,
    scope: Scope,
    **where: Any,
) -> None:
    """Approve held calls. An edit that the rules would refuse changes nothing."""
    if len(approval_ids) > 1 and (arguments is not None or revision is not None):
        raise click.UsageError("--args and --revision are for one call. Give one ID.")
    with acting(**where) as actor:
        for approval in _decide_each(actor, approval_ids, deciding.approve, arguments, revision, scope):
            quorum = quorum_of(actor.ruleset, approval)
            missing = quorum.needed - len(quorum.votes)
            rest = f" It needs {missing} more." if missing > 0 else ""
            click.echo(
                visible(f"Approved {approval.id} ({approval.record.tool}) as {actor.person.name}.{rest}")
            )
            if quorum.why_unreachable:
                click.echo(visible(quorum.why_unreachable))
            if scope == "session":
                click.echo(
                    visible(f"Its session will not ask again about {'; '.join(approval.covers.values())}.")
                )
            if approval.revision:
                click.echo(f"Its arguments, as edited: {_json(approval.shown)}")


@command.command(epilog='Example: toolrein approvals reject apr_0123456789ab --why "Wrong recipient"')
@click.argument("approval_ids", metavar="ID...", nargs=-1, required=True)
@click.option("--why", metavar="TEXT", help="The reason, which the model is told.")
@actor_options
def reject(approval_ids: tuple[str, ...], why: str | None, **where: Any) -> None:
    """Reject held calls."""
    with acting(**where) as actor:
        for approval in _decide_each(actor, approval_ids, deciding.reject, why):
            click.echo(visible(f"Rejected {approval.id} ({approval.record.tool}) as {actor.person.name}."))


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


def _decide_each(
    actor: Actor, approval_ids: Iterable[str], decision: Callable[..., Approval], *details: object
) -> Iterator[Approval]:
    """One that cannot be decided does not stop the others. The exit status is then 1."""
    ruleset, redactor, store, person = actor

    def decide(approval_id: str) -> Approval:
        return store.run_sync(
            lambda tx: decision(tx, ruleset, redactor, person, approval_id, time.time(), *details)
        )

    errors = []
    for approval_id in dict.fromkeys(approval_ids):
        try:
            yield decide(approval_id)
        except DecisionError as error:
            errors.append(visible(str(error)))
    if errors:
        raise click.ClickException("\n".join(errors))


def _json(arguments: dict[str, Any]) -> str:
    return next(json_lines([arguments])).rstrip()


def _card(item: dict[str, Any]) -> Iterator[str]:
    """The lines that describe one held call. Arguments are shown whole, since any part may matter."""
    yield f"{item['id']}  {item['tool']}  ({item['risk']} risk)"
    by = f" ({', '.join(item['approved_by'])})" if item["approved_by"] else ""
    is_offer = item["covers"] and item["status"] == "pending"
    earlier, void = item["repeats"], item["void_votes"]
    edits = (
        f"{each['by']} changed {_json(each['before'])} to {_json(each['after'])}" for each in item["edits"]
    )
    rows = {
        "Held": "; ".join(item["why"]),
        "Covers": "; ".join(item["covers"]) + (" (with --scope session)" if is_offer else ""),
        "Repeats": earlier and f"{earlier['id']}, which was released at {earlier['released']}",
        "Agent": item["agent"] + (" (still waiting)" if item["agent_waiting"] else ""),
        "User": item["user"],
        # In a row of its own, since a client could put any mark into the name that it gives.
        "Verified": item["user_verified"] and "a token from the identity provider named this user",
        "Request": item["request"],
        "Arguments": _json(item["arguments"]),
        "Edits": "; ".join(edits),
        "Revision": str(item["revision"]),
        "Approvals": f"{len(item['approved_by'])} of {item['needed']}{by}",
        "Void votes": void and f"{', '.join(void)} (may no longer approve it)",
        "Blocked": item["unreachable"],
        "Expires": item["expires"],
    }
    yield from (f"  {label:10} {text}" for label, text in rows.items() if text)
