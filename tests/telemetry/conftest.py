import os
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from toolrein.core.charges import Cap, Level, Meter
from toolrein.core.conversation import Usage
from toolrein.core.records import (
    DecisionRecord,
    HiddenTool,
    Refusal,
    RequestRecord,
    ResultRecord,
    VerdictRecord,
)
from toolrein.telemetry import Telemetry

COMMON = {
    "time": 1_800_000_000.0,
    "request_id": "r1",
    "trace_id": "ab" * 16,
    "span_id": "01" * 8,
    "parent_span_id": None,
    "session": "s1",
    "agent": "support",
    "user": None,
    "task": "db",
}
CALL = {"ref": "c1", "tool": "db_query", "call_id": "call_1"}
REQUEST = {
    "dialect": "chat",
    "provider": "local",
    "server": "127.0.0.1:9",
    "model": "small",
    "stream": False,
    "rules_version": "v1",
    "tools_offered": ["db_query"],
    "tools_hidden": [],
}
VERDICT = {
    "model": "small",
    "risk": "low",
    "arguments": {"sql": "select 1"},
    "redacted": [],
    "verdict": "allowed",
    "reason": None,
    "detail": None,
    "rule": None,
    "shadow": False,
    "cost_micro_usd": 0,
    "rules_version": "v1",
}
DECISION = {
    "ref": "c1",
    "approval_id": "apr_1",
    "tool": "db_query",
    "decision": "approved",
    "by": "alice",
    "status": "approved",
    "deciders": ("alice",),
    "waited_ms": 7000,
}


@pytest.fixture(autouse=True)
def no_inherited_export(monkeypatch):
    for name in list(os.environ):
        if name.startswith("OTEL_"):
            monkeypatch.delenv(name)


@pytest.fixture
def make():
    return SimpleNamespace(
        request=lambda **fields: RequestRecord(**COMMON | REQUEST | fields),
        verdict=lambda **fields: VerdictRecord(**COMMON | CALL | VERDICT | fields),
        decision=lambda **fields: DecisionRecord(**COMMON | DECISION | fields),
        result=lambda **fields: ResultRecord(
            **COMMON | CALL | {"outcome": "ok", "duration_ms": 250} | fields
        ),
    )


@pytest.fixture
def samples():
    def read(telemetry, name, **labels):
        families = text_string_to_metric_families(telemetry.render_metrics("")[0].decode())
        return [
            sample
            for family in families
            for sample in family.samples
            if sample.name == f"toolrein_{name}" and labels.items() <= sample.labels.items()
        ]

    return read


@pytest.fixture
def total(samples):
    return lambda telemetry, name, **labels: sum(s.value for s in samples(telemetry, name, **labels))


@pytest.fixture
def busy(make):
    """A Telemetry in which every metric has a series."""
    telemetry = Telemetry(None)
    telemetry.rules_loaded("v1")
    usage = Usage(input=100, output=30, cache_read=60, cache_write=10, reasoning=5)
    telemetry.emit(
        [
            make.request(
                saved_tokens=9,
                masked=1,
                usage=usage,
                cost_micro_usd=1500,
                stream=True,
                upstream_ms=800,
                first_chunk_ms=200,
            ),
            make.request(
                model="new",
                usage=Usage(input=7, estimated=True),
                upstream_retries=2,
                reask="mended",
                failed_over_to="backup",
                without_store=True,
            ),
            make.request(
                tools_hidden=[HiddenTool("drop", "banned", "a.yaml:1")], upstream_ms=1, first_chunk_ms=1
            ),
            make.request(status=403, refusal=Refusal("budget", "spent", "a.yaml:2")),
            make.verdict(cost_micro_usd=5000, redacted=["email", "email"], repairs=("a comma",)),
            make.verdict(verdict="denied", reason="rate", rule="a.yaml:3", cost_micro_usd=5000),
            make.verdict(verdict="denied", reason="rate", rule="a.yaml:3", cost_micro_usd=5000, shadow=True),
            make.result(),
            make.decision(),
        ]
    )
    caps = (Cap(200, "budget", "$20 a day", None),)
    meters = [Meter("k", "usd", caps, 0, True, scope, "support") for scope in ("agent", "session", "user")]
    telemetry.observe_levels([Level(meter, 0, 50) for meter in meters])
    telemetry.observe_overhead(0.002)
    return telemetry
