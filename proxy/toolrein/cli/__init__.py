"""The command line. One file a command, each imported only when it runs, so that `--help` is quick."""

from importlib import import_module
from typing import Any

import click

from toolrein import __version__
from toolrein.core.errors import SetupError, StoreDown

_COMMANDS = {
    "serve": "Run the proxy.",
    "intercept": "Run the proxy behind HTTPS_PROXY, for a fixed base URL.",
    "mcp": "Serve an MCP server over stdio, and review its tools.",
    "demo": "Watch a scripted agent go through the proxy. Needs no key.",
    "init": "Write starter rules.",
    "check": "Check rule files.",
    "test": "Run the rules' test cases.",
    "explain": "Show what the rules do with a request or a call, and by which line.",
    "learn": "Draft rules from recorded traffic or tool definitions.",
    "replay": "Show which recorded verdicts other rules would change.",
    "lint": "Review tool definitions.",
    "key": "Make keys and tokens.",
    "approvals": "List, approve and reject held calls.",
    "stop": "Stop a tool, an agent or everything.",
    "resume": "Undo a stop.",
    "audit": "List, verify, export and prune the audit log.",
    "report": "Print spend, calls and refusals, dearest first.",
    "store": "Move an SQLite store into PostgreSQL.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = ("stop", "resume") if cmd_name == "resume" else (cmd_name, "command")
        command: click.Command = getattr(import_module(f"toolrein.cli.{module}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (SetupError, StoreDown) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="toolrein")
def main() -> None:
    """Govern the tool calls between AI agents and LLM APIs."""
