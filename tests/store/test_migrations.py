"""Stores of formats 1 and 2, as releases 42f0b92 and 18d16eb wrote them, become format 3 on both engines."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import psycopg
import pytest
from click.testing import CliRunner

from support.audit_records import append, sql, verdict
from support.proxy import TOOLREIN, eventually, first_on_path, json_lines
from toolrein.cli import main
from toolrein.store import open_store

RELEASED = Path(__file__).parent / "released"
LATER = 4_000_000_000  # than any record in those stores


@pytest.fixture(params=["sessions/format1", "format2"])
def old(request, path, monkeypatch):
    """Where the old store is."""
    name = RELEASED / request.param
    if isinstance(path, Path):
        for suffix in ("", ".key", ".head"):
            shutil.copy(f"{name}.sqlite{suffix}", f"{path}{suffix}")
    else:
        monkeypatch.setenv("TOOLREIN_SECRET", name.with_suffix(".sqlite.key").read_text())
        with psycopg.connect(path, autocommit=True) as db:
            db.execute(name.with_suffix(".postgres.sql").read_bytes())
    return str(path)


def cli(store, *args):
    return CliRunner().invoke(main, [*args, "--store", store], catch_exceptions=False)


def kill_while_migrating(store):
    command = [TOOLREIN, "audit", "verify", "--store", store]
    if not store.startswith("postgresql://"):
        return subprocess.run(
            command, env=os.environ | first_on_path(Path(__file__).with_name("dying"))
        ).returncode
    with psycopg.connect(store) as blocker:
        blocker.execute("LOCK toolrein.audit IN ACCESS SHARE MODE")  # the migration alters other tables first
        with subprocess.Popen(command) as process:
            eventually(lambda: sql(store, "SELECT 1 FROM pg_locks WHERE NOT granted"))
            process.kill()
    return process.returncode


def test_a_migration_that_is_killed_changes_nothing_and_the_next_one_ends(old):
    before = sql(old, "SELECT * FROM audit ORDER BY seq"), sql(old, "SELECT * FROM stops")
    assert kill_while_migrating(old) == -signal.SIGKILL
    assert (sql(old, "SELECT * FROM audit ORDER BY seq"), sql(old, "SELECT * FROM stops")) == before
    assert cli(old, "audit", "verify").exit_code == 0
    assert sql(old, "SELECT * FROM switches") == before[1]
    assert len(json_lines(cli(old, "audit", "export", "--events").stdout)) == len(before[0])


def test_old_records_are_counted_once_and_pruned_together_with_new_ones(old):
    def figures():
        (row,) = json_lines(cli(old, "report", "--json").stdout)
        return row["calls"]

    def refs():
        return [row["ref"] for row in json_lines(cli(old, "audit", "list", "--json").stdout)]

    old_refs = refs()
    with open_store(old) as one, open_store(old) as other:
        for number in range(4):
            append(other if number % 2 else one, verdict(number))
    assert (refs(), figures()) == ([*old_refs, "0", "1", "2", "3"], len(old_refs) + 4)
    assert cli(old, "audit", "verify").exit_code == 0
    with open_store(old) as store:
        append(store, verdict("kept", time=LATER))
    assert cli(old, "audit", "prune", "--before", "2090-01-01").exit_code == 0
    assert refs() == ["kept"]
    assert cli(old, "audit", "verify").exit_code == 0


def test_the_old_records_cannot_be_edited_or_cut_off_unseen(old):
    ((last,),) = sql(old, "SELECT MAX(seq) FROM audit")
    with open_store(old) as store:
        append(store, verdict("new"))
    sql(old, "UPDATE audit SET agent = 'other' WHERE seq = 1")
    sql(old, "DELETE FROM audit WHERE seq = ?", last)
    edited, removed = cli(old, "audit", "verify").stdout.splitlines()
    assert edited == "Record 1 was edited or forged."
    assert removed.startswith(f"Record {last} was removed")
