"""Cuts large invalid arguments down to their opening part, which is enough to describe their first problems.

The validator builds every error before it gives the first, at some 40 µs for each item and branch of a union.
"""

from collections.abc import Callable
from itertools import islice
from typing import Any

STEP = 256  # values; arguments with no more than this are never cut
_SHORTEST = 16  # an array or object of up to this length is kept whole, since it may be a tuple or a record


def invalid_excerpt(
    arguments: dict[str, Any], is_valid: Callable[[dict[str, Any]], bool], fields: set[str], fewest: int
) -> dict[str, Any]:
    """The arguments as far as about `STEP` values past their first error.

    So that cutting makes no errors of its own, `fields` are kept, and `fewest` items of each array or object.
    What is returned is always invalid.
    """

    def opening(values: int) -> tuple[dict[str, Any], bool]:
        cutter = _Cutter(values, fields, max(fewest, _SHORTEST))
        return cutter.copy(arguments), cutter.has_cut

    valid, size = 0, STEP
    while (cut := opening(size))[1] and is_valid(cut[0]):
        valid, size = size, size * 4
    while size - valid > STEP:
        middle = (valid + size) // 2
        valid, size = (middle, size) if is_valid(opening(middle)[0]) else (valid, middle)
    excerpt, _ = opening(size + STEP)
    return arguments if is_valid(excerpt) else excerpt  # under `not`, say, a longer part can be valid again


class _Cutter:
    def __init__(self, values: int, fields: set[str], fewest: int) -> None:
        self._left, self._fields, self._fewest = values, fields, fewest
        self.has_cut = False

    def copy(self, value: Any) -> Any:
        self._left -= 1
        if isinstance(value, list):
            items = [self.copy(item) for item in islice(value, self._fewest)]
            for item in islice(value, self._fewest, None):
                if self._left <= 0:
                    self.has_cut = True
                    break
                items.append(self.copy(item))
            return items
        if isinstance(value, dict):
            members: dict[str, Any] = {}
            for key, child in value.items():
                if self._left > 0 or len(members) < self._fewest or key in self._fields:
                    members[key] = self.copy(child)
                else:
                    self.has_cut = True
            return members
        return value
