"""What a single process, a supervisor and a worker share: settings, start-up steps and background work."""

import asyncio
import gc
import logging
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolrein.approvals import deciding, leases
from toolrein.approvals.notify import SIGNING_PURPOSE, Notifier, check_channels
from toolrein.approvals.waiter import ApprovalWaiter
from toolrein.core.charges import Level
from toolrein.core.errors import SetupError, StoreDown
from toolrein.core.log import log, log_bug
from toolrein.core.network import is_loopback
from toolrein.core.records import Record
from toolrein.enforcement.commit import Committed
from toolrein.enforcement.enforcer import Enforcer
from toolrein.gateway.app import Gateway
from toolrein.gateway.services import Services
from toolrein.mcp.endpoint import Endpoint
from toolrein.mcp.workers import Workers
from toolrein.policy.limits import shared_meters
from toolrein.policy.policy import Policy
from toolrein.policy.prices import load_catalogue
from toolrein.policy.shortfalls import alerts
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.schema import Rules
from toolrein.server.listening import Tls, serving
from toolrein.server.own_checks import HttpChecker
from toolrein.store import Store, Transaction
from toolrein.telemetry import Telemetry
from toolrein.transport.targets import Targets
from toolrein.transport.upstream import Upstreams


@dataclass(frozen=True)
class Settings:
    rules: Path | None = None
    store: str | None = None
    host: str = "127.0.0.1"
    port: int = 8484
    admin_port: int = 8485
    upstream: str | None = None
    workers: int = 1
    max_requests: int = 4096  # for each worker
    tls_cert: Path | None = None
    tls_key: Path | None = None
    mcp_server: str | None = None  # the only thing that this process serves, over stdio

    @property
    def tls(self) -> Tls | None:
        return Tls(self.tls_cert, self.tls_key) if self.tls_cert else None


