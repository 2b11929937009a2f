"""Amazon's binary event stream, in which Bedrock streams replies.

A frame is its total length and that of its headers, their CRC32, the headers, a payload, and a CRC32 of it all.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

from toolrein.core.errors import UpstreamFailed
from toolrein.dialects import sse

CONTENT_TYPE = b"application/vnd.amazon.eventstream"
_PRELUDE = struct.Struct(">III")
_BYTES, _TEXT = 6, 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # of a header's value, by its type


class Frame(NamedTuple):
    headers: dict[str, str]  # those whose value is text
    payload: bytes
    raw: bytes  # as it came


def event_frame(kind: str, payload: bytes) -> bytes:
    return _frame(
        {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}, payload
    )


def exception_frame(kind: str, payload: bytes) -> bytes:
    return _frame(
        {":exception-type": kind, ":content-type": "application/json", ":message-type": "exception"}, payload
    )


def _frame(headers: dict[str, str], payload: bytes) -> bytes:
    pairs = ((name.encode(), value.encode()) for name, value in headers.items())
    head = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", _TEXT, len(value)) + value for name, value in pairs
    )
    lengths = struct.pack(">II", _PRELUDE.size + len(head) + len(payload) + 4, len(head))
    body = lengths + crc32(lengths).to_bytes(4) + head + payload
    return body + crc32(body).to_bytes(4)


class FrameReader:
    """Splits a stream into frames, wherever its reads end. Raises UpstreamFailed on a broken one."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Frame]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _PRELUDE.size:
            total, head, checksum = _PRELUDE.unpack_from(buffer)
            if checksum != crc32(buffer[:8]) or total < _PRELUDE.size + head + 4:
                raise _broken("its lengths are wrong")
            if total > sse.MAX_EVENT_BYTES:
                raise _broken(f"it is over {sse.MAX_EVENT_BYTES >> 20} MiB")
            if len(buffer) < total:
                return
            raw = bytes(buffer[:total])
            del buffer[:total]
            if crc32(raw[:-4]).to_bytes(4) != raw[-4:]:
                raise _broken("its checksum is wrong")
            end = _PRELUDE.size + head
            yield Frame(_read_headers(raw[_PRELUDE.size : end]), raw[end:-4], raw)

    def close(self) -> None:
        if self._buffer:
            raise _broken("the stream ends inside it")


def _read_headers(data: bytes) -> dict[str, str]:
    headers, at = {}, 0
    try:
        while at < len(data):
            name, at = data[at + 1 : at + 1 + data[at]].decode(), at + 1 + data[at]
            kind, at = data[at], at + 1
            size = _FIXED_SIZES.get(kind)
            if kind in (_BYTES, _TEXT):
                size, at = int.from_bytes(data[at : at + 2]), at + 2
            if size is None or at + size > len(data):
                raise _broken("its headers cannot be read")
            if kind == _TEXT:
                headers[name] = data[at : at + size].decode()
            at += size
    except (IndexError, UnicodeDecodeError):
        raise _broken("its headers cannot be read") from None
    return headers


def _broken(why: str) -> UpstreamFailed:
    return UpstreamFailed(f"The upstream sent a broken frame: {why}.", retry_may_help=True)
