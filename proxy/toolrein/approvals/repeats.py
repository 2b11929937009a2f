"""Remembers approved calls that were released, so that an approver is told when the same call is held again.

The session is no part of the key, because an application that retries often starts a new one.
"""

from typing import NamedTuple

from toolrein.core.approvals import Approval
from toolrein.policy.fingerprints import exact_fingerprint
from toolrein.store import Transaction

_REMEMBERED_SECONDS = 3600


class Release(NamedTuple):
    approval_id: str
    time: float


def note_release(tx: Transaction, approval: Approval, now: float) -> None:
    for key in _keys(approval):
        tx.lookups.put(approval.record.agent, key, f"{approval.id} {now}", now + _REMEMBERED_SECONDS)


def earlier_release(tx: Transaction, approval: Approval, now: float) -> Release | None:
    for key in _keys(approval):
        if found := tx.lookups.get(approval.record.agent, key, now):
            approval_id, time = found.split()
            return Release(approval_id, float(time))
    return None


def _keys(approval: Approval) -> list[str]:
    """For the call as the model made it, and as it was edited."""
    edited = [exact_fingerprint(approval.tool, approval.arguments)] if approval.revision else []
    return [f"released:{each}:{approval.record.user or ''}" for each in (approval.fingerprint, *edited)]
