import asyncio
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException

from toolrein.approvals import deciding
from toolrein.approvals.people import DecisionError, Person, is_shown, why_not_allowed, why_not_approve
from toolrein.approvals.quorum import has_voted, quorum_of
from toolrein.approvals.search import Order, Search
from toolrein.approvals.views import current_view, is_awaited
from toolrein.console.operations import ApiContext, Backend, Input, Json, Operation
from toolrein.core.approvals import Approval, Edit
from toolrein.core.records import ApprovalStatus, Scope
from toolrein.store import Transaction

_INBOX_BATCH = 100
_DECIDED_SHOWN = 10
_DECIDED_SEARCHED = 50
_UNCOLLECTED_SEARCHED = 200


class Release(Struct):
    id: str
    released: str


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
    user_verified: Annotated[bool, Meta(description="A token named the user. Otherwise the client did.")]
    task: str | None
    session: str
    model: str | None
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
    edits: Annotated[list[Edit], Meta(description="The latest ten, oldest first; empty once it has ended.")]
    refusal: Annotated[str | None, Meta(description="Why it was refused after it was approved.")]
    agent_waiting: Annotated[bool, Meta(description="A reply is being held open for it.")]
    void_votes: Annotated[list[str], Meta(description="Who approved it, and no longer may.")]
    unreachable: Annotated[str | None, Meta(description="Why it cannot get enough votes, if so.")]
    repeats: Annotated[Release | None, Meta(description="The same call, released within the last hour.")]
    cannot_decide: Annotated[str | None, Meta(description="Why this token may only look, if so.")]
    cannot_approve: Annotated[str | None, Meta(description="Why this token may at most reject, if so.")]
    has_voted: Annotated[bool, Meta(description="It is pending, and this person's approval is counted.")]


class HeldCalls(Struct):
    pending: list[HeldCall]
    pending_total: Annotated[int, Meta(description="Those that match, on all pages.")]
    names: Annotated[
        dict[str, list[str]], Meta(description="Each `tool`, `agent` and `user` that is pending.")
    ]
    uncollected: Annotated[list[HeldCall], Meta(description="Approved, and not yet collected by the agent.")]
    decided: list[HeldCall]
    session_grants: Annotated[list[HeldCall], Meta(description="Those in force, newest first.")]


class InboxQuery(Input):
    limit: Annotated[int, Meta(ge=1, le=500)] = 50
    offset: Annotated[int, Meta(ge=0)] = 0
    tool: Annotated[str | None, Meta(description="A name or a glob, as are `agent` and `user`.")] = None
    agent: str | None = None
    user: str | None = None
    waiting: Annotated[bool, Meta(description="Only pending calls whose agent is still waiting.")] = False
    order: Order = "oldest"


class Approve(Input):
    arguments: Annotated[Json | None, Meta(description="All of them, to replace those shown.")] = None
    revision: Annotated[int | None, Meta(description="The one you saw. A later edit then gives 409.")] = None
    scope: Annotated[Scope, Meta(description="`session` also waives `covers` from now on.")] = "once"


class Reject(Input):
    why: Annotated[str | None, Meta(description="The model is told this.")] = None


class Chosen(Input):
    id: str
    revision: Annotated[int | None, Meta(description="The one you saw.")] = None


class DecideSeveral(Input):
    decision: Literal["approve", "reject"]
    approvals: Annotated[list[Chosen], Meta(min_length=1, max_length=100)]
    why: Annotated[str | None, Meta(description="The reason for a rejection.")] = None


class Outcome(Struct):
    id: str
    status: Annotated[ApprovalStatus | None, Meta(description="Null if the decision was not taken.")]
    error: str | None


class Outcomes(Struct):
    results: list[Outcome]


class Inbox:
    """The pending approvals that a person may see. Pages poll every second, so they are cached."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._cached: dict[str, Approval] = {}  # without their content: who may decide does not depend on it
        self._updating = asyncio.Lock()

    async def pending_ids(self, person: Person) -> list[str]:
        return [each.id for each in await self.pending(person)]

    async def pending(self, person: Person) -> list[Approval]:
        """Oldest first, and without their content."""
        async with self._updating:
            while True:
                self._cached, is_whole = await self._backend.store.read(partial(_updated, self._cached))
                if is_whole:
                    break
                await asyncio.sleep(0)
        ruleset = self._backend.policy().ruleset
        shown = [each for each in self._cached.values() if is_shown(ruleset, person, each)]
        return sorted(shown, key=lambda each: each.created)


def _updated(cached: dict[str, Approval], tx: Transaction) -> tuple[dict[str, Approval], bool]:
    """The inbox's cache with one more batch, and whether that was the last. A copy, as this may run on a thread."""
    pending = tx.approvals.pending_ids()
    updated = {approval_id: each for approval_id, each in cached.items() if approval_id in pending}
    unknown = list(pending - cached.keys())
    for approval in filter(None, map(tx.approvals.get, unknown[:_INBOX_BATCH])):
        approval.end()
        updated[approval.id] = approval
    return updated, len(unknown) <= _INBOX_BATCH


