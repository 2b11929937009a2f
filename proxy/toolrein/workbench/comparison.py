"""A recorded verdict beside the one that other rules would give, and the doubts about the new one.

A doubt is a check that needs something the audit log does not hold, such as a prompt or a redacted value.
"""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.records import RequestRecord, VerdictRecord
from toolrein.policy.decision import Decision
from toolrein.policy.paths import ABSENT, steps, values_at
from toolrein.policy.policy import Policy
from toolrein.policy.redaction.detectors import DETECTORS
from toolrein.policy.tools import AppliedEntry
from toolrein.policy.violations import Violation
from toolrein.store import Store
from toolrein.store.audit.queries import AuditQuery, iso_time
from toolrein.workbench.bench import Verdict
from toolrein.workbench.recorded import MARKER, records_in

_NOT_SECRETS = {detector.kind for detector in DETECTORS if detector.group != "secret"}
_ARGS = re.compile(r"\bargs\b(?:\s*\.\s*(\w+)\b(?!\s*\())?")
_READ_NO_VALUE = {
    "source",
    "mentions",
    "required",
    "else_",
    "say",
}  # guard keys that do not inspect the value
_HIDING_REASONS = ("banned", "task", "risk")  # they refuse a tool whatever its arguments


class Doubt(NamedTuple):
    """One reason why a replayed verdict is not certain."""

    why: str
    rule: str | None
    asks: bool = False  # at worst, the call would go to a person


