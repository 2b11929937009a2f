"""BM25 over one set of tools, and how alike those tools are."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from toolrein.relevance.profiles import Bag, Profile
from toolrein.relevance.words import Terms, terms

Scores = NDArray[np.floating]

_K1, _B = 1.2, 0.5  # a long definition is mostly a thorough one, so length costs less than usual
_PIECE_WEIGHT = 0.15
_SHARED_WORDS = 512
_PARTLY_MATCHED_WORDS = 16


class Index:
    def __init__(self, profiles: Sequence[Profile]) -> None:
        self._words = _Postings([each.words for each in profiles])
        self._pieces = _Postings([each.pieces for each in profiles])
        self._traits = self._words.shared_terms(_SHARED_WORDS)
        self.nbytes = self._words.nbytes + self._pieces.nbytes + self._traits.nbytes

    def scores(self, texts: Sequence[Terms]) -> Scores:
        """A row for each text and a column for each tool."""
        words, pieces = zip(*texts, strict=True)
        return self._words.scores(words) + _PIECE_WEIGHT * self._pieces.scores(pieces)

    def matches(self, text: str) -> NDArray[np.bool_]:
        """The tools that have one of the text's words, or a word that begins with one."""
        found = self._words.counts(terms(text).words) > 0
        for word in text.split()[:_PARTLY_MATCHED_WORDS]:
            if pieces := terms(word).pieces:
                start = [piece for piece in pieces if not piece.endswith(">")] or pieces
                found |= self._pieces.counts(start) == len(set(start))
        return np.asarray(found)

    def likeness(self, tools: NDArray[np.intp]) -> Scores:
        """A row for each of `tools`: how much of its wording every tool shares, from 0 to 1."""
        return self._traits[tools] @ self._traits.T


class _Postings:
    """For each term, the tools that have it and what it is worth to each, in flat arrays."""

    def __init__(self, bags: Sequence[Bag]) -> None:
        self._size = len(bags)
        keys = np.concatenate([bag.keys for bag in bags])
        order = np.argsort(keys)
        counts = np.concatenate([bag.counts for bag in bags])[order]
        self._tools = np.repeat(np.arange(self._size, dtype=np.int32), [len(bag.keys) for bag in bags])[order]
        self._keys, self._starts, self._spans = np.unique(keys[order], return_index=True, return_counts=True)
        lengths = np.bincount(self._tools, counts, self._size)
        damping = _K1 * (1 - _B + _B * lengths / (lengths.mean() or 1))
        rarity = np.log1p((self._size - self._spans + 0.5) / (self._spans + 0.5))
        worth = np.repeat(rarity, self._spans) * counts * (_K1 + 1) / (counts + damping[self._tools])
        self._worth = worth.astype(np.float32)
        self.nbytes = 3 * self._keys.nbytes + 2 * self._worth.nbytes

    def scores(self, texts: Sequence[list[str]]) -> Scores:
        rows, places = self._find(texts)
        cells = rows * self._size + self._tools[places]
        sums = np.bincount(cells, self._worth[places], len(texts) * self._size)
        return sums.reshape(len(texts), self._size).astype(np.float64)

    def counts(self, text: list[str]) -> NDArray[np.intp]:
        """How many of these terms each tool has."""
        return np.bincount(self._tools[self._find([text])[1]], minlength=self._size)

    def shared_terms(self, limit: int) -> Scores:
        """Each tool as a unit vector, cut down to the terms that most tools share."""
        common = np.argsort(-self._spans, kind="stable")[:limit]
        common = common[self._spans[common] > 1]
        columns, places = self._expand(np.arange(len(common)), common)
        norms = np.sqrt(np.bincount(self._tools, self._worth**2, self._size))
        vectors = np.zeros((self._size, len(common)), np.float32)
        vectors[self._tools[places], columns] = self._worth[places] / norms[self._tools[places]]
        return vectors

    def _find(self, texts: Sequence[list[str]]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        distinct = [dict.fromkeys(text) if len(self._keys) else {} for text in texts]
        keys = np.fromiter(map(hash, chain.from_iterable(distinct)), np.int64)
        rows = np.arange(len(texts)).repeat([len(text) for text in distinct])
        at = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        known = self._keys[at] == keys
        return self._expand(rows[known], at[known])

    def _expand(
        self, labels: NDArray[np.intp], at: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The place of every posting of the terms `at`, each with its term's label."""
        spans = self._spans[at]
        places = (self._starts[at] - spans.cumsum() + spans).repeat(spans)
        return labels.repeat(spans), places + np.arange(len(places))
