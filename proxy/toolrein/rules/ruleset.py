"""Checked rules, indexed for the questions that every request asks."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from zoneinfo import ZoneInfo

from toolrein.rules.diagnostics import Diagnostic
from toolrein.rules.document import Document
from toolrein.rules.formats import key_digest
from toolrein.rules.globs import is_glob, matches
from toolrein.rules.schema import Limit, Rules, ToolEntry
from toolrein.rules.tool_names import harms_in

_Numbered = tuple[int, str, ToolEntry]


@dataclass(frozen=True, eq=False)
class RuleSet:
    """One load of the rules. It is hashed by identity, so that a cache can be tied to that load."""

    rules: Rules
    version: str
    warnings: tuple[Diagnostic, ...] = ()
    files: tuple[str, ...] = ()  # the rule files that are not empty
    source: Document = field(default_factory=Document, repr=False)  # knows the line of every key

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.rules.timezone)

    def entries_for(self, tool_name: str) -> list[tuple[str, ToolEntry]]:
        """The pattern and entry of every top-level entry that matches, in file order."""
        found = [numbered for numbered in self._globs if matches(numbered[1], tool_name)]
        if exact := self._exact.get(tool_name.casefold()):
            found.append(exact)
        return [(pattern, entry) for _, pattern, entry in sorted(found)]

    def tags_of(self, tool_name: str) -> frozenset[str]:
        """The tool's tags from all matching entries, casefolded."""
        tags = frozenset(tag.casefold() for _, entry in self.entries_for(tool_name) for tag in entry.tags)
        return tags | (harms_in(tool_name) & self.rules.defaults.risk_by_name.keys())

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
