import asyncio

import pytest

from support.audit_records import sql, sqlite_only
from toolrein.core.errors import StoreDown
from toolrein.core.records import ReleasedCall
from toolrein.store import open_store

ODD = "a\ud83d\x00密"


def call(call_id, session="s"):
    return ReleasedCall("agent", call_id, "tool", "ref", session, None, None, "req", "trace", "span", 0.0)


def test_a_released_call_is_found_by_its_agent_alone(store):
    store.run_sync(lambda tx: tx.calls.put(call(ODD, ODD)))
    many = [*map(str, range(20_000)), ODD]
    assert store.read_sync(lambda tx: tx.calls.find("agent", many)) == {ODD: call(ODD, ODD)}
    assert store.read_sync(lambda tx: tx.calls.find("other", [ODD])) == {}
    assert store.read_sync(lambda tx: tx.calls.find("agent", [])) == {}
    assert store.read_sync(lambda tx: (tx.calls.taken("agent", ODD), tx.calls.taken("agen", "t" + ODD))) == (
        True,
        False,
    )


def test_a_result_counts_once_until_the_call_is_replaced(store):
    def finish(outcome):
        return store.run_sync(lambda tx: tx.calls.finish("agent", "c", outcome))

    assert not finish("ok")
    store.run_sync(lambda tx: tx.calls.put(call("c")))
    assert [finish("error"), finish("ok")] == [True, False]
    assert store.read_sync(lambda tx: tx.calls.find("agent", ["c"]))["c"].outcome == "error"
    store.run_sync(lambda tx: tx.calls.put(call("c")))
    assert finish("ok")


def test_a_finished_call_that_is_put_again_or_swept_is_not_remembered(store, path):
    def outcomes():
        return [each.outcome for each in store.read_sync(lambda tx: tx.calls.find("agent", ["c"])).values()]

    with open_store(str(path)) as other:
        for writer in (store, other):
            store.run_sync(lambda tx: (tx.calls.put(call("c")), tx.calls.finish("agent", "c", "ok")))
            assert outcomes() == ["ok"]
            writer.run_sync(lambda tx: tx.calls.put(call("c")))
            assert outcomes() == [None]
    store.run_sync(lambda tx: tx.calls.finish("agent", "c", "ok"))
    assert outcomes() == ["ok"]
    store.run_sync(lambda tx: tx.delete_expired(10**12, 9))
    assert outcomes() == []


def test_the_journal_keeps_any_json_until_it_expires(store):
    def read(now, agent="a"):
        return store.read_sync(lambda tx: tx.journal.read(agent, "s", now))

    store.run_sync(lambda tx: tx.journal.write("a", "s", ODD, "old", 5))
    store.run_sync(lambda tx: tx.journal.write("a", "s", ODD, [10**30, ODD], 10))
    store.run_sync(lambda tx: tx.journal.write("a", "s", "task", None, 20))
    assert read(9) == {ODD: [10**30, ODD], "task": None}
    assert read(9, "b") == {}
    assert read(10) == {"task": None}
    assert read(20) == {}


def test_a_mark_names_its_session_until_it_expires(store):
    store.run_sync(lambda tx: tx.lookups.put("a", "m", ODD, 10))
    asked = [("a", "m", 9), ("a", "m", 10), ("b", "m", 9)]
    assert store.read_sync(lambda tx: [tx.lookups.get(*each) for each in asked]) == [ODD, None, None]


@sqlite_only
def test_nothing_about_a_session_is_on_disk_in_clear(store, tmp_path):
    word = "planted-word"
    store.run_sync(lambda tx: tx.calls.put(call(word, word)))
    store.run_sync(lambda tx: tx.journal.write(word, word, word, word, 10))
    store.run_sync(lambda tx: tx.lookups.put(word, word, word, 10))
    assert not [file for file in tmp_path.iterdir() if word.encode() in file.read_bytes()]


def test_a_sealed_value_opens_only_in_its_context(store):
    sealed = store.keys.seal(b"data", b"here")
    assert store.keys.unseal(sealed, b"here") == b"data"
    for value, context in [(sealed, b"there"), (sealed[:-1], b"here"), (b"", b"here")]:
        with pytest.raises(StoreDown, match="damaged"):
            store.keys.unseal(value, context)


def test_maintenance_removes_all_that_expired_and_nothing_else(store, path):
    store.run_sync(lambda tx: [tx.lookups.put("a", str(n), "s", n) for n in range(700)])
    store.run_sync(lambda tx: (tx.journal.write("a", "s", "n", 1, 5), tx.calls.put(call("c"))))
    counts = "SELECT (SELECT COUNT(*) FROM marks), (SELECT COUNT(*) FROM journal), COUNT(*) FROM calls"
    asyncio.run(store.maintain(689))
    assert sql(path, counts) == [(10, 0, 1)]
    asyncio.run(store.maintain(30 * 86_400))
    assert sql(path, counts) == [(0, 0, 0)]
