from grafana_foundation_sdk.builders import common, dashboard, logs, loki, table, tempo
from grafana_foundation_sdk.models.common import LogsSortOrder
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig, DynamicConfigValue, VariableOption

from source.board import board, choice
from source.panels import LOKI, TEMPO, UNFILTERED, empty_graph, graph
from source.promql import quantile, series

# Loki rejects a selector whose every matcher fits the empty string, so one is added that does not.
_STREAM = '{service_name="$service", service_name=~".+"}'
# Grafana's `regex` format escapes what was typed, and backticks keep those escapes.
# Without ^ and $, Loki takes `run.*` and `(run|runner)` in a label filter to mean "contains".
_CALLER = (
    _STREAM + " | gen_ai_agent_name=~`^${agent:regex}$` | toolrein_task=~`^${task:regex}$`"
    " | toolrein_session=~`^${session:regex}.*$`"
)
_RECORDS = _CALLER + " | gen_ai_tool_name=~`^${tool:regex}$`"
# Requests and released calls have a cost. That of an unpriced model is null.
# The MCP door's record of a handed-off call repeats the cost, unless the first record was that of a script.
_COSTS = (
    _CALLER + ' | toolrein_handed_off!="true" or toolrein_script_ref!=""'
    " | json cost_micro_usd | cost_micro_usd=~`^[1-9][0-9]*$`"
)
# A request may have no task, and in TraceQL not even .* matches an absent attribute.
# So the empty string stands in for it: only All matches that.
_SPANS = (
    'resource.service.name="$service" && span.gen_ai.agent.name=~`${agent:regex}`'
    ' && (span.toolrein.task=~`${task:regex}` || ""=~`${task:regex}`)'
    " && span.toolrein.session=~`${session:regex}.*`"
)
_BY_SERVICE = " Service chooses the proxy here, not Job or Instance."


def build() -> dashboard.Dashboard:
    volume = f"sum by (toolrein_kind) (count_over_time({_RECORDS} [$__interval]))"
    panels = [
        empty_graph("Records", "Audit records in Loki, by kind." + _BY_SERVICE, "short")
        .datasource(LOKI)
        .interval("1m")
        .with_target(loki.Dataquery().ref_id("A").expr(volume).legend_format("{{toolrein_kind}}")),
        graph(
            "Provider latency, p95",
            "Each dot is one request, and opens its trace." + UNFILTERED,
            "s",
            {"{{model}}": quantile(0.95, "upstream_duration_seconds", "model")},
        ),
        _spend("Spend by user", "Traffic that names no user is one row.", user_id="User"),
        _spend(
            "Spend by session",
            "Two agents may use one id.",
            gen_ai_agent_name="Agent",
            toolrein_session="Session",
        ),
        _records(
            "Refused and held calls",
            "Verdicts other than allowed, with redacted arguments. Open one for the link to its trace.",
            f'{_RECORDS} | toolrein_kind="verdict" | toolrein_verdict!="allowed"',
        ),
        _records(
            "All records",
            "Open one for the link to its trace. Choosing a tool leaves out the records of requests.",
            _RECORDS,
        ),
        _traces(
            "Traces with a refused call",
            "Open one to see the run around the refusal.",
            f'{{{_SPANS} && span.gen_ai.tool.name=~`${{tool:regex}}` && span.toolrein.verdict="denied"}}',
        ),
        _traces(
            "Traces with an error",
            "Failed requests and failed tools. Not filtered by tool.",
            f"{{{_SPANS} && status=error}}",
        ),
    ]
    return (
        board("audit", "What happened in this session, or with this tool?", panels)
        .with_variable(choice("tool", series("tool_calls_total")))
        .with_variable(dashboard.TextBoxVariable("session").label("Session starts with").default_value(""))
        .with_variable(dashboard.DatasourceVariable("loki").label("Logs").type("loki"))
        .with_variable(dashboard.DatasourceVariable("tempo").label("Traces").type("tempo"))
        .with_variable(_service())
    )


def _service() -> dashboard.CustomVariable:
    """Logs and spans have no job or instance. One service at a time keeps the demo's apart.

    The choices are not asked of Loki, which has none until the first record arrives.
    """
    names = ["toolrein", "toolrein-demo"]
    options = [VariableOption(selected=name == names[0], text=name, value=name) for name in names]
    return (
        dashboard.CustomVariable("service")
        .label("Service")
        .description("The proxy's OTEL_SERVICE_NAME, for records and traces. Type yours if it is not listed.")
        .values(",".join(names))
        .options(options)
        .current(options[0])
    )


def _spend(title: str, note: str, **columns: str) -> table.Panel:
    """`columns` gives the heading of each label to group by."""
    total = f"sum by ({', '.join(columns)}) (sum_over_time({_COSTS} | unwrap cost_micro_usd [$__range]))"
    dollars = [DynamicConfigValue("unit", "currencyUSD"), DynamicConfigValue("decimals", 4)]
    headings = {"excludeByName": {"Time": True}, "renameByName": columns | {"Value #A": "Spend"}}
    return (
        table.Panel()
        .title(title)
        .description(
            f"The 25 who spent most on models and tools, without unpriced models. {note} Not filtered by tool."
            + _BY_SERVICE
        )
        .unit("string")  # or an id of digits alone would be shown as a number
        .datasource(LOKI)
        .with_target(loki.Dataquery().ref_id("A").query_type("instant").expr(f"topk(25, {total} / 1000000)"))
        .with_transformation(DataTransformerConfig(id_val="organize", options=headings))
        .override_by_name("Spend", dollars)
        .sort_by([common.TableSortByFieldState().display_name("Spend").desc(True)])
        .span(12)
        .height(10)
    )


def _records(title: str, description: str, query: str) -> logs.Panel:
    return (
        logs.Panel()
        .title(title)
        .description(description + _BY_SERVICE)
        .unit("none")
        .datasource(LOKI)
        .with_target(loki.Dataquery().ref_id("A").expr(query))
        .show_time(True)
        .sort_order(LogsSortOrder.DESCENDING)
        .enable_log_details(True)
        .span(24)
        .height(10)
    )


def _traces(title: str, description: str, query: str) -> table.Panel:
    return (
        table.Panel()
        .title(title)
        .description(description + _BY_SERVICE)
        .unit("none")
        .datasource(TEMPO)
        .with_target(tempo.TempoQuery().ref_id("A").query_type("traceql").query(query).limit(20))
        .span(12)
        .height(10)
    )
