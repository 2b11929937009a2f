"""What a reply leaves in the store for the requests that follow it."""

from dataclasses import dataclass, field
from typing import Any, Self

from msgspec import Struct, convert
from msgspec.structs import replace

from toolrein.core.conversation import ModelTurn
from toolrein.core.identity import Caller
from toolrein.enforcement.session_lookup import conversation_key
from toolrein.enforcement.sessions import TAINT, TASK, stored_taint
from toolrein.policy.limits import SESSION_LIFE
from toolrein.policy.session import Session
from toolrein.store import Transaction

_STORED_REPLY = "legacy"  # its name in the journal


class SignedPrefix(Struct):
    """How the request was edited when the provider signed its reply to it."""

    hidden: list[str]
    offered: list[str]
    edits: str


class StoredReply(Struct):
    """What we keep about a reply that the provider has stored or signed, and that a later request may cite."""

    session: str
    state: Any  # the dialect's
    prefix: SignedPrefix | None
    upstream: str | None = None  # the one that answered, where there was a choice

    @classmethod
    def read(cls, tx: Transaction, agent: str, key: str, now: float) -> Self | None:
        stored = tx.journal.read(agent, _owner(key), now).get(_STORED_REPLY)
        return None if stored is None else convert(stored, cls)


def _owner(key: str) -> str:
    """A request cites the reply before its session is known, so each reply has a journal of its own."""
    return f"\nreply:{key}"


@dataclass(slots=True)
class JournalChanges:
    entries: dict[str, Any] = field(default_factory=dict)  # of the session's journal, by name
    lookups: dict[str, str] = field(default_factory=dict)  # see `session_lookup`
    replies: dict[str, StoredReply] = field(default_factory=dict)  # by the key that will cite them
    reported: list[str] = field(default_factory=list)  # approvals whose outcome the model has now been told

    def __bool__(self) -> bool:
        return bool(self.entries or self.lookups or self.replies or self.reported)

    def add_session_state(self, session: Session, delivered: ModelTurn | None) -> None:
        """Add a new taint, and a way back to a session that has something to remember."""
        if session.taint != stored_taint(session.journal):
            self.entries[TAINT] = session.taint
        remembers = self.entries or session.journal.keys() - {TASK}
        if delivered and remembers and not (delivered.calls or session.is_followable):
            key = conversation_key([*session.conversation.history, delivered], session.caller.user)
            self.lookups[key or ""] = session.caller.session

    def write(self, tx: Transaction, caller: Caller, now: float) -> None:
        agent, expires = caller.agent, now + SESSION_LIFE
        for name, value in self.entries.items():
            tx.journal.write(agent, caller.session, name, value, expires)
        for key, value in self.lookups.items():
            tx.lookups.put(agent, key, value, expires)
        for key, reply in self.replies.items():
            tx.journal.write(agent, _owner(key), _STORED_REPLY, reply, expires)
        for approval in filter(None, map(tx.approvals.get, self.reported)):
            tx.approvals.put(replace(approval, told=True))
