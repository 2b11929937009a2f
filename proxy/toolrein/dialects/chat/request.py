"""A Chat request: its messages and tools, read for policy and edited for the provider."""

import secrets
import time
from collections.abc import Sequence, Set
from functools import partial
from typing import Any

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.conversation import Call, Message, ModelTurn, Result, Tool
from toolrein.core.errors import BadRequest
from toolrein.core.text import digest
from toolrein.dialects.base import GAP, HistoryReader, Reply, ReplyOptions, Request
from toolrein.dialects.body import Body, expect, optional
from toolrein.dialects.call_ids import UpstreamIds
from toolrein.dialects.chat.calls import MAX_CHOICES, ChatContext, call_entry, filled
from toolrein.dialects.chat.reply import ChatWhole
from toolrein.dialects.chat.stream import ChatStream, ChatStreamFromWhole
from toolrein.dialects.definitions import DefinitionReader, make_tool
from toolrein.dialects.fields import arguments_of, object_of, text_of
from toolrein.dialects.messages import Messages, Rewrite, TextWalker
from toolrein.dialects.sse import Event

_WEB_SEARCH = Tool("web_search", hosted=True)
# Providers reject these once the list that they steer is gone.
_TOOL_OPTIONS = {"tools": ("tool_choice", "parallel_tool_calls"), "functions": ("function_call",)}
_TEXTS = TextWalker(
    skip_keys=frozenset(
        {"role", "type", "id", "name", "tool_call_id", "extra_content", "reasoning_details", "audio"}
    ),
    skip_object=lambda part: (
        part.get("type") in ("image_url", "input_audio", "video_url", "file", "thinking")
    ),
    data_keys=frozenset({"arguments"}),
)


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
        is_plain = content is None or type(content) is str
        text, media = (content or "", b"") if is_plain else self._content(content)
        if role == "assistant":
            calls = self._read_calls(message, position)
            return ModelTurn(text or text_of(message.get("refusal")), calls, position)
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
        if "function_call" in message and (legacy := object_of(filled(message["function_call"]))):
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
    free_text = bool(filled(entry.get("custom")))
    inner = object_of(entry.get("custom" if free_text else "function"))
    arguments = arguments_of(inner.get("input" if free_text else "arguments"))
    return Call(text_of(entry.get("id")), text_of(inner.get("name")), arguments, free_text)


def _with_ids(ids: UpstreamIds, message: dict[str, Any]) -> dict[str, Any]:
    if answered := text_of(message.get("tool_call_id")):
        changed = {**message, "tool_call_id": ids.of_result(answered)}
    elif message.get("role") == "assistant" and (entries := message.get("tool_calls")):
        calls = [
            {**entry, "id": ids.of_call(call.id, call.name)} if (call := _read_call(entry)).id else entry
            for entry in entries
        ]
        changed = {**message, "tool_calls": calls}
    else:
        return message
    return message if changed == message else changed


def _read_tool(value: dict[str, Any]) -> Tool:
    if value.get("type") == "custom":
        inner = expect(value.get("custom"), dict, "tools[].custom")
        return make_tool(inner.get("name"), [value, inner], free_text=True)
    if value.get("type") in ("function", None) or "function" in value:
        inner = expect(value.get("function"), dict, "tools[].function")
        return make_tool(inner.get("name"), [value, inner], inner.get("parameters"))
    return make_tool(value["type"], [value], hosted=True)


def _read_function(value: dict[str, Any]) -> Tool:
    return make_tool(value.get("name"), [value], value.get("parameters"))


_READERS = {
    "tools": DefinitionReader("tools", _read_tool),
    "functions": DefinitionReader("functions", _read_function),
}


def _chosen_name(choice: object) -> str:
    choice = object_of(choice)
    inner = object_of(choice.get("function") or choice.get("custom")) or choice
    return text_of(inner.get("name")) or text_of(choice.get("type"))


