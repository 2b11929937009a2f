"""Tells whether one session can be replayed by itself.

Other sessions reach it only through the limits that they share. If none of those would be full even with every
recorded call and request counted, the others change nothing. Adding them up is far quicker than judging them.
"""

import math
from collections.abc import Callable, Iterable, Iterator

from toolrein.core import jsonio
from toolrein.core.charges import Charge
from toolrein.core.conversation import Call, Tool, Usage
from toolrein.core.identity import Caller, Identity
from toolrein.core.progress import Progress
from toolrein.core.records import RequestRecord, ResultRecord, VerdictRecord
from toolrein.policy import limits
from toolrein.policy.judge import hosted_decision, judge_all
from toolrein.policy.limits import Claim
from toolrein.policy.policy import Policy
from toolrein.policy.prices import cost_of
from toolrein.policy.selection import select
from toolrein.policy.session import Session
from toolrein.store import Store
from toolrein.store.audit.queries import AuditQuery, span_of
from toolrein.workbench.recorded import Recorded, numbered_records, tariffs_of
from toolrein.workbench.scratch_store import ScratchStore

# How long before its expiry a window may have begun to count. A day can have 25 hours.
_REACH = {"second": 2, "minute": 120, "hour": 7200, "day": 25 * 3600, "month": 31 * 86_400 + 3600}


def last_that_others_may_affect(
    policy: Policy, store: Store, session: str, caller_of: Callable[[Recorded], Caller], progress: Progress
) -> int | None:
    """The number of the session's last record if it may meet a full limit that others count towards, else None."""

    def shared_claims(record: Recorded) -> list[Claim]:
        claims = () if isinstance(record, ResultRecord) else _claims(policy, caller_of(record), record)
        return [each for each in claims if each.meter.scope != "session"]

    last, since, keys = 0, math.inf, set[str]()
    for number, record in numbered_records(store, AuditQuery(session=session)):
        last, claims = number, shared_claims(record)
        for claim, charge in zip(claims, limits.charges_at(policy, claims, record.time), strict=True):
            keys.add(claim.meter.key)
            since = min(since, charge.meter.expires - _REACH[claim.window] if claim.window else 0)
    if not keys:
        return None
    after, _ = store.read_sync(lambda tx: span_of(tx, AuditQuery(since=since or None)))
    used_by_others: set[str] = set()
    with ScratchStore() as scratch:
        for _, record in numbered_records(store, AuditQuery(), progress, (after, last)):
            if not (claims := [each for each in shared_claims(record) if each.meter.key in keys]):
                continue
            overfull = _add(scratch, limits.charges_at(policy, claims, record.time), record.time)
            if record.session != session:
                used_by_others.update(each.meter.key for each in claims)
            elif not used_by_others.isdisjoint(overfull):
                return last
    return None


def _add(scratch: Store, charges: list[Charge], now: float) -> Iterator[str]:
    """Count the charges, and give the keys of the counters that are now past a cap."""
    levels = scratch.run_sync(lambda tx: tx.counters.add(charges, now))
    return (each.meter.key for each in levels for cap in each.meter.caps if each.used > cap.maximum)


def _claims(policy: Policy, caller: Caller, record: RequestRecord | VerdictRecord) -> Iterable[Claim]:
    """The most that a record could count, whatever its verdict."""
    if isinstance(record, RequestRecord):
        if not policy.limits_spend:
            return ()
        usage = record.usage or Usage(input=1)
        cost = max((cost_of(each, usage) for each in {*tariffs_of(policy, record)} if each), default=0)
        return limits.spend_claims(policy, caller, usage.input + usage.output, cost)
    tool = Tool(record.tool, hosted=record.run_by == "provider")
    rules = policy.tool_rules(caller, tool)
    # Only judging tells what a schema mends, and which calls a script makes.
    if not (tool.hosted or any(each.entry.schema_ or each.entry.does for each in rules.entries)):
        return limits.call_claims(policy, caller, record.tool, rules, record.arguments)[0]
    session = Session(policy, Identity(caller.agent), caller, select(policy, caller, [tool]))
    call = Call(record.ref, record.tool, jsonio.dump_text(record.arguments))
    if tool.hosted:
        return hosted_decision(session, call, record.cost_micro_usd).claims
    return judge_all(session, [call], record.time)[0].claims
