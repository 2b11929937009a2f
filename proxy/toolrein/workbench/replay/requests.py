"""A recorded model request against the tasks and the dollar and token limits of other rules."""

from msgspec.structs import replace

from toolrein.core.conversation import Usage
from toolrein.core.identity import Caller
from toolrein.core.records import RequestRecord
from toolrein.enforcement.budgets import Spend
from toolrein.policy import limits
from toolrein.policy.prices import cost_of
from toolrein.policy.violations import Violation
from toolrein.workbench.bench import Bench, Verdict
from toolrein.workbench.recorded import task_named_in, was_refused_its_task
from toolrein.workbench.replay.callers import Callers, session_for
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
    """Charge the request at the new prices, if the budgets admit it."""
    policy, enforcer = bench.policy, bench.enforcer
    claims = limits.spend_claims(policy, caller, 0, 0)
    if was.verdict == "allowed" and (record.usage is None or not claims):
        return None
    upstream = policy.rules.upstreams.get(record.provider)
    tariff = policy.prices.tariff(record.model, upstream.url if upstream else f"https://{record.server}")
    session, usage = session_for(policy, caller), record.usage

    async def send() -> Violation | None:
        with await enforcer.reserve(session, usage or Usage(input=1), tariff) as reservation:
            violation = reservation.violation
            spent = usage if violation is None or violation.shadow else None
            cost = cost_of(tariff, spent) if tariff and spent else 0
            await enforcer.decide(
                session, [], Spend(replace(record, usage=spent, cost_micro_usd=cost), reservation)
            )
        return violation

    bench.clock.time = record.time
    violation, doubts = bench.run(send()), []
    if violation is None and usage is None and claims:
        why = "the request was never sent, so the log does not hold its size"
        doubts.append(Doubt(why, claims[0].meter.caps[0].rule))
    return Comparison(record, was, bench.verdict(violation), doubts)
