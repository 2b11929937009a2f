"""What the rules do with a request or a call, or did with a recorded one, as objects fit for JSON."""

from collections.abc import Collection, Iterator
from contextlib import closing
from typing import Any

from toolrein.core.conversation import Call, Tool
from toolrein.core.errors import Refused, UnknownTask
from toolrein.core.identity import DEFAULT_AGENT, Caller, Identity
from toolrein.core.risk import Risk
from toolrein.dialects.base import Request
from toolrein.policy.policy import Policy
from toolrein.policy.selection import forced_choice_refusal
from toolrein.policy.session import Session
from toolrein.policy.violations import Violation
from toolrein.rules.checks import tool_tables
from toolrein.rules.schema import Limit, ToolEntry
from toolrein.store import Store
from toolrein.store.audit.queries import events_with
from toolrein.workbench.bench import Bench, Verdict, chat_request

Item = dict[str, Any]
_FOLLOW_UP_KEYS = ("kind", "time", "tool", "ref", "outcome", "decision", "by", "why")
_NO_GROUNDS = {"reason": None, "rule": None, "detail": None, "shadow": False}


def explain_request(bench: Bench, identity: Identity, request: Request, model: str | None) -> Iterator[Item]:
    session = bench.session_of(identity, request, model or request.model)
    refusal = session.refusal or forced_choice_refusal(session.selection, request.forced)
    yield _request(bench, session, refusal) | {"dialect": request.dialect}
    if not session.refusal:
        yield from explain_tools(bench, session, _hidden_as_irrelevant(bench, session, request))


def explain_tools(bench: Bench, session: Session, irrelevant: Collection[str] = ()) -> Iterator[Item]:
    policy, caller = bench.policy, session.caller
    task = policy.rules.tasks.get(caller.task or "")
    for name, tool in session.selection.offered.items():
        rules = policy.tool_rules(caller, tool)
        effective = rules.shadow or rules.enforced
        if violation := session.selection.violations.get(name):
            status, grounds = "hidden", _grounds(bench, violation)
        elif name in irrelevant:
            rule = (task if task and task.keep else policy.rules.defaults).at("keep")
            words = "other tools fit the request better; the model can still find it"
            status, grounds = "hidden", {"reason": "relevance", "rule": rule, "detail": words}
        elif effective.needs_approval:
            words = f"it is shown, and each call needs {effective.quorum} approval(s)"
            shadow = not rules.enforced.needs_approval
            asking = Violation("approval", words, effective.approval_rule, shadow=shadow)
            status, grounds = "held", _grounds(bench, asking)
        else:
            status, grounds = "kept", {}
        named = {"kind": "tool", "tool": policy.stored_name(name), "status": status}
        yield named | _NO_GROUNDS | grounds | _applicable_rules(policy, caller, tool)


def explain_call(
    bench: Bench, identity: Identity, message: str, call: Call, model: str | None
) -> Iterator[Item]:
    kind = "custom" if call.free_text else "function"
    tool = {"type": kind, kind: {"name": call.name}}
    request = chat_request([{"role": "user", "content": message}], [tool])
    session = bench.session_of(identity, request, model)
    yield _request(bench, session, session.refusal)
    if session.refusal:
        return
    [decision] = bench.run(bench.enforcer.decide(session, [[call]]))
    deciding = decision.violation
    yield {
        "kind": "call",
        "tool": bench.policy.stored_name(call.name),
        **bench.verdict(deciding)._asdict(),
        "also": [bench.verdict(each)._asdict() for each in decision.violations if each is not deciding],
        "repairs": [bench.policy.redactor.text(repair) for repair in decision.repairs],
        "checks": [
            {"check": each.name, "rule": each.rule, "shadow": each.shadow, "input": each.input}
            for each in decision.checks
        ],
        **_applicable_rules(bench.policy, session.caller, request.tools[0]),
    }


def explain_recorded(policy: Policy, store: Store, wanted: str) -> Iterator[Item]:
    """Explain the request, call or approval with the id `wanted`: recorded verdicts, with current entries."""
    named = [event for event in events_with(store, {wanted}) if "session" in event]
    requests = {event["request_id"] for event in named}
    refs = {event["ref"] for event in named if "ref" in event}
    by_session: dict[str, list[Item]] = {event["session"]: [] for event in named}
    for event in events_with(store, requests | refs):
        by_session.get(event.get("session", ""), []).append(event)
    for events in by_session.values():
        for event in events:
            if event["kind"] == "request" and event["request_id"] in requests:
                yield from _recorded_request(policy, event, with_tools=event["request_id"] == wanted)
            elif event.get("ref") in refs and event["kind"] == "verdict":
                keys = ("time", "tool", "call_id", "ref", "approval_id", "arguments", "repairs")
                recorded = {key: event[key] for key in (*keys, *Verdict._fields, "risk")}
                applicable = _applicable_rules(policy, _caller_of(policy, event), Tool(event["tool"]))
                recorded["groups"] = event.get("groups", [])
                if event["model"] is None or event.get("handed_off"):  # the MCP door records no request
                    recorded |= {key: event[key] for key in ("agent", "user", "session")}
                yield {"kind": "call"} | applicable | {"risk_rule": None} | recorded
            elif event.get("ref") in refs:
                yield {key: event[key] for key in _FOLLOW_UP_KEYS if key in event}


