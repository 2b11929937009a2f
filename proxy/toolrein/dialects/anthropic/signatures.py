"""Signed thinking. A signature covers the system prompt, the tools and all that came before its block."""

from collections.abc import Iterable
from typing import Any

from toolrein.core.text import digest
from toolrein.dialects.anthropic.blocks import THINKING, blocks_of
from toolrein.dialects.fields import text_of


def key_of(block: dict[str, Any]) -> str | None:
    if block.get("type") not in THINKING:
        return None
    signature = text_of(block.get("signature")) or text_of(block.get("data"))
    return "thinking:" + digest(signature) if signature else None


def keys_in(messages: Iterable[dict[str, Any]]) -> list[str]:
    return [key for message in messages for block in blocks_of(message) if (key := key_of(block))]


class Signatures:
    """Which thinking of a conversation is left out, and how later requests come to know that."""

    def __init__(self, messages: list[dict[str, Any]]) -> None:
        keys = keys_in(messages)
        self.last = keys[-1] if keys else None
        self.has_restored = False
        self.drops_all = False
        self._known = set(keys)
        self._inherited: set[str] = set()

    def resume(self, state: Any) -> None:
        self._inherited = set(state["dropped"])

    def note_restored(self, messages: list[dict[str, Any]]) -> None:
        self.has_restored = True
        self._known.update(keys_in(messages))

    @property
    def any_known(self) -> bool:
        return bool(self._known)

    def is_dropped(self, block: dict[str, Any]) -> bool:
        if not (self.drops_all or self._inherited):
            return False
        key = key_of(block)
        return key in self._inherited or (self.drops_all and key in self._known)

    def saved_states(self, delivered: Iterable[dict[str, Any]]) -> dict[str, Any]:
        """Under every signature that the client got, since it may keep any of them as the last."""
        keys = [key for block in delivered if (key := key_of(block))] or ([self.last] if self.last else [])
        dropped = sorted(self._inherited | self._known if self.drops_all else self._inherited)
        return {key: {"dropped": dropped} for key in keys}
