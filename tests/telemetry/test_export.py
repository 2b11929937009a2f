import json
import random
import sys
import threading

import pytest

from support.collector import Collector
from toolrein.core import jsonio
from toolrein.core.conversation import Usage
from toolrein.core.errors import SetupError
from toolrein.core.records import Record
from toolrein.telemetry import Telemetry, batching

CLOSE_SECONDS = "toolrein.telemetry.telemetry.CLOSE_SECONDS"


@pytest.fixture
def collector(monkeypatch):
    monkeypatch.setattr(CLOSE_SECONDS, 60)  # a busy machine must not cut a flush short
    with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        yield collector


class ListFeed:
    def __init__(self, records):
        self.records, self.sent = records, 0

    def unsent(self, limit):
        batch = [jsonio.dump_text(each) for each in self.records[self.sent : self.sent + limit]]
        return batch, self.sent + len(batch)

    def mark_sent(self, through):
        self.sent = through

    def backlog(self):
        return len(self.records) - self.sent


def export(*records):
    telemetry = Telemetry(None, lambda: ListFeed(records))
    telemetry.emit(records)
    telemetry.close()
    return telemetry


def test_spans_have_the_ids_and_times_of_their_records(collector, make):
    request = make.request(duration_ms=1500, usage=Usage(input=9, output=4), parent_span_id="0f" * 8)
    start = request.time
    export(
        request,
        make.verdict(time=start + 1, span_id="02" * 8, parent_span_id="01" * 8),
        make.result(time=start + 3, span_id="03" * 8, parent_span_id="02" * 8, outcome="error"),
    )
    assert [
        (
            s["name"],
            s["kind"],
            s["span_id"],
            s["parent_span_id"],
            s["start"] - start,
            s["end"] - start,
            s["failed"],
        )
        for s in collector.spans
    ] == [
        ("chat small", "CLIENT", "01" * 8, "0f" * 8, 0, 1.5, False),
        ("toolrein.judge db_query", "INTERNAL", "02" * 8, "01" * 8, 1, 1, False),
        ("execute_tool db_query", "INTERNAL", "03" * 8, "02" * 8, pytest.approx(2.75), 3, True),
    ]
    assert {item["trace_id"] for item in collector.spans + collector.logs} == {"ab" * 16}
    chat = collector.spans[0]
    assert chat["resource"]["service.name"] == "toolrein"
    assert chat["attributes"]["gen_ai.usage.input_tokens"] == 9
    assert (chat["attributes"]["server.address"], chat["attributes"]["server.port"]) == ("127.0.0.1", 9)
    assert "select 1" not in str(collector.spans)


def test_every_kind_of_record_is_a_log(collector, make):
    class Novel(Record, kw_only=True, tag="novel"):
        count: int

    export(make.verdict(verdict="denied", reason="rate"), Novel(time=5, count=3))
    verdict, novel = collector.logs
    assert json.loads(verdict["body"])["arguments"] == {"sql": "select 1"}
    assert (verdict["severity"], verdict["attributes"]["toolrein.reason"]) == ("WARN", "rate")
    assert json.loads(novel["body"]) == {"kind": "novel", "time": 5, "count": 3}
    assert len(collector.spans) == 1


def test_awkward_values_do_not_lose_the_batch(collector, make):
    odd = "a\ud83d\x00"
    export(
        make.request(model=odd, user=odd, finish_reasons=(odd,), usage=Usage(input=10**30)),
        make.verdict(tool=odd, arguments={odd: 10**30}),
        make.verdict(arguments={"text": "长" * 200_000}),
    )
    assert len(collector.spans) == 3
    _, strange, large = (json.loads(log["body"]) for log in collector.logs)
    assert strange["arguments"] == {odd: 10**30}
    assert large["arguments"] == {}
    assert "left out" in large["notes"][0]


