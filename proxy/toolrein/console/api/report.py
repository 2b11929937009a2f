"""The report and the list of sessions, both read from the store's totals."""

import re
import time
from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict
from starlette.exceptions import HTTPException

from toolrein.console.operations import ApiContext, Input, Operation
from toolrein.rules.durations import UNIT_SECONDS
from toolrein.store import Transaction
from toolrein.store.audit.queries import iso_time, parse_time
from toolrein.store.totals.figures import END_OF_TIME, Figures, Grouping, Names
from toolrein.store.totals.queries import ReportRow, dearest_first, grouped, report_row, totals
from toolrein.store.totals.updating import catch_up

COUNTING_SECONDS = 0.3  # for one request of a page, which asks again if it is told that there is more
Complete = Annotated[bool, Meta(description="False while the log is still being read: ask again.")]
_Moment = Annotated[str, Meta(description="ISO 8601, in UTC unless it has an offset, or an age such as 30d.")]


class RangeQuery(Input):
    since: _Moment | None = None
    until: _Moment | None = None

    def range(self) -> tuple[float | None, float | None]:
        since, until = _moment("since", self.since), _moment("until", self.until)
        if since is not None and until is not None and since > until:
            raise HTTPException(400, "The range ends before it begins.")
        return since, until


class ReportQuery(RangeQuery):
    by: Grouping = "agent"


class Report(Struct):
    rows: list[ReportRow]


class BreakdownQuery(ReportQuery):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class BreakdownRow(ReportRow):
    refused_requests: int


class Breakdown(Struct):
    complete: Complete
    total: Annotated[int, Meta(description="How many rows there are in all.")]
    rows: list[BreakdownRow]


class SessionsQuery(RangeQuery):
    agent: str | None = None
    user: str | None = None
    order: Literal["newest", "dearest", "repeats"] = "newest"
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class SessionRow(BreakdownRow):
    """A session's figures within the range. One that served several users has a row for each."""

    agent: str | None
    user: str | None
    repeats: int
    first: str
    last: str


class Sessions(Struct):
    complete: Complete
    total: int
    sessions: list[SessionRow]


_ORDERS: dict[str, Callable[[Figures], tuple[float, ...]]] = {
    "newest": lambda figures: (-figures.latest,),
    "dearest": dearest_first,
    "repeats": lambda figures: (-figures.repeats, -figures.latest),
}


async def get_report(context: ApiContext, query: ReportQuery) -> Report:
    read, store = _grouping(context, query), context.backend.store
    await catch_up(store)
    return Report(await store.read_at_length(lambda tx: [report_row(*row) for row in read(tx)]))


async def get_breakdown(context: ApiContext, query: BreakdownQuery) -> Breakdown:
    read, store = _grouping(context, query), context.backend.store
    complete = await catch_up(store, COUNTING_SECONDS)
    rows = await store.read_at_length(read)
    return Breakdown(complete, len(rows), [_breakdown_row(*row) for row in rows[: query.limit]])


async def get_sessions(context: ApiContext, query: SessionsQuery) -> Sessions:
    (since, until), store, visitor = query.range(), context.backend.store, context.visitor

    def is_wanted(names: Names, figures: Figures) -> bool:
        _, agent, user = names
        has_any = figures.repeats if query.order == "repeats" else figures.requests or figures.calls
        return (
            bool(has_any)
            and query.agent in (None, agent)
            and query.user in (None, user)
            and visitor.may_see(user)
        )

    def read(tx: Transaction) -> list[tuple[Names, Figures]]:
        found = [row for row in totals(tx, "session", since, until).items() if is_wanted(*row)]
        return sorted(found, key=lambda row: (*_ORDERS[query.order](row[1]), row[0][0]))

    complete = await catch_up(store, COUNTING_SECONDS)
    rows = await store.read_at_length(read)
    return Sessions(complete, len(rows), [_session_row(*row) for row in rows[query.offset :][: query.limit]])


OPERATIONS = [
    Operation(
        "GET", "/api/report", "Spend, calls and refusals, dearest first", get_report, Report, ReportQuery
    ),
    Operation("GET", "/api/breakdown", "The report's first rows", get_breakdown, Breakdown, BreakdownQuery),
    Operation("GET", "/api/sessions", "List sessions", get_sessions, Sessions, SessionsQuery),
]


def _grouping(
    context: ApiContext, query: ReportQuery
) -> Callable[[Transaction], list[tuple[str | None, Figures]]]:
    (since, until), visitor = query.range(), context.visitor
    may_see = None if visitor.person.for_users is None else visitor.may_see
    if may_see and query.by not in ("user", "session"):
        raise HTTPException(
            403, f"Totals by {query.by} cover all users, and this token is for some. Ask by user or session."
        )
    return lambda tx: grouped(tx, query.by, since, until, may_see)


def _breakdown_row(name: str | None, figures: Figures) -> BreakdownRow:
    return BreakdownRow(**asdict(report_row(name, figures)), refused_requests=figures.refused_requests)


def _session_row(names: Names, figures: Figures) -> SessionRow:
    session, agent, user = names
    row = asdict(_breakdown_row(session, figures))
    first, last = iso_time(figures.earliest), iso_time(figures.latest)
    return SessionRow(**row, agent=agent, user=user, repeats=figures.repeats, first=first, last=last)


def _moment(name: str, text: str | None) -> float | None:
    if text is None:
        return None
    age = re.fullmatch(r"(\d+(?:\.\d+)?)([a-z]+)", text)
    if age and age[2] in UNIT_SECONDS:
        return max(0.0, time.time() - float(age[1]) * UNIT_SECONDS[age[2]])
    try:
        return min(parse_time(text), END_OF_TIME)
    except ValueError:
        raise HTTPException(400, f"`{name}` must be an ISO 8601 time, or an age such as 30d.") from None
