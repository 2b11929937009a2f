"""Turns that the model had and the client never saw, such as a refused call and our answer to it.

They go back into each later request, in the same place, so that prompt caches hit and signatures hold.
They are found again by the reply that the client got at the end of them.
"""

from collections.abc import Iterator

from toolrein.core.concurrency import offload_if_large
from toolrein.core.conversation import History, ModelTurn
from toolrein.core.text import digest, without_spaces
from toolrein.dialects.base import Reply
from toolrein.enforcement.journal import JournalChanges
from toolrein.gateway.flow import Filter

_PREFIX = "detour:"  # of their names in the journal


class HiddenTurns(Filter):
    async def request(self) -> None:
        session = self.flow.session
        if session.journal and any(name.startswith(_PREFIX) for name in session.journal):
            await offload_if_large(session.conversation.size, self._restore)

    def _restore(self) -> None:
        request = self.flow.request
        for ordinal, turn in enumerate(_turns(request.history)):
            hidden = self.flow.session.journal.get(_name(turn, ordinal))
            if hidden and hidden["dialect"] == request.dialect:
                request.restore(turn, hidden["messages"], hidden["shown"])

    def response(self, reply: Reply, delivered: ModelTurn | None, changes: JournalChanges) -> None:
        request = self.flow.request
        if delivered and request.appended:
            name = _name(delivered, sum(1 for _ in _turns(request.history)))
            changes.entries[name] = {
                "dialect": request.dialect,
                "messages": request.appended,
                "shown": reply.shown,
            }


def _name(turn: ModelTurn, ordinal: int) -> str:
    return _PREFIX + (turn.calls[0].id if turn.calls else digest(str(ordinal), without_spaces(turn.text)))


def _turns(history: History) -> Iterator[ModelTurn]:
    return (item for item in history if isinstance(item, ModelTurn))
