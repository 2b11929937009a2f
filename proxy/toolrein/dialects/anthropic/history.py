"""`system` and `messages`, read into the neutral history."""

from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import Call, Message, ModelTurn, Result
from toolrein.core.errors import BadRequest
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
    """The hidden messages and the client's own, as the provider is to get them."""
    has = blocks_of(message)
    last_turn = shown.get("last_turn")
    if shown.get("thinking") and len(_without_thinking(has)) == len(has):
        # The client has let this reply's thinking go. Keeping only a part would leave a gap in the chain.
        hidden = [
            each | {"content": _without_thinking(blocks_of(each))} if each["role"] == "assistant" else each
            for each in hidden
        ]
        last_turn = last_turn and _without_thinking(last_turn)
    if last_turn is None:
        return hidden, message
    # The calls are the client's, because its results answer those.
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
