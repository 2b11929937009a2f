"""The workbench with own checks, verified users, and an agent's own models and limits."""

import json

import pytest
from click.testing import CliRunner

from support.audit_records import request, verdict
from support.proxy import json_lines
from toolrein.cli import main
from toolrein.core.records import Refusal
from toolrein.store import open_store

RULES = """\
identity: {issuer: "http://127.0.0.1:1", audience: toolrein}
checks:
  crm: {url: "http://127.0.0.1:1/verdict", token_env: UNSET_TOKEN}
tools:
  refund: {checks: [crm], args: {amount: {max: 100}}}
  pay: {rules: [{when: '!verified || !("finance" in groups)', then: deny}]}
agents:
  support:
    groups: [staff]
    models: ["small-*"]
    limits: [{per: agent, calls: 1/day, tools: [search]}]
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "rules.yaml").write_text(RULES)
    rules = ["--rules", str(tmp_path)]
    return lambda *args: CliRunner().invoke(main, [*map(str, args), *rules], catch_exceptions=False)


@pytest.fixture
def case(run, tmp_path):
    def run_case(line):
        (tmp_path / "tests").mkdir()
        (tmp_path / "tests/a.yaml").write_text(f"cases:\n  - {{name: case, {line}}}\n")
        return run("test")

    return run_case


@pytest.mark.parametrize(
    "line",
    [
        "call: refund, checks: {crm: allow}, expect: allowed",
        "call: refund, checks: {crm: fail}, expect: {verdict: denied, reason: check}",
        "call: refund, checks: {crm: {verdict: ask, say: new}}, expect: pending",
        "checks: {crm: ask}, earlier: refund, call: {tool: refund, checks: {crm: deny}}, expect: denied",
        "call: {tool: refund, args: {amount: 101}}, expect: {verdict: denied, reason: guard}",
        "call: pay, user: mei, groups: [finance], expect: allowed",
        "call: pay, user: mei, verified: true, expect: denied",
        "call: search, model: small-1, expect: allowed",
        "call: search, model: large-1, expect: {verdict: denied, reason: model}",
    ],
)
def test_a_case_passes(case, line):
    assert case(line).output == "1 passed, 0 failed.\n"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("call: refund, expect: allowed", "`crm` (rules.yaml:5) is asked about refund, and the case has no"),
        ("call: {tool: refund, checks: {crn: allow}}, expect: allowed", "no such check"),
        ("call: pay, groups: finance, verified: false, expect: denied", "only a verified user"),
    ],
)
def test_a_case_with_a_gap_fails(case, line, words):
    result = case(line)
    assert result.exit_code == 1
    assert words in result.output


def test_explain_shows_what_a_check_would_be_sent(run):
    args = "explain", "refund", '{"amount": 5}', "--user", "mei", "--group", "staff"
    assert "if the check crm (rules.yaml:5) allows it; it was not asked" in run(*args).output
    [check] = json_lines(run(*args, "--json").stdout)[1]["checks"]
    assert (check["input"]["groups"], check["input"]["user_verified"]) == (["staff"], True)


def test_explain_knows_groups_models_and_an_agents_limits(run, tmp_path):
    assert "pay: allowed" in run("explain", "pay", "{}", "--group", "finance").output
    assert "pay: denied" in run("explain", "pay", "{}", "--verified").output
    assert "rules.yaml:11  agents.support.limits[0]" in run("explain", "search", "{}").output
    assert "denied (model)" in run("explain", "search", "{}", "--model", "large-1").output
    body = tmp_path / "request.txt"
    body.write_text(json.dumps({"model": "large-1", "messages": [{"role": "user", "content": "Hello."}]}))
    assert "denied (model) by rules.yaml:10" in run("explain", body).output


def test_replay_reads_the_recorded_user_and_model(run, tmp_path):
    who = {"agent": "support", "user": "mei", "model": "small-1"}
    records = [
        verdict("member", tool="pay", request_id="r1", user_verified=True, groups=("finance",), **who),
        verdict("claimed", tool="pay", request_id="r2", **who),
        request(request_id="r3", **who | {"model": "large-1"}),
        verdict("large", tool="other", request_id="r3", **who | {"model": "large-1"}),
    ]
    path = tmp_path / "log.db"
    with open_store(str(path)) as store:
        store.run_sync(lambda tx: tx.audit.append(records))
    changed = json_lines(run("replay", "--store", path, "--json").stdout)
    reasons = [(each["ref"], each["now"]["reason"]) for each in changed]
    assert reasons == [("claimed", "rule"), (None, "model"), ("large", "model")]
    assert "the user's groups: finance" in run("explain", "member", "--store", path).output


@pytest.mark.parametrize("model", ["large-1", ""])
def test_replay_still_refuses_a_model_that_was_refused(run, tmp_path, model):
    refusal = Refusal(reason="model", rule="rules.yaml:10", message="Not that one.", shadow=False)
    refused = request(agent="support", model=model, status=403, usage=None, refusal=refusal)
    path = tmp_path / "log.db"
    with open_store(str(path)) as store:
        store.run_sync(lambda tx: tx.audit.append([refused]))
    assert run("replay", "--store", path, "--json").stdout == ""
    (tmp_path / "rules.yaml").write_text(RULES.replace("small-*", "*"))
    [changed] = json_lines(run("replay", "--store", path, "--json").stdout)
    assert changed["now"]["verdict"] == "allowed"


def test_a_timeout_that_would_refuse_every_call_does_not_load(run, tmp_path):
    (tmp_path / "rules.yaml").write_text(RULES.replace("token_env: UNSET_TOKEN", "timeout: 0"))
    assert "rules.yaml:3: error: checks.crm.timeout: expected more than 0" in run("check").output
