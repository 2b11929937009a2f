"""Reads rule files, and the schema files that they name, into a RuleSet. A RulesError lists every fault."""

import codecs
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from toolrein.rules.checks import find_errors, find_warnings
from toolrein.rules.diagnostics import Diagnostic, Finding, RulesError, nearest
from toolrein.rules.document import Document, RuleFile, parse
from toolrein.rules.merge import entries_with_schema, merge, with_tools_line
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.schema import Rules
from toolrein.rules.sections import is_section, stamp, type_at
from toolrein.rules.tool_schemas import attach_schemas, is_definition
from toolrein.rules.values import NotOneOf

_EXPECTED = {
    "model_type": "expected keys and values, as in {key: value}",
    "dict_type": "expected names, each with its value, as in `name: ...`",
    "string_type": "expected text; put it in quotes, with no space after `tag:`",
    "bool_type": "expected true or false",
    "bool_parsing": "expected true or false",
    "int_parsing": "expected a whole number",
    "int_type": "expected a whole number",
    "decimal_parsing": "expected a number",
    "decimal_type": "expected a number",
    "float_parsing": "expected a number",
    "missing": "is missing",
}

_LARGEST_FILE = 4 * 2**20
_EDITOR_PREFIXES = (".", "#", "~")


class Sources(NamedTuple):
    """All the text that one load depends on."""

    rules: tuple[RuleFile, ...]
    schemas: dict[str, RuleFile | Diagnostic]  # by the `schema` value that names each


def starter_rules() -> Path:
    package = Path(__file__).resolve().parents[1]
    bundled = package / "starter_rules"
    return bundled if bundled.is_dir() else package.parents[1] / "rules"


def locate_rules(path: Path | None) -> Path:
    """The path given, else ./rules, else the starter rules."""
    if path is not None:
        return path
    local = Path("rules")
    return local if local.is_dir() or local.is_symlink() else starter_rules()


def load_rules(path: Path) -> RuleSet:
    return build_rules(read_sources(path))


def build_rules(sources: Sources) -> RuleSet:
    parsed = {file.name: parse(file) for file in sources.rules}
    merged = _merge_rules([document for documents in parsed.values() for document in documents])
    warnings = attach_schemas(merged, sources.schemas)
    try:
        rules = Rules.model_validate(merged.data)
    except ValidationError as invalid:
        errors = [merged.locate(finding_for(error)) for error in invalid.errors()]
        raise RulesError(in_order([*merged.errors, *errors])) from None
    if merged.errors:  # with a part unread, the checks between keys would raise false alarms
        raise RulesError(in_order(merged.errors))
    stamp(rules, merged.places)
    if errors := [merged.locate(finding) for finding in find_errors(rules)]:
        raise RulesError(in_order(errors))

    filled = tuple(name for name, documents in parsed.items() if any(each.data for each in documents))
    ruleset = RuleSet(
        rules,
        hashlib.sha256(json.dumps(sources).encode()).hexdigest()[:12],
        files=filled,
        source=Document(places=merged.places),
    )
    warnings += [Diagnostic(name, None, "holds no rules", "warning") for name in parsed if name not in filled]
    warnings += map(merged.locate, find_warnings(ruleset))
    return replace(ruleset, warnings=in_order(warnings))


def _merge_rules(documents: list[Document]) -> Document:
    """Merge the documents. A schema file among them is an error: its `parameters` might pass for a tool."""
    merged = merge(with_tools_line(each) for each in documents if not _is_schema(each))
    if not merged.errors:  # else the key that names one may be in a part that was not read
        stray = Finding((), "looks like a schema, but no `schema` key names it; name it, or move it away")
        merged.errors += [each.locate(stray) for each in documents if _is_schema(each)]
    return merged


def _is_schema(document: Document) -> bool:
    data = document.data
    is_like_one = is_definition(data) or "properties" in data or isinstance(data.get("type"), str)
    return is_like_one and data.keys().isdisjoint(Rules.spellings())


