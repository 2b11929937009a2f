"""Mistakes in the `mcp` section are found when the rules load."""

import subprocess

import pytest
from click.testing import CliRunner

from support.proxy import TOOLREIN
from toolrein.cli import main


def run(tmp_path, rules, *words):
    (tmp_path / "rules.yaml").write_text(rules)
    env = {"TOOLREIN_RULES": str(tmp_path / "rules.yaml"), "TOOLREIN_STORE": str(tmp_path / "store.db")}
    return CliRunner().invoke(main, words, env=env, catch_exceptions=False)


@pytest.mark.parametrize(
    ("servers", "cause"),
    [
        ("a: {}", "either `command` or `url`"),
        ("a: {command: [x], url: 'http://localhost/mcp'}", "either `command` or `url`"),
        ("a: {command: npx -y server}", "expected a list"),
        (r'a: {command: [x, "\0"]}', "U+0000"),
        ("a: {command: [x], api_key_env: KEY}", "is for a `url`"),
        ("a: {url: 'http://localhost/mcp', env: [KEY]}", "is for a `command`"),
        ("a: {url: 'http://me:secret@localhost/mcp'}", "may not hold credentials"),
        ("a: {command: [x], timeout: 0}", "more than 0"),
        ("a.b: {command: [x]}", "letters and digits"),
        ("a__b: {command: [x]}", "letters and digits"),
        ("a: {command: [x]}, A: {command: [x]}", "case"),
        ("a-b: {command: [x]}, a_b: {command: [x]}", "cannot be told"),
    ],
)
def test_check_names_the_mistake(tmp_path, servers, cause):
    result = run(tmp_path, f"mcp: {{{servers}}}", "check")
    assert result.exit_code == 1 and cause in result.output and "rules.yaml:1" in result.output
    assert "secret" not in result.output


@pytest.mark.parametrize(
    ("server", "words", "cause"),
    [
        ("{command: [x, 8080]}", ["serve", "--host", "0.0.0.0"], "with an MCP server and no `agents`"),
        ("{command: [x], env: [NOT_SET_ANYWHERE]}", ["serve"], "NOT_SET_ANYWHERE is not set"),
        ("{url: 'http://localhost/mcp', api_key_env: NOT_SET_ANYWHERE}", ["mcp", "run", "a"], "is not set"),
    ],
)
def test_it_does_not_start(tmp_path, server, words, cause):
    (tmp_path / "rules.yaml").write_text(f"mcp: {{a: {server}}}")
    flags = ["--rules", "rules.yaml", "--store", "store.db"]
    result = subprocess.run(
        [TOOLREIN, *words, *flags], cwd=tmp_path, capture_output=True, text=True, input=""
    )
    assert result.returncode and cause in result.stderr


def test_run_names_the_servers_and_agents_that_there_are(tmp_path):
    rules = "mcp: {a: {command: [x]}}"
    assert "They have: a." in run(tmp_path, rules, "mcp", "run", "b").output
    assert "must be one of: default" in run(tmp_path, rules, "mcp", "run", "a", "--agent", "nobody").output
