"""Our changes to a reply's text. A stream repeats each text several times, and every copy must agree."""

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
    def __init__(self, make_filter: Callable[[], TextFilter] | None, after_text: bool) -> None:
        self.is_active = make_filter is not None or after_text
        self._make_filter = make_filter
        self._gap = GAP if after_text else ""
        self._blocks: dict[tuple[Slot, int], _TextState] = {}

    def _block(self, slot: Slot, index: int) -> _TextState:
        if (slot, index) not in self._blocks:
            self._blocks[slot, index] = _TextState(self._make_filter() if self._make_filter else None)
        return self._blocks[slot, index]

    def _write(self, block: _TextState, text: str) -> str:
        if text:
            text, self._gap = self._gap + text, ""
            block.written.append(text)
        return text

    def feed(self, slot: Slot, index: int, text: str) -> str:
        block = self._block(slot, index)
        block.read += len(text)
        return self._write(block, block.filter.feed(text) if block.filter else text)

    def close(self, slot: Slot, index: int, whole: str) -> str:
        """What is left to say of a block, given all its text as the upstream has it."""
        block = self._block(slot, index)
        if block.closed:
            return ""
        block.closed = True
        rest = self.feed(slot, index, whole[block.read :])
        return rest + self._write(block, block.filter.flush() if block.filter else "")

    def rewritten(self, slot: Slot, index: int, holder: Item) -> Item:
        """A part or an event, with the block's text so far."""
        changed = {**holder, "text": "".join(self._block(slot, index).written)}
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
