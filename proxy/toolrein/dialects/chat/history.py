"""`messages`, read into the neutral history."""

from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import Call, Message, ModelTurn, Result
from toolrein.core.text import digest
from toolrein.dialects.base import HistoryReader
from toolrein.dialects.body import expect, optional
from toolrein.dialects.fields import arguments_of, object_of, text_of


class ChatHistory(HistoryReader):
    def __init__(self, messages: list[Any]) -> None:
        super().__init__()
        self._last_legacy_id = ""
        self._last_prompt = ""
        for position, message in enumerate(messages):
            if type(message) is not dict or type(role := message.get("role")) is not str:
                where = f"messages[{position}]"
                role = expect(expect(message, dict, where).get("role"), str, f"{where}.role")
            self.history.append(self._read(message, role, position))

    def legacy_id(self, name: str, arguments: str) -> str:
        """An id for a deprecated `function_call`, which has none, derived from what the next request will repeat."""
        return "fn_" + digest(self._last_legacy_id, self._last_prompt, name, arguments)

    def _read(self, message: dict[str, Any], role: str, position: int) -> Message | ModelTurn | Result:
        content = message.get("content")
        text, media = (
            (content or "", b"") if content is None or type(content) is str else self._content(content)
        )
        if role == "assistant":
            return ModelTurn(
                text or text_of(message.get("refusal")), self._read_calls(message, position), position
            )
        if role in ("tool", "function"):
            call_id = text_of(message.get("tool_call_id")) if role == "tool" else self._last_legacy_id
            return Result(self._calls.get(call_id), call_id, text, False, media, position)
        self._last_prompt = text
        return Message("user" if role == "user" else "system", text)

    def _read_calls(self, message: dict[str, Any], position: int) -> list[Call]:
        entries = message.get("tool_calls")
        if type(entries) is not list:
            entries = optional(entries, list, f"messages[{position}].tool_calls") or []
        calls = []
        for entry in entries:
            if type(entry) is not dict:
                expect(entry, dict, f"messages[{position}].tool_calls[]")
            calls.append(call := _read_call(entry))
            self._calls[call.id] = call
        if "function_call" in message and (legacy := object_of(message["function_call"])):
            name, arguments = text_of(legacy.get("name")), arguments_of(legacy.get("arguments"))
            self._last_legacy_id = self.legacy_id(name, arguments)
            calls.append(call := Call(self._last_legacy_id, name, arguments))
            self._calls[call.id] = call
        return calls

    def _content(self, content: object) -> tuple[str, bytes]:
        """Its text, and its other parts."""
        if not isinstance(content, list):
            return arguments_of(content), b""
        texts, media = [], []
        for part in content:
            text = part.get("text", part.get("refusal")) if isinstance(part, dict) else part
            if isinstance(text, str):
                texts.append(text)
            else:
                media.append(jsonio.dumps(part))
        self.attachments += media
        return "\n".join(texts), b"".join(media)


def _read_call(entry: dict[str, Any]) -> Call:
    free_text = bool(entry.get("custom"))
    inner = object_of(entry.get("custom" if free_text else "function"))
    arguments = arguments_of(inner.get("input" if free_text else "arguments"))
    return Call(text_of(entry.get("id")), text_of(inner.get("name")), arguments, free_text)
