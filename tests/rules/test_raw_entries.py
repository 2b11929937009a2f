import pytest

from toolrein.rules.document import RuleFile, parse, typed

REGISTRY = """\
  db_query: {schema: db.yaml, risk: medium, retry: 3}
  lookup: {schema: ./shell.yaml, risk_level: high, requires_approval: true}
"""
SCHEMA = "parameters: {q: {type: str, required: true}}\n"


@pytest.mark.parametrize("first_line", ["tools:\n", "\n"])
def test_a_registry_loads_with_its_schemas_beside_it(load, first_line):
    ruleset = load(first_line + REGISTRY, db=SCHEMA, shell=SCHEMA)
    tools = ruleset.rules.tools
    assert (list(tools), ruleset.files) == (["db_query", "lookup"], ("a.yaml",))
    assert (tools["db_query"].retry.max, tools["lookup"].at("risk")) == (3, "a.yaml:3")


@pytest.mark.parametrize(
    ("text", "suggestion"),
    [
        ("tols: {t: {risk: low}}", "tools"),
        ("tols: {schema: {risk: low}}", "tools"),
        ("tols:", "tools"),
        ("limit: {per: all, calls: 1}", "limits"),
        ("limit: {rate: 5/hour}", "limits"),
        ("default: {mark_empty: true}", "defaults"),
        ("t: {rsik: high}", "risk"),
        ("tools: {u: {risk: low}}\nt: {risk: low}", None),
    ],
)
def test_a_slip_never_becomes_a_tool(errors, text, suggestion):
    assert [error.suggestion for error in errors(text)] == [suggestion]


def test_a_schema_that_nothing_names_is_one_error(errors):
    [error] = errors("mode: enforce", b="name: b\nparameters: {rate: float}")
    assert (error.file, "no `schema` key" in error.message) == ("b.yaml", True)


def test_a_broken_registry_does_not_blame_its_schemas(errors):
    assert [error.file for error in errors("t: {schema: b.yaml", b=SCHEMA)] == ["a.yaml"]


@pytest.mark.parametrize("other", ["mode: shadow", "u: {schema: a.yaml}", "u: {deny: true}"])
def test_rules_named_as_a_schema_do_not_drop_out(errors, other):
    assert "expected a JSON Schema" in errors("t: {schema: b.yaml}", b=other)[0].message


@pytest.mark.parametrize(
    ("own", "in_file", "key", "value", "place"),
    [
        ("", "risk_level: High", "risk", "high", "b.yaml:2"),
        ("risk: low", "risk_level: high", "risk", "high", "b.yaml:2"),
        ("risk_level: critical", "risk: high", "risk", "critical", "a.yaml:1"),
        ("requires_approval: false", "requires_approval: true", "requires_approval", True, "b.yaml:2"),
        ("requires_approval: true", "requires_approval: false", "requires_approval", True, "a.yaml:1"),
        ("risk: high", "requires_approval: false", "requires_approval", None, "a.yaml:1"),
        ("", "requires_approval: false", "requires_approval", False, "b.yaml:2"),
        ("retry: 1", "retry: 3", "retry", {"max": 1, "strategy": "immediate"}, "a.yaml:1"),
        (
            "retry: 1",
            "retry: {max: 3, strategy: exponential_backoff}",
            "retry",
            {"max": 1, "strategy": "exponential_backoff"},
            "b.yaml:2",
        ),
    ],
)
def test_the_stricter_of_entry_and_schema_file_wins(load, own, in_file, key, value, place):
    entry = load(f"t: {{schema: b.yaml, {own}}}", b=SCHEMA + in_file).rules.tools["t"]
    found = {"risk": str(entry.risk), "retry": entry.retry and dict(entry.retry)}
    assert (found.get(key, entry.requires_approval), entry.at(key)) == (value, place)


def test_a_low_risk_schema_file_can_serve_a_restriction(load):
    rules = load("tasks: {x: {restrict: {t: {schema: b.yaml}}}}", b=SCHEMA + "risk: low").rules
    entry = rules.tasks["x"].restrict["t"]
    assert (entry.risk, b'"q"' in entry.schema_.json) == (None, True)


@pytest.mark.parametrize(
    ("text", "once"), [("true", ()), ("No", None), ("to", ("to",)), ("[a, b]", ("a", "b"))]
)
def test_once_is_a_flag_or_fields(load, text, once):
    assert load(f"t: {{once: {text}}}").rules.tools["t"].once == once


def test_a_pattern_may_hold_commas(load):
    assert load("defaults: {failed_when: 'E\\d{3,4}'}").rules.defaults.failed_when == ("E\\d{3,4}",)


def test_guards_and_rules_know_their_lines(load):
    text = "t:\n args:\n  n:\n   min: 1\n   max: 2\n  m:\n  - max: 1\n  - min: 0\n rules:\n - {when: 'true', then: ask}"
    entry = load(text).rules.tools["t"]
    places = [entry.args["n"][0].at("max"), entry.args["m"][1].at(), entry.rules[0].at()]
    assert places == ["a.yaml:5", "a.yaml:8", "a.yaml:10"]


def test_only_unquoted_scalars_get_yamls_types():
    [document] = parse(RuleFile("a", "v: [1, '1', 1.5, 1e3, 0x1F, True, no, ~, !!str 2, 2024-01-02, .inf]"))
    expected = [1, "1", 1.5, 1000.0, 31, True, "no", None, "2", "2024-01-02", ".inf"]
    assert repr(typed(document.data)) == repr({"v": expected})
