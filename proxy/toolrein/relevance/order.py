"""Turns the scores of a request's parts into one order of tools."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toolrein.relevance.index import Index, Scores
from toolrein.relevance.words import Terms, asked_terms, read_clauses, shorten

_MAX_QUERY = 2_000
_MAX_EARLIER = 500
_EARLIER_WEIGHTS = np.array([0.3, 0.2, 0.15])  # newest first
_FAIR_MATCH = 10.0  # the BM25 score of about two rare words
_FAIR_FUSED = 0.25
_MODEL_WEIGHT = 4.0
_CLOSE_IN_MEANING = 0.2
_LEADERS = 4
_KIN_WEIGHT = 3.0
_KIN_WEIGHT_WITH_MODEL = 1.0


class Request(NamedTuple):
    latest: str
    clauses: list[str]
    earlier: list[str]  # newest first
    terms: list[Terms]  # of each of `texts`

    @property
    def texts(self) -> list[str]:
        return [self.latest, *self.clauses, *self.earlier]


def read_request(query: str, earlier: Sequence[str] = ()) -> Request:
    latest = shorten(query, _MAX_QUERY)
    recent = [shorten(text, _MAX_EARLIER) for text in reversed(earlier[-len(_EARLIER_WEIGHTS) :])]
    whole, clauses = read_clauses(latest)
    # Pieces of earlier words would weigh next to nothing, and cost the most to look up.
    terms = [whole, *(each for _, each in clauses), *(Terms(asked_terms(text).words, []) for text in recent)]
    return Request(latest, [text for text, _ in clauses], recent, terms)


def best(index: Index, request: Request, count: int, cosines: Scores | None = None) -> list[int]:
    """The places of the best tools. `cosines` has a row for each of the request's texts."""
    rows = _levelled(index.scores(request.terms), _FAIR_MATCH)
    if cosines is not None:
        rows = _levelled(rows + _MODEL_WEIGHT * (cosines - cosines.mean(axis=1, keepdims=True)), _FAIR_FUSED)
    split = 1 + len(request.clauses)
    fit = (rows[0] + rows[1:split].max(axis=0)) / 2 if request.clauses else rows[0]
    if request.earlier:
        fit = fit + (rows[split:] * _EARLIER_WEIGHTS[: len(request.earlier), None]).max(axis=0)

    leaders = np.argsort(-fit, kind="stable")[:_LEADERS]
    leaders = leaders[fit[leaders] > 0]
    if len(leaders):
        # A job needs tools that nobody names, and those are described much like the ones that are named.
        kinship = fit[leaders] @ index.likeness(leaders) / fit[leaders].sum()
        fit = fit + (_KIN_WEIGHT if cosines is None else _KIN_WEIGHT_WITH_MODEL) * fit.max() * kinship
        fit[leaders] = -np.inf
    return [
        int(at) for at in np.concatenate([leaders, np.argsort(-fit, kind="stable")])[: min(count, len(fit))]
    ]


def matching(index: Index, request: Request, count: int, cosines: Scores | None = None) -> list[int]:
    found = index.matches(request.latest)
    if cosines is not None:
        found |= cosines[0] - np.median(cosines[0]) > _CLOSE_IN_MEANING
    return [at for at in best(index, request, len(found), cosines) if found[at]][:count]


def _levelled(rows: Scores, fair: float) -> Scores:
    """Gives each text about the same say, but less to one whose best score is below `fair`."""
    return np.asarray(rows / (rows.max(axis=1, keepdims=True) + fair))
