"""Turns audit records into OTLP export requests, of spans or of logs.

It fills in the generated protobuf classes directly: the SDK's objects and encoder cost far more CPU.
Attributes are named by OpenTelemetry's GenAI conventions, or else `toolrein.*`.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import repeat
from operator import attrgetter
from typing import Any, cast

from msgspec import Struct
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope
from opentelemetry.proto.logs.v1.logs_pb2 import (
    SEVERITY_NUMBER_INFO,
    SEVERITY_NUMBER_WARN,
    LogRecord,
    ScopeLogs,
)
from opentelemetry.proto.trace.v1.trace_pb2 import (
    SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK,
    ScopeSpans,
    Span,
    Status,
)

from toolrein import __version__
from toolrein.core import jsonio
from toolrein.core.amounts import MILLION
from toolrein.core.records import (
    DecisionRecord,
    Refusal,
    RequestRecord,
    ResultRecord,
    TrafficRecord,
    VerdictRecord,
)
from toolrein.core.text import printable
from toolrein.telemetry.decision_lines import error_type

MAX_NAME = 160
MAX_LENGTH = 512
MAX_ITEMS = 128
MAX_BODY_BYTES = 128 * 1024  # by default Loki rejects a line over 256 KB
_MAX_INTEGER = 2**63 - 1
_SAMPLED = 1  # W3C's trace flag
_SCOPE = InstrumentationScope(name="toolrein", version=__version__)
# By the end of the host, since an operator may give an upstream any name.
_PROVIDERS = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "aiplatform.googleapis.com": "gcp.vertex_ai",
    ".openai.azure.com": "azure.ai.openai",
    ".amazonaws.com": "aws.bedrock",
}
# The fields that a log has as attributes, besides its caller's.
_LOG_FILTERS = {
    "tool": "gen_ai.tool.name",
    "model": "gen_ai.request.model",
    "verdict": "toolrein.verdict",
    "reason": "toolrein.reason",
    "outcome": "toolrein.outcome",
    "approval_id": "toolrein.approval.id",
    "decision": "toolrein.approval.decision",
    "shadow": "toolrein.shadow",
    "handed_off": "toolrein.handed_off",
    "script_ref": "toolrein.script_ref",
    "kind": "toolrein.kind",
}
_filters_of = attrgetter(*_LOG_FILTERS)


class _Logged(Struct):
    """The fields of any record that its log can be filtered by. The rest goes out as stored, without being read."""

    kind: str
    time: float
    # Those of a `TrafficRecord`
    trace_id: str | None = None
    span_id: str = ""
    request_id: str | None = None
    session: str | None = None
    agent: str | None = None
    user: str | None = None
    user_verified: bool = False
    task: str | None = None
    # Those of some kinds
    tool: str | None = None
    model: str | None = None
    verdict: str | None = None
    reason: str | None = None
    outcome: str | None = None
    approval_id: str | None = None
    decision: str | None = None
    shadow: bool | None = None
    handed_off: bool | None = None
    script_ref: str | None = None
    status: int | str = 0
    error: str | None = None
    refusal: Refusal | None = None


_read_logged: Callable[[str], _Logged | None] = jsonio.reader_of(_Logged)


def encode_spans(resource: Mapping[str, Any], records: Iterable[TrafficRecord]) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    _add_attributes(group.resource, resource)
    scope = group.scope_spans.add(scope=_SCOPE)
    for record in records:
        _add_span(scope, record)
    return request


def encode_logs(resource: Mapping[str, Any], bodies: Iterable[str]) -> ExportLogsServiceRequest:
    """`bodies` are records as the audit log has them. A damaged one is left out, for `audit verify` to name."""
    request = ExportLogsServiceRequest()
    group = request.resource_logs.add()
    _add_attributes(group.resource, resource)
    scope = group.scope_logs.add(scope=_SCOPE)
    for body in bodies:
        if record := _read_logged(body):
            _add_log(scope, record, body)
    return request


def _add_attributes(message: Any, values: Mapping[str, Any]) -> None:
    # Most attributes recur, and merging their cached bytes costs much less than copying messages.
    message.MergeFromString(b"".join(map(_attribute, repeat(message.__class__), values, values.values())))


@lru_cache(maxsize=1024, typed=True)
def _attribute(owner: Any, name: str, value: Any) -> bytes:
    if value is None or value == ():
        return b""
    message = owner()
    _set_value(message.attributes.add(key=name).value, value)
    return bytes(message.SerializeToString())


def _set_value(target: AnyValue, value: Any) -> None:
    """Values are cut down to what OTLP can carry, since one bad value would lose a whole batch."""
    if isinstance(value, str):
        target.string_value = printable(value, MAX_LENGTH)
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int):
        target.int_value = max(-_MAX_INTEGER, min(value, _MAX_INTEGER))
    elif isinstance(value, float):
        target.double_value = value
    else:
        for item in value[:MAX_ITEMS]:
            _set_value(target.array_value.values.add(), item)


def _nanoseconds(seconds: float) -> int:
    return max(round(seconds * 1e6), 0) * 1000  # a float of this size is precise only to the microsecond


def _add_span(scope: ScopeSpans, record: TrafficRecord) -> None:
    start = end = record.time
    if isinstance(record, RequestRecord):
        name, values = f"{_operation_of(record)} {record.model}", _request_attributes(record)
        end += max(record.duration_ms, 0) / 1000
    elif isinstance(record, VerdictRecord):
        name, values = f"toolrein.judge {record.tool}", _verdict_attributes(record)
    elif isinstance(record, ResultRecord):
        name, values = f"execute_tool {record.tool}", _result_attributes(record)
        start -= max(record.duration_ms, 0) / 1000
    elif isinstance(record, DecisionRecord):
        name, values = f"toolrein.approval {record.tool}", _decision_attributes(record)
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
    _add_attributes(span, _caller_attributes(record) | values)


def _add_log(scope: ScopeLogs, record: _Logged, body: str) -> None:
    is_warning = record.verdict == "denied" or (
        record.kind == "request" and error_type(cast(RequestRecord, record)) is not None
    )
    log = scope.log_records.add()
    log.MergeFromString(_log_template(record.kind, is_warning, _filters_of(record)))
    log.time_unix_nano, log.observed_time_unix_nano = _nanoseconds(record.time), time.time_ns()
    _add_attributes(log, _caller_attributes(record))
    fits = body.isascii() and len(body) <= MAX_BODY_BYTES
    log.body.string_value = body if fits else _within_limit(record.kind, body.encode())
    if record.trace_id:
        log.trace_id, log.span_id = bytes.fromhex(record.trace_id), bytes.fromhex(record.span_id)
        log.flags = _SAMPLED


@lru_cache(maxsize=256)
def _log_template(kind: str, is_warning: bool, filters: tuple[Any, ...]) -> bytes:
    """The part of a log that recurs from one request to the next."""
    log = LogRecord(
        severity_number=SEVERITY_NUMBER_WARN if is_warning else SEVERITY_NUMBER_INFO,
        severity_text="WARN" if is_warning else "INFO",
        event_name=f"toolrein.{kind}",
    )
    _add_attributes(log, dict(zip(_LOG_FILTERS.values(), filters, strict=True)))
    return bytes(log.SerializeToString())


def _within_limit(kind: str, body: bytes) -> str:
    """A record that is too large loses its arguments, and is cut only if that is not enough."""
    if len(body) > MAX_BODY_BYTES and kind == "verdict":
        note = f"the arguments are left out: this record has {len(body)} bytes in the audit log"
        fields = jsonio.loads(body)
        body = jsonio.dumps(fields | {"arguments": {}, "notes": [*fields.get("notes", ()), note]})
    elif len(body) > MAX_BODY_BYTES and kind == "decision":
        body = jsonio.dumps(jsonio.loads(body) | {"edited_arguments": {}})
    return body[:MAX_BODY_BYTES].decode(errors="replace")


def _caller_attributes(record: TrafficRecord | _Logged) -> dict[str, Any]:
    return {
        "gen_ai.agent.name": record.agent,
        "user.id": record.user,
        "toolrein.user_verified": record.user_verified if record.user else None,
        # Not gen_ai.conversation.id: the conventions forbid an id that we may have made up.
        "toolrein.session": record.session,
        "toolrein.task": record.task,
        "toolrein.request_id": record.request_id,
    }


def _operation_of(record: RequestRecord) -> str:
    return {"gemini": "generate_content", "embeddings": "embeddings"}.get(record.dialect, "chat")


@lru_cache(maxsize=256)
def _server(address: str) -> tuple[str | None, int | None, str | None]:
    """Its host, its port, and the conventions' name for the provider there."""
    host, _, port = address.rpartition(":")
    if not port.isdecimal():
        host, port = address, ""
    provider = next((name for end, name in _PROVIDERS.items() if host.endswith(end)), None)
    return host.strip("[]") or None, int(port) if port else None, provider


