"""Bounded caches. Their keys come from clients, so each has a budget in bytes. Any thread may use them."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
S = TypeVar("S", bound=str | bytes)
V = TypeVar("V")

_ENTRY_OVERHEAD = 256


class Cache(Generic[K, V]):
    """Drops what was used longest ago."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._used = 0
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._changing = threading.Lock()

    def get(self, key: K) -> V | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        try:  # noqa: SIM105 (suppress() would double the cost of a hit)
            self._entries.move_to_end(key)
        except KeyError:
            pass
        return entry[0]

    def put(self, key: K, value: V, size: int) -> V:
        if size <= self._budget // 4:
            with self._changing:
                if key not in self._entries:
                    self._entries[key] = value, size + _ENTRY_OVERHEAD
                    self._used += size + _ENTRY_OVERHEAD
                while self._used > self._budget:
                    self._used -= self._entries.popitem(last=False)[1][1]
        return value

    def pop(self, key: K) -> V | None:
        with self._changing:
            entry = self._entries.pop(key, None)
            self._used -= entry[1] if entry else 0
        return entry[0] if entry else None


class SizedCache(Generic[S, V]):
    """Remembers a function of some bytes or text, within a budget for their total length."""

    def __init__(self, compute: Callable[[S], V], budget: int, growth: int = 1) -> None:
        """An entry takes `growth` times the length of its key."""
        self._compute = compute
        self._growth = growth
        self._cache: Cache[S, V] = Cache(budget)

    def __call__(self, key: S) -> V:
        value = self._cache.get(key)
        return self._cache.put(key, self._compute(key), len(key) * self._growth) if value is None else value


class lazy(Generic[V]):
    """A cached property. In Python 3.11 the standard one has all instances wait for one lock."""

    def __init__(self, compute: Callable[[Any], V]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type) -> V:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


def once(compute: Callable[[], V]) -> Callable[[], V]:
    """`functools.cache` for a function with no arguments, without its microseconds of set-up."""
    known: list[V] = []

    def get() -> V:
        if not known:
            known.append(compute())
        return known[0]

    return get
