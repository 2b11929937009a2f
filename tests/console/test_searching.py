"""Searches and timelines, read a slice at a time, agree with the records that were written."""

import random
from functools import partial

import pytest

from support.audit_records import append, request, verdict
from toolrein.core.records import Refusal
from toolrein.store import open_store
from toolrein.store.audit import queries
from toolrein.store.audit.queries import AuditQuery, list_calls
from toolrein.store.audit.timeline import SessionIndex, SessionTotals

USERS = ["kim", "Kim", 'k"%_\\', "名\0\ud83d"]


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path, monkeypatch):
    place = tmp_path / "toolrein.db" if request.param == "sqlite" else request.getfixturevalue("database")
    monkeypatch.setattr(queries, "SCAN_ROWS", 7)
    monkeypatch.setattr(queries, "PAGE_ROWS", 5)
    with open_store(str(place)) as store:
        yield store


def test_filters_find_exactly_the_calls_and_refused_requests_that_match(store):
    pick = random.Random(1).choice
    choices = {"user": USERS, "model": ["m", "m2"], "agent": ["x", "y"]}
    records = []
    for n in range(160):
        fields = {name: pick(each) for name, each in choices.items()}
        fields |= {"request_id": str(n), "time": 100.0 + n - pick([0, 0, 0, 40])}
        made = verdict(n, verdict=pick(["allowed", "denied"]), arguments={"user": pick(USERS)}, **fields)
        refused = request(refusal=Refusal("budget", "Spent.", None), **fields)
        records.append(pick([made, made, refused, request(**fields)]))
    append(store, *records)
    for _ in range(60):
        names = {name: pick(each) for name, each in choices.items() if pick([True, False])}
        since, until, word = pick([None, 120.0, 200.0]), pick([None, 150.0, 230.0]), pick([None, "denied"])
        expected = [
            each
            for each in records
            if all(getattr(each, name) == value for name, value in names.items())
            and (since or 0) <= each.time < (until or 999)
            and (word in (None, each.verdict) if hasattr(each, "ref") else each.refusal)
        ]
        wanted = partial(AuditQuery, **names, since=since, until=until, verdict=word)
        scan = partial(queries.newest, wanted=wanted(), most=3, may_see=bool, refused_requests=True)
        found, older = store.read_sync(partial(scan, before=None))
        while older:
            more, older = store.read_sync(partial(scan, before=older))
            found += more
        assert [each["request_id"] for each in found[::-1]] == [each.request_id for each in expected]
        calls = [each.ref for each in expected if hasattr(each, "ref")]
        assert [each["ref"] for each in list_calls(store, wanted())] == calls
        assert [each["ref"] for each in list_calls(store, wanted(limit=6))] == calls[-6:]


def test_a_timeline_has_whole_turns_and_counts_only_what_the_reader_may_see(store):
    for n in range(10):
        turn = {"request_id": str(n), "time": 100.0 + n, "user": "kim"}
        append(
            store,
            verdict(n, verdict="pending", cost_micro_usd=0, **turn),
            request(request_id=f"other{n}", user="lee"),
            verdict(n, verdict="denied" if n < 3 else "allowed", **turn),
            request(cost_micro_usd=None if n == 0 else 1000, **turn),
        )
    index = SessionIndex("s1", "default", lambda user: user == "kim")
    while store.read_sync(index.read_more):
        pass
    assert index.totals() == SessionTotals(10, 10, 3, 0, 120, 0.059, 12)
    turns, older = index.page(None, 4)
    while older:
        earlier, older = index.page(older, 4)
        turns = earlier + turns
    assert [(number, turn.request_id) for number, turn in turns] == [(n + 1, str(n)) for n in range(10)]
    assert all(turn.request_seq and len(turn.verdict_seqs) == 2 for _, turn in turns)
