"""Pages, read a slice at a time, agree with the whole log."""

import random
from functools import partial

import pytest

from support.audit_records import append, request, verdict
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
