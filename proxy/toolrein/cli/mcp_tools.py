"""`toolrein mcp tools` and `toolrein mcp accept`: a server's tools as the rules see them, and their pins."""

import asyncio
import difflib
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from toolrein.cli.formats import echo_json
from toolrein.cli.options import flag, json_option, rules_option, store_option
from toolrein.core.errors import ProxyError, SetupError
from toolrein.core.identity import Identity
from toolrein.core.text import visible
from toolrein.enforcement import pins
from toolrein.enforcement.pins import Pins
from toolrein.mcp.definitions import list_all, tool_of
from toolrein.mcp.link import connected, ignore
from toolrein.mcp.messages import Message
from toolrein.policy.policy import Policy
from toolrein.policy.session import Conversation
from toolrein.rules.loader import load_rules, locate_rules
from toolrein.rules.mcp import McpServer
from toolrein.rules.schema import Rules
from toolrein.rules.values import NotOneOf
from toolrein.store import open_store
from toolrein.workbench.bench import agent_named, open_bench
from toolrein.workbench.explain.items import explain_tools


def server_named(rules: Rules, name: str) -> McpServer:
    if name not in rules.mcp:
        known = f"They have: {', '.join(rules.mcp)}." if rules.mcp else "Name the right ones with --rules."
        raise SetupError(f"The rules have no server `{name}` under `mcp`. {known}")
    return rules.mcp[name]


@click.command("tools", epilog="Example: toolrein mcp tools files --agent coder")
@click.argument("name")
@rules_option
@store_option
@flag("agent", metavar="NAME", help="Who asks. Needed if the rules have several agents.")
@flag("task", metavar="NAME", help="The task, as in x-toolrein-task.")
@json_option
def tools(
    name: str,
    rules_path: Path | None,
    store_location: str | None,
    agent: str | None,
    task: str | None,
    as_json: bool,
) -> None:
    """List the tools of the server NAME, each with its risk and state: kept, held, hidden or changed."""
    ruleset = load_rules(locate_rules(rules_path))
    server = server_named(ruleset.rules, name)
    try:
        identity = Identity(agent_named(ruleset.rules, agent), task=task)
    except NotOneOf as error:
        raise click.BadParameter(f"{error}.", param_hint="--agent") from None
    definitions, changed = _definitions(name, server), set[str]()
    if server.pin:
        with open_store(store_location) as store:
            pinned = store.read_sync(lambda tx: Pins.read(tx, name))
        if pinned.accepted is not None:
            changed = {f"mcp.{name}.{each}" for each in pinned.differences(definitions)}
    with open_bench(ruleset) as bench:
        session = bench.run(
            bench.enforcer.open(
                bench.policy, identity, Conversation([tool_of(name, each) for each in definitions])
            )
        )
        if session.refusal:
            raise click.BadParameter(visible(session.refusal.message), param_hint="--task")
        how: dict[str, Any] = {
            "status": "changed",
            "reason": None,
            "rule": server.at("pin"),
            "detail": f"see `toolrein mcp accept {name}`",
        }
        items = [each | how if each["tool"] in changed else each for each in explain_tools(bench, session)]
    if as_json:
        echo_json(items)
        return
    width = max((len(visible(each["tool"])) for each in items), default=0)
    for each in items:
        why = [each["detail"], each["rule"] and f"({each['rule']})", each["shadow"] and "[shadow]"]
        line = f"{visible(each['tool']):{width}}  {each['risk']:8}  {each['status']:7}  {' '.join(filter(None, why))}"
        click.echo(visible(line).rstrip())


@click.command("accept", epilog="Example: toolrein mcp accept tracker")
@click.argument("name")
@rules_option
@store_option
@flag(
    "dry-run",
    prefix="TOOLREIN_ACCEPT_",
    is_flag=True,
    help="Only show the difference. The status is 1 if there is one.",
)
def accept(name: str, rules_path: Path | None, store_location: str | None, dry_run: bool) -> None:
    """Show how the tools of the server NAME differ from their pins, and accept them. A terminal is asked first."""
    ruleset = load_rules(locate_rules(rules_path))
    server = server_named(ruleset.rules, name)
    if not server.pin:
        raise SetupError(f"The server `{name}` has no pins. Add `pin: true` to its entry under `mcp`.")
    definitions = _definitions(name, server)
    with open_store(store_location) as store:
        pinned = store.read_sync(lambda tx: Pins.read(tx, name))
        # A server may offer some tools only to clients that can do more than this command.
        listed = {each["name"] for each in definitions}
        changes = {tool: parts for tool, parts in pinned.changed.items() if tool not in listed}
        changes |= pinned.differences(definitions)
        for tool, parts in changes.items():
            for line in _difference(tool, (pinned.accepted or {}).get(tool), parts):
                click.secho(visible(line), fg={"+": "green", "-": "red"}.get(line[:1]))
        if dry_run:
            raise SystemExit(1 if changes else 0)
        if changes and sys.stdin.isatty():
            click.confirm("Accept these definitions?", abort=True)
        policy = Policy(ruleset)
        store.run_sync(lambda tx: pins.accept(tx, policy, name, changes, time.time()))
    click.echo(visible(f"Accepted: {', '.join(changes)}.") if changes else "No tool has changed.")


def _definitions(name: str, server: McpServer) -> list[Message]:
    async def fetch() -> list[Message]:
        async with connected(name, server) as connection:
            return await list_all(connection, {}, ignore)

    try:
        return asyncio.run(fetch())
    except ProxyError as error:
        raise SetupError(visible(error.message)) from None


def _difference(tool: str, before: Any, after: Any) -> Iterator[str]:
    old, new = (
        [] if each is None else json.dumps(each, indent=2, sort_keys=True, ensure_ascii=False).split("\n")
        for each in (before, after)
    )
    return difflib.unified_diff(old, new, f"{tool}, pinned", f"{tool}, now", lineterm="")
