"""Who a recorded request would be under other rules. The log has the task that it named, but not its words."""

from collections.abc import Sequence
from typing import NamedTuple

from toolrein.core.conversation import Tool
from toolrein.core.errors import Refused
from toolrein.core.identity import DEFAULT_AGENT, Caller, Identity
from toolrein.core.records import ResultRecord
from toolrein.core.risk import Risk
from toolrein.policy.policy import Policy
from toolrein.policy.selection import select
from toolrein.policy.session import Session
from toolrein.policy.tasks import caller_for, default_task, named_task, permitted_tasks
from toolrein.workbench.recorded import Recorded, task_named_in


class Callers(NamedTuple):
    possible: list[Caller]  # the likeliest first
    unknown: str | None = None  # why nothing can be said of it
    refused: Refused | None = None  # for the task that it named


def callers_for(policy: Policy, record: Recorded) -> Callers:
    rules = policy.rules
    agent = record.agent if rules.agents else DEFAULT_AGENT
    if rules.agents and agent not in rules.agents:
        stranger = Caller(agent, record.session, record.user, None, Risk.LOW)
        return Callers([stranger], f"these rules have no agent `{agent}`, and the log does not hold its key")
    identity = Identity(agent, record.session, record.user)

    def caller(task: str | None, matched: bool = False) -> Caller:
        return caller_for(rules, identity, record.session, task or default_task(rules, agent), matched)

    named = None if isinstance(record, ResultRecord) else task_named_in(record)
    wanted, task, refused = named or record.task, None, None
    try:
        task = wanted and named_task(rules, agent, wanted)
    except Refused as error:
        refused = error
    possible = [caller(task)]
    if named:
        return Callers(possible, refused=refused)
    # Under the very same rules, words that matched no task then match none now.
    if task or getattr(record, "rules_version", None) != policy.ruleset.version:
        matchable = [task] if task else permitted_tasks(rules, agent)
        possible += [caller(name, matched=True) for name in matchable if rules.tasks[name].match]
    gone = f"this agent has no task `{record.task}` now; a request that names it is refused"
    return Callers(possible, gone if refused else None)


def session_for(policy: Policy, caller: Caller, tools: Sequence[Tool] = ()) -> Session:
    return Session(policy, Identity(caller.agent), caller, select(policy, caller, tools))
