import json
import math
import re
import shutil
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from click.testing import CliRunner

from support.audit_records import verdict
from support.dashboards import ALERTS, BOARDS, interpolate, need, queries, yaml
from toolrein.cli import main
from toolrein.core import jsonio
from toolrein.telemetry.encoding import encode_logs

HERE = Path(__file__).parent
# Nothing is wrong with the demo's proxy, so these have data and stay at 0.
CALM = (
    "overview/Failures of the proxy/",
    "overview/Audit records not yet exported/",
    "cost/Unpriced requests/",
)
KINDS = {"request", "verdict", "decision", "result"}


@pytest.fixture(scope="module")
def ask(prometheus):
    return lambda query: prometheus("query", query=query)["result"]


@pytest.fixture(scope="module")
def filled(ask, eventually):
    """Waits until every query has given a number above 0, which `or vector(0)` cannot fake."""
    waiting = dict(queries("prometheus"))

    def empty():
        for name, query in list(waiting.items()):
            values = [float(series["value"][1]) for series in ask(query)]
            if any(math.isfinite(value) and (value > 0 or name.startswith(CALM)) for value in values):
                del waiting[name]
        return list(waiting)

    eventually(empty)


@pytest.fixture(scope="module")
def received(demo, eventually):
    eventually(lambda: KINDS - {log["attributes"]["toolrein.kind"] for log in demo.received.logs})
    eventually(lambda: not any(span["failed"] for span in demo.received.spans))
    eventually(lambda: "denied" not in {s["attributes"].get("toolrein.verdict") for s in demo.received.spans})
    return demo.received


def test_every_promql_panel_has_data_and_the_labels_of_its_legend(filled, ask):
    for board in BOARDS.values():
        for panel in (each for each in board["panels"] if each["datasource"]["type"] == "prometheus"):
            for target in panel["targets"]:
                found = ask(interpolate(target["expr"], board["templating"]["list"]))
                assert found, panel["title"]
                labels = {label for series in found for label in series["metric"]}
                assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= labels, panel["title"]


def test_panels_alerts_and_variables_select_only_metrics_and_labels_that_we_export(filled, demo, ask):
    declared = set(re.findall(r"# TYPE (\w+)", demo.metrics().decode()))
    variables = [v["query"] for b in BOARDS.values() for v in b["templating"]["list"] if v["type"] == "query"]
    text = " ".join(
        [*(query for _, query in queries("prometheus")), *(a["expr"] for a in ALERTS), *variables]
    )
    for metric, matchers in set(re.findall(r"(toolrein_\w+)(?:\{(.*?)\})?", text)):
        assert metric.removesuffix("_bucket") in declared
        labels = {label for series in ask(metric) for label in series["metric"]}
        if metric != "toolrein_unpriced_requests_total":  # every model of the demo has a price
            assert labels and set(re.findall(r"(\w+)[=!]", matchers)) <= labels, metric


def test_the_agent_and_task_variables_filter(filled, ask):
    def spenders(**chosen):
        query = dict(queries("prometheus", **chosen))["cost/Spend by agent/A"]
        return {series["metric"]["agent"] for series in ask(query)}

    assert spenders() == {"support", "analyst", "scout"}
    assert spenders(agent="scout") == {"scout"}
    assert spenders(task="reports") == {"analyst"}


def test_the_agent_and_task_variables_list_those_with_calls_and_no_requests(filled, ask):
    for board in BOARDS.values():
        variables = board["templating"]["list"]
        for variable in (each for each in variables if each["name"] in ("agent", "task")):
            selector = re.fullmatch(r"label_values\((.*), \w+\)", variable["query"])[1]
            found = {series["metric"]["__name__"] for series in ask(interpolate(selector, variables))}
            assert found == {"toolrein_requests_total", "toolrein_tool_calls_total"}


def test_unused_tools_are_those_shown_and_never_called(filled, ask):
    query = dict(queries("prometheus"))["tools/Tools never used/A"]
    unused = {series["metric"]["tool"] for series in ask(query)}
    assert {"print_label", "send_invoice"} <= unused
    assert not unused & {"find_order", "delete_customer", "run_shell"}


def test_alerts_evaluate_and_the_scripted_loop_fires_one(prometheus, eventually):
    def rules():
        return {rule["name"]: rule for group in prometheus("rules")["groups"] for rule in group["rules"]}

    eventually(lambda: rules()["ToolreinLoop"]["state"] != "firing")
    assert {rule["health"] for rule in rules().values()} == {"ok"}


