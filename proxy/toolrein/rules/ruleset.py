"""Checked rules, indexed for the questions that every request asks."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from zoneinfo import ZoneInfo

from toolrein.rules.diagnostics import Diagnostic
from toolrein.rules.document import Document
from toolrein.rules.formats import key_digest
from toolrein.rules.globs import is_glob, matches
from toolrein.rules.mcp_names import McpNames
from toolrein.rules.schema import Limit, Rules, ToolEntry
from toolrein.rules.tool_names import Harm, harms_in

_Numbered = tuple[int, str, ToolEntry]


@dataclass(frozen=True, eq=False)
class RuleSet:
    """One load of the rules. It is hashed by identity, so that a cache can be tied to that load."""

    rules: Rules
    version: str
    warnings: tuple[Diagnostic, ...] = ()
    files: tuple[str, ...] = ()  # the rule files that are not empty
    source: Document = field(default_factory=Document, repr=False)  # knows the line of every key
    _tightening: dict[int, ToolEntry] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.rules.timezone)

    @cached_property
    def names(self) -> McpNames:
        return self.rules.mcp_names()

    def entries_for(self, tool_name: str) -> list[tuple[str, ToolEntry]]:
        """The pattern and entry of every top-level entry that matches, in file order."""
        if self.names.read(tool_name):
            return [each for each in self.rules.tools.items() if self.names.matches(each[0], tool_name)]
        found = [numbered for numbered in self._globs if matches(numbered[1], tool_name)]
        if exact := self._exact.get(tool_name.casefold()):
            found.append(exact)
        return [(pattern, entry) for _, pattern, entry in sorted(found)]

    def tags_of(self, tool_name: str, *, only_sure: bool = False) -> frozenset[str]:
        """The tool's tags from all matching entries, casefolded."""
        tags = frozenset(
            tag.casefold()
            for pattern, entry in self.entries_for(tool_name)
            if not only_sure or self.names.match(pattern, tool_name) == "sure"
            for tag in entry.tags
        )
        return tags | self.rated_harms(tool_name)

    def rated_harms(self, tool_name: str) -> set[Harm]:
        """The harms that a tool's name says, of those that `defaults.risk_by_name` rates."""
        if not (rated := self.rules.defaults.risk_by_name):
            return set()
        harms = harms_in(self.names.canonical(tool_name))
        if (tool := self.names.read(tool_name)) and tool.is_guess:
            harms |= harms_in(tool_name)
        return harms & rated.keys()

    def tightening_part(self, entry: ToolEntry) -> ToolEntry:
        """An entry without the keys that could loosen. Each has one such copy, since entries are told apart by id."""
        if id(entry) not in self._tightening:
            self._tightening.setdefault(id(entry), entry.without_loosening())
        return self._tightening[id(entry)]

    def limits_for(self, agent: str) -> tuple[Limit, ...]:
        """The global limits, then the agent's own."""
        section = (self.rules.agents or {}).get(agent)
        return self.rules.limits + section.limits if section else self.rules.limits

    def agent_for_key(self, key: str) -> str | None:
        # No constant-time comparison is needed: timing could reveal a digest, but not a key.
        return self._agents.get(key_digest(key))

    def agents_for_groups(self, groups: Collection[str]) -> list[str]:
        """The agents that a token with these groups may act as, in file order."""
        return [name for name, admitted in self._groups if not admitted.isdisjoint(groups)]

    @cached_property
    def _groups(self) -> list[tuple[str, frozenset[str]]]:
        agents = self.rules.agents or {}
        return [(name, frozenset(agent.groups)) for name, agent in agents.items() if agent.groups]

    @cached_property
    def _exact(self) -> dict[str, _Numbered]:
        tools = enumerate(self.rules.tools.items())
        return {name.casefold(): (n, name, entry) for n, (name, entry) in tools if not is_glob(name)}

    @cached_property
    def _globs(self) -> list[_Numbered]:
        return [(n, name, entry) for n, (name, entry) in enumerate(self.rules.tools.items()) if is_glob(name)]

    @cached_property
    def _agents(self) -> dict[str, str]:
        agents = self.rules.agents or {}
        return {digest: name for name, agent in agents.items() for digest in agent.key_sha256}
