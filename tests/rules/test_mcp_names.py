"""One entry governs a configured server's tool in every client's spelling, and a bare name only tightens."""

import json

import pytest
from click.testing import CliRunner

from support.guards import load
from toolrein.cli import main
from toolrein.core.risk import Risk
from toolrein.policy.tools import ToolKey, resolve
from toolrein.rules.diagnostics import RulesError
from toolrein.rules.loader import starter_rules

SERVERS = "mcp: {files: {command: [files]}, my-db: {command: [db]}}\n"
OURS, CLAUDE, GEMINI, OPENCODE = SPELLINGS = (
    "mcp.files.write_file",
    "mcp__files__write_file",
    "mcp_files_write_file",
    "files_write_file",
)
CODEX = ("mcp__files__.write_file", "mcp__files.write_file")


def rule_for(text, name, task=None):
    return resolve(load(text), ToolKey(name, "default", task)).enforced


@pytest.fixture
def cli(tmp_path):
    def run(rules, *args):
        (tmp_path / "rules.yaml").write_text(SERVERS + rules)
        return CliRunner().invoke(main, [*args, "--rules", str(tmp_path)], catch_exceptions=False)

    return run


@pytest.fixture
def passes(cli, tmp_path):
    def run(rules, *cases):
        (tmp_path / "tests").mkdir(exist_ok=True)
        lines = "".join(f"  - {{name: case {n}, {case}}}\n" for n, case in enumerate(cases))
        (tmp_path / "tests" / "cases.yaml").write_text(f"cases:\n{lines}")
        result = cli(rules, "test")
        assert result.exit_code == 0, result.output
        return True

    return run


@pytest.mark.parametrize("written", [OURS, CLAUDE, GEMINI, "MCP.Files.Write_File"])
def test_an_entry_in_any_spelling_rates_the_tool_in_every_spelling(written):
    text = SERVERS + f"tools: {{{written}: {{risk: low}}}}"
    assert {rule_for(text, name).risk for name in (*SPELLINGS, *CODEX)} == {Risk.LOW}
    assert rule_for(text, "write_file").risk is Risk.MEDIUM
    assert rule_for(text, "mcp__other__write_file").risk is Risk.MEDIUM


@pytest.mark.parametrize("glob", ["mcp.files.*", "mcp__files__write_*", "mcp.*", "mcp__*__write_file"])
def test_a_glob_in_any_spelling_rates_the_tool(glob):
    text = SERVERS + f"tools: {{'{glob}': {{risk: low}}}}"
    assert {rule_for(text, name).risk for name in (OURS, CLAUDE, GEMINI, *CODEX)} == {Risk.LOW}


def test_punctuation_that_a_client_replaces_makes_no_difference():
    text = SERVERS + "tools: {mcp.my-db.rows.get-all: {deny: true}, drop-all: {deny: true}}"
    for name in ("mcp__my_db__rows_get_all", "mcp__my-db__rows_get-all", "mcp__my_db__drop_all"):
        assert rule_for(text, name).barred


def test_nothing_changes_for_a_server_that_the_rules_do_not_name():
    text = f"tools: {{{OURS}: {{deny: true}}, read_file: {{deny: true}}}}"
    assert not any(rule_for(text, name).barred for name in (CLAUDE, GEMINI, OPENCODE, "mcp.files.read_file"))
    assert load(SERVERS).names.key("mcp__other__Get-All") == "mcp__other__Get-All"


def test_a_name_that_fits_two_servers_is_neither_of_theirs():
    text = "mcp: {a: {command: [a]}, a_b: {command: [b]}}\ntools: {'mcp.a.*': {risk: low}}"
    assert rule_for(text, "mcp_a_x").risk is Risk.LOW
    assert {rule_for(text, name).risk for name in ("mcp_a_b_x", "mcp__a_b__x", "mcp.a_b.x")} == {Risk.MEDIUM}


