"""A stream is server-sent events with `alt=sse`, and one JSON array without."""

import re
from collections.abc import Iterator, Sequence

from toolrein.core.errors import UpstreamFailed
from toolrein.dialects.sse import BOM, MAX_EVENT_BYTES, Framer

_BLANK = BOM + b" \t\r\n"
_BETWEEN_OBJECTS = re.compile(b"[%b]+" % re.escape(_BLANK + b"[,]"))
_LINE_END = re.compile(rb"[\r\n]")
_IN_STRING = re.compile(rb'["\\]')
_IN_OBJECT = re.compile(rb'["{}]')
_BARE_OBJECT = re.compile(rb"[\r\n]\{")
_LONGEST_ERROR = 2**14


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
