"""A reply that is one JSON object and no model's turn, such as a new cache or a compacted history."""

from collections.abc import Callable, Sequence
from typing import Any

from toolrein.core.conversation import Call, Usage
from toolrein.dialects.base import BufferedReply, Ending, Reply, ReplyOptions
from toolrein.dialects.fields import reply_object


class PlainReply(BufferedReply, Reply):
    """It holds everything back. Whoever asked for it takes `value`, and decides what the client may see."""

    can_continue = False

    def __init__(self, options: ReplyOptions, read_usage: Callable[[dict[str, Any]], Usage | None]) -> None:
        super().__init__(options)
        self.value: dict[str, Any] = {}
        self._read_usage = read_usage

    def close(self) -> bytes:
        self.value = reply_object(self._json)
        self._read_envelope(self.value)
        self.usage = self._read_usage(self.value)
        return b""

    def calls(self) -> list[list[Call]]:
        return [[]]

    def finish(self, endings: Sequence[Ending]) -> bytes:
        return self._json

    def transcript(self, answers: Sequence[tuple[Call, str]]) -> list[Any]:
        return []

    @property
    def delivered_text(self) -> str:
        return ""
