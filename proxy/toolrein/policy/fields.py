"""Warns in the log when a rule reads a field that an offered tool does not have."""

import logging
import re
import threading
from collections.abc import Callable, Iterator

from toolrein.core.cache import Cache
from toolrein.core.conversation import Tool
from toolrein.core.text import visible
from toolrein.policy.schemas import compile_schema
from toolrein.rules.checks import every_entry
from toolrein.rules.fields import ToolFields, field_uses, missing_fields, nearest_field
from toolrein.rules.ruleset import RuleSet

log = logging.getLogger("toolrein")

MAX_WARNINGS = 200  # for one version of the rules, since clients choose the tools
_MAX_NAMES = 200
# A key whose value is an object. This finds the fields without compiling a schema that no call may need.
_OBJECT_KEY = re.compile(rb'"([\w -]{1,64})"\s*:\s*\{')
_KEYWORDS = {
    "properties",
    "additionalProperties",
    "patternProperties",
    "definitions",
    "items",
    "default",
    "not",
}


def schema_fields(schema: bytes) -> ToolFields:
    keys = dict.fromkeys(key.decode() for key in _OBJECT_KEY.findall(schema))
    names = [key for key in keys if key not in _KEYWORDS][:_MAX_NAMES]
    return ToolFields(lambda path: compile_schema(schema).declares(path), names)


def tool_fields(tool: Tool) -> ToolFields:
    return (
        ToolFields(lambda path: path == "input", ["input"]) if tool.free_text else schema_fields(tool.schema)
    )


class FieldWarnings:
    """Says once, for one version of the rules, each field that they read and a tool lacks."""

    def __init__(self, ruleset: RuleSet, printable: Callable[[str], str]) -> None:
        self._ruleset = ruleset
        self._printable = printable
        entries = every_entry(ruleset.rules)
        self._entries = [(path, pattern, entry) for path, pattern, entry in entries if any(field_uses(entry))]
        self._has_sums = any(limit.sum for _, limit in ruleset.rules.every_limit())
        self._seen: Cache[int, bool] = Cache(2**20)
        self._said: set[tuple[str, str]] = set()
        self._saying = threading.Lock()

    def check(self, tool: Tool, agent: str, task: str | None) -> None:
        if not (self._entries or self._has_sums) or not (tool.schema or tool.free_text) or tool.hosted:
            return
        key = hash((tool.name, tool.schema, agent, task))
        if len(self._said) >= MAX_WARNINGS or self._seen.get(key):
            return
        self._seen.put(key, True, 0)
        name = self._printable(tool.name)
        for place, field, near in self._missing(tool, agent, task):
            with self._saying:
                if (name, field) in self._said or len(self._said) >= MAX_WARNINGS:
                    continue
                self._said.add((name, field))
            hint = f" Did you mean `{self._printable(near)}`?" if near else ""
            log.warning(
                "%s",
                visible(f"{place}: the rule reads `{field}`, which the tool {name} does not have.{hint}"),
            )

    def _missing(
        self, tool: Tool, agent: str, task: str | None
    ) -> Iterator[tuple[str | None, str, str | None]]:
        names = self._ruleset.names
        for path, pattern, entry in self._entries:
            applies = path[0] == "tools" or path[:2] in (("agents", agent), ("tasks", task))
            if applies and names.matches(pattern, tool.name):
                for use, near in missing_fields(pattern, entry, tool_fields(tool)):
                    yield entry.at(str(use.at[0])), use.field, near
        for limit in self._ruleset.limits_for(agent):
            if limit.sum and names.selects(limit.tools or (), tool.name, self._ruleset.tags_of(tool.name)):
                fields = tool_fields(tool)
                if not fields.declares(limit.sum):
                    yield limit.at("sum"), limit.sum, nearest_field(limit.sum, fields.names)
