"""Turns audit records into OTLP export requests, of spans or of logs.

It fills in the generated protobuf classes directly: the SDK's objects and encoder cost far more CPU.
"""

import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import repeat
from typing import Any

from msgspec.structs import replace
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, SEVERITY_NUMBER_WARN, ScopeLogs
from opentelemetry.proto.trace.v1.trace_pb2 import (
    SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK,
    ScopeSpans,
    Span,
    Status,
)

from toolrein import __version__
from toolrein.core import jsonio
from toolrein.core.records import (
    DecisionRecord,
    Record,
    RequestRecord,
    ResultRecord,
    TrafficRecord,
    VerdictRecord,
)
from toolrein.core.text import printable
from toolrein.telemetry import attributes

MAX_NAME = 160
MAX_LENGTH = 512
MAX_ITEMS = 128
MAX_BODY_BYTES = 128 * 1024  # by default Loki rejects a line over 256 KB
_MAX_INTEGER = 2**63 - 1
_SAMPLED = 1  # W3C's trace flag
_SCOPE = InstrumentationScope(name="toolrein", version=__version__)


def encode_spans(resource: Mapping[str, Any], records: Iterable[TrafficRecord]) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    _add_attributes(group.resource, resource)
    scope = group.scope_spans.add(scope=_SCOPE)
    for record in records:
        _add_span(scope, record)
    return request


def encode_logs(resource: Mapping[str, Any], records: Iterable[Record]) -> ExportLogsServiceRequest:
    request = ExportLogsServiceRequest()
    group = request.resource_logs.add()
    _add_attributes(group.resource, resource)
    scope = group.scope_logs.add(scope=_SCOPE)
    for record in records:
        _add_log(scope, record)
    return request


def _add_attributes(message: Any, values: Mapping[str, Any]) -> None:
    # Most attributes recur, and merging their cached bytes costs much less than copying messages.
    message.MergeFromString(b"".join(map(_attribute, repeat(message.__class__), values, values.values())))


@lru_cache(maxsize=1024, typed=True)
def _attribute(owner: Any, name: str, value: Any) -> bytes:
    if value is None or value == ():
        return b""
    return bytes(owner(attributes=[KeyValue(key=name, value=_any_value(value))]).SerializeToString())


def _any_value(value: Any) -> AnyValue:
    """The value, cut down to what OTLP can carry, since one bad value would lose a whole batch."""
    if isinstance(value, str):
        return AnyValue(string_value=printable(value, MAX_LENGTH))
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    if isinstance(value, int):
        return AnyValue(int_value=max(-_MAX_INTEGER, min(value, _MAX_INTEGER)))
    if isinstance(value, float):
        return AnyValue(double_value=value)
    return AnyValue(array_value=ArrayValue(values=map(_any_value, value[:MAX_ITEMS])))


def _nanoseconds(seconds: float) -> int:
    return max(round(seconds * 1e6), 0) * 1000  # a float of this size is precise only to the microsecond


def _add_span(scope: ScopeSpans, record: TrafficRecord) -> None:
    start = end = record.time
    if isinstance(record, RequestRecord):
        name, values = f"{attributes.operation_of(record)} {record.model}", attributes.of_request(record)
        end += max(record.duration_ms, 0) / 1000
    elif isinstance(record, VerdictRecord):
        name, values = f"toolrein.judge {record.tool}", attributes.of_verdict(record)
    elif isinstance(record, ResultRecord):
        name, values = f"execute_tool {record.tool}", attributes.of_result(record)
        start -= max(record.duration_ms, 0) / 1000
    elif isinstance(record, DecisionRecord):
        name, values = f"toolrein.approval {record.tool}", attributes.of_decision(record)
        start -= max(record.waited_ms, 0) / 1000
    else:
        return
    span = scope.spans.add(
        trace_id=bytes.fromhex(record.trace_id),
        span_id=bytes.fromhex(record.span_id),
        parent_span_id=bytes.fromhex(record.parent_span_id or ""),
        name=printable(name.rstrip(), MAX_NAME),
        kind=Span.SPAN_KIND_CLIENT if isinstance(record, RequestRecord) else Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=_nanoseconds(start),
        end_time_unix_nano=_nanoseconds(end),
        status=Status(code=Status.STATUS_CODE_ERROR) if values.get("error.type") else None,
        flags=SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK,  # the parent is known to be local
    )
    _add_attributes(span, attributes.of_caller(record) | values)


def _add_log(scope: ScopeLogs, record: Record) -> None:
    values = attributes.of_log(record)
    is_warning = (isinstance(record, RequestRecord) and attributes.error_type(record) is not None) or (
        isinstance(record, VerdictRecord) and record.verdict == "denied"
    )
    log = scope.log_records.add(
        time_unix_nano=_nanoseconds(record.time),
        observed_time_unix_nano=time.time_ns(),
        severity_number=SEVERITY_NUMBER_WARN if is_warning else SEVERITY_NUMBER_INFO,
        severity_text="WARN" if is_warning else "INFO",
        event_name=f"toolrein.{values['toolrein.kind']}",
    )
    _add_attributes(log, values)
    log.body.string_value = _body(record)
    if isinstance(record, TrafficRecord):
        log.trace_id, log.span_id = bytes.fromhex(record.trace_id), bytes.fromhex(record.span_id)
        log.flags = _SAMPLED


def _body(record: Record) -> str:
    """The record as JSON. One that is too large loses its arguments, and is cut only if that is not enough."""
    body = jsonio.dumps(record)
    if len(body) > MAX_BODY_BYTES and isinstance(record, VerdictRecord):
        note = f"the arguments are left out: this record has {len(body)} bytes in the audit log"
        body = jsonio.dumps(replace(record, arguments={}, notes=(*record.notes, note)))
    elif len(body) > MAX_BODY_BYTES and isinstance(record, DecisionRecord):
        body = jsonio.dumps(replace(record, edited_arguments={}))
    return body[:MAX_BODY_BYTES].decode(errors="replace")
