"""Stop switches: for a tool, an agent or everything."""

from collections.abc import Iterable
from typing import Literal

from toolrein.approvals.people import DecisionError
from toolrein.core.records import SwitchRecord
from toolrein.rules.globs import is_glob, is_tag
from toolrein.rules.mcp_names import McpNames
from toolrein.rules.schema import Rules
from toolrein.store import Transaction

Scope = Literal["tool", "agent", "all"]
_LONGEST_NAME = 256
_LONGEST_WHY = 2000


def set_switch(
    tx: Transaction, scope: Scope, name: str, stopped: bool, by: str, why: str | None, now: float
) -> SwitchRecord | None:
    """Stop or resume, and record it. None if nothing changed. The caller redacts `why`."""
    name = "" if scope == "all" else name.strip()
    if scope != "all" and not 0 < len(name) <= _LONGEST_NAME:
        raise DecisionError(f"Name the {scope}, in at most {_LONGEST_NAME} characters.")
    if scope == "tool" and is_tag(name):
        raise DecisionError("A stop takes a tool's name or a glob, not a tag.")
    why = (why or "").strip()[:_LONGEST_WHY] or None
    switch = SwitchRecord(time=now, scope=scope, name=name, stopped=stopped, by=by, why=why)
    if not tx.stops.apply(switch):
        return None
    tx.audit.append([switch])
    tx.outbox.add([switch])
    return switch


def stop_for(
    stops: Iterable[SwitchRecord], agent: str, tool: str | None, names: McpNames
) -> SwitchRecord | None:
    """The switch that stops a call of `tool`, or with no tool, the agent's requests."""
    return next((stop for stop in stops if _covers(stop, agent, tool, names)), None)


def described(stop: SwitchRecord) -> str:
    """Who stopped what, and why. It is for records: the model and the client are told neither."""
    subject = "everything" if stop.scope == "all" else f"the {stop.scope} `{stop.name}`"
    return f"{subject} was stopped by {stop.by}" + (f": {stop.why}" if stop.why else "")


def remaining_stops(
    stops: Iterable[SwitchRecord], scope: Scope, name: str, rules: Rules
) -> tuple[list[SwitchRecord], list[SwitchRecord]]:
    """The stops that still hold all of what was resumed, and those that may hold a part of it."""
    whole, part, names = [], [], rules.mcp_names()
    for stop in stops:
        if stop.scope == "all" or (stop.scope == "agent" and [stop.name] == rules.agent_names()):
            whole.append(stop)
        elif stop.scope != scope:
            part.append(stop)
        elif scope == "tool" and names.covers(stop.name, name):
            whole.append(stop)
        elif scope == "tool" and is_glob(name) and (is_glob(stop.name) or names.matches(name, stop.name)):
            part.append(stop)
    return whole, part


def _covers(stop: SwitchRecord, agent: str, tool: str | None, names: McpNames) -> bool:
    if stop.scope == "tool":
        return tool is not None and (
            stop.name.casefold() == tool.casefold() or names.matches(stop.name, tool)
        )
    return stop.scope == "all" or stop.name == agent
