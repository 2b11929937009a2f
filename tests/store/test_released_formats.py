"""A store that a release wrote opens, whole, in every later one. Never regenerate the files in released/."""

import json
import shutil
from pathlib import Path

import psycopg
import pytest
from click.testing import CliRunner

from support.audit_records import sql
from support.guards import load
from toolrein.cli import main
from toolrein.policy.limits import shared_meters
from toolrein.policy.policy import Policy
from toolrein.store import open_store
from toolrein.store.sqlite import schema

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(params=["format1.sqlite", "format2.sqlite"])
def old_store(request, tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    return str(tmp_path / request.param)


def test_its_audit_log_verifies_and_lists(old_store):
    assert CliRunner().invoke(main, ["audit", "verify", "--store", old_store]).exit_code == 0
    listed = CliRunner().invoke(main, ["audit", "list", "--json", "--store", old_store]).stdout
    assert [
        (row["tool"], row["verdict"], row["outcome"]) for row in map(json.loads, listed.splitlines())
    ] == [
        ("search", "allowed", "ok"),
        ("wipe", "denied", None),
        ("send_email", "pending", None),
    ]


def test_its_counters_approvals_and_switches_still_hold(old_store):
    policy = Policy(load("limits: [{per: all, tools: [search], calls: 1}]"))
    with open_store(old_store, create=False) as store:
        (approval,) = store.read_sync(lambda tx: tx.approvals.pending())
        ((meter, _),) = shared_meters(policy, approval.created)
        assert approval.arguments["to"] == "mei@example.com"
        assert store.read_sync(lambda tx: tx.counters.used(meter, approval.created)) == 1_000_000
        assert [stop.name for stop in store.read_sync(lambda tx: tx.stops.all())] == ["deploy"]


@pytest.mark.parametrize("is_copied", [True, False])
def test_its_calls_are_kept_whether_or_not_their_table_is_copied(old_store, monkeypatch, is_copied):
    if not is_copied:
        monkeypatch.setattr(schema, "MOST_CALLS_COPIED", 0)
    before = sql(old_store, "SELECT * FROM calls")
    open_store(old_store).close()
    assert before and sql(old_store, "SELECT * FROM calls") == before
    [(layout,)] = sql(old_store, "SELECT sql FROM sqlite_master WHERE name = 'calls'")
    assert ("WITHOUT ROWID" not in layout) == is_copied


def test_a_new_sqlite_store_has_the_released_schema(old_store, tmp_path):
    open_store(str(tmp_path / "new.db")).close()
    open_store(old_store).close()
    query = "SELECT name, sql FROM sqlite_master ORDER BY name"
    assert sql(tmp_path / "new.db", query) == sql(old_store, query)


def test_a_new_postgres_store_has_the_released_schema(database, postgres, monkeypatch):
    def schema():
        open_store(database).close()
        columns = "table_name, column_name, ordinal_position, data_type, is_nullable, column_default"
        return [
            sorted(sql(database, query))
            for query in (
                f"SELECT {columns} FROM information_schema.columns WHERE table_schema = 'toolrein'",
                "SELECT indexdef FROM pg_indexes WHERE schemaname = 'toolrein'",
                "SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal",
            )
        ]

    monkeypatch.setenv("TOOLREIN_SECRET", (RELEASED / "sessions" / "format1.sqlite.key").read_text())
    new = schema()
    with psycopg.connect(postgres.emptied(), autocommit=True) as db:
        db.execute((RELEASED / "sessions" / "format1.postgres.sql").read_bytes())
    assert all(new)
    assert new == schema()
