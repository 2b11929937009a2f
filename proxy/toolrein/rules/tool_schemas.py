"""The `schema` key of a tool entry: a file's name or a mapping, holding parameters or a tool definition.

A definition, in OpenAI, Anthropic or MCP form, may also set risk, retry and approval. Those join its entry.
"""

import json
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from toolrein.core.risk import Risk
from toolrein.rules.diagnostics import Diagnostic, Finding, KeyPath
from toolrein.rules.document import Document, parse, typed
from toolrein.rules.files import RuleFile
from toolrein.rules.merge import copy_places, entries_with_schema
from toolrein.rules.parameters import KEYWORDS, SchemaConverter, is_json_schema
from toolrein.rules.schema import ArgSchema, Retry, Rules, ToolEntry
from toolrein.rules.values import as_flag

_ATTRIBUTES = ToolEntry.spellings()
_PARAMETERS = ("parameters", "input_schema", "inputSchema")
_SETTINGS = ("risk", "risk_level", "retry", "requires_approval")
_DESCRIPTIVE = (
    *("name", "title", "description", "type", "function", "version", "strict", "returns", "examples"),
    *("annotations", "outputSchema", "icons", "_meta", "cache_control", "input_examples"),
)
_RULE_KEYS = {*Rules.spellings(), *ToolEntry.spellings()}


def attach_schemas(merged: Document, files: Mapping[str, RuleFile | Diagnostic]) -> list[Diagnostic]:
    """Replace each `schema` value in `merged` with its JSON Schema. Adds errors to it, returns warnings."""
    warnings: list[Diagnostic] = []
    for path, entry in entries_with_schema(merged.data):
        value, at = entry.pop("schema"), (*path, "schema")
        if isinstance(value, dict):
            source, definition = merged, SchemaSource(value, at)
        elif isinstance(opened := _open(value, files, at), Finding):
            merged.errors.append(merged.locate(opened))
            continue
        elif opened.errors:
            merged.errors += opened.errors
            continue
        else:
            source, definition = opened, SchemaSource(opened.data, ())
        for finding in definition.findings:
            (merged.errors if finding.severity == "error" else warnings).append(source.locate(finding))
        entry["schema"] = definition.schema
        is_risky = any(
            (_read(key, entry.get(key)) or Risk.LOW) >= Risk.HIGH for key in ("risk", "risk_level")
        )
        for origin, setting in definition.settings:
            if is_risky and origin[-1] == "requires_approval" and as_flag(setting) is False:
                continue  # the entry's own risk asks for approval, which is stricter
            if key := _tighten(entry, str(origin[-1]), setting, only_tighten=path[0] != "tools"):
                copy_places(merged, (*path, key), source, setting, origin)
    return warnings


def _open(value: object, files: Mapping[str, RuleFile | Diagnostic], at: KeyPath) -> Document | Finding:
    if not isinstance(value, str) or not value.strip():
        return Finding(at, "expected a file's name, or a schema as a mapping")
    file = files[value]
    if isinstance(file, Diagnostic):
        return Document(errors=[file]) if file.line else Finding(at, f"the file {file.message}", value)
    documents = parse(file, expected="a JSON Schema or one tool definition")
    if len(documents) != 1:
        return Finding(at, "the file holds several documents" if documents else "the file is empty", value)
    return documents[0]


def _tighten(entry: dict[str, Any], key: str, value: object, only_tighten: bool) -> str | None:
    """Set `value` unless the entry's own is as strict, and return the key that now holds it.

    A value that is not valid stays in the entry, whose own check reports it.
    """
    own_key = next((each for each in entry if _ATTRIBUTES.get(each) == _ATTRIBUTES[key]), key)
    new = _read(key, value)
    if own_key in entry and new is not None:
        own = _read(key, entry[own_key])
        if isinstance(own, Retry):
            value = _stricter_retry(own, new)
            if value == own.model_dump():
                return None
        elif own is None or own >= new:
            return None
    elif only_tighten and (new is False or new is Risk.LOW):
        return None
    entry[own_key] = value
    return own_key


def _stricter_retry(one: Retry, other: Retry) -> dict[str, object]:
    strategy = other.strategy if one.strategy == "immediate" else one.strategy
    return {"max": min(one.max, other.max), "strategy": strategy}


def _read(key: str, value: object) -> Any:
    try:
        return getattr(ToolEntry.model_validate({key: value}), _ATTRIBUTES[key])
    except ValidationError:
        return None


def is_definition(data: dict[str, Any]) -> bool:
    return any(key in data for key in (*_PARAMETERS, "function")) or isinstance(data.get("name"), str)


class SchemaSource:
    """The schema, the settings and the faults in `data`, a `schema` value found at the key path `at`."""

    def __init__(self, data: dict[str, Any], at: KeyPath) -> None:
        self.findings: list[Finding] = []
        self.settings: list[tuple[KeyPath, Any]] = []
        self.schema = ArgSchema(b'{"type":"object"}')
        rest = self._take_settings(data, at)
        if is_definition(rest):
            self._read_definition(rest, at)
        elif is_json_schema(typed(rest)):
            self._check_keys(rest, at, known=KEYWORDS)
            self._convert(rest, at)
        else:
            message = "expected a JSON Schema with `type: object`, or a tool definition with `parameters`"
            self.findings.append(Finding(at, message))

    def _take_settings(self, data: dict[str, Any], at: KeyPath) -> dict[str, Any]:
        self.settings += [((*at, key), value) for key, value in data.items() if key in _SETTINGS]
        return {key: value for key, value in data.items() if key not in _SETTINGS}

    def _read_definition(self, data: dict[str, Any], at: KeyPath) -> None:
        for key in self._check_keys(data, at, known=(*_PARAMETERS, *_DESCRIPTIVE)):
            self.findings.append(Finding((*at, key), "is not read, so it has no effect", severity="warning"))
        keys = [key for key in data if key in _PARAMETERS or _is_wrapper(key, data[key])]
        for key in keys[1:]:
            self.findings.append(Finding((*at, key), f"the parameters are already under `{keys[0]}`"))
        for key in keys[:1]:
            path, value = (*at, key), data[key]
            if key == "function":
                self._read_definition(self._take_settings(value, path), path)
            elif isinstance(value, dict):
                self._convert(value, path)
            elif value:
                self.findings.append(Finding(path, "expected a JSON Schema, or fields by name"))

    def _check_keys(self, data: dict[str, Any], at: KeyPath, known: tuple[str, ...]) -> list[str]:
        """Report keys that were meant to do something, and return the other unknown ones."""
        others = []
        for key in (key for key in data if key not in known and not key.startswith(("$", "x-"))):
            if close := get_close_matches(key.casefold(), (*_PARAMETERS, *_SETTINGS), cutoff=0.75):
                self.findings.append(Finding((*at, key), "unknown key", suggestion=close[0]))
            elif key in _RULE_KEYS - {"tags"}:
                self.findings.append(Finding((*at, key), "does nothing in a schema; move it to a rule file"))
            elif key in ("properties", "required"):
                self.findings.append(Finding((*at, key), "belongs under `parameters`"))
            else:
                others.append(key)
        return others

    def _convert(self, parameters: dict[str, Any], at: KeyPath) -> None:
        conversion = SchemaConverter(typed(parameters), at)
        reported = {finding.path for finding in self.findings}
        self.findings += [finding for finding in conversion.findings if finding.path not in reported]
        text = json.dumps(conversion.schema, ensure_ascii=False, separators=(",", ":"))
        self.schema = ArgSchema(text.encode())


def _is_wrapper(key: str, value: object) -> bool:
    return key == "function" and isinstance(value, dict)
