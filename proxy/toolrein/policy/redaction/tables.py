"""Finds secrets in CSV by the name of their column, as in the file of keys that AWS hands out."""

import re
from collections.abc import Iterator

from toolrein.policy.redaction.assignments import is_sensitive, kind_for
from toolrein.policy.redaction.detectors import is_literal
from toolrein.policy.redaction.findings import SensitiveSpan, compile_bytes
from toolrein.policy.redaction.words import is_ordinary

_QUOTE = r'(?:\\*")?'
_NAME = r"(?i:password|passwd|secret|token|key)"
_COLUMN = rf"{_QUOTE}\w[\w -]*{_QUOTE}"
# From the name of a column that may be sensitive to the end of the header.
PATTERN = rf"{_NAME}{_QUOTE}(?:,{_COLUMN})+\r?\n|,{_QUOTE}(?:\w[\w -]*)?{_NAME}{_QUOTE}\r?\n"

_HEADER = rf"{_COLUMN}(?:,{_COLUMN})+\r?\n$"
_LONGEST_HEADER = 1000
_LINE_NUMBER = re.compile(rb"(?: *\d+(?:\t|\xe2\x86\x92|[:|] ))?")
_CELL = re.compile(rb'\\*+"((?:[^"\\\n]|""|\\++(?!"))*+)\\*+"(?=[,\r\n"\\]|\Z)|((?:[^,"\\\r\n]|\\++(?!"))*+)')


def find_columns(data: bytes) -> Iterator[SensitiveSpan]:
    position = 0
    while match := compile_bytes(PATTERN).search(data, position):
        line = data[max(match.end() - _LONGEST_HEADER, position) : match.end()]
        header = compile_bytes(_HEADER).search(line)
        names = [name.strip('\\"\r\n') for name in header.group().decode().split(",")] if header else []
        kinds = {column: kind_for(name) for column, name in enumerate(names) if is_sensitive(name)}
        position = match.end()
        while kinds and len(cells := _cells(data, position)) == len(names):
            for column, kind in kinds.items():
                start, end = cells[column]
                if _is_secret(data[start:end], kind):
                    yield SensitiveSpan(start, end, kind, "secret")
            position = data.find(b"\n", cells[-1][1]) + 1 or len(data)


def _is_secret(value: bytes, kind: str) -> bool:
    """A column named `token` may well hold the words of a text."""
    is_word = kind != "password" and is_ordinary(value.decode("utf-8", "replace"))
    return is_literal(value) and not is_word and not value.startswith(b" ")


def _cells(data: bytes, position: int) -> list[tuple[int, int]]:
    cells = []
    number = _LINE_NUMBER.match(data, position)
    position = number.end() if number else position
    while cell := _CELL.match(data, position):
        cells.append(cell.span(cell.lastindex or 0))
        if not data.startswith(b",", cell.end()):
            break
        position = cell.end() + 1
    return cells
