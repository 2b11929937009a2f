import shutil
from pathlib import Path

import pytest

from support.audit_records import append, sql, sqlite_only, verdict
from toolrein.store import open_store
from toolrein.store.audit import pruning
from toolrein.store.audit.log import AuditLog, AuditRow
from toolrein.store.audit.pruning import WouldDiscardEvidence, prune
from toolrein.store.audit.verification import verify


@pytest.fixture(autouse=True)
def ten_records(path):
    with open_store(str(path)) as store:
        append(store, *(verdict(n, time=n) for n in range(1, 11)))


def findings(path, *, after_appending=False):
    with open_store(str(path)) as store:
        if after_appending:
            append(store, verdict("later"))
        return [(each.damage, each.first, each.last) for each in verify(store).findings]


@pytest.mark.parametrize("column", AuditRow._fields[1:])
@pytest.mark.parametrize("value", ["7", "NULL", "x'ff'", "CAST(x'ff' AS TEXT)"])
@sqlite_only
def test_an_edit_to_any_column_is_named(path, column, value):
    if value == "NULL" and column in ("position", "chain"):
        value = "'0'"  # NULL is what they hold in an older record
    sql(path, f"UPDATE audit SET {column} = {value} WHERE seq IN (4, 10)")
    assert findings(path, after_appending=True) == [("edited", 4, 4), ("edited", 10, 10)]


@pytest.mark.parametrize(("first", "last"), [(1, 1), (1, 3), (5, 5)])
def test_removed_records_are_named(path, first, last):
    sql(path, "DELETE FROM audit WHERE seq BETWEEN ? AND ?", first, last)
    assert findings(path) == [("removed", first, last)]


@pytest.mark.parametrize("first", [1, 9])
def test_a_cut_off_tail_still_shows_after_a_restart_and_more_records(path, first):
    sql(path, "DELETE FROM audit WHERE seq >= ?", first)
    assert findings(path) == [("cut_off", first, 10)]
    assert findings(path, after_appending=True) == [("removed", first, 10)]


@sqlite_only
def test_a_removed_database_shows_against_its_head(path):
    path.unlink()
    assert findings(path) == [("cut_off", 1, 10)]


@pytest.mark.parametrize(
    ("fault", "harm"),
    [
        ("missing", Path.unlink),
        ("forged", lambda head: head.write_bytes(b"\xff" * 900)),
        ("forged", lambda head: head.write_text("8" + head.read_text()[20:])),
    ],
)
@sqlite_only
def test_a_lost_head_is_reported_and_not_forgotten(path, fault, harm):
    sql(path, "DELETE FROM audit WHERE seq > 8")
    harm(path.with_suffix(".db.head"))
    with open_store(str(path)) as store:
        assert (verify(store).head, verify(store).intact) == (fault, False)
    for _ in range(2):
        assert findings(path, after_appending=True) == [("head_lost", 9, 9)]


@sqlite_only
def test_a_crash_before_the_head_is_written_is_not_tampering(path):
    head = path.with_suffix(".db.head")
    older = head.read_bytes()
    findings(path, after_appending=True)
    head.write_bytes(older)
    assert findings(path) == findings(path, after_appending=True) == []


@sqlite_only
def test_a_database_swapped_for_a_copy_that_went_another_way_shows(path, tmp_path):
    copy = tmp_path / "copy.db"
    for suffix in ("", ".key", ".head"):
        shutil.copy(f"{path}{suffix}", f"{copy}{suffix}")
    with open_store(str(copy)) as store:
        append(store, verdict("other"))
    findings(path, after_appending=True)
    shutil.copy(copy, path)
    assert findings(path) == findings(path, after_appending=True) == [("replaced", 11, 11)]


def test_pruning_keeps_the_chain_whole_and_covers_only_what_it_removed(store, path, monkeypatch):
    monkeypatch.setattr(pruning, "BATCH_ROWS", 2)
    assert [prune(store, 1), prune(store, 4), prune(store, 7)] == [0, 3, 3]
    assert verify(store).intact
    assert sql(path, "SELECT MIN(seq), COUNT(*) FILTER (WHERE kind = 'prune') FROM audit") == [(7, 2)]
    sql(path, "DELETE FROM audit WHERE seq = 7")
    assert findings(path) == [("removed", 7, 7)]


def test_pruning_everything_leaves_its_own_record(store):
    assert prune(store, 100) == 10
    assert (verify(store).intact, verify(store).records) == (True, 1)


def test_an_interrupted_prune_verifies(store, monkeypatch):
    delete = AuditLog.delete_oldest
    monkeypatch.setattr(AuditLog, "delete_oldest", lambda audit, through, limit: delete(audit, through, 2))
    assert prune(store, 8) == 2
    assert verify(store).intact


def test_a_prune_record_cannot_be_stretched(store, path):
    prune(store, 3)
    sql(path, """UPDATE audit SET body = replace(body, '"through":2', '"through":5')""")
    sql(path, "DELETE FROM audit WHERE seq <= 5")
    assert findings(path) == [("removed", 1, 5), ("edited", 11, 11)]


def test_evidence_is_pruned_only_on_demand_and_then_noted(store, path):
    sql(path, "UPDATE audit SET time = 0 WHERE seq = 5")
    assert prune(store, 3) == 2
    with pytest.raises(WouldDiscardEvidence, match="Record 5"):
        prune(store, 5)
    assert prune(store, 5, discard_evidence=True) == 3
    assert verify(store).intact
    assert verify(store).discarded_evidence == ["Record 5 was edited or forged."]


def test_a_record_dated_far_ahead_is_pruned_with_the_old_ones_around_it(tmp_path):
    future = 10.0**10
    with open_store(str(tmp_path / "misdated.db")) as store:
        append(store, *(verdict(1, time=time) for time in (10, future, 20, future, 40, 25)))
        assert prune(store, 30) == 3
        assert verify(store).intact
