"""The text filter, applied to a reply's messages."""

from collections.abc import Callable
from dataclasses import dataclass, field

from toolrein.dialects.base import GAP, TextFilter
from toolrein.dialects.fields import text_of
from toolrein.dialects.responses.calls import Slot
from toolrein.dialects.responses.items import Item, parts_of, type_of


@dataclass(slots=True)
class _TextState:
    filter: TextFilter | None
    written: list[str] = field(default_factory=list)
    read: int = 0
    closed: bool = False


class TextRewriter:
    """Filters a reply's text. A stream repeats each text several times, and every copy must agree."""

    def __init__(self, make_filter: Callable[[], TextFilter] | None, after_text: bool) -> None:
        self.is_active = make_filter is not None or after_text
        self._make_filter = make_filter
        self._gap = GAP if after_text else ""
        self._states: dict[tuple[Slot, int], _TextState] = {}

    def _state(self, slot: Slot, index: int) -> _TextState:
        if (slot, index) not in self._states:
            self._states[slot, index] = _TextState(self._make_filter() if self._make_filter else None)
        return self._states[slot, index]

    def _write(self, state: _TextState, text: str) -> str:
        if text:
            text, self._gap = self._gap + text, ""
            state.written.append(text)
        return text

    def feed(self, slot: Slot, index: int, text: str) -> str:
        state = self._state(slot, index)
        state.read += len(text)
        return self._write(state, state.filter.feed(text) if state.filter else text)

    def close(self, slot: Slot, index: int, whole: str) -> str:
        """End a text part, given the upstream's `whole` text, and return what the client has yet to get of it."""
        state = self._state(slot, index)
        if state.closed:
            return ""
        state.closed = True
        rest = self.feed(slot, index, whole[state.read :])
        return rest + self._write(state, state.filter.flush() if state.filter else "")

    def rewritten(self, slot: Slot, index: int, holder: Item) -> Item:
        """A copy of a part or an event, with the text that the client has had so far."""
        changed = {**holder, "text": "".join(self._state(slot, index).written)}
        return changed | {"logprobs": []} if holder.get("logprobs") else changed

    def finished(self, slot: Slot, item: Item) -> Item:
        if not self.is_active or type_of(item) != "message" or not parts_of(item):
            return item
        parts = parts_of(item)
        for index, part in enumerate(parts):
            if part.get("type") == "output_text":
                self.close(slot, index, text_of(part.get("text")))
                parts[index] = self.rewritten(slot, index, part)
        return {**item, "content": parts}
