"""Keeps the texts that a session's model was given, so that trimming the history does not hide where a value came from.

The texts have a journal of their own, and the session's journal only lists their digests. A request whose history
still holds them all, as most do, therefore reads none back and writes only the new ones.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from toolrein.core.conversation import History, Origin, Result
from toolrein.core.identity import Caller
from toolrein.core.text import digest
from toolrein.policy import provenance
from toolrein.policy.limits import SESSION_LIFE
from toolrein.policy.provenance import ORIGIN, ORIGIN_LIST
from toolrein.policy.session import Session
from toolrein.store import Transaction


class Texts(NamedTuple):
    """A history's messages and results, each with the digest of its text."""

    items: list[Origin | Result]
    digests: list[str]

    @classmethod
    def of(cls, history: History) -> "Texts":
        """This is the only pass over the texts. It needs no store, so it can run on a thread."""
        items = [each for each in provenance.texts_in(history) if each.text]
        return cls(items, [digest(each.text) for each in items])


NO_TEXTS = Texts([], [])


def keep(
    tx: Transaction,
    caller: Caller,
    journal: Mapping[str, Any],
    seen: Iterable[tuple[Origin, str]],
    new_entries: dict[str, Any],
    now: float,
) -> list[Origin] | None:
    """Store the new ones of the origins `seen`, which come with the digests of their texts.

    Returns all of the session's, oldest first, or None if some can only be had by `read`.
    """
    agent, owner = caller.agent, provenance.origins_owner(caller.session)
    listed = {name: each for name, each in journal.get(ORIGIN_LIST, {}).items() if each[2] > now}
    position = provenance.next_position(journal)
    found: dict[str, Origin] = {}
    for origin, text_digest in seen:
        name = f"{text_digest}{provenance.kind_of(origin)}:{origin.tool}"
        if name in found:
            continue
        # The same text may come back in answer to another call, and then the first is the one that counts.
        answers = digest(origin.call_id, origin.asked) if origin.asked else origin.call_id
        if name not in listed:
            listed[name], new_entries[ORIGIN_LIST] = (position, answers, now + SESSION_LIFE), listed
            tx.journal.write(agent, owner, ORIGIN + name, (position, origin), now + SESSION_LIFE)
            position += 1
        if listed[name][1] == answers:
            found[name] = origin
    if not listed:
        return provenance.stored_origins(journal)
    if len(found) < len(listed) or any(name.startswith(ORIGIN) for name in journal):
        return None
    return [found[name] for name in listed]


def read(tx: Transaction, session: Session, now: float) -> list[Origin]:
    texts = tx.journal.read(session.caller.agent, provenance.origins_owner(session.caller.session), now)
    return provenance.stored_origins({**session.journal, **texts})
