"""A streamed reply. Text passes at once; calls, finish reasons and usage wait for the verdicts."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from toolrein.core import jsonio
from toolrein.core.errors import ProxyError, UpstreamFailed
from toolrein.dialects.base import GAP, BufferedReply, Ending, note_text
from toolrein.dialects.chat.calls import MAX_CHOICES, ChatContext, finish_reason_for, has_calls
from toolrein.dialects.chat.reply import REASONING_KEYS, ChatReply, Choice
from toolrein.dialects.fields import may_mention, object_of, objects_of, reply_object, size_of, text_of
from toolrein.dialects.openai_errors import error_body
from toolrein.dialects.sse import Event, Framer

_DONE = b"data: [DONE]\n\n"
_ENVELOPE_KEYS = ("id", "created", "model", "system_fingerprint", "service_tier")


class _TextDelta(Struct, forbid_unknown_fields=True, gc=False):
    content: str


class _TextChoice(Struct, forbid_unknown_fields=True, gc=False):
    index: int
    delta: _TextDelta
    finish_reason: None = None
    logprobs: None = None


class _TextChunk(Struct, gc=False):
    choices: tuple[_TextChoice]
    usage: None = None
    error: None = None


_decode_text_chunk = msgspec.json.Decoder(_TextChunk).decode


def plain_text(data: bytes) -> str | None:
    """The text of a chunk that holds nothing else, or None. Nearly every chunk is one, so this is the fast path."""
    try:
        (choice,) = _decode_text_chunk(data).choices
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return choice.delta.content if choice.index == 0 else None


def _frame(chunk: dict[str, Any]) -> bytes:
    return b"data: %b\n\n" % jsonio.dumps(chunk)


class ChatStream(ChatReply):
    streamed = True

    def __init__(self, context: ChatContext) -> None:
        super().__init__(context)
        self._framer = Framer()
        self._envelope: dict[str, Any] = {}
        self._out: list[bytes] = []
        self._opened = 0  # the choices below this have had their role sent
        self._tail: list[dict[str, Any]] = []  # the chunks that end the reply
        self._messages: dict[int, dict[str, Any]] = {}  # with calls, which some gateways put beside `delta`
        self._on_fast_path = False
        self._continues = False
        self.shown = ""
        if isinstance(earlier := context.options.earlier, ChatStream):
            self._continues = True
            self._envelope, self._opened = earlier._envelope, earlier._opened
            self.shown = earlier.delivered_text

    def feed(self, data: bytes) -> bytes:
        return self._read_events(self._framer.feed(data))

    def close(self) -> bytes:
        rest = self._read_events(self._framer.flush())
        self._raise_stream_failure()
        if not self._choices and not self._stopped:
            raise UpstreamFailed("The upstream's reply is not a chat completion stream.")
        for index, message in self._messages.items():
            if not self._choices[index].collector:
                self._choices[index].collector.take(message, whole=True)
        for index, read in enumerate(self._choices):
            self._pass_held_text(index, read)
        with_calls = (index for index, choice in enumerate(self._choices) if choice.collector)
        if not self._stopped and any(index not in self.finish_reasons for index in with_calls):
            raise UpstreamFailed("The upstream's stream ended in the middle of a tool call.")
        self._ended = True
        # A re-ask would append a second JSON answer to the one that the client has.
        self.can_continue = not (self._context.structured and self._text)
        return rest + self._drain()

    def _pass_held_text(self, index: int, read: Choice) -> None:
        text = ""
        if read.detector and not read.collector and (found := read.detector.calls()):
            read.collector.take_text(found)
        elif read.detector:
            text = read.detector.flush()
        if text := read.filtered(text, last=True):
            self._open_choices(below=index + 1)
            self._send(index, {"content": self._passed_text(read, text)})

    def _passed_text(self, read: Choice, text: str) -> str:
        gap = GAP if self.shown and not read.texts else ""
        read.texts.append(text)
        return gap + text if gap else text

    def keep_alive(self) -> bytes:
        return b": keep-alive\n\n"

    def error(self, error: ProxyError) -> bytes:
        return self.error_event or Event(error_body(error)).encode()

    def _read_events(self, events: list[Event]) -> bytes:
        try:
            for event in events:
                if self._on_fast_path and not event.name and (text := plain_text(event.data)):
                    self._choices[0].texts.append(text)
                    self.output_bytes += size_of(text)
                    self._out.append(event.encode())
                elif not self.over:
                    self._on_fast_path = False
                    self._read_event(event)
                    self._on_fast_path = self._text_passes_as_it_is()
        except UpstreamFailed as failure:
            self._failure = failure
        return self._drain()

    def _text_passes_as_it_is(self) -> bool:
        if self.over or self._continues or self.finish_reasons or not self._opened:
            return False
        return self._choices[0].detector is None and self._choices[0].text_filter is None

    def _drain(self) -> bytes:
        ready, self._out = b"".join(self._out), []
        return ready

    def _read_event(self, event: Event) -> None:
        if event.data.lstrip().startswith(b"[DONE]"):
            self._stopped = True
            return
        chunk = reply_object(event.data)
        if chunk.get("error") or event.name == b"error":
            may_hold_call = chunk.pop("choices", None) or may_mention(event.data, b"_call")
            self.error_event = Event(
                jsonio.dumps(chunk) if may_hold_call else event.data, event.name
            ).encode()
            return
        choices = objects_of(chunk.get("choices"), "choices")
        if choices and self.response_id is None:
            self._read_envelope(chunk)
        if choices and not self._envelope:
            self._envelope = {key: chunk[key] for key in _ENVELOPE_KEYS if key in chunk}
            self._envelope["object"] = "chat.completion.chunk"
        if usage := chunk.get("usage"):
            self._read_usage(
                {**chunk, "service_tier": chunk.get("service_tier") or self._envelope.get("service_tier")}
            )
            chunk["usage"] = self._total_usage
        if edited := self._continues:
            chunk.update(self._envelope)
        for choice in choices:
            edited |= self._read_choice(choice)
        if self.finish_reasons or (usage and not choices):
            self._hold_end(chunk, choices)
        elif not edited:
            self._out.append(_frame(chunk) if may_mention(event.data, b"_call") else event.encode())
        elif any(any(object_of(choice.get("delta")).values()) for choice in choices):
            self._out.append(_frame(chunk))
        elif usage:
            self._tail = [{**chunk, "choices": []}]

    def _read_choice(self, choice: dict[str, Any]) -> bool:
        """Take the calls out of a chunk's choice. True if that, or anything else, changed it."""
        index = choice.get("index")
        edited = index is None
        if index is None:
            index = choice["index"] = 0
        if type(index) is not int or not 0 <= index < MAX_CHOICES:
            raise UpstreamFailed("The upstream's stream has a choice with an impossible index.")
        while len(self._choices) <= index:
            self._add_choice()
        read = self._choices[index]
        if reason := text_of(choice.get("finish_reason")):
            self.finish_reasons[index] = reason
        if "message" in choice and has_calls(object_of(choice["message"])):
            self._messages[index] = choice.pop("message")
            edited = True
        delta = object_of(choice.get("delta"))
        if delta.get("tool_calls") or delta.get("function_call"):
            self.output_bytes += read.collector.take(delta, whole=False)
            choice.pop("logprobs", None)  # its tokens may spell out the call
            for key in [key for key, value in delta.items() if value in (None, "")]:
                del delta[key]
            edited = True
        for key, value in delta.items():
            if type(value) is str:
                self.output_bytes += size_of(value)
            if key in REASONING_KEYS and value is not None:
                read.keep_reasoning(key, value)
        if (text := delta.get("content")) and type(text) is str:
            passed = read.filtered(read.detector.feed(text) if read.detector else text)
            delta["content"] = passed and self._passed_text(read, passed)
            if delta["content"] != text:
                choice.pop("logprobs", None)  # they would no longer match the text
                edited = True
        if index < self._opened:
            # The SDK's helper joins repeated strings, roles included.
            return bool(delta.pop("role", None)) or edited
        if not delta:
            return edited
        self._open_choices(below=index)
        self._opened = index + 1
        if not delta.get("role"):
            delta["role"] = "assistant"
            return True
        return edited

    def _open_choices(self, below: int) -> None:
        """The SDK's helper needs choices to make their first appearance in order."""
        while self._opened < below:
            self._send(self._opened, {"role": "assistant"})
            self._opened += 1

    def _hold_end(self, chunk: dict[str, Any], choices: list[dict[str, Any]]) -> None:
        """Hold a chunk's finish reasons and usage until `finish`, and pass on any text in it now."""
        with_text = [choice for choice in choices if any(object_of(choice.get("delta")).values())]
        if with_text:
            early = {**chunk, "choices": [{**choice, "finish_reason": None} for choice in with_text]}
            early.pop("usage", None)
            self._out.append(_frame(early))
            for choice in with_text:
                choice["delta"] = {}
                choice.pop("logprobs", None)
        chunk["choices"] = [choice for choice in choices if choice.get("finish_reason")]
        if chunk["choices"] or chunk.get("usage") or not choices:
            if self._tail and not chunk["choices"] and not self._tail[-1]["choices"] and chunk.get("usage"):
                self._tail.pop()  # a running total, now outdated
            self._tail.append(chunk)

    def _send(self, index: int, delta: dict[str, Any], finish_reason: str | None = None) -> None:
        choice = {"index": index, "delta": delta, "finish_reason": finish_reason}
        self._out.append(_frame({**self._envelope, "choices": [choice]}))

    def finish(self, endings: Sequence[Ending]) -> bytes:
        self._open_choices(below=len(self._choices))
        for index, (read, ending) in enumerate(zip(self._choices, endings, strict=True)):
            if ending.notes:
                after_text = bool(read.texts or self.shown) and not self._context.structured
                self._notes = note_text(ending.notes, after_text)
                self._send(index, {self._note_field: self._notes})
            written = read.collector.write(ending.released)
            for position, entry in enumerate(written.pop("tool_calls", ())):
                self._send(index, {"tool_calls": [{"index": position, **entry}]})
            if written:
                self._send(index, written)
            if read.collector and index not in self.finish_reasons:
                self._send(index, {}, finish_reason_for(ending, "stop"))
        # Usage goes last, because the SDK's helper keeps only the last chunk's.
        for chunk in sorted(self._tail, key=lambda chunk: not chunk["choices"]):
            for choice in chunk["choices"]:
                choice["delta"] = choice.get("delta") or {}
                choice["finish_reason"] = finish_reason_for(endings[choice["index"]], choice["finish_reason"])
            if chunk["choices"] or not (self._context.usage_is_ours and chunk.get("usage")):
                self._out.append(_frame(chunk))
        was_whole = self._stopped or len(self.finish_reasons) == len(self._choices)
        return self._drain() + (_DONE if was_whole else b"")


class ChatStreamFromWhole(BufferedReply, ChatStream):
    """For a server that answers a request for a stream with one whole reply."""

    def close(self) -> bytes:
        body = reply_object(self._json)
        for position, choice in enumerate(objects_of(body.get("choices"), "choices")):
            delta = object_of(choice.pop("message", None))
            for index, call in enumerate(objects_of(delta.get("tool_calls"), "tool_calls")):
                call["index"] = index
            choice.update(index=position, delta=delta, finish_reason=choice.get("finish_reason") or "stop")
        chunk = Event(jsonio.dumps({**body, "object": "chat.completion.chunk"}))
        return self._read_events([chunk]) + super().close()
