"""Ranks tools for a user's message, by BM25 and an optional embedding model. Slow work runs in threads."""

import asyncio
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from toolrein.core.cache import Cache
from toolrein.core.conversation import Tool
from toolrein.core.errors import SetupError
from toolrein.relevance.embedding import EmbeddingModel
from toolrein.relevance.index import Index, Scores, ToolTerms, tool_terms
from toolrein.relevance.words import Terms, query_terms, shorten, split_clauses

_MAX_QUERY = 2_000
_MAX_EARLIER = 500
_EARLIER_WEIGHTS = np.array([0.3, 0.2, 0.15])  # newest first
_TYPICAL_BM25 = 10.0  # the BM25 score of about two rare words
_TYPICAL_FUSED = 0.25
_MODEL_WEIGHT = 4.0
_CLOSE_IN_MEANING = 0.2
_TOP = 4  # these best tools keep their places, and lift the tools that resemble them
_SIMILAR_WEIGHT = 3.0
_SIMILAR_WEIGHT_WITH_MODEL = 1.0

_EXTRA = ("onnxruntime", "tokenizers", "huggingface_hub")
_CACHE_BYTES = 32 << 20


class Query(NamedTuple):
    latest: str
    clauses: list[str]
    earlier: list[str]  # newest first
    terms: list[Terms]  # of each of `texts`

    @property
    def texts(self) -> list[str]:
        return [self.latest, *self.clauses, *self.earlier]


_Chooser = Callable[[Index, Query, int, Scores | None], list[int]]


def parse_query(text: str, earlier: Sequence[str] = ()) -> Query:
    latest = shorten(text, _MAX_QUERY)
    recent = [shorten(text, _MAX_EARLIER) for text in reversed(earlier[-len(_EARLIER_WEIGHTS) :])]
    whole, clauses = split_clauses(latest)
    # Earlier messages get no n-grams, which would weigh next to nothing and cost the most to look up.
    terms = [whole, *(each for _, each in clauses), *(Terms(query_terms(text).words, []) for text in recent)]
    return Query(latest, [text for text, _ in clauses], recent, terms)


def _best(index: Index, query: Query, count: int, cosines: Scores | None) -> list[int]:
    """The indices of the best tools, best first. `cosines` has a row for each of the query's texts."""
    rows = _normalized(index.scores(query.terms), _TYPICAL_BM25)
    if cosines is not None:
        centred = cosines - cosines.mean(axis=1, keepdims=True)
        rows = _normalized(rows + _MODEL_WEIGHT * centred, _TYPICAL_FUSED)
    split = 1 + len(query.clauses)
    score = (rows[0] + rows[1:split].max(axis=0)) / 2 if query.clauses else rows[0]
    if query.earlier:
        score = score + (rows[split:] * _EARLIER_WEIGHTS[: len(query.earlier), None]).max(axis=0)

    top = np.argsort(-score, kind="stable")[:_TOP]
    top = top[score[top] > 0]
    if len(top):
        # A job also needs tools that the user did not mention. Those tend to resemble the top ones.
        similarity = score[top] @ index.similarity(top) / score[top].sum()
        weight = _SIMILAR_WEIGHT if cosines is None else _SIMILAR_WEIGHT_WITH_MODEL
        score = score + weight * score.max() * similarity
        score[top] = -np.inf
    order = np.concatenate([top, np.argsort(-score, kind="stable")])
    return [int(at) for at in order[: min(count, len(score))]]


def _matching(index: Index, query: Query, count: int, cosines: Scores | None) -> list[int]:
    found = index.matches(query.latest)
    if cosines is not None:
        found |= cosines[0] - np.median(cosines[0]) > _CLOSE_IN_MEANING
    return [at for at in _best(index, query, len(found), cosines) if found[at]][:count]


def _normalized(rows: Scores, typical: float) -> Scores:
    """Scale each text's scores to a similar range, but lower if its best score is below `typical`."""
    return np.asarray(rows / (rows.max(axis=1, keepdims=True) + typical))


class Ranker:
    """Ranks by BM25, combined with the embedding model whenever that is configured and ready."""

    def __init__(self) -> None:
        self._tool_terms: Cache[Tool, ToolTerms] = Cache(_CACHE_BYTES)
        self._indexes: Cache[tuple[Tool, ...], Index] = Cache(_CACHE_BYTES)
        self._model: EmbeddingModel | None = None

    def use_model(self, name_or_folder: str | None) -> None:
        """Load a model in the background. Naming the same one again does nothing, unless it failed to load."""
        if self._model and self._model.source == name_or_folder and not self._model.failed:
            return
        if name_or_folder and not all(map(find_spec, _EXTRA)):
            raise SetupError("Ranking with a model needs an extra: pip install 'toolrein[semantic]'")
        self.close()
        self._model = EmbeddingModel(name_or_folder) if name_or_folder else None

    def uses_model_for(self, tools: Sequence[Tool]) -> bool:
        """Whether these tools have their vectors. Those that lack one get it in the background."""
        return self._model is not None and self._model.vectors(tools) is not None

    @property
    def model_failed(self) -> bool:
        return self._model is not None and self._model.failed

    async def rank(self, tools: Sequence[Tool], query: str, earlier: Sequence[str], count: int) -> list[str]:
        """The `count` best names for the user's latest message. `earlier` is oldest first."""
        return await self._choose(_best, tuple(tools), parse_query(query, earlier), count)

    async def search(self, tools: Sequence[Tool], query: str, count: int) -> list[str]:
        """Up to `count` names. Unlike `rank`, it leaves out tools that do not match at all."""
        return await self._choose(_matching, tuple(tools), parse_query(query), count)

    def close(self) -> None:
        if self._model:
            self._model.close()
        self._model = None

    async def _choose(self, choose: _Chooser, tools: tuple[Tool, ...], query: Query, count: int) -> list[str]:
        if not tools or count <= 0:
            return []
        index = self._indexes.get(tools) or await asyncio.to_thread(self._build_index, tools)
        cosines = await self._model.cosines(tools, query.texts) if self._model else None
        return [tools[at].name for at in choose(index, query, count, cosines)]

    def _build_index(self, tools: tuple[Tool, ...]) -> Index:
        index = Index([self._terms_of(tool) for tool in tools])
        return self._indexes.put(tools, index, index.nbytes + sum(tool.size for tool in tools))

    def _terms_of(self, tool: Tool) -> ToolTerms:
        if known := self._tool_terms.get(tool):
            return known
        made = tool_terms(tool)
        size = tool.size + sum(each.keys.nbytes + each.counts.nbytes for each in made)
        return self._tool_terms.put(tool, made, size)
