from pathlib import Path

import pytest

from toolrein.cli.check import review
from toolrein.core.conversation import Tool
from toolrein.core.identity import Caller
from toolrein.core.risk import Risk
from toolrein.policy.fields import MAX_WARNINGS
from toolrein.policy.policy import Policy
from toolrein.policy.selection import select
from toolrein.rules.fields import fields_in
from toolrein.rules.loader import load_rules

ROOT = Path(__file__).parents[2]
SHIPPED = [ROOT / "rules", *ROOT.glob("rules/presets/*.yaml"), *ROOT.glob("examples/*/rules.yaml")]
ONE, TWO = (f"key_sha256: {pair * 32}" for pair in ("ab", "cd"))
BAN = "tools: {'drop_*': {deny: true}}\n"
SCHEMA = "schema: {parameters: {amount: int, to: {city: str}}}"
PAY = Tool("pay", schema=b'{"type": "object", "properties": {"amount": {"type": "number"}}}')


def guards(text):
    return f"tools: {{t: {{args: {{n: {text}}}}}}}"


def pair(wide, narrow, name="db_query"):
    return f"tools:\n  'db_*': {{{wide}}}\n  '{name}': {{{narrow}}}"


@pytest.mark.parametrize(
    ("text", "key", "words"),
    [
        (BAN + "tasks: {a: {tools: [x, drop_table]}}", "tasks.a.tools[1]", "banned at a.yaml:1"),
        ("tasks: {a: {tools: ['db_x*'], except: ['DB_*']}}", "tasks.a.tools[0]", "takes it out again"),
        ("tasks: {a: {tools: ['db_*'], except: [export]}}", "tasks.a.except[0]", "takes nothing out"),
        ("tasks: {a: {tools: [x], restrict: {y: {rate: 1/s}}}}", "tasks.a.restrict.y", "never applies"),
        ("tasks: {a: {tools: [x], keep: 3, always: y}}", "tasks.a.always[0]", "does not list it"),
        ("tasks: {a: {keep: 3, always: 'tag:core'}}", "tasks.a.always[0]", "no tool has this tag"),
        ("tasks: {a: {always: y}}", "tasks.a.always", "without `keep`"),
        ("defaults: {always: y}", "defaults.always", "without `keep`"),
        ("tasks: {a: {match: SQL}, b: {match: [x, sql dump]}}", "tasks.b.match[1]", "earlier task a"),
        ("tasks: {a: {match: 数据}, b: {match: 数据库}}", "tasks.b.match[0]", "earlier task a"),
        (f"tasks: {{a: , b: {{match: x}}}}\nagents: {{p: {{{ONE}, tasks: a}}}}", "tasks.b", "no agent"),
        (BAN + "limits: {per: all, tools: drop_x, calls: 1}", "limits[0].tools[0]", "banned"),
        ("limits: {per: all, tools: x, usd: 1}", "limits[0].usd", "has a `cost`"),
        ("limits: [{per: all, calls: 9/day}, {per: all, calls: 5/day}]", "limits[0].calls", "stricter"),
        ("tools: {t: {after_untrusted: ask}}", "tools.t.after_untrusted", "output: untrusted"),
        ("tools: {t: {unmask: true}}", "tools.t.unmask", "masks nothing"),
        ("tools: {t: {deny: true, args: {n: {max: 1}}}}", "tools.t.args", "banned"),
        (pair("deny: true", "risk: low"), "tools.db_query", "ban at a.yaml:2"),
        (pair("rate: 1/hour", "rate: 5/hour"), "tools.db_query.rate", "a.yaml:2"),
        (pair("max_result: 10", "max_result: 20"), "tools.db_query.max_result", "a.yaml:2"),
        (pair("output: untrusted", "output: trusted"), "tools.db_query.output", "a.yaml:2"),
        (pair("risk: high", "risk: low", "db_get*"), "tools.db_get*.risk", "a.yaml:2"),
        (pair("args: {n: {max: 5}}", "args: {n: {max: 9}}"), "tools.db_query.args.n[0]", "never matters"),
        (guards("[{min: 5}, {max: 1}]"), "tools.t.args.n", "no value can pass"),
        (guards("{max: 1, under: /tmp}"), "tools.t.args.n", "only numbers"),
        (guards("{one_of: [a, b], matches: 'c+'}"), "tools.t.args.n", "every choice"),
        (guards("[{max: 100}, {max: 1000, else: ask}]"), "tools.t.args.n[1]", "never asks"),
        (f"tools: {{t: {{{SCHEMA}, args: {{to.town: {{max: 1}}}}}}}}", "tools.t.args.to.town", "no such"),
        (f"tools: {{t: {{{SCHEMA}, once: [to, amuont]}}}}", "tools.t.once[1]", "no such field"),
        ("tools: {pay: {rules: {when: args.sum > 1, then: ask}}}", "tools.pay.rules[0].when", "no such"),
        ("tools: {'p*': {args: {sum: {max: 1}}}}", "tools.p*.args.sum", "schema of pay"),
        ("limits: {per: all, tools: 'p*', sum: total, max: 1}", "limits[0].sum", "schema of pay"),
    ],
)
def test_a_rule_that_cannot_matter_gets_one_warning(load, text, key, words):
    [warning] = review(load(text), [PAY])
    assert (warning.severity, warning.file, warning.key) == ("warning", "a.yaml", key)
    assert words in warning.message