def _request_attributes(record: RequestRecord) -> dict[str, Any]:
    host, port, provider = _server(record.server)
    first_chunk = record.first_chunk_ms if record.stream else None
    attributes: dict[str, Any] = {
        "gen_ai.operation.name": _operation_of(record),
        "gen_ai.provider.name": provider or record.provider,
        "gen_ai.request.model": record.model,
        "gen_ai.request.stream": record.stream,
        "gen_ai.response.id": record.response_id,
        "gen_ai.response.model": record.response_model,
        "gen_ai.response.finish_reasons": record.finish_reasons,
        "gen_ai.response.time_to_first_chunk": None if first_chunk is None else first_chunk / 1000,
        "server.address": host,
        "server.port": port,
        "http.response.status_code": record.status,
        "error.type": error_type(record),
        "toolrein.dialect": record.dialect,
        "toolrein.attempt": record.attempt,
        "toolrein.upstream": record.provider,
        "toolrein.fallback_for": record.fallback_for,
        "toolrein.failed_over_to": record.failed_over_to,
        "toolrein.without_store": record.without_store or None,
        "toolrein.upstream_retries": record.upstream_retries,
        "toolrein.rules_version": record.rules_version,
        "toolrein.tools.offered": len(record.tools_offered),
        "toolrein.tools.hidden": tuple([each.tool for each in record.tools_hidden if not each.shadow]),
        "toolrein.cost_usd": None if record.cost_micro_usd is None else record.cost_micro_usd / MILLION,
    }
    if usage := record.usage:
        attributes |= {
            "gen_ai.usage.input_tokens": usage.input,
            "gen_ai.usage.output_tokens": usage.output,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read or None,
            "gen_ai.usage.cache_write.input_tokens": usage.cache_write or None,
            "gen_ai.usage.reasoning.output_tokens": usage.reasoning or None,
            "toolrein.usage_estimated": usage.estimated or None,
        }
    if refusal := record.refusal:
        attributes |= {
            "toolrein.reason": refusal.reason,
            "toolrein.rule": refusal.rule,
            "toolrein.shadow": refusal.shadow,
        }
    return attributes


