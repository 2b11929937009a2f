"""A Messages request: read for policy, and edited for the provider without breaking signed thinking."""

import secrets
from collections.abc import Sequence, Set
from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import Call, Message, ModelTurn, Result, Tool
from toolrein.core.errors import BadRequest
from toolrein.dialects.anthropic.blocks import (
    THINKING,
    Signatures,
    blocks_of,
    call_block,
    call_name,
    text_block,
)
from toolrein.dialects.anthropic.events import message_events
from toolrein.dialects.anthropic.reply import AnthropicContext, AnthropicWhole
from toolrein.dialects.anthropic.stream import AnthropicStream, AnthropicStreamFromWhole
from toolrein.dialects.anthropic.tools import AnthropicCatalog
from toolrein.dialects.base import HistoryReader, Reply, ReplyOptions, Request
from toolrein.dialects.body import Body, expect
from toolrein.dialects.fields import arguments_of, object_of, text_of
from toolrein.dialects.messages import Messages, Rewrite, TextWalker

_NO_CONTENT = "(no reply)"  # an empty message is a 400
_CLAUDE_CODE = ("x-anthropic-billing-header", "You are Claude Code")  # how its system prompt begins
_STRUCTURE = "role type id name tool_use_id tool_name toolset_name server_name status media_type file_id"
_OPAQUE = "cache_control caller encrypted_content encrypted_index encrypted_stdout signature"
_MEDIA = ("image", "base64", "url", "file")
_TEXTS = TextWalker(
    skip_keys=frozenset(f"{_STRUCTURE} {_OPAQUE}".split()),
    skip_object=lambda part: part.get("type") in (*_MEDIA, *THINKING, "compaction", "tool_addition"),
    data_keys=frozenset({"input"}),
)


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
            elif "source" in block and object_of(block["source"]).get("type") in ("base64", "url", "file"):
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


def _refuse_stateful_forms(body: Body) -> None:
    if body.get("thread") is not None:
        raise BadRequest(
            "toolrein cannot govern a `thread`, whose tools and history the provider holds. "
            "Leave `thread` out, and send the whole conversation."
        )
    resumption = body.optional("resumption", dict)
    if resumption and resumption.get("type") != "disabled":
        raise BadRequest(
            "toolrein cannot govern `resumption`, which spreads a turn over several replies. Leave it out."
        )


class AnthropicRequest(Request):
    dialect = "anthropic"
    _reader: AnthropicHistory

    def __init__(self, data: bytes) -> None:
        body = self._body = Body(data, unparsed=("tools",))
        _refuse_stateful_forms(body)
        self.model = body.optional("model", str) or ""
        self.stream = body.optional("stream", bool) or False
        self.max_output = body.count("max_tokens")
        messages = expect(body.get("messages"), list, "messages")
        self._reader = AnthropicHistory(body.get("system"), messages)
        self.history = self._reader.history
        self._messages = Messages(body, "messages", messages)
        self._ends_with_model = bool(messages) and messages[-1]["role"] == "assistant"

        self._signatures = Signatures(messages)
        self.continues = self._signatures.last
        self.is_signed = self.continues is not None
        # Newer models think unless they are told not to.
        self.may_sign = object_of(body.get("thinking")).get("type") != "disabled"

        self._catalog = AnthropicCatalog(body, self._messages)
        self._catalog.remove_our_keys()
        self.tools = self._catalog.tools
        self._read_choice()

    def _read_choice(self) -> None:
        choice = self._body.optional("tool_choice", dict) or {}
        names = [tool.name for tool in self.tools]
        if removed := self._catalog.removed:
            names = [name for name in names if not {name, name.rpartition(".")[0]} & removed]
            self.callable = frozenset(names)
        if choice.get("type") == "none":
            self.callable = frozenset()
        elif choice.get("type") == "any":
            self.forced = names
        elif choice.get("type") == "tool":
            chosen = expect(choice.get("name"), str, "tool_choice.name")
            self.forced = [name for name in names if name.startswith(f"{chosen}.")] or [chosen]
            self.callable = frozenset(self.forced)

    def hide(self, names: Set[str], extra: Tool | None = None) -> None:
        self._catalog.hide(names, extra)
        self._messages.transform(self._edited)

    def resume(self, state: Any) -> None:
        self._signatures.resume(state)
        if state["dropped"]:
            self._messages.transform(self._edited)

    def drop_signatures(self) -> None:
        self._signatures.drops_all = True
        self._messages.transform(self._edited)

    def withdraw(self, complaint: bytes) -> bool:
        """Drop thinking after a signature error: hidden turns no longer verify if the client trimmed its history."""
        if not self._signatures.may_explain(complaint):
            return False
        self.drop_signatures()
        return True

    def mask(self, rewrite: Rewrite) -> None:
        self._messages.transform(self._edited)
        self._messages.mask(_TEXTS, rewrite)
        system = self._body.get("system")
        if (masked := _TEXTS.walk(system, rewrite)) is not system:
            self._body.set("system", masked)

    def _edited(self, message: dict[str, Any]) -> Any:
        if isinstance(blocks := message.get("content"), list):
            kept = [
                self._catalog.without_references(block)
                for block in blocks
                if not self._signatures.is_dropped(block)
            ]
            if kept != blocks:
                message = message | {"content": kept or [text_block(_NO_CONTENT)]}
        return message

    def rewrite(self, result: Result, text: str) -> None:
        position, index = result.native
        message = self._catalog.message(position)
        blocks = list(message["content"])
        parts = blocks_of(blocks[index])
        others = [part for part in parts if part.get("type") != "text"]
        breakpoints = [
            part["cache_control"] for part in parts if part not in others and part.get("cache_control")
        ]
        # The same form with a breakpoint and without, because clients move theirs on every turn.
        content: Any = text
        if isinstance(blocks[index].get("content"), list):
            written = text_block(text) | ({"cache_control": breakpoints[-1]} if breakpoints else {})
            content = [written, *others] if text else others
        blocks[index] = blocks[index] | {"content": content}
        self._catalog.replace_message(position, message | {"content": blocks})

    def restore(self, turn: ModelTurn, messages: list[Any], shown: Any) -> None:
        original = self._catalog.message(turn.native)
        hidden, message = split_hidden_turns(original, messages, object_of(shown))
        self._signatures.note_restored([*hidden, message or {}])
        self._messages.insert(turn.native, hidden)
        if message is not original:
            self._catalog.replace_message(turn.native, message)

    def notice(self, text: str) -> list[Any]:
        return [{"role": "user", "content": [text_block(text)]}]

    def own_reply(self, calls: Sequence[Call]) -> bytes:
        message = {
            "id": "msg_" + secrets.token_hex(12),
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [call_block(call, self._catalog.toolset_members) for call in calls],
            "stop_reason": "tool_use",
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }
        return message_events(message) if self.stream else jsonio.dumps(message)

    def reply(self, streamed: bool, options: ReplyOptions) -> Reply:
        body = self._body
        output_format = object_of(body.get("output_config")).get("format") or body.get("output_format")
        context = AnthropicContext(
            tools=self.tools,
            toolset_members=self._catalog.toolset_members,
            structured=text_of(object_of(output_format).get("type")) not in ("", "text"),
            extends_turn=self._ends_with_model,
            needs_events=self._reader.system.startswith(_CLAUDE_CODE),
            signatures=self._signatures,
            options=options,
        )
        if streamed:
            return AnthropicStream(context)
        return AnthropicStreamFromWhole(context) if self.stream else AnthropicWhole(context)
