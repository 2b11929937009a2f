"""Records are found by their ids, whether or not their block has been indexed."""

import asyncio
import json
import shutil
from pathlib import Path

import psycopg
import pytest
from click.testing import CliRunner

from support.audit_records import append, request, sql, verdict
from toolrein.cli import main
from toolrein.store.audit import id_index
from toolrein.store.audit.pruning import prune
from toolrein.store.audit.queries import AuditQuery, events_with, list_calls, sessions_going_on


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(id_index, "BLOCK", 10)
    monkeypatch.setattr(id_index, "_BLOCKS_PER_READ", 2)


def fill(store, turns):
    for n in turns:
        common = {"request_id": f"req{n}", "time": 1e9 + n, "session": f"s{n // 5}"}
        call = verdict(f"ref{n}", **common, call_id=f"调用\ud83d{n}", approval_id=f"apr{n}")
        call.arguments = {"request_id": "only an argument", f"key{n}": 1}
        append(store, request(**common), call)


def numbers(store, *ids):
    return [event["seq"] for event in events_with(store, set(ids))]


@pytest.mark.parametrize(
    "index", [lambda _: None, id_index.catch_up_sync, lambda store: asyncio.run(id_index.catch_up(store))]
)
def test_each_kind_of_id_finds_its_records_and_no_others(store, index):
    fill(store, range(22))
    index(store)
    fill(store, range(22, 27))
    for n in (0, 4, 5, 19, 21, 24, 26):
        assert numbers(store, f"req{n}") == [2 * n + 1, 2 * n + 2]
        for wanted in (f"ref{n}", f"调用\ud83d{n}", f"apr{n}"):
            assert numbers(store, wanted) == [2 * n + 2]
    assert numbers(store, "req", "only an argument", "", "s1") == []


def test_a_search_reads_only_the_blocks_that_match_and_the_newest(store, monkeypatch):
    fill(store, range(22))
    id_index.catch_up_sync(store)
    read, records = [], id_index._records
    monkeypatch.setattr(id_index, "_records", lambda block, tx: read.append(block) or records(block, tx))
    assert (numbers(store, "ref12"), read) == ([26], [2, 4])


def test_ids_with_the_same_checksum_are_told_apart(store):
    append(store, verdict("plumless"), *[request()] * 10)
    id_index.catch_up_sync(store)
    assert (numbers(store, "plumless"), numbers(store, "buckeroo")) == ([1], [])


def test_pruned_records_leave_the_index(store, path):
    fill(store, range(12))
    id_index.catch_up_sync(store)
    fill(store, range(12, 30))
    prune(store, 1e9 + 21)
    id_index.catch_up_sync(store)
    assert sql(path, "SELECT block FROM audit_ids ORDER BY block") == [(4,), (5,)]
    assert numbers(store, "ref3", "ref20", "ref21") == [44]


def test_a_damaged_record_hides_no_other(store, path):
    fill(store, range(6))
    sql(path, "UPDATE audit SET body = '{' WHERE seq = 3")
    id_index.catch_up_sync(store)
    assert numbers(store, "req1", "req2") == [4, 5, 6]


def test_sessions_with_later_records_and_calls_with_a_key_are_found(store):
    fill(store, range(12))
    assert sessions_going_on(store, {"s0", "s1", "s2", "unknown"}, 19) == {"s1", "s2"}
    assert [call["ref"] for call in list_calls(store, AuditQuery(containing='"key1":'))] == ["ref1"]


def test_explain_finds_what_a_release_recorded(path, tmp_path, monkeypatch):
    released = Path(__file__).parent / "released" / "sessions"
    monkeypatch.setattr(id_index, "BLOCK", 3)
    monkeypatch.setenv("TOOLREIN_SECRET", (released / "format1.sqlite.key").read_text())
    if isinstance(path, Path):
        for suffix in ("", ".key", ".head"):
            shutil.copy(released / f"format1.sqlite{suffix}", f"{path}{suffix}")
    else:
        with psycopg.connect(path, autocommit=True) as db:
            db.execute((released / "format1.postgres.sql").read_bytes())
    (tmp_path / "rules.yaml").write_text("defaults: {unlisted: low}")

    def run(*words):
        done = CliRunner().invoke(main, [*words, "--json", "--store", str(path)])
        return [json.loads(line) for line in done.stdout.splitlines()]

    [held] = [call for call in run("audit", "list") if call["approval"]]
    for wanted in (held["request_id"], held["call_id"], held["ref"], held["approval"]["id"]):
        items = run("explain", wanted, "--rules", str(tmp_path / "rules.yaml"))
        assert [(item["kind"], item.get("ref")) for item in items if item["kind"] != "tool"] == [
            ("request", None),
            ("call", held["ref"]),
        ]
    assert sql(path, "SELECT COUNT(*) FROM audit_ids") != [(0,)]
