import asyncio
import random

import pytest

from support.audit_records import sql
from toolrein.core.charges import Cap, Charge, Meter, Shortfall


def cap(maximum, **changes):
    return Cap(maximum, "rate", "words", None, **changes)


def charge(amount, expires, *caps, key="k", windowed=True):
    return Charge(Meter(key, "calls", caps, expires, windowed, "all", ""), amount)


def check(store, now, *charges):
    return store.read_sync(lambda tx: tx.counters.check(charges, now))


def add(store, now, *charges):
    return store.run_sync(lambda tx: tx.counters.add(charges, now))


@pytest.mark.parametrize(
    ("path", "seed"), [*(("sqlite", n) for n in range(5)), ("postgres", 0)], indirect=["path"]
)
def test_a_rolling_window_agrees_with_a_plain_list(store, seed):
    rng = random.Random(seed)
    now, spent = 1_700_000_000.0, []

    def used(at):
        return sum(amount for expires, amount in spent if expires > at)

    for step in range(250):
        now += rng.choice([0, 1e-6, 0.25, 0.5, 1, 3]) if step % 90 else 70
        amount, limit = rng.randrange(6), cap(rng.randrange(150))
        expected = []
        if used(now) + amount > limit.maximum:
            times = (at for at, _ in spent if at > now and used(at) + amount <= limit.maximum)
            expected = [Shortfall(limit, next(times, None))]
        assert check(store, now, charge(amount, now + 60, limit)) == expected
        (level,) = add(store, now, charge(amount, now + 60))
        assert (level.before, level.used) == (used(now), used(now) + amount)
        spent.append((now + 60, amount))
        if step % 37 == 0:
            asyncio.run(store.maintain(now))


def test_a_calendar_window_is_one_row_and_frees_at_its_end(store, path):
    for now in range(5):
        add(store, now, charge(2, 100))
    assert sql(path, "SELECT COUNT(*) FROM counters") == [(1,)]
    assert check(store, 99, charge(1, 100, cap(10))) == [Shortfall(cap(10), 100)]
    assert check(store, 100, charge(10, 200, cap(10))) == []


def test_a_clock_that_steps_back_loses_no_charge(store):
    add(store, 100, charge(1, 160))
    assert add(store, 50, charge(1, 110))[0].used == 2
    assert check(store, 120, charge(1, 180, cap(2))) == [Shortfall(cap(2), 160)]


def test_a_counter_without_a_window_lives_while_it_is_charged(store):
    add(store, 0, charge(1, 100, windowed=False))
    add(store, 90, charge(1, 190, windowed=False))
    assert check(store, 150, charge(1, 250, cap(2), windowed=False)) == [Shortfall(cap(2), None)]
    assert add(store, 190, charge(1, 290, windowed=False))[0].used == 1


def test_every_broken_cap_is_named_and_charges_to_one_counter_add_up(store):
    caps = cap(3), cap(2, shadow=True), cap(4)
    found = check(store, 0, charge(2, 60, *caps), charge(2, 60, *caps), charge(1, 60, cap(1), key="other"))
    assert [shortfall.cap for shortfall in found] == list(caps[:2])


def test_the_largest_amounts_do_not_overflow(store):
    for n in range(20):
        (level,) = add(store, n, charge(10**18, n + 60))
        store.run_sync(lambda tx, n=n: tx.counters.reserve(str(n), [charge(10**18, 60)], n))
    assert level.used == 20 * 10**18
    assert check(store, 20, charge(0, 80, cap(40 * 10**18))) == []
    assert check(store, 20, charge(1, 80, cap(40 * 10**18)))[0].in_flight


def test_a_reservation_holds_until_it_is_released_or_its_lease_ends(store):
    wanted = charge(5, 1000, cap(10))
    store.run_sync(lambda tx: tx.counters.reserve("r", [charge(6, 1000)], 0))
    assert check(store, 59, wanted) == [Shortfall(cap(10), None, in_flight=True)]
    assert check(store, 60, wanted) == []
    store.run_sync(lambda tx: tx.counters.renew(["r"], 50))
    assert check(store, 100, wanted)[0].in_flight
    store.run_sync(lambda tx: tx.counters.release("r"))
    store.run_sync(lambda tx: tx.counters.renew(["r"], 100))
    assert check(store, 100, wanted) == []


def test_a_negative_charge_is_rejected(store):
    with pytest.raises(ValueError, match="negative"):
        add(store, 0, charge(-1, 60))


def test_charges_dated_far_ahead_count_for_one_more_window(store):
    add(store, 10, charge(1, 70))
    add(store, 10**6, charge(1, 10**6 + 60))
    add(store, 10**6 + 1, charge(2, 10**6 + 61))
    assert store.read_sync(lambda tx: tx.counters.used(charge(0, 80).meter, 20)) == 4
    assert store.run_sync(lambda tx: tx.counters.check([charge(1, 80, cap(2))], 20)) == [
        Shortfall(cap(2), 80)
    ]
    assert add(store, 75, charge(1, 135))[0].used == 4
    assert add(store, 80, charge(1, 140))[0].used == 2


def test_a_node_that_is_still_in_yesterday_leaves_todays_charges_alone(store):
    midnight, day = 20_000 * 86_400, 86_400
    add(store, midnight + 1, charge(5, midnight + day))
    add(store, midnight - 2, charge(1, midnight))
    assert check(store, midnight + 500, charge(1, midnight + day, cap(6))) == [
        Shortfall(cap(6), midnight + day)
    ]


def test_a_reservation_dated_far_ahead_lapses_after_one_more_lease(store):
    wanted = charge(5, 1000, cap(10))
    store.run_sync(lambda tx: tx.counters.reserve("r", [charge(6, 10**6 + 1000)], 10**6))
    asyncio.run(store.maintain(0))
    assert check(store, 59, wanted)[0].in_flight
    assert check(store, 60, wanted) == []
