"""The checks on a recorded call that need something which the audit log does not hold."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.records import VerdictRecord
from toolrein.policy.decision import Decision
from toolrein.policy.paths import ABSENT, steps, values_at
from toolrein.policy.policy import Policy
from toolrein.policy.redaction.detectors import DETECTORS
from toolrein.policy.tools import AppliedEntry
from toolrein.policy.violations import Violation
from toolrein.rules import globs
from toolrein.workbench.bench import Verdict
from toolrein.workbench.recorded import MARKER

Fields = set[tuple[str, ...]]  # a tool's name, and then the keys that lead to one of its arguments

_NOT_SECRETS = {detector.kind for detector in DETECTORS if detector.group != "secret"}
_ARGS = re.compile(r"\bargs\b(?:\s*\.\s*(\w+)\b(?!\s*\())?")
_READ_NO_VALUE = {"source", "required", "else_", "say"}  # keys of a guard
_BARRIERS = ("banned", "task", "risk")


class Doubt(NamedTuple):
    """One reason why a replayed verdict is not certain."""

    why: str
    rule: str | None
    asks: bool = False  # at worst, the call would go to a person


def fields_in(value: Any, above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield (*above, key)
            yield from fields_in(child, (*above, key))
    elif isinstance(value, list):
        for child in value:
            yield from fields_in(child, above)


class Doubts:
    def __init__(self, policy: Policy, decision: Decision, record: VerdictRecord, fields: Fields) -> None:
        self.record = record
        self.found: list[Doubt] = []
        self._decision = decision
        self._fields = fields
        self._unfounded: list[Callable[[Violation], bool]] = []
        for applied in decision.rules.entries:
            self._doubt_guards(applied)
            if record.redacted:
                self._doubt_whole_arguments(applied)
        for limit in policy.rules.limits:
            applies = globs.selects(limit.tools or ["*"], record.tool, decision.rules.enforced.tags)
            if limit.sum and applies and self._is_redacted(limit.sum):
                self._doubt(f"`{limit.sum}` was redacted", limit.at("sum"), "budget")

    def sift(self, decision: Decision) -> Decision:
        """Take away the violations that rest on what the log lacks."""
        kept = []
        for violation in decision.violations:
            if why := self._why_no_sure_repeat(violation):
                self.found.append(Doubt(why, violation.rule, violation.asks))
            elif not any(is_unfounded(violation) for is_unfounded in self._unfounded):
                kept.append(violation)
        return replace(decision, violations=tuple(kept))

    def that_matter(self, now: Verdict) -> list[Doubt]:
        """A sure refusal stands whatever the rest would say, and a sure hold unless they could refuse."""
        if now.verdict == "denied":
            return []
        return list(dict.fromkeys(each for each in self.found if now.verdict == "allowed" or not each.asks))

    def assumption(self, now: Verdict) -> str | None:
        if now.reason == "loop" or now.reason == "retry":
            return "the user did not speak between a result and the next call"
        if now.verdict != "denied" and self.record.reason in _BARRIERS:
            return "the client's schema and risk marks allow it; the log holds neither"
        return None

    def _doubt(self, why: str, rule: str | None, *reasons: str, asks: bool = False) -> None:
        self.found.append(Doubt(why, rule, asks))
        self._unfounded.append(lambda violation: violation.rule == rule and violation.reason in reasons)

    def _doubt_guards(self, applied: AppliedEntry) -> None:
        entry = applied.entry
        for path, guards in entry.args.items():
            for guard in guards:
                asks = guard.else_ == "ask"
                if guard.source and any(
                    each is not ABSENT for each in values_at(self.record.arguments, path)
                ):
                    why = f"the log holds no prompts or results to show where `{path}` came from"
                    self._doubt(why, guard.at("source"), "untrusted", asks=asks)
                if self._is_redacted(path) and guard.model_fields_set - _READ_NO_VALUE:
                    self.found.append(Doubt(f"`{path}` was redacted", guard.at(), asks))
            if self._is_redacted(path):
                self._unfounded.append(_is_about(path))
        has_schema = any(each.entry.schema_ for each in self._decision.rules.entries)
        named = {path: guards[0].at() for path, guards in entry.args.items()}
        named |= dict.fromkeys(entry.once or (), entry.at("once"))
        for path, rule in named.items() if applied.exact and not has_schema else ():
            if (self.record.tool, *(step for step in steps(path) if step != "[]")) not in self._fields:
                why = f"no recorded call has `{path}`; if the client's schema lacks it too, calls are refused"
                self.found.append(Doubt(why, rule))

    def _doubt_whole_arguments(self, applied: AppliedEntry) -> None:
        entry = applied.entry
        removed = [key for key, value in self.record.arguments.items() if _has_marker([key, value])]
        for rule in entry.rules:
            if any(not key or key in removed for key in _ARGS.findall(rule.when)):
                why = "a condition may read what was redacted"
                self._doubt(why, rule.at("when"), "rule", "error", asks=rule.then == "ask")
        if entry.schema_ and removed:
            self._doubt(f"`{removed[0]}` was redacted, and a schema checks it", entry.at("schema_"), "schema")
        if entry.secrets == "deny" and not _NOT_SECRETS.issuperset(self.record.redacted):
            self._doubt("what was redacted may be a credential", entry.at("secrets"), "secret")

    def _why_no_sure_repeat(self, violation: Violation) -> str | None:
        if violation.reason == self.record.reason and violation.reason != "loop":
            return None  # the real values were found alike at the time
        if violation.reason == "loop" and self.record.reason != "loop" and "in a row" in violation.message:
            return "it is a loop if the earlier results were the same, and the log holds no results"
        compared = [field for claim in self._decision.once for field in claim.applied.entry.once or [""]]
        if (violation.reason == "retry" and self.record.redacted) or (
            violation.reason == "duplicate" and any(map(self._is_redacted, compared))
        ):
            return "it repeats an earlier call, unless they differ in what was redacted"
        return None

    def _is_redacted(self, path: str) -> bool:
        """Whether redaction touched what the path leads to, or took away something on the way there."""
        if not self.record.redacted:
            return False
        arguments = self.record.arguments
        on_the_way = (values_at(arguments, path[: end.start()]) for end in re.finditer(r"[.\[]", path))
        texts = [value for values in on_the_way for value in values if isinstance(value, str)]
        reached = [value for value in values_at(arguments, path) if isinstance(value, str | list | dict)]
        return _has_marker([texts, reached])


def _has_marker(value: Any) -> bool:
    return MARKER in jsonio.dump_text(value)


def _is_about(path: str) -> Callable[[Violation], bool]:
    return lambda violation: violation.reason == "guard" and (violation.advice or "").startswith(f"`{path}` ")
