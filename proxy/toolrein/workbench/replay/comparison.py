"""A recorded verdict beside the one that other rules would give."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from toolrein.core.records import RequestRecord, VerdictRecord
from toolrein.store.audit.queries import AuditQuery, iso_time
from toolrein.workbench.bench import Verdict
from toolrein.workbench.replay.doubts import Doubt


class Comparison(NamedTuple):
    record: RequestRecord | VerdictRecord
    was: Verdict
    now: Verdict  # with doubts: going by the checks that could be made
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
    """What the rules said, whatever a person made of it."""
    if record.verdict != "pending" and (record.approval_id or record.reason in ("rejected", "expired")):
        return Verdict("pending", "approval", record.rule)
    return Verdict(
        record.verdict, record.reason, record.rule, record.detail, record.shadow and bool(record.reason)
    )


def is_beyond_rules(record: VerdictRecord) -> bool:
    """Refused for what no rule file changes: a broken call or reply, the client's schema, a stop switch."""
    if record.verdict != "denied" or record.rule:
        return False
    return record.reason in ("malformed", "not_offered", "schema", "error", "banned")
