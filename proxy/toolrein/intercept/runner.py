"""Runs mitmproxy and the gateway in one process."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

from mitmproxy import certs, master, options
from mitmproxy.addons import core, disable_h2c, next_layer, proxyserver, tlsconfig
from mitmproxy.proxy.mode_specs import ProxyMode, ReverseMode
from yarl import URL

from toolrein.core.errors import SetupError
from toolrein.intercept.addon import InterceptAddon, is_supported
from toolrein.intercept.destinations import upstreams_at
from toolrein.intercept.environment import forget_own_proxy, write_bundle
from toolrein.server import Server, Settings, running
from toolrein.server.listening import bind


@dataclass(frozen=True)
class Interception:
    server: Server
    url: str
    ca: Path
    bundle: Path
    stands_for: str | None  # in reverse mode, the provider's address


@asynccontextmanager
async def intercepting(
    settings: Settings, spec: str, decisions: TextIO | None
) -> AsyncIterator[Interception]:
    """mitmproxy takes `settings.port`, and the gateway a free one."""
    mode = _parse_mode(spec)
    bind(settings.host, settings.port, "--port").close()  # for a clear error, if the port is taken
    forget_own_proxy(settings.host, settings.port)
    # mitmproxy closes last, so that the replies which the gateway is finishing get through.
    async with AsyncExitStack() as last, running(replace(settings, port=0), decisions) as server:
        check_mode(mode, server)
        folder = server.store.head.path.with_name("ca")
        ca, bundle = _authority(folder)
        port = await last.enter_async_context(_mitmproxy(InterceptAddon(server), settings, mode, folder))
        url = str(URL(server.url).with_port(port))
        yield Interception(server, url, ca, bundle, mode.data if isinstance(mode, ReverseMode) else None)


def _authority(folder: Path) -> tuple[Path, Path]:
    """The CA's certificate, and a bundle with it. Loaded here first, since mitmproxy would only log damage."""
    ca = folder / f"{options.CONF_BASENAME}-ca-cert.pem"
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        certs.CertStore.from_store(folder, options.CONF_BASENAME, key_size=2048)
        return ca, write_bundle(ca)
    except (OSError, ValueError, TypeError) as error:
        cause = error if isinstance(error, OSError) else "it is damaged; delete the folder to make a new one"
        raise SetupError(f"Cannot use the certificate authority in {folder}: {cause}.") from None


def _parse_mode(spec: str) -> ProxyMode:
    try:
        mode = ProxyMode.parse(spec)
    except ValueError:
        mode = None
    if mode is None or "@" in spec or not is_supported(mode):
        raise SetupError(
            "--mode takes `regular`, or `reverse:` and a URL with no path: reverse:https://api.openai.com"
        )
    return mode


def check_mode(mode: ProxyMode, server: Server) -> None:
    if not is_supported(mode):
        raise SetupError(f"toolrein works in the modes regular and reverse:http(s), not in {mode.type_name}.")
    if isinstance(mode, ReverseMode) and not upstreams_at(
        server.services.targets.all.values(), [mode.address]
    ):
        raise SetupError(f"{mode.data} is not an upstream. Add it under `upstreams` in the rules.")


@asynccontextmanager
async def _mitmproxy(
    door: InterceptAddon, settings: Settings, mode: ProxyMode, folder: Path
) -> AsyncIterator[int]:
    logging.getLogger("mitmproxy").setLevel(logging.WARNING)
    proxy = master.Master(options.Options(), asyncio.get_running_loop())
    listener = proxyserver.Proxyserver()
    # The order is mitmdump's, where scripts come before the choice of a layer.
    proxy.addons.add(
        core.Core(), disable_h2c.DisableH2C(), listener, door, next_layer.NextLayer(), tlsconfig.TlsConfig()
    )
    proxy.options.update(
        mode=[mode.full_spec],
        listen_host=settings.host,
        listen_port=settings.port,
        confdir=str(folder),
        connection_strategy="lazy" if isinstance(mode, ReverseMode) else "eager",
    )
    try:
        if not await listener.setup_servers():
            raise SetupError(f"Cannot listen on {settings.host}:{settings.port}. Choose another with --port.")
        await proxy.running()
        yield listener.listen_addrs()[0][1]
    finally:
        await listener.servers.update([])
        await proxy.done()
        asyncio.get_running_loop().set_exception_handler(_unless_cancelled)


def _unless_cancelled(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Idle connections are cancelled at exit, which early releases of Python 3.12 report as an error."""
    if not isinstance(context.get("exception"), asyncio.CancelledError):
        loop.default_exception_handler(context)
