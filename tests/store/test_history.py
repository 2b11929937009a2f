import itertools

import pytest

from support.audit_records import append, request, result, sqlite_only, verdict
from toolrein.store.audit import queries as history
from toolrein.store.audit.queries import AuditQuery, list_calls
from toolrein.store.audit.verification import verify


def refs(store, **wanted):
    return [call["ref"] for call in list_calls(store, AuditQuery(**wanted))]


def test_a_later_verdict_supersedes_an_earlier_one(store):
    append(store, verdict("a", verdict="pending"), verdict("b"), verdict("a"), result("a", outcome="empty"))
    assert [(call["ref"], call["outcome"]) for call in list_calls(store, AuditQuery())] == [
        ("b", None),
        ("a", "empty"),
    ]
    assert refs(store, verdict="pending") == []


def test_any_mix_of_filters_agrees_with_a_plain_scan_across_pages(store, monkeypatch):
    monkeypatch.setattr(history, "PAGE_ROWS", 4)
    calls = [
        verdict(
            n,
            time=n * 7 % 60,
            session=f"s{n % 2}",
            tool=f"t{n % 3}",
            agent=f"a{n % 5}",
            verdict="allowed" if n % 7 else "denied",
        )
        for n in range(60)
    ]
    append(store, *itertools.chain(*((request(time=call.time), call, result(call.ref)) for call in calls)))
    choices = {"session": "s1", "tool": "t0", "agent": "a0", "verdict": "allowed", "since": 25, "limit": 5}
    for size in range(len(choices) + 1):
        for wanted in map(dict, itertools.combinations(choices.items(), size)):
            names = wanted.keys() - {"since", "limit"}
            matching = [
                call.ref
                for call in calls
                if call.time >= wanted.get("since", 0) and all(getattr(call, n) == wanted[n] for n in names)
            ]
            assert refs(store, **wanted) == matching[-wanted.get("limit", 60) :]
    assert refs(store, limit=0) == refs(store, since=10**10) == []
    assert len(refs(store, limit=10**30)) == 60


@pytest.mark.parametrize("name", ["a\ud83d", "a\x00b", "#", "x" * 5000, "' OR 1=1 --", "会话"], ids=range(6))
def test_odd_text_is_kept_found_and_verified(store, name):
    append(store, verdict(1, session=name, tool=name, arguments={name: 10**30}), verdict(2, session="a"))
    (call,) = list_calls(store, AuditQuery(session=name, tool=name))
    assert (call["session"], call["arguments"]) == (name, {name: 10**30})
    assert verify(store).intact


@pytest.mark.parametrize("column", ["session", "tool", "agent", "verdict", None])
@sqlite_only
def test_a_listing_follows_an_index_and_never_sorts(store, column):
    db, statements = store._engine.db, []
    append(store, verdict(1, session="x", tool="x", agent="x"))
    db.set_trace_callback(statements.append)
    wanted = {column: "x", "verdict": "allowed"} if column else {}
    assert refs(store, limit=5, **wanted) == ["1"]
    db.set_trace_callback(None)
    queries = [statement for statement in statements if "audit a" in statement]
    assert len(queries) == 2
    for query in queries:
        plan = str(db.execute(f"EXPLAIN QUERY PLAN {query}").fetchall())
        assert (f"INDEX idx_audit_{column}" if column else "a USING INTEGER PRIMARY KEY") in plan
        assert "later USING INDEX idx_audit_ref" in plan
        assert "TEMP B-TREE" not in plan
