"""A streamed reply, which comes and goes as server-sent events or as the elements of one JSON array."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from toolrein.core import jsonio
from toolrein.core.errors import ProxyError, UpstreamFailed
from toolrein.dialects.base import Ending
from toolrein.dialects.fields import objects_of, reply_object
from toolrein.dialects.gemini.calls import PendingCall, check_no_call_left, may_hold_call
from toolrein.dialects.gemini.candidate import GeminiContext, is_blank
from toolrein.dialects.gemini.history import summary
from toolrein.dialects.gemini.reply import GeminiReply, error_body, finish_reason_in, is_reply, with_parts
from toolrein.dialects.gemini.spelling import get, keys_in, spellings, without
from toolrein.dialects.sse import BOM, MAX_EVENT_BYTES, Framer

_BLANK = BOM + b" \t\r\n"
_BETWEEN_OBJECTS = re.compile(b"[%b]+" % re.escape(_BLANK + b"[,]"))
_LINE_END = re.compile(rb"[\r\n]")
_IN_STRING = re.compile(rb'["\\]')
_IN_OBJECT = re.compile(rb'["{}]')
_BARE_OBJECT = re.compile(rb"[\r\n]\{")
_LONGEST_ERROR = 2**14
_ENDING = ("finishReason", "finishMessage", "continuationToken")


class _ObjectSplitter:
    """Finds the objects of a JSON array, or a lone one, as their bytes arrive."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._position = 0
        self._depth = 0
        self._in_string = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._pending += data
        while self._opens() and (end := self._scan()):
            found = bytes(self._pending[:end])
            del self._pending[:end]
            self._position = 0
            yield found
        if len(self._pending) > MAX_EVENT_BYTES:
            raise UpstreamFailed(f"The upstream sent a chunk of over {MAX_EVENT_BYTES >> 20} MiB.")

    def _opens(self) -> bool:
        if not self._depth:
            if between := _BETWEEN_OBJECTS.match(self._pending):
                del self._pending[: between.end()]
            if self._pending and not self._pending.startswith(b"{"):
                raise UpstreamFailed("The upstream's stream is not an array of objects.")
        return bool(self._pending)

    def _scan(self) -> int | None:
        while mark := (_IN_STRING if self._in_string else _IN_OBJECT).search(self._pending, self._position):
            self._position = mark.end()
            if mark[0] == b"\\":
                self._position += 1
            elif mark[0] == b'"':
                self._in_string = not self._in_string
            else:
                self._depth += 1 if mark[0] == b"{" else -1
                if not self._depth:
                    return self._position
        self._position = max(self._position, len(self._pending))
        return None

    def flush(self) -> Iterator[bytes]:
        if self._pending:
            raise UpstreamFailed("The upstream's stream ended in the middle of a chunk.")
        yield from ()


class _EventSplitter:
    def __init__(self) -> None:
        self._framer = Framer()
        self._tail = b""

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._tail = (self._tail + data)[-_LONGEST_ERROR:]
        return (event.data for event in self._framer.feed(data))

    def flush(self) -> Iterator[bytes]:
        yield from (event.data for event in self._framer.flush())
        # An error in mid-stream comes as plain JSON, outside any event.
        if bare := _BARE_OBJECT.search(self._tail):
            yield self._tail[bare.start() :].strip()


class ChunkReader:
    """The upstream's chunks, in whichever format it really sends."""

    def __init__(self) -> None:
        self.line_end: bytes | None = None
        self._splitter: _ObjectSplitter | _EventSplitter | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        if self._splitter is None:
            if not (data := data.lstrip(_BLANK)):
                return iter(())
            self._splitter = _ObjectSplitter() if data[0] in b"[{" else _EventSplitter()
        if (
            self.line_end is None
            and isinstance(self._splitter, _EventSplitter)
            and (found := _LINE_END.search(data))
        ):
            self.line_end = b"\r\n" if found[0] == b"\r" else b"\n"
        return self._splitter.feed(data)

    def flush(self) -> Iterator[bytes]:
        return self._splitter.flush() if self._splitter else iter(())


class GeminiWriter:
    """The client's stream, which every attempt at a reply writes to."""

    def __init__(self, sse: bool) -> None:
        self.line_end = b"\r\n"
        self._sse = sse
        self._opened = False

    def write(self, chunks: Sequence[bytes]) -> bytes:
        if self._sse:
            # Line breaks in JSON are only layout, and not every client reads an event of several lines.
            return b"".join(
                b"data: " + chunk.translate(None, b"\r\n") + self.line_end * 2 for chunk in chunks
            )
        if not chunks:
            return b""
        opening, self._opened = b",\r\n" if self._opened else b"[", True
        return opening + b",\r\n".join(chunks)

    def end(self, chunks: Sequence[bytes]) -> bytes:
        rest = self.write(chunks)
        return rest if self._sse else rest + (b"]" if self._opened else b"[]")


