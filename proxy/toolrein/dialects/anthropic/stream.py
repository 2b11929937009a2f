"""A streamed reply. Calls wait for the verdicts, and so do the blocks that must stay behind them."""

import re
from collections.abc import Sequence
from typing import Any

from toolrein.core import jsonio
from toolrein.core.errors import ProxyError, UpstreamFailed
from toolrein.dialects.anthropic.blocks import HOSTED_CALLS, THINKING, Block, holds_call, text_block
from toolrein.dialects.anthropic.events import (
    AnthropicWriter,
    block_events,
    delta_event,
    encode,
    error_body,
    message_events,
)
from toolrein.dialects.anthropic.reply import AnthropicContext, AnthropicReply, read_message
from toolrein.dialects.base import GAP, BufferedReply, Ending, note_text
from toolrein.dialects.fields import may_mention, object_of, objects_of, reply_object, text_of
from toolrein.dialects.sse import Event, Framer

_EVENT_TYPE = re.compile(r"[a-zA-Z0-9_.-]+")
_PLACE_OF_CALLS = {"message_start": "message", "content_block_start": "content_block"}
Json = dict[str, Any]


def _passed(event: Event, value: Json, **changes: Any) -> bytes:
    """The event's original bytes, or new ones if it has `changes` or a repeated key might hide a call in it."""
    is_plain = event.name == value["type"].encode() and not may_mention(event.data, b'"tool_use"')
    changed = value | changes
    return event.encode() if is_plain and changed == value else encode(changed)