def _verdict_attributes(record: VerdictRecord) -> dict[str, Any]:
    return {
        "gen_ai.tool.name": record.tool,
        "gen_ai.tool.call.id": record.call_id or None,
        "toolrein.verdict": record.verdict,
        "toolrein.reason": record.reason,
        "toolrein.rule": record.rule,
        "toolrein.risk": record.risk,
        "toolrein.approval.id": record.approval_id,
        "toolrein.handed_off": record.handed_off or None,
        "toolrein.shadow": record.shadow,
        "toolrein.rules_version": record.rules_version,
        "toolrein.cost_usd": record.cost_micro_usd / MILLION,
    }


def _decision_attributes(record: DecisionRecord) -> dict[str, Any]:
    return {
        "gen_ai.tool.name": record.tool,
        "toolrein.approval.id": record.approval_id,
        "toolrein.approval.decision": record.decision,
        "toolrein.approval.status": record.status,
        "toolrein.approval.by": record.by,
        "toolrein.approval.edited": record.edited_arguments is not None,
    }


def _result_attributes(record: ResultRecord) -> dict[str, Any]:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": record.tool,
        "gen_ai.tool.call.id": record.call_id or None,
        "toolrein.outcome": record.outcome,
        "error.type": "tool_error" if record.outcome == "error" else None,
    }
