import json
import re
import secrets

import click

from toolrein.cli.options import json_option, store_option
from toolrein.rules.formats import key_digest
from toolrein.rules.values import ADMIN


def _printable_name(_: click.Context, __: click.Parameter, name: str) -> str:
    if not name.strip() or not name.strip().isprintable():
        raise click.BadParameter("expected a printable name, such as support")
    return name.strip()


def _yaml_key(name: str) -> str:
    return name if re.fullmatch(r"\w[\w.-]*", name) else json.dumps(name, ensure_ascii=False)


@click.group("key")
def command() -> None:
    """Make keys and tokens."""


@command.command(epilog="Example: toolrein key new support")
@click.argument("agent", callback=_printable_name)
@json_option
def new(agent: str, as_json: bool) -> None:
    """Make a key for AGENT, and print it with the lines for `agents`. The key is stored nowhere."""
    key = "trk_" + secrets.token_urlsafe(32)
    if as_json:
        click.echo(json.dumps({"agent": agent, "key": key, "key_sha256": key_digest(key)}))
        return
    click.echo(f"Give {agent} this API key. It is shown only once:\n\n  {key}\n")
    click.echo("Add this to a rule file, under its `agents:` if it has one:\n")
    click.echo(f'agents:\n  {_yaml_key(agent)}: {{key_sha256: "{key_digest(key)}"}}')


@command.command(epilog="Example: toolrein key approver alice")
@click.argument("name", callback=_printable_name)
@json_option
def approver(name: str, as_json: bool) -> None:
    """Make a token for an approver, and print it with the lines for `approvers`. It is stored nowhere."""
    if name.casefold() == ADMIN:
        raise click.BadParameter("the audit log keeps this name for the admin token", param_hint="NAME")
    token = "trp_" + secrets.token_urlsafe(32)
    if as_json:
        click.echo(json.dumps({"approver": name, "token": token, "token_sha256": key_digest(token)}))
        return
    click.echo(f"Give {name} this token. It is shown only once:\n\n  {token}\n")
    click.echo("Add this to a rule file, under its `approvers:` if it has one:\n")
    click.echo(f'approvals:\n  approvers:\n    {_yaml_key(name)}: {{token_sha256: "{key_digest(token)}"}}')


@command.command()
@store_option
def admin(store_location: str | None) -> None:
    """Print the admin token, which signs in to the console."""
    from toolrein.approvals.people import admin_token  # the store is slow to import
    from toolrein.store import open_store

    with open_store(store_location, create=False) as store:
        click.echo(admin_token(store))


@command.command()
@store_option
def webhook(store_location: str | None) -> None:
    """Print the secret that signs webhooks which have no `secret_env`."""
    from toolrein.approvals.notify import SIGNING_PURPOSE, signing_secret
    from toolrein.store import open_store

    with open_store(store_location, create=False) as store:
        click.echo(signing_secret(store.keys.derive(SIGNING_PURPOSE)))