def in_order(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(sorted(dict.fromkeys(diagnostics), key=lambda each: (each.file, each.line or 0)))


def finding_for(error: ErrorDetails) -> Finding:
    path = tuple(part for part in error["loc"] if part != "[key]")
    if error["type"] == "extra_forbidden":
        section = type_at(Rules, path[:-1])
        keys = list(section.spellings()) if is_section(section) else []
        if path[-1] in keys:
            return Finding(path, "is set twice, under two spellings")
        message = f"unknown key; the keys here are {', '.join(keys)}"
        if len(path) == 1 and isinstance(error["input"], dict):
            message += "; if it is a tool, put it under `tools`"
        return Finding(path, message, suggestion=nearest(path[-1], keys))
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, NotOneOf):
        return Finding(path, str(cause), error["input"], nearest(cause.word, cause.choices))
    message = str(cause) if cause else _EXPECTED.get(error["type"], error["msg"].removeprefix("Input "))
    # Text in the place of a whole section is often a key, as in `support: <its key>`.
    return Finding(path, message, None if error["type"] in ("model_type", "dict_type") else error["input"])


def read_sources(path: Path) -> Sources:
    files = read_rule_files(path)
    folder = path if path.is_dir() else path.parent
    names = {
        file.name: {value: _from_folder(folder, value) for value in _schema_values(file)} for file in files
    }
    named = {name for each in names.values() for name in each.values()}
    # Files that name each other stay rule files, so that rules cannot drop out in silence.
    schemas = {name for file, each in names.items() if file not in named for name in each.values()}
    rules = tuple(file for file in files if file.name not in schemas)
    wanted = {value: name for file in rules for value, name in names[file.name].items()}
    return Sources(rules, {value: read_file(folder / name, name) for value, name in wanted.items()})


def _from_folder(folder: Path, value: str) -> str:
    """One spelling for `a.yaml`, `./a.yaml` and `.\\a.yaml`."""
    return os.path.relpath(folder / value.strip().replace("\\", "/"), folder)


@lru_cache(maxsize=1024)  # the files are polled, and parsing is slow
def _schema_values(file: RuleFile) -> tuple[str, ...]:
    return tuple(
        entry["schema"]
        for document in parse(file)
        for _, entry in entries_with_schema(with_tools_line(document).data)
        if isinstance(entry["schema"], str)
    )


def is_rule_file(path: Path) -> bool:
    """Whether a path names a rule file. A dangling link does: skipping it would silently drop its rules."""
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    return is_yaml and not path.name.startswith(_EDITOR_PREFIXES) and not path.is_dir()


def read_rule_files(path: Path) -> tuple[RuleFile, ...]:
    """One file, or a folder's in name order. Links are followed afresh each time, as they get swapped."""
    try:
        paths = sorted(filter(is_rule_file, path.iterdir())) if path.is_dir() else [path]
    except OSError as error:
        raise RulesError([Diagnostic(str(path), None, f"cannot be read: {error.strerror}")]) from None
    if not paths:
        message = "holds no *.yaml or *.yml file; `toolrein init` writes starter rules"
        raise RulesError([Diagnostic(str(path), None, message)])
    results = [read_file(each, each.name) for each in paths]
    if faults := [result for result in results if isinstance(result, Diagnostic)]:
        raise RulesError(faults)
    return tuple(result for result in results if isinstance(result, RuleFile))


def unread_agents(path: Path) -> Iterator[Diagnostic]:
    """Warn of a team's file in a subfolder, where it is not read. A link to it from the folder is."""
    read = {each.resolve() for each in path.glob("*") if is_rule_file(each)}
    for each in filter(is_rule_file, path.glob("[!.]*/*")):
        file = read_file(each, each.relative_to(path).as_posix())
        if each.resolve() in read or isinstance(file, Diagnostic):
            continue
        if any("agents" in document.data for document in parse(file)):
            message = "has `agents`, but subfolders are not read; move it up, or link to it"
            yield Diagnostic(file.name, None, message, "warning")


def read_file(path: Path, name: str) -> RuleFile | Diagnostic:
    try:
        if path.stat().st_size > _LARGEST_FILE or not path.is_file():
            return Diagnostic(name, None, f"must be a regular file of up to {_LARGEST_FILE >> 20} MiB")
        data = path.read_bytes()
    except OSError as error:
        return Diagnostic(name, None, f"cannot be read: {error.strerror}")
    except ValueError:  # a NUL in the name
        return Diagnostic(name, None, "has a name that no file can have")
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        return Diagnostic(name, line, "is not UTF-8 text; save it as UTF-8")
    return RuleFile(name, text.replace("\r\n", "\n").replace("\r", "\n"))
