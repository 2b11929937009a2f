"""What one tool's definition says, as weighted terms."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolrein.core import jsonio
from toolrein.core.conversation import Tool
from toolrein.relevance.words import spaced, terms

_NAME_WEIGHT = 2.0
_ARGUMENT_WEIGHT = 0.5
_MAX_NAME = 200
_MAX_TEXT = 2_000
_MAX_SUMMARY = 800
_MAX_SCHEMA = 200_000
_MAX_SCHEMA_NODES = 500


class Bag(NamedTuple):
    keys: NDArray[np.int64]  # the terms' hashes
    counts: NDArray[np.float32]


class Profile(NamedTuple):
    words: Bag
    pieces: Bag


def profile(tool: Tool) -> Profile:
    words: dict[int, float] = defaultdict(float)
    pieces: dict[int, float] = defaultdict(float)
    arguments = " ".join(_schema_texts(tool.schema))
    for text, weight in (
        (tool.name[:_MAX_NAME], _NAME_WEIGHT),
        (tool.description[:_MAX_TEXT], 1.0),
        (arguments[:_MAX_TEXT], _ARGUMENT_WEIGHT),
    ):
        for counts, found in zip((words, pieces), terms(text), strict=True):
            for term in found:
                counts[hash(term)] += weight
    return Profile(_bag(words), _bag(pieces))


def summary(tool: Tool) -> str:
    """The text that stands for a tool before an embedding model."""
    return f"{spaced(tool.name[:_MAX_NAME])}: {tool.description[:_MAX_SUMMARY]}"


def _bag(counts: dict[int, float]) -> Bag:
    return Bag(np.fromiter(counts, np.int64), np.fromiter(counts.values(), np.float32))


def _schema_texts(schema: bytes) -> Iterator[str]:
    """The arguments' names, descriptions and choices, outermost first."""
    try:
        pending: deque[Any] = deque([jsonio.loads(schema)] if 0 < len(schema) <= _MAX_SCHEMA else [])
    except jsonio.BadJson:
        return
    for _ in range(_MAX_SCHEMA_NODES):
        if not pending:
            return
        match pending.popleft():
            case str(text):
                yield text
            case list(items):
                pending += items
            case dict(node):
                read = ("description", "enum", "const", "items", "anyOf", "oneOf", "allOf")
                pending += [node[key] for key in read if key in node]
                for key in ("properties", "$defs", "definitions"):
                    if isinstance(named := node.get(key), dict):
                        yield from named
                        pending += named.values()
