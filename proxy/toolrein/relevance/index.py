"""A BM25 index of a set of tools: their names, descriptions and arguments, as words and as n-grams."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolrein.core import jsonio
from toolrein.core.conversation import Tool
from toolrein.relevance.words import Terms, spaced, terms

_NAME_WEIGHT = 2.0
_ARGUMENT_WEIGHT = 0.5
_MAX_NAME = 200
_MAX_TEXT = 2_000
_MAX_SUMMARY = 800
_MAX_SCHEMA = 200_000
_MAX_SCHEMA_NODES = 500

Scores = NDArray[np.floating]
_Integers = NDArray[np.intp]

_K1, _B = 1.2, 0.5  # a long definition is mostly a thorough one, so length is penalised less than usual
_NGRAM_WEIGHT = 0.15
_SHARED_WORDS = 512
_PARTLY_MATCHED_WORDS = 16


class TermCounts(NamedTuple):
    keys: NDArray[np.int64]  # the terms' hashes
    counts: NDArray[np.float32]


class ToolTerms(NamedTuple):
    words: TermCounts
    ngrams: TermCounts


def tool_terms(tool: Tool) -> ToolTerms:
    words: dict[int, float] = defaultdict(float)
    ngrams: dict[int, float] = defaultdict(float)
    arguments = " ".join(_schema_texts(tool.schema))
    for text, weight in (
        (tool.name[:_MAX_NAME], _NAME_WEIGHT),
        (tool.description[:_MAX_TEXT], 1.0),
        (arguments[:_MAX_TEXT], _ARGUMENT_WEIGHT),
    ):
        for counts, found in zip((words, ngrams), terms(text), strict=True):
            for term in found:
                counts[hash(term)] += weight
    return ToolTerms(_term_counts(words), _term_counts(ngrams))


def summary(tool: Tool) -> str:
    """The text that the embedding model is given for a tool."""
    return f"{spaced(tool.name[:_MAX_NAME])}: {tool.description[:_MAX_SUMMARY]}"


def _term_counts(counts: dict[int, float]) -> TermCounts:
    return TermCounts(np.fromiter(counts, np.int64), np.fromiter(counts.values(), np.float32))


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


class Index:
    def __init__(self, tools: Sequence[ToolTerms]) -> None:
        self._words = _Postings([each.words for each in tools])
        self._ngrams = _Postings([each.ngrams for each in tools])
        self._vectors = self._words.shared_terms(_SHARED_WORDS)
        self.nbytes = self._words.nbytes + self._ngrams.nbytes + self._vectors.nbytes

    def scores(self, texts: Sequence[Terms]) -> Scores:
        """A row for each text and a column for each tool."""
        words, ngrams = zip(*texts, strict=True)
        return self._words.scores(words) + _NGRAM_WEIGHT * self._ngrams.scores(ngrams)

    def matches(self, text: str) -> NDArray[np.bool_]:
        """The tools that have one of the text's words, or a word that begins with one."""
        found = self._words.counts(terms(text).words) > 0
        for word in text.split()[:_PARTLY_MATCHED_WORDS]:
            if ngrams := terms(word).ngrams:
                start = [ngram for ngram in ngrams if not ngram.endswith(">")] or ngrams
                found |= self._ngrams.counts(start) == len(set(start))
        return np.asarray(found)

    def similarity(self, tools: _Integers) -> Scores:
        """A row for each of `tools`: its cosine similarity to every tool, by the words that they share."""
        return self._vectors[tools] @ self._vectors.T


class _Postings:
    """An inverted index in flat arrays: for each term, the tools that have it and its BM25 weight in each."""

    def __init__(self, tools: Sequence[TermCounts]) -> None:
        self._size = len(tools)
        keys = np.concatenate([counted.keys for counted in tools])
        order = np.argsort(keys)
        counts = np.concatenate([counted.counts for counted in tools])[order]
        terms_per_tool = [len(counted.keys) for counted in tools]
        self._tools = np.repeat(np.arange(self._size, dtype=np.int32), terms_per_tool)[order]
        self._keys, self._starts, self._frequencies = np.unique(
            keys[order], return_index=True, return_counts=True
        )
        lengths = np.bincount(self._tools, counts, self._size)
        length_norm = _K1 * (1 - _B + _B * lengths / (lengths.mean() or 1))
        idf = np.log1p((self._size - self._frequencies + 0.5) / (self._frequencies + 0.5))
        weights = np.repeat(idf, self._frequencies) * counts * (_K1 + 1) / (counts + length_norm[self._tools])
        self._weights = weights.astype(np.float32)
        self.nbytes = 3 * self._keys.nbytes + 2 * self._weights.nbytes

    def scores(self, texts: Sequence[list[str]]) -> Scores:
        rows, places = self._find(texts)
        cells = rows * self._size + self._tools[places]
        sums = np.bincount(cells, self._weights[places], len(texts) * self._size)
        return sums.reshape(len(texts), self._size).astype(np.float64)

    def counts(self, text: list[str]) -> _Integers:
        """How many of these terms each tool has."""
        return np.bincount(self._tools[self._find([text])[1]], minlength=self._size)

    def shared_terms(self, limit: int) -> Scores:
        """Each tool as a unit vector, cut down to the terms that most tools share."""
        common = np.argsort(-self._frequencies, kind="stable")[:limit]
        common = common[self._frequencies[common] > 1]
        columns, places = self._expand(np.arange(len(common)), common)
        norms = np.sqrt(np.bincount(self._tools, self._weights**2, self._size))
        vectors = np.zeros((self._size, len(common)), np.float32)
        vectors[self._tools[places], columns] = self._weights[places] / norms[self._tools[places]]
        return vectors

    def _find(self, texts: Sequence[list[str]]) -> tuple[_Integers, _Integers]:
        distinct = [dict.fromkeys(text) if len(self._keys) else {} for text in texts]
        keys = np.fromiter(map(hash, chain.from_iterable(distinct)), np.int64)
        rows = np.arange(len(texts)).repeat([len(text) for text in distinct])
        at = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        known = self._keys[at] == keys
        return self._expand(rows[known], at[known])

    def _expand(self, labels: _Integers, at: _Integers) -> tuple[_Integers, _Integers]:
        """The position of every posting of the terms at `at`, each paired with its term's label."""
        spans = self._frequencies[at]
        places = (self._starts[at] - spans.cumsum() + spans).repeat(spans)
        return labels.repeat(spans), places + np.arange(len(places))
