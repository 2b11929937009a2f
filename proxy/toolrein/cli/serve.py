"""`toolrein serve`. `intercept` and `demo` reuse its flags, its banner and its handling of signals."""

import asyncio
import gc
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

import click

from toolrein import __version__
from toolrein.cli.options import (
    EXISTING_FILE,
    PORT,
    Decorator,
    flag,
    rules_option,
    store_option,
    together,
)
from toolrein.console.app import sign_in_link
from toolrein.rules.formats import upstream_url
from toolrein.server import Server, Settings, running
from toolrein.server.assembly import run_process


def _check_url(_: click.Context, __: click.Parameter, url: str | None) -> str | None:
    try:
        return url and upstream_url(url)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def server_options(port: int, port_help: str, workers_help: str) -> Decorator:
    return together(
        rules_option,
        store_option,
        flag("host", default="127.0.0.1", help="The address to listen on."),
        flag("port", type=PORT, default=port, help=port_help),
        flag("admin-port", type=PORT, default=8485, help="For operators."),
        flag(
            "upstream",
            metavar="URL",
            callback=_check_url,
            help="The URL of the `openai` upstream, in place of the rules'.",
        ),
        flag("workers", type=click.IntRange(1, 256), metavar="N", default=1, help=workers_help),
        flag(
            "max-requests",
            type=click.IntRange(min=1),
            metavar="N",
            default=Settings.max_requests,
            help="Open requests for each worker, past which it answers 503.",
        ),
    )


def run_until_stopped(service: AbstractAsyncContextManager[str]) -> None:
    """Run `service` until SIGINT or SIGTERM. Once it is up, it yields the banner to print."""
    run_process(_until_stopped(service))


async def _until_stopped(service: AbstractAsyncContextManager[str]) -> None:
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()

    def on_signal(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one does not wait for streams to drain
        loop.call_soon_threadsafe(stop.set)

    async with service as banner:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, on_signal)
        gc.freeze()  # what start-up made lives on, so the collector need not walk it again
        click.echo(banner)
        await stop.wait()


def summary(server: Server) -> str:
    policy = server.services.policy
    mode = ", shadow mode: nothing is enforced" if policy.shadow else ""
    upstreams = ", ".join(
        f"{target.name} at {target.server}" for target in server.services.targets.all.values()
    )
    link = sign_in_link(server.store, server.admin_url)
    # The link is a credential, so it goes to a terminal and never to a log.
    sign_in = (
        f"Sign in: {link}\n" if sys.stdout.isatty() else "Sign in with the token of `toolrein key admin`.\n"
    )
    return (
        f"Admin: {server.admin_url}\n{sign_in}"
        f"Rules: {server.rules_path} (version {policy.ruleset.version}{mode})\n"
        f"Store: {server.store.location}\n"
        f"Upstreams: {upstreams}\n"
    )


@click.command("serve", context_settings={"show_default": True})
@server_options(port=8484, port_help="For the SDK.", workers_help="Processes that serve the port.")
@flag("tls-cert", type=EXISTING_FILE, help="A PEM certificate chain, to serve both ports over HTTPS.")
@flag("tls-key", type=EXISTING_FILE, help="Its private key, unless the same file holds it.")
def command(rules_path: Path | None, store_location: str | None, **flags: Any) -> None:
    """Run the proxy.

    \b
    Example:
      toolrein serve --upstream http://localhost:11434/v1
    """
    if flags["tls_key"] and not flags["tls_cert"]:
        raise click.UsageError("--tls-key needs --tls-cert.")
    run_until_stopped(_serving(Settings(rules_path, store_location, **flags)))


@asynccontextmanager
async def _serving(settings: Settings) -> AsyncIterator[str]:
    async with running(settings, decisions=sys.stdout) as server:
        workers = f" with {settings.workers} workers" if settings.workers > 1 else ""
        yield (
            f"toolrein {__version__} is serving{workers}. Point your SDK at it:\n\n"
            f'    OpenAI(base_url="{server.url}/v1")\n\n{summary(server)}'
        )
