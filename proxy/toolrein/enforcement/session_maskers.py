"""Keeps a session's masker between its direct calls, since it is slow to learn thousands of values anew."""

from weakref import WeakKeyDictionary

from toolrein.core.cache import Cache
from toolrein.enforcement.stored_context import MASKED, stored_masks
from toolrein.policy.masking import Masker
from toolrein.policy.policy import Policy
from toolrein.policy.session import Session

_CACHE_BYTES = 32 * 2**20
_VALUE_BYTES = 600  # about what a value takes in a masker, besides its text

_Idle = Cache[tuple[str, str], Masker]  # by agent and session


class SessionMaskers:
    """A masker serves one call at a time, and only calls that begin under the rules that it was made for."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._idle: WeakKeyDictionary[Policy, _Idle] = WeakKeyDictionary()
        self._lent: WeakKeyDictionary[Masker, _Idle] = WeakKeyDictionary()  # with where each goes back to

    def take(self, session: Session) -> Masker:
        """One that knows exactly the values in the session's journal, to which other processes add too."""
        policy, caller = session.policy, session.caller
        idle = self._idle.setdefault(policy, Cache(_CACHE_BYTES))
        masker = idle.pop((caller.agent, caller.session))
        if masker is None or list(map(list, masker.table.values())) != session.journal.get(MASKED):
            masker = Masker(policy.scanner, self._key, caller.agent)
            for masked in stored_masks(session.journal):
                masker.learn(masked)
        self._lent[masker] = idle
        return masker

    def give_back(self, session: Session) -> None:
        if (masker := session.masker) and masker.table and (idle := self._lent.pop(masker, None)):
            size = sum(len(each.value) + _VALUE_BYTES for each in masker.table.values())
            idle.put((session.caller.agent, session.caller.session), masker, size)
