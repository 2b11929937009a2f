"""The steps of a start that a lone process, a supervisor and a worker have in common."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from toolrein.approvals import leases
from toolrein.approvals.notify import SIGNING_PURPOSE, Notifier, check_channels
from toolrein.approvals.waiter import ApprovalWaiter
from toolrein.core.errors import SetupError
from toolrein.core.log import log
from toolrein.core.network import is_loopback
from toolrein.enforcement.commit import Committed
from toolrein.enforcement.enforcer import Enforcer
from toolrein.gateway.app import Gateway
from toolrein.gateway.services import Services
from toolrein.policy.policy import Policy
from toolrein.policy.prices import load_catalogue
from toolrein.policy.shortfalls import alerts
from toolrein.rules.ruleset import RuleSet
from toolrein.server.listening import serving
from toolrein.server.settings import Settings
from toolrein.server.upkeep import every, renew_holds
from toolrein.store import Store
from toolrein.telemetry import Telemetry
from toolrein.transport.targets import Targets
from toolrein.transport.upstream import Upstreams


@dataclass
class _Reporter:
    """The enforcer's observer: it tells telemetry and people of what has been committed."""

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


def checked_targets(ruleset: RuleSet, settings: Settings) -> Targets:
    check_channels(ruleset.rules.approvals)
    targets = Targets(ruleset.rules, settings.upstream)
    holds_key = any(target.key for target in targets.all.values())
    if holds_key and ruleset.rules.agents is None and not is_loopback(settings.host):
        raise SetupError(
            f"Refusing to listen on {settings.host} with a provider key and no `agents`: anyone who can reach "
            "the port could spend it. Add an agent with `toolrein key new NAME`, or use --host 127.0.0.1."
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
    notifier = Notifier(admin_url, store.keys.derive(SIGNING_PURPOSE))
    stack.push_async_callback(notifier.close)
    targets, waiter = checked_targets(ruleset, settings), ApprovalWaiter(store, settings.max_requests)
    enforcer = Enforcer(store, Policy(ruleset), _Reporter(telemetry, notifier), waiter)
    stack.push_async_callback(enforcer.close)
    services = Services(enforcer, targets, telemetry, upstreams, waiter)
    stack.callback(services.rankers.close)
    await stack.enter_async_context(in_background(every(1, lambda _: enforcer.catch_up(), services)))
    await stack.enter_async_context(in_background(every(20, lambda _: store.maintain(time.time()), services)))
    return services


async def serve_proxy(
    stack: AsyncExitStack, services: Services, settings: Settings, listener: socket.socket
) -> None:
    waiter = services.waiter
    services.rankers.use_model(services.policy.rules.relevance.model)
    load_catalogue()  # now, so that the first request does not wait for it
    gateway = Gateway(services, settings.max_requests)
    await stack.enter_async_context(in_background(waiter.run()))
    await stack.enter_async_context(in_background(every(leases.RENEW_SECONDS, renew_holds, services)))
    await stack.enter_async_context(serving(gateway, listener))
    stack.callback(waiter.close)  # held replies end with their notes, and stay pending


@asynccontextmanager
async def in_background(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
