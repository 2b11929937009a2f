"""Explanations, as lines for a terminal."""

from collections.abc import Iterator

from toolrein.core import jsonio
from toolrein.workbench.bench import Verdict
from toolrein.workbench.explain.items import Item


def lines_for(item: Item) -> Iterator[str]:
    when = f"{item['time']} " if "time" in item else ""
    if item["kind"] == "request":
        yield from _request(item, when)
    elif item["kind"] == "result":
        yield f"{when}{item['tool']}: its result came back ({item['outcome']})"
    elif item["kind"] == "decision":
        by, why = f" by {item['by']}" if item["by"] else "", f": {item['why']}" if item["why"] else ""
        yield f"{when}{item['tool']}: {item['decision']}{by}{why}"
    else:
        yield from _tool_or_call(item, when)


def _request(item: Item, when: str) -> Iterator[str]:
    named = _named(item, "request_id", "dialect", "session", "agent", "user")
    if item.get("user_verified"):
        named.append(f"verified, in {' and '.join(item['groups'])}" if item.get("groups") else "verified")
    task = f"task {item['task']}" if item["task"] else "no task"
    named.append(f"{task} (matched by {item['match_rule']})" if item.get("match_rule") else task)
    if "ceiling" in item:
        named.append(f"risk up to {item['ceiling']}{_at(item['ceiling_rule'])}")
    yield f"{when}Request: {', '.join(named)}"
    if item.get("shadow"):
        yield "  The rules are in shadow mode. This is what they would do."
    if item.get("rules_changed"):
        yield f"  Verdicts cite the rules of that time ({item['rules_version']}); entries cite the present ones."
    if item["refusal"]:
        refusal = Verdict(**item["refusal"])
        yield f"  The request is {refusal} by {refusal.grounds}"


def _tool_or_call(item: Item, when: str) -> Iterator[str]:
    outcome = item.get("status") or item["verdict"]
    verdict = Verdict(outcome, item["reason"], item["rule"], item["detail"], item["shadow"])
    yield ""
    yield f"{when}{item['tool']}: {verdict}"
    if "session" in item:
        yield f"  at the MCP door: {', '.join(_named(item, 'session', 'agent', 'user'))}"
    if verdict.reason:
        yield f"  by {verdict.grounds if verdict.detail else verdict.rule or 'a default'}"
    for other in (Verdict(**each) for each in item.get("also", ())):
        yield f"  also {other} by {other.grounds}"
    for check in item.get("checks", ()):
        shadow = " (in shadow)" if check["shadow"] else ""
        yield f"  if the check {check['check']}{_at(check['rule'])} allows it{shadow}; it was not asked"
        yield f"    it would be sent {jsonio.dump_text({'input': check['input']})}"
    if item.get("groups"):
        yield f"  the user's groups: {', '.join(item['groups'])}"
    if "arguments" in item:
        yield f"  arguments {jsonio.dump_text(item['arguments'])}"
    for repair in item.get("repairs", ()):
        yield f"  mended: {repair}"
    yield f"  risk {item['risk']}{_at(item['risk_rule'])}"
    if not any(
        entry["entry"].startswith("tools.") or ".restrict." in entry["entry"] for entry in item["entries"]
    ):
        yield "  no entry under `tools` matches this name"
    for entry in item["entries"]:
        shadow = " (in shadow)" if entry["shadow"] else ""
        yield f"  {entry['rule']}  {entry['entry']}: {', '.join(entry['sets'])}{shadow}"


def _named(item: Item, *keys: str) -> list[str]:
    return [f"{key} {item[key]}" for key in keys if item.get(key)]


def _at(rule: str | None) -> str:
    return f" ({rule})" if rule else ""
