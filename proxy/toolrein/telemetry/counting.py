"""Updates the metrics from audit records, and from how full each limit is."""

from toolrein.core.amounts import MILLION
from toolrein.core.charges import Level
from toolrein.core.conversation import Usage
from toolrein.core.records import DecisionRecord, Record, RequestRecord, ResultRecord, VerdictRecord
from toolrein.telemetry.metrics import Metrics

_FLAG = {True: "true", False: "false"}


def count(metrics: Metrics, record: Record) -> None:
    if isinstance(record, RequestRecord):
        _count_request(metrics, record)
    elif isinstance(record, VerdictRecord):
        _count_verdict(metrics, record)
    elif isinstance(record, ResultRecord):
        metrics.results(record.tool, record.outcome, record.agent, record.task or "").inc()
        metrics.tool_duration(record.tool).observe(*_timing(record.duration_ms, record.trace_id))
    elif isinstance(record, DecisionRecord):
        edited = _FLAG[record.edited_arguments is not None]
        metrics.decisions(record.tool, record.decision, edited, record.agent, record.task or "").inc()
        if record.status != "pending":
            metrics.approval_wait(record.tool, record.status).observe(
                *_timing(record.waited_ms, record.trace_id)
            )


def gauge_level(metrics: Metrics, level: Level) -> None:
    meter = level.meter
    if meter.scope not in ("agent", "all"):  # a series for each session or user would be unbounded
        return
    agent = meter.subject if meter.scope == "agent" else ""
    for cap in meter.caps:
        ratio = level.used / cap.maximum if cap.maximum else 1.0
        metrics.budget(meter.scope, agent, meter.unit, cap.description, _FLAG[cap.shadow]).set(ratio)


def _timing(milliseconds: float, trace_id: str) -> tuple[float, dict[str, str]]:
    """An observation and its exemplar. A clock that was set back gives no negative time."""
    return max(milliseconds, 0) / 1000, {"trace_id": trace_id}


def _count_request(metrics: Metrics, record: RequestRecord) -> None:
    who = record.agent, record.task or ""
    where = record.provider, record.model
    code = record.error or ""
    if refusal := record.refusal:
        metrics.refusals(refusal.reason, refusal.rule or "", *who, _FLAG[refusal.shadow]).inc()
        if not refusal.shadow:
            code = code or refusal.reason
    metrics.requests(record.dialect, *where, *who, str(record.status), code).inc()
    if record.upstream_retries:
        metrics.retries(record.provider).inc(record.upstream_retries)
    if record.upstream_ms is not None:
        metrics.upstream_duration(*where).observe(*_timing(record.upstream_ms, record.trace_id))
    if record.stream and record.first_chunk_ms is not None:
        metrics.first_chunk(*where).observe(*_timing(record.first_chunk_ms, record.trace_id))
    if record.reask:
        metrics.reasks(record.reask, *who).inc()
    metrics.offers.add(who, record.tools_offered, record.tools_hidden, record.upstream_ms is not None)
    if record.cost_micro_usd:
        metrics.model_spend(record.model, *who).inc(record.cost_micro_usd / MILLION)
    if usage := record.usage:
        for token_type, tokens in _disjoint(usage).items():
            if tokens > 0:
                metrics.tokens(token_type, record.model, *who).inc(tokens)
        if record.saved_tokens:
            metrics.saved_tokens(record.model, *who).inc(record.saved_tokens)
            metrics.saved_usd(record.model, *who).inc(record.saved_micro_usd / MILLION)
        if record.masked:
            metrics.masked(*who).inc(record.masked)
        if usage.estimated:
            metrics.estimated(record.model).inc()
        if record.cost_micro_usd is None:
            metrics.unpriced(record.model).inc()


def _disjoint(usage: Usage) -> dict[str, int]:
    """Tokens by types that do not overlap, so that their sum is the total."""
    return {
        "input": usage.input - usage.cache_read - usage.cache_write,
        "cache_read": usage.cache_read,
        "cache_write": usage.cache_write,
        "output": usage.output - usage.reasoning,
        "reasoning": usage.reasoning,
    }


def _count_verdict(metrics: Metrics, record: VerdictRecord) -> None:
    who = record.agent, record.task or ""
    verdict = record.verdict, record.reason or "", *who, _FLAG[record.shadow]
    metrics.calls(record.tool, *verdict).inc()
    if record.rule and record.verdict != "allowed":
        metrics.rule_hits(record.rule, *verdict).inc()
    if record.cost_micro_usd and (record.verdict == "allowed" or record.shadow):
        metrics.tool_spend(record.tool, *who).inc(record.cost_micro_usd / MILLION)
    if record.repairs:
        metrics.repairs(record.tool, *who).inc()
    for kind in record.redacted:
        metrics.redactions(kind, *who).inc()
