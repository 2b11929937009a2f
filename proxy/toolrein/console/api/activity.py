import asyncio
from functools import partial
from typing import Annotated, Any

from msgspec import Meta, Struct

from toolrein.console.operations import ApiContext, Input, Operation
from toolrein.core.records import VerdictWord
from toolrein.store.audit.queries import AuditQuery, Item, newest

_MOST_SCANS = 30  # for one request; `older` lets the search go on
_TIMELINE_ITEMS = 1000

Call = Annotated[dict[str, Any], Meta(description="A call, with the fields of `toolrein audit list --json`.")]
Older = Annotated[int | None, Meta(description="Pass as `before` to go on. Null when nothing is older.")]
Before = Annotated[int, Meta(ge=1, le=2**63 - 1)] | None


class CallQuery(Input):
    session: str | None = None
    tool: str | None = None
    agent: str | None = None
    verdict: VerdictWord | None = None
    before: Before = None
    limit: Annotated[int, Meta(ge=1, le=500)] = 50


class Calls(Struct):
    """A page may be short, or empty, while `older` says that there is more to search."""

    calls: list[Call]
    older: Older


class TimelineQuery(Input):
    session: str
    agent: str | None = None
    before: Before = None


class Turn(Struct):
    """One request to the model. `request` is its audit record, or null until that is written."""

    request_id: str
    attempt: int
    time: str
    request: dict[str, Any] | None
    calls: list[Call]


class Timeline(Struct):
    turns: list[Turn]
    older: Older


async def list_calls(context: ApiContext, query: CallQuery) -> Calls:
    wanted = AuditQuery(session=query.session, tool=query.tool, agent=query.agent, verdict=query.verdict)
    return Calls(*await _search(context, wanted, query.before, query.limit, requests=False))


async def get_timeline(context: ApiContext, query: TimelineQuery) -> Timeline:
    wanted = AuditQuery(session=query.session, agent=query.agent)
    items, older = await _search(context, wanted, query.before, _TIMELINE_ITEMS, requests=True)
    turns: dict[tuple[str, int], Turn] = {}
    for item in reversed(items):
        key = item["request_id"], item["attempt"]
        turn = turns.setdefault(key, Turn(*key, item["time"], None, []))
        if item.get("kind") == "request":
            turn.request, turn.time = item, item["time"]
        else:
            turn.calls.append(item)
    return Timeline(sorted(turns.values(), key=lambda turn: (turn.time, turn.attempt)), older)


async def _search(
    context: ApiContext, wanted: AuditQuery, before: int | None, limit: int, *, requests: bool
) -> tuple[list[Item], int | None]:
    scan = partial(newest, wanted=wanted, may_see=context.visitor.may_see, requests=requests)
    items: list[Item] = []
    for _ in range(_MOST_SCANS):
        found, before = await context.backend.store.read(
            partial(scan, before=before, most=limit - len(items))
        )
        items += found
        if before is None or len(items) == limit:
            break
        await asyncio.sleep(0)
    return items, before


OPERATIONS = [
    Operation("GET", "/api/calls", "Calls, newest first", list_calls, Calls, CallQuery),
    Operation(
        "GET", "/api/timeline", "A session's turns, oldest first", get_timeline, Timeline, TimelineQuery
    ),
]
