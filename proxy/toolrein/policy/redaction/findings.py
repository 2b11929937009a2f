"""Spans of sensitive text, and their replacement by `[REDACTED:kind]`."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Group = Literal["secret", "pii", "network", "custom"]

EVERYTHING: frozenset[Group] = frozenset({"secret", "pii", "network", "custom"})
SECRETS: frozenset[Group] = frozenset({"secret"})

# The kind of a value that was removed whole because of its name.
FIELD = "field"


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


def replace(text: str, findings: Iterable[SensitiveSpan]) -> str:
    pieces: list[str] = []
    position = 0
    for finding in findings:
        pieces += text[position : finding.start], marker(finding.kind)
        position = finding.end
    return "".join(pieces) + text[position:]