class Fields:
    """The arguments that each tool's recorded calls have. The log is searched once for each that is asked about."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[tuple[str, str], bool] = {}

    def is_recorded(self, record: VerdictRecord, path: str) -> bool:
        """Whether this call, or another of its tool, has the path."""
        if (record.tool, path) not in self._known:
            keys = [step for step in steps(path) if step != "[]"]
            wanted = AuditQuery(tool=record.tool, containing=f"{jsonio.dump_text(''.join(keys[-1:]))}:")
            calls = (
                each
                for each in chain([record], records_in(self._store, wanted))
                if isinstance(each, VerdictRecord)
            )
            self._known[record.tool, path] = any(_has_keys(call.arguments, keys) for call in calls)
        return self._known[record.tool, path]


def _has_keys(value: Any, keys: Sequence[str]) -> bool:
    if keys and isinstance(value, list):
        return any(_has_keys(child, keys) for child in value)
    return not keys or (isinstance(value, dict) and keys[0] in value and _has_keys(value[keys[0]], keys[1:]))


class Doubts:
    """The doubts about one replayed call."""

    def __init__(self, policy: Policy, decision: Decision, record: VerdictRecord, fields: Fields) -> None:
        self.record = record
        self.found: list[Doubt] = []
        self._decision = decision
        self._fields = fields
        self._doubted: set[tuple[str | None, str]] = set()  # the rule and reason of each unsure check
        self._redacted_paths: list[str] = []  # of guarded arguments
        for applied in decision.rules.entries:
            self._doubt_guards(applied)
            if record.redacted:
                self._doubt_whole_arguments(applied)
        if record.reason == "secret" and not record.rule:
            self.found.append(
                Doubt("it held a masked secret, and the log does not hold what was masked", None)
            )
        for check in decision.checks:
            self.found.append(Doubt(f"the check `{check.name}` is not asked again", check.rule))
        for limit in policy.ruleset.limits_for(record.agent):
            applies = policy.names.selects(limit.tools or ["*"], record.tool, decision.rules.enforced.tags)
            if limit.sum and applies and self._is_redacted(limit.sum):
                self._doubt(f"`{limit.sum}` was redacted", limit.at("sum"), "budget")

    def drop_doubtful(self, decision: Decision) -> Decision:
        """The decision without the violations that depend on something the log does not hold."""
        kept = []
        for violation in decision.violations:
            if why := self._why_repeat_is_unsure(violation):
                self.found.append(Doubt(why, violation.rule, violation.asks))
            elif not self._is_doubted(violation):
                kept.append(violation)
        return replace(decision, violations=tuple(kept))

    def that_matter(self, now: Verdict) -> list[Doubt]:
        """The doubts that could change `now`: none for a denial, and for a hold only those that could deny."""
        if now.verdict == "denied":
            return []
        return list(dict.fromkeys(each for each in self.found if now.verdict == "allowed" or not each.asks))

    def assumption(self, now: Verdict) -> str | None:
        if now.reason == "loop" or now.reason == "retry":
            return "the user did not speak between a result and the next call"
        if now.verdict != "denied" and self.record.reason in _HIDING_REASONS:
            return "the client's schema and risk marks allow it; the log holds neither"
        return None

    def _doubt(self, why: str, rule: str | None, *reasons: str, asks: bool = False) -> None:
        self.found.append(Doubt(why, rule, asks))
        self._doubted.update((rule, reason) for reason in reasons)

    def _is_doubted(self, violation: Violation) -> bool:
        advice = violation.advice or ""
        scripts = (each.entry.does.code for each in self._decision.rules.entries if each.entry.does)
        if violation.reason not in _HIDING_REASONS and any(
            self._is_redacted(path) for code in scripts for path in code
        ):
            return True  # it may be about one of the script's calls, under that tool's rule
        if violation.reason == "guard" and any(
            advice.startswith(f"`{path}` ") for path in self._redacted_paths
        ):
            return True
        return (violation.rule, violation.reason) in self._doubted

    def _doubt_guards(self, applied: AppliedEntry) -> None:
        entry, arguments = applied.entry, self.record.arguments
        for path, guards in entry.args.items():
            for guard in guards:
                asks = guard.else_ == "ask"
                keys = [key for key in ("source", "mentions") if getattr(guard, key)]
                for key in keys if any(each is not ABSENT for each in values_at(arguments, path)) else ():
                    why = f"the log holds no prompts or results to show where `{path}` came from"
                    self._doubt(why, guard.at(key), "untrusted", asks=asks)
                if self._is_redacted(path) and guard.model_fields_set - _READ_NO_VALUE:
                    self.found.append(Doubt(f"`{path}` was redacted", guard.at(), asks))
            if self._is_redacted(path):
                self._redacted_paths.append(path)
        has_schema = any(each.entry.schema_ for each in self._decision.rules.entries)
        named = {path: guards[0].at() for path, guards in entry.args.items()}
        named |= dict.fromkeys(entry.once or (), entry.at("once"))
        for path, rule in named.items() if applied.exact and not has_schema else ():
            if not self._fields.is_recorded(self.record, path):
                why = f"no recorded call has `{path}`; if the client's schema lacks it too, calls are refused"
                self.found.append(Doubt(why, rule))

    def _doubt_whole_arguments(self, applied: AppliedEntry) -> None:
        entry = applied.entry
        removed = [key for key, value in self.record.arguments.items() if _has_marker([key, value])]
        for rule in entry.rules:
            if any(not key or key in removed for key in _ARGS.findall(rule.when)):
                why = "a condition may read what was redacted"
                self._doubt(why, rule.at("when"), "rule", "error", asks=rule.then == "ask")
        if entry.does and (path := next(filter(self._is_redacted, entry.does.paths), None)):
            self._doubt(f"`{path}` was redacted, and it says what the call does", entry.at("does"), "guard")
        if entry.schema_ and removed:
            self._doubt(f"`{removed[0]}` was redacted, and a schema checks it", entry.at("schema_"), "schema")
        if entry.secrets == "deny" and not _NOT_SECRETS.issuperset(self.record.redacted):
            self._doubt("what was redacted may be a credential", entry.at("secrets"), "secret")

    def _why_repeat_is_unsure(self, violation: Violation) -> str | None:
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


class Comparison(NamedTuple):
    record: RequestRecord | VerdictRecord
    was: Verdict
    now: Verdict  # if there are doubts, it rests only on the checks that could be made
    doubts: Sequence[Doubt] = ()
    assuming: str | None = None

    @property
    def status(self) -> Literal["same", "changed", "unknown"]:
        return "unknown" if self.doubts else "same" if self.was.verdict == self.now.verdict else "changed"

    def is_among(self, wanted: AuditQuery) -> bool:
        record = self.record
        return (
            wanted.session in (None, record.session)
            and wanted.agent in (None, record.agent)
            and wanted.tool in (None, getattr(record, "tool", None))
            and wanted.verdict in (None, self.was.verdict)
            and record.time >= (wanted.since or 0)
        )

    def as_json(self) -> dict[str, Any]:
        keys = ("request_id", "session", "agent", "user", "task", "tool", "call_id", "ref", "arguments")
        return {
            "status": self.status,
            "kind": "call" if isinstance(self.record, VerdictRecord) else "request",
            "time": iso_time(self.record.time),
            **{key: getattr(self.record, key, None) for key in keys},
            "was": self.was._asdict(),
            "now": None if self.doubts else self.now._asdict(),
            "cannot_tell": [{"why": doubt.why, "rule": doubt.rule} for doubt in self.doubts],
            "assuming": self.assuming,
        }


def recorded_verdict(record: VerdictRecord) -> Verdict:
    """The verdict of the rules at the time: a held call is `pending`, whatever the approver decided."""
    if record.verdict != "pending" and (record.approval_id or record.reason in ("rejected", "expired")):
        return Verdict("pending", "approval", record.rule)
    return Verdict(
        record.verdict, record.reason, record.rule, record.detail, record.shadow and bool(record.reason)
    )


def is_beyond_rules(record: VerdictRecord) -> bool:
    """Refused for what no rule file changes: a broken call or reply, the client's schema, a stop switch."""
    if record.reason == "serial" and record.model is None:
        return True  # another call was running at the MCP door
    if record.verdict != "denied" or record.rule:
        return False
    return record.reason in ("malformed", "not_offered", "schema", "error", "banned")
