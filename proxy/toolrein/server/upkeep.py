"""Work that no request asks for: expiring approvals and gauging budgets."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from toolrein.approvals import deciding, leases
from toolrein.core.charges import Level
from toolrein.core.errors import StoreDown
from toolrein.core.log import log, log_bug
from toolrein.core.records import Record
from toolrein.gateway.services import Services
from toolrein.policy.limits import shared_meters
from toolrein.store import Transaction


async def every(seconds: float, work: Callable[[Services], Awaitable[None]], services: Services) -> None:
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
    """Expire what is due, and report decisions, which other processes make too."""
    store, now = services.store, time.time()

    def collect(tx: Transaction) -> list[Record]:
        deciding.expire_due(tx, now)
        return deciding.take_outbox(tx)

    if await store.read(lambda tx: deciding.has_work(tx, now)):
        services.telemetry.emit(await store.run(collect))
    services.telemetry.observe_pending(*await store.read(lambda tx: tx.approvals.pending_summary(now)))


async def gauge_budgets(services: Services) -> None:
    """Windows free up, and other processes spend, with no request here to show it."""
    now = time.time()
    meters = [meter for meter, _ in shared_meters(services.policy, now)]
    used = await services.store.read(lambda tx: [tx.counters.used(meter, now) for meter in meters])
    services.telemetry.observe_levels(
        [Level(meter, each, each) for meter, each in zip(meters, used, strict=True)]
    )


async def renew_holds(services: Services) -> None:
    """So that other processes know that the clients held here are still waiting."""
    if services.waiter.count:
        await services.store.run(lambda tx: leases.renew(tx, time.time()))
