"""The audit log on PostgreSQL, where each writer has a chain of its own."""

import asyncio
import json
import os
import shutil
import threading

import psycopg
import pytest
from click.testing import CliRunner

from support.audit_records import append, sql, verdict
from toolrein.cli import main
from toolrein.store import open_store
from toolrein.store.audit.feed import Feed
from toolrein.store.audit.pruning import WouldDiscardEvidence, prune
from toolrein.store.audit.queries import AuditQuery, list_calls
from toolrein.store.audit.verification import verify

pytestmark = pytest.mark.parametrize("path", ["postgres"], indirect=True)


@pytest.fixture(autouse=True)
def two_chains(path):
    """Records 1 to 10: the odd ones in chain 1, and the even ones in chain 2."""
    with open_store(path) as first, open_store(path) as second:
        for number in range(1, 11):
            append(first if number % 2 else second, verdict(number, time=number))


def on_a_new_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "new machine"))


def said(path):
    result = CliRunner().invoke(main, ["audit", "verify", "--store", path])
    return result.stdout.splitlines() if result.exit_code else []


def test_records_are_listed_in_one_order_and_chains_are_used_again(store, path):
    append(store, verdict(11))
    assert [call["ref"] for call in list_calls(store, AuditQuery())] == [str(n) for n in range(1, 12)]
    assert sql(path, "SELECT chain, COUNT(*) FROM audit GROUP BY 1 ORDER BY 1") == [("1", 6), ("2", 5)]
    assert said(path) == []


@pytest.mark.parametrize("has_heads", [True, False])
@pytest.mark.parametrize(
    ("statements", "finding"),
    [
        (["UPDATE audit SET tool = 'x' WHERE seq = 4"], "Record 4 was edited or forged."),
        (["UPDATE audit SET position = 9 WHERE seq = 4"], "Record 4 was edited or forged."),
        (["UPDATE audit SET seq = 0 WHERE seq = 2"], "Record 0 was edited or forged."),  # and is not listed
        (["DELETE FROM audit WHERE seq = 4"], "Record 2 of chain 2 was removed."),
        (
            ["DELETE FROM audit WHERE seq IN (7, 9)", "DELETE FROM chains WHERE name = '1'"],
            "Records 4 to 5 of chain 1 were removed: the end of the chain is cut off.",
        ),
        (
            ["DELETE FROM audit WHERE chain = '2'", "DELETE FROM chains WHERE name = '2'"],
            "Records 1 to 5 of chain 2 were removed: that is the whole chain.",
        ),
        (
            ["DELETE FROM chains WHERE name = 'checkpoint'"],
            "The checkpoint is missing or forged, so whole chains may have been removed.",
        ),
        (
            [
                "INSERT INTO audit SELECT 11, version, time, kind, session, agent, tool, verdict, ref,"
                " previous_mac, mac, body, position, chain FROM audit WHERE seq = 3"
            ],
            "Record 11 was edited or forged.",
        ),
    ],
)
def test_verify_names_the_damage(path, monkeypatch, tmp_path, has_heads, statements, finding):
    if not has_heads:
        on_a_new_machine(monkeypatch, tmp_path)
    for statement in statements:
        sql(path, statement)
    assert said(path) == [finding]


def test_a_record_cannot_change_chains_or_places(path):
    sql(path, "UPDATE audit SET chain = '1' WHERE seq = 10")
    sql(path, "UPDATE audit SET seq = 20 WHERE seq = 3")
    assert said(path) == [
        "Record 2 of chain 1 was removed.",
        "Record 10 was edited or forged.",
        "Record 20 was edited or forged.",
        "Record 5 of chain 2 was removed: the end of the chain is cut off.",
    ]


def test_more_records_hide_neither_a_removed_chain_nor_a_removed_checkpoint(path, monkeypatch, tmp_path):
    on_a_new_machine(monkeypatch, tmp_path)
    sql(path, "DELETE FROM audit WHERE chain = '1'")
    sql(path, "DELETE FROM chains WHERE name = '1'")
    with open_store(path) as store:
        append(store, verdict(11))
        sql(path, "DELETE FROM chains WHERE name = 'checkpoint'")
    assert said(path) == [
        "Records 1 to 5 of chain 1 were removed.",
        "The checkpoint was missing or forged when record 12 was written, so whole chains may have been removed.",
    ]


def test_a_node_sees_another_nodes_chain_put_back_to_an_older_copy(path, monkeypatch, tmp_path):
    sql(path, "CREATE TABLE older AS SELECT * FROM chains")
    with open_store(path) as writer:
        append(writer, verdict(11))
    shutil.rmtree(os.environ["XDG_STATE_HOME"])
    on_a_new_machine(monkeypatch, tmp_path)
    with open_store(path) as witness:
        asyncio.run(witness.checkpoint())
    sql(path, "DELETE FROM audit WHERE seq = 11")
    sql(path, "UPDATE chains SET sealed = older.sealed FROM older WHERE older.name = chains.name")
    assert said(path) == ["Record 6 of chain 1 was removed: the end of the chain is cut off."]


def test_pruning_accounts_for_each_chain_and_for_no_more(store, path):
    assert [prune(store, 4), prune(store, 8)] == [3, 4]
    assert said(path) == []
    sql(path, "UPDATE audit SET seq = 2 WHERE seq = 8")
    sql(path, "DELETE FROM audit WHERE seq = 2")
    assert said(path) == ["Record 4 of chain 2 was removed."]


def test_a_chain_that_was_pruned_whole_is_not_missed_later(store, path):
    for _ in range(3):
        assert prune(store, 10.0**10)
        assert (verify(store).intact, verify(store).records) == (True, 1)


def test_a_removed_chain_is_pruned_only_as_evidence(store, path):
    sql(path, "DELETE FROM audit WHERE chain = '2'")
    with pytest.raises(WouldDiscardEvidence, match="chain 2"):
        prune(store, 100)
    assert prune(store, 4, discard_evidence=True) == 2
    assert verify(store).intact
    assert verify(store).discarded_evidence == [
        "Records 1 to 5 of chain 2 were removed: that is the whole chain."
    ]


def test_export_does_not_pass_a_record_that_is_still_being_committed(store, path):
    def slow(tx):
        tx.audit.append([verdict("slow")])
        tx.db.execute("DO 'BEGIN PERFORM pg_advisory_xact_lock(1); END'")

    feed = Feed(store)
    with open_store(path) as other, psycopg.connect(path) as blocker:
        blocker.execute("SELECT pg_advisory_xact_lock(1)")
        (writing := threading.Thread(target=other.run_sync, args=[slow])).start()
        while not sql(path, "SELECT 1 FROM pg_locks WHERE NOT granted"):
            pass
        append(store, verdict("quick"))
        (release := threading.Timer(0.2, blocker.rollback)).start()
        assert [json.loads(body)["ref"] for body in feed.unsent(9)[0]] == ["slow", "quick"]
        writing.join(), release.join()
