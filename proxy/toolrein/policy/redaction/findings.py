"""Spans of sensitive text: their offsets before and after decoding, and their replacement by `[REDACTED:kind]`.

Detectors work on UTF-8 bytes, since RE2 would encode a `str` again for every search. They see JSON's escapes
resolved, however many times the text was escaped. Quotes stay escaped: their backslashes tell which
closing quote belongs to which opening one.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import re2

Group = Literal["secret", "pii", "network", "custom"]

EVERYTHING: frozenset[Group] = frozenset({"secret", "pii", "network", "custom"})
SECRETS: frozenset[Group] = frozenset({"secret"})

# The kind of a value that was removed whole because of its name.
FIELD = "field"

# With `\\+` in place of a literal first character, the search would be several times slower.
_ESCAPE = re.compile(rb"\\\\*+(?:u([0-9a-fA-F]{4})|([nrt/]))?")
PERCENT_ESCAPE = re.compile(rb"%([0-9a-fA-F]{2})")
_SHORT_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"/": b"/"}
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class SensitiveSpan(NamedTuple):
    start: int
    end: int
    kind: str
    group: Group


def marker(kind: str) -> str:
    return f"[REDACTED:{kind}]"


def merge(findings: Iterable[SensitiveSpan]) -> list[SensitiveSpan]:
    """Sort the spans and join those that overlap. Of two equal spans, the first gives the kind."""
    merged: list[SensitiveSpan] = []
    for finding in sorted(findings, key=lambda each: (each.start, -each.end)):
        if not merged or finding.start >= merged[-1].end:
            merged.append(finding)
        elif finding.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=finding.end)
    return merged


def replace(text: str, findings: Sequence[SensitiveSpan]) -> str:
    if not findings:
        return text
    pieces: list[str] = []
    position = 0
    for finding in findings:
        pieces += text[position : finding.start], marker(finding.kind)
        position = finding.end
    return "".join(pieces) + text[position:]


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def byte_options() -> Any:
    """RE2 options under which any byte is a character, so Chinese works in literals but not in classes."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 32 << 20
    return options


@cache
def compile_bytes(pattern: str) -> Any:
    return re2.compile(encode(pattern), byte_options())


class DecodedText:
    def __init__(self, raw: bytes, as_url: bool = False) -> None:
        self.raw = raw
        # From each offset in `data` onwards, `raw` is ahead by the matching shift.
        self._offsets = [0]
        self._shifts = [0]
        if as_url:
            self.data = PERCENT_ESCAPE.sub(lambda code: self._record(code, bytes([int(code[1], 16)])), raw)
        else:
            self.data = _ESCAPE.sub(self._resolve, raw) if b"\\" in raw else raw

    def _resolve(self, escape: re.Match[bytes]) -> bytes:
        if escape[1] and escape[1] not in (b"0022", b"0027"):
            plain = encode(chr(int(escape[1], 16)))
        elif escape[2]:
            plain = _SHORT_ESCAPES[escape[2]]
        else:
            return escape[0]
        return self._record(escape, plain)

    def _record(self, escape: re.Match[bytes], plain: bytes) -> bytes:
        shift = self._shifts[-1] + len(escape[0]) - len(plain)
        self._offsets.append(escape.end() - shift)
        self._shifts.append(shift)
        return plain

    def in_raw(self, finding: SensitiveSpan) -> SensitiveSpan:
        """Move a finding from offsets in `data` to offsets in `raw`."""
        start, end = (at + self._shifts[bisect_right(self._offsets, at) - 1] for at in finding[:2])
        return SensitiveSpan(start, end, finding.kind, finding.group)

    def in_text(self, findings: list[SensitiveSpan]) -> list[SensitiveSpan]:
        """Move merged findings from offsets in `raw` to offsets in the text."""
        if self.raw.isascii():
            return findings
        moved = []
        position = end = 0
        for finding in findings:
            start = end + self._characters(position, finding.start)
            end = start + self._characters(finding.start, finding.end)
            position = finding.end
            moved.append(SensitiveSpan(start, end, finding.kind, finding.group))
        return moved

    def _characters(self, start: int, end: int) -> int:
        return len(self.raw[start:end].translate(None, _CONTINUATION_BYTES))
