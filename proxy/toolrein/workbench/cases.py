"""`toolrein test`: loads test cases for rules, plays each as a conversation, and reports the results."""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, get_args
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pydantic import BeforeValidator, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from toolrein.core import jsonio
from toolrein.core.conversation import Call
from toolrein.core.errors import ProxyError, Refused
from toolrein.core.records import Reason, VerdictWord
from toolrein.core.text import visible
from toolrein.dialects.chat.calls import call_entry
from toolrein.policy.decision import Verdicts
from toolrein.policy.own_checks import Answer, CheckVerdict
from toolrein.rules.diagnostics import Diagnostic, Finding, KeyPath, nearest
from toolrein.rules.document import Document, parse, typed
from toolrein.rules.loader import finding_for, is_rule_file, read_file
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.schema import Rules
from toolrein.rules.sections import Section, is_section, stamp, type_at
from toolrein.rules.values import Duration, Flag, Name, Names, NotOneOf, OneOrMany, RiskValue, word
from toolrein.workbench.bench import (
    Bench,
    Verdict,
    agent_named,
    as_approved,
    chat_request,
    identity_of,
    open_bench,
)


def _as_text(value: object) -> str:
    plain = typed(value)
    return plain if isinstance(plain, str) else jsonio.dump_text(plain)


def _date_time(value: object) -> datetime:
    try:
        return datetime.fromisoformat(str(value).strip().upper())
    except ValueError:
        raise ValueError("expected a date and time, such as 2026-01-31T09:00") from None


def _shorthand_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


_Text = Annotated[str, BeforeValidator(_as_text)]
_ToolName = Annotated[Name, Field(max_length=512)]


class CaseTool(Section):
    name: _ToolName
    description: str = ""
    parameters: Annotated[dict[str, Any], BeforeValidator(typed)] | None = None
    free_text: Flag = False
    risk_level: RiskValue | None = None
    requires_approval: Flag = False


class CaseAnswer(Section):
    verdict: Annotated[CheckVerdict, word(*get_args(CheckVerdict))]
    say: str = ""


_Answers = dict[Name, Annotated[CaseAnswer, _shorthand_for("verdict")]]


class CaseCall(Section):
    tool: _ToolName
    args: _Text = "{}"
    checks: _Answers = Field(default={})


class EarlierCall(CaseCall):
    result: _Text = "done"
    times: int = Field(default=1, ge=1, le=1000)
    wait: Duration = 0


class Expected(Section):
    verdict: Annotated[VerdictWord, word(*get_args(VerdictWord))] | None = None
    reason: Annotated[str, word(*get_args(Reason), "model")] | None = None
    shadow: Flag | None = None
    hidden: Names | None = None


class Case(Section):
    name: Name
    agent: Name | None = None
    task: Name | None = None
    user: Name | None = None
    verified: Flag = False
    groups: Names = ()
    model: Name | None = None
    checks: _Answers = Field(default={})
    message: str = "Hello."
    time: Annotated[datetime, BeforeValidator(_date_time)] | None = None
    tools: Annotated[tuple[Annotated[CaseTool, _shorthand_for("name")], ...], OneOrMany] | None = None
    earlier: Annotated[tuple[Annotated[EarlierCall, _shorthand_for("tool")], ...], OneOrMany] = ()
    beside: Annotated[tuple[Annotated[CaseCall, _shorthand_for("tool")], ...], OneOrMany] = ()
    call: Annotated[CaseCall, _shorthand_for("tool")] | None = None
    expect: Annotated[Expected, _shorthand_for("verdict")]

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        expect = self.expect
        if self.call and not expect.verdict:
            raise ValueError("has a `call`, so `expect` needs a `verdict`")
        if not self.call and (self.beside or expect.model_fields_set != {"hidden"} or not self.tools):
            raise ValueError("needs a `call`, or else `tools` and an `expect` with only `hidden`")
        if self.groups and "verified" in self.model_fields_set and not self.verified:
            raise ValueError("has `groups`, which only a verified user can have")
        return self


class _CaseFile(Section):
    cases: tuple[Case, ...] = ()


def default_cases(rules_path: Path) -> Path:
    """tests/ in the rules' folder. For a single rule file, the file of its name there, if there is one."""
    if rules_path.is_dir():
        return rules_path / "tests"
    own = rules_path.parent / "tests" / rules_path.name
    return own if own.exists() else own.parent


