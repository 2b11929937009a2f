"""A recorded model request against the tasks and the dollar and token limits of other rules."""

from msgspec.structs import replace

from toolrein.core.charges import Charge
from toolrein.core.conversation import Caller, Usage
from toolrein.core.records import RequestRecord
from toolrein.policy import limits
from toolrein.policy.prices import cost_of
from toolrein.policy.shortfalls import spend_violation, worst
from toolrein.policy.violations import Violation
from toolrein.store import Transaction
from toolrein.workbench.bench import Bench, Verdict
from toolrein.workbench.recorded import task_named_in, was_refused_its_task
from toolrein.workbench.replay.callers import Callers
from toolrein.workbench.replay.comparison import Comparison
from toolrein.workbench.replay.doubts import Doubt


def replay_request(bench: Bench, callers: Callers, record: RequestRecord) -> Comparison | None:
    """None if neither its task nor a budget has a say in it, then or now."""
    was, refusal = Verdict("allowed"), record.refusal
    is_about_task = was_refused_its_task(record) and task_named_in(record) and not callers.unknown
    if refusal and (refusal.reason == "budget" or is_about_task):
        was = Verdict("denied", refusal.reason, refusal.rule, refusal.message, refusal.shadow)
    if callers.refused:
        if bench.shadow:  # it would be sent all the same
            _charge(bench, callers.possible[0], record, was)
        return Comparison(record, was, bench.refusal(callers.refused))
    return _charge(bench, callers.possible[0], record, was)


def _charge(bench: Bench, caller: Caller, record: RequestRecord, was: Verdict) -> Comparison | None:
    """At the new prices."""
    policy, now = bench.policy, record.time
    is_limited = bool(limits.spend_charges(policy, caller, 0, 0, now))
    if was.verdict == "allowed" and (record.usage is None or not is_limited):
        return None
    upstream = policy.rules.upstreams.get(record.provider)
    tariff = policy.prices.tariff(record.model, upstream.url if upstream else f"https://{record.server}")

    def charges(usage: Usage) -> list[Charge]:
        cost = cost_of(tariff, usage) if tariff else 0
        return limits.spend_charges(policy, caller, usage.input + usage.output, cost, now)

    def admit(tx: Transaction) -> Violation | None:
        needed = charges(replace(record.usage, output=0) if record.usage else Usage(input=1))
        shortfall = worst(tx.counters.check([each for each in needed if each.amount], now))
        violation = spend_violation(needed, shortfall, tariff is not None, now)
        if record.usage and (violation is None or violation.shadow):
            tx.counters.add([each for each in charges(record.usage) if each.amount], now)
        return violation

    violation = bench.store.run_sync(admit)
    doubts = []
    if violation is None and record.usage is None and (limited := charges(Usage())):
        why = "the request was never sent, so the log does not hold its size"
        doubts.append(Doubt(why, limited[0].meter.caps[0].rule))
    return Comparison(record, was, bench.verdict(violation), doubts)
