import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from toolrein import __version__
from toolrein.cli.options import flag
from toolrein.cli.serve import run_until_stopped, server_options, summary
from toolrein.core.errors import SetupError
from toolrein.intercept.environment import exports
from toolrein.server import Settings


@click.command("intercept", context_settings={"show_default": True})
@server_options(port=8486, port_help="For HTTPS_PROXY.", workers_help="Only 1: mitmproxy is one process.")
@flag(
    "mode",
    default="regular",
    metavar="MODE",
    help="`regular`, or `reverse:URL` to stand in for one provider.",
)
@click.option("--addon-path", is_flag=True, help="Print the script to give to `mitmdump -s`, and exit.")
def command(
    rules_path: Path | None, store_location: str | None, mode: str, addon_path: bool, **flags: Any
) -> None:
    """Run the proxy behind HTTPS_PROXY, for an agent whose base URL cannot be changed.

    \b
    Example:
      toolrein intercept --rules rules
    """
    if flags["workers"] > 1:
        raise click.UsageError(
            "`toolrein intercept` cannot use more than one worker, since mitmproxy is one process. "
            "Leave out --workers and TOOLREIN_WORKERS, or use `toolrein serve`."
        )
    if sys.version_info[:2] == (3, 11):
        raise SetupError(
            "`toolrein intercept` needs Python 3.12 or newer, as mitmproxy does, and this is 3.11. "
            "Install toolrein on a newer Python, or use `toolrein serve`."
        )
    if find_spec("mitmproxy") is None:
        raise SetupError("`toolrein intercept` needs mitmproxy. Install it with `pip install mitmproxy`.")
    if addon_path:
        click.echo(files("toolrein.intercept") / "script.py")
    else:
        run_until_stopped(_intercepting(Settings(rules_path, store_location, **flags), mode))


@asynccontextmanager
async def _intercepting(settings: Settings, mode: str) -> AsyncIterator[str]:
    from toolrein.intercept.runner import intercepting  # imports mitmproxy

    async with intercepting(settings, mode, decisions=sys.stdout) as door:
        if door.stands_for:
            advice = f"Use this address in place of {door.stands_for}:\n\n    {door.url}\n\nCA: {door.ca}"
        else:
            lines = "".join(f"    {line}\n" for line in exports(door.url, door.ca, door.bundle))
            advice = f"In the agent's shell, for Python, Node and curl:\n\n{lines}"
        yield f"toolrein {__version__} is intercepting. {advice}\n{summary(door.server)}"
