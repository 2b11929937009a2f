"""The attributes of spans and logs, named by OpenTelemetry's GenAI conventions or else `toolrein.*`."""

from typing import Any

from toolrein.core.amounts import MILLION
from toolrein.core.records import (
    DecisionRecord,
    Record,
    RequestRecord,
    ResultRecord,
    TrafficRecord,
    VerdictRecord,
)

# By host, since an operator may give an upstream any name.
_PROVIDERS = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gcp.gemini",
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


def of_log(record: Record) -> dict[str, Any]:
    values = {name: getattr(record, field, None) for field, name in _LOG_FILTERS.items()}
    values["toolrein.kind"] = str(record.__struct_config__.tag)
    return values | of_caller(record) if isinstance(record, TrafficRecord) else values


def of_caller(record: TrafficRecord) -> dict[str, Any]:
    return {
        "gen_ai.agent.name": record.agent,
        "user.id": record.user,
        # Not gen_ai.conversation.id: the conventions forbid an id that we may have made up.
        "toolrein.session": record.session,
        "toolrein.task": record.task,
        "toolrein.request_id": record.request_id,
    }


def operation_of(record: RequestRecord) -> str:
    return "generate_content" if record.dialect == "gemini" else "chat"


def of_request(record: RequestRecord) -> dict[str, Any]:
    host, _, port = record.server.rpartition(":")
    if not port.isdecimal():
        host, port = record.server, ""
    first_chunk = record.first_chunk_ms if record.stream else None
    attributes: dict[str, Any] = {
        "gen_ai.operation.name": operation_of(record),
        "gen_ai.provider.name": _PROVIDERS.get(host, record.provider),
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


def error_type(record: RequestRecord) -> str | None:
    if record.refusal and not record.refusal.shadow:
        return record.error or record.refusal.reason
    return record.error or (str(record.status) if record.status >= 400 else None)


def of_verdict(record: VerdictRecord) -> dict[str, Any]:
    return {
        "gen_ai.tool.name": record.tool,
        "gen_ai.tool.call.id": record.call_id or None,
        "toolrein.verdict": record.verdict,
        "toolrein.reason": record.reason,
        "toolrein.rule": record.rule,
        "toolrein.risk": record.risk,
        "toolrein.approval.id": record.approval_id,
        "toolrein.shadow": record.shadow,
        "toolrein.rules_version": record.rules_version,
        "toolrein.cost_usd": record.cost_micro_usd / MILLION,
    }


def of_decision(record: DecisionRecord) -> dict[str, Any]:
    return {
        "gen_ai.tool.name": record.tool,
        "toolrein.approval.id": record.approval_id,
        "toolrein.approval.decision": record.decision,
        "toolrein.approval.status": record.status,
        "toolrein.approval.by": record.by,
        "toolrein.approval.edited": record.edited_arguments is not None,
    }


def of_result(record: ResultRecord) -> dict[str, Any]:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": record.tool,
        "gen_ai.tool.call.id": record.call_id or None,
        "toolrein.outcome": record.outcome,
        "error.type": "tool_error" if record.outcome == "error" else None,
    }
