"""The one object that the rest of the proxy reports to."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TextIO
from urllib.parse import unquote, urlsplit

from prometheus_client import Metric

from toolrein.core.charges import Level, Meter
from toolrein.core.errors import SetupError
from toolrein.core.records import Record
from toolrein.telemetry.batching import BatchQueue, OutputThread
from toolrein.telemetry.decision_lines import DecisionPrinter, EarlyRefusal
from toolrein.telemetry.metrics import Metrics, count, gauge_level

if TYPE_CHECKING:
    from toolrein.telemetry.shipping import AuditFeed

CLOSE_SECONDS = 2.0
_MOST_METERS = 500  # a `rate` on a glob has one for each tool, and clients choose the names


class Telemetry:
    """Feeds every output. Only the constructor raises: `SetupError`, for unusable `OTEL_*` variables."""

    def __init__(
        self,
        decisions: TextIO | None,
        open_feed: Callable[[], "AuditFeed"] | None = None,
        metrics: Metrics | None = None,
    ) -> None:
        """`decisions` is where decision lines go. Logs are exported only if there is an audit feed."""
        self._metrics = metrics = metrics or Metrics()
        self.gauged_meters: dict[str, Meter] = {}  # by key: those whose gauge must be read again to fall
        self._queues: list[BatchQueue] = []
        self._threads: list[OutputThread] = []
        if protocols := export_protocols(os.environ):
            from toolrein.telemetry import otlp, shipping  # OpenTelemetry is slow to import

            clients = {signal: otlp.OtlpClient(signal, each, metrics) for signal, each in protocols.items()}
            if "traces" in clients:
                self._queues.append(
                    BatchQueue("traces", otlp.span_sender(clients["traces"]), metrics, linger=0.5)
                )
            if "logs" in clients and open_feed:
                self._threads.append(shipping.LogShipper(open_feed(), clients["logs"], metrics))
        self._lines: BatchQueue | None = None
        if decisions is not None:
            self._lines = BatchQueue("decisions", DecisionPrinter(decisions).write, metrics, linger=0.05)
            self._queues.append(self._lines)
        self._threads += self._queues
        for thread in self._threads:
            thread.start()

    def emit(self, records: Sequence[Record]) -> None:
        """Count the records and queue them for output. Other threads read them later, so do not edit them."""
        if not records:
            return
        for record in records:
            try:
                count(self._metrics, record)
            except Exception:
                self._metrics.dropped("metrics", "failed").inc()
        for queue in self._queues:
            queue.put(records)

    def rules_loaded(self, version: str) -> None:
        self._metrics.rules_valid.set(1)
        self._metrics.reloads("ok").inc()
        self._metrics.rules_info.clear()
        self._metrics.rules_info(version).set(1)
        self._metrics.budget.clear()  # a limit that was edited away must not stay full
        self.gauged_meters.clear()

    def rules_failed(self) -> None:
        self._metrics.rules_valid.set(0)
        self._metrics.reloads("error").inc()

    def store_failed(self) -> None:
        self._metrics.store_failures.inc()

    def request_failed(self, dialect: str, status: int, code: str) -> None:
        """Count a request that was refused before it had an audit record."""
        self._metrics.requests(dialect, "", "", "", "", str(status), code).inc()
        if self._lines:
            self._lines.put([EarlyRefusal(time=time.time(), status=status, code=code)])

    def observe_overhead(self, seconds: float) -> None:
        self._metrics.overhead.observe(max(seconds, 0))

    def observe_pending(self, count: int, oldest_age_seconds: float) -> None:
        self._metrics.pending.set(count)
        self._metrics.oldest_pending.set(oldest_age_seconds)

    def observe_levels(self, levels: Sequence[Level]) -> None:
        for level in levels:
            if (meter := level.meter).scope not in ("agent", "all"):
                continue  # a series for each session or user would be unbounded
            gauge_level(self._metrics, level)
            if not level.used:
                self.gauged_meters.pop(meter.key, None)
            elif len(self.gauged_meters) < _MOST_METERS:
                self.gauged_meters[meter.key] = meter

    def render_metrics(self, accept: str, prometheus: str | None = None) -> tuple[bytes, str]:
        """The /metrics page and its content type. `prometheus` identifies the scraper, if it is a Prometheus."""
        return self._metrics.render(accept, prometheus)

    def report(self) -> list[Metric]:
        """A snapshot of this worker's metrics, for the supervisor to add up."""
        return self._metrics.report()

    def close(self) -> None:
        """Deliver what is queued, giving up after `CLOSE_SECONDS`."""
        deadline = time.monotonic() + CLOSE_SECONDS
        for thread in self._threads:
            thread.close()
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))


def export_protocols(environ: Mapping[str, str]) -> dict[str, str]:
    """The protocol for each of `traces` and `logs` that has an endpoint in the `OTEL_*` variables.

    Errors name a variable and never quote an endpoint or a header, which may hold a key.
    """
    if environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return {}
    wanted = {}
    for signal in ("traces", "logs"):
        endpoint_variable, endpoint = _setting(environ, signal, "ENDPOINT")
        exporter_variable = f"OTEL_{signal.upper()}_EXPORTER"
        exporters = (environ.get(exporter_variable) or "otlp").lower().replace(",", " ").split()
        if not endpoint or exporters == ["none"]:
            continue
        if "otlp" not in exporters:
            raise SetupError(f"{exporter_variable} must be otlp or none.")
        protocol_variable, protocol = _setting(environ, signal, "PROTOCOL")
        protocol = protocol.lower() or "http/protobuf"
        if protocol not in ("http/protobuf", "grpc"):
            raise SetupError(f"{protocol_variable} must be http/protobuf or grpc.")
        if protocol != "grpc" and not _is_http_url(endpoint):
            raise SetupError(f"{endpoint_variable} must be a URL such as http://localhost:4318.")
        headers_variable, headers = _setting(environ, signal, "HEADERS")
        if not all(_is_header(pair) for pair in headers.split(",") if pair.strip()):
            raise SetupError(f"{headers_variable} must be name=value pairs, separated by commas.")
        wanted[signal] = protocol
    return wanted


def _setting(environ: Mapping[str, str], signal: str, name: str) -> tuple[str, str]:
    """The name and value of the signal's own variable if it is set, else of the general one."""
    variable = f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}"
    if not environ.get(variable):
        variable = f"OTEL_EXPORTER_OTLP_{name}"
    return variable, environ.get(variable, "").strip()


def _is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _is_header(pair: str) -> bool:
    name, equals, value = pair.strip().partition("=")
    value = unquote(value)
    return (
        bool(equals)
        and len(name.split()) == 1
        and ":" not in name
        and value.isascii()
        and value.isprintable()
    )