def load_cases(paths: Sequence[Path], rules: Rules) -> tuple[dict[str, list[Case]], list[Diagnostic]]:
    """The cases of each file, and the errors in all the files."""
    cases: dict[str, list[Case]] = {}
    errors: list[Diagnostic] = []
    for path in dict.fromkeys(file for given in paths for file in _files(given)):
        file = read_file(path, str(path))
        if isinstance(file, Diagnostic):
            errors.append(file)
            continue
        documents = parse(file, "`cases:`")
        found = [case for document in documents for case in _cases(document, rules)]
        file_errors = [error for document in documents for error in document.errors]
        if not (found or file_errors):
            file_errors.append(Diagnostic(file.name, None, "holds no cases"))
        cases[file.name] = found
        errors += sorted(file_errors, key=lambda error: error.line or 0)
    return cases, errors


def _files(path: Path) -> list[Path]:
    return sorted(filter(is_rule_file, path.rglob("*"))) if path.is_dir() else [path]


def _cases(document: Document, rules: Rules) -> tuple[Case, ...]:
    """The document's cases. Any errors are appended to `document.errors`."""
    data = {key: value for key, value in document.data.items() if not key.startswith("x-")}
    try:
        file = _CaseFile.model_validate(data)
    except ValidationError as invalid:
        document.errors += [document.locate(_finding(error)) for error in invalid.errors()]
        return ()
    stamp(file, document.places)
    for number, case in enumerate(file.cases):
        document.errors += map(document.locate, _unknown_names(number, case, rules))
    return file.cases


def _finding(error: ErrorDetails) -> Finding:
    if error["type"] != "extra_forbidden":
        return finding_for(error)
    path = error["loc"]
    section = type_at(_CaseFile, path[:-1])
    keys = list(section.spellings()) if is_section(section) else []
    return Finding(path, f"unknown key; the keys here are {', '.join(keys)}", None, nearest(path[-1], keys))


def _unknown_names(number: int, case: Case, rules: Rules) -> Iterator[Finding]:
    try:
        agent_named(rules, case.agent)
    except NotOneOf as error:
        yield Finding(("cases", number, "agent"), str(error), case.agent, nearest(error.word, error.choices))
    if case.task and case.task.casefold() not in map(str.casefold, rules.tasks):
        close = nearest(case.task, list(rules.tasks))
        yield Finding(("cases", number, "task"), "the rules have no such task", case.task, close)
    scripts: dict[KeyPath, Case | CaseCall | None] = {(): case, ("call",): case.call}
    scripts |= {(key, n): each for key in ("earlier", "beside") for n, each in enumerate(getattr(case, key))}
    for path, script in scripts.items():
        for name in script.checks if script else ():
            if name not in rules.checks:
                where, close = ("cases", number, *path, "checks", name), nearest(name, list(rules.checks))
                yield Finding(where, "the rules have no such check", name, close)


class CaseResult(NamedTuple):
    case: Case
    problems: list[str]  # none if it passed
    seconds: float


def run_case(ruleset: RuleSet, case: Case) -> CaseResult:
    began = time.monotonic()
    with open_bench(ruleset) as bench:
        try:
            problems = list(_CaseRun(bench, case).problems())
        except Refused as refused:
            got = bench.refusal(refused)
            problems = list(_verdict_problems(case.expect, got))
            if case.expect.hidden is not None:
                problems.append(f"no tools were chosen, as the request was refused by {got.grounds}")
        except ProxyError as error:
            problems = [f"the proxy would not take this request: {error.message}"]
    unscripted = dict.fromkeys(
        f"the check `{each.name}` ({each.rule}) is asked about {each.input['tool']}, and the case has no answer;"
        f" add `checks: {{{each.name}: allow}}`, or deny, ask or fail"
        for each in bench.checks.unanswered
    )
    return CaseResult(case, list(unscripted) or problems, time.monotonic() - began)


