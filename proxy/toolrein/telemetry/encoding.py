"""Turns audit records into OTLP export requests, of spans or of logs.

It fills in the generated protobuf classes directly: the SDK's objects and encoder cost far more CPU.
Attributes are named by OpenTelemetry's GenAI conventions, or else `toolrein.*`.
"""

import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import repeat
from typing import Any

from msgspec.structs import replace
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, SEVERITY_NUMBER_WARN, ScopeLogs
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
    Record,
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
# The fields of any record that its log can be filtered by.
_LOG_FILTERS = {
    "tool": "gen_ai.tool.name",
    "model": "gen_ai.request.model",
    "verdict": "toolrein.verdict",
    "reason": "toolrein.reason",
    "outcome": "toolrein.outcome",
    "approval_id": "toolrein.approval.id",
    "decision": "toolrein.approval.decision",
    "shadow": "toolrein.shadow",
}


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


def _add_log(scope: ScopeLogs, record: Record) -> None:
    values = _log_attributes(record)
    is_warning = (isinstance(record, RequestRecord) and error_type(record) is not None) or (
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


def _log_attributes(record: Record) -> dict[str, Any]:
    values = {name: getattr(record, field, None) for field, name in _LOG_FILTERS.items()}
    values["toolrein.kind"] = str(record.__struct_config__.tag)
    return values | _caller_attributes(record) if isinstance(record, TrafficRecord) else values


def _caller_attributes(record: TrafficRecord) -> dict[str, Any]:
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


def _request_attributes(record: RequestRecord) -> dict[str, Any]:
    host, _, port = record.server.rpartition(":")
    if not port.isdecimal():
        host, port = record.server, ""
    first_chunk = record.first_chunk_ms if record.stream else None
    attributes: dict[str, Any] = {
        "gen_ai.operation.name": _operation_of(record),
        "gen_ai.provider.name": next(
            (name for end, name in _PROVIDERS.items() if host.endswith(end)), record.provider
        ),
        "gen_ai.request.model": record.model,
        "gen_ai.request.stream": record.stream,
        "gen_ai.response.id": record.response_id,
        "gen_ai.response.model": record.response_model,
        "gen_ai.response.finish_reasons": record.finish_reasons,
        "gen_ai.response.time_to_first_chunk": None if first_chunk is None else first_chunk / 1000,
        "server.address": host.strip("[]") or None,
        "server.port": int(port) if port else None,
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
        "toolrein.tools.hidden": tuple(each.tool for each in record.tools_hidden if not each.shadow),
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
