import re
from pathlib import Path

import pytest

from toolrein.telemetry import Telemetry
from toolrein.telemetry.series import MAX_SERIES


def test_calls_are_counted_by_verdict(busy, samples, total):
    [allowed] = samples(busy, "tool_calls_total", verdict="allowed")
    who = {"tool": "db_query", "agent": "support", "task": "db"}
    assert allowed.labels == who | {"verdict": "allowed", "reason": "", "shadow": "false"}
    assert total(busy, "tool_calls_total", verdict="denied", reason="rate", shadow="true") == 1
    assert total(busy, "rule_hits_total", rule="a.yaml:3") == 2
    assert total(busy, "redactions_total", kind="email") == 2
    assert total(busy, "tool_results_total", outcome="ok") == 1
    assert total(busy, "tool_duration_seconds_sum") == 0.25


def test_requests_are_counted_with_or_without_a_record(busy, total):
    busy.request_failed("chat", 401, "bad_key")
    assert total(busy, "requests_total") == 5
    assert total(busy, "requests_total", status="401", code="bad_key") == 1
    assert total(busy, "requests_total", status="403", code="budget") == 1
    assert total(busy, "upstream_retries_total") == 2
    assert total(busy, "upstream_failovers_total", fallback="backup") == 1
    assert total(busy, "tools_hidden_total", tool="drop", reason="banned") == 1
    assert total(busy, "upstream_duration_seconds_count") == 2
    assert total(busy, "upstream_first_chunk_seconds_sum") == 0.2


def test_token_types_add_up_to_the_usage(busy, samples):
    tokens = {s.labels["type"]: s.value for s in samples(busy, "tokens_total", model="small")}
    assert tokens == {"input": 30, "cache_read": 60, "cache_write": 10, "output": 25, "reasoning": 5}


def test_only_released_calls_and_priced_models_are_spend(busy, samples, total):
    assert total(busy, "tool_spend_usd_total") == 0.01
    assert total(busy, "model_spend_usd_total") == 0.0015
    assert [s.labels["model"] for s in samples(busy, "unpriced_requests_total")] == ["new"]


def test_budgets_show_for_agents_until_the_rules_change(busy, samples):
    assert [(s.labels["scope"], s.value) for s in samples(busy, "budget_used_ratio")] == [("agent", 0.25)]
    busy.rules_loaded("v2")
    assert not samples(busy, "budget_used_ratio")


def test_a_broken_edit_shows_until_it_is_mended(busy, samples, total):
    busy.rules_failed()
    assert total(busy, "rules_valid") == 0
    busy.rules_loaded("v2")
    assert total(busy, "rules_valid") == 1
    assert total(busy, "rules_reloads_total", result="error") == 1
    assert [s.labels["version"] for s in samples(busy, "rules_info")] == ["v2"]


def test_endless_names_make_bounded_series_and_lose_no_count(make, samples):
    telemetry = Telemetry(None)
    telemetry.emit([make.verdict(tool=f"t{n % 701}", agent=f"a{n % 13}") for n in range(6000)])
    series = samples(telemetry, "tool_calls_total")
    assert len(series) == MAX_SERIES + 1
    assert len({s.labels["tool"] for s in series}) == 501
    assert sum(s.value for s in series) == 6000


@pytest.mark.parametrize(
    ("name", "label"),
    [("a\ud83d", "a\\ud83d"), ('a"\n\x00', 'a"\\n\\x00'), ("查询", "查询"), ("x" * 999, "x" * 127 + "…")],
)
def test_any_name_makes_a_valid_label(make, samples, name, label):
    telemetry = Telemetry(None)
    telemetry.emit([make.verdict(tool=name)])
    assert [s.labels["tool"] for s in samples(telemetry, "tool_calls_total")] == [label]


def test_a_record_that_cannot_be_counted_spoils_no_other(make, total):
    telemetry = Telemetry(None)
    telemetry.emit([make.request(cost_micro_usd=-1), make.verdict()])
    assert total(telemetry, "telemetry_dropped_total", signal="metrics") == 1
    assert total(telemetry, "tool_calls_total") == 1


def test_openmetrics_links_durations_to_traces(busy):
    body, content_type = busy.render_metrics("application/openmetrics-text;version=1.0.0")
    assert content_type.startswith("application/openmetrics-text")
    assert f'# {{trace_id="{"ab" * 16}"}} 0.8' in body.decode()


@pytest.mark.parametrize("accept", ["*/*", "application/openmetrics-text;version=x.y", "text/plain;version"])
def test_any_accept_header_gets_metrics(busy, accept):
    assert b"toolrein_rules_valid 1" in busy.render_metrics(accept)[0]


def test_the_manual_lists_every_metric_with_its_labels(busy, samples):
    manual = (Path(__file__).parents[2] / "docs/observe/telemetry.md").read_text(encoding="utf-8")
    rows = dict(re.findall(r"^\| `toolrein_(\w+)` \|([^|]*)\|", manual, re.M))
    exported = re.findall(r"^# TYPE toolrein_(?!process_)(\w+)", busy.render_metrics("")[0].decode(), re.M)
    assert set(rows) == set(exported)
    for name, labels in rows.items():
        series = samples(busy, name) or samples(busy, f"{name}_count")
        assert set(series[0].labels) == set(labels.replace(",", " ").split()), name


def test_prometheus_sees_a_new_series_at_zero_first(make):
    telemetry = Telemetry(None)

    def refusals(prometheus):
        page = telemetry.render_metrics("", prometheus)[0].decode()
        return re.findall(r"^toolrein_tool_calls_total{.*} (.*)$", page, re.M)

    assert refusals("a") == refusals("b") == []
    telemetry.emit([make.verdict(verdict="denied", reason="rate")])
    assert [refusals(each) for each in (None, "a", "a", "b", "b")] == [
        ["1.0"],
        ["0.0"],
        ["1.0"],
        ["0.0"],
        ["1.0"],
    ]