class _CaseRun:
    """One case as a conversation: a reply for each `earlier` call, then one with `beside` and `call`."""

    def __init__(self, bench: Bench, case: Case) -> None:
        self._bench = bench
        self._case = case
        agent = agent_named(bench.policy.rules, case.agent)
        self._identity = identity_of(agent, "test", case.user, case.task, case.verified, case.groups)
        self._final_calls = [*case.beside, case.call] if case.call else []
        called = dict.fromkeys(made.tool for made in [*case.earlier, *self._final_calls])
        self._tools = [CaseTool(name=name) for name in called] if case.tools is None else list(case.tools)
        self._messages: list[dict[str, Any]] = [{"role": "user", "content": case.message}]
        if case.time:
            zone = case.time.tzinfo or bench.policy.ruleset.zone
            bench.clock.time = case.time.replace(tzinfo=zone).timestamp()

    def problems(self) -> Iterator[str]:
        bench, expect = self._bench, self._case.expect
        for earlier in self._case.earlier:
            for number in range(1, earlier.times + 1):
                [decision] = verdicts = self._judge_reply([earlier])
                if decision.state == "pending":
                    [decision] = bench.run(bench.enforcer.commit(verdicts, as_approved))
                if not decision.released:
                    got = bench.verdict(decision.violation)
                    yield f"earlier call {number} to {earlier.tool} could not have run: it is {got}"
                    yield f"by {got.grounds}"
                    return
                self._add_to_history(decision.call, earlier.result)
            bench.clock.time += earlier.wait
        verdicts = self._judge_reply(self._final_calls)
        selection = verdicts.session.selection
        if self._final_calls:
            yield from _verdict_problems(expect, bench.verdict(verdicts.by_choice[0][-1].violation))
        if expect.hidden is not None:
            hidden = selection.violations
            for name in expect.hidden:
                if name not in hidden:
                    got_instead = "shown" if name in selection.offered else "not among `tools`"
                    yield f"expected {name} to be hidden, but it is {got_instead}"
            for name, violation in hidden.items():
                if name not in expect.hidden:
                    yield f"expected {name} to be shown, but it is hidden by {bench.verdict(violation).grounds}"

    def _judge_reply(self, made: Sequence[CaseCall]) -> Verdicts:
        request = chat_request(self._messages, [_definition(tool) for tool in self._tools])
        session = self._bench.session_of(self._identity, request, self._case.model)
        if session.refusal:
            raise session.refusal
        free = {tool.name for tool in self._tools if tool.free_text}
        calls = [
            Call(f"call_{len(self._messages)}_{n}", each.tool, each.args, free_text=each.tool in free)
            for n, each in enumerate(made)
        ]
        self._bench.checks.answers = {
            (call.id, name): Answer(answer.verdict, answer.say)
            for call, each in zip(calls, made, strict=True)
            for name, answer in (self._case.checks | each.checks).items()
        }
        return self._bench.run(self._bench.enforcer.decide(session, [calls]))

    def _add_to_history(self, call: Call, result: str) -> None:
        self._messages += [
            {"role": "assistant", "tool_calls": [call_entry(call)]},
            {"role": "tool", "tool_call_id": call.id, "content": result},
        ]


def _definition(tool: CaseTool) -> dict[str, Any]:
    kind = "custom" if tool.free_text else "function"
    fields = {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "risk_level": tool.risk_level and str(tool.risk_level),
        "requires_approval": tool.requires_approval,
    }
    return {"type": kind, kind: {key: value for key, value in fields.items() if value}}


def _verdict_problems(expect: Expected, got: Verdict) -> Iterator[str]:
    if expect.verdict and not (
        expect.verdict == got.verdict
        and expect.reason in (None, got.reason)
        and expect.shadow in (None, got.shadow)
    ):
        wanted = Verdict(expect.verdict, expect.reason, shadow=bool(expect.shadow))
        yield f"expected {wanted}{', enforced' if expect.shadow is False else ''}, got {got}"
        yield f"by {got.grounds}" if got.detail else got.grounds


def junit_xml(by_file: Mapping[str, Sequence[CaseResult]], errors: Sequence[str]) -> bytes:
    """`errors` are those of loading the files. Control characters are escaped, as XML cannot hold them."""
    root = Element("testsuites", _totals([ran for runs in by_file.values() for ran in runs], len(errors)))
    for file, runs in by_file.items():
        name = visible(file)
        suite = SubElement(root, "testsuite", _totals(runs, 0), name=name)
        for case, problems, seconds in runs:
            place = {"classname": name, "file": name, "line": (case.at() or "").rpartition(":")[2]}
            element = SubElement(suite, "testcase", place, name=visible(case.name), time=f"{seconds:.3f}")
            if lines := [visible(problem) for problem in problems]:
                SubElement(element, "failure", message=lines[0]).text = "\n".join(lines)
    if errors:
        suite = SubElement(root, "testsuite", _totals([], len(errors)), name="loading")
        for error in map(visible, errors):
            SubElement(SubElement(suite, "testcase", classname="loading", name=error), "error", message=error)
    indent(root)
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"


def _totals(runs: Sequence[CaseResult], errors: int) -> dict[str, str]:
    return {
        "tests": str(len(runs) + errors),
        "failures": str(sum(bool(ran.problems) for ran in runs)),
        "errors": str(errors),
        "time": f"{sum(ran.seconds for ran in runs):.3f}",
    }
