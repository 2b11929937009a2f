"""Adds up the metrics of the supervisor and its workers, so that /metrics is one page for all of them."""

import time
from collections.abc import Hashable, Iterable, Iterator

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from toolrein.telemetry.metrics import Metrics
from toolrein.telemetry.series import ZeroInitializer

# The other gauges describe the store or the rules, which all processes share, so they are not summed.
_GAUGES_THAT_ADD = {
    "toolrein_process_resident_memory_bytes",
    "toolrein_process_virtual_memory_bytes",
    "toolrein_process_open_fds",
    "toolrein_process_max_fds",
}

_Key = tuple[str, ...]


class Pool(Collector):
    """The sum over all processes. It adds each snapshot's increase, so no total falls when a worker ends."""

    def __init__(self, own: Collector) -> None:
        self._own = own
        self._totals: dict[str, dict[_Key, Sample]] = {}
        self._last: dict[Hashable, dict[_Key, float]] = {}

    def add(self, source: Hashable, report: Iterable[Metric]) -> None:
        last = self._last.setdefault(source, {})
        for metric in report:
            if metric.type != "gauge":
                totals = self._totals.setdefault(metric.name, {})
                for sample in metric.samples:
                    key = (sample.name, *sample.labels.values())
                    totals[key] = _grown(totals.get(key), sample, sample.value - last.get(key, 0))
                    last[key] = sample.value
            elif metric.name in _GAUGES_THAT_ADD:
                last[metric.name,] = metric.samples[0].value

    def retire(self, source: Hashable) -> None:
        self._last.pop(source, None)

    def collect(self) -> Iterator[Metric]:
        own = list(self._own.collect())
        self.add(self, own)
        for metric in own:
            if metric.type != "gauge":
                metric.samples = list(self._totals[metric.name].values())
            elif metric.name in _GAUGES_THAT_ADD:
                total = sum(last.get((metric.name,), 0) for last in self._last.values())
                metric.samples = [metric.samples[0]._replace(value=total)]
            yield metric


def _grown(total: Sample | None, sample: Sample, increase: float) -> Sample:
    if total is None:
        return sample
    if not increase:
        return total
    exemplars = filter(None, (total.exemplar, sample.exemplar))
    newest = max(exemplars, key=lambda each: float(each.timestamp or 0), default=None)
    return total._replace(value=total.value + increase, exemplar=newest)


class PooledMetrics(Metrics):
    """Renders this process's metrics together with those that were added to `pool`."""

    def __init__(self) -> None:
        super().__init__()
        self.pool = Pool(self.registry)
        self.registry = CollectorRegistry()
        self.registry.register(self.pool)
        self._zero_initializer = ZeroInitializer(self.registry, time.monotonic())
