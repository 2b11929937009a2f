"""A Converse request: read for policy, and edited for Bedrock without breaking signed reasoning."""

from collections.abc import Sequence, Set
from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import Call, ModelTurn, Result, Tool
from toolrein.dialects import eventstream
from toolrein.dialects.anthropic.blocks import Signatures
from toolrein.dialects.base import Reply, ReplyOptions, Request
from toolrein.dialects.body import Body
from toolrein.dialects.converse.blocks import REASONING, Json, as_thinking, call_block
from toolrein.dialects.converse.events import reply_frames
from toolrein.dialects.converse.history import (
    MEDIA,
    AlternatingMessages,
    ConverseHistory,
    changed_tool,
    is_text,
    split_hidden_turns,
)
from toolrein.dialects.converse.reply import ConverseContext, ConverseWhole
from toolrein.dialects.converse.stream import ConverseStream, ConverseStreamFromWhole
from toolrein.dialects.converse.tools import MODEL_FIELDS, ConverseCatalog
from toolrein.dialects.fields import object_of, tokens_of
from toolrein.dialects.messages import Rewrite, TextWalker

_STRUCTURE = "role type name toolUseId status format qualifiers location cachePoint toolAddition toolRemoval"
_TEXTS = TextWalker(
    skip_keys=frozenset({*_STRUCTURE.split(), *MEDIA, "bytes", "s3Location", REASONING}),
    skip_object=lambda _: False,
    data_keys=frozenset({"input", "json", "promptVariables"}),
)


def _thinking_of(messages: list[Json]) -> list[Json]:
    return [{"content": as_thinking(block for message in messages for block in message["content"])}]


class ConverseRequest(Request):
    dialect = "converse"
    stream_type = eventstream.CONTENT_TYPE
    _reader: ConverseHistory

    def __init__(self, data: bytes, model: str, stream: bool) -> None:
        body = self._body = Body(data, unparsed=("toolConfig", MODEL_FIELDS))
        self.model, self.stream = model, stream
        self.max_output = tokens_of(object_of(body.get("inferenceConfig")).get("maxTokens")) or None
        messages = body.optional("messages", list) or []  # a stored prompt needs none
        self._reader = ConverseHistory(body.get("system"), messages)
        self.history = self._reader.history
        self._messages = AlternatingMessages(body, "messages", messages)
        self._ends_with_model = bool(messages) and messages[-1]["role"] == "assistant"
        self._catalog = ConverseCatalog(body)
        self.tools = self._catalog.tools
        self._hidden: Set[str] = frozenset()
        self._has_our_calls = False
        self._read_choice()

        self._signatures = Signatures(_thinking_of(messages))
        self.continues = self._signatures.last
        self.is_signed = self.continues is not None
        # Newer Claude models think unless they are told not to, and an ARN may stand for one.
        thinking = object_of(self._catalog.model_fields.get("thinking")).get("type")
        may_think = bool(thinking) or self.is_signed or "claude" in model or model.startswith("arn:")
        self.may_sign = may_think and thinking != "disabled"

    def _read_choice(self) -> None:
        names = [tool.name for tool in self.tools if tool.name not in self._reader.removed]
        if self._reader.removed:
            self.callable = frozenset(names)
        if chosen := self._catalog.chosen:
            self.forced, self.callable = [chosen], frozenset([chosen])
        elif self._catalog.demands_call:
            self.forced = names

    def hide(self, names: Set[str], extra: Tool | None = None) -> None:
        self._hidden = names
        self._catalog.hide(names, extra)
        if self._reader.has_tool_changes:
            self._messages.transform(self._edited)

    def resume(self, state: Any) -> None:
        self._signatures.resume(state)
        if state["dropped"]:
            self._messages.transform(self._edited)

    def drop_signatures(self) -> None:
        self._signatures.drops_all = True
        self._messages.transform(self._edited)

    def withdraw(self, complaint: bytes) -> bool:
        """Drop reasoning if Bedrock finds a signature void, and our hidden turns may be why."""
        if not self._signatures.may_explain(complaint):
            return False
        self.drop_signatures()
        return True

    def _edited(self, message: Json) -> Json:
        kept = [
            block
            for block in message["content"]
            if changed_tool(block) not in self._hidden
            and not any(map(self._signatures.is_dropped, as_thinking([block])))
        ]
        return message if len(kept) == len(message["content"]) else message | {"content": kept}

    def mask(self, rewrite: Rewrite) -> None:
        self._messages.mask(_TEXTS, rewrite)
        for key in ("system", "promptVariables"):
            value = self._body.get(key)
            if (masked := _TEXTS.walk(value, rewrite, in_data=key in _TEXTS.data_keys)) is not value:
                self._body.set(key, masked)

    def rewrite(self, result: Result, text: str) -> None:
        position, index = result.native
        message = self._messages.values[position]
        blocks = list(message["content"])
        original = blocks[index]["toolResult"]
        others = [part for part in original.get("content") or () if not is_text(part)]
        content = [{"text": text}, *others] if text else others
        blocks[index] = {"toolResult": original | {"content": content}}
        self._messages.replace(position, message | {"content": blocks})

    def append(self, messages: list[Any]) -> None:
        super().append(messages)
        had_placeholder = self._needs_placeholder
        self._note_calls(messages)
        if self._needs_placeholder and not had_placeholder:  # signatures cover the tools
            self._signatures.note_restored(_thinking_of(messages))
            self.drop_signatures()

    def restore(self, turn: ModelTurn, messages: list[Any], shown: Any) -> None:
        original = self._messages.values[turn.native]
        hidden, message = split_hidden_turns(original, messages, object_of(shown))
        self._signatures.note_restored(_thinking_of([*hidden, message]))
        self._note_calls(hidden)
        self._messages.insert(turn.native, hidden)
        if message is not original:
            self._messages.replace(turn.native, message)

    def _note_calls(self, ours: list[Json]) -> None:
        self._has_our_calls |= any("toolUse" in block for message in ours for block in message["content"])

    @property
    def _needs_placeholder(self) -> bool:
        has_calls = self._has_our_calls or (bool(self.tools) and self._reader.has_tool_blocks)
        return self._catalog.is_empty and has_calls

    def encode(self) -> bytes:
        if self._needs_placeholder:
            self._catalog.add_placeholder()
        return super().encode()

    def notice(self, text: str) -> list[Any]:
        return [{"role": "user", "content": [{"text": text}]}]

    def own_reply(self, calls: Sequence[Call]) -> bytes:
        content = [call_block(call) for call in calls]
        reply = {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "tool_use",
            "usage": {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0},
            "metrics": {"latencyMs": 0},
        }
        return reply_frames(reply, content) if self.stream else jsonio.dumps(reply)

    def reply(self, streamed: bool, options: ReplyOptions) -> Reply:
        context = ConverseContext(
            tools=self.tools,
            structured=bool(object_of(self._body.get("outputConfig")).get("textFormat")),
            extends_turn=self._ends_with_model,
            takes_status="claude" in self.model or "nova" in self.model,
            signatures=self._signatures,
            options=options,
        )
        if streamed:
            return ConverseStream(context)
        return ConverseStreamFromWhole(context) if self.stream else ConverseWhole(context)
