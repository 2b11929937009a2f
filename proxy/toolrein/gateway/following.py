"""Which session a request belongs to."""

import re
import secrets
import time
from dataclasses import dataclass

from toolrein.approvals import holders
from toolrein.core.approvals import APPROVAL_ID
from toolrein.core.cache import lazy
from toolrein.core.conversation import History, ModelTurn, Result
from toolrein.core.text import digest
from toolrein.dialects.base import Request
from toolrein.gateway import detours
from toolrein.gateway.identity import Identity
from toolrein.gateway.legacy import Legacy
from toolrein.policy.policy import Policy
from toolrein.store import ReleasedCall, Transaction

_APPROVAL_ID = re.compile(APPROVAL_ID)
_OUR_SESSIONS = "ses_"  # those that no client named
_MOST_IDS_TRIED = 8
_RETRY_WINDOW_SECONDS = 3600  # three attempts that each wait out an SDK's timeout


@dataclass
class Clues:
    """What can tie a request to its session when nothing names one. Each takes a pass over the whole body."""

    identity: Identity
    request: Request
    path: str = ""
    body: bytes = b""
    key: bytes = b""

    @lazy
    def body_digest(self) -> str:
        return digest(self.path, self.identity.user or "", self.body, key=self.key)

    @lazy
    def conversation(self) -> str | None:
        return detours.conversation_mark(self.request.history, self.identity.user)


def find_session(
    tx: Transaction,
    policy: Policy,
    clues: Clues,
    released: dict[str, ReleasedCall],
    legacy: Legacy | None,
    now: float,
) -> tuple[str | None, bool]:
    """The session if it has been seen before, and whether the next request will lead back to it unaided."""
    identity, history = clues.identity, clues.request.history
    session = identity.session or _followed(policy, history, released) or (legacy.session if legacy else None)
    is_followable = session is not None
    session = session or _session_in_notes(tx, identity.agent, history)
    if session is None and clues.conversation:
        session = tx.lookups.get(identity.agent, clues.conversation, now)
    if session is None and identity.is_retry:
        session = tx.lookups.get(identity.agent, clues.body_digest, now)
    return session or _session_of_same_request(tx, identity.agent, clues.body_digest), is_followable


def start_session(tx: Transaction, clues: Clues, now: float) -> str:
    session = new_session_id()
    tx.lookups.put(clues.identity.agent, clues.body_digest, session, now + _RETRY_WINDOW_SECONDS)
    return session


def new_session_id() -> str:
    return _OUR_SESSIONS + secrets.token_hex(12)


def _followed(policy: Policy, history: History, released: dict[str, ReleasedCall]) -> str | None:
    """The session of the latest call that we released."""
    for item in reversed(history if released else []):
        if isinstance(item, Result) and item.call is None and item.call_id in released:
            return released[item.call_id].session
        for call in reversed(item.calls) if isinstance(item, ModelTurn) else ():
            if call.id in released and released[call.id].tool == policy.stored_name(call.name):
                return released[call.id].session
    return None


def _session_in_notes(tx: Transaction, agent: str, history: History) -> str | None:
    """The session of the latest approval that the conversation mentions."""
    mentioned = _APPROVAL_ID.findall(
        "\n".join([item.text for item in history if isinstance(item, ModelTurn)])
    )
    for approval_id in reversed(mentioned[-_MOST_IDS_TRIED:]):
        approval = tx.approvals.get(approval_id)
        if approval and approval.record.agent == agent:
            return approval.record.session
    return None


def _session_of_same_request(tx: Transaction, agent: str, request_digest: str) -> str | None:
    """The same body is another run, unless its first sending was left unanswered or has been approved."""
    for approval in tx.approvals.by_request(agent, request_digest):
        unanswered = not (approval.answered or holders.is_alive(tx, approval.holder, time.time()))
        if approval.record.session.startswith(_OUR_SESSIONS) and (
            approval.status == "approved" or unanswered
        ):
            return approval.record.session
    return None
