"""How many requests a second the write lock can serve over one limit, with no proxy in the way."""

import asyncio
import os
import time

import pytest

from support.audit_records import request, verdict
from toolrein.core.charges import Cap, Charge, Meter
from toolrein.core.records import ReleasedCall
from toolrein.store import open_store

REQUESTS = 5000
AT_ONCE = 128


def admit(tx):
    """This and `release` make the statements that the proxy does for a request with one call."""
    name = os.urandom(8).hex()
    assert not tx.stops.all()
    assert not tx.approvals.by_request("agent", name)
    tx.lookups.put("agent", name, name, time.time() + 3600)


def release(tx):
    now, name = time.time(), os.urandom(8).hex()
    meter = Meter("hot", "calls", (Cap(REQUESTS, "rate", "", None),), now + 3600, True, "all", "")
    assert not tx.stops.all()
    assert not tx.approvals.in_session("agent", name)
    assert not tx.calls.taken("agent", name)
    assert not tx.counters.check([Charge(meter, 1)], now)
    (level,) = tx.counters.add([Charge(meter, 1)], now)
    tx.calls.put(ReleasedCall("agent", name, "hot", name, name, None, None, "r", "t", "s", now))
    tx.audit.append([request(), verdict(name)])
    return level.used


@pytest.mark.crowd
def test_the_ceiling_on_one_hot_limit(database, monkeypatch):
    left, levels = iter(range(REQUESTS)), []

    async def client(store):
        for _ in left:
            await store.run(admit)
            levels.append(await store.run(release))

    async def crowd(stores):
        await asyncio.gather(*(client(stores[number % 2]) for number in range(AT_ONCE)))

    monkeypatch.setenv("PGOPTIONS", "-c synchronous_commit=on")
    with open_store(database) as one, open_store(database) as other:
        began = time.monotonic()
        asyncio.run(crowd([one, other]))
        rate = REQUESTS / (time.monotonic() - began)
    assert sorted(levels) == list(range(1, REQUESTS + 1))
    print(f"\nThe writes of {rate:.0f} requests a second; load average {os.getloadavg()[0]:.1f}")
