"""The ids that toolrein made for calls, rewritten in the form that a model demands.

Kimi reads `functions.NAME:NUMBER` in its prompt, and stops making proper calls after an id of any other form.
Mistral rejects an id that is not nine letters or digits.
"""

import re
from collections.abc import Mapping
from itertools import count
from typing import Literal, Protocol, runtime_checkable

from toolrein.core.text import digest

_Form = Literal["kimi", "mistral"]
_IDS: dict[_Form, re.Pattern[str]] = {
    "kimi": re.compile(r"(?:functions\.)?[^\s:]+:[0-9]+"),
    "mistral": re.compile(r"[a-zA-Z0-9]{9}"),
}
_MAKERS: dict[_Form, re.Pattern[str]] = {
    "kimi": re.compile(r"kimi|moonshot", re.IGNORECASE),
    "mistral": re.compile(r"(?:mi[sx]|codes|devs|magis|minis|pix|vox)tral", re.IGNORECASE),
}


def _form_of(call_id: str) -> _Form | None:
    return next((form for form, pattern in _IDS.items() if pattern.fullmatch(call_id)), None)


class UpstreamIds:
    """Gives each call of one request its id for the upstream. Ask in the conversation's order.

    An answer depends only on the calls before it, so it is the same on every turn.
    """

    def __init__(self, ours: Mapping[str, str], destination: str) -> None:
        """`ours` has, for each id of our making, the one it replaced or "". `destination` names model and host."""
        self._ours = ours
        self._demanded = next((form for form, name in _MAKERS.items() if name.search(destination)), None)
        self._last_seen: _Form | None = None  # tells the form where a model goes by another name
        self._given: dict[str, str] = {}
        self._taken: set[str] = set()

    def of_call(self, call_id: str, name: str) -> str:
        if call_id not in self._given:
            self._given[call_id] = self._choose(call_id, name)
            self._taken.add(self._given[call_id])
        return self._given[call_id]

    def of_result(self, call_id: str) -> str:
        return self._given.get(call_id, call_id)

    def _choose(self, call_id: str, name: str) -> str:
        original = self._ours.get(call_id, call_id)
        if original:
            self._last_seen = _form_of(original)
        form = self._demanded or self._last_seen
        if form is None or (call_id not in self._ours and call_id not in self._taken):
            return call_id
        if _form_of(original) == form and original not in self._taken:
            return original
        if form == "mistral":
            return digest(call_id)[:9]
        numbered = (f"functions.{name}:{number}" for number in count(len(self._taken)))
        return next(each for each in numbered if each not in self._taken)


@runtime_checkable
class TakesUpstreamIds(Protocol):
    """A request in a dialect in which such models are served."""

    def use_ids(self, ids: UpstreamIds) -> None: ...
