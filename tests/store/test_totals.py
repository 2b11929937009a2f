"""The totals agree with the audit log over any range, and outlive it."""

import csv
import io
import json
import random
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from click.testing import CliRunner

from support.audit_records import append, request, verdict
from toolrein.cli import main
from toolrein.store import open_store
from toolrein.store.audit.pruning import prune
from toolrein.store.totals import updating
from toolrein.store.totals.queries import grouped, totals

RELEASED = Path(__file__).parent / "released" / "sessions"
GROUPS = ("agent", "user", "session", "model", "task", "tool")


def cli(path, *args, status=0):
    result = CliRunner().invoke(main, [*args, "--store", str(path)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def rows(path, *args):
    return [json.loads(line) for line in cli(path, *args, "--json").splitlines()]


def report(store, by, since=None, until=None):
    updating.catch_up_sync(store)
    found = store.read_sync(lambda tx: grouped(tx, by, since, until))
    return {name: (of.requests, of.calls, of.refused, of.micro_usd) for name, of in found}


def expected(records, by, since, until):
    sums = {}
    for each in {getattr(each, "ref", n): each for n, each in enumerate(records)}.values():
        is_call = hasattr(each, "ref")
        if since <= each.time < until and hasattr(each, by):
            refused = is_call and each.verdict == "denied" and not each.shadow
            sums.setdefault(getattr(each, by), []).append(
                (not is_call, is_call, refused, each.cost_micro_usd or 0)
            )
    return {name: tuple(map(sum, zip(*parts, strict=True))) for name, parts in sums.items()}


def traffic(rng, now):
    ages = sorted((rng.random() * rng.choice([300, 9000, 3e5, 5e6, 5e7]) for _ in range(200)), reverse=True)
    for age in ages:
        who = {name: rng.choice(["a", "#b", "名\0\ud83d", "c" * 4000]) for name in GROUPS[:-1]}
        yield request(time=now - age, cost_micro_usd=rng.choice([None, 7, 1500]), **who)
        word, shadow = rng.choice(["allowed", "denied", "pending"]), rng.random() < 0.1
        yield verdict(
            rng.randrange(150), time=now - age, verdict=word, shadow=shadow, tool=rng.choice("xy"), **who
        )


def test_any_range_agrees_with_the_log_whichever_node_counts(store, path, monkeypatch):
    monkeypatch.setattr(updating, "BATCH_ROWS", 37)
    rng, now = random.Random(1), time.time()
    records = list(traffic(rng, now))
    append(store, *records)
    with open_store(str(path)) as other, ThreadPoolExecutor() as pool:
        list(pool.map(updating.catch_up_sync, [store, other]))
    for by in GROUPS * 6:
        since, until = sorted(each.time for each in rng.sample(records, 2))
        assert report(store, by, since, until) == expected(records, by, since, until)


def test_totals_outlive_pruning_and_adjacent_ranges_still_add_up(store):
    rng, now = random.Random(2), time.time()
    records = list(traffic(rng, now))
    append(store, *records)
    assert prune(store, now) == len(records)
    for by in GROUPS:
        assert report(store, by) == expected(records, by, 0, now)
    for cut in rng.sample(records, 10):
        halves = [*report(store, "user", None, cut.time).values(), *report(store, "user", cut.time).values()]
        assert sum(requests for requests, *_ in halves) == len(records) // 2


def test_ranges_add_up_where_a_minute_was_pruned_in_part(store):
    minute = time.time() // 60 * 60 - 120
    append(store, request(time=minute + 10, user="mei"), request(time=minute + 50, user="mei"))
    assert prune(store, minute + 30) == 1
    halves = [
        *report(store, "user", None, minute + 30).values(),
        *report(store, "user", minute + 30).values(),
    ]
    assert sum(requests for requests, *_ in halves) == 2


def test_a_held_call_counts_once_though_it_was_pruned_before_its_decision(store):
    append(store, verdict(1, verdict="pending", cost_micro_usd=0))
    prune(store, time.time())
    append(store, verdict(1, time=time.time()))
    assert report(store, "tool") == {"search": (0, 1, 0, 5000)}


def test_the_third_same_call_is_a_repeat_even_in_a_cycle(store):
    for n in range(6):
        append(store, verdict(n, arguments={"q": n % 2}), verdict(f"b{n}", session="s2", arguments={"q": n}))
        updating.catch_up_sync(store)
    found = store.read_sync(lambda tx: totals(tx, "session", None, None))
    assert {names[0]: figures.repeats for names, figures in found.items()} == {"s1": 2, "s2": 0}


def test_the_command_prints_a_table_json_and_safe_csv(store, path):
    append(
        store, request(user="=cmd()"), request(user="mei", cost_micro_usd=None), verdict(1, verdict="denied")
    )
    assert [list(row.values()) for row in rows(path, "report", "--by", "user")] == [
        [None, 0, 1, 1, 0, 0.005, 0],
        ["=cmd()", 1, 0, 0, 12, 0.0015, 0],
        ["mei", 1, 0, 0, 12, 0, 12],
    ]
    sheet = csv.DictReader(io.StringIO(cli(path, "report", "--by", "user", "--format", "csv")))
    assert [row["name"] for row in sheet] == ["", "'=cmd()", "mei"]
    *_, mei, total = cli(path, "report", "--by", "user").splitlines()
    assert "no price" in mei
    assert "at least $0.0065" in total
    assert "before --since" in cli(path, "report", "--since", "1h", "--until", "2h", status=2)


def test_csv_writes_a_tiny_cost_without_an_exponent(store, path):
    append(store, request(cost_micro_usd=6), verdict(1, cost_micro_usd=6))
    for command, cost in (["report"], "0.000012"), (["audit", "export"], "0.000006"):
        [row] = csv.DictReader(io.StringIO(cli(path, *command, "--format", "csv")))
        assert row["cost_usd"] == cost


@pytest.mark.parametrize("engine", ["sqlite", "postgres", "moved"])
def test_a_format_1_store_gets_totals_from_its_log(engine, tmp_path, request, monkeypatch):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    place = tmp_path / "format1.sqlite"
    url = engine != "sqlite" and request.getfixturevalue("database")
    monkeypatch.setenv("TOOLREIN_SECRET", (RELEASED / "format1.sqlite.key").read_text())
    if engine == "postgres":
        with psycopg.connect(place := url, autocommit=True) as db:
            db.execute((RELEASED / "format1.postgres.sql").read_bytes())
    calls = Counter(call["tool"] for call in rows(place, "audit", "list"))
    if engine == "moved":
        with open_store(str(place)) as store:
            assert prune(store, time.time() + 10**9)
        cli(place, "store", "move", "--to", url)
        place = url
    assert calls
    assert {row["name"]: row["calls"] for row in rows(place, "report", "--by", "tool")} == calls
