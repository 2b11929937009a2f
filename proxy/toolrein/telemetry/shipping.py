"""Ships the audit log as OTLP logs. The log itself is the queue, so an outage or a restart loses nothing."""

import time
from typing import Protocol

from toolrein.core import jsonio
from toolrein.core.errors import StoreDown
from toolrein.core.log import log, log_bug
from toolrein.core.records import Record
from toolrein.telemetry.batching import OutputThread
from toolrein.telemetry.encoding import encode_logs
from toolrein.telemetry.metrics import Metrics
from toolrein.telemetry.otlp import Export, OtlpClient

BATCH = 512
MAX_REQUEST_BYTES = 2 * 1024 * 1024  # by default gRPC rejects a message over 4 MB
POLL_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 10.0
SUSPECT_AFTER_SECONDS = 300.0  # of refusals, before the batch is suspected rather than the receiver


class AuditFeed(Protocol):
    def unsent(self, limit: int) -> tuple[list[str], int]:
        """The JSON of the oldest records that are not marked as sent, and the sequence number of the last."""

    def mark_sent(self, through: int) -> None: ...
    def backlog(self) -> int: ...


class ExportProbe(Record, kw_only=True, tag="export_probe"):
    """A trial log. A receiver that takes it and still refuses a batch will never take that batch."""


class LogShipper(OutputThread):
    """Sends one batch at a time, in order, and moves the feed's cursor past it once it is done with."""

    def __init__(self, feed: AuditFeed, client: OtlpClient, metrics: Metrics) -> None:
        super().__init__("logs")
        self._feed = feed
        self._client = client
        self._failures = metrics.export_failures("logs")
        self._dropped = metrics.dropped("logs", "failed")
        self._backlog = metrics.export_backlog
        self._batch_size = BATCH
        self._refused_since: float | None = None

    def run(self) -> None:
        pause, closing = POLL_SECONDS, False
        while not closing:
            closing = self._closing.wait(pause)
            try:
                caught_up = self._catch_up()
            except StoreDown:
                caught_up = False
            except Exception as error:
                log_bug("exporting the audit log", error)
                caught_up = False
            pause = POLL_SECONDS if caught_up else min(pause * 2, LONGEST_PAUSE_SECONDS)

    def _catch_up(self) -> bool:
        while backlog := self._feed.backlog():
            self._backlog.set(backlog)
            bodies, through = self._feed.unsent(self._batch_size)
            request = encode_logs(self._client.resource, bodies)
            export = Export(request, len(request.resource_logs[0].scope_logs[0].log_records))
            # A batch is one request, so that a retry never repeats a part that the receiver has taken.
            if len(export.data) > MAX_REQUEST_BYTES and export.count > 1:
                self._batch_size = export.count // 2
                continue
            if export.count and not self._deliver(export):
                return False
            self._feed.mark_sent(through)
            is_last, self._batch_size = backlog <= self._batch_size, min(self._batch_size * 2, BATCH)
            if is_last:  # let the next batch gather
                break
        self._backlog.set(0)
        return True

    def _deliver(self, export: Export) -> bool:
        """True if the batch was taken, or is skipped because it never will be, as Loki refuses an old one."""
        if self._client.send(export):
            self._refused_since = None
            return True
        self._failures.inc()
        if not self._client.was_refused:  # an outage or throttling says nothing about the batch
            return False
        self._refused_since = self._refused_since or time.monotonic()
        if time.monotonic() - self._refused_since < SUSPECT_AFTER_SECONDS or not self._probe():
            return False
        if self._client.send(export):  # the receiver recovered just before the probe
            self._refused_since = None
            return True
        if self._client.was_refused:
            self._dropped.inc(export.count)
            log.error("The OTLP receiver keeps refusing a batch of %d logs, so it is skipped.", export.count)
        return self._client.was_refused

    def _probe(self) -> bool:
        # Under another service name, and so in another stream: Loki refuses whatever is over an hour
        # behind a stream's newest entry, so a log stamped now would shut out the backlog.
        resource = self._client.resource | {"service.name": f"{self._client.resource['service.name']}-probe"}
        probe = jsonio.dump_text(ExportProbe(time=time.time()))
        return self._client.send(Export(encode_logs(resource, [probe]), 0))
