"""Tries a draft on calls that it did not learn from, to show how it would treat tomorrow's."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from toolrein.core import jsonio
from toolrein.core.conversation import Call, Tool
from toolrein.core.errors import Refused
from toolrein.core.identity import DEFAULT_AGENT, Identity
from toolrein.core.progress import Progress
from toolrein.core.text import visible
from toolrein.policy.session import Conversation
from toolrein.rules.document import RuleFile
from toolrein.rules.loader import Sources, build_rules
from toolrein.workbench.bench import Bench, Verdict, open_bench
from toolrein.workbench.recorded import is_redacted
from toolrein.workbench.sources.traffic import RecordedCall, Recording
from toolrein.workbench.spool import Spool

_FEWEST_CALLS = 10
_MOST_HELD_OUT = 5000
_MOST_SHOWN = 5
_UNKNOWN = "cannot be told"
_OUTCOMES = {"allowed": "allowed", "pending": "held", "denied": "refused"}


def split(traffic: Recording) -> tuple[Recording, list[RecordedCall]]:
    """The traffic without the newest fifth of its calls, and that fifth. It is empty if they are too few."""
    count = min(len(traffic.calls) // 5, _MOST_HELD_OUT) if len(traffic.calls) >= _FEWEST_CALLS else 0
    newest = heapq.nlargest(count, ((call.time, number) for number, call in enumerate(traffic.calls)))
    later: dict[int, RecordedCall | None] = {number: None for _, number in reversed(newest)}
    earlier = Spool[RecordedCall]()
    for number, call in enumerate(traffic.calls):
        if number in later:
            later[number] = call
        else:
            earlier.append(call)
    return replace(traffic, calls=earlier), list(filter(None, later.values()))


def report(draft: str, earlier: Recording, calls: list[RecordedCall], progress: Progress) -> Iterator[str]:
    """Lines that say what the draft of the `earlier` traffic does with these calls."""
    outcomes: Counter[str] = Counter(dict.fromkeys(_OUTCOMES.values(), 0))
    causes: Counter[str] = Counter()
    tools = {tool.name: tool for tool in earlier.definitions.values()}
    with open_bench(build_rules(Sources((RuleFile("draft.yaml", draft),), {}))) as bench:
        for number, call in enumerate(calls):
            progress("Trying the draft", number, len(calls))
            verdict = _judge(bench, tools.setdefault(call.tool, Tool(call.tool)), call, number)
            is_unknown = verdict.reason in ("guard", "schema") and is_redacted(
                jsonio.dump_text(call.arguments)
            )
            outcome = _UNKNOWN if is_unknown else _OUTCOMES[verdict.verdict]
            outcomes[outcome] += 1
            if verdict.detail and not is_unknown:
                causes[f"{bench.policy.stored_name(call.tool)} {outcome}: {verdict.detail}"] += 1
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    yield f"Held out: a draft from the oldest {len(earlier.calls)} calls, on the newest {len(calls)}: {counts}."
    for cause, count in causes.most_common(_MOST_SHOWN):
        yield f"  {visible(cause)} ({count})"
    if len(causes) > _MOST_SHOWN:
        yield f"  and {len(causes) - _MOST_SHOWN} more causes"


def _judge(bench: Bench, tool: Tool, seen: RecordedCall, number: int) -> Verdict:
    """Each call has a session of its own: a draft has no rule on sessions, and its rates span them all."""
    bench.clock.time = seen.time
    # As in the draft, an agent's calls outside any task belong to a task of its name.
    task = seen.task or (seen.agent if seen.agent in bench.policy.rules.tasks else None)
    identity = Identity(DEFAULT_AGENT, str(number), task=task)
    try:
        session = bench.run(bench.enforcer.open(bench.policy, identity, Conversation([tool])))
    except Refused as refused:
        return bench.refusal(refused)
    if session.refusal:
        return bench.refusal(session.refusal)
    if seen.hosted:
        return bench.verdict(session.selection.violations.get(tool.name))
    text = str(seen.arguments.get("input", "")) if tool.free_text else jsonio.dump_text(seen.arguments)
    call = Call(f"call_{number}", seen.tool, text, tool.free_text)
    [decision] = bench.run(bench.enforcer.decide(session, [[call]]))
    return bench.verdict(decision.violation)