@pytest.mark.parametrize(
    "text",
    [
        "tasks: {chat: {tools: []}, db: {tools: ['db_*'], except: [db_export]}}",
        "tasks: {a: {match: sql dump}, b: {match: [sql, sqlite]}}",
        f"tasks: {{a: {{match: x}}, b: {{match: x}}}}\nagents: {{p: {{{ONE}}}, q: {{{TWO}, tasks: b}}}}",
        "defaults: {keep: 3}\ntasks: {a: {always: y}}",
        "tools: {'web_*': {cost: 1}}\nlimits: {per: all, tools: web_search, usd: 1}",
        "limits: [{per: all, calls: 9/day}, {per: all, calls: 5/hour}, {per: user, calls: 1/day}]",
        "limits: [{per: all, calls: 9/day}, {per: all, calls: 5/day, mode: shadow}]",
        pair("risk: high", "risk: low"),
        pair("rate: 5/hour", "rate: 1/hour"),
        pair("deny: true, mode: shadow", "risk: low"),
        "tools: {'db_?': {deny: true}, 'db_*': {risk: low}}",
        guards("[{max: 1000}, {max: 100, else: ask}]"),
        guards("[{commands: [ls, git]}, {commands: [ls], else: ask}]"),
        "tools: {pay: {args: {Amount: {max: 1}}}, other: {args: {anything: {max: 1}}}}",
        "tools: {'p*': {args: {amount: {max: 1}, total: {max: 1}}}}",
    ],
)
def test_a_rule_that_may_matter_gets_none(load, text):
    assert review(load(text), [PAY]) == ()


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: str(path.relative_to(ROOT)))
def test_the_rules_that_we_ship_get_none(path):
    assert review(load_rules(path)) == ()


def test_fields_are_read_from_conditions_but_not_from_their_text():
    condition = 'args.to.city.startsWith("args.no") && args["a-b"] > 1 && args.items.all(i, i.args.no)'
    assert fields_in(condition) == ["to.city", "a-b", "items"]


@pytest.mark.parametrize("condition", ["arg.n > 1", "lenght(args.n) > 1"])
def test_an_unknown_name_in_a_condition_is_an_error(errors, condition):
    [error] = errors(f"tools: {{t: {{rules: {{when: '{condition}', then: deny}}}}}}")
    assert "unknown" in error.message


READ = Tool("read", schema=b'{"type": "object", "properties": {"filePath": {}, "limit": {}}}')
READ_FILE = Tool("read_file", schema=b'{"type": "object", "properties": {"file_path": {}}}')


def logged(caplog, ruleset, *offers):
    policy = Policy(ruleset)
    for tools in offers:
        select(policy, Caller("default", "session", None, None, Risk.CRITICAL), tools)
    return [record.getMessage() for record in caplog.records]


@pytest.mark.parametrize(
    "text",
    [
        "tools: {'read*': {args: {file_path: {under: /w}}}}",
        "tools: {'*': {args: {file_path: {under: /w}, limit: {max: 9}}}}",
        "tools: {'read*': {once: [file_path]}}",
        "tools: {read: {redact: [file_path]}}",
        "tools: {read: {rules: {when: 'has(args.file_path) && args.limit > 1', then: ask}}}",
        "limits: {per: all, tools: read, sum: file_path, max: 1}",
    ],
)
def test_a_field_that_one_tool_spells_differently_is_named_in_check_and_once_in_the_log(load, caplog, text):
    ruleset = load(text)
    [warning] = review(ruleset, [READ, READ_FILE, PAY])
    assert warning.suggestion == "filePath"
    [line] = logged(caplog, ruleset, [READ], [READ, READ_FILE, PAY])
    assert (
        line
        == "a.yaml:1: the rule reads `file_path`, which the tool read does not have. Did you mean `filePath`?"
    )


@pytest.mark.parametrize(
    "text",
    [
        "tools: {'read*': {args: {file_path: {under: /w}, filePath: {under: /w}}}}",
        "tools: {read: {rules: {when: 'has(args.path) || has(args.filePath)', then: ask}}}",
        "tools: {'*': {args: {amount: {max: 1}}, redact: [password]}}",
    ],
)
def test_a_rule_for_several_shapes_is_not_reported(load, caplog, text):
    assert review(load(text), [READ, READ_FILE, PAY]) == ()
    assert logged(caplog, load(text), [READ, READ_FILE, PAY]) == []


def test_a_client_cannot_flood_the_log_with_tools(load, caplog):
    tools = [Tool(f"read{n}", schema=READ.schema) for n in range(MAX_WARNINGS + 9)]
    assert len(logged(caplog, load("tools: {'read*': {once: [file_path]}}"), tools)) == MAX_WARNINGS
