"""The rules in force, ready to be asked. A reload makes a new `Policy`, so its caches never go stale."""

from collections.abc import Hashable
from functools import lru_cache, partial
from typing import Any

from toolrein.core.cache import Cache, SizedCache
from toolrein.core.charges import Meter
from toolrein.core.conversation import Tool
from toolrein.core.identity import Caller
from toolrein.core.text import clip, digest
from toolrein.policy.fields import FieldWarnings
from toolrein.policy.masking import Scanner
from toolrein.policy.prices import PriceBook
from toolrein.policy.redaction import Redactor
from toolrein.policy.tools import ToolKey, ToolRules, resolve
from toolrein.rules.checks import tool_tables
from toolrein.rules.ruleset import RuleSet

_MASKING_REVISION = 2  # raise it when the detectors change what they find


class Policy:
    """One version of the rules, with what has been worked out from it so far."""

    def __init__(self, ruleset: RuleSet) -> None:
        self.ruleset = ruleset
        self.rules = ruleset.rules
        self.names = ruleset.names
        self.shadow = self.rules.mode == "shadow"
        self.redactor = redactor = Redactor(self.rules.redact.patterns)
        self.prices = PriceBook(self.rules.prices)
        redact = self.rules.redact
        self.scanner = Scanner(self.redactor, redact.upstream)
        self.masking_version = (
            digest(repr((_MASKING_REVISION, sorted(redact.upstream), redact.patterns)))
            if redact.upstream
            else ""
        )
        entries = [entry for _, table in tool_tables(self.rules) for entry in table.values()]
        self.marks_output = any(entry.output for entry in entries)
        self.shapes_results = self.rules.defaults.mark_empty or any(
            entry.max_result or entry.mark_empty for entry in entries
        )
        self.defines_failure = bool(self.rules.defaults.failed_when) or any(
            entry.failed_when for entry in entries
        )
        self.follows_sources = any(
            guard.source or guard.mentions
            for entry in entries
            for guards in entry.args.values()
            for guard in guards
        )
        self.limits_spend = any(
            each.tokens or (each.usd and each.tools is None) for _, each in self.rules.every_limit()
        )
        self.agent_limit_ids = {id(each) for path, each in self.rules.every_limit() if path[0] == "agents"}
        self.limit_scopes = {each.per for _, each in self.rules.every_limit()}
        agents = (self.rules.agents or {}).items()
        self.agents_with_models = {name for name, agent in agents if agent.models is not None}
        self.matches_tasks = any(task.match for task in self.rules.tasks.values())
        self.selections: Cache[Hashable, Any] = Cache(4 * 2**20)
        self.meters: Cache[Hashable, Meter] = Cache(2 * 2**20)
        self.claims: Cache[Hashable, Any] = Cache(2 * 2**20)
        self._stored_name = SizedCache[str, str](partial(_for_store, redactor), 2**20, growth=2)
        self.field_warnings = FieldWarnings(ruleset, self._stored_name)
        self._resolve = lru_cache(maxsize=8192)(lambda *key: resolve(ruleset, ToolKey(*key)))

    def tool_rules(self, caller: Caller, tool: Tool) -> ToolRules:
        return self._resolve(
            tool.name, caller.agent, caller.task, tool.asks_approval, tool.declared_risk, tool.hinted_risk
        )

    def stored_name(self, name: str) -> str:
        """A name that a client or a model chose, redacted and shortened for the store."""
        return self._stored_name(name)

    def stored_id(self, text: str) -> str:
        """The same for an id, which is not cached, since it seldom comes again."""
        return _for_store(self.redactor, text)


def _for_store(redactor: Redactor, text: str) -> str:
    return clip(redactor.text(text), 256)