def test_a_tool_that_only_begins_like_a_server_is_not_loosened_by_it():
    assert rule_for(SERVERS + "tools: {'mcp.files.*': {risk: low}}", "files_wipe").risk is Risk.MEDIUM
    assert rule_for(SERVERS + "tools: {'mcp.files.*': {risk: high}}", "files_wipe").risk is Risk.HIGH
    its_own = SERVERS + "tools: {'mcp.files.*': {deny: true}, files_wipe: {risk: low}}"
    assert not rule_for(its_own, "files_wipe").barred


@pytest.mark.parametrize(
    ("rules", "risk", "asks", "quorum", "is_barred"),
    [
        ("tools: {write_file: {risk: low}}", "medium", False, 1, False),
        ("tools: {'write_*': {risk: high}}", "high", True, 1, False),
        ("tools: {write_file: {risk: high, requires_approval: false}}", "high", True, 1, False),
        ("tools: {write_file: {requires_approval: true}}", "medium", True, 1, False),
        ("tools: {write_file: {deny: true}}", "medium", False, 1, True),
        ("tools: {write_file: {risk: high}, 'mcp.files.*': {risk: low}}", "high", True, 1, False),
        (f"tools: {{write_file: {{risk: high}}, {OURS}: {{risk: low}}}}", "low", False, 1, False),
        ("defaults: {unlisted: deny}\ntools: {write_file: {risk: low}}", "critical", True, 2, True),
        (
            "defaults: {unlisted: critical}\ntools: {write_file: {risk: critical, min_approvers: 1}}",
            *("critical", True, 2, False),
        ),
    ],
)
def test_a_bare_name_only_tightens(rules, risk, asks, quorum, is_barred):
    for name in SPELLINGS:
        rule = rule_for(SERVERS + rules, name)
        assert (str(rule.risk), rule.needs_approval, rule.quorum, bool(rule.barred)) == (
            risk,
            asks,
            quorum,
            is_barred,
        )


def test_a_bare_name_does_not_lower_the_risk_that_a_server_gives():
    ruleset = load(SERVERS + "defaults: {unlisted: low}\ntools: {write_file: {risk: medium}}")
    assert resolve(ruleset, ToolKey(OURS, "default", None, hinted_risk=Risk.HIGH)).enforced.risk is Risk.HIGH


def test_the_coding_preset_does_not_vouch_for_a_servers_read_file():
    text = SERVERS + (starter_rules() / "presets" / "coding.yaml").read_text()
    assert rule_for(text, "read_file").risk is Risk.LOW
    assert rule_for(text, "mcp.files.read_file").needs_approval


@pytest.mark.parametrize(("entry", "verdict"), [("lookup", "pending"), ("mcp.files.lookup", "allowed")])
def test_only_a_full_name_makes_a_servers_result_trusted(passes, entry, verdict):
    rules = f"tools: {{{entry}: {{output: trusted}}, pay: {{args: {{to: {{source: trusted, else: ask}}}}}}}}"
    earlier = "earlier: {tool: mcp__files__lookup, result: DE8937040044}"
    assert passes(rules, f"{earlier}, call: {{tool: pay, args: {{to: DE8937040044}}}}, expect: {verdict}")


