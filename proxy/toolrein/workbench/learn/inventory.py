"""The tools, tasks and agents in recorded traffic, with a guess at each tool's risk.

Names that a rule file cannot hold are left out.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from toolrein.core.conversation import Tool
from toolrein.core.progress import Progress, no_progress
from toolrein.core.risk import Risk
from toolrein.policy.redaction import SECRETS, Redactor
from toolrein.rules.tool_names import word_set, words_in
from toolrein.workbench.learn.calls import ToolCalls
from toolrein.workbench.learn.risks import RiskGuess, guess_risk, reaches_outside, reads_messages
from toolrein.workbench.recorded import is_whole
from toolrein.workbench.sources.traffic import Recording

_SURROGATE = re.compile("[\ud800-\udfff]")
_MCP = "mcp."
_SECRET_WORDS = word_set("env environment secret password credential token key cookie")


@dataclass
class ObservedTool:
    """A tool's definitions and calls. Names that differ only in letter case are one tool, as in rules."""

    name: str
    definitions: list[Tool] = field(default_factory=list)
    calls: ToolCalls = field(default_factory=ToolCalls)
    guesses: list[RiskGuess] = field(default_factory=list)
    annotations: Mapping[str, Any] = field(default_factory=dict)
    is_open_server: bool = False  # a provider's MCP server, whose tools the requests did not list

    @property
    def guess(self) -> RiskGuess:
        return max(self.guesses, key=lambda guess: guess.risk)

    @property
    def is_hosted(self) -> bool:
        return self.calls.any_hosted or any(each.hosted for each in self.definitions)

    @property
    def is_untrusted(self) -> bool:
        """Whether outsiders seem able to write its results."""
        return reaches_outside(self.name, self.annotations) or reads_messages(self.name)

    @property
    def names_secrets(self) -> bool:
        return not _SECRET_WORDS.isdisjoint(word.removesuffix("s") for word in words_in(self.name))

    @property
    def is_harmless(self) -> bool:
        """Whether it only reads, and neither credentials nor the web, where an address can carry data out."""
        is_remote = (
            self.is_hosted or self.name.startswith(_MCP) or reaches_outside(self.name, self.annotations)
        )
        return self.guess.risk is Risk.LOW and not is_remote and not self.names_secrets


class Inventory:
    def __init__(self, traffic: Recording, redactor: Redactor, progress: Progress = no_progress) -> None:
        self._traffic = traffic
        self._redactor = redactor
        self.left_out: Counter[str] = traffic.left_out.copy()
        self.tools = self._collect_tools(progress)
        self._task_names = self._collect_task_names()

    def tools_by_task(self, kept: set[str]) -> dict[str, set[str]]:
        """The tools that each task called, and those of `kept` that it was shown."""
        by_task: dict[str, set[str]] = {name: set() for name in sorted(self._task_names.values())}
        for observed in self.tools:
            for caller in observed.calls.callers:
                if task := self._task_of(*caller):
                    by_task[task].add(observed.name)
        for caller, shown in self._traffic.shown.items():
            if task := self._task_of(*caller):
                by_task[task] |= shown & kept
        return by_task

    def was_shown(self, observed: ObservedTool) -> bool:
        return any(observed.name in shown for shown in self._traffic.shown.values())

    def tasks_by_agent(self) -> dict[str, list[str]]:
        """Each agent's tasks. The first will be its default, so those that requests did not name come first."""
        traffic = self._traffic
        tasks: dict[str, list[str]] = {}
        for agent, task in sorted(
            traffic.callers, key=lambda who: (who[0], bool(who[1]), who not in traffic.implicit_task, who[1])
        ):
            if self._can_write(agent) and (name := self._task_of(agent, task)):
                tasks[agent] = list(dict.fromkeys([*tasks.get(agent, ()), name]))
        return tasks

    def _task_of(self, agent: str, task: str | None) -> str | None:
        """The task's name in the draft. Requests that had no task go in one named after their agent."""
        return self._task_names.get((task or agent).casefold())

    def _collect_task_names(self) -> dict[str, str]:
        names: dict[str, str] = {}
        for name in sorted({task or agent for agent, task in self._traffic.callers}):
            if self._can_write(name) and name == name.strip():
                names.setdefault(name.casefold(), name)
            else:
                self.left_out["tasks whose names hold a secret or cannot be written, which are refused"] += 1
        return names

    def _collect_tools(self, progress: Progress) -> list[ObservedTool]:
        traffic = self._traffic
        definitions, calls, called = defaultdict(list), defaultdict[str, ToolCalls](ToolCalls), set[str]()
        can_write = cache(self._can_write)
        for tool in traffic.definitions.values():
            definitions[tool.name].append(tool)
        offered = set(definitions).union(*traffic.offers)
        servers = [name for name in offered if name.startswith(_MCP)]
        used_servers = set()
        for number, call in enumerate(traffic.calls):
            progress("Sorting calls", number, len(traffic.calls))
            # A provider's MCP server must be allowed for any of its tools to be.
            own = [name for name in servers if call.hosted and f"{call.tool}.".startswith(f"{name}.")]
            used_servers.update(own)
            for name in {call.tool, *own}:
                called.add(name)
                if can_write(name):
                    calls[name.casefold()].add(call)
        tools: dict[str, ObservedTool] = {}
        for name in sorted(offered | called):
            if name not in called and name.startswith(tuple(f"{server}." for server in used_servers)):
                continue  # unlisted, it stays hidden; a ban could hide its whole server
            if not can_write(name):
                self.left_out["tools whose names hold a secret or are not whole, which stay denied"] += 1
                continue
            observed = tools.setdefault(name.casefold(), ObservedTool(name, calls=calls[name.casefold()]))
            if name in used_servers and name.rpartition(".")[0] not in servers:
                listed = (other for other in servers if not other.endswith("*"))
                observed.is_open_server = not any(other.startswith(f"{name}.") for other in listed)
            observed.definitions += definitions[name]
            observed.annotations = traffic.annotations.get(name, observed.annotations)
            observed.guesses.append(guess_risk(name, definitions[name], traffic.annotations.get(name)))
            # A definition may have set this risk, and then a lower ceiling would refuse the tool.
            if (recorded := observed.calls.risk) >= Risk.HIGH:
                observed.guesses.append(RiskGuess(recorded, "it had this risk when it was recorded"))
        return sorted(tools.values(), key=lambda observed: (not observed.calls, observed.name))

    def _can_write(self, name: str) -> bool:
        is_text = bool(name) and not _SURROGATE.search(name)
        return is_text and is_whole(name) and not self._redactor.find(name, SECRETS)
