"""The format of the test case files that `toolrein test` runs, and their loader."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import BeforeValidator, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from toolrein.core import jsonio
from toolrein.core.records import Reason, VerdictWord
from toolrein.rules.diagnostics import Diagnostic, Finding, nearest
from toolrein.rules.document import Document, parse, typed
from toolrein.rules.loader import finding_for, is_rule_file, read_file
from toolrein.rules.schema import Duration, Rules
from toolrein.rules.sections import Section, is_section, stamp, type_at
from toolrein.rules.values import Flag, Name, Names, NotOneOf, OneOrMany, RiskValue, word
from toolrein.workbench.bench import agent_named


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


class CaseCall(Section):
    tool: _ToolName
    args: _Text = "{}"


class EarlierCall(CaseCall):
    result: _Text = "done"
    times: int = Field(default=1, ge=1, le=1000)
    wait: Duration = 0


class Expected(Section):
    verdict: Annotated[VerdictWord, word(*get_args(VerdictWord))] | None = None
    reason: Annotated[Reason, word(*get_args(Reason))] | None = None
    shadow: Flag | None = None
    hidden: Names | None = None


class Case(Section):
    name: Name
    agent: Name | None = None
    task: Name | None = None
    user: Name | None = None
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
