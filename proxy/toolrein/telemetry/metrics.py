"""Every metric that we export, and how records update them. Dashboards depend on these names and labels."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from toolrein.core.amounts import MILLION
from toolrein.core.charges import Level
from toolrein.core.conversation import Usage
from toolrein.core.records import (
    DecisionRecord,
    HiddenTool,
    Record,
    RequestRecord,
    ResultRecord,
    VerdictRecord,
)
from toolrein.telemetry.series import LabelValues, M, Series, ZeroInitializer

MODEL_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600)
TOOL_SECONDS = (0.01, 0.05, 0.25, 1, 2.5, 10, 30, 120, 600)
APPROVAL_SECONDS = (5, 15, 45, 120, 300, 900, 3600, 14_400, 86_400)
OVERHEAD_SECONDS = (0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.064, 0.25, 1, 5)
_MAX_TALLIES = 64

_Offer = tuple[tuple[str, str], tuple[str, ...], tuple[HiddenTool, ...], bool]
_FLAG = {True: "true", False: "false"}


class ToolOfferCounter:
    """Counts the tools that were offered, shown and hidden.

    Requests repeat the same lists, so each list is tallied, and counted tool by tool only when metrics are read.
    """

    def __init__(self, offered: Series[Counter], shown: Series[Counter], hidden: Series[Counter]) -> None:
        self._offered = offered
        self._shown = shown
        self._hidden = hidden
        self._tallies: dict[_Offer, int] = {}

    def add(
        self, who: tuple[str, str], offered: Sequence[str], hidden: Sequence[HiddenTool], was_sent: bool
    ) -> None:
        offer = who, tuple(offered), tuple(hidden), was_sent
        tally = self._tallies.get(offer)
        if tally is None:
            if len(self._tallies) >= _MAX_TALLIES:
                self.flush()
            self._count(offer, 1)  # at once, so that labels are admitted in the order that they came
        self._tallies[offer] = 0 if tally is None else tally + 1

    def flush(self) -> None:
        tallies, self._tallies = self._tallies, {}
        for offer, times in tallies.items():
            if times:
                self._count(offer, times)

    def _count(self, offer: _Offer, times: int) -> None:
        who, offered, hidden, was_sent = offer
        self._offered(*who).inc(len(offered) * times)
        withheld = {each.tool for each in hidden if not each.shadow}
        for tool in offered if was_sent else ():
            if tool not in withheld:
                self._shown(tool, *who).inc(times)
        for each in hidden:
            self._hidden(each.tool, each.reason, *who, str(each.shadow).lower()).inc(times)


class _Collected(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]  # they would double the series
        self.registry = CollectorRegistry()
        self._zero_initializer = ZeroInitializer(self.registry, time.monotonic())
        self._values = LabelValues()
        ProcessCollector(namespace="toolrein", registry=self.registry)
        metric, series = self._metric, self._series
        counter, gauge = partial(series, Counter), partial(series, Gauge)

        def histogram(name: str, meaning: str, labels: str, buckets: Sequence[float]) -> Series[Histogram]:
            return series(Histogram, name, meaning, labels, buckets=buckets)

        self.requests = counter(
            "requests", "Model requests, sent or refused.", "dialect provider model agent task status code"
        )
        self.refusals = counter(
            "request_refusals", "Requests that a rule refused.", "reason rule agent task shadow"
        )
        self.retries = counter("upstream_retries", "Requests sent again after a failure.", "provider")
        self.failovers = counter(
            "upstream_failovers", "Requests that moved on from a failing upstream.", "provider fallback"
        )
        self.upstream_duration = histogram(
            "upstream_duration_seconds", "Time to a provider's last byte.", "provider model", MODEL_SECONDS
        )
        self.first_chunk = histogram(
            "upstream_first_chunk_seconds", "Time to a stream's first byte.", "provider model", MODEL_SECONDS
        )
        self.overhead = metric(
            Histogram, "overhead_seconds", "Time that the proxy adds to a request.", buckets=OVERHEAD_SECONDS
        )

        self.tokens = counter("tokens", "Tokens, by types that do not overlap.", "type model agent task")
        self.model_spend = counter("model_spend_usd", "Dollars spent on models.", "model agent task")
        self.tool_spend = counter("tool_spend_usd", "Dollars spent on released calls.", "tool agent task")
        self.unpriced = counter("unpriced_requests", "Requests to a model with no known price.", "model")
        self.estimated = counter("estimated_requests", "Requests whose usage was estimated.", "model")
        self.budget = gauge("budget_used_ratio", "How full a limit is.", "scope agent unit limit shadow")

        self.saved_tokens = counter(
            "estimated_saved_tokens", "Input tokens that pruning saved: an estimate.", "model agent task"
        )
        self.saved_usd = counter(
            "estimated_saved_usd", "Dollars that pruning saved: an estimate.", "model agent task"
        )
        self.masked = counter("masked_values", "Different values masked, summed over requests.", "agent task")
        self.offers = ToolOfferCounter(
            counter("tools_offered", "Tool definitions that clients sent.", "agent task"),
            counter("tools_shown", "Tool definitions that the model was sent.", "tool agent task"),
            counter("tools_hidden", "Tool definitions kept from the model.", "tool reason agent task shadow"),
        )
        self.calls = counter(
            "tool_calls", "Calls that models made, by verdict.", "tool verdict reason agent task shadow"
        )
        self.rule_hits = counter(
            "rule_hits", "Calls that a rule refused or held.", "rule verdict reason agent task shadow"
        )
        self.results = counter("tool_results", "Results of released calls.", "tool outcome agent task")
        self.tool_duration = histogram(
            "tool_duration_seconds", "Time from a call's release to its result.", "tool", TOOL_SECONDS
        )
        self.repairs = counter(
            "repaired_calls", "Calls that were repaired without a re-ask.", "tool agent task"
        )
        self.reasks = counter(
            "reasks", "Times that a model was asked again, by how it went.", "result agent task"
        )
        self.redactions = counter("redactions", "Values removed from recorded arguments.", "kind agent task")

        self.decisions = counter(
            "approval_decisions", "Approvers' decisions, and expiries.", "tool decision edited agent task"
        )
        self.approval_wait = histogram(
            "approval_wait_seconds",
            "Time from holding a call to its decision.",
            "tool status",
            APPROVAL_SECONDS,
        )
        self.pending = metric(Gauge, "approvals_pending", "Calls that wait for people.")
        self.oldest_pending = metric(Gauge, "approvals_oldest_seconds", "How long the oldest has waited.")

        self.rules_valid = metric(Gauge, "rules_valid", "1 if the rule files loaded at the last try.")
        self.rules_info = gauge("rules_info", "The version of the rules in force.", "version")
        self.reloads = counter("rules_reloads", "Tries to load the rules, the first included.", "result")
        self.store_failures = metric(Counter, "store_failures", "Store operations that failed.")
        self.without_store = counter(
            "requests_without_store", "Requests that were handled while the store was down.", "agent task"
        )
        self.dropped = counter("telemetry_dropped", "Records that did not reach an output.", "signal cause")
        self.export_failures = counter("export_failures", "Batches that an output did not take.", "signal")
        self.export_backlog = metric(
            Gauge, "audit_export_backlog", "Audit records that are not yet exported."
        )
        self.export_failures("logs")
        # Create these at 0, since `rate()` sees no increase in a series that starts at 1.
        self.reloads("ok")
        self.reloads("error")
        self.dropped("metrics", "failed")

    def report(self) -> list[Metric]:
        self.offers.flush()
        return list(self.registry.collect())

    def render(self, accept: str, prometheus: str | None) -> tuple[bytes, str]:
        self.offers.flush()
        try:
            encode, content_type = choose_encoder(accept)
        except (ValueError, TypeError):  # a version that is no number
            encode, content_type = choose_encoder("")
        if prometheus is None:
            return encode(self.registry), content_type
        collected = list(self._zero_initializer.collect_for(prometheus, time.monotonic()))
        return encode(_Collected(collected)), content_type

    def _metric(self, kind: type[M], name: str, meaning: str, **options: Any) -> M:
        return kind(f"toolrein_{name}", meaning, registry=self.registry, **options)

    def _series(self, kind: type[M], name: str, meaning: str, labels: str, **options: Any) -> Series[M]:
        names = labels.split()
        return Series(self._metric(kind, name, meaning, labelnames=names, **options), names, self._values)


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
        if record.status != "pending" and record.decision != "revoked":
            metrics.approval_wait(record.tool, record.status).observe(
                *_timing(record.waited_ms, record.trace_id)
            )


def gauge_level(metrics: Metrics, level: Level) -> None:
    meter = level.meter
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
    if record.without_store:
        metrics.without_store(*who).inc()
    if record.upstream_retries:
        metrics.retries(record.provider).inc(record.upstream_retries)
    if record.failed_over_to:
        metrics.failovers(record.provider, record.failed_over_to).inc()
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
    if record.only_confirms:
        return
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
