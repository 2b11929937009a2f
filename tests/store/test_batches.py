"""Writes to PostgreSQL, which are worked out on guessed rows and checked by the server."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from msgspec.structs import replace

from support.audit_records import append, sql, verdict
from support.held import hold
from support.proxy import eventually
from toolrein.core.approvals import Vote
from toolrein.core.charges import Cap, Charge, Meter
from toolrein.core.records import SwitchRecord
from toolrein.store import open_store
from toolrein.store.audit.verification import verify
from toolrein.store.postgres.pool import Pool
from toolrein.store.totals import updating
from toolrein.store.totals.queries import totals

pytestmark = pytest.mark.parametrize("path", ["postgres"], indirect=True)


def charge(amount, expires=60.0, key="k", most=100, windowed=True):
    return Charge(Meter(key, "calls", (Cap(most, "rate", "", None),), expires, windowed, "all", ""), amount)


@pytest.fixture
def other(store, path):
    with open_store(path) as opened:
        yield opened


@pytest.fixture
def sent(monkeypatch):
    """The statements that go to the server."""
    statements, query = [], Pool.query
    monkeypatch.setattr(Pool, "query", lambda *each: statements.append(each[1]) or query(*each))
    return statements


def test_writes_that_wait_together_take_one_round_trip(store, sent):
    def work(tx):
        assert not tx.counters.check([charge(1)], 0) and not tx.stops.all()
        tx.counters.add([charge(1)], 0)
        tx.lookups.put("a", "m", "s", 9)
        tx.audit.append([verdict(1)])

    async def scenario():
        await store.run(work)
        sent.clear()
        await asyncio.gather(*(store.run(work) for _ in range(20)))

    asyncio.run(scenario())
    assert len(sent) == 1
    assert (verify(store).intact, verify(store).records) == (True, 21)


def test_charges_by_another_node_cost_no_round_trip_while_there_is_room(store, other, sent):
    def take(tx):
        return [] if tx.counters.check([charge(1)], 0) else tx.counters.add([charge(1)], 0)

    store.run_sync(take), other.run_sync(take)
    sent.clear()
    levels = [level.used for _ in range(20) for node in (store, other) for level in node.run_sync(take)]
    assert (levels, len(sent)) == (list(range(3, 43)), 40)


def test_an_error_that_came_of_a_wrong_guess_is_not_raised(store, other):
    def insists(tx):
        tx.audit.append([verdict(1)])
        if tx.lookups.get("a", "m", 0) is None:
            raise KeyError
        return "found"

    with pytest.raises(KeyError):
        asyncio.run(store.run(insists))
    other.run_sync(lambda tx: tx.lookups.put("a", "m", "s", 9))
    assert asyncio.run(store.run(insists)) == "found"
    assert verify(store).records == 1


def test_a_batch_that_is_sent_twice_is_committed_once(store, monkeypatch):
    def work(tx):
        tx.counters.add([charge(1)], 0)
        tx.audit.append([verdict(1)])

    query = Pool.query
    with monkeypatch.context() as patch:
        patch.setattr(Pool, "query", lambda *each: [query(*each), query(*each)][1])
        store.run_sync(work), store.run_sync(work)
    assert store.read_sync(lambda tx: tx.counters.used(charge(0).meter, 0)) == 2
    assert (verify(store).intact, verify(store).records) == (True, 2)


def test_nodes_that_race_lose_no_update_and_pass_no_limit(store, path):
    def work(tx):
        tx.meta.put("n", str(int(tx.meta.get("n") or 0) + 1))

    def take(tx):
        if not tx.counters.check([charge(1)], 0):
            tx.counters.add([charge(1)], 0)
            tx.audit.append([verdict(1)])

    def node(_):
        with open_store(path) as own:
            for _ in range(40):
                own.run_sync(work), own.run_sync(take)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(node, range(4)))
    assert store.read_sync(lambda tx: tx.meta.get("n")) == "160"
    assert (verify(store).intact, verify(store).records) == (True, 100)


def test_a_batch_with_more_rows_than_the_server_has_locks_commits(store):
    def work(tx):
        for number in range(20_000):
            tx.lookups.put("a", str(number), tx.lookups.get("a", str(number), 0) or "new", 9)

    store.run_sync(work)
    assert store.read_sync(lambda tx: tx.lookups.get("a", "19999", 0)) == "new"


@pytest.mark.parametrize("seed", range(3))
def test_two_nodes_give_the_answers_that_one_sqlite_store_gives(store, other, tmp_path, seed):
    rng, now, answers = random.Random(seed), 0.0, []

    def step(node):
        key, name, at, text = rng.choice("ab"), f"{node}{rng.randrange(3)}", now, str(rng.random())
        charges = [charge(rng.randrange(4), at + 10, key, 12, key == "a")]
        return rng.choice(
            [
                lambda tx: tx.counters.add(charges, at),
                lambda tx: tx.counters.check(charges, at),
                lambda tx: tx.counters.check(charges, at),
                lambda tx: tx.counters.used(charges[0].meter, at),
                lambda tx: tx.counters.reserve(name, charges, at),
                lambda tx: tx.counters.release(name),
                lambda tx: tx.lookups.put("a", key, text, at + 5),
                lambda tx: tx.lookups.get("a", key, at),
                lambda tx: tx.journal.write("a", key, name, text, at + 5),
                lambda tx: tx.journal.read("a", key, at),
            ]
        )

    with open_store(str(tmp_path / "one.db")) as one:
        for _ in range(90):
            now += rng.choice([0, 0.125, 0.5, 1])
            node = rng.randrange(2)
            steps = [step(node) for _ in range(rng.randrange(1, 9))]
            found, expected = (
                each.run_sync(lambda tx, steps=steps: [work(tx) for work in steps])
                for each in ((store, other)[node], one)
            )
            assert found == expected
            answers += map(str, found)
    assert all(any(word in each for each in answers) for word in ("in_flight=True", "in_flight=False"))


def test_a_full_limit_costs_a_commit_one_more_round_trip_however_many_it_refuses(store, sent):
    for second in range(100):
        store.run_sync(lambda tx, second=second: tx.counters.add([charge(1, 60.0 + second)], second / 2))

    def check(amount):
        return store.run(lambda tx: tx.counters.check([charge(amount, 160.0)], 50))

    async def scenario():
        await check(1)
        sent.clear()
        return await asyncio.gather(*map(check, amounts))

    amounts = range(1, 101, 4)
    assert [each.frees_at for (each,) in asyncio.run(scenario())] == [59.0 + each for each in amounts]
    assert len(sent) == 2


def test_a_node_is_not_starved_at_a_limit_whose_level_never_rests(store, other, monkeypatch):
    """Before each of its attempts, the other node takes what was free, or gives it back."""
    attempts, query = [], Pool.query

    def after_the_other(pool, *statement):
        if pool is store._pool and "commit_batch" in statement[0]:
            attempts.append(None)
            assert len(attempts) < 10
            other.run_sync(lambda tx: tx.counters.release("r"))
            other.run_sync(lambda tx: tx.counters.reserve("r", [charge(97 + len(attempts) % 2)], 0))
        return query(pool, *statement)

    def take_five(tx):
        return [tx.counters.add([charge(1)], 0) for _ in range(5) if not tx.counters.check([charge(1)], 0)]

    monkeypatch.setattr(Pool, "query", after_the_other)
    assert len(store.run_sync(take_five)) == 2


def revoke(tx, approval):
    tx.approvals.put(replace(approval, revocation=Vote("ann", 1.0)))


def stop(tx, _):
    assert tx.stops.apply(SwitchRecord(time=1.0, scope="tool", name="search", stopped=True, by="ann"))


@pytest.mark.parametrize("forbid", [stop, revoke])
def test_a_stop_or_a_revocation_waits_for_the_calls_that_did_not_see_it(store, other, path, forbid):
    def release(tx):
        if not tx.stops.all() and not tx.approvals.get(approval.id).revocation:
            tx.counters.add([charge(1)], 0)
            tx.audit.append([verdict("call")])

    def operate(tx):
        forbid(tx, approval)
        tx.audit.append([verdict("operator")])

    def waiting():
        return len(sql(path, "SELECT 1 FROM pg_locks WHERE NOT granted"))

    approval = hold(store)
    store.run_sync(release)
    with ThreadPoolExecutor() as threads, psycopg.connect(path) as blocker:
        blocker.execute("SELECT 1 FROM toolrein.counters FOR UPDATE")
        threads.submit(store.run_sync, release)
        eventually(waiting)
        operating = threads.submit(other.run_sync, operate)
        eventually(lambda: operating.done() or waiting() == 2)
        assert not operating.done()
    assert sql(path, "SELECT ref FROM audit ORDER BY seq")[-2:] == [("call",), ("operator",)]


def test_a_node_leaves_the_totals_to_another_for_as_long_as_that_is_counting(store, other, monkeypatch):
    async def meanwhile(_):
        if (counted := other.read_sync(updating.counted_through)) < 8:
            updating.catch_up_sync(other, counted + 1)

    attempts, run = [], store.run
    append(store, *map(verdict, range(10)))
    monkeypatch.setattr(updating, "BATCH_ROWS", 1)
    monkeypatch.setattr(updating.asyncio, "sleep", meanwhile)
    monkeypatch.setattr(store, "run", lambda work: attempts.append(work.keywords["expected"]) or run(work))
    assert asyncio.run(updating.catch_up(store))
    assert attempts == [0, 1, 8, 9]
    assert [each.calls for each in store.read_sync(lambda tx: totals(tx, "all", None, None)).values()] == [10]