class AnthropicStream(AnthropicReply):
    streamed = True

    def __init__(self, context: AnthropicContext) -> None:
        super().__init__(context)
        earlier = context.options.earlier
        self._writer: AnthropicWriter = (
            earlier._writer
            if isinstance(earlier, AnthropicStream)
            else AnthropicWriter(context.needs_events and not context.structured)
        )
        self._writer.holds_calls = False
        self._continues = self._writer.started
        self._delivered = self._writer.blocks
        self._shown_before = len(self._delivered)
        self._gap = GAP if self._writer.has_text else ""
        self._framer = Framer()
        self._by_index: dict[int, Block] = {}
        self._held: list[Block] = []
        self._held_at = 0  # where in the client's message the first held block belongs
        self._holds_hosted = False
        self._tail: list[tuple[Event, Json]] = []  # the events that end the reply
        self._started = self._counted = False

    def feed(self, data: bytes) -> bytes:
        self._read_events(self._framer.feed(data))
        return self._writer.drain()

    def close(self) -> bytes:
        self._read_events(self._framer.flush())
        self._raise_stream_failure()
        if not self._started:
            raise UpstreamFailed("The upstream's reply is not a message stream.")
        if self._call_blocks and not (self._stopped or self.finish_reasons):
            raise UpstreamFailed("The upstream's stream ended in the middle of a tool call.")
        for block in self._blocks:
            if block.index is not None:
                self._flush_text(block)
        self._end()
        return self._writer.drain()

    def keep_alive(self) -> bytes:
        return self._writer.keep_alive()

    def error(self, error: ProxyError) -> bytes:
        self._writer.holds_calls = False
        self._writer.send_late_stop()
        return self._writer.drain() + (self.error_event or Event(error_body(error), b"error").encode())

    def _read_events(self, events: list[Event]) -> None:
        try:
            for event in events:
                if not self.over and not event.data.startswith(b"[DONE]"):
                    self._read_event(event)
        except UpstreamFailed as failure:
            self._failure = failure
        if events and not self._counted:
            self._read_usage(None, final=False)

    def _read_event(self, event: Event) -> None:
        value = reply_object(event.data)
        kind = value["type"] = text_of(value.get("type")) or event.name.decode(errors="replace")
        if may_mention(event.data, b'tool_use"') and holds_call(
            value | {_PLACE_OF_CALLS.get(kind, ""): None}
        ):
            raise UpstreamFailed("The upstream's stream has a call in an event that is not for calls.")
        if kind == "error" or event.name == b"error" or (not kind and "error" in value):
            self.error_event = _passed(event, value | {"type": "error"})
        elif kind == "message_start":
            self._start(event, value)
        elif not self._started and kind.startswith(("content_block_", "message_")):
            raise UpstreamFailed("The upstream's stream does not begin with `message_start`.")
        elif kind == "content_block_start":
            self._start_block(event, value)
        elif kind == "content_block_delta":
            self._grow_block(event, value)
        elif kind == "content_block_stop":
            self._stop_block(event, value)
        elif kind in ("message_delta", "message_stop"):
            self._hold_end(event, value)
        elif not _EVENT_TYPE.fullmatch(kind):
            raise UpstreamFailed("The upstream's reply is not a message stream.")
        elif not self._held and not (self._continues and kind == "ping"):
            # While calls are held, an event that we do not know may be part of one.
            self._writer.send_late_stop()
            self._writer.send(_passed(event, value))

    def _start(self, event: Event, value: Json) -> None:
        if self._started or not isinstance(value.get("message"), dict):
            raise UpstreamFailed("The upstream's stream has a second or an empty `message_start`.")
        raw = jsonio.members(event.data)["message"]
        message = read_message(bytes(raw)) if "content" in value["message"] else value["message"]
        if holds_call(message | {"content": None}):
            raise UpstreamFailed("The upstream's reply has a call outside `content`.")
        self._started = self._writer.started = True
        self._read_envelope(message)
        self._read_usage(message.get("usage"), final=False)
        if reason := text_of(message.get("stop_reason")):
            self.finish_reasons[0] = reason
        if not self._continues:
            self._writer.send(_passed(event, value, message=message | {"content": []}))
        content = jsonio.elements(jsonio.members(raw)["content"]) if message.get("content") else []
        for index, block in enumerate(map(Block.read, content)):
            as_written = {"input": jsonio.members(content[index])["input"]} if block.raw_input else {}
            self._read_events(Framer().feed(b"".join(block_events(index, block.opening | as_written))))

    def _start_block(self, event: Event, value: Json) -> None:
        objects_of([value.get("content_block")], "content_block")
        block = Block.read(jsonio.members(event.data)["content_block"])
        self._add(block)
        index = value.get("index")
        self._by_index[index if type(index) is int else len(self._blocks) - 1] = block
        self.output_bytes += len(block.raw_input)
        if block.is_call or (self._held and self._stays_behind_calls(block)):
            self._held_at = self._held_at if self._held else len(self._delivered)
            self._held.append(block)
            self._holds_hosted |= block.is_hosted
            self._writer.holds_calls = True
            return
        opening = block.opening
        if block.kind == "text" and (text := text_of(opening.get("text"))):
            opening = opening | {"text": self._passed_text(block, block.filtered(text))}
        self._writer.send(_passed(event, value, index=self._writer.open(block), content_block=opening))

    def _stays_behind_calls(self, block: Block) -> bool:
        """Text may overtake a held call, but not a provider-run tool, whose result it may cite."""
        return block.kind in THINKING or block.is_hosted or (block.kind == "text" and self._holds_hosted)

    def _block_of(self, value: Json) -> Block:
        index = value.get("index")
        if index is None and self._blocks:
            return self._blocks[-1]
        if type(index) is not int or index not in self._by_index:
            raise UpstreamFailed("The upstream's stream has an event for a block that it never began.")
        return self._by_index[index]

    def _grow_block(self, event: Event, value: Json) -> None:
        block, delta = self._block_of(value), object_of(value.get("delta"))
        if "partial_json" in delta and not (block.is_call or block.kind in HOSTED_CALLS):
            raise UpstreamFailed("The upstream's stream has a call's input in a block that is no call.")
        if block.is_call and not isinstance(delta.get("partial_json", ""), str):
            raise UpstreamFailed("The upstream's stream has a call's input that is not text.")
        self.output_bytes += block.add(delta)
        if block.index is None:
            return
        if not self._writer.is_open(block):
            raise UpstreamFailed("The upstream's stream adds to a block that it has ended.")
        if block.kind == "text" and (text := text_of(delta.get("text"))):
            text = self._passed_text(block, block.filtered(text))
            if not text:
                return
            delta = delta | {"text": text}
        self._writer.send(_passed(event, value, index=block.index, delta=delta))

    def _passed_text(self, block: Block, text: str) -> str:
        if text:
            text, self._gap = self._gap + text, ""
            block.passed.append(text)
        return text

    def _flush_text(self, block: Block) -> None:
        if block.filter and (text := self._passed_text(block, block.filter.flush())):
            self._writer.send(delta_event(block.index or 0, "text_delta", text=text))
        block.filter = None

    def _stop_block(self, event: Event, value: Json) -> None:
        block = self._block_of(value)
        block.incomplete |= value.get("incomplete") is True
        if self._writer.is_open(block):
            self._flush_text(block)
            self._writer.stop(block, _passed(event, value, index=block.index))

    def _hold_end(self, event: Event, value: Json) -> None:
        self._stopped = value["type"] == "message_stop"
        if reason := text_of(object_of(value.get("delta")).get("stop_reason")):
            self.finish_reasons[0] = reason
        if value.get("usage"):
            self._counted = True
            self._read_usage(value["usage"], final=True)
        self._tail.append((event, value))

    def finish(self, endings: Sequence[Ending]) -> bytes:
        (ending,) = endings
        notes, writer = self._notes(ending), self._writer
        writer.holds_calls = False
        writer.stop_all()
        if notes:
            writer.send_whole(Block(text_block(note_text(notes, after_text=writer.has_text))))
        # A block sent ahead of the held calls has moved them, which voids the signatures after them.
        intact = len(self._delivered) == self._held_at
        for block in self._with_released_calls(self._held, ending, intact):
            writer.send_whole(block, block.whole_text() if block.kind == "text" else None)
        self._record_shown(self._shown_before)
        self._send_end(self._stop(ending))
        return writer.drain()

    def _send_end(self, stop: Json) -> None:
        send = self._writer.send
        usage = {"output_tokens": 0} | self._total_usage
        deltas = [(event, value) for event, value in self._tail if value["type"] == "message_delta"]
        for event, value in deltas:
            is_complete = "output_tokens" in object_of(value.get("usage")) and not self._continues
            delta = object_of(value.get("delta")) | stop
            send(_passed(event, value, delta=delta, usage=value["usage"] if is_complete else usage))
        if stop and not deltas:
            send(encode({"type": "message_delta", "delta": stop, "usage": usage}))
        if self._stopped:
            send(_passed(*self._tail[-1]))
        elif self.finish_reasons:
            send(encode({"type": "message_stop"}))


class AnthropicStreamFromWhole(BufferedReply, AnthropicStream):
    """For a server that answers a request for a stream with one whole reply."""

    def close(self) -> bytes:
        data = self._json
        message = read_message(data)
        if "content" in message:
            events = message_events(message | {"content": jsonio.members(data)["content"]})
        else:
            events = encode(message | {"type": "error"})
        self._read_events(self._framer.feed(events))
        return super().close()
