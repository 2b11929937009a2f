"""`system` and `messages`: read into the neutral history, and edited without breaking signed thinking."""

from collections.abc import Iterable
from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import Call, Message, ModelTurn, Result
from toolrein.core.errors import BadRequest
from toolrein.core.text import digest
from toolrein.dialects.anthropic.blocks import THINKING, blocks_of, call_name, text_block
from toolrein.dialects.base import HistoryReader
from toolrein.dialects.body import expect
from toolrein.dialects.fields import arguments_of, object_of, text_of


def checked_blocks(content: object, where: str) -> list[dict[str, Any]]:
    if isinstance(content, str):
        return [text_block(content)]
    if content is None:
        return []
    if not isinstance(content, list) or any(type(block) is not dict for block in content):
        raise BadRequest(f"`{where}` must be a string or an array of objects.")
    return content


class AnthropicHistory(HistoryReader):
    def __init__(self, system: object, messages: list[Any]) -> None:
        super().__init__()
        self.system = self._text(checked_blocks(system, "system"))
        if self.system:
            self.history.append(Message("system", self.system))
        for position, message in enumerate(messages):
            self._read(expect(message, dict, f"messages[{position}]"), position)

    def _read(self, message: dict[str, Any], position: int) -> None:
        role = expect(message.get("role"), str, f"messages[{position}].role")
        blocks = checked_blocks(message.get("content"), f"messages[{position}].content")
        text = self._text(blocks)
        if role == "assistant":
            calls = [
                Call(text_of(block.get("id")), call_name(block), arguments_of(block.get("input")))
                for block in blocks
                if block.get("type") == "tool_use"
            ]
            self._calls.update((call.id, call) for call in calls)
            self.history.append(ModelTurn(text, calls, position))
            return
        results = [
            self._result(block, position, index)
            for index, block in enumerate(blocks)
            if block.get("type") == "tool_result"
        ]
        self.history += results
        if text or not results:
            self.history.append(Message("user" if role == "user" else "system", text, bool(results)))

    def _result(self, block: dict[str, Any], position: int, index: int) -> Result:
        parts = checked_blocks(block.get("content"), f"messages[{position}].content[{index}].content")
        call_id = text_of(block.get("tool_use_id"))
        failed = block.get("is_error") is True or block.get("status") == "failed"
        media = b"".join(jsonio.dumps(part) for part in parts if part.get("type") != "text")
        return Result(self._calls.get(call_id), call_id, self._text(parts), failed, media, (position, index))

    def _text(self, blocks: list[dict[str, Any]]) -> str:
        texts = []
        for block in blocks:
            if block.get("type") == "text":
                texts.append(text_of(block.get("text")))
            elif object_of(block.get("source")).get("type") in ("base64", "url", "file"):
                self.attachments.append(jsonio.dumps(block))
        return "\n".join(texts)


def _without_thinking(blocks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [block for block in blocks if block.get("type") not in THINKING]


def split_hidden_turns(
    message: dict[str, Any], hidden: list[dict[str, Any]], shown: dict[str, Any]
) -> tuple[list[dict[str, Any]], dict[str, Any] | None]:
    """Return the hidden turns and the client's `message`, without the overlap between them.

    After a re-ask, the client has one message where the model had several turns. Clients merge, reorder and
    drop blocks, so the last turn is rebuilt from `shown`, our own record of it.
    """
    has = blocks_of(message)
    last_turn = shown.get("last_turn")
    if shown.get("thinking") and len(_without_thinking(has)) == len(has):
        # The client dropped this reply's thinking. The rest must go too, as each signature covers what precedes it.
        hidden = [
            each | {"content": _without_thinking(blocks_of(each))} if each["role"] == "assistant" else each
            for each in hidden
        ]
        last_turn = last_turn and _without_thinking(last_turn)
    if last_turn is None:
        return hidden, message
    # Use the client's copy of each call, because its results refer to those.
    calls = {text_of(block.get("id")): block for block in has if block.get("type") == "tool_use"}
    blocks = [
        kept
        for block in last_turn
        if (kept := calls.pop(block["id"], None) if block.get("type") == "tool_use" else block)
    ]
    blocks += calls.values()
    breakpoints = [block["cache_control"] for block in has if block.get("cache_control")]
    if breakpoints and blocks and blocks[-1].get("type") not in THINKING:
        blocks[-1] = blocks[-1] | {"cache_control": breakpoints[-1]}
    return hidden, message | {"content": blocks} if blocks else None


def _signature_key(block: dict[str, Any]) -> str | None:
    if block.get("type") not in THINKING:
        return None
    signature = text_of(block.get("signature")) or text_of(block.get("data"))
    return "thinking:" + digest(signature) if signature else None


def _signature_keys(messages: Iterable[dict[str, Any]]) -> list[str]:
    return [key for message in messages for block in blocks_of(message) if (key := _signature_key(block))]


class Signatures:
    """Tracks which thinking blocks are left out of a conversation, so that later requests leave them out too.

    A signature covers the system prompt, the tools and all that came before its block, so edits can void it.
    """

    def __init__(self, messages: list[dict[str, Any]]) -> None:
        keys = _signature_keys(messages)
        self.last = keys[-1] if keys else None
        self.has_restored = False
        self.drops_all = False
        self._known = set(keys)
        self._inherited: set[str] = set()

    def resume(self, state: Any) -> None:
        self._inherited = set(state["dropped"])

    def note_restored(self, messages: list[dict[str, Any]]) -> None:
        self.has_restored = True
        self._known.update(_signature_keys(messages))

    @property
    def any_known(self) -> bool:
        return bool(self._known)

    def is_dropped(self, block: dict[str, Any]) -> bool:
        if not (self.drops_all or self._inherited):
            return False
        key = _signature_key(block)
        return key in self._inherited or (self.drops_all and key in self._known)

    def saved_states(self, delivered: Iterable[dict[str, Any]]) -> dict[str, Any]:
        """The dropped blocks, under every signature that the client got, since it may keep any as its last."""
        keys = [key for block in delivered if (key := _signature_key(block))] or (
            [self.last] if self.last else []
        )
        dropped = sorted(self._inherited | self._known if self.drops_all else self._inherited)
        return {key: {"dropped": dropped} for key in keys}
