"""How long a failing upstream rests."""

import time
from collections.abc import Callable, Sequence

REST_SECONDS = 15
_LONGEST_REST_SECONDS = 300  # whatever a Retry-After asks for
_MOST_RESTS = 4096

RestKey = tuple[str, str, str, int | None]  # its name and URL, the model, and any client's key


class Rests:
    """The upstreams that failed lately, as this process saw it. They are tried after the others."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._until: dict[RestKey, float] = {}

    def are_over(self, keys: Sequence[RestKey]) -> bool:
        """True if none of these is resting."""
        return all(self._until.get(key, 0) <= self._now() for key in keys)

    def begin(self, key: RestKey, seconds: float = 0) -> None:
        self._until.pop(key, None)
        self._until[key] = self._now() + min(max(REST_SECONDS, seconds), _LONGEST_REST_SECONDS)
        if len(self._until) > _MOST_RESTS:
            del self._until[next(iter(self._until))]

    def probe(self, keys: Sequence[RestKey]) -> None:
        """One request tries an upstream whose rest is over. The others stay away until it is answered."""
        for key in keys:
            if key in self._until and self.are_over([key]):
                self.begin(key)

    def clear(self, keys: Sequence[RestKey]) -> None:
        for key in keys:
            self._until.pop(key, None)