def _recorded_request(policy: Policy, event: Item, with_tools: bool) -> Iterator[Item]:
    keys = ("kind", "time", "request_id", "session", "agent", "user", "task", "dialect", "rules_version")
    item = {key: event[key] for key in keys} | {
        "refusal": None,
        "user_verified": event.get("user_verified", False),
    }
    if refusal := event["refusal"]:
        grounds = refusal["reason"], refusal["rule"], refusal["message"], refusal["shadow"]
        item["refusal"] = Verdict("denied", *grounds)._asdict()
    yield item | {"rules_changed": event["rules_version"] != policy.ruleset.version}
    hidden = {each["tool"]: each for each in event["tools_hidden"]}
    for name in event["tools_offered"] if with_tools else ():
        named = {"kind": "tool", "tool": name, "status": "hidden" if name in hidden else "kept"}
        applicable = _applicable_rules(policy, _caller_of(policy, event), Tool(name))
        yield named | _NO_GROUNDS | hidden.get(name, {}) | applicable


def _caller_of(policy: Policy, event: Item) -> Caller:
    agent = event["agent"] if policy.rules.agents else DEFAULT_AGENT
    return Caller(agent, event["session"], event["user"], event["task"], Risk.CRITICAL)


def _request(bench: Bench, session: Session, refusal: Refused | None) -> Item:
    caller, verdict = session.caller, None
    if refusal:
        if isinstance(refusal, UnknownTask):
            raise refusal
        verdict = bench.refusal(refusal)._asdict()
    task = bench.policy.rules.tasks.get(caller.task or "")
    return {
        "kind": "request",
        "agent": caller.agent,
        "user": caller.user,
        "user_verified": caller.user_verified,
        "groups": caller.groups,
        "task": caller.task,
        "match_rule": task.at("match") if task and session.task_was_matched else None,
        "ceiling": str(caller.ceiling),
        "ceiling_rule": caller.ceiling_rule,
        "shadow": bench.shadow,
        "refusal": verdict,
    }


def _grounds(bench: Bench, violation: Violation) -> Item:
    return {key: value for key, value in bench.verdict(violation)._asdict().items() if key != "verdict"}


def _hidden_as_irrelevant(bench: Bench, session: Session, request: Request) -> set[str]:
    from toolrein.relevance.rankers import Ranker  # loads numpy, which only a request needs
    from toolrein.relevance.shortlist import shortlist_for

    with closing(Ranker()) as rankers:
        found = bench.run(shortlist_for(rankers, request, session))
    return found.hidden if found else set()


def _applicable_rules(policy: Policy, caller: Caller, tool: Tool) -> Item:
    """A tool's risk, and each entry and limit that applies to it."""
    rules = policy.tool_rules(caller, tool)
    names = {
        id(entry): ".".join(map(str, (*path, name)))
        for path, table in tool_tables(policy.rules)
        for name, entry in table.items()
    }
    sections: list[tuple[str, ToolEntry | Limit]] = [
        (
            f"defaults.risk_by_name.{each.harm}" if each.harm else names[id(each.loosely or each.entry)],
            each.entry,
        )
        for each in rules.entries
    ]
    shared = len(policy.rules.limits)
    sections += [
        (f"limits[{n}]" if n < shared else f"agents.{caller.agent}.limits[{n - shared}]", limit)
        for n, limit in enumerate(policy.ruleset.limits_for(caller.agent))
        if limit.tools is None or policy.names.selects(limit.tools, tool.name, rules.enforced.tags)
    ]
    entries = [
        {
            "entry": name,
            "rule": section.at(),
            "sets": [
                field.rstrip("_") for field in type(section).model_fields if field in section.model_fields_set
            ],
            "shadow": section.mode == "shadow",
        }
        for name, section in sections
    ]
    effective = rules.shadow or rules.enforced
    return {"risk": str(effective.risk), "risk_rule": effective.risk_rule, "entries": entries}