def test_exemplars_lead_to_exported_traces(filled, prometheus, received, eventually):
    panels = [panel for board in BOARDS.values() for panel in board["panels"]]
    linked = [target["expr"] for panel in panels for target in panel["targets"] if target.get("exemplar")]
    assert linked
    for query in linked:
        found = prometheus("query_exemplars", query=interpolate(query, job=".+", instance=".+"))
        ids = {exemplar["labels"]["trace_id"] for series in found for exemplar in series["exemplars"]}
        assert ids, query
        eventually(lambda ids=ids: ids - {span["trace_id"] for span in received.spans})


def test_promtool_accepts_the_metrics(received, demo):
    promtool = need(shutil.which("promtool"), "promtool")
    done = subprocess.run([promtool, "check", "metrics"], input=demo.metrics(), capture_output=True)
    assert done.returncode == 0, done.stderr


def test_an_independent_receiver_takes_spans_and_logs_that_link_up(demo, received, eventually):
    need(demo.rotel, "rotel")
    logs = [log for log in received.logs if log["attributes"]["toolrein.kind"] in KINDS]
    assert all(json.loads(log["body"])["trace_id"] == log["trace_id"] for log in logs)
    eventually(lambda: {log["span_id"] for log in logs} - {span["span_id"] for span in received.spans})
    assert not re.search(rb"^toolrein_export_failures_total\S* [1-9]", demo.metrics(), re.MULTILINE)


