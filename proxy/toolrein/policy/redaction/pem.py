"""Finds PEM private keys. A plain one is taken whole.

But tools number a file's lines, grep names the file, and source code quotes each line. Then only the base64 of
each line is taken, so that a model can still read the rest, and a copy made from placeholders is a valid key.
"""

import re
from collections.abc import Iterable, Iterator

from toolrein.policy.redaction.findings import SensitiveSpan, compile_bytes

_LABEL = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
PATTERN = rf"-----(BEGIN|END) {_LABEL}"

_HEADER = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n]{0,100}\n"
# The closing line is optional: arguments get cut off.
_PLAIN = (
    rf"-----BEGIN {_LABEL}(?:{_HEADER}|[\s\\]*[A-Za-z0-9+/=]+|\s+{_HEADER})+(?:[\s\\]*-----END {_LABEL})?"
)
_WITHIN_PREFIX = re.compile("[:|_.-]|→".encode())
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{2,}=*")
_CASE_CHANGE = re.compile(rb"[a-z][A-Z0-9]")
_SHORTEST_FULL_LINE = 32
_MOST_OTHER_LINES = 8  # in a row: headers, blank lines, and the quotes between lines in source code

Span = tuple[int, int]


def find_keys(data: bytes) -> Iterator[SensitiveSpan]:
    for span in (*_plain_keys(data), *_body_lines(data)):
        yield SensitiveSpan(*span, "private_key", "secret")


def _plain_keys(data: bytes) -> Iterator[Span]:
    for match in compile_bytes(_PLAIN).finditer(data):
        key = match.group()
        # What follows the opening line may be no more than the start of the next line's prefix.
        if (
            key.endswith(b"-----")
            or key.count(b"\n") != 1
            or _is_full_line(key.split()[-1])
            or not _WITHIN_PREFIX.match(data, match.end())
        ):
            yield match.span()


def _body_lines(data: bytes) -> Iterator[Span]:
    """Reads on from each opening line and back from each closing one, as an excerpt may have only one."""
    marks = list(compile_bytes(PATTERN).finditer(data))
    for before, after in zip([None, *marks], [*marks, None], strict=True):
        start, end = before.end() if before else 0, after.start() if after else len(data)
        spans: list[Span] = []
        if before and before.group(1) == b"BEGIN":
            spans += _full_lines(data, _lines_after(data, start, end))
        if after and after.group(1) == b"END":
            spans += _full_lines(data, _lines_before(data, start, end))
            spans += _last_line(data, max(spans)[1], end) if spans else ()
        yield from spans


def _lines_after(data: bytes, start: int, end: int) -> Iterator[Span]:
    while (stop := data.find(b"\n", start, end)) >= 0:
        yield start, stop
        start = stop + 1
    yield start, end


def _lines_before(data: bytes, start: int, end: int) -> Iterator[Span]:
    while (stop := data.rfind(b"\n", start, end)) >= 0:
        yield stop + 1, end
        end = stop
    yield start, end


def _full_lines(data: bytes, lines: Iterable[Span]) -> Iterator[Span]:
    others = 0
    for line in lines:
        runs = [run.span() for run in _BASE64.finditer(data, *line) if _is_full_line(run[0])]
        yield from runs
        others = 0 if runs else others + 1
        if others > _MOST_OTHER_LINES:
            return


def _is_full_line(run: bytes) -> bool:
    """A long path in a line's prefix has the same alphabet, but hardly changes case."""
    return len(run) >= _SHORTEST_FULL_LINE and len(_CASE_CHANGE.findall(run)) >= 3


def _last_line(data: bytes, start: int, end: int) -> list[Span]:
    """The short line, if there is one, between the last full line and the closing one."""
    start, end = data.find(b"\n", start, end), data.rfind(b"\n", start, end)
    runs = [run for run in _BASE64.finditer(data, start, end) if not run[0].isdigit()]
    return [run.span() for run in runs if run[0].endswith(b"=") or run is runs[-1]]
