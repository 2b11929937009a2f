"""`toolrein mcp`: the commands for the servers under `mcp` in the rules."""

import asyncio
import signal
from contextlib import suppress
from pathlib import Path

import click

from toolrein.cli.mcp_tools import accept, server_named, tools
from toolrein.cli.options import flag, rules_option, store_option
from toolrein.core.identity import DEFAULT_AGENT, MAX_LABEL_LENGTH, Identity
from toolrein.mcp.stdio import serve_stdio
from toolrein.rules.loader import build_rules, locate_rules, read_sources
from toolrein.server import Settings
from toolrein.server.assembly import run_process
from toolrein.server.lifecycle import running_without_ports


@click.group("mcp")
def command() -> None:
    """Serve an MCP server over stdio, and review its tools."""


command.add_command(tools)
command.add_command(accept)


@command.command("run")
@click.argument("name")
@rules_option
@store_option
@flag("agent", metavar="NAME", help="The agent that the client acts as. Needed if the rules have `agents`.")
@flag("task", metavar="NAME", help="The task, as in x-toolrein-task.")
@flag("session", metavar="ID", help="The session, as in x-toolrein-session.")
def run(
    name: str,
    rules_path: Path | None,
    store_location: str | None,
    agent: str | None,
    task: str | None,
    session: str | None,
) -> None:
    """Serve the server NAME over stdio, for a client that only starts commands.

    \b
    Example:
      toolrein mcp run files --rules /etc/toolrein/rules
    """
    rules = build_rules(read_sources(locate_rules(rules_path))).rules
    server_named(rules, name)
    if (agent or DEFAULT_AGENT) not in rules.agent_names():
        raise click.UsageError(f"--agent must be one of: {', '.join(rules.agent_names())}.")
    if len(session or "") > MAX_LABEL_LENGTH:
        raise click.UsageError(f"--session is over {MAX_LABEL_LENGTH} characters.")
    identity = Identity(agent or DEFAULT_AGENT, session=session, task=task)
    run_process(_serve(Settings(rules_path, store_location, mcp_server=name), name, identity))


async def _serve(settings: Settings, name: str, identity: Identity) -> None:
    async with running_without_ports(settings, f"http://{settings.host}:{settings.admin_port}") as services:
        serving = asyncio.create_task(serve_stdio(services, name, identity))

        def on_signal(number: int, frame: object) -> None:
            signal.signal(number, signal.SIG_DFL)  # a second one does not wait for open calls
            serving.get_loop().call_soon_threadsafe(serving.cancel)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, on_signal)
        with suppress(asyncio.CancelledError):
            await serving
