"""Decides whether a value is gone, from the redacted text alone."""

import json
import re
from collections.abc import Iterable

from benchmarks.redaction.corpus import Sample
from toolrein.policy.redaction import Redactor

_MARKER = re.compile(r"\[REDACTED:\w+\]")
_PIECE = 4


def is_gone(sample: Sample, redacted: str) -> bool:
    """No piece of the value shows, and every character that is left can be put down to its surroundings."""
    left = _MARKER.sub("\0", redacted)
    around = sample.before + sample.after
    pieces = (sample.value[at : at + _PIECE] for at in range(len(sample.value) - _PIECE + 1))
    if any(piece in left and piece not in around for piece in pieces):
        return False
    unused = iter(around)
    return all(character in unused for character in left.replace("\0", ""))


def redact(redactor: Redactor, sample: Sample) -> str:
    """Send the sample the way that a call's arguments go, and return what became of its text."""
    if sample.surrounding == "malformed json":
        return redactor.value(sample.arguments)[0]
    redacted, _ = redactor.value(json.loads(sample.arguments))
    return json.dumps(redacted, ensure_ascii=False) if sample.surrounding == "json" else redacted["input"]


def without(text: str, spans: Iterable[tuple[int, int]]) -> str:
    hidden = {at for start, end in spans for at in range(start, end)}
    return "".join("\0" if at in hidden else character for at, character in enumerate(text))
