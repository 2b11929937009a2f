import csv
import io
import json
import os
import subprocess
import time

import pytest
from click.testing import CliRunner

from support.audit_records import append, request, result, sql, verdict
from support.proxy import TOOLREIN
from toolrein.cli import main
from toolrein.store import open_store
from toolrein.store.audit.feed import Feed


@pytest.fixture
def path(tmp_path):
    return tmp_path / "toolrein.db"


@pytest.fixture
def audit(path):
    return lambda *words: CliRunner().invoke(main, ["audit", *map(str, words), "--store", str(path)])


@pytest.fixture
def store(path):
    with open_store(str(path)) as opened:
        denied = verdict("b", time=time.time(), tool="rm", verdict="denied", reason="risk", shadow=True)
        append(opened, request(), verdict("a"), result("a"), denied)
        yield opened


def objects(run):
    assert run.exit_code == 0, run.output
    return [json.loads(line) for line in run.stdout.splitlines()]


def test_list_folds_a_call_and_its_result_into_one_object(store, audit):
    assert objects(audit("list", "--json"))[0] == {
        "time": "2023-11-14T22:13:20.000Z",
        "request_id": "req",
        "trace_id": "a" * 32,
        "session": "s1",
        "agent": "default",
        "user": None,
        "task": None,
        "model": "m",
        "tool": "search",
        "call_id": "call_0",
        "risk": "low",
        "arguments": {"q": "cats"},
        "verdict": "allowed",
        "reason": None,
        "rule": None,
        "shadow": False,
        "outcome": "ok",
        "duration_ms": 12.5,
        "cost_usd": 0.005,
        "approval": None,
        "rules_version": "v1",
        "detail": None,
        "repairs": [],
        "notes": [],
        "ref": "a",
        "user_verified": False,
    }


@pytest.mark.parametrize(
    "words", ["--since 1H", "--since 2023-11-14t23:13:21+01:00", "--verdict Denied", "--tool rm", "--limit 1"]
)
def test_list_filters(store, audit, words):
    assert [call["ref"] for call in objects(audit("list", "--json", *words.split()))] == ["b"]


def test_the_table_is_readable_and_says_when_nothing_matches(store, audit):
    heading, allowed, denied = audit("list").stdout.splitlines()
    assert heading.index("VERDICT") == allowed.index("allowed") == denied.index("denied: risk (shadow)")
    assert audit("list", "--session", "nobody").stderr == "No calls match.\n"


@pytest.mark.parametrize("words", ["list", "list --json", "export --format csv", "export --events"])
def test_control_characters_never_reach_the_terminal(store, audit, words):
    odd = "\x1b[2J\x9b\u202e\u2028\ud83d\x00\r\n\U000e0041"
    append(store, verdict("c", tool=odd, session=odd, arguments={odd: odd}))
    run = audit(*words.split())
    assert "[2J" in run.stdout
    assert all(line.isprintable() for line in run.stdout.split("\n"))
    assert objects(audit("list", "--json"))[-1]["arguments"] == {odd: odd}


def test_csv_cells_are_never_formulas(store, audit, tmp_path):
    names = ["=1+1", "+1", "-1", "@A1", " =1", "x;=1"]
    append(store, *(verdict(name, tool=name, arguments={"q": name}) for name in names))
    output = tmp_path / "calls.CSV"
    assert audit("export", "--output", output).exit_code == 0
    rows = list(csv.DictReader(io.StringIO(output.read_text())))[2:]
    assert [row["tool"] for row in rows] == ["'=1+1", "'+1", "'-1", "'@A1", "' =1", "x;'=1"]
    assert [json.loads(row["arguments"])["q"] for row in rows] == names
    assert ";=" not in output.read_text()


def test_events_include_requests_with_usage_and_cost(store, audit):
    events = objects(audit("export", "--events"))
    assert [event["kind"] for event in events] == ["request", "verdict", "result", "verdict"]
    assert (events[0]["usage"]["input"], events[0]["cost_usd"]) == (10, 0.0015)
    row = next(csv.DictReader(io.StringIO(audit("export", "--events", "--format", "csv").stdout)))
    assert (row["cost_usd"], json.loads(row["other"])["tools_offered"]) == ("0.0015", ["search"])


