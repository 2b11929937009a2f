"""`toolrein demo`."""

import asyncio
import io
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import click
from click.core import ParameterSource
from rich.console import Console

from toolrein.cli.options import PORT, flag
from toolrein.cli.serve import run_until_stopped
from toolrein.console.app import sign_in_link
from toolrein.demo.play import play
from toolrein.demo.traffic.runner import traffic
from toolrein.server import Settings

_PAUSE_SECONDS = 0.35
_WIDEST = 100
_FAST_PACE = 0.1


@click.command("demo", context_settings={"show_default": True})
@flag("fast", is_flag=True, help="Do not pause between lines. Traffic runs ten times as fast.")
@flag("traffic", is_flag=True, help="Keep varied traffic running until stopped, to fill the dashboards.")
@flag("host", default="127.0.0.1", help="With --traffic: the address to listen on.")
@flag("port", type=PORT, default=8484, help="With --traffic: the proxy's port.")
@flag("admin-port", type=PORT, default=8485, help="With --traffic: the port of /metrics and the console.")
@click.pass_context
def command(ctx: click.Context, /, fast: bool, traffic: bool, **addresses: Any) -> None:
    """Watch a scripted agent go through the proxy.

    Needs no key and no network, and leaves no files behind. In a terminal, it ends with a call
    for you to decide in the console.

    \b
    Example:
      toolrein demo --traffic --port 0 --admin-port 8495
    """
    if traffic:
        run_until_stopped(_traffic(Settings(**addresses), _FAST_PACE if fast else 1))
        return
    for name in addresses:
        if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --traffic.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has a ✓
    console = Console(highlight=False)
    console.width = min(console.width, _WIDEST)
    watched = sys.stdout.isatty()  # not rich's guess, which FORCE_COLOR changes
    asyncio.run(play(console, pause=_PAUSE_SECONDS if watched and not fast else 0, watched=watched))


@asynccontextmanager
async def _traffic(addresses: Settings, pace: float) -> AsyncIterator[str]:
    async with traffic(addresses, pace, sys.stdout) as server:
        # The link is a credential, so it goes to a terminal and never to a log.
        console = sign_in_link(server.store, server.admin_url) if sys.stdout.isatty() else server.admin_url
        yield (
            f"Scripted agents are working through the proxy at {server.url}. Ctrl-C stops them.\n"
            f"Metrics: {server.admin_url}/metrics\nConsole: {console}\n"
        )
