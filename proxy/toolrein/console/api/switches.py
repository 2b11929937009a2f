import time
from collections.abc import Iterable

from msgspec import Struct, field
from starlette.exceptions import HTTPException

from toolrein.approvals.stop_warnings import StopWarning, agent_warning, known_tools, warnings_for
from toolrein.approvals.stops import Scope, remaining_stops, set_switch
from toolrein.console.operations import ApiContext, Input, Operation
from toolrein.core.records import SwitchRecord
from toolrein.policy.policy import Policy
from toolrein.store import Transaction
from toolrein.store.audit.queries import iso_time

_HISTORY_PAGE = 20
_LAST_NUMBER = 2**63 - 1


class _SwitchFields(Struct):
    scope: Scope
    name: str
    by: str
    why: str | None
    time: str


class Stop(_SwitchFields):
    """`enforced` is false in shadow mode, where a stop is recorded and traffic still passes."""

    enforced: bool


class Stops(Struct):
    stops: list[Stop]


class CheckedStop(Stop):
    """`warning` says why it may stop nothing."""

    warning: StopWarning | None


class Switches(Struct):
    stops: list[CheckedStop]
    enforced: bool


class Switched(Switches):
    """After a stop, `warning` says why it may stop nothing.

    After a resume, each of `still_stopped_by` still stops all that was resumed, and each of
    `partly_stopped_by` may stop some of it.
    """

    changed: bool
    warning: StopWarning | None = None
    still_stopped_by: list[Stop] = field(default_factory=list)
    partly_stopped_by: list[Stop] = field(default_factory=list)


class Switch(Input):
    """`name` is an agent, a tool or a glob of tools."""

    scope: Scope
    stopped: bool
    name: str = ""
    why: str | None = None


class SwitchEvent(_SwitchFields):
    seq: int
    stopped: bool


class SwitchHistory(Struct):
    """Newest first. `before` asks for the next page, and is null on the last."""

    events: list[SwitchEvent]
    before: int | None


class SwitchHistoryQuery(Input):
    before: int = _LAST_NUMBER


class StoppableNames(Struct):
    """`tools` are those that the rules name, or that recent traffic offered or called."""

    tools: list[str]
    agents: list[str]


def _fields(stop: SwitchRecord) -> tuple[Scope, str, str, str | None, str]:
    return stop.scope, stop.name, stop.by, stop.why, iso_time(stop.time)


def _shown(stops: Iterable[SwitchRecord], policy: Policy) -> list[Stop]:
    return [Stop(*_fields(stop), not policy.shadow) for stop in stops]


def _checked(tx: Transaction, policy: Policy) -> list[tuple[SwitchRecord, CheckedStop]]:
    stops = tx.stops.all()
    warned = zip(stops, warnings_for(tx, policy.rules, stops), strict=True)
    return [(stop, CheckedStop(*_fields(stop), not policy.shadow, warning)) for stop, warning in warned]


async def list_stops(context: ApiContext, _: Input) -> Stops:
    """For every page's banner, so it leaves out the warnings, which take a look through the log."""
    return Stops(
        _shown(await context.backend.store.read(lambda tx: tx.stops.all()), context.backend.policy())
    )


async def list_switches(context: ApiContext, _: Input) -> Switches:
    policy = context.backend.policy()
    checked = await context.backend.store.read(lambda tx: _checked(tx, policy))
    return Switches([shown for _, shown in checked], not policy.shadow)


async def throw_switch(context: ApiContext, given: Switch) -> Switched:
    person, policy, store = context.visitor.person, context.backend.policy(), context.backend.store
    if not person.is_admin:
        raise HTTPException(403, "Only an admin can throw a switch.")
    scope, name = given.scope, given.name.strip()
    # Unlike a tool, an agent cannot turn up without being in the rules.
    if given.stopped and scope == "agent" and (unknown := agent_warning(policy.rules, name)):
        raise HTTPException(400, unknown.message)
    why = policy.redactor.text(given.why or "")
    switch = await store.run(
        lambda tx: set_switch(tx, scope, name, given.stopped, person.name, why, time.time())
    )
    context.backend.decided()
    checked = await store.read(lambda tx: _checked(tx, policy))
    reply = Switched([shown for _, shown in checked], not policy.shadow, changed=switch is not None)
    if given.stopped:
        reply.warning = next((shown.warning for stop, shown in checked if stop.is_for(scope, name)), None)
    else:
        whole, part = remaining_stops([stop for stop, _ in checked], scope, name, policy.rules)
        reply.still_stopped_by, reply.partly_stopped_by = _shown(whole, policy), _shown(part, policy)
    return reply


async def switch_history(context: ApiContext, query: SwitchHistoryQuery) -> SwitchHistory:
    before = min(max(query.before, 0), _LAST_NUMBER)
    found = await context.backend.store.read(lambda tx: tx.stops.history(before, _HISTORY_PAGE + 1))
    events = [SwitchEvent(*_fields(switch), seq, switch.stopped) for seq, switch in found[:_HISTORY_PAGE]]
    return SwitchHistory(events, events[-1].seq if len(found) > _HISTORY_PAGE else None)


async def stoppable_names(context: ApiContext, _: Input) -> StoppableNames:
    rules = context.backend.policy().rules
    tools = await context.backend.store.read(lambda tx: known_tools(tx, rules))
    return StoppableNames(tools, rules.agent_names())


OPERATIONS = [
    Operation("GET", "/api/switches", "What is stopped", list_switches, Switches),
    Operation("PUT", "/api/switches", "Stop or resume; only for admins", throw_switch, Switched, Switch),
    Operation(
        "GET",
        "/api/switches/history",
        "Who stopped and resumed what",
        switch_history,
        SwitchHistory,
        SwitchHistoryQuery,
    ),
    Operation("GET", "/api/switches/names", "The known tools and agents", stoppable_names, StoppableNames),
]
