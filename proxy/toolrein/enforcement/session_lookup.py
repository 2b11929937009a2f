"""Finds a request's session, also where no header names it.

The store keeps lookup keys for this: digests of things that a later request will show again.
"""

import re
import secrets
from collections.abc import Iterator

from msgspec import Struct

from toolrein.approvals import leases
from toolrein.core.approvals import APPROVAL_ID
from toolrein.core.conversation import Call, History, Message, ModelTurn, Result
from toolrein.core.identity import Identity
from toolrein.core.records import ReleasedCall
from toolrein.core.text import digest, ordered_id, without_spaces
from toolrein.policy.arguments import arguments_of
from toolrein.policy.fingerprints import fingerprint
from toolrein.policy.policy import Policy
from toolrein.policy.session import Conversation
from toolrein.store import Transaction

_APPROVAL_ID = re.compile(APPROVAL_ID)
_OUR_SESSIONS = "ses_"  # those that no client named
_MOST_IDS_TRIED = 8
_RETRY_WINDOW_SECONDS = 3600  # three attempts that each wait out an SDK's timeout


class LookupKeys(Struct, frozen=True):
    """What a door knows, besides the conversation, that can tie a request to its session."""

    continued_session: str | None = None  # that of the stored reply which the request continues
    conversation: str | None = None  # its `conversation_key`, if the door has worked it out ahead
    ids_are_optional: bool = False  # the client may have dropped the ids of its calls


def followed_session(policy: Policy, history: History, released: dict[str, ReleasedCall]) -> str | None:
    """The session of the latest call that we released."""
    for item in reversed(history if released else []):
        if isinstance(item, Result) and item.call is None and item.call_id in released:
            return released[item.call_id].session
        for call in reversed(item.calls) if isinstance(item, ModelTurn) else ():
            if call.id in released and released[call.id].tool == policy.stored_name(call.name):
                return released[call.id].session
    return None


def recognised_session(
    tx: Transaction, identity: Identity, conversation: Conversation, keys: LookupKeys, now: float
) -> str | None:
    """For a request with no released call: by an approval's id in its text, its words, or its very bytes."""
    agent, history = identity.agent, conversation.history

    def candidates() -> Iterator[str | None]:
        yield from _sessions_in_notes(tx, agent, history)
        # Only a session with a journal is saved under its words, and digesting them all takes time.
        if tx.journal.has_entries() and (
            key := keys.conversation or conversation_key(history, identity.user)
        ):
            yield tx.lookups.get(agent, key, now)
        if identity.is_retry:
            yield tx.lookups.get(agent, conversation.digest(), now)
        yield from _sessions_of_same_request(tx, agent, conversation.digest(), now)

    return next((session for session in candidates() if session and identity.owns(session)), None)


def start_session(tx: Transaction, identity: Identity, conversation: Conversation, now: float) -> str:
    session = new_session_id(identity)
    tx.lookups.put(identity.agent, conversation.digest(), session, now + _RETRY_WINDOW_SECONDS)
    return session


def new_session_id(identity: Identity) -> str:
    """Any caller of the agent who knows it can join the session, so it must not be guessable."""
    return _OUR_SESSIONS + ordered_id(secrets.token_bytes(12)) + identity.owner


def conversation_key(history: History, user: str | None) -> str | None:
    """A digest of a conversation up to its last model turn. It ties one with no calls to its session."""
    for last in range(len(history) - 1, -1, -1):
        if isinstance(history[last], ModelTurn):
            texts = [without_spaces(item.text) for item in history[: last + 1]]
            return digest("conversation", user or "", *texts)
    return None


def call_keys(history: History, delivered: ModelTurn, user: str | None) -> dict[str, str]:
    """The id of each delivered call, under a digest of what led to it, for clients that drop ids.

    For a client that is seen to drop them, each also gets a hint: see `recover_ids`.
    """
    keys, calls, earlier_id, drops_ids = {}, set(delivered.calls), "", False
    for call, message, place in _calls([*history, delivered]):
        if call in calls:
            made = fingerprint(call.name, arguments_of(call))
            keys[_key(user, message, earlier_id, made)] = call.id
            if drops_ids:
                keys[_hint_key(user, message, place, made)] = call.id
        else:
            drops_ids = drops_ids or call.id_is_lost
        earlier_id = call.id
    return keys


def recover_ids(tx: Transaction, identity: Identity, history: History, now: float) -> None:
    """Put back into the history the ids that `call_keys` saved. Each run sets them all afresh.

    A key holds the id of the call before it, so PostgreSQL would be asked for one key after another. A hint
    needs no id, and tells which key is likely to be next, so that all are asked for together. Runs that are
    alike overwrite each other's hints, so a hint never decides an id.
    """
    agent, user = identity.agent, identity.user
    earlier_id = hinted_id = ""
    for call, message, place in _calls(history):
        hint = None
        if call.id_is_lost:
            made = fingerprint(call.name, arguments_of(call))
            found = tx.lookups.get(agent, _key(user, message, earlier_id, made), now)
            call.id = found or call.stand_in_id
            if hinted_id != earlier_id:
                tx.lookups.get(agent, _key(user, message, hinted_id, made), now)  # for the next run
            if not found:
                hint = tx.lookups.get(agent, _hint_key(user, message, place, made), now)
        earlier_id, hinted_id = call.id, hint or call.id
    for item in history:
        if isinstance(item, Result) and item.call:
            item.call_id = item.call.id


def _calls(history: History) -> Iterator[tuple[Call, str, int]]:
    """Each call, the last message before it, and its number among the calls since that message."""
    message, place = "", 0
    for item in history:
        if isinstance(item, Message):
            message, place = item.text, 0
        for call in item.calls if isinstance(item, ModelTurn) else ():
            place += 1
            yield call, message, place


def _key(user: str | None, message: str, earlier_id: str, call_fingerprint: str) -> str:
    return digest("call", user or "", message, earlier_id, call_fingerprint)


def _hint_key(user: str | None, message: str, place: int, call_fingerprint: str) -> str:
    return digest("call hint", user or "", message, str(place), call_fingerprint)


def _sessions_in_notes(tx: Transaction, agent: str, history: History) -> Iterator[str]:
    """The sessions of the approvals that the conversation mentions, latest first."""
    mentioned = _APPROVAL_ID.findall(
        "\n".join([item.text for item in history if isinstance(item, ModelTurn)])
    )
    for approval_id in reversed(mentioned[-_MOST_IDS_TRIED:]):
        approval = tx.approvals.get(approval_id)
        if approval and approval.record.agent == agent:
            yield approval.record.session


def _sessions_of_same_request(tx: Transaction, agent: str, request_digest: str, now: float) -> Iterator[str]:
    """The same body is another run, unless its first sending was left unanswered or has been approved."""
    for approval in tx.approvals.by_request(agent, request_digest):
        unanswered = not (approval.answered or leases.is_alive(tx, approval.holder, now))
        if approval.record.session.startswith(_OUR_SESSIONS) and (
            approval.status == "approved" or unanswered
        ):
            yield approval.record.session
