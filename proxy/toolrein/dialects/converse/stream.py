"""A streamed reply. Blocks flow until the first call; that and all later ones wait for the verdicts."""

from collections.abc import Sequence

from toolrein.core.errors import ProxyError, UpstreamFailed
from toolrein.dialects.base import GAP, BufferedReply, Ending
from toolrein.dialects.converse.blocks import Block, Json, holds_call
from toolrein.dialects.converse.events import KEEP_ALIVE, block_events, encode, error_frame, reply_frames
from toolrein.dialects.converse.reply import ConverseContext, ConverseReply, read_reply
from toolrein.dialects.eventstream import Frame, FrameReader
from toolrein.dialects.fields import may_mention, object_of, reply_object, size_of, text_of

_START, _DELTA, _STOP = "contentBlockStart", "contentBlockDelta", "contentBlockStop"
_ENDING = ("messageStop", "metadata")


class ConverseStream(ConverseReply):
    streamed = True

    def __init__(self, context: ConverseContext) -> None:
        super().__init__(context)
        earlier = context.options.earlier
        self._continues = isinstance(earlier, ConverseStream)
        if isinstance(earlier, ConverseStream):
            self._delivered, self._texts = earlier._delivered, earlier._texts
        self._shown_before = len(self._delivered)
        self._gap = GAP if self.delivered_text else ""
        self._reader = FrameReader()
        self._out: list[bytes] = []
        self._open: dict[int, Block] = {}  # by the upstream's index
        self._tail: dict[str, Json] = {}  # the events that end the reply
        self._started = False

    def feed(self, data: bytes) -> bytes:
        try:
            for frame in () if self.over else self._reader.feed(data):
                self._read_frame(frame)
                if self.over:
                    break
        except UpstreamFailed as failure:
            self._failure = failure
        return self._drain()

    def close(self) -> bytes:
        self._raise_stream_failure()
        if not self._stopped:
            self._reader.close()
        if not self._started:
            raise UpstreamFailed("The upstream's reply is not a Converse stream.")
        if self._call_blocks and "messageStop" not in self._tail:
            raise UpstreamFailed("The upstream's stream ended in the middle of a tool call.")
        for index in list(self._open):
            self._stop_block(index, {})
        self._end()
        return self._drain()

    def keep_alive(self) -> bytes:
        return KEEP_ALIVE

    def error(self, error: ProxyError) -> bytes:
        return self._drain() + (self.error_event or error_frame(error))

    def finish(self, endings: Sequence[Ending]) -> bytes:
        (ending,) = endings
        held = [block for block in self._blocks if block.index is None]
        for block in self._judged(held, ending, bool(self.delivered_text)):
            self._deliver(block)
            for kind, event in block.held or block_events(block.opening):
                self._send(block, kind, event)
        self._record_shown(self._shown_before)
        if stop := self._stop(ending):
            self._tail["messageStop"] |= stop
        if self._earlier_usage:
            self._tail["metadata"] = self._tail.get("metadata", {}) | {"usage": self._total_usage}
        self._out += (encode(kind, event) for kind, event in self._tail.items())
        return self._drain()

    def _drain(self) -> bytes:
        ready, self._out = b"".join(self._out), []
        return ready

    def _read_frame(self, frame: Frame) -> None:
        if frame.headers.get(":message-type") in ("exception", "error"):
            self.error_event = frame.raw
            return
        kind, event = frame.headers.get(":event-type", ""), reply_object(frame.payload)
        is_plain = not (may_mention(frame.payload, b"toolUse") or b'"tool_use"' in frame.payload)
        own_place = {_START: "start", _DELTA: "delta"}.get(kind)
        if not is_plain and holds_call({key: value for key, value in event.items() if key != own_place}):
            raise UpstreamFailed("The upstream's stream has a call in an event that is not for calls.")
        if kind in (_START, _DELTA, _STOP):
            self._started = True
            self._read_block_event(kind, event, frame.raw if is_plain else None)
        elif kind in _ENDING:
            self._tail[kind] = event
            self._read_metadata(event) if kind == "metadata" else self._read_stop(event)
            self._stopped = len(self._tail) == len(_ENDING)
        else:
            self._started |= kind == "messageStart"
            # While calls are held, an event that we do not know may be part of one.
            if not (self._call_blocks or (self._continues and kind == "messageStart")):
                self._out.append(frame.raw if is_plain else encode(kind, event))

    def _read_block_event(self, kind: str, event: Json, raw: bytes | None) -> None:
        index = event.get("contentBlockIndex", 0)
        if type(index) is not int:
            raise UpstreamFailed("The upstream's stream has a `contentBlockIndex` that is not a number.")
        if kind == _START:
            start = object_of(event.get("start"))
            self._pass(self._open_block(index, next(iter(start), "text"), start), kind, event, raw)
        elif kind == _DELTA:
            self._grow_block(index, event, raw)
        else:
            if index not in self._open:
                self._open_block(index, "text", {})
            self._stop_block(index, event, raw)

    def _open_block(self, index: int, kind: str, opening: Json) -> Block:
        if index in self._open:
            self._stop_block(index, {})
        block = self._open[index] = self._add(kind, opening)
        if block.kind == "text" and (make_filter := self._context.options.text_filter):
            block.filter = make_filter()
        if not self._call_blocks:
            self._deliver(block)
        return block

    def _grow_block(self, index: int, event: Json, raw: bytes | None) -> None:
        delta, block = object_of(event.get("delta")), self._open.get(index)
        if "toolUse" in delta:
            part = object_of(delta["toolUse"]).get("input", "")
            if block is None or block.kind != "toolUse" or not isinstance(part, str):
                raise UpstreamFailed("The upstream's stream has arguments that fit no call.")
            block.parts.append(part)
            self.output_bytes += size_of(part)
            self._pass(block, _DELTA, event, None)
            return
        kind = "text" if "citation" in delta else next(iter(delta), "text")
        if block is None or block.kind != kind:  # text and reasoning have no start event
            block = self._open_block(index, kind, {})
        if kind != "text":
            block.deltas.append(delta[kind])
            self.output_bytes += size_of(text_of(object_of(delta[kind]).get("text")))
        elif text := text_of(delta.get("text")):
            block.parts.append(text)
            self.output_bytes += size_of(text)
            if block.filter and (passed := block.filter.feed(text)) != text:
                event, raw = event | {"delta": delta | {"text": passed}}, None
        self._pass(block, _DELTA, event, raw)

    def _stop_block(self, index: int, event: Json, raw: bytes | None = None) -> None:
        block = self._open.pop(index)
        if block.filter and (rest := block.filter.flush()):
            self._pass(block, _DELTA, {"delta": {"text": rest}}, None)
        self._pass(block, _STOP, event, raw)

    def _deliver(self, block: Block) -> None:
        block.index = len(self._delivered)
        self._delivered.append(block)

    def _pass(self, block: Block, kind: str, event: Json, raw: bytes | None) -> None:
        if block.index is not None:
            self._send(block, kind, event, raw)
        elif not block.is_call:  # a call is written anew, as it was judged
            block.held.append((kind, event))

    def _send(self, block: Block, kind: str, event: Json, raw: bytes | None = None) -> None:
        if block.kind == "text" and (text := text_of(object_of(event.get("delta")).get("text"))):
            if self._gap and not text.startswith(GAP):
                text = self._gap + text
                event, raw = event | {"delta": event["delta"] | {"text": text}}, None
            self._gap = ""
            self._texts.append(text)
        if raw is None or event.get("contentBlockIndex") != block.index:
            raw = encode(kind, event | {"contentBlockIndex": block.index})
        self._out.append(raw)


class ConverseStreamFromWhole(BufferedReply, ConverseStream):
    """For a server that answers a request for a stream with one whole reply."""

    def close(self) -> bytes:
        return ConverseStream.feed(self, reply_frames(*read_reply(self._json))) + super().close()
