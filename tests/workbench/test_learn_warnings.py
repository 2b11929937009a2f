"""A draft says where it is looser than it looks, and does not become looser unnoticed."""

import json

from click.testing import CliRunner

from toolrein.cli import main
from toolrein.workbench.learn import write_draft
from toolrein.workbench.sources import RecordedCall, Recording


def drafted(tmp_path, *calls):
    path = tmp_path / "draft.yaml"
    path.write_text(write_draft(Recording(recorded=True, calls=list(calls))).text)
    return path


def run(*words):
    return CliRunner().invoke(main, list(map(str, words))).output


def shell(*commands):
    return [RecordedCall("shell", {"command": command}, 0) for command in commands]


def test_a_command_that_no_guard_fits_is_named(tmp_path):
    assert "command has no guard" in drafted(tmp_path, *shell(*["ls"] * 20, "ls > out.txt")).read_text()
    assert "has no guard" not in drafted(tmp_path, *shell(*["ls"] * 20)).read_text()


def test_programs_that_run_others_are_named(tmp_path):
    text = drafted(tmp_path, *shell(*["ls", "python3 a.py", "find ."] * 3)).read_text()
    assert "# These can run other programs: find, python3." in text


def test_renaming_a_field_does_not_lift_its_guard_unnoticed(tmp_path):
    rules = drafted(tmp_path, *(RecordedCall("read", {"path": f"/srv/{n}.md"}, 0) for n in range(6)))
    assert "read: allowed" in run("explain", "read", '{"path": "/srv/a.md"}', "--rules", rules)
    assert "read: denied" in run("explain", "read", '{"file": "/etc/passwd"}', "--rules", rules)
    tools = tmp_path / "tools.json"
    tools.write_text(json.dumps([{"name": "read", "input_schema": {"properties": {"file": {}}}}]))
    assert "no such field" in run("check", "--rules", rules, "--tools", tools)


def test_a_risky_tool_runs_unasked_only_after_steady_use_with_no_approval(tmp_path):
    approved = RecordedCall("refund", {}, 0, was_approved=True)
    plain = [RecordedCall("refund", {}, time) for time in range(5)]
    for calls, verdict in [(plain[:1], "pending"), (plain, "allowed"), ([approved, *plain], "pending")]:
        assert f"refund: {verdict}" in run("explain", "refund", "{}", "--rules", drafted(tmp_path, *calls))
    assert "approved 1 of its calls" in drafted(tmp_path, approved, *plain).read_text()
