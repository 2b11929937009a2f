"""Reads the audit log as typed records, and tells which of their values were redacted or clipped."""

from collections.abc import Iterator

from toolrein.core import jsonio
from toolrein.core.errors import SetupError
from toolrein.core.progress import Progress, no_progress
from toolrein.core.records import RequestRecord, ResultRecord, VerdictRecord
from toolrein.policy.masking import PLACEHOLDER
from toolrein.policy.policy import Policy
from toolrein.policy.prices import Tariff
from toolrein.policy.redaction.findings import marker
from toolrein.store import Store
from toolrein.store.audit.queries import AuditQuery, list_bodies

Recorded = RequestRecord | VerdictRecord | ResultRecord
MARKER = marker("\0").partition("\0")[0]  # what every redacted value begins with
_READERS = {
    "request": jsonio.reader_of(RequestRecord),
    "verdict": jsonio.reader_of(VerdictRecord),
    "result": jsonio.reader_of(ResultRecord),
}
_LONGEST_NAME = 256


def records_in(store: Store, wanted: AuditQuery, progress: Progress = no_progress) -> Iterator[Recorded]:
    return (record for _, record in numbered_records(store, wanted, progress))


def numbered_records(
    store: Store, wanted: AuditQuery, progress: Progress = no_progress, span: tuple[int, int] | None = None
) -> Iterator[tuple[int, Recorded]]:
    for seq, kind, body in list_bodies(store, wanted, progress, span):
        if read := _READERS.get(kind):
            if (record := read(body)) is None:
                raise SetupError(f"Audit record {seq} cannot be read. Run `toolrein audit verify`.")
            yield seq, record


def tariffs_of(policy: Policy, record: RequestRecord) -> tuple[Tariff | None, Tariff | None]:
    """A request is admitted at the price of the model that it names, and charged at that of the one that answered."""
    upstream = policy.rules.upstreams.get(record.provider)
    url = upstream.url if upstream else f"https://{record.server}"
    return policy.prices.tariff(record.model, url), policy.prices.tariff(
        record.model, url, record.response_model
    )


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
