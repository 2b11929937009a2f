"""Pages and roll-ups, read a slice at a time, agree with the whole log."""

import asyncio
import random
import time
from functools import partial

import pytest

from support.audit_records import append, request, verdict
from toolrein.console.api.overview import Trends
from toolrein.store import open_store
from toolrein.store.audit import queries
from toolrein.store.audit.queries import AuditQuery, list_calls


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path, monkeypatch):
    place = tmp_path / "toolrein.db" if request.param == "sqlite" else request.getfixturevalue("database")
    monkeypatch.setattr(queries, "SCAN_ROWS", 7)
    with open_store(str(place)) as store:
        yield store


def test_paging_finds_each_call_once_under_any_filter(store):
    pick = random.Random(4).choice
    choices = {
        "session": ["s", "#t"],
        "tool": ["a", "b"],
        "agent": ["x", "y"],
        "verdict": ["allowed", "denied"],
    }
    for _ in range(150):
        append(
            store,
            request(),
            verdict(pick(range(100)), **{name: pick(each) for name, each in choices.items()}),
        )
    for _ in range(40):
        wanted = AuditQuery(**{name: pick([None, *each]) for name, each in choices.items()})
        newest = partial(queries.newest, wanted=wanted, most=3, may_see=lambda user: True)
        found, older = store.read_sync(partial(newest, before=None))
        while older:
            more, older = store.read_sync(partial(newest, before=older))
            found += more
        assert [call["ref"] for call in reversed(found)] == [
            call["ref"] for call in list_calls(store, wanted)
        ]


def test_trends_count_each_record_once_as_the_log_grows_and_the_period_widens(store):
    now = int(time.time()) // 60 * 60
    append(store, *(verdict(n, time=now - 60 * n, arguments={"q": "\ud83d"}) for n in range(100, 0, -1)))
    rolled = Trends(store)

    async def last(minutes):
        since = now - 60 * minutes
        while not await rolled.catch_up(since):
            pass
        (tally,) = await rolled.bars(range(since, now + 60, now + 60 - since))
        return tally.allowed, tally.denied, tally.micro_usd

    async def scenario():
        assert await last(10) == (10, 0, 50_000)
        refused = {"time": now, "verdict": "denied", "cost_micro_usd": 0}
        append(store, verdict("a", **refused), verdict("b", shadow=True, **refused), request(time=now))
        assert await asyncio.gather(last(200), last(200)) == [(101, 1, 501_500)] * 2

    asyncio.run(scenario())
