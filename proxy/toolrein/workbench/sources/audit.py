"""Reads the released calls from the audit log, which has the names of tools but not their definitions."""

from collections import OrderedDict
from itertools import chain

from toolrein.core.cache import Cache
from toolrein.core.progress import Progress, no_progress
from toolrein.core.records import RequestRecord, ResultRecord, VerdictRecord
from toolrein.core.risk import Risk
from toolrein.policy.fingerprints import fingerprint
from toolrein.store import Store
from toolrein.store.audit.queries import AuditQuery
from toolrein.workbench.recorded import is_search, loses_task, records_in, task_named_in
from toolrein.workbench.sources.traffic import INVALID_CALLS, RecordedCall, Recording

_LOST_TASKS = (
    "the tasks of requests whose task name is not in the log; add them, or those requests are refused"
)
_RECENT_BYTES = 8 * 2**20  # some 16,000 calls
_MOST_UNANSWERED = 5000


def read_audit(store: Store, wanted: AuditQuery, progress: Progress = no_progress) -> Recording:
    """A call's latest verdict counts. So it is kept by its `ref` for as long as another may follow."""
    traffic = Recording(recorded=True)
    asked: dict[str, tuple[VerdictRecord, bool]] = {}
    may_be_handed_off: OrderedDict[str, tuple[VerdictRecord, bool]] = OrderedDict()
    unanswered: Cache[str, tuple[str, str, str]] = Cache(_RECENT_BYTES)
    failed: Cache[tuple[str, str, str], bool] = Cache(_RECENT_BYTES)
    for record in records_in(store, wanted, progress):
        if isinstance(record, RequestRecord):
            _note_request(traffic, record)
        elif isinstance(record, ResultRecord):
            if (key := unanswered.pop(record.ref)) and record.outcome == "error":
                failed.put(key, True, 256)
            if answered := may_be_handed_off.pop(record.ref, None):
                _note_call(traffic, *answered)
        elif not is_search(record):
            again = bool(failed.get(unanswered.put(record.ref, _repeat_key(record), 256)))
            may_be_handed_off.pop(record.ref, None)
            (asked if record.approval_id else may_be_handed_off)[record.ref] = record, again
            if len(may_be_handed_off) > _MOST_UNANSWERED:
                _note_call(traffic, *may_be_handed_off.popitem(last=False)[1])
    for call, again in chain(may_be_handed_off.values(), asked.values()):
        _note_call(traffic, call, again)
    return traffic


def _note_call(traffic: Recording, call: VerdictRecord, repeats_failure: bool) -> None:
    if call.verdict != "allowed" and not call.shadow:
        traffic.left_out["calls that were refused, or are still held"] += 1
    elif _is_invalid(call):
        traffic.left_out[INVALID_CALLS] += 1
    else:
        # Under `unlisted: deny`, a banned tool's risk is only a placeholder.
        risk = None if call.reason == "banned" else Risk.named(call.risk)
        who = _caller(call)
        traffic.callers.add(who)
        hosted, approved = call.run_by == "provider", bool(call.approval_id)
        traffic.calls.append(
            RecordedCall(call.tool, call.arguments, call.time, *who, hosted, risk, repeats_failure, approved)
        )


def _note_request(traffic: Recording, record: RequestRecord) -> None:
    if record.refusal and not record.refusal.shadow:
        return
    traffic.requests += 1
    traffic.callers.add(_caller(record))
    traffic.offers.add(frozenset(record.tools_offered))
    hidden = {each.tool for each in record.tools_hidden if not each.shadow and each.reason != "relevance"}
    traffic.shown.setdefault(_caller(record), set()).update(set(record.tools_offered) - hidden)
    if record.named_task is None:
        traffic.implicit_task.add(_caller(record))
    if loses_task(record):
        traffic.left_out[_LOST_TASKS] += 1


def _caller(record: RequestRecord | VerdictRecord) -> tuple[str, str | None]:
    named = task_named_in(record)
    is_granted = named and record.task and named.casefold() == record.task.casefold()
    return record.agent, named if named and not is_granted else record.task


def _repeat_key(call: VerdictRecord) -> tuple[str, str, str]:
    return call.agent, call.session, fingerprint(call.tool, call.arguments)


def _is_invalid(call: VerdictRecord) -> bool:
    breaks_own_schema = call.reason == "schema" and call.rule is None
    is_raw = len(call.arguments) == 1 and isinstance(call.arguments.get("_raw"), str)
    is_unread = is_raw and call.reason is not None  # another reason may have come before `malformed`
    return breaks_own_schema or is_unread or call.reason in ("not_offered", "malformed")