class ChatRequest(Request):
    dialect = "chat"
    _reader: ChatHistory

    def __init__(self, data: bytes) -> None:
        body = self._body = Body(data, unparsed=tuple(_READERS))
        self.model = body.optional("model", str) or ""
        self.stream = body.optional("stream", bool) or False
        self.choices = body.count("n", MAX_CHOICES) or 1
        self.max_output = body.count("max_completion_tokens") or body.count("max_tokens")
        self._messages = Messages(body, "messages", expect(body.get("messages"), list, "messages"))
        self._reader = ChatHistory(self._messages.values)
        self.history = self._reader.history
        self._stream_options = body.optional("stream_options", dict)
        self._added_usage = False

        self._definitions = {member: reader.read(body.raw(member)) for member, reader in _READERS.items()}
        self.tools = self._definitions["tools"].tools + self._definitions["functions"].tools
        if body.get("web_search_options") is not None:
            self.tools.append(_WEB_SEARCH)
        if any(listed.any_edited for listed in self._definitions.values()):
            self._write_tools(frozenset(), None)
        self._read_choice()

    def _read_choice(self) -> None:
        choice = self._body.get("tool_choice") or self._body.get("function_call")
        if choice == "none":
            self.callable = frozenset()
        elif choice == "required":
            self.forced = [tool.name for tool in self.tools]
        elif isinstance(choice, dict) and choice.get("type") == "allowed_tools":
            allowed = expect(choice.get("allowed_tools"), dict, "tool_choice.allowed_tools")
            listed = expect(allowed.get("tools"), list, "tool_choice.allowed_tools.tools")
            names = [_chosen_name(entry) for entry in listed]
            self.callable = frozenset(names)
            self.forced = names if allowed.get("mode") == "required" else ()
        elif isinstance(choice, dict):
            self.forced = [_chosen_name(choice)]
            self.callable = frozenset(self.forced)
        elif choice is not None and not isinstance(choice, str):
            raise BadRequest("`tool_choice` must be a string or an object.")

    def hide(self, names: Set[str], extra: Tool | None = None) -> None:
        body = self._body
        body.reset("web_search_options", *_TOOL_OPTIONS, *_TOOL_OPTIONS["tools"], *_TOOL_OPTIONS["functions"])
        if _WEB_SEARCH.name in names:
            body.remove("web_search_options")
        choice = object_of(body.get("tool_choice"))
        if choice.get("type") == "allowed_tools":
            allowed = choice["allowed_tools"]
            left = [entry for entry in allowed["tools"] if _chosen_name(entry) not in names]
            body.set(
                "tool_choice", {**choice, "allowed_tools": {**allowed, "tools": left}} if left else "none"
            )
        self._write_tools(names, extra)

    def _write_tools(self, hidden: Set[str], extra: Tool | None) -> None:
        for member, listed in self._definitions.items():
            if not listed:
                continue
            kept: list[Any] = listed.without(hidden)
            if extra:
                schema = Raw(extra.schema)
                inner = {"name": extra.name, "description": extra.description, "parameters": schema}
                added = {"type": "function", "function": inner} if member == "tools" else inner
                self._body.set(member, [*kept, added])
                extra = None
            elif not kept:
                self._body.remove(member, *_TOOL_OPTIONS[member])
            elif len(kept) < len(listed) or listed.any_edited:
                self._body.set_elements(member, kept)

    def mask(self, rewrite: Rewrite) -> None:
        self._messages.mask(_TEXTS, rewrite)
        if prediction := self._body.get("prediction"):
            self._body.set("prediction", _TEXTS.walk(prediction, rewrite))

    def use_ids(self, ids: UpstreamIds) -> None:
        self._messages.transform(partial(_with_ids, ids))

    def ask_for_usage(self) -> None:
        options = self._stream_options or {}
        if self.stream and not options.get("include_usage"):
            self._body.set("stream_options", {**options, "include_usage": True})
            self._added_usage = True

    def withdraw(self, complaint: bytes) -> bool:
        if not (self._added_usage and (b"stream_options" in complaint or b"include_usage" in complaint)):
            return False
        self._added_usage = False
        self._body.reset("stream_options")
        return True

    def rewrite(self, result: Result, text: str) -> None:
        message = self._messages.values[result.native]
        content = message.get("content")
        media = [part for part in content if "text" not in object_of(part)] if result.media else []
        self._messages.replace(
            result.native, {**message, "content": [{"type": "text", "text": text}, *media] if media else text}
        )

    def restore(self, turn: ModelTurn, messages: list[Any], shown: Any) -> None:
        self._messages.insert(turn.native, messages)
        message = self._messages.values[turn.native]
        content = text_of(message.get("content"))
        if shown and content.startswith(shown):
            rest = content.removeprefix(shown).removeprefix(GAP)
            if rest or turn.calls:
                self._messages.replace(turn.native, {**message, "content": rest or None})

    def notice(self, text: str) -> list[Any]:
        return [{"role": "user", "content": text}]  # many chat templates reject a later system message

    def own_reply(self, calls: Sequence[Call]) -> bytes:
        written = [{"index": index, **call_entry(call)} for index, call in enumerate(calls)]
        key = "tool_calls" if self._definitions["tools"] else "function_call"
        made = written if key == "tool_calls" else written[0]["function"]
        message = {"role": "assistant", "content": None, key: made}
        choice = {"index": 0, "delta" if self.stream else "message": message, "finish_reason": key}
        reply = {
            "id": "chatcmpl-" + secrets.token_hex(12),
            "object": "chat.completion.chunk" if self.stream else "chat.completion",
            "created": int(time.time()),
            "model": self.model,
            "choices": [choice],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        }
        return Event(jsonio.dumps(reply)).encode() if self.stream else jsonio.dumps(reply)

    def reply(self, streamed: bool, options: ReplyOptions) -> Reply:
        context = ChatContext(
            tools=[] if self.callable == frozenset() else self.tools,
            structured=object_of(self._body.get("response_format")).get("type") not in (None, "text"),
            usage_is_ours=self._added_usage,
            legacy_id=self._reader.legacy_id,
            legacy=not self._definitions["tools"],
            options=options,
        )
        if streamed:
            return ChatStream(context)
        return ChatStreamFromWhole(context) if self.stream else ChatWhole(context)
