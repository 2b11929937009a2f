"""Own checks: what a team's service is sent about a call, and what its answer does to the verdict.

Judging only lists the requests, in `Decision.checks`. The `Enforcer` has them answered.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec.structs import replace

from toolrein.core.text import printable
from toolrein.policy.arguments import Malformed, parse_value
from toolrein.policy.decision import Batch, CheckRequest, Decision
from toolrein.policy.policy import Policy
from toolrein.policy.redaction import SECRETS
from toolrein.policy.session import Session
from toolrein.policy.violations import Violation
from toolrein.rules.checks import tool_tables

_LONGEST_SAY = 300
CheckVerdict = Literal["allow", "deny", "ask", "fail"]
_OUTCOMES = {"deny": "refused it", "ask": "asks for approval", "fail": "failed"}


class Answer(NamedTuple):
    """A check's answer. `fail` means that it gave none, and then `say` is our own account of why."""

    verdict: CheckVerdict
    say: str = ""


def read_answer(body: bytes) -> Answer:
    """Keys beside `result` are ignored, since OPA adds `decision_id`, `metrics` and others."""
    try:
        document = parse_value(body.decode("utf-8-sig"))
    except (Malformed, UnicodeDecodeError):
        return Answer("fail", "its answer is not valid JSON, or has a key twice")
    if not isinstance(document, dict) or "result" not in document:
        return Answer("fail", "its answer has no `result`, as when an OPA rule is undefined")
    result = document["result"]
    if isinstance(result, bool):
        return Answer("allow" if result else "deny")
    if isinstance(result, dict) and result.keys() <= {"verdict", "say"}:
        verdict, say = result.get("verdict"), result.get("say")
        if verdict in ("allow", "deny", "ask") and isinstance(say, str | None):
            return Answer(verdict, say or "")
    return Answer("fail", "its `result` is not true, false, or a `verdict` with an optional `say`")


def list_requests(decision: Decision, batch: Batch) -> Decision:
    """Add a request for each check of the call's tool. A check that several entries name is asked once."""
    policy, caller = batch.session.policy, batch.session.caller
    if not policy.rules.checks:
        return decision
    rules = policy.tool_rules(caller, decision.tool)  # a script's own have its calls' entries added
    shadow_first = sorted(rules.entries, key=lambda each: not each.shadow)
    named = {name: each for each in shadow_first for name in each.entry.checks}
    if not named:
        return decision
    facts = {
        "tool": decision.tool.name,
        "arguments": policy.redactor.value(decision.arguments or {}, decision.redact, SECRETS)[0],
        "risk": str(rules.enforced.risk),
        "agent": caller.agent,
        "user": caller.user,
        "user_verified": caller.user_verified,
        "groups": caller.groups,
        "task": caller.task,
        "session": caller.session,
    }
    requests = (
        CheckRequest(name, decision.call.id, facts, each.entry.at("checks"), each.shadow or policy.shadow)
        for name, each in named.items()
    )
    return replace(decision, checks=(*requests, *decision.checks))


def unread_script_violations(session: Session, script_tool: str, shadow: bool) -> Iterator[Violation]:
    """A script whose calls cannot be told might call any tool, so checks send it to a person."""
    caller, rules = session.caller, session.policy.rules
    owners = {("tools",), ("agents", caller.agent), ("tasks", caller.task)}
    message = "the script cannot be read, so the checks of the tools that it may call cannot be asked"
    for table in (table for path, table in tool_tables(rules) if path[:2] in owners):
        for name, entry in table.items():
            if entry.checks and name.casefold() != script_tool.casefold():
                yield Violation("check", message, entry.at("checks"), True, shadow or entry.mode == "shadow")


def with_answer(policy: Policy, decision: Decision, request: CheckRequest, answer: Answer) -> Decision:
    """An answer can only add a violation. One that asks has no scopes, so no session grant waives it."""
    if answer.verdict == "allow":
        return decision
    plain = f"the check `{request.name}` {_OUTCOMES[answer.verdict]}"
    if request.in_script:
        plain = f"`{policy.stored_name(request.input['tool'])}`: {plain}"
    say = printable(" ".join(policy.redactor.text(answer.say).split()), _LONGEST_SAY)
    whole = f"{plain}: {say}" if say else plain
    violation = Violation("check", whole, request.rule, answer.verdict == "ask", request.shadow)
    if decision.unmasked and answer.verdict == "deny":  # `say` may quote what the model must not see
        violation = replace(violation, message=plain, detail=whole)
    return decision.with_violations([violation])
