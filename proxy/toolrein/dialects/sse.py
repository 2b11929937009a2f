"""Server-sent events, framed on bytes so that no read boundary matters."""

import re
from typing import NamedTuple

from toolrein.core.errors import UpstreamFailed

MAX_EVENT_BYTES = 32 * 2**20
BOM = b"\xef\xbb\xbf"
_NAMED_OBJECT = re.compile(rb"event: ([\w.]+)\ndata: (\{.*)")  # the usual form of a named event


class Event(NamedTuple):
    data: bytes
    name: bytes = b""

    def encode(self) -> bytes:
        data = b"data: %b\n\n" % self.data.replace(b"\n", b"\ndata: ")
        return b"event: %b\n%b" % (self.name, data) if self.name else data


class Framer:
    def __init__(self) -> None:
        self._pending = bytearray()
        self._after_cr = False

    def feed(self, data: bytes) -> list[Event]:
        if not data:
            return []
        if self._after_cr:
            data = data.removeprefix(b"\n")
        self._after_cr = data.endswith(b"\r")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if self._pending:
            ends_here = b"\n\n" in data or (self._pending.endswith(b"\n") and data.startswith(b"\n"))
            self._pending += data
            if not ends_here:
                if len(self._pending) > MAX_EVENT_BYTES:
                    raise UpstreamFailed(f"The upstream sent an event of over {MAX_EVENT_BYTES >> 20} MiB.")
                return []
            data = bytes(self._pending)
        *blocks, rest = data.split(b"\n\n")
        self._pending[:] = rest
        return [event for block in blocks if (event := _read(block))]

    def flush(self) -> list[Event]:
        """Some servers leave out the last blank line."""
        return self.feed(b"\n\n\n")


def _read(block: bytes) -> Event | None:
    if block.startswith(b"data: {") and b"\n" not in block:
        return Event(block[6:])
    if named := _NAMED_OBJECT.fullmatch(block):
        return Event(named[2], named[1])
    name, lines = b"", []
    for line in block.removeprefix(BOM).split(b"\n"):
        field, _, value = line.partition(b":")
        if field == b"data":
            lines.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.strip()
    data = b"\n".join(lines)
    return Event(data, name) if data.strip() else None
