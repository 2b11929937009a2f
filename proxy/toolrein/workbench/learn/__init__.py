"""`toolrein learn`: writes a first draft of least-privilege rules, from tool definitions and recorded calls."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from toolrein.core.errors import SetupError
from toolrein.core.identity import DEFAULT_AGENT
from toolrein.core.progress import Progress, no_progress
from toolrein.core.risk import Risk
from toolrein.core.text import visible
from toolrein.policy.redaction import Redactor
from toolrein.rules.diagnostics import RulesError
from toolrein.rules.document import RuleFile
from toolrein.rules.globs import is_glob
from toolrein.rules.loader import build_rules, is_rule_file, read_sources
from toolrein.rules.schema import Rules
from toolrein.workbench.definitions import declares, describes_arguments
from toolrein.workbench.learn import held_out
from toolrein.workbench.learn.folders import Folders, text_fields
from toolrein.workbench.learn.guards import ENOUGH_CALLS, ProposedGuard, propose, with_headroom
from toolrein.workbench.learn.inventory import Inventory, ObservedTool
from toolrein.workbench.sources.traffic import Recording
from toolrein.workbench.yaml_text import yaml_key, yaml_line

_LOWEST_RATE = 10
_ONE_APPROVER = "min_approvers: 1  # remove this to need two, once `approvals.approvers` names them"

_WEB_FIELD = re.compile(r"urls?(?:\[])?\Z", re.IGNORECASE)
_CODE_FIELD = re.compile(r"(?:sql|statement|command|cmd|script)\Z", re.IGNORECASE)
_SPECIAL = re.compile(r"[*?\[]|\A\s|\s\Z|\At(?=ag:)", re.IGNORECASE)

_MOST_SHOWN = 5


class Draft(NamedTuple):
    text: str
    notes: list[str]  # what was left out and how it did on held-out calls, as in its opening comment


def write_draft(traffic: Recording, progress: Progress = no_progress) -> Draft:
    """The draft of all the traffic. Its notes say how a draft of the older calls does on the newest."""
    traffic = traffic.with_one_spelling()
    rules, notes = _rules(traffic, progress)
    earlier, newest = held_out.split(traffic)
    if newest:
        notes += held_out.report(_rules(earlier, progress)[0], earlier, newest, progress)
    basis = (
        f"{len(traffic.calls)} calls in {traffic.requests} requests" if traffic.recorded else "definitions"
    )
    comment = [
        f"A first draft by `toolrein learn`, from {basis}. Read it before you enforce it:",
        "risks are guesses from words, and whatever was recorded is taken to be wanted.",
        *notes,
        "Add your own upstreams, agents, approvers and limits. Without `agents`, no key is checked.",
    ]
    return Draft("".join(f"# {line}\n" for line in comment) + f"\n{rules}", notes)


def write_server_draft(traffic: Recording, rules: Rules, servers: Sequence[str]) -> Draft:
    """Entries for the tools of configured servers, to stand beside the rules that name those servers."""
    inventory = Inventory(traffic, Redactor())
    lines, key = ["tools:"], rules.mcp_names().pattern_key
    written = set(map(key, rules.tools))
    is_open = isinstance(rules.defaults.unlisted, Risk) and rules.defaults.unlisted < Risk.HIGH
    for glob in (f"mcp.{server}.*" for server in servers):
        if is_open and key(glob) not in written:
            lines.append(yaml_key(glob, "  "))
            lines.append("    risk: high  # for tools that the server adds later; an exact name beats this")
    # Names that differ only in punctuation share an entry, which is the riskier one's.
    by_risk = sorted(inventory.tools, key=lambda observed: observed.guess.risk)
    by_key = {key(_exact_pattern(observed.name)): observed for observed in by_risk}
    new = [by_key[each] for each in sorted(by_key.keys() - written)]
    for observed in new:
        lines += [*_heading(observed), *(f"    {line}" for line in _from_definition(observed))]
        if observed.guess.risk is Risk.LOW and observed.names_secrets:
            lines.append("    requires_approval: true  # its name suggests that it gives out credentials")
        lines += _output(observed)
    if kept := len(by_key) - len(new):
        inventory.left_out["tools that your rules already name"] = kept
    notes = _omissions(inventory)
    ceiling = rules.defaults.max_risk
    if above := [observed.name for observed in new if observed.guess.risk > ceiling]:
        notes.append(visible(f"Hidden while `max_risk` is {ceiling}: {', '.join(above)}."))
    comment = [
        "A first draft by `toolrein learn`, from what the servers list. Read it before you enforce it:",
        "risks are guesses from words and from the servers' own annotations.",
        *notes,
    ]
    return Draft("".join(f"# {line}\n" for line in comment) + "\n".join(["", *lines, ""]), notes)


def _rules(traffic: Recording, progress: Progress) -> tuple[str, list[str]]:
    """The rules as YAML, and what was left out of them."""
    redactor = Redactor()
    inventory = Inventory(traffic, redactor, progress)
    folders = Folders(inventory.tools, redactor)
    reachable = [observed for observed in inventory.tools if observed.calls or not traffic.recorded]
    lines = [
        "defaults:",
        "  unlisted: deny  # a tool that is not named below is hidden and refused",
        f"  max_risk: {max((observed.guess.risk for observed in reachable), default=Risk.LOW)}",
        "",
        "tools:",
    ]
    kept = set()
    for number, observed in enumerate(inventory.tools):
        progress("Drafting rules", number, len(inventory.tools))
        paths = list(folders.guards_for(observed)) if traffic.recorded else []
        lines += _heading(observed)
        if observed.calls:
            lines += (f"    {line}" for line in _called(observed))
        elif not traffic.recorded:
            lines += (f"    {line}" for line in _from_definition(observed))
        elif inventory.was_shown(observed) and _is_safe_unseen(observed, paths):
            kept.add(observed.name)
            lines.append("    # Never called, and kept because it only reads.")
        else:
            lines.append("    deny: true  # never called")
            continue
        lines += _output(observed)
        lines += _guards(observed, paths, redactor)
    if not traffic.callers <= {(DEFAULT_AGENT, None)}:
        lines += _tasks(inventory, kept)
    return "\n".join([*lines, ""]), _omissions(inventory)


def _omissions(inventory: Inventory) -> list[str]:
    return [f"Left out: {what} ({count})." for what, count in inventory.left_out.items()]


def _heading(observed: ObservedTool) -> Iterator[str]:
    yield yaml_key(_exact_pattern(observed.name), "  ")
    yield f"    risk: {observed.guess.risk}  # {observed.guess.why}"


def _output(observed: ObservedTool) -> Iterator[str]:
    if observed.is_untrusted or any(_WEB_FIELD.search(field) for field in _fields(observed)):
        yield "    output: untrusted  # outsiders may write it; see `after_untrusted`"


def _fields(observed: ObservedTool) -> set[str]:
    declared = {field for tool in observed.definitions for field in text_fields(tool.schema)}
    return declared | observed.calls.keys


def _is_safe_unseen(observed: ObservedTool, paths: list[ProposedGuard]) -> bool:
    """Whether a tool that was never called can stay: it is harmless, and no field lacks a guard that it needs."""
    is_open = any(_WEB_FIELD.search(field) or _CODE_FIELD.search(field) for field in _fields(observed))
    return observed.is_harmless and not is_open and all(each.settings for each in paths)


def _approval(risk: Risk) -> str:
    return "two people's approval" if risk is Risk.CRITICAL else "one person's approval"


def _from_definition(observed: ObservedTool) -> Iterator[str]:
    risk = observed.guess.risk
    if risk is Risk.CRITICAL:
        yield _ONE_APPROVER
    elif risk is Risk.HIGH:
        yield f"requires_approval: true  # each call waits for {_approval(risk)}"


def _called(observed: ObservedTool) -> Iterator[str]:
    risk = observed.guess.risk
    approved, replies = observed.calls.approved, observed.calls.replies()
    if approved or (risk >= Risk.HIGH and replies < ENOUGH_CALLS and not observed.is_hosted):
        why = f"a person approved {approved} of its calls" if approved else "too seldom used to run unasked"
        yield f"requires_approval: true  # {why}"
        if 0 < approved < len(observed.calls):
            yield "# To ask less often, put the rule that held those calls in place of this line."
        if risk is Risk.CRITICAL:
            yield _ONE_APPROVER
    elif risk >= Risk.HIGH:
        yield f"requires_approval: false  # it is in use; without this line, each call needs {_approval(risk)}"
        if observed.calls.any_repeats_failure:
            yield "# A failed call was repeated. At this risk, such a repeat waits for a person."
    if observed.is_open_server:
        yield "# This allows every tool of the server. To allow fewer, list them in the request."
    if any(tool.asks_approval or (tool.declared_risk or 0) >= Risk.HIGH for tool in observed.definitions):
        yield "# Its own definition asks for approval, which no rule can waive."
    peak = observed.calls.busiest_minute()
    most = max(with_headroom(peak), _LOWEST_RATE)
    yield f"rate: {most}/minute  # {peak} in the busiest minute, {len(observed.calls)} in all"


def _guards(observed: ObservedTool, paths: list[ProposedGuard], redactor: Redactor) -> Iterator[str]:
    """The tool's `args` lines. With no schema they go under a glob, where a wrong field refuses nothing."""
    if observed.is_hosted:
        return  # a guard would hide a tool that the provider runs
    described = list(filter(describes_arguments, observed.definitions))
    others = propose(observed.calls, observed.guess.risk, redactor)
    proposals = paths + [each for each in others if all(each.path != other.path for other in paths)]
    guards = [
        each for each in proposals if each.settings and all(declares(tool, each.path) for tool in described)
    ]
    for each in proposals:
        if not each.settings:
            why = "its values were too few or redacted, or none fits them all"
            yield f"    # {yaml_line(each.path)} has no guard: {why}."
    is_known = bool(described) and observed.calls.names <= {tool.name for tool in described}
    name = _exact_pattern(observed.name) if is_known else as_glob(observed.name)
    if not guards or name is None:
        return
    if name != _exact_pattern(observed.name):
        comment = "# the same tool: as a glob, it may guard fields that the schema lacks"
        yield f"{yaml_key(name, '  ')}  {comment}"
    yield "    args:"
    for guard in guards:
        # Under a glob, nothing else would notice that the field has been renamed.
        is_required = (
            not is_known
            and guard.confines
            and 0 < guard.calls == len(observed.calls)
            and "[" not in guard.path
        )
        settings = guard.settings | ({"required": True} if is_required else {})
        basis = f"{guard.calls} calls" if guard.calls >= ENOUGH_CALLS else "the paths of all calls"
        yield f"      {yaml_line(guard.path)}: {yaml_line(settings)}  # from {basis}"
        if guard.launchers:
            yield f"      # These can run other programs: {', '.join(map(yaml_line, guard.launchers))}."


