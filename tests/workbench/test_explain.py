import json

import pytest
from click.testing import CliRunner

from toolrein.cli import main

RULES = """\
defaults: {max_risk: high}
tools:
  "db_*": {risk: low, rate: 5/minute}
  db_query:
    args:
      limit: {max: 10}
  wipe: {deny: true}
  mail: {risk: high}
tasks:
  db: {tools: ["db_*"], match: [sql], restrict: {db_query: {rate: 0/minute}}}
  few: {keep: 1}
limits:
  - {per: session, calls: 50}
"""
NAMES = ["db_query", "wipe", "mail"]
HI = [{"role": "user", "content": "Hi"}]
BODIES = {
    "chat": {"messages": HI, "tools": [{"type": "function", "function": {"name": n}} for n in NAMES]},
    "responses": {"input": "Hi", "tools": [{"type": "function", "name": n} for n in NAMES]},
    "anthropic": {"messages": HI, "tools": [{"name": n, "input_schema": {}} for n in NAMES]},
    "gemini": {
        "contents": [{"role": "user", "parts": [{"text": "Hi"}]}],
        "tools": [{"functionDeclarations": [{"name": n} for n in NAMES]}],
    },
}


@pytest.fixture
def explain(tmp_path):
    (tmp_path / "r.yaml").write_text(RULES)
    flags = ["--rules", str(tmp_path / "r.yaml"), "--store", str(tmp_path / "absent.db")]
    return lambda *args, **options: CliRunner().invoke(
        main, ["explain", *flags, *map(str, args)], catch_exceptions=False, **options
    )


def items(result):
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("dialect", BODIES)
def test_a_request_file_shows_each_tool_and_its_line(explain, tmp_path, dialect, encoding):
    (tmp_path / "body.json").write_text(json.dumps({"model": "m"} | BODIES[dialect]), encoding=encoding)
    request, *tools = items(explain(tmp_path / "body.json", "--json"))

    assert request["dialect"] == dialect
    assert [(each["tool"], each["status"], each["rule"]) for each in tools] == [
        ("db_query", "kept", None),
        ("wipe", "hidden", "r.yaml:7"),
        ("mail", "held", "r.yaml:8"),
    ]


def test_relevance_and_a_forced_hidden_tool_are_shown(explain):
    tools = [
        {"type": "function", "name": name, "description": name} for name in ("weather", "stocks", "wipe")
    ]
    body = {"model": "m", "input": "weather?", "tools": tools}
    shown = explain("-", "--task", "few", input=json.dumps(body)).stdout
    assert "stocks: hidden (relevance)\n  by r.yaml:11" in shown
    assert "weather: kept" in shown

    forced = body | {"tool_choice": {"type": "function", "name": "wipe"}}
    assert "The request is denied (banned) by r.yaml:7" in explain("-", input=json.dumps(forced)).stdout


def test_a_call_shows_the_deciding_line_and_every_entry(explain):
    request, call = items(explain("db_query", '{"limit": 11}', "--message", "Some SQL", "--json"))

    assert (request["task"], request["match_rule"]) == ("db", "r.yaml:10")
    assert (call["verdict"], call["reason"], call["rule"]) == ("denied", "guard", "r.yaml:6")
    assert [(each["entry"], each["rule"]) for each in call["entries"]] == [
        ("tools.db_*", "r.yaml:3"),
        ("tools.db_query", "r.yaml:4"),
        ("tasks.db.restrict.db_query", "r.yaml:10"),
        ("limits[0]", "r.yaml:13"),
    ]
    assert "denied (rate)\n  by r.yaml:10" in explain("db_query", "{}", "--task", "db").stdout


def test_names_stay_text_in_a_terminal(explain):
    assert "\\x1b[2J: allowed" in explain("\x1b[2J", "{}", color=True).stdout


@pytest.mark.parametrize(
    ("args", "body", "status", "words"),
    [
        (["wipe", "{}", "--task", "feww"], None, 2, 'Did you mean "few"?'),
        (["wipe", "{}", "--agent", "bot"], None, 2, "no such agent"),
        (["wipe"], None, 1, "add its arguments"),
        (["", "{}"], None, 1, "A tool's name"),
        (["."], None, 1, "Cannot read"),
        (["-"], "{", 1, "It is not JSON"),
        (["-"], b"\xff\xff\xff", 1, "not UTF-8"),
        (["-"], "[]", 1, "not a request body"),
        (["-"], '{"model": "m", "messages": 3}', 1, "messages"),
    ],
)
def test_bad_input_gets_its_cause(explain, args, body, status, words):
    result = explain(*args, input=body)
    assert result.exit_code == status
    assert words in result.stderr


@pytest.mark.parametrize(
    "saved",
    [
        {"id": "c", "type": "function", "function": {"name": "db_query", "arguments": '{"limit": 11}'}},
        {"type": "function_call", "call_id": "c", "name": "db_query", "arguments": '{"limit": 11}'},
        {"type": "tool_use", "id": "c", "name": "db_query", "input": {"limit": 11}},
        {"functionCall": {"name": "db_query", "args": {"limit": 11}}},
        {"method": "tools/call", "params": {"name": "db_query", "arguments": {"limit": 11}}},
    ],
)
def test_a_saved_call_is_judged_in_any_form(explain, saved):
    _, call = items(explain("-", "--json", input=json.dumps(saved)))
    assert (call["tool"], call["reason"], call["rule"]) == ("db_query", "guard", "r.yaml:6")


@pytest.mark.parametrize(
    "saved",
    [
        {"type": "custom", "custom": {"name": "patch", "input": "*** Begin"}},
        {"type": "custom_tool_call", "name": "patch", "input": "*** Begin"},
    ],
)
def test_a_saved_free_text_call_is_not_malformed(explain, saved):
    assert "patch: allowed" in explain("-", input=json.dumps(saved)).stdout


def test_a_definition_is_not_taken_for_a_call(explain):
    assert "nor a tool call" in explain("-", input='{"name": "wipe", "parameters": {}}').stderr


def test_a_misspelt_name_is_said_to_match_no_entry(explain):
    assert "no entry under `tools`" in explain("wpie", "{}").stdout
    assert "no entry under `tools`" not in explain("wipe", "{}").stdout


def test_a_message_beside_a_request_is_not_ignored(explain):
    result = explain("-", "--message", "sql", input=json.dumps({"model": "m"} | BODIES["chat"]))
    assert result.exit_code == 2
    assert "--message goes with a call" in result.stderr


def test_a_risk_by_name_is_cited_by_its_line(tmp_path):
    (tmp_path / "named.yaml").write_text("defaults:\n  risk_by_name:\n    shell: high\n")
    words = ["explain", "browser_evaluate", "{}", "--rules", str(tmp_path / "named.yaml")]
    assert "named.yaml:3  defaults.risk_by_name.shell: risk, tags" in CliRunner().invoke(main, words).output
