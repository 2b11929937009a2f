"""Lays the draft out."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from toolrein.core.identity import DEFAULT_AGENT
from toolrein.core.risk import Risk
from toolrein.policy.redaction import Redactor
from toolrein.workbench.definitions import declares, describes_arguments
from toolrein.workbench.learn.guards import propose, with_headroom
from toolrein.workbench.learn.inventory import Entry, Inventory
from toolrein.workbench.learn.quoting import as_glob, flow, key, pattern
from toolrein.workbench.sources.traffic import Traffic

_LOWEST_RATE = 10
_ONE_APPROVER = "min_approvers: 1  # remove this to need two, once `approvals.approvers` names them"


class Draft(NamedTuple):
    text: str
    omissions: list[str]  # also in its opening comment


def write_draft(traffic: Traffic) -> Draft:
    redactor = Redactor()
    inventory = Inventory(traffic, redactor)
    reachable = [entry for entry in inventory.entries if entry.calls or not traffic.recorded]
    omissions = [f"Left out: {what} ({count})." for what, count in inventory.left_out.items()]
    basis = (
        f"{len(traffic.calls)} calls in {traffic.requests} requests" if traffic.recorded else "definitions"
    )
    lines = [
        f"# A first draft by `toolrein learn`, from {basis}. Read it before you enforce it:",
        "# risks are guesses from words, and whatever was recorded is taken to be wanted.",
        *(f"# {line}" for line in omissions),
        "# Add your own upstreams, agents, approvers and limits. Without `agents`, no key is checked.",
        "",
        "defaults:",
        "  unlisted: deny  # a tool that is not named below is hidden and refused",
        f"  max_risk: {max((entry.rating.risk for entry in reachable), default=Risk.LOW)}",
        "",
        "tools:",
    ]
    for entry in inventory.entries:
        settings = _in_use(entry) if entry.calls else _not_called(entry, traffic.recorded)
        lines += [key(pattern(entry.name), "  "), *(f"    {line}" for line in settings)]
        lines += _guards(entry, redactor)
    if not traffic.callers <= {(DEFAULT_AGENT, None)}:
        lines += _tasks(inventory)
    return Draft("\n".join([*lines, ""]), omissions)


def _approval(risk: Risk) -> str:
    return "two people's approval" if risk is Risk.CRITICAL else "one person's approval"


def _not_called(entry: Entry, recorded: bool) -> Iterator[str]:
    risk, why = entry.rating
    yield f"risk: {risk}  # {why}"
    if recorded:
        yield "deny: true  # never called"
    elif risk is Risk.CRITICAL:
        yield _ONE_APPROVER
    elif risk is Risk.HIGH:
        yield f"requires_approval: true  # each call waits for {_approval(risk)}"


def _in_use(entry: Entry) -> Iterator[str]:
    risk, why = entry.rating
    yield f"risk: {risk}  # {why}"
    approved = sum(call.was_approved for call in entry.calls)
    if approved == len(entry.calls):
        yield "requires_approval: true  # a person approved each of its calls"
        if risk is Risk.CRITICAL:
            yield _ONE_APPROVER
    else:
        if approved:
            yield f"# A person approved {approved} of its calls. Carry over the rule that held them."
        if risk >= Risk.HIGH:
            yield f"requires_approval: false  # it is in use; without this line, each call needs {_approval(risk)}"
            if any(call.repeats_failure for call in entry.calls):
                yield "# A failed call was repeated. At this risk, such a repeat waits for a person."
    if entry.is_open_server:
        yield "# This allows every tool of the server. To allow fewer, list them in the request."
    if any(tool.asks_approval or (tool.declared_risk or 0) >= Risk.HIGH for tool in entry.definitions):
        yield "# Its own definition asks for approval, which no rule can waive."
    times = sorted(call.time for call in entry.calls)
    peak = max(at + 1 - bisect_left(times, time - 60) for at, time in enumerate(times))
    most = max(with_headroom(peak), _LOWEST_RATE)
    yield f"rate: {most}/minute  # {peak} in the busiest minute, {len(times)} in all"


def _guards(entry: Entry, redactor: Redactor) -> Iterator[str]:
    """Under an exact name, a guard on an undeclared field refuses every call. Under a glob it cannot."""
    if any(each.hosted for each in entry.calls) or any(each.hosted for each in entry.definitions):
        return  # a guard would hide a tool that the provider runs
    described = list(filter(describes_arguments, entry.definitions))
    proposals = list(propose([call.arguments for call in entry.calls], redactor))
    guards = [
        each for each in proposals if each.settings and all(declares(tool, each.path) for tool in described)
    ]
    for each in proposals:
        if not each.settings:
            yield f"    # {flow(each.path)} has no guard: its values were too few or redacted, or none fits them all."
    is_known = {call.tool for call in entry.calls} <= {tool.name for tool in described}
    name = pattern(entry.name) if is_known else as_glob(entry.name)
    if not guards or name is None:
        return
    if name != pattern(entry.name):
        yield key(name, "  ") + "  # the same tool: as a glob, it may guard fields that the schema lacks"
    yield "    args:"
    for guard in guards:
        # Under a glob, nothing else would notice that the field has been renamed.
        is_required = (
            not is_known and guard.confines and guard.calls == len(entry.calls) and "[" not in guard.path
        )
        settings = guard.settings | ({"required": True} if is_required else {})
        yield f"      {flow(guard.path)}: {flow(settings)}  # from {guard.calls} calls"
        if guard.loopholes:
            yield f"      # These can run other programs: {', '.join(map(flow, guard.loopholes))}."


def _tasks(inventory: Inventory) -> Iterator[str]:
    yield from ("", "tasks:  # a request that has no task may use every tool above")
    for name, tools in inventory.tools_by_task().items():
        yield key(name, "  ")
        yield f"    tools: {flow(sorted(map(pattern, tools)))}"
    agents = inventory.tasks_by_agent()
    if agents.keys() - {DEFAULT_AGENT}:
        yield from ("", "# To hold each agent to its tasks, fill in its key's digest.", "# agents:")
        for agent, tasks in agents.items():
            yield f'#   {flow(agent)}: {{key_sha256: "", tasks: {flow(tasks)}}}'