def run_process(main: Coroutine[Any, Any, None]) -> None:
    """Set up logging, the interpreter and the limit on open files, then run `main` on an event loop."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("toolrein").setLevel(logging.INFO)
    gc.set_threshold(5000, 10, 10)  # most objects die with their request, and need no collector
    # While another thread computes, the loop waits this long after each system call. The default is 5 ms.
    sys.setswitchinterval(0.0002)
    if sys.platform == "win32":
        from asyncio import run
    else:
        import resource

        from uvloop import run

        # A request takes two sockets, so the usual 1,024 would run out before any load is shed.
        _, allowed = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, allowed))
    run(main)


@dataclass
class _Reporter:
    """Passes what the enforcer has committed on to telemetry and the notification channels."""

    telemetry: Telemetry
    notifier: Notifier

    def committed(self, committed: Committed) -> None:
        settings, agent = committed.session.policy.rules.approvals, committed.session.caller.agent
        self.telemetry.emit(committed.records)
        self.telemetry.observe_levels(committed.levels)
        for alert in alerts(committed.levels):
            log.warning("%s (%s, agent %s)", alert.message, alert.rule, agent)
            self.notifier.budget(settings, alert, agent)
        for approval in committed.approvals:
            self.notifier.held(settings, approval)

    def store_failed(self) -> None:
        self.telemetry.store_failed()

    def tools_changed(self, policy: Policy, server: str, tools: Sequence[str]) -> None:
        log.warning("Pinned tools have changed. Run `toolrein mcp accept %s` to see how.", server)
        self.notifier.tools_changed(policy.rules.approvals, server, tools)


def checked_targets(ruleset: RuleSet, settings: Settings) -> Targets:
    check_channels(ruleset.rules.approvals)
    for check in ruleset.rules.checks.values():
        check.token()
    for name, server in ruleset.rules.mcp.items():
        if settings.mcp_server in (None, name):
            server.variables()
    if settings.mcp_server:
        return Targets(Rules(), None)  # it calls no provider, so it needs none of their keys
    if ruleset.rules.identity:
        ruleset.rules.identity.client_secret()
    targets = Targets(ruleset.rules, settings.upstream)
    holds_key = any(target.spends_ours for target in targets.all.values())
    if (holds_key or ruleset.rules.mcp) and ruleset.rules.agents is None and not is_loopback(settings.host):
        held, abuse = ("a provider key", "spend it") if holds_key else ("an MCP server", "call its tools")
        raise SetupError(
            f"Refusing to listen on {settings.host} with {held} and no `agents`: anyone who can reach "
            f"the port could {abuse}. Add an agent with `toolrein key new NAME`, or use --host 127.0.0.1."
        )
    return targets


def use_rules(services: Services, ruleset: RuleSet, settings: Settings) -> None:
    services.enforcer.policy, services.targets = Policy(ruleset), checked_targets(ruleset, settings)


async def open_services(
    stack: AsyncExitStack,
    settings: Settings,
    ruleset: RuleSet,
    store: Store,
    telemetry: Telemetry,
    admin_url: str,
) -> Services:
    upstreams = Upstreams()
    stack.push_async_callback(upstreams.close)
    notifier = Notifier(admin_url, store.keys.derive(SIGNING_PURPOSE), store)
    stack.push_async_callback(notifier.close)
    targets, waiter = checked_targets(ruleset, settings), ApprovalWaiter(store, settings.max_requests)
    checker = HttpChecker()
    stack.push_async_callback(checker.close)
    enforcer = Enforcer(store, Policy(ruleset), _Reporter(telemetry, notifier), waiter, checker=checker)
    stack.push_async_callback(enforcer.close)
    services = Services(enforcer, targets, telemetry, upstreams, waiter, admin_url)
    stack.callback(services.rankers.close)
    in_background(stack, every(1, lambda _: enforcer.catch_up(), services))
    in_background(stack, every(20, lambda _: store.maintain(time.time()), services))
    return services


async def serve_proxy(
    stack: AsyncExitStack,
    services: Services,
    settings: Settings,
    listener: socket.socket,
    workers: Workers | None = None,
) -> None:
    services.rankers.use_model(services.policy.rules.relevance.model)
    load_catalogue()  # now, so that the first request does not wait for it
    endpoint = Endpoint(services, Gateway(services, settings.max_requests), workers)
    stack.push_async_callback(endpoint.close)
    in_background(stack, every(1, lambda _: endpoint.tend(), services))
    watch_holds(stack, services)
    if workers:
        await stack.enter_async_context(serving(endpoint.serve_worker, workers.listener))
    await stack.enter_async_context(serving(endpoint, listener, settings.tls))
    stack.callback(endpoint.drain)
    stack.callback(services.waiter.close)  # held replies end with their notes, and stay pending


def watch_holds(stack: AsyncExitStack, services: Services) -> None:
    in_background(stack, services.waiter.run())
    in_background(stack, every(leases.RENEW_SECONDS, renew_holds, services))


def in_background(stack: AsyncExitStack, work: Coroutine[Any, Any, None]) -> None:
    """Run `work` as a task, which is cancelled when `stack` closes."""
    task = asyncio.create_task(work)

    @stack.push_async_callback
    async def cancel() -> None:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def every(seconds: float, work: Callable[[Services], Awaitable[None]], services: Services) -> None:
    """Repeat `work`, whatever it raises. An outage of the store is logged once."""
    was_down = False
    while True:
        await asyncio.sleep(seconds)
        try:
            await work(services)
            was_down = False
        except StoreDown as error:
            services.telemetry.store_failed()
            if not was_down:
                log.error("%s", error)
            was_down = True
        except Exception as error:
            log_bug("doing periodic work", error)


async def tend_approvals(services: Services) -> None:
    """Expire overdue approvals, and pass the decisions of every process on to telemetry."""
    store, now = services.store, time.time()

    def collect(tx: Transaction) -> list[Record]:
        deciding.expire_due(tx, now)
        return deciding.take_outbox(tx)

    if await store.read(lambda tx: deciding.has_work(tx, now)):
        services.telemetry.emit(await store.run(collect))
    services.telemetry.observe_pending(*await store.read(lambda tx: tx.approvals.pending_summary(now)))


async def gauge_budgets(services: Services) -> None:
    """Update the budget gauges. Usage changes without requests here: it ages out, and other processes spend."""
    now = time.time()
    shared = {meter.key: meter for meter, _ in shared_meters(services.policy, now)}
    meters = (services.telemetry.gauged_meters | shared).values()  # a tool's rate is known only once charged
    used = await services.store.read(lambda tx: [tx.counters.used(meter, now) for meter in meters])
    levels = [Level(meter, each, each) for meter, each in zip(meters, used, strict=True)]
    # Tools with equal rates share a series, which shows the last that is set: the fullest.
    services.telemetry.observe_levels(sorted(levels, key=lambda level: level.used))


async def renew_holds(services: Services) -> None:
    """Renew this process's lease, so that others know that the clients held here are still waiting."""
    if services.waiter.count:
        await services.store.run(lambda tx: leases.renew(tx, time.time()))
