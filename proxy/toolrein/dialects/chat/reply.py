"""What all Chat replies share, and the reply that comes as one JSON body."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.conversation import Call
from toolrein.core.errors import UpstreamFailed
from toolrein.dialects.base import BufferedReply, Ending, Reply, TextFilter, note_text
from toolrein.dialects.chat.calls import ChatContext, Collector, finish_reason_for, has_calls
from toolrein.dialects.fields import (
    may_mention,
    object_of,
    objects_of,
    replayable_arguments,
    replayable_ids,
    replayable_name,
    reply_object,
    summed,
    text_of,
)
from toolrein.dialects.text_calls import TextCallDetector
from toolrein.dialects.usage import chat_usage

# Providers want these back with a turn that made calls.
REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details")


@dataclass(slots=True)
class Choice:
    collector: Collector
    detector: TextCallDetector | None
    text_filter: TextFilter | None
    texts: list[str] = field(default_factory=list)
    reasoning: dict[str, list[Any]] = field(default_factory=dict)

    def filtered(self, text: str, last: bool = False) -> str:
        if self.text_filter is None:
            return text
        return self.text_filter.feed(text) + (self.text_filter.flush() if last else "")

    def keep_reasoning(self, key: str, value: object) -> None:
        self.reasoning.setdefault(key, []).extend(value if isinstance(value, list) else [value])


def _replayable_call(call: Call, call_id: str) -> Call:
    arguments = call.arguments if call.free_text or replayable_arguments(call.arguments) else "{}"
    return replace(call, id=call_id, name=replayable_name(call.name), arguments=arguments)


class ChatReply(Reply):
    def __init__(self, context: ChatContext) -> None:
        super().__init__(context.options)
        self._context = context
        self._choices: list[Choice] = []
        self._notes = ""

    def _add_choice(self) -> Choice:
        context = self._context
        recovers = context.options.recover_text_calls and context.tools and not context.structured
        make_filter = context.options.text_filter
        detector = TextCallDetector({tool.name for tool in context.tools}) if recovers else None
        self._choices.append(Choice(Collector(context), detector, make_filter() if make_filter else None))
        return self._choices[-1]

    @property
    def _text(self) -> str:
        return "".join(self._choices[0].texts) if self._choices else ""

    @property
    def delivered_text(self) -> str:
        text: str = (self.shown or "") + self._text
        return (text or self._notes) if self._context.structured else text + self._notes

    def transcript(self, answers: Sequence[tuple[Call, str]]) -> list[Any]:
        choice = self._choices[0]
        ids = replayable_ids("" if call.id_is_lost or call.from_approval else call.id for call, _ in answers)
        calls = [_replayable_call(call, next(ids)) for call, _ in answers]
        reasoning = {
            key: "".join(parts) if all(isinstance(part, str) for part in parts) else parts
            for key, parts in choice.reasoning.items()
        }
        written = choice.collector.write(calls)
        message = {"role": "assistant", "content": self._text or None, **reasoning, **written}
        return [message] + [
            {"role": "function", "name": call.name, "content": text}
            if call.native.legacy
            else {"role": "tool", "tool_call_id": call.id, "content": text}
            for call, (_, text) in zip(calls, answers, strict=True)
        ]

    def calls(self) -> list[list[Call]]:
        return [
            choice.collector.calls(self.finish_reasons.get(index), self._ended)
            for index, choice in enumerate(self._choices)
        ]

    @property
    def _note_field(self) -> str:
        return "refusal" if self._context.structured else "content"

    def _read_usage(self, reply: dict[str, Any]) -> None:
        self._total_usage = summed(self._earlier_usage, reply.get("usage"))
        self.usage = chat_usage(reply) or self.usage


class ChatWhole(BufferedReply, ChatReply):
    _edited = False
    _numbers_calls = False  # as in a stream, which some servers do

    def close(self) -> bytes:
        body = self._body = reply_object(self._json)
        if "choices" not in body and "error" not in body:
            raise UpstreamFailed("The upstream's reply is not a chat completion: it has no `choices`.")
        self._read_envelope(body)
        self._read_usage(body)
        for position, choice in enumerate(objects_of(body.get("choices"), "choices")):
            message, read = object_of(choice.get("message")), self._add_choice()
            for key in REASONING_KEYS:
                if message.get(key) is not None:
                    read.keep_reasoning(key, message[key])
            self.output_bytes += len(jsonio.dumps(message))
            if reason := text_of(choice.get("finish_reason")):
                self.finish_reasons[position] = reason
            if has_calls(message):
                entries = objects_of(message.get("tool_calls"), "tool_calls")
                self._numbers_calls |= any("index" in entry for entry in entries)
                read.collector.take(message, whole=True)
                self._edited = True
            elif (
                read.detector
                and not read.detector.feed(text_of(message.get("content")))
                and (found := read.detector.calls())
            ):
                read.collector.take_text(found)
                message["content"] = None
                self._edited = True
            text = text_of(message.get("content"))
            read.texts.append(read.filtered(text, last=True))
            if read.texts[0] != text:
                message["content"] = read.texts[0]
                choice.pop("logprobs", None)  # they would no longer match the text
                self._edited = True
            if has_calls(object_of(choice.get("delta"))):
                del choice["delta"]  # a copy of the calls, which some gateways add
                self._edited = True
        if self._earlier_usage:
            body["usage"] = self._total_usage
            self._edited = True
        self._ended = True
        return b""

    def finish(self, endings: Sequence[Ending]) -> bytes:
        if not self._edited:
            return jsonio.dumps(self._body) if may_mention(self._data, b"_call") else bytes(self._data)
        for choice, read, ending in zip(self._body.get("choices") or (), self._choices, endings, strict=True):
            if not read.collector:
                continue
            message = choice["message"]
            message.update(read.collector.write(ending.released))
            for index, entry in enumerate(message.get("tool_calls") or () if self._numbers_calls else ()):
                entry["index"] = index
            choice["finish_reason"] = finish_reason_for(ending, choice.get("finish_reason"))
            if ending.notes:
                self._add_notes(message, ending.notes)
                if choice.get("logprobs"):
                    choice["logprobs"] = None  # its tokens may spell out the refused call
        return jsonio.dumps(self._body)

    def _add_notes(self, message: dict[str, Any], notes: Sequence[str]) -> None:
        self._notes = note_text(notes, after_text=False)
        before = message.get(self._note_field)
        if isinstance(before, list):
            before.append({"type": "text", "text": self._notes})
        else:
            message[self._note_field] = text_of(before) + note_text(notes, after_text=bool(before))
