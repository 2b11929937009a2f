"""Where a dialect's call ids are optional, some clients drop them. A call is then known again by what led to it."""

from collections.abc import Callable, Iterator
from functools import partial

from toolrein.core.conversation import Call, History, Message, ModelTurn, Result
from toolrein.core.text import digest
from toolrein.policy.fingerprints import fingerprint
from toolrein.policy.loops import arguments_of
from toolrein.store import Transaction


def _marks(history: History, user: str | None) -> Iterator[tuple[Call, Callable[[], str]]]:
    """Each call, and its mark on demand. A mark depends on the id that the call before it has by then."""
    said, earlier_id = "", ""
    for item in history:
        if isinstance(item, Message):
            said = item.text
        for call in item.calls if isinstance(item, ModelTurn) else ():
            yield call, partial(_mark, user, said, earlier_id, call)
            earlier_id = call.id


def _mark(user: str | None, said: str, earlier_id: str, call: Call) -> str:
    return digest("call", user or "", said, earlier_id, fingerprint(call.name, arguments_of(call)))


def marks_for(history: History, delivered: ModelTurn, user: str | None) -> dict[str, str]:
    """The id of each delivered call, by its mark."""
    return {mark(): call.id for call, mark in _marks([*history, delivered], user) if call in delivered.calls}


def recover(tx: Transaction, agent: str, user: str | None, history: History, now: float) -> None:
    for call, mark in _marks(history, user):
        if call.id_is_lost:
            call.id = tx.lookups.get(agent, mark(), now) or call.id
    for item in history:
        if isinstance(item, Result) and item.call:
            item.call_id = item.call.id
