"""`system` and `messages`, read into the neutral history."""

from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import Call, History, Message, ModelTurn, Result
from toolrein.core.errors import BadRequest
from toolrein.dialects.anthropic.blocks import call_name, text_block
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


class HistoryReader:
    def __init__(self, system: object, messages: list[Any]) -> None:
        self.history: History = []
        self.attachments: list[bytes] = []
        self._calls: dict[str, Call] = {}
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
