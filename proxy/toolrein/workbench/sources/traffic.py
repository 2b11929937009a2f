"""The tool definitions and calls read from a source: the audit log, a capture or a file of tools."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from msgspec import structs

from toolrein.core.conversation import Tool
from toolrein.core.identity import DEFAULT_AGENT
from toolrein.core.risk import Risk
from toolrein.rules.mcp_names import McpNames
from toolrein.workbench.spool import Spool

INVALID_CALLS = "calls to a tool that was not offered, or with invalid arguments, which no rule can allow"


class RecordedCall(NamedTuple):
    tool: str
    arguments: dict[str, Any]  # as a guard would get them, but with no secrets
    time: float
    agent: str = DEFAULT_AGENT
    task: str | None = None
    hosted: bool = False
    recorded_risk: Risk | None = None
    repeats_failure: bool = False  # the same call had failed before
    was_approved: bool = False


@dataclass
class Recording:
    recorded: bool = False  # True if the source has calls, and not only definitions
    requests: int = 0
    definitions: dict[tuple[str, str, bytes], Tool] = field(default_factory=dict)
    annotations: dict[str, Mapping[str, Any]] = field(default_factory=dict)  # MCP's, by tool
    offers: set[frozenset[str]] = field(default_factory=set)  # the names that were offered together
    shown: dict[tuple[str, str | None], set[str]] = field(default_factory=dict)  # to the model, by caller
    callers: set[tuple[str, str | None]] = field(default_factory=set)  # agent and task
    implicit_task: set[tuple[str, str | None]] = field(default_factory=set)  # the proxy chose their task
    calls: Spool[RecordedCall] = field(default_factory=Spool)
    left_out: Counter[str] = field(default_factory=Counter)  # counts of skipped items, keyed by the reason

    def define(self, tool: Tool) -> None:
        self.definitions.setdefault((tool.name, tool.description, tool.schema), tool)

    def with_one_spelling(self) -> Self:
        """A tool that the MCP door has seen gets that door's name throughout, however a model was shown it."""
        seen = {each.name for each in self.definitions.values() if not each.hosted}
        seen |= {each.tool for each in self.calls if not each.hosted}
        ours = sorted(name for name in seen if name.startswith("mcp.") and name.count(".") > 1)
        if not ours:
            return self
        names = McpNames({name.split(".")[1] for name in ours})
        by_key = {names.key(name): name for name in ours}

        def renamed(name: str) -> str:
            return by_key.get(names.key(name), name)

        definitions = (structs.replace(each, name=renamed(each.name)) for each in self.definitions.values())
        return replace(
            self,
            definitions={(each.name, each.description, each.schema): each for each in definitions},
            annotations={renamed(name): each for name, each in self.annotations.items()},
            offers={frozenset(map(renamed, each)) for each in self.offers},
            shown={caller: set(map(renamed, each)) for caller, each in self.shown.items()},
            calls=Spool(each._replace(tool=renamed(each.tool)) for each in self.calls),
        )