def test_export_names_an_output_that_it_cannot_or_must_not_write(store, audit, path):
    assert "store's own files" in audit("export", "--output", f"{path}.key").stderr
    assert "Cannot write" in audit("export", "--output", path.parent / "absent" / "a.csv").stderr


def test_an_edited_record_fails_verify_and_stops_prune(store, audit, path):
    assert audit("verify").stdout == "The audit log is intact: 4 records.\n"
    sql(path, "UPDATE audit SET body = 'oops' WHERE seq = 2")
    assert audit("verify").stdout == "Record 2 was edited or forged.\n"
    for words in (["verify"], ["list"], ["prune", "--before", "90d"]):
        run = audit(*words)
        assert run.exit_code == 1
        assert "record 2" in run.output.lower()


def test_verify_reports_a_missing_head(store, audit, path):
    path.with_suffix(".db.head").unlink()
    run = audit("verify")
    assert (run.exit_code, "is missing" in run.stdout) == (1, True)


def test_prune_removes_old_records_and_is_recorded(store, audit):
    assert audit("prune", "--before", "90d").stdout.startswith("Pruned 3 records")
    assert [event["kind"] for event in objects(audit("export", "--events"))] == ["verdict", "prune"]
    assert audit("verify").exit_code == 0


@pytest.mark.parametrize("when", ["90", "soon", "-1d", "2026-13-01", ""])
def test_a_time_that_cannot_be_read_is_wrong_usage(store, audit, when):
    run = audit("prune", "--before", when)
    assert (run.exit_code, "neither an age" in run.stderr) == (2, True)


@pytest.mark.parametrize("words", ["list", "verify", "export", "prune --before 1d"])
def test_a_missing_store_is_reported_and_not_made(audit, tmp_path, words):
    run = audit(*words.split())
    assert (run.exit_code, "There is no store" in run.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []


def test_a_dry_run_counts_and_changes_nothing(store, audit):
    run = audit("prune", "--before", "2024-01-01", "--dry-run")
    assert run.output == "Would prune 3 of 4 records from before 2024-01-01T00:00:00.000Z.\n"
    assert audit("verify").stdout == "The audit log is intact: 4 records.\n"


@pytest.mark.parametrize(("when", "said", "count"), [("1m", "means minutes", 3), ("2999-01-01", "future", 4)])
def test_a_script_is_warned_of_a_likely_slip_and_goes_on(store, audit, when, said, count):
    run = audit("prune", "--before", when)
    assert said in run.stderr
    assert run.stdout.startswith(f"Pruned {count} records")


def test_prune_says_what_was_never_exported(store, audit):
    Feed(store)
    append(store, verdict("c"))
    assert "1 record that OTLP export has not sent" in audit("prune", "--before", "0s").stderr


@pytest.mark.parametrize(
    ("flags", "typed", "status", "left"), [([], "\n", 1, 4), ([], "y\n", 0, 2), (["--yes"], "", 0, 2)]
)
def test_on_a_terminal_prune_asks_first(store, path, flags, typed, status, left):
    ours, theirs = os.openpty()
    with io.FileIO(ours, "r+") as screen, io.FileIO(theirs, "r+") as terminal:
        screen.write(typed.encode())
        command = [TOOLREIN, "audit", "prune", "--before", "2024-01-01", "--store", path, *flags]
        run = subprocess.run(command, stdin=terminal, stdout=terminal, stderr=terminal, timeout=30)
        shown = screen.read(4096).decode()
    assert ("Prune 3 of 4 records from before 2024-01-01T00:00:00.000Z? [y/N]" in shown) == bool(typed)
    assert (run.returncode, sql(path, "SELECT COUNT(*) FROM audit")) == (status, [(left,)])