def _tasks(inventory: Inventory, kept: set[str]) -> Iterator[str]:
    yield from ("", "tasks:  # a request that has no task may use every tool above")
    for name, tools in inventory.tools_by_task(kept).items():
        yield yaml_key(name, "  ")
        yield f"    tools: {yaml_line(sorted(map(_exact_pattern, tools)))}"
    agents = inventory.tasks_by_agent()
    if agents.keys() - {DEFAULT_AGENT}:
        yield from ("", "# To hold each agent to its tasks, fill in its key's digest.", "# agents:")
        for agent, tasks in agents.items():
            yield f'#   {yaml_line(agent)}: {{key_sha256: "", tasks: {yaml_line(tasks)}}}'


def _exact_pattern(name: str) -> str:
    """The name as a rule key for this tool alone: glob characters, `tag:` and outer spaces are escaped."""
    return _SPECIAL.sub(r"[\g<0>]", name)


def as_glob(name: str) -> str | None:
    """A glob that matches this tool alone, such as `[r]ead`. None if no character can stand in brackets."""
    if is_glob(escaped := _exact_pattern(name)):
        return escaped
    at = next((at for at, each in enumerate(name) if each != "!" and len(each.casefold()) == 1), None)
    return None if at is None else f"{name[:at]}[{name[at]}]{name[at + 1 :]}"


def save_draft(path: Path, text: str) -> None:
    try:
        if not path.exists() and is_rule_file(path) and path.parent.is_dir():
            _refuse_conflicts(path, text)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(text.encode())
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}. Give --output a new file.") from None


def _refuse_conflicts(path: Path, text: str) -> None:
    """Raise if the rules in the draft's folder load now, but would not load with the draft among them."""
    try:
        existing = read_sources(path.parent)
        build_rules(existing)
    except RulesError:
        return
    try:
        build_rules(existing._replace(rules=(*existing.rules, RuleFile(path.name, text))))
    except RulesError as error:
        conflicts, folder = error.diagnostics, path.parent
        lines = [
            f"Nothing was written: the rules in {folder} would no longer load with the draft beside them.",
            *(f"  {conflict}" for conflict in conflicts[:_MOST_SHOWN]),
            *([f"  and {len(conflicts) - _MOST_SHOWN} more"] if conflicts[_MOST_SHOWN:] else []),
            f"Give the draft a folder of its own, as in --output {folder / 'learned' / path.name}",
        ]
        raise SetupError("\n".join(map(visible, lines))) from None
