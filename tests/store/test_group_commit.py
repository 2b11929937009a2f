import asyncio
import itertools
import random
import sqlite3
from functools import partial

import pytest

from support.audit_records import sql, sqlite_only, verdict
from support.held import hold
from toolrein.core.charges import Cap, Charge, Meter
from toolrein.core.errors import StoreDown
from toolrein.core.records import SwitchRecord
from toolrein.store import group_commit, open_store
from toolrein.store.audit.verification import verify


def meter(expires=60.0, key="k", windowed=True, most=100):
    return Meter(key, "calls", (Cap(most, "rate", "", None),), expires, windowed, "all", "")


def together(store, works):
    async def scenario():
        return await asyncio.gather(*map(store.run, works), return_exceptions=True)

    return asyncio.run(scenario())


def test_a_writer_that_fails_takes_nothing_from_those_that_share_its_commit(store):
    def writer(number):
        def work(tx):
            tx.counters.add([Charge(meter(), 1)], 0)
            tx.audit.append([verdict(number)])
            if number % 3 == 0:
                raise KeyError(number)
            return tx.counters.used(meter(), 0)

        return work

    outcomes = together(store, map(writer, range(90)))
    assert [each.args[0] for each in outcomes[::3]] == list(range(0, 90, 3))
    assert [each for each in outcomes if isinstance(each, int)] == list(range(1, 61))
    assert (verify(store).intact, verify(store).records) == (True, 60)


def test_a_database_error_fails_all_that_share_the_commit(store, path):
    sql(path, "DROP TABLE marks")
    outcomes = together(
        store,
        [lambda tx: tx.counters.add([Charge(meter(), 1)], 0), lambda tx: tx.lookups.put("a", "m", "s", 9)],
    )
    assert all(isinstance(each, StoreDown) for each in outcomes)
    assert store.read_sync(lambda tx: tx.counters.used(meter(), 0)) == 0


def test_a_writer_that_is_cancelled_just_after_its_commit_learns_of_it(store):
    seen = []

    async def scenario():
        async def writer():
            seen.append(await store.run(lambda tx: task.cancel()))
            await asyncio.sleep(60)

        task = asyncio.create_task(writer())
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(scenario())
    assert seen == [True]


def test_a_writer_that_is_cancelled_while_another_of_its_group_works_writes_nothing(store):
    async def scenario():
        first = asyncio.create_task(store.run(lambda tx: second.cancel()))
        second = asyncio.create_task(store.run(lambda tx: tx.audit.append([verdict(1)])))
        return await asyncio.gather(first, second, return_exceptions=True)

    assert isinstance(asyncio.run(scenario())[1], asyncio.CancelledError)
    assert verify(store).records == 0


def groups_of(turns, monkeypatch, seconds=60):
    """The turn of the event loop and the size of each commit, for writers that come at these turns."""
    monkeypatch.setattr(group_commit, "_GATHER_SECONDS", seconds)
    groups, turn = [], 0

    async def commit(work):
        work(written := [])
        groups.append((turn, len(written)))

    async def scenario():
        nonlocal turn
        writers, tasks = group_commit.GroupCommit(commit, OSError), []
        for turn in range(max(turns) + 10):
            tasks += [
                asyncio.create_task(writers.submit(lambda tx: tx.append(1))) for _ in range(turns.count(turn))
            ]
            await asyncio.sleep(0)
        await asyncio.gather(*tasks)

    asyncio.run(scenario())
    return groups


def test_a_lone_writer_commits_at_once(monkeypatch):
    assert groups_of([0, 10], monkeypatch) == [(1, 1), (11, 1)]


def test_writers_that_follow_each_other_closely_share_a_commit(monkeypatch):
    assert [size for _, size in groups_of([0, 0, 2, 4, 6, 20], monkeypatch)] == [5, 1]


def test_a_stream_of_writers_does_not_put_a_commit_off(monkeypatch):
    stream = [0, *range(100)]
    assert groups_of(stream, monkeypatch)[0] == (31, group_commit.LARGEST_GROUP)
    assert groups_of(stream, monkeypatch, seconds=-1)[0] == (2, 3)


def test_a_journal_written_by_another_process_is_noticed_at_once(store, path):
    assert not store.read_sync(lambda tx: tx.journal.has_entries())
    with open_store(str(path)) as other:
        other.run_sync(lambda tx: tx.journal.write("a", "s", "name", 1, 9))
    assert store.run_sync(lambda tx: tx.journal.has_entries())


