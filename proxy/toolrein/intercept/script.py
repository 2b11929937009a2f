"""The script for a user's own mitmdump or mitmweb: `mitmdump -s "$(toolrein intercept --addon-path)"`."""

import asyncio
import os
import threading
from concurrent.futures import Future
from pathlib import Path

from mitmproxy import addonmanager, ctx
from mitmproxy.proxy.mode_specs import ProxyMode

from toolrein.core.errors import SetupError, StoreDown
from toolrein.core.log import log
from toolrein.intercept.addon import InterceptAddon
from toolrein.intercept.environment import forget_own_proxy
from toolrein.intercept.runner import check_mode
from toolrein.rules.formats import upstream_url
from toolrein.server import Server, Settings, lifecycle  # a bare `running` here would be taken for a hook

_OPTIONS = {
    "rules": "A rule file, or a folder of them.",
    "store": "An SQLite file or a postgresql:// URL.",
    "upstream": "The URL of the `openai` upstream, in place of the rules'.",
    "admin_port": "The port for operators.",
}


class GatewayThread:
    """Runs the gateway on its own thread and loop, since mitmproxy starts and stops a script synchronously."""

    name = "toolrein-gateway"

    def __init__(self, door: InterceptAddon) -> None:
        self._door = door
        self._stop: Future[None] = Future()
        self._thread: threading.Thread | None = None

    def load(self, loader: addonmanager.Loader) -> None:
        for name, meaning in _OPTIONS.items():
            loader.add_option(
                f"toolrein_{name}", str, os.environ.get(f"TOOLREIN_{name.upper()}", ""), meaning
            )

    def running(self) -> None:
        if self._thread:
            return
        modes = [ProxyMode.parse(spec) for spec in ctx.options.mode]
        for mode in modes:
            forget_own_proxy(
                mode.listen_host(ctx.options.listen_host), mode.listen_port(ctx.options.listen_port) or 0
            )
        started: Future[Server] = Future()
        try:
            self._thread = threading.Thread(
                target=asyncio.run, args=[self._serve(_settings(), started)], daemon=True
            )
            self._thread.start()
            server = started.result()
            for mode in modes:
                check_mode(mode, server)
        except (SetupError, StoreDown) as error:
            log.error("toolrein did not start, so every request is refused. %s", error)
            return
        self._door.server = server
        log.info("toolrein is intercepting. Admin: %s Rules: %s", server.admin_url, server.rules_path)

    def done(self) -> None:
        self._door.server = None
        if self._thread:
            self._stop.set_result(None)
            self._thread.join()
            self._thread = None

    async def _serve(self, settings: Settings, started: Future[Server]) -> None:
        try:
            async with lifecycle.running(settings, decisions=None) as server:
                started.set_result(server)
                await asyncio.wrap_future(self._stop)
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)


def _settings() -> Settings:
    rules, store, upstream, admin_port = (getattr(ctx.options, f"toolrein_{name}") for name in _OPTIONS)
    if admin_port and not (admin_port.isdecimal() and int(admin_port) < 2**16):
        raise SetupError("toolrein_admin_port must be a number from 0 to 65535.")
    try:
        upstream = upstream and upstream_url(upstream)
    except ValueError as error:
        raise SetupError(f"toolrein_upstream: {error}") from None
    return Settings(
        rules=Path(rules).expanduser() if rules else None,
        store=store or None,
        port=0,
        admin_port=int(admin_port or Settings.admin_port),
        upstream=upstream or None,
    )


_door = InterceptAddon()
addons = [GatewayThread(_door), _door]
