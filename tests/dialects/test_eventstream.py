"""Amazon's binary frames, checked against botocore's reader."""

import struct
from random import Random
from zlib import crc32

import pytest
from botocore.eventstream import EventStreamBuffer

from toolrein.core.errors import UpstreamFailed
from toolrein.dialects.eventstream import FrameReader, event_frame, exception_frame


def read(*pieces):
    reader = FrameReader()
    frames = [frame for piece in pieces for frame in reader.feed(piece)]
    reader.close()
    return frames


def with_headers(head):
    data = struct.pack(">II", 18 + len(head), len(head))
    data += crc32(data).to_bytes(4) + head + b"{}"
    return data + crc32(data).to_bytes(4)


@pytest.mark.parametrize("seed", range(20))
def test_frames_read_as_botocore_reads_them_wherever_reads_end(seed):
    rng = Random(seed)
    makers = rng.choices([event_frame, exception_frame], k=5)
    data = b"".join(make("é" * rng.randrange(9), rng.randbytes(rng.randrange(300))) for make in makers)
    cuts = sorted(rng.choices(range(len(data)), k=30))
    frames = read(*(data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)))
    theirs = EventStreamBuffer()
    theirs.add_data(data)
    assert [each[:2] for each in frames] == [(each.headers, each.payload) for each in theirs]
    assert b"".join(each.raw for each in frames) == data


def test_every_flipped_bit_and_every_cut_is_noticed():
    data = event_frame("a", b"{}")
    flipped = [(int.from_bytes(data) ^ 1 << bit).to_bytes(len(data)) for bit in range(len(data) * 8)]
    for broken in (*flipped, *(data[:end] for end in range(1, len(data)))):
        with pytest.raises(UpstreamFailed, match="broken frame"):
            read(broken)


def test_headers_of_other_types_are_stepped_over():
    values = [b"", b"", bytes(1), bytes(2), bytes(4), bytes(8), b"\0\2ab", b"\0\2ab", bytes(8), bytes(16)]
    head = b"".join(b"\1%d%c%b" % (kind, kind, value) for kind, value in enumerate(values))
    assert read(with_headers(head + b"\1z\7\0\1!"))[0].headers == {"7": "ab", "z": "!"}


@pytest.mark.parametrize("head", [b"\5a", b"\1a\7\0\5b", b"\1a\4\0", b"\1a\x0a\0\0", b"\1\xff\0"])
def test_broken_headers_fail_the_stream(head):
    with pytest.raises(UpstreamFailed, match="headers"):
        read(with_headers(head))


def test_a_huge_frame_is_refused_before_it_is_read():
    lengths = struct.pack(">II", 2**31, 0)
    with pytest.raises(UpstreamFailed, match="MiB"):
        read(lengths + crc32(lengths).to_bytes(4))