def test_a_stop_made_by_another_process_holds_at_once(store, path):
    stop = SwitchRecord(time=1.0, scope="all", name="", stopped=True, by="admin")
    assert store.read_sync(lambda tx: tx.stops.all()) == []
    with open_store(str(path)) as other:
        other.run_sync(lambda tx: tx.stops.apply(stop))
    assert store.run_sync(lambda tx: tx.stops.all()) == [stop]


def test_a_call_held_by_another_process_is_found_at_once(store, path):
    assert store.read_sync(lambda tx: tx.approvals.in_session("any", "any")) == []
    with open_store(str(path)) as other:
        held = hold(other)
    assert store.run_sync(lambda tx: tx.approvals.in_session(held.record.agent, held.record.session)) == [
        held
    ]


@sqlite_only
@pytest.mark.parametrize("seed", range(4))
def test_what_counters_remember_is_what_they_would_read(store, path, seed):
    rng, now = random.Random(seed), 0.0

    def step(tx):
        nonlocal now
        now += rng.choice([0, 0, 0.5, 3, 25, -2])
        key = rng.choice("ab")
        charges = [Charge(meter(now + rng.choice([1, 10]), key, key == "a", 12), rng.randrange(4))]
        held = str(rng.randrange(4))
        rng.choice(
            [
                lambda: tx.counters.add(charges, now),
                lambda: tx.counters.add(charges, now),
                lambda: tx.counters.reserve(held, charges, now),
                lambda: tx.counters.release(held),
                lambda: tx.counters.renew([held], now),
            ]
        )()
        remembered = tx.counters.check(charges, now), tx.counters.used(charges[0].meter, now)
        fresh = type(tx.counters)(tx.db, store.keys)
        assert remembered == (fresh.check(charges, now), fresh.used(charges[0].meter, now))
        return bool(remembered[0])

    with open_store(str(path)) as other:
        short = [
            rng.choice([store, store, store, other]).run_sync(lambda tx: [step(tx) for _ in range(10)])
            for _ in range(30)
        ]
    assert {False, True} == {each for run in short for each in run}


@sqlite_only
@pytest.mark.parametrize("rolls_back", [False, True])
def test_a_group_that_sqlite_refuses_at_any_statement_is_run_again_afresh(path, monkeypatch, rolls_back):
    countdown, fired = -1, 0

    class Flaky(sqlite3.Connection):
        def execute(self, *args):
            nonlocal countdown, fired
            countdown -= 1
            if countdown != 0:
                return super().execute(*args)
            fired += 1
            if rolls_back:  # as SQLite may on this error
                self.rollback()
            busy = sqlite3.OperationalError("database is locked")
            busy.sqlite_errorcode = sqlite3.SQLITE_BUSY
            raise busy

    def count(tx):
        tx.audit.append([verdict(1)])
        return tx.counters.add([Charge(meter(), 1)], 0)[0].used

    def fails(tx):
        count(tx)
        raise KeyError

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Flaky))
    with open_store(str(path)) as store:
        counted = []
        for statement in itertools.count(1):
            countdown = statement
            outcomes = together(store, [count, fails, count])
            if fired < statement:  # past the commit
                break
            assert isinstance(outcomes.pop(1), KeyError)
            counted += outcomes
        countdown = -1
        assert fired > 10
        assert counted == list(range(1, 2 * fired + 1))
        assert (verify(store).intact, verify(store).records) == (True, len(counted) + 2)


def steps_taken(store, requests):
    """The order in which requests that share a commit then take two steps each."""
    taken = []

    async def request():
        await store.run(lambda tx: None)
        taken.append("judge")
        await store.keep_in_step()
        taken.append("redact")

    async def scenario():
        await asyncio.gather(*(request() for _ in range(requests)))

    asyncio.run(scenario())
    return taken


def test_requests_that_shared_a_commit_take_each_step_together(store):
    assert steps_taken(store, 3) == ["judge"] * 3 + ["redact"] * 3


def test_a_request_gives_way_to_none_once_a_commit_was_not_shared(store):
    steps_taken(store, 3)
    steps_taken(store, 1)
    with pytest.raises(StopIteration):  # it ends without suspending
        store.keep_in_step().send(None)
