"""The buttons on a card, and deciding by a press on one.

A button's value names the decision, the call and its revision, and is signed with the store's key. So a press can
decide only what a card offered.
"""

import hmac
import time
from typing import Literal, NamedTuple

from toolrein.approvals import deciding
from toolrein.approvals.notify.delivery import NO_AGENT
from toolrein.approvals.people import DecisionError, Person
from toolrein.core.approvals import Approval
from toolrein.core.errors import StoreDown
from toolrein.policy.policy import Policy
from toolrein.rules.ruleset import RuleSet
from toolrein.store import Store, Transaction
from toolrein.store.keys import Keys

FRESH_SECONDS = 300


class Press(NamedTuple):
    """A press that the chat service has vouched for."""

    service: Literal["slack", "feishu"]
    id: str  # the same in a replay
    time: float
    user: str  # the service's id of whoever pressed
    button: str
    chat: str = ""


def is_fresh(sent: float) -> bool:
    return abs(time.time() - sent) <= FRESH_SECONDS


def button_value(keys: Keys, verb: str, approval: Approval) -> str:
    return _signed(keys, f"{verb}:{approval.id}:{approval.revision}")


async def decide(store: Store, policy: Policy, press: Press) -> str | None:
    """Act on a press. Returns why it decided nothing, for the presser, or None if it counted."""
    offer = press.button.rpartition(":")[0]
    if not (offer.isascii() and press.button.isascii()) or not hmac.compare_digest(
        press.button, _signed(store.keys, offer)
    ):
        return "This button was not made by this toolrein. Decide in the console."
    if not is_fresh(press.time):
        return "This press arrived too late to count. Press again."
    verb, approval_id, revision = offer.split(":")

    def is_first(tx: Transaction) -> bool:
        name, now = f"press: {press.service} {press.id}", time.time()
        seen = tx.lookups.get(NO_AGENT, name, now)
        tx.lookups.put(NO_AGENT, name, "seen", now + 3 * FRESH_SECONDS)
        return not seen

    def act(tx: Transaction) -> None:
        person = _approver(policy.ruleset, press)
        approval = deciding.find(tx, approval_id)
        if approval.status == "pending" and approval.revision != int(revision):
            raise DecisionError(
                "The arguments were edited since this card was drawn. Look at the call again."
            )
        decision = deciding.approve if verb == "approve" else deciding.reject
        decision(tx, policy.ruleset, policy.redactor, person, approval_id, time.time())

    try:
        # In a transaction of its own, so that a press that was refused cannot count later either.
        if not await store.run(is_first):
            return "This press was already received."
        await store.run(act)
    except DecisionError as error:
        return str(error)
    except StoreDown:
        return "toolrein cannot reach its store. Press again in a moment."
    return None


def _signed(keys: Keys, offer: str) -> str:
    return f"{offer}:{keys.digest('chat button', offer).hex()}"


def _approver(ruleset: RuleSet, press: Press) -> Person:
    for name, approver in (ruleset.rules.approvals.approvers or {}).items():
        if getattr(approver, press.service) == press.user:
            return Person(name, for_users=approver.for_users)
    raise DecisionError(
        f"You are not an approver. To become one, ask for `{press.service}: {press.user}` "
        "beside your name in approvals.approvers."
    )