def parse(language, texts):
    node = need(shutil.which("node"), "node")
    need((HERE / "node_modules").exists(), "what `npm install` gets for tests/observability")
    pairs = json.dumps([[language, text] for text in texts])
    done = subprocess.run([node, HERE / "parse.mjs"], input=pairs, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def check_queries(language, texts, field_node, exported):
    """`exported` has the fields of each log or span."""
    *trees, broken = parse(language, [*texts, '{a="b" |'])
    assert "error" in dict(broken)
    for text, nodes in zip(texts, trees, strict=True):
        assert "error" not in dict(nodes), text
        fields = {word for kind, word in nodes if kind == field_node}
        wanted = dict(re.findall(r'([\w.]+)="(.*?)"', text))
        assert fields and any(
            fields <= each.keys() and wanted.items() <= each.items() for each in exported
        ), text


@pytest.fixture(scope="module")
def exported(received):
    """The fields of each log and span, as each query language names them."""
    return {
        # Loki turns dots into underscores, and adds the trace's id. `| json` gives the cost.
        "loki": [
            {name.replace(".", "_"): value for name, value in (log["resource"] | log["attributes"]).items()}
            | {
                "trace_id": log["trace_id"],
                "cost_micro_usd": str(json.loads(log["body"]).get("cost_micro_usd")),
            }
            for log in received.logs
        ],
        "tempo": [
            {f"resource.{name}": value for name, value in span["resource"].items()}
            | {f"span.{name}": value for name, value in span["attributes"].items()}
            | {"status": "error" if span["failed"] else "unset"}
            for span in received.spans
        ],
    }


def selected(language, query, items):
    """A model of the filters that we use. An absent field is empty in LogQL, and never matches in TraceQL."""
    comparison = r'(""|[\w.]+)(=~|!=|=)(?:"(.*?)"|`(.*?)`|(\w+))'

    def holds(item, field, operator, *values):
        found = "" if field == '""' else item.get(field, "" if language == "loki" else None)
        wanted = "".join(values)
        if found is None:
            return False
        return re.fullmatch(wanted, found) if operator == "=~" else (found == wanted) == (operator == "=")

    query = re.sub(r" \| (json|unwrap) \w+", "", query)
    parts = re.split(r" \| | && ", query)
    clauses = [re.findall(comparison, part) for part in parts]
    assert all(clauses), query
    joins = [any if re.search(r" or | \|\| ", part) else all for part in parts]  # `all` for LogQL's comma
    return [
        item
        for item in items
        if all(
            join(holds(item, *each) for each in clause) for join, clause in zip(joins, clauses, strict=True)
        )
    ]


def loki_fields(record):
    (encoded,) = encode_logs({}, [jsonio.dump_text(record)]).resource_logs[0].scope_logs[0].log_records
    return {
        each.key.replace(".", "_"): each.value.string_value or str(each.value.bool_value).lower()
        for each in encoded.attributes
    }


def test_logql_parses_and_uses_fields_that_we_export(demo, exported):
    # The demo names no user, and hands no call off.
    rare = loki_fields(verdict(1, user="u1", handed_off=True, script_ref="0"))
    texts = [query for _, query in queries("loki", service=demo.service)]
    check_queries("loki", texts, "Identifier", [rare | log for log in exported["loki"]])


def test_spend_panels_select_every_cost_of_the_demo(demo, received, exported):
    costs = [
        json.loads(log["body"]).get("cost_micro_usd") or 0 for log in received.logs[: len(exported["loki"])]
    ]
    panels = dict(queries("loki", service=demo.service, session="", tool="no_such_tool"))
    for name in ("audit/Spend by user/A", "audit/Spend by session/A"):
        chosen = selected("loki", panels[name], exported["loki"])
        assert sum(int(log["cost_micro_usd"]) for log in chosen) == sum(costs) > 0


def test_spend_panels_count_a_handed_off_call_once_and_each_call_of_a_script():
    records = [verdict(1), verdict(1, handed_off=True), verdict(2, handed_off=True, script_ref="1")]
    logs = [
        loki_fields(each) | {"service_name": "toolrein", "cost_micro_usd": str(cost)}
        for cost, each in enumerate(records, 1)
    ]
    panels = dict(queries("loki", service="toolrein", session=""))
    for name in ("audit/Spend by user/A", "audit/Spend by session/A"):
        assert [log["cost_micro_usd"] for log in selected("loki", panels[name], logs)] == ["1", "3"]


def test_traceql_parses_and_uses_fields_that_we_export(demo, exported):
    texts = [query for _, query in queries("tempo", service=demo.service)]
    check_queries("tempo", texts, "AttributeField", exported["tempo"])


@pytest.mark.parametrize("service", ["toolrein", "toolrein-demo"])
def test_records_and_traces_link_to_each_other(exported, service):
    sources = {s["uid"]: s for s in yaml("dashboards/provisioning/datasources/toolrein.yml")["datasources"]}
    logs = [log | {"service_name": service} for log in exported["loki"]]
    trace_id = logs[-1][sources["loki"]["jsonData"]["derivedFields"][0]["matcherRegex"]]
    template = sources["tempo"]["jsonData"]["tracesToLogsV2"]["query"].replace("$$", "$")
    query = interpolate(template, **{"__trace.traceId": trace_id})
    check_queries("loki", [query], "Identifier", logs)
    assert selected("loki", query, logs) == [log for log in logs if log["trace_id"] == trace_id]


@pytest.mark.parametrize("language", ["loki", "tempo"])
def test_audit_panels_show_the_demo_only_when_it_is_chosen(demo, exported, language):
    (variable,) = (each for each in BOARDS["audit"]["templating"]["list"] if each["name"] == "service")
    assert {log["service_name"] for log in exported["loki"]} == {demo.service}
    assert variable["type"] == "custom" and demo.service in variable["query"].split(",")
    assert not variable.get("multi") and not variable.get("includeAll")
    for name, query in queries(language, service=demo.service, session=""):
        assert selected(language, query, exported[language]), name
    for name, query in queries(language, service=variable["current"]["value"], session=""):
        assert not selected(language, query, exported[language]), name


@pytest.mark.parametrize(("language", "field"), [("loki", "toolrein_task"), ("tempo", "span.toolrein.task")])
def test_audit_panels_follow_the_task_and_all_includes_no_task(demo, exported, language, field):
    taskless = [{name: value for name, value in item.items() if name != field} for item in exported[language]]
    items = [item | task for item in taskless for task in ({}, {field: "a"}, {field: "b"}, {field: "c"})]
    for chosen, tasks in [
        ({}, {None, "a", "b", "c"}),
        ({"task": "a"}, {"a"}),
        ({"task": "(a|b)"}, {"a", "b"}),
    ]:
        for name, query in queries(language, service=demo.service, session="", **chosen):
            assert {item.get(field) for item in selected(language, query, items)} == tasks, name


def test_prometheus_3_is_given_a_content_type_that_it_knows(demo):
    """It fails a scrape of any other type, where version 2 guesses."""
    accept = (
        "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.6,text/plain;version=0.0.4;q=0.3"
    )
    with closing(HTTPConnection(demo.admin, timeout=30)) as connection:
        connection.request("GET", "/metrics", headers={"Accept": accept, "Host": "demo:8485"})
        reply = connection.getresponse()
        assert reply.headers.get_content_type() == "application/openmetrics-text"
        assert reply.read().endswith(b"# EOF\n")


def test_an_address_without_traffic_is_a_usage_error():
    result = CliRunner().invoke(main, ["demo", "--admin-port", "0"])
    assert result.exit_code == 2
    assert "--admin-port needs --traffic" in result.output
