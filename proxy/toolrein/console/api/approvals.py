import asyncio
import time
from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException

from toolrein.approvals import deciding
from toolrein.approvals.people import Person, is_shown, why_not_allowed
from toolrein.approvals.views import view
from toolrein.console.operations import ApiContext, Backend, Input, Json, Operation
from toolrein.core.approvals import Approval
from toolrein.core.records import ApprovalStatus, Scope
from toolrein.store import Transaction

_INBOX_BATCH = 100
_DECIDED_SHOWN = 10
_DECIDED_SEARCHED = 50


class HeldCall(Struct):
    """An approval. Its text comes from a model or a client: escape it before you show it."""

    id: str
    status: ApprovalStatus
    tool: str
    arguments: Annotated[Json, Meta(description="With credentials and `redact` fields hidden.")]
    free_text: bool
    risk: str
    why: list[str]
    rule: str | None
    agent: str
    user: str | None
    task: str | None
    session: str
    model: str
    request: Annotated[str, Meta(description="The user's last message; empty once the approval has ended.")]
    needed: int
    approved_by: list[str]
    rejected_by: str | None
    rejection_reason: str | None
    revision: Annotated[int, Meta(description="Counts edits.")]
    outcome: Literal["released", "refused"] | None
    scope: Scope
    covers: Annotated[list[str], Meta(description="What a session grant waives. Empty if none is offered.")]
    revoked_by: str | None
    created: str
    expires: str
    decided_at: str | None
    cannot_decide: Annotated[str | None, Meta(description="Why this token may only look, if so.")]


class HeldCalls(Struct):
    pending: list[HeldCall]
    pending_total: int
    decided: list[HeldCall]
    session_grants: Annotated[list[HeldCall], Meta(description="Those in force, newest first.")]


class InboxQuery(Input):
    limit: Annotated[int, Meta(ge=1, le=500)] = 50


class Approve(Input):
    arguments: Annotated[Json | None, Meta(description="All of them, to replace those shown.")] = None
    revision: Annotated[int | None, Meta(description="The one you saw. A later edit then gives 409.")] = None
    scope: Annotated[Scope, Meta(description="`session` also waives `covers` from now on.")] = "once"


class Reject(Input):
    why: Annotated[str | None, Meta(description="The model is told this.")] = None


class Inbox:
    """The pending approvals that a person may see. Pages poll every second, so they are cached."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._cached: dict[str, Approval] = {}  # without their content: who may decide does not depend on it
        self._updating = asyncio.Lock()

    async def pending_ids(self, person: Person) -> list[str]:
        """Oldest first."""
        async with self._updating:
            while await self._backend.store.read(self._update):  # noqa: ASYNC110 (a pause, not a poll)
                await asyncio.sleep(0)
        ruleset = self._backend.policy().ruleset
        shown = [each for each in self._cached.values() if is_shown(ruleset, person, each)]
        return [each.id for each in sorted(shown, key=lambda each: each.created)]

    def _update(self, tx: Transaction) -> bool:
        """Bring one batch of the cache up to date. True if more remain."""
        pending = tx.approvals.pending_ids()
        for ended in self._cached.keys() - pending:
            del self._cached[ended]
        unknown = list(pending - self._cached.keys())
        for approval in filter(None, map(tx.approvals.get, unknown[:_INBOX_BATCH])):
            approval.end()
            self._cached[approval.id] = approval
        return len(unknown) > _INBOX_BATCH


def operations(inbox: Inbox) -> list[Operation]:
    async def list_approvals(context: ApiContext, query: InboxQuery) -> Json:
        person, ruleset = context.visitor.person, context.backend.policy().ruleset
        ids = await inbox.pending_ids(person)

        def read(tx: Transaction) -> Json:
            pending = filter(None, map(tx.approvals.get, ids[: query.limit]))
            recent = tx.approvals.granted(_DECIDED_SEARCHED) + tx.approvals.recently_ended(_DECIDED_SEARCHED)
            decided = [_view(context, each) for each in recent if is_shown(ruleset, person, each)]
            decided.sort(key=lambda each: each["decided_at"] or each["expires"], reverse=True)
            grants = tx.approvals.session_grants(time.time())
            return {
                "pending": [_view(context, each) for each in pending if each.status == "pending"],
                "pending_total": len(ids),
                "decided": decided[:_DECIDED_SHOWN],
                "session_grants": [
                    _view(context, each) for each in grants if is_shown(ruleset, person, each)
                ],
            }

        return await context.backend.store.read(read)

    listing = "Pending approvals, oldest first, and the latest decided"
    one = "/api/approvals/{id}"
    return [
        Operation("GET", "/api/approvals", listing, list_approvals, HeldCalls, InboxQuery),
        Operation("GET", one, "One approval", get_approval, HeldCall),
        Operation("POST", f"{one}/approve", "Approve a call, perhaps with edits", approve, HeldCall, Approve),
        Operation("POST", f"{one}/reject", "Reject a call", reject, HeldCall, Reject),
        Operation("POST", f"{one}/revoke", "End a session grant", revoke, HeldCall),
    ]


async def get_approval(context: ApiContext, _: Input) -> Json:
    approval = await context.backend.store.read(
        lambda tx: deciding.find(tx, context.request.path_params["id"])
    )
    if not is_shown(context.backend.policy().ruleset, context.visitor.person, approval):
        raise HTTPException(404, f"There is no approval {approval.id}.")
    return _view(context, approval)


async def approve(context: ApiContext, given: Approve) -> Json:
    return await _decide(context, deciding.approve, given.arguments, given.revision, given.scope)


async def reject(context: ApiContext, given: Reject) -> Json:
    return await _decide(context, deciding.reject, given.why)


async def revoke(context: ApiContext, _: Input) -> Json:
    return await _decide(context, deciding.revoke)


async def _decide(context: ApiContext, decision: Callable[..., Approval], *details: object) -> Json:
    policy, person = context.backend.policy(), context.visitor.person
    approval_id = context.request.path_params["id"]
    approval = await context.backend.store.run(
        lambda tx: decision(tx, policy.ruleset, policy.redactor, person, approval_id, time.time(), *details)
    )
    context.backend.decided()
    return _view(context, approval)


def _view(context: ApiContext, approval: Approval) -> Json:
    refusal = why_not_allowed(context.backend.policy().ruleset, context.visitor.person.name, approval)
    return {**view(approval), "cannot_decide": refusal}
