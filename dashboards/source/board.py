"""What every dashboard has: its variables, and links to the others."""

from collections.abc import Sequence
from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as model

from source.panels import PROMETHEUS
from source.promql import PROXY, series

# An agent that uses only the MCP door makes calls, and no requests.
_TRAFFIC = f'{{__name__=~"toolrein_requests_total|toolrein_tool_calls_total", {PROXY}}}'


def choice(label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(PROMETHEUS)
        .query(f"label_values({selector}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".+" if label in ("job", "instance") else ".*")  # a request may have no agent or task
        .current(model.VariableOption(selected=True, text="All", value="$__all"))
    )


def board(name: str, question: str, panels: Sequence[Any]) -> dashboard.Dashboard:
    others = (
        dashboard.DashboardLink("toolrein")
        .type(model.DashboardLinkType.DASHBOARDS)
        .tags(["toolrein"])
        .include_vars(True)
        .keep_time(True)
    )
    built = (
        dashboard.Dashboard(f"toolrein: {name}")
        .uid(f"toolrein-{name}")
        .description(question)
        .tags(["toolrein"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Metrics").type("prometheus"))
        .with_variable(choice("job", "toolrein_rules_valid"))
        .with_variable(choice("instance", series("rules_valid", 'job=~"$job"')))
        .with_variable(choice("agent", _TRAFFIC))
        .with_variable(choice("task", _TRAFFIC))
    )
    for number, panel in enumerate(panels, 1):
        built.with_panel(panel.id(number))
    return built
