"""The one object that the rest of the proxy reports to."""

import os
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TextIO

from prometheus_client import Metric

from toolrein.core.charges import Level
from toolrein.core.records import Record
from toolrein.telemetry.batching import BatchQueue, OutputThread
from toolrein.telemetry.counting import count, gauge_level
from toolrein.telemetry.decision_lines import DecisionPrinter, EarlyRefusal
from toolrein.telemetry.destinations import export_protocols
from toolrein.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from toolrein.telemetry.shipping import AuditFeed

CLOSE_SECONDS = 2.0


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
            gauge_level(self._metrics, level)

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