@pytest.mark.parametrize(
    ("task", "is_barred"),
    [
        (f"tools: [{CLAUDE}]", False),
        ("tools: ['mcp.files.*']", False),
        ("tools: [write_file]", True),
        ("tools: ['tag:bare']", True),
        ("except: [write_file]", True),
        ("except: ['tag:bare']", True),
        (f"restrict: {{{GEMINI}: {{deny: true}}}}", True),
        ("restrict: {write_file: {deny: true}}", True),
    ],
)
def test_a_task_admits_by_a_full_name_and_excludes_by_any(task, is_barred):
    text = SERVERS + f"tools: {{write_file: {{tags: [bare]}}}}\ntasks: {{t: {{{task}}}}}"
    assert {bool(rule_for(text, name, "t").barred) for name in (OURS, CLAUDE, GEMINI)} == {is_barred}


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        (f"tools: {{{OURS}: {{rate: 1/hour}}}}", "rate"),
        ("tools: {write_file: {rate: 1/hour}}", "rate"),
        (f"tools: {{{OURS}: {{once: true}}}}", "duplicate"),
        (f"limits: [{{per: all, tools: [{GEMINI}], calls: 1}}]", "budget"),
        ("limits: [{per: all, tools: [write_file], calls: 1}]", "budget"),
    ],
)
def test_the_spellings_share_their_counters(passes, rules, reason):
    expect = f"expect: {{verdict: denied, reason: {reason}}}"
    assert passes(
        rules, *(f"earlier: {{tool: {CLAUDE}, result: ok}}, call: {name}, {expect}" for name in SPELLINGS)
    )


def test_a_bare_guard_holds_and_is_no_fault_where_the_field_is_missing(passes):
    tool = "{name: mcp.files.read, parameters: {type: object, properties: {uri: {}}, additionalProperties: false}}"
    assert passes(
        "tools: {read: {args: {path: {under: [/work]}}}}",
        "call: {tool: mcp__files__read, args: {path: /etc/x}}, expect: {verdict: denied, reason: guard}",
        f"tools: [{tool}], call: {{tool: mcp.files.read, args: {{uri: x}}}}, expect: allowed",
    )


def test_a_servers_name_is_never_the_verb_of_its_tool():
    text = "mcp: {shell: {command: [a]}}\ndefaults: {risk_by_name: {shell: high, destructive: high}}"
    assert rule_for(text, "mcp_shell_version").risk is Risk.MEDIUM
    assert rule_for(text, "mcp_shell_delete_session").risk is Risk.HIGH


def test_explain_lists_the_entries_of_every_spelling(cli):
    rules = f"tools: {{{OURS}: {{risk: low}}, write_file: {{cost: 1}}}}\n"
    rules += "limits: [{tools: write_file, calls: 1, per: all}]"
    shown = cli(rules, "explain", CLAUDE, "{}", "--json").stdout
    assert all(json.dumps(name) in shown for name in (f"tools.{OURS}", "tools.write_file", "limits[0]"))


def test_two_spellings_of_one_entry_are_an_error():
    with pytest.raises(RulesError, match=f"already defined as `{OURS}`"):
        load(SERVERS + f"tools: {{{OURS}: {{risk: low}}, {CLAUDE}: {{risk: high}}}}")


@pytest.mark.parametrize(
    ("rules", "warning"),
    [
        ("tools: {mcp.files: {deny: true}}", "write `mcp.files.*`"),
        (f"tools: {{write_file: {{deny: true}}, {OURS}: {{risk: low}}}}", "the ban at"),
        (f"tools: {{'mcp__files__*': {{deny: true}}}}\ntasks: {{t: {{tools: [{OURS}]}}}}", "it is banned"),
        (
            f"tools: {{{OURS}: {{risk: low}}}}\ntasks: {{t: {{tools: [write_file]}}}}",
            "no task in use lists it",
        ),
        (f"tools: {{{OURS}: {{risk: low}}}}\ntasks: {{t: {{tools: [{CLAUDE}]}}}}", None),
        (f"tools: {{write_file: {{rate: 1/hour}}}}\ntasks: {{t: {{tools: [{CLAUDE}]}}}}", None),
        (
            "tasks: {t: {tools: ['mcp.files.*'], except: [write_file], restrict: {move: {rate: 1/hour}}}}",
            None,
        ),
        (f"tools: {{{OURS}: {{cost: 1}}}}\nlimits: [{{per: all, tools: [write_file], usd: 1}}]", None),
    ],
)
def test_check_reads_every_spelling(cli, rules, warning):
    output = cli(rules, "check").output
    assert warning in output if warning else "rules.yaml:" not in output, output
