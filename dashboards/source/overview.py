from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.models.dashboard import ValueMap, ValueMappingResult

from source.board import board
from source.panels import UNFILTERED, figure, graph
from source.promql import (
    CALLER,
    ENFORCED,
    PROXY,
    SHADOW,
    added,
    or_zero,
    quantile,
    rate,
    series,
    share,
    total,
)

_FAILED = CALLER + ', status=~"[45].."'
_VALIDITY = {
    "0": ValueMappingResult(text="Broken", color="red"),
    "1": ValueMappingResult(text="Loaded", color="green"),
}


def build() -> Dashboard:
    panels = [
        figure(
            "Rules",
            "Whether the rule files loaded at the last try. If not, the last good rules are in force.",
            "none",
            f"min({series('rules_valid')})",
        ).mappings([ValueMap(options=_VALIDITY)]),
        figure("Requests", "Model requests, sent or refused.", "short", or_zero(total("requests_total"))),
        figure(
            "Errors",
            "The share of requests that ended in a 4xx or 5xx status, ours or the provider's.",
            "percentunit",
            share(total("requests_total", where=_FAILED), total("requests_total")),
            orange=0.02,
            red=0.1,
        ),
        figure(
            "Allowed calls",
            "Calls that passed the rules.",
            "short",
            or_zero(total("tool_calls_total", where=CALLER + ', verdict="allowed"')),
        ),
        figure(
            "Refused calls",
            "Calls that never reached the application.",
            "short",
            or_zero(total("tool_calls_total", where=ENFORCED + ', verdict="denied"')),
        ),
        figure(
            "Spend",
            "Model tokens plus tool costs.",
            "currencyUSD",
            or_zero(added(total("model_spend_usd_total"), total("tool_spend_usd_total"))),
        ),
        graph(
            "Requests",
            "Model requests a second. A re-ask is a request of its own.",
            "reqps",
            {"{{agent}}": rate("requests_total", "agent")},
        ),
        graph(
            "Errors",
            "Failed requests by status and code; 499 means that the client left. Retries cover all agents and tasks.",
            "reqps",
            {
                "{{status}} {{code}}": rate("requests_total", "status, code", _FAILED),
                "retries to {{provider}}": rate("upstream_retries_total", "provider", PROXY),
            },
        ),
        graph(
            "Answers by upstream",
            "Which upstream answered. When one fails, its share moves to its fallback.",
            "reqps",
            {"{{provider}}": rate("requests_total", "provider", CALLER + ', status="200"')},
        ).span(24),
        graph(
            "Provider latency",
            "Time to a reply's last byte. A dot opens its trace." + UNFILTERED,
            "s",
            _median_and_p95("upstream_duration_seconds"),
        ).span(8),
        graph(
            "Time to first token",
            "Time to a stream's first byte. A dot opens its trace." + UNFILTERED,
            "s",
            _median_and_p95("upstream_first_chunk_seconds"),
        ).span(8),
        graph(
            "Proxy overhead",
            "Time that toolrein adds to a request." + UNFILTERED,
            "s",
            {"p50": quantile(0.5, "overhead_seconds"), "p99": quantile(0.99, "overhead_seconds")},
        ).span(8),
        graph(
            "Calls by verdict",
            "A held call counts as pending, and again when it ends. A shadow verdict was not enforced.",
            "ops",
            {
                "{{verdict}}": rate("tool_calls_total", "verdict", ENFORCED),
                "shadow: {{verdict}}": rate("tool_calls_total", "verdict", SHADOW),
            },
        ).span(8),
        graph(
            "Failures of the proxy",
            "Store operations and exports that failed. While the store fails, no call is released."
            + UNFILTERED,
            "ops",
            {
                "store": rate("store_failures_total", where=PROXY),
                "export": or_zero(rate("export_failures_total", where=PROXY)),
            },
        ).span(8),
        graph(
            "Audit records not yet exported",
            "They wait in the store, and are sent when the log receiver returns." + UNFILTERED,
            "short",
            {"{{instance}}": f"max by (instance) ({series('audit_export_backlog')})"},
        ).span(8),
    ]
    return board("overview", "Is the proxy healthy, and what passes through it?", panels)


def _median_and_p95(metric: str) -> dict[str, str]:
    return {"{{model}} p50": quantile(0.5, metric, "model"), "{{model}} p95": quantile(0.95, metric, "model")}
