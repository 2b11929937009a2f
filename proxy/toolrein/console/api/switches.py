import time

from msgspec import Struct
from starlette.exceptions import HTTPException

from toolrein.approvals.stops import Scope, set_switch
from toolrein.console.operations import ApiContext, Input, Operation
from toolrein.store.audit.queries import iso_time


class Stop(Struct):
    scope: Scope
    name: str
    by: str
    why: str | None
    time: str


class Stops(Struct):
    stops: list[Stop]


class Switch(Input):
    """`name` is an agent, a tool or a glob of tools."""

    scope: Scope
    stopped: bool
    name: str = ""
    why: str | None = None


async def list_stops(context: ApiContext, _: Input) -> Stops:
    stops = await context.backend.store.read(lambda tx: tx.stops.all())
    return Stops([Stop(stop.scope, stop.name, stop.by, stop.why, iso_time(stop.time)) for stop in stops])


async def throw_switch(context: ApiContext, given: Switch) -> Stops:
    person, policy = context.visitor.person, context.backend.policy()
    if not person.is_admin:
        raise HTTPException(403, "Only the admin token can throw a switch.")
    agents = policy.rules.agent_names()
    # A misspelt name would look like a stop and stop nothing.
    if given.stopped and given.scope == "agent" and given.name.strip() not in agents:
        raise HTTPException(400, f"The rules have no such agent. They have: {', '.join(agents)}.")
    why = policy.redactor.text(given.why or "")
    await context.backend.store.run(
        lambda tx: set_switch(tx, given.scope, given.name, given.stopped, person.name, why, time.time())
    )
    context.backend.decided()
    return await list_stops(context, given)


OPERATIONS = [
    Operation("GET", "/api/switches", "What is stopped", list_stops, Stops),
    Operation("PUT", "/api/switches", "Stop or resume; needs the admin token", throw_switch, Stops, Switch),
]
