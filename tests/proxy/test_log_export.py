import json
import os
import time

import pytest

from support.agent import Agent
from support.collector import Collector, GrpcCollector, Loki
from support.provider import call, reply
from support.proxy import eventually, first_on_path
from toolrein.core.records import SwitchRecord
from toolrein.store import open_store

HOUR = 3600
DROPPED, BACKLOG = "toolrein_telemetry_dropped_total", "toolrein_audit_export_backlog"


@pytest.fixture
def exporting(start_proxy, tmp_path):
    """Starts a proxy that gives up on a request, and probes its receiver, without waiting."""
    (tmp_path / "impatient").mkdir()
    (tmp_path / "impatient" / "sitecustomize.py").write_text(
        "from toolrein.telemetry import shipping\n"
        "shipping.SUSPECT_AFTER_SECONDS, shipping.POLL_SECONDS = 0, 0.05\n"
    )

    def start(receiver, **env):
        env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_EXPORTER_OTLP_TIMEOUT": "0.7"}
        env["OTEL_EXPORTER_OTLP_PROTOCOL"] = (
            "grpc" if isinstance(receiver, GrpcCollector) else "http/protobuf"
        )
        return start_proxy("defaults: {on_deny: message}", env=env | first_on_path(tmp_path / "impatient"))

    return start


@pytest.fixture(params=[Collector, GrpcCollector], ids=["http", "grpc"])
def receiver(request):
    if request.param is GrpcCollector and not os.environ.get("CI"):
        pytest.importorskip("opentelemetry.exporter.otlp.proto.grpc")
    with request.param() as receiver:
        yield receiver


def one_call(proxy, provider):
    """Two records, and so two logs and two spans."""
    provider.script(reply(call("search")))
    Agent(proxy, "search").say()


def write_backlog(proxy, ages):
    """Audit records of these ages in seconds, named by their position."""
    now = time.time()
    records = [
        SwitchRecord(time=now - age, scope="tool", name=str(n), stopped=False, by="admin", why=None)
        for n, age in enumerate(ages)
    ]
    with open_store(str(proxy.store), create=False) as store:
        store.run_sync(lambda tx: tx.audit.append(records))


def arrived(receiver):
    return {int(json.loads(log["body"])["name"]) for log in receiver.logs if log["name"] == "toolrein.switch"}


def test_records_written_while_the_receiver_is_down_are_sent_after_a_crash(start_proxy, provider):
    with Collector() as collector:
        collector.status = 404
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_TRACES_EXPORTER": "none"}
        proxy = start_proxy("defaults: {on_deny: message}", env=env)
        provider.script(reply(call("search")))
        Agent(proxy, "search").say()
        eventually(lambda: proxy.metric("toolrein_export_failures_total", signal="logs"))
        assert proxy.metric("toolrein_audit_export_backlog") == 2

        proxy.kill()
        turned_down = len(collector.logs)
        collector.status = 200
        proxy.start()
        sent = eventually(lambda: collector.logs[turned_down:])
        assert [json.loads(log["body"])["kind"] for log in sent] == ["request", "verdict"]


@pytest.mark.parametrize("status", [302, 308])
def test_a_redirect_is_not_a_delivery(exporting, provider, status):
    with Collector(status) as collector:
        proxy = exporting(collector)
        one_call(proxy, provider)
        eventually(lambda: proxy.metric(DROPPED, signal="traces") == 2)
        eventually(lambda: proxy.metric("toolrein_export_failures_total", signal="logs") >= 2)
        assert (proxy.metric(BACKLOG), proxy.metric(DROPPED, signal="logs")) == (2, 0)
        assert f"redirect ({status})" in proxy.log

        collector.status = 200
        eventually(lambda: proxy.metric(BACKLOG) == 0)
        assert proxy.metric(DROPPED, signal="logs") == 0


def test_what_a_partial_success_rejects_is_counted_and_logged_and_not_sent_again(
    exporting, provider, receiver
):
    receiver.partial = 1, "a line is\ntoo long"
    proxy = exporting(receiver)
    one_call(proxy, provider)
    eventually(lambda: proxy.metric(DROPPED, signal="traces") == proxy.metric(DROPPED, signal="logs") == 1)
    proxy.stop()
    assert (len(receiver.spans), len(receiver.logs)) == (2, 2)
    for items in ("spans", "logs"):
        assert rf"rejected 1 of 2 {items}, which are lost: a line is\ntoo long" in proxy.log


def test_a_partial_success_that_rejects_nothing_is_a_warning(exporting, provider, receiver):
    receiver.partial = 0, "an attribute is deprecated"
    proxy = exporting(receiver)
    one_call(proxy, provider)
    eventually(lambda: proxy.log.count("an attribute is deprecated") == 2)
    assert proxy.metric(DROPPED) == 0


@pytest.mark.parametrize(("status", "probes"), [(503, False), (400, True)])
def test_a_receiver_that_takes_nothing_loses_nothing_and_is_probed_only_if_it_is_up(
    exporting, provider, receiver, status, probes
):
    receiver.status = status
    proxy = exporting(receiver, OTEL_TRACES_EXPORTER="none")
    one_call(proxy, provider)
    eventually(lambda: proxy.metric("toolrein_export_failures_total", signal="logs") >= 2)
    assert (proxy.metric(BACKLOG), proxy.metric(DROPPED)) == (2, 0)
    assert (b"export_probe" in receiver.raw) == probes


@pytest.mark.parametrize(
    "errors",
    [[503], [404], [429, None, 429]],
    ids=["unavailable", "no route yet", "throttled while it catches up"],
)
def test_loki_gets_the_whole_backlog_of_a_long_outage(exporting, errors):
    with Loki(errors) as loki:
        proxy = exporting(loki)
        write_backlog(proxy, [6 * HOUR * (1 - n / 3000) for n in range(3000)])
        eventually(lambda: 2999 in arrived(loki))
        assert (len(arrived(loki)), proxy.metric(DROPPED)) == (3000, 0)


def test_records_too_old_for_loki_are_skipped_and_cost_no_later_ones(exporting):
    with Loki() as loki:
        proxy = exporting(loki)
        write_backlog(proxy, [Loki.OLDEST + HOUR] * 512 + [6 * HOUR * (1 - n / 1000) for n in range(1000)])
        eventually(lambda: 1511 in arrived(loki))
        assert arrived(loki) == set(range(512, 1512))
        assert proxy.metric(DROPPED, signal="logs") == 512
        assert "512 logs" in proxy.log