def test_large_logs_are_sent_in_several_requests(collector, make, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    export(*[make.verdict(arguments={"text": "x" * 100_000})] * 50)
    assert len(collector.logs) == 50
    assert len(collector.headers) >= 3


@pytest.mark.parametrize(
    ("variable", "value", "spans", "logs"),
    [
        ("OTEL_SDK_DISABLED", "True", 0, 0),
        ("OTEL_TRACES_EXPORTER", "none", 0, 1),
        ("OTEL_LOGS_EXPORTER", "NONE", 1, 0),
        ("OTEL_TRACES_SAMPLER", "always_off", 0, 1),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip", 1, 1),
    ],
)
def test_standard_variables_choose_what_is_sent(collector, make, monkeypatch, variable, value, spans, logs):
    monkeypatch.setenv(variable, value)
    export(make.request())
    assert (len(collector.spans), len(collector.logs)) == (spans, logs)


def test_headers_and_resource_come_from_the_environment(collector, make, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue%20one")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "edge")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "region=north")
    export(make.request())
    assert [headers["x-team"] for headers in collector.headers] == ["blue one"] * 2
    assert collector.logs[0]["resource"].items() >= {"service.name": "edge", "region": "north"}.items()


def test_a_ratio_keeps_or_drops_whole_traces(collector, make, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    ids = random.Random(1)
    traces = [ids.randbytes(16).hex() for _ in range(100)]
    export(
        *[
            r
            for t in traces
            for r in (make.request(trace_id=t), make.verdict(trace_id=t, parent_span_id="01" * 8))
        ]
    )
    kept = {span["trace_id"] for span in collector.spans}
    assert 30 < len(kept) < 70
    assert len(collector.spans) == 2 * len(kept)


def test_without_an_endpoint_nothing_runs_in_the_background():
    before = set(threading.enumerate())
    Telemetry(None)
    assert set(threading.enumerate()) <= before


def test_an_endpoint_for_one_signal_sends_no_other(collector, make, monkeypatch):
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", f"{collector.url}/otlp/v1/logs")
    telemetry = export(make.request())
    assert len(collector.logs) == 1
    assert b'signal="traces"' not in telemetry.render_metrics("")[0]


def test_rejected_batches_are_counted_and_reported_once(collector, make, total, caplog):
    collector.status = 401
    telemetry = export(*[make.verdict()] * 600)
    assert total(telemetry, "telemetry_dropped_total", signal="traces", cause="failed") == 600
    assert total(telemetry, "telemetry_dropped_total", signal="logs") == 0
    assert total(telemetry, "audit_export_backlog") == 600
    assert ["401" in message for message in caplog.messages] == [True, True]


def test_a_stalled_collector_holds_up_neither_traffic_nor_shutdown(collector, make, total, monkeypatch):
    monkeypatch.setattr(batching, "CAPACITY", 10)
    monkeypatch.setattr(CLOSE_SECONDS, 0.1)
    collector.open.clear()
    telemetry = export(*[make.verdict()] * 50)
    assert not collector.raw
    collector.open.set()
    monkeypatch.setattr(CLOSE_SECONDS, 60)
    telemetry.close()
    dropped = total(telemetry, "telemetry_dropped_total", signal="traces", cause="queue_full")
    assert dropped >= 30
    assert (dropped + len(collector.spans), len(collector.logs)) == (50, 50)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "hunter2@127.0.0.1:4318"),
        ("OTEL_EXPORTER_OTLP_LOGS_HEADERS", "Authorization: hunter2"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "key=hunter2%0Ax"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
    ],
)
def test_a_wrong_variable_is_named_and_not_quoted(collector, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(SetupError, match=variable) as raised:
        Telemetry(None)
    assert "hunter2" not in str(raised.value)


def test_grpc_without_its_package_says_what_to_install(collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.grpc.trace_exporter", None)
    with pytest.raises(SetupError, match="pip install opentelemetry-exporter-otlp-proto-grpc"):
        Telemetry(None)


def test_a_success_whose_body_is_not_protobuf_is_a_delivery(collector, make, total, monkeypatch):
    monkeypatch.setattr(collector, "_answer", lambda *request: (200, b'{"partialSuccess":{}}'))
    telemetry = export(make.request())
    assert total(telemetry, "export_failures_total") == total(telemetry, "telemetry_dropped_total") == 0


def test_no_more_are_counted_as_rejected_than_were_sent(collector, make, total):
    collector.partial = 2**40, ""
    assert total(export(make.request()), "telemetry_dropped_total", cause="failed") == 2