def operations(inbox: Inbox) -> list[Operation]:
    async def list_approvals(context: ApiContext, query: InboxQuery) -> Json:
        person, ruleset = context.visitor.person, context.backend.policy().ruleset
        everything, search = await inbox.pending(person), Search(query.tool, query.agent, query.user)
        ids = [each.id for each in search.ordered(everything, query.order)]
        names = {
            field: sorted({name for each in everything if (name := getattr(each.record, field))})
            for field in Search._fields
        }

        def read(tx: Transaction) -> Json:
            def views(approvals: Iterable[Approval]) -> list[Json]:
                shown = (each for each in approvals if search.finds(each) and is_shown(ruleset, person, each))
                return [_view(tx, context, each) for each in shown]

            now, found = time.time(), ids
            if query.waiting:
                approvals = filter(None, map(tx.approvals.get, ids))
                found = [each.id for each in approvals if is_awaited(tx, each, now)]
            page = filter(None, map(tx.approvals.get, found[query.offset : query.offset + query.limit]))
            uncollected = views(tx.approvals.granted(_UNCOLLECTED_SEARCHED))
            decided = uncollected + views(tx.approvals.recently_ended(_DECIDED_SEARCHED))
            decided.sort(key=lambda each: each["decided_at"] or each["expires"], reverse=True)
            return {
                "pending": views(each for each in page if each.status == "pending"),
                "pending_total": len(found),
                "names": names,
                "uncollected": uncollected,
                "decided": decided[:_DECIDED_SHOWN],
                "session_grants": views(tx.approvals.session_grants(now)),
            }

        return await context.backend.store.read(read)

    listing = "A page of pending approvals, and the latest decided"
    one = "/api/approvals/{id}"
    return [
        Operation("GET", "/api/approvals", listing, list_approvals, HeldCalls, InboxQuery),
        Operation(
            "POST",
            "/api/approvals/decide",
            "Approve or reject several calls",
            decide_several,
            Outcomes,
            DecideSeveral,
        ),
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
    return await context.backend.store.read(lambda tx: _view(tx, context, approval))


async def approve(context: ApiContext, given: Approve) -> Json:
    return await _decide(
        context,
        context.request.path_params["id"],
        deciding.approve,
        given.arguments,
        given.revision,
        given.scope,
    )


async def reject(context: ApiContext, given: Reject) -> Json:
    return await _decide(context, context.request.path_params["id"], deciding.reject, given.why)


async def revoke(context: ApiContext, _: Input) -> Json:
    return await _decide(context, context.request.path_params["id"], deciding.revoke)


async def decide_several(context: ApiContext, given: DecideSeveral) -> Outcomes:
    """Each in its own transaction, so that one which cannot be decided does not stop the others."""
    results = []
    for each in given.approvals:
        try:
            if given.decision == "approve":
                decided = await _decide(context, each.id, deciding.approve, None, each.revision)
            else:
                decided = await _decide(context, each.id, deciding.reject, given.why)
            results.append(Outcome(each.id, decided["status"], None))
        except DecisionError as error:
            results.append(Outcome(each.id, None, str(error)))
    return Outcomes(results)


async def _decide(
    context: ApiContext, approval_id: str, decision: Callable[..., Approval], *details: object
) -> Json:
    policy, person = context.backend.policy(), context.visitor.person

    def decide(tx: Transaction) -> Json:
        approval = decision(tx, policy.ruleset, policy.redactor, person, approval_id, time.time(), *details)
        return _view(tx, context, approval)

    decided = await context.backend.store.run(decide)
    context.backend.decided()
    return decided


def _view(tx: Transaction, context: ApiContext, approval: Approval) -> Json:
    ruleset, person = context.backend.policy().ruleset, context.visitor.person
    votes = quorum_of(ruleset, approval).votes if approval.status == "pending" and approval.votes else []
    return current_view(tx, ruleset, approval, time.time()) | {
        "cannot_decide": why_not_allowed(ruleset, person, approval),
        "cannot_approve": why_not_approve(ruleset, person, approval),
        "has_voted": has_voted(ruleset, person.name, votes),
    }
