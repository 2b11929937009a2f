"""A tool's recorded calls as `learn` needs them: a few totals, and the values of each argument."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from toolrein.core import jsonio
from toolrein.core.risk import Risk
from toolrein.policy.paths import ABSENT, WRONG_SHAPE, steps, values_at
from toolrein.relevance.words import spaced
from toolrein.workbench.recorded import is_redacted
from toolrein.workbench.sources.traffic import RecordedCall
from toolrein.workbench.spool import Spool

DEEPEST_PATH = 4
KEY = re.compile(r"[\w-]{1,64}")
COMMAND_FIELDS = frozenset({"command", "commands", "cmd", "argv", "script"})
_MOST_PATHS = 500  # of one tool; more means that its keys are data
_MOST_COUNTED = 256
_LONGEST_COUNTED = 1000


class Values:
    """What a tool's calls had at one path. Iterating gives each value once, or more often if they are many or long."""

    def __init__(self) -> None:
        self.calls = 0  # that had any
        self.count = 0  # with repeats
        self.has_wrong_shape = False  # the path broke off in some call
        self.has_redacted = False
        self._counts: Counter[str] = Counter()  # by the value's JSON
        self._counted: list[Any] = []
        self._others: Spool[Any] = Spool()

    def add(self, found: list[Any]) -> None:
        """Take what `values_at` gives for one call."""
        values = [value for value in found if value is not ABSENT]
        self.calls += bool(values)
        self.count += len(values)
        for value in values:
            if value is WRONG_SHAPE:
                self.has_wrong_shape = True
            elif (text := jsonio.dump_text(value)) in self._counts:
                self._counts[text] += 1
            else:
                self.has_redacted = self.has_redacted or is_redacted(text)
                if len(self._counted) < _MOST_COUNTED and len(text) <= _LONGEST_COUNTED:
                    self._counts[text] = 1
                    self._counted.append(value)
                else:
                    self._others.append(value)

    def with_counts(self) -> Iterator[tuple[Any, int]]:
        yield from zip(self._counted, self._counts.values(), strict=True)
        yield from ((value, 1) for value in self._others)

    def __iter__(self) -> Iterator[Any]:
        yield from self._counted
        yield from self._others

    def __len__(self) -> int:
        return len(self._counted) + len(self._others)


class ToolCalls:
    """Each call adds 8 bytes to memory, for its time. Its arguments go to a temporary file."""

    def __init__(self) -> None:
        self.names: set[str] = set()  # in each letter case that was used
        self.callers: set[tuple[str, str | None]] = set()
        self.risk = Risk.LOW  # the highest that was recorded
        self.approved = 0
        self.any_hosted = self.any_repeats_failure = False
        self.keys: set[str] = set()
        self.paths: dict[str, None] = {}  # to the values that could have a guard, in order of appearance
        self._times = array("d")
        self._by_key: defaultdict[str, Spool[dict[str, Any]]] = defaultdict(Spool)
        self._values: dict[str, Values] = {}

    def add(self, call: RecordedCall) -> None:
        self.names.add(call.tool)
        self.callers.add((call.agent, call.task))
        self.risk = max(self.risk, call.recorded_risk or Risk.LOW)
        self.approved += call.was_approved
        self.any_hosted |= call.hosted
        self.any_repeats_failure |= call.repeats_failure
        self._times.append(call.time)
        if len(self.keys) < _MOST_PATHS:
            self.keys.update(call.arguments)
        for path in _paths_in(call.arguments):
            if len(self.paths) < _MOST_PATHS:
                self.paths[path] = None
        by_key: dict[str, dict[str, Any]] = {}
        for key, value in call.arguments.items():
            by_key.setdefault(key.casefold(), {})[key] = value
        for key, part in by_key.items():
            if key in self._by_key or len(self._by_key) < _MOST_PATHS:
                self._by_key[key].append(part)

    def at(self, path: str) -> Values:
        """Call this once all calls are added."""
        if path not in self._values:
            values = self._values[path] = Values()
            key = "".join(steps(path)[:1]).casefold()
            for part in self._by_key.get(key, ()):
                values.add(values_at(part, path))
            # Calls may have had this key after there was no more room for it, so no guard is safe.
            values.has_wrong_shape |= key not in self._by_key and len(self._by_key) >= _MOST_PATHS
        return self._values[path]

    def replies(self) -> int:
        return len(np.unique(self._times))

    def busiest_minute(self) -> int:
        times = np.sort(self._times)
        return int((np.arange(1, len(times) + 1) - times.searchsorted(times - 60)).max())

    def __len__(self) -> int:
        return len(self._times)


@lru_cache(maxsize=4096)
def last_word(path: str) -> str:
    return "".join(re.findall(r"[^\W_]+", spaced(path).casefold())[-1:])


def _paths_in(value: Any, path: str = "", depth: int = 0) -> Iterator[str]:
    if depth > DEEPEST_PATH:
        return
    if isinstance(value, dict):
        for key, child in value.items():
            if KEY.fullmatch(key):
                yield from _paths_in(child, f"{path}.{key}" if path else key, depth + 1)
    elif isinstance(value, list) and last_word(path) not in COMMAND_FIELDS:  # an argv is judged whole
        for child in value:
            yield from _paths_in(child, f"{path}[]", depth + 1)
    else:
        yield path
