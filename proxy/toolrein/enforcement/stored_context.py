"""What is kept of a conversation that only the provider can read from now on: a cache, or a compacted history."""

from collections.abc import Mapping
from typing import Any, Self

from msgspec import Struct, convert
from msgspec.structs import replace

from toolrein.core.conversation import Origin
from toolrein.core.errors import NotYours
from toolrein.enforcement.sessions import TAINT
from toolrein.policy.limits import SESSION_LIFE
from toolrein.policy.masking import Masked
from toolrein.policy.provenance import Taint, stored_origins
from toolrein.policy.session import Session
from toolrein.store import Transaction

_CONTEXT = "context"  # its name in the journal
MASKED = "masked"  # in a session's journal: the values that a later request might not find again by itself


def stored_masks(journal: Mapping[str, Any]) -> list[Masked]:
    return [Masked(*each) for each in journal.get(MASKED, ())]


class StoredContext(Struct):
    """A request that builds on it is judged as if it had sent that conversation itself."""

    session: str | None  # None for a cache, which many conversations may share
    state: Any  # the dialect's
    taint: list[Any] | None
    masked: list[Masked]
    origins: list[Origin]
    owner: str = ""  # the `owner_suffix` of the verified user who made it

    @classmethod
    def of(cls, session: Session, state: Any, is_shared: bool) -> Self:
        masked = list(session.masker.table.values()) if session.masker else []
        taint = list(session.taint) if session.taint else None
        session_id = None if is_shared else session.caller.session
        return cls(session_id, state, taint, masked, list(session.origins), session.identity.owner)

    @classmethod
    def of_journal(cls, journal: Mapping[str, Any]) -> Self:
        """Of a session whose stored reply is continued in another session."""
        return cls(None, None, journal.get(TAINT), stored_masks(journal), stored_origins(journal))

    @classmethod
    def read(cls, tx: Transaction, agent: str, key: str, now: float) -> Self | None:
        stored = tx.journal.read(agent, _owner(key), now).get(_CONTEXT)
        return None if stored is None else convert(stored, cls)

    def write(self, tx: Transaction, agent: str, key: str, now: float) -> None:
        tx.journal.write(agent, _owner(key), _CONTEXT, self, now + SESSION_LIFE)

    def added_to(self, session: Session) -> Session:
        """A verified user's context is for them alone. A cache made with a key alone serves all of its agent."""
        if self.owner != session.identity.owner and (self.owner or self.session):
            return replace(session, refusal=session.refusal or NotYours(session.policy.shadow))
        if isinstance(session.refusal, NotYours):
            return session
        masked = dict.fromkeys([*self.masked, *stored_masks(session.journal)])
        known = {(each.kind, each.tool, each.text) for each in session.origins}
        earlier = [each for each in self.origins if (each.kind, each.tool, each.text) not in known]
        return replace(
            session,
            taint=session.taint or (Taint(*self.taint) if self.taint else None),
            origins=[*earlier, *session.origins],
            journal={**session.journal, MASKED: list(masked)} if masked else session.journal,
        )


def _owner(key: str) -> str:
    return f"\ncontext:{key}"
