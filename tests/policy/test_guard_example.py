"""The guard in docs/contribute/guards.md, added to a copy of the package just as that page says."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import toolrein
from toolrein.policy.guards import first_failure
from toolrein.rules import guards
from toolrein.rules.guards.check import Check

PAGE = (Path(__file__).parents[2] / "docs/contribute/guards.md").read_text(encoding="utf-8")
CASES = """\
cases:
  - {name: a table, call: {tool: save, args: {name: a.CSV}}, expect: {verdict: allowed}}
  - {name: a program, call: {tool: save, args: {name: a.exe}}, expect: {verdict: denied, reason: guard}}
  - {name: a number, call: {tool: save, args: {name: 5}}, expect: {verdict: denied, reason: guard}}
"""


def block(language):
    return re.search(rf"```{language}.*\n((?s:.*?))```", PAGE)[1]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    package = shutil.copytree(Path(toolrein.__file__).parent, folder / "toolrein") / "rules/guards"
    (package / "extensions.py").write_text(block("python"))
    registry = package / "__init__.py"
    registry.write_text(registry.read_text().replace("_MODULES = [", '_MODULES = ["extensions", '))
    (folder / "cases.yaml").write_text(CASES)

    def run(*arguments, rules=None):
        (folder / "rules.yaml").write_text(rules or block("yaml"))
        command = [sys.executable, "-c", "from toolrein.cli import main; main()", *arguments]
        env = {**os.environ, "PYTHONPATH": str(folder), "COLUMNS": "200"}
        done = subprocess.run(
            [*command, "--rules", "rules.yaml"], cwd=folder, env=env, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    return run


def test_it_judges_calls(run):
    status, output = run("test", "cases.yaml")
    assert status == 0 and "3 passed" in output, output
    assert "is not an allowed kind of file" in run("explain", "save", '{"name": "run.exe"}')[1]


def test_a_wrong_setting_is_reported_at_its_line(run):
    status, output = run("check", rules=block("yaml").replace(".csv", "csv"))
    assert status == 1 and "rules.yaml:2" in output and "with its dot" in output


def test_it_is_in_the_schema(run):
    keys = json.loads(run("check", "--schema")[1])["definitions"]["Guard"]["properties"]
    assert keys["extensions"]["description"] == "Endings that a file's name may have."


def test_a_check_can_ask_for_the_other_arguments(monkeypatch):
    def run(value, _setting, arguments):
        return None if value <= arguments["balance"] else "is above the balance"

    monkeypatch.setattr(guards, "CHECKS", [Check("max", int, "", run, "", "any", needs_arguments=True)])
    guard = guards.Guard.model_validate({"max": 1})
    assert first_failure(guard, [5], {"balance": 5}) is None
    assert first_failure(guard, [5], {"balance": 4}).advice.startswith("is above the balance")
