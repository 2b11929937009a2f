"""Filtering and ordering approvals, for the API and the command line."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from toolrein.core.approvals import Approval
from toolrein.core.risk import Risk
from toolrein.rules.globs import matches

Order = Literal["oldest", "newest", "riskiest"]

_RANKS = {str(risk): rank for rank, risk in enumerate(sorted(Risk, reverse=True))}
_KEYS: dict[Order, Callable[[Approval], tuple[float, ...]]] = {
    "oldest": lambda each: (each.created,),
    "newest": lambda each: (-each.created,),
    "riskiest": lambda each: (_RANKS[each.record.risk], each.created),
}


class Search(NamedTuple):
    """Each field is a name or a glob. None finds all."""

    tool: str | None = None
    agent: str | None = None
    user: str | None = None

    def finds(self, approval: Approval) -> bool:
        record = approval.record
        return all(
            not wanted or (name is not None and (name == wanted or matches(wanted, name)))
            for wanted, name in zip(self, (record.tool, record.agent, record.user), strict=True)
        )

    def ordered(self, approvals: Iterable[Approval], order: Order) -> list[Approval]:
        """Those that it finds. Ties go by id, so that pages do not overlap."""
        return sorted(filter(self.finds, approvals), key=lambda each: (_KEYS[order](each), each.id))
