"""Reads the audit log as typed records, and tells which of their values were redacted or clipped."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import ValidationError, convert

from toolrein.core.errors import SetupError
from toolrein.core.records import RequestRecord, ResultRecord, VerdictRecord
from toolrein.policy.masking import PLACEHOLDER
from toolrein.policy.redaction.findings import marker
from toolrein.store import Store
from toolrein.store.audit.queries import AuditQuery, list_events

Recorded = RequestRecord | VerdictRecord | ResultRecord
MARKER = marker("\0").partition("\0")[0]  # what every redacted value begins with
_KINDS: dict[str, type[Recorded]] = {
    "request": RequestRecord,
    "verdict": VerdictRecord,
    "result": ResultRecord,
}
_LONGEST_NAME = 256


def records_in(store: Store, wanted: AuditQuery) -> Iterator[Recorded]:
    for event in list_events(store, wanted):
        if kind := _KINDS.get(event.get("kind", "")):
            try:
                yield convert(event | {"time": datetime.fromisoformat(event["time"]).timestamp()}, kind)
            except ValidationError:
                message = f"Audit record {event['seq']} cannot be read. Run `toolrein audit verify`."
                raise SetupError(message) from None


def is_redacted(text: str) -> bool:
    return MARKER in text or PLACEHOLDER.search(text) is not None


def is_whole(name: str) -> bool:
    """True if the log holds this name as it was sent, neither redacted nor clipped."""
    return not (is_redacted(name) or (len(name) == _LONGEST_NAME and name.endswith("…")))


def task_named_in(record: RequestRecord | VerdictRecord) -> str | None:
    """The task in the request's path or header, if the log holds it. Older logs never do."""
    return record.named_task if record.named_task and is_whole(record.named_task) else None


def was_refused_its_task(record: RequestRecord) -> bool:
    refusal = record.refusal
    if refusal is None:
        return False
    # A `tool_choice` outside the task is refused with the reason `task` too.
    return refusal.reason == "unknown_task" or refusal.message.startswith("This agent may not use the task")


def was_refused_its_model(record: RequestRecord) -> bool:
    return record.refusal is not None and record.refusal.reason == "model"


def loses_task(record: RequestRecord) -> bool:
    """True if shadow mode let the request through despite a refused task, whose name the log lacks."""
    went_on = record.refusal is not None and record.refusal.shadow
    return went_on and was_refused_its_task(record) and task_named_in(record) is None


def is_search(record: VerdictRecord) -> bool:
    return record.run_by == "toolrein"
