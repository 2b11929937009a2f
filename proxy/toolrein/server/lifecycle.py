"""The main process. It owns the admin port, the rule files and the audit log's export and retention.

With one worker it serves the proxy port too; with more, it leaves that port to them.
"""

import sys
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from toolrein.approvals.notify import run_chat_apps
from toolrein.console.app import admin_app
from toolrein.console.operations import Backend
from toolrein.core.errors import SetupError, StoreDown
from toolrein.core.log import log
from toolrein.gateway.services import Services
from toolrein.policy.limits import shared_meters
from toolrein.rules.loader import build_rules, locate_rules, read_sources
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.watch import watch_rules
from toolrein.server.assembly import (
    Settings,
    checked_targets,
    every,
    gauge_budgets,
    in_background,
    open_services,
    serve_proxy,
    tend_approvals,
    use_rules,
    watch_holds,
)
from toolrein.server.listening import bind, serving, url_of
from toolrein.server.retention import Retention
from toolrein.server.supervisor import Supervisor, WorkerConfig
from toolrein.store import Store, open_store
from toolrein.store.audit import id_index
from toolrein.store.audit.feed import Feed
from toolrein.store.totals.limits import note_limits
from toolrein.store.totals.updating import catch_up
from toolrein.telemetry import Telemetry
from toolrein.telemetry.pooling import PooledMetrics


@dataclass(frozen=True)
class Server:
    url: str
    admin_url: str
    rules_path: Path
    services: Services

    @property
    def store(self) -> Store:
        return self.services.store


@asynccontextmanager
async def running(settings: Settings, decisions: TextIO | None) -> AsyncIterator[Server]:
    if settings.workers > 1 and sys.platform == "win32":
        raise SetupError("Workers cannot share a port on Windows. Leave out --workers.")
    if settings.tls:
        settings.tls.check()
    rules_path = locate_rules(settings.rules)
    sources = read_sources(rules_path)
    ruleset = build_rules(sources)
    checked_targets(ruleset, settings)  # fail before a store is created
    async with AsyncExitStack() as stack:
        proxy_socket = stack.enter_context(bind(settings.host, settings.port, "--port"))
        admin_socket = stack.enter_context(bind(settings.host, settings.admin_port, "--admin-port"))
        admin_url = url_of(admin_socket, settings.tls)
        store = stack.enter_context(open_store(settings.store))
        pooled = PooledMetrics() if settings.workers > 1 else None
        telemetry = Telemetry(decisions, lambda: Feed(store), pooled)
        stack.callback(telemetry.close)
        services = await open_services(stack, settings, ruleset, store, telemetry, admin_url)
        backend = Backend(
            store, telemetry, lambda: services.policy, lambda: services.rules_error, services.waiter.wake
        )
        _announce(ruleset, telemetry)
        start = WorkerConfig(settings, sources, admin_url, proxy_socket.fileno())
        supervisor = Supervisor(start, proxy_socket, pooled.pool) if pooled else None

        in_background(stack, _follow_rules(rules_path, services, settings, supervisor))
        in_background(stack, every(1, tend_approvals, services))
        in_background(stack, every(5, gauge_budgets, services))
        in_background(stack, run_chat_apps(store, lambda: services.policy, admin_url, services.waiter.wake))
        in_background(stack, every(1, lambda _: store.checkpoint(), services))
        in_background(stack, every(5, _update_totals, services))
        in_background(stack, Retention(settings.store).run(lambda: services.policy.rules.audit.keep))
        with suppress(StoreDown):  # the next update tries again
            await _note_limits(services)
        admin = admin_app(
            backend,
            supervisor.gather_metrics if supervisor else None,
            lambda: services.enforcer.outage.can_serve(services.policy),
        )
        await stack.enter_async_context(serving(admin, admin_socket, settings.tls))
        if supervisor:
            # Gather between scrapes too, so that few counts are lost if a worker is killed.
            in_background(stack, every(5, lambda _: supervisor.gather_metrics(), services))
            await stack.enter_async_context(supervisor.running())
        else:
            await serve_proxy(stack, services, settings, proxy_socket)
        yield Server(url_of(proxy_socket, settings.tls), admin_url, rules_path, services)


@asynccontextmanager
async def running_without_ports(settings: Settings, admin_url: str) -> AsyncIterator[Services]:
    """For `mcp run`, whose stdout is the client's. The console, chat buttons and retention need `serve`."""
    rules_path = locate_rules(settings.rules)
    ruleset = build_rules(read_sources(rules_path))
    checked_targets(ruleset, settings)
    async with AsyncExitStack() as stack:
        store = stack.enter_context(open_store(settings.store))
        telemetry = Telemetry(sys.stderr, lambda: Feed(store))
        stack.callback(telemetry.close)
        services = await open_services(stack, settings, ruleset, store, telemetry, admin_url)
        services.admin_url = ""
        _announce(ruleset, telemetry)
        in_background(stack, _follow_rules(rules_path, services, settings, None))
        in_background(stack, every(1, tend_approvals, services))
        in_background(stack, every(1, lambda _: store.checkpoint(), services))
        in_background(stack, every(5, _update_totals, services))
        watch_holds(stack, services)
        yield services


async def _update_totals(services: Services) -> None:
    await _note_limits(services)
    await catch_up(services.store)
    await id_index.catch_up(services.store)


async def _note_limits(services: Services) -> None:
    store, now = services.store, time.time()
    meters = [meter for meter, _ in shared_meters(services.policy, now)]
    await note_limits(store, meters, now)


def _share(supervisor: Supervisor, path: Path, ruleset: RuleSet) -> None:
    """Send edited rules to the workers, as text, since compiled rules cannot be pickled."""
    sources = read_sources(path)
    if build_rules(sources).version != ruleset.version:
        raise SetupError("changed while it was being loaded")
    supervisor.share_rules(sources)


def _announce(ruleset: RuleSet, telemetry: Telemetry) -> None:
    telemetry.rules_loaded(ruleset.version)
    for warning in ruleset.warnings:
        log.warning("%s", warning)


async def _follow_rules(
    path: Path, services: Services, settings: Settings, supervisor: Supervisor | None
) -> None:
    def on_loaded(ruleset: RuleSet) -> None:
        checked_targets(ruleset, settings)  # an edit that is refused goes no further
        if supervisor:
            _share(supervisor, path, ruleset)
        elif not settings.mcp_server:
            services.rankers.use_model(ruleset.rules.relevance.model)
        use_rules(services, ruleset, settings)
        services.rules_error = None
        log.info("Rules reloaded: version %s.", ruleset.version)
        _announce(ruleset, services.telemetry)

    def on_failed(error: SetupError) -> None:
        services.telemetry.rules_failed()
        services.rules_error = str(error)
        log.error(
            "The edited rules were not loaded; version %s stays.\n%s", services.policy.ruleset.version, error
        )

    await watch_rules(path, services.policy.ruleset, on_loaded, on_failed)
