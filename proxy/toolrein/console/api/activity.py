"""The audit log as the console shows it: a list of calls, and a session's turns."""

import asyncio
import time
from functools import partial
from typing import Annotated, Any

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException

from toolrein.console.operations import ApiContext, Input, Operation
from toolrein.core.records import VerdictWord
from toolrein.store import Transaction
from toolrein.store.audit.queries import AuditQuery, Item, iso_time, item_at, newest, parse_time
from toolrein.store.audit.timeline import SessionIndex, SessionTotals, TurnIndex

_SEARCH_SECONDS = 0.4  # for one request; `older` lets the search go on
_TURNS_AT_A_TIME = 20

Call = Annotated[dict[str, Any], Meta(description="A call, with the fields of `toolrein audit list --json`.")]
Older = Annotated[int | None, Meta(description="Pass as `before` to go on. Null when nothing is older.")]
Before = Annotated[int, Meta(ge=1, le=2**63 - 1)] | None
Moment = Annotated[str, Meta(description="An ISO 8601 date or time, UTC unless it has an offset.")] | None
RulesVersion = Annotated[str, Meta(description="That of the rules now in force.")]


class CallQuery(Input):
    session: str | None = None
    tool: str | None = None
    agent: str | None = None
    user: str | None = None
    model: str | None = None
    task: str | None = None
    verdict: VerdictWord | None = None
    since: Moment = None
    until: Moment = None
    refused_requests: Annotated[
        bool, Meta(description="Also list refused requests, as audit events whose `kind` is `request`.")
    ] = False
    only_requests: Annotated[bool, Meta(description="List refused requests, and no calls.")] = False
    before: Before = None
    limit: Annotated[int, Meta(ge=1, le=500)] = 50


class Calls(Struct):
    """A page may be short, or empty, while `older` says that there is more to search."""

    calls: list[Call]
    older: Older
    before: Annotated[int, Meta(description="Pass as `before` to get this page again, without newer calls.")]
    rules_version: RulesVersion


class TimelineQuery(Input):
    session: str
    agent: str | None = None
    before: Before = None
    limit: Annotated[int, Meta(ge=1, le=1000, description="The most turns to give.")] = 1000


class Turn(Struct):
    """One request to the model, or one call at the MCP door. `request` is the former's audit record, once written."""

    number: Annotated[int, Meta(description="From 1, in the whole session.")]
    request_id: str
    attempt: int
    time: str
    request: dict[str, Any] | None
    calls: list[Call]


class Timeline(Struct):
    turns: list[Turn]
    older: Older
    totals: SessionTotals
    rules_version: RulesVersion


async def list_calls(context: ApiContext, query: CallQuery) -> Calls:
    names = {name: getattr(query, name) for name in ("session", "tool", "agent", "user", "model", "task")}
    since, until = _seconds("since", query.since), _seconds("until", query.until)
    wanted = AuditQuery(**names, verdict=query.verdict, since=since, until=until)
    scan = partial(
        newest,
        wanted=wanted,
        may_see=context.visitor.may_see,
        refused_requests=query.refused_requests or query.only_requests,
        calls=not query.only_requests,
    )
    store = context.backend.store
    start = query.before or await store.read(lambda tx: tx.audit.last_number()) + 1
    calls: list[Item] = []
    older: int | None = start
    deadline = time.monotonic() + _SEARCH_SECONDS
    while older is not None and len(calls) < query.limit and time.monotonic() < deadline:
        found, older = await store.read(partial(scan, before=older, most=query.limit - len(calls)))
        calls += found
        await asyncio.sleep(0)
    return Calls(calls, older, start, context.backend.policy().ruleset.version)


async def get_timeline(context: ApiContext, query: TimelineQuery) -> Timeline:
    store = context.backend.store
    index = SessionIndex(query.session, query.agent, context.visitor.may_see)
    has_more = True
    while has_more:
        has_more = await store.read(index.read_more)
        await asyncio.sleep(0)
    page, older = index.page(query.before, query.limit)
    turns: list[Turn] = []
    for start in range(0, len(page), _TURNS_AT_A_TIME):
        turns += await store.read(partial(_turns, page=page[start : start + _TURNS_AT_A_TIME]))
        await asyncio.sleep(0)
    return Timeline(turns, older, index.totals(), context.backend.policy().ruleset.version)


def _turns(tx: Transaction, page: list[tuple[int, TurnIndex]]) -> list[Turn]:
    return [
        Turn(
            number,
            turn.request_id,
            turn.attempt,
            iso_time(turn.time),
            item_at(tx, turn.request_seq, "request") if turn.request_seq else None,
            [call for seq in turn.verdict_seqs if (call := item_at(tx, seq, "verdict"))],
        )
        for number, turn in page
    ]


def _seconds(field: str, text: str | None) -> float | None:
    try:
        return None if text is None else parse_time(text)
    except ValueError:
        message = f"`{field}` is not a date or time such as 2026-01-31 or 2026-01-31T09:00Z."
        raise HTTPException(400, message) from None


OPERATIONS = [
    Operation("GET", "/api/calls", "Calls, newest first", list_calls, Calls, CallQuery),
    Operation(
        "GET", "/api/timeline", "A session's turns, oldest first", get_timeline, Timeline, TimelineQuery
    ),
]
