"""The edits that are made to a request before the model sees it, one filter for each feature."""

from typing import NamedTuple, Self

from toolrein.gateway.filters.approvals import LateDecisions
from toolrein.gateway.filters.call_ids import CallIds
from toolrein.gateway.filters.hidden_turns import HiddenTurns
from toolrein.gateway.filters.masking import Masking
from toolrein.gateway.filters.results import ResultShaping
from toolrein.gateway.filters.tools import ToolPruning
from toolrein.gateway.flow import Flow
from toolrein.relevance.rankers import Ranker


class Filters(NamedTuple):
    """They run in this order. Masking comes after those that add or change text."""

    results: ResultShaping
    hidden_turns: HiddenTurns
    tools: ToolPruning
    masking: Masking
    approvals: LateDecisions
    call_ids: CallIds

    @classmethod
    def of(cls, flow: Flow, rankers: Ranker, mask_key: bytes) -> Self:
        return cls(
            ResultShaping(flow),
            HiddenTurns(flow),
            ToolPruning(flow, rankers),
            Masking(flow, mask_key),
            LateDecisions(flow),
            CallIds(flow),
        )