class GeminiStream(GeminiReply):
    streamed = True

    def __init__(self, context: GeminiContext, sse: bool) -> None:
        super().__init__(context)
        self._chunks = ChunkReader()
        self._writer = GeminiWriter(sse)
        self._out: list[bytes] = []
        self._envelope: dict[str, Any] = {}  # the latest of every member besides `candidates`
        self._held: dict[int, dict[str, Any]] = {}  # a candidate's members that have no part to go with yet
        self._saw_reply = False
        self._client_id: str | None = None
        if isinstance(earlier := context.options.earlier, GeminiStream):
            self._writer, self._earlier_parts = earlier._writer, earlier._passed
            self._client_id = earlier._client_id or earlier.response_id
            self.shown = summary(self._earlier_parts) if self._earlier_parts else None

    def keep_alive(self) -> bytes:
        return b"\n\n"  # the SDK reads any other line as JSON

    def error(self, error: ProxyError) -> bytes:
        return self._writer.end([self.error_event or error_body(error)])

    def feed(self, data: bytes) -> bytes:
        self._read(lambda: self._chunks.feed(data))
        return self._drain()

    def close(self) -> bytes:
        self._read(self._chunks.flush)
        self._raise_stream_failure()
        if not self._saw_reply:
            raise UpstreamFailed("The upstream's reply is not a stream of generated content.")
        for index, candidate in enumerate(self._candidates):
            if candidate.calls and index not in self.finish_reasons:
                raise UpstreamFailed("The upstream's stream ended before its tool calls were finished.")
            if rest := candidate.flush():
                self._send([with_parts({"index": index}, rest)])
        self._ended = True
        # A re-ask would append a second JSON answer to the one that the client has.
        self.can_continue &= not (self._context.structured and self.delivered_text)
        return self._drain()

    def _read(self, chunks: Callable[[], Iterator[bytes]]) -> None:
        try:
            for data in () if self.over else chunks():
                self._read_chunk(data)
                if self.over:
                    return
        except UpstreamFailed as failure:
            self._failure = failure

    def _drain(self) -> bytes:
        ready, self._out = self._out, []
        self._writer.line_end = self._chunks.line_end or self._writer.line_end
        return self._writer.write(ready)

    def _send(self, candidates: list[dict[str, Any]]) -> None:
        self._out.append(jsonio.dumps({"candidates": candidates} | self._envelope))

    def _read_chunk(self, data: bytes) -> None:
        if data.strip() == b"[DONE]":  # some gateways add it, and the SDK cannot read it
            return
        chunk = reply_object(data)
        if chunk.get("error"):
            self.error_event = jsonio.dumps({"error": chunk["error"]})
            return
        self._saw_reply |= is_reply(chunk)
        self._read_envelope(chunk)
        options = self._context.options
        if self._client_id:
            chunk.update(dict.fromkeys(keys_in(chunk, "responseId"), self._client_id))
        sent = objects_of(chunk.get("candidates"), "candidates")
        passed = [each for at in range(len(sent)) if (each := self._passable(sent[at], data, at)) is not None]
        if is_suspect := may_hold_call(data):
            check_no_call_left(chunk | {"candidates": [passed, list(self._held.values())]})
        self._envelope |= without(chunk, "candidates")
        # The SDK's chat forgets a whole turn if one of its chunks has no part.
        if not passed and (sent or any(candidate.calls for candidate in self._candidates)):
            return
        if passed == sent and not (is_suspect or options.earlier or options.text_filter):
            self._out.append(data)
        else:
            self._out.append(jsonio.dumps(chunk | {"candidates": passed} if passed else chunk))

    def _passable(self, sent: dict[str, Any], data: bytes, position: int) -> dict[str, Any] | None:
        """What the client may have now of one candidate in a chunk."""
        index = position if sent.get("index") is None else sent["index"]
        sent, taken = self._read_candidate(index, sent, data, position)
        original = get(sent.get("content"), "parts") or []
        parts = [part for part in taken if not isinstance(part, PendingCall)]
        held = self._held.pop(index, {})
        if self._candidates[index].calls:
            parts = [part for part in parts if not is_blank(part)]
            if parts:
                ending = {key: value for key, value in (held | sent).items() if key in spellings(*_ENDING)}
                self._held[index] = ending
                return self._placed(with_parts(without(held | sent, *_ENDING), parts), index, position)
        elif parts or not original or index in self.finish_reasons:
            same = sent if parts == original else with_parts(sent, parts or [{"text": ""}])
            return self._placed(same | {key: held[key] for key in held if key not in same}, index, position)
        self._held[index] = held | without(sent, "content")
        return None

    @staticmethod
    def _placed(sent: dict[str, Any], index: int, position: int) -> dict[str, Any]:
        """Give a candidate its `index`, since its position changes if one before it is held back."""
        return sent | {"index": index} if position else sent

    def finish(self, endings: Sequence[Ending]) -> bytes:
        self._check_notes_fit(endings)
        last = []
        for index, (candidate, ending) in enumerate(zip(self._candidates, endings, strict=True)):
            if candidate.calls:
                notes = self._note_parts(candidate, ending)
                candidate.passed += notes
                sent = self._held.get(index, {}) | {"index": index}
                if finish_reason_in(sent) is None:  # a later chunk may have blanked it
                    sent = without(sent, "finishReason") | {"finishReason": self.finish_reasons[index]}
                calls = candidate.write(ending.released).values()
                last.append(self._with_verdicts(index, sent, [*notes, *calls], ending))
        if last:
            self._send(last)
        return self._drain() + self._writer.end([])
