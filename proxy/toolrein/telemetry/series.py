"""The life of a time series: bounds on their number and their labels, and a start at zero."""

import math
from collections.abc import Iterator
from typing import Generic, TypeVar

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.metrics import MetricWrapperBase

from toolrein.core.text import printable

M = TypeVar("M", bound=MetricWrapperBase)

OTHER = "(other)"
MAX_LENGTH = 128
_MAX_SCRAPERS = 64
_STARTUP_SECONDS = 120  # a scraper that first comes later than this is shown true values at once
MAX_SERIES = 2000  # of one metric, since labels multiply
# Labels that are not listed take only fixed values, so they need no bound.
MAX_VALUES = {
    "tool": 500,
    "model": 100,
    "agent": 200,
    "task": 100,
    "provider": 50,
    "rule": 500,
    "limit": 200,
    "kind": 100,
    "code": 100,
}


class LabelValues:
    """The values that each label has had. All metrics share it, so a name is `OTHER` in all or in none."""

    def __init__(self) -> None:
        self._seen: dict[str, set[str]] = {label: set() for label in MAX_VALUES}

    def admit(self, label: str, value: str) -> str:
        value = printable(value, MAX_LENGTH)
        seen = self._seen.get(label)
        if seen is None or not value or value in seen:
            return value
        if len(seen) >= MAX_VALUES[label]:
            return OTHER
        seen.add(value)
        return value


class Series(Generic[M]):
    """A metric with a bounded number of series. Call it with label values to get one of them."""

    def __init__(self, metric: M, labels: list[str], values: LabelValues) -> None:
        self.metric = metric
        self._labels = labels
        self._values = values
        self._known: dict[tuple[str, ...], M] = {}

    def __call__(self, *values: str) -> M:
        return self._known.get(values) or self._admit(values)

    def clear(self) -> None:
        self._known.clear()
        self.metric.clear()

    def _admit(self, values: tuple[str, ...]) -> M:
        key = tuple(map(self._values.admit, self._labels, values))
        if key not in self._known and len(self._known) >= MAX_SERIES:
            key = tuple(OTHER if n in MAX_VALUES else v for n, v in zip(self._labels, key, strict=True))
        if key not in self._known:
            self._known[key] = self.metric.labels(*key)
        return self._known[key]


class ZeroInitializer:
    """Shows each scraper a new series at 0 once, since `rate()` sees no increase in one that starts at 1."""

    def __init__(self, registry: CollectorRegistry, now: float) -> None:
        self._registry = registry
        self._started = now
        self._first_seen: dict[tuple[str, ...], float] = {}
        self._last_scrape: dict[str, float] = {}

    def collect_for(self, scraper: str, now: float) -> Iterator[Metric]:
        unseen_after = self._last_scrape.pop(
            scraper, -math.inf if now - self._started < _STARTUP_SECONDS else now
        )
        self._last_scrape[scraper] = now
        if len(self._last_scrape) > _MAX_SCRAPERS:
            del self._last_scrape[next(iter(self._last_scrape))]
        for metric in self._registry.collect():
            if metric.type in ("counter", "histogram"):
                metric.samples = [
                    sample._replace(value=0, exemplar=None)
                    if self._first_seen.setdefault((sample.name, *sample.labels.values()), now) > unseen_after
                    else sample
                    for sample in metric.samples
                ]
            yield metric
