import secrets
import time
from collections.abc import Sequence, Set
from typing import Any

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.conversation import Call, ModelTurn, Result, Tool
from toolrein.core.errors import BadRequest
from toolrein.dialects.base import GAP, Reply, ReplyOptions, Request
from toolrein.dialects.body import Body, expect
from toolrein.dialects.chat.calls import MAX_CHOICES, ChatContext, call_entry
from toolrein.dialects.chat.history import ChatHistory
from toolrein.dialects.chat.reply import ChatWhole
from toolrein.dialects.chat.stream import ChatStream, ChatStreamFromWhole
from toolrein.dialects.definitions import DefinitionReader, make_tool
from toolrein.dialects.fields import object_of, text_of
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
                inner = {
                    "name": extra.name,
                    "description": extra.description,
                    "parameters": Raw(extra.schema),
                }
                self._body.set(
                    member, [*kept, {"type": "function", "function": inner} if member == "tools" else inner]
                )
                extra = None
            elif not kept:
                self._body.remove(member, *_TOOL_OPTIONS[member])
            elif len(kept) < len(listed) or listed.any_edited:
                self._body.set_elements(member, kept)

    def mask(self, rewrite: Rewrite) -> None:
        self._messages.mask(_TEXTS, rewrite)
        if prediction := self._body.get("prediction"):
            self._body.set("prediction", _TEXTS.walk(prediction, rewrite))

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
        made = (
            {"tool_calls": written}
            if self._definitions["tools"]
            else {"function_call": written[0]["function"]}
        )
        message = {"role": "assistant", "content": None, **made}
        choice = {
            "index": 0,
            "delta" if self.stream else "message": message,
            "finish_reason": next(iter(made)),
        }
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
