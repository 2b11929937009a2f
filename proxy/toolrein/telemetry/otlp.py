"""Sends OTLP requests through OpenTelemetry's exporters, which read the `OTEL_*` variables and retry.

Their public `export` takes only the SDK's objects, discards the response and calls a redirect a success.
So this module goes in below it, and pyproject.toml caps the exporters' version.
"""

import logging
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, DEFAULT_ON, Decision

from toolrein import __version__
from toolrein.core.cache import lazy
from toolrein.core.errors import SetupError
from toolrein.core.records import Record, TrafficRecord
from toolrein.core.text import printable
from toolrein.telemetry.encoding import encode_spans
from toolrein.telemetry.metrics import Metrics

_SIGNALS: dict[str, tuple[str, str, Any, str]] = {
    "traces": ("trace_exporter", "OTLPSpanExporter", ExportTraceServiceResponse, "rejected_spans"),
    "logs": ("log_exporter", "OTLPLogExporter", ExportLogsServiceResponse, "rejected_log_records"),
}
_RETRYABLE_STATUSES = (None, 429, 502, 503, 504)  # by the OTLP specification; None is no answer at all


@dataclass
class Export:
    """An OTLP request of `count` items."""

    request: Any
    count: int

    @lazy
    def data(self) -> bytes:
        """Kept, since protobuf's `ByteSize` costs as much as serializing."""
        return bytes(self.request.SerializeToString())


class OtlpClient:
    """Exports one signal, `traces` or `logs`, over HTTP or gRPC. Use it from one thread."""

    def __init__(self, signal: str, protocol: str, metrics: Metrics) -> None:
        module, name, self._response_type, self._rejected_field = _SIGNALS[signal]
        self.resource = _resource()
        self.was_refused = False  # the last request failed with an error that OTLP says a retry will not cure
        self._items = "spans" if signal == "traces" else signal
        self._dropped = metrics.dropped(signal, "failed")
        self._log = logging.getLogger(f"toolrein.otlp.{signal}")
        self._log.filters = [_OnceAMinute()]
        self._answer: Any = None  # to the exporter's last attempt: a response or an exception
        self._exporter = exporter = _exporter(protocol, module, name)
        if protocol == "grpc":
            stub = exporter._stub
            exporter._stub = lambda channel: SimpleNamespace(Export=self._keeping(stub(channel).Export))
            exporter._client = exporter._stub(exporter._channel)
            exporter._translate_data = lambda requests: requests[0]
        else:
            exporter._client._transport.request = self._keeping(exporter._client._transport.request)
        self._post = self._post_grpc if protocol == "grpc" else self._post_http

    def send(self, export: Export) -> bool:
        """False if it failed, and so may be sent again.

        A partial success is final, as OTLP requires: its rejected items are counted and logged as lost.
        """
        if (response := self._post(export)) is None:
            return False
        count = export.count
        why = printable(response.partial_success.error_message, 500)
        if (rejected := min(getattr(response.partial_success, self._rejected_field), count)) > 0:
            self._dropped.inc(rejected)
            message = "The OTLP receiver rejected %d of %d %s, which are lost: %s"
            self._log.error(message, rejected, count, self._items, why or "it gave no reason.")
        elif why:
            self._log.warning("The OTLP receiver took the %s, with a warning: %s", self._items, why)
        return True

    def _post_grpc(self, export: Export) -> Any:
        if self._exporter.export([export.request]).name == "SUCCESS":
            return self._answer
        self.was_refused = self._answer.code() not in self._exporter._retryable_error_codes
        return None

    def _post_http(self, export: Export) -> Any:
        result = self._exporter._client.export(export.data)
        if result.success and result.status_code < 300:
            try:
                return self._response_type.FromString(self._answer.content())
            except DecodeError:  # some receivers answer in text or JSON
                return self._response_type()
        if result.success:
            message = (
                "The OTLP receiver answered %s with a redirect (%d). Check the endpoint and its headers."
            )
            self._log.error(message, self._items, result.status_code)
        self.was_refused = result.status_code not in _RETRYABLE_STATUSES
        return None

    def _keeping(self, attempt: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                self._answer = attempt(*args, **kwargs)
            except Exception as error:
                self._answer = error
                raise
            return self._answer

        return call


def span_sender(client: OtlpClient) -> Callable[[list[Record]], bool]:
    """A function that exports the spans of those records which `OTEL_TRACES_SAMPLER` keeps."""
    try:
        sampler = TracerProvider(resource=Resource({}), shutdown_on_exit=False).sampler
    except ValueError as error:
        raise SetupError(f"An OTEL_* variable for traces is wrong: {error}") from None
    keeps_all = sampler in (ALWAYS_ON, DEFAULT_ON)

    def sampled(record: TrafficRecord) -> bool:
        # With no parent the trace id alone decides, so a run is kept or dropped whole.
        return sampler.should_sample(None, int(record.trace_id, 16), "").decision is not Decision.DROP

    def send(records: list[Record]) -> bool:
        kept = [each for each in records if isinstance(each, TrafficRecord) and (keeps_all or sampled(each))]
        return not kept or client.send(Export(encode_spans(client.resource, kept), len(kept)))

    return send


def _resource() -> dict[str, Any]:
    resource = {"service.version": __version__, **Resource.create().attributes}
    is_named = "service.name=" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
    return (
        resource
        if is_named or os.environ.get("OTEL_SERVICE_NAME")
        else resource | {"service.name": "toolrein"}
    )


def _exporter(protocol: str, module: str, name: str) -> Any:
    transport = "grpc" if protocol == "grpc" else "http"
    package = f"opentelemetry.exporter.otlp.proto.{transport}"
    try:
        exporter_class = getattr(import_module(f"{package}.{module}"), name)
    except ImportError:
        raise SetupError(
            f"OTLP over {protocol} needs `pip install opentelemetry-exporter-otlp-proto-{transport}`. "
            "OTEL_EXPORTER_OTLP_PROTOCOL chooses between grpc and http/protobuf."
        ) from None
    # This logger would quote a header that it cannot read, key and all.
    logging.getLogger("opentelemetry.util.re").disabled = True
    logger = logging.getLogger(f"{package}.exporter" if transport == "grpc" else exporter_class.__module__)
    logger.setLevel(logging.ERROR)  # each retry is a warning
    logger.filters = [_OnceAMinute()]
    try:
        return exporter_class()
    except Exception as error:
        kind = type(error).__name__
        raise SetupError(f"The OTLP exporter rejects the OTEL_EXPORTER_OTLP_* variables ({kind}).") from None


class _OnceAMinute(logging.Filter):
    """Passes one message a minute of each level, so that a dead receiver does not bury the decision lines."""

    def __init__(self) -> None:
        self._last: dict[int, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if due := time.monotonic() - self._last.get(record.levelno, -math.inf) >= 60:
            self._last[record.levelno] = time.monotonic()
        return due
