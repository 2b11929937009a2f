"""`toolrein replay`: judges the audit log's traffic again under other rules, in its order and at its times."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.conversation import Call, History, ModelTurn, Result, Tool, Usage
from toolrein.core.errors import Refused
from toolrein.core.identity import DEFAULT_AGENT, Caller, Identity
from toolrein.core.records import RequestRecord, ResultRecord, VerdictRecord
from toolrein.core.risk import Risk
from toolrein.enforcement.budgets import Spend
from toolrein.policy import limits
from toolrein.policy.decision import Decision, Verdicts
from toolrein.policy.judge import hosted_decision, judge_all
from toolrein.policy.loops import PAUSE_SECONDS, loop_state
from toolrein.policy.policy import Policy
from toolrein.policy.prices import cost_of
from toolrein.policy.provenance import Taint, taint_after
from toolrein.policy.selection import select
from toolrein.policy.session import Session
from toolrein.policy.tasks import caller_for, default_task, named_task, permitted_tasks
from toolrein.policy.teams import model_refusal
from toolrein.policy.violations import Violation, deciding
from toolrein.store import Store
from toolrein.store.audit.queries import AuditQuery
from toolrein.workbench.bench import Bench, Verdict, as_approved
from toolrein.workbench.comparison import (
    Comparison,
    Doubt,
    Doubts,
    Fields,
    fields_in,
    is_beyond_rules,
    recorded_verdict,
)
from toolrein.workbench.recorded import (
    Recorded,
    is_search,
    is_whole,
    loses_task,
    records_in,
    task_named_in,
    was_refused_its_model,
    was_refused_its_task,
)

__all__ = ["Comparison", "replay"]

# Added to a call that was not released then and is in doubt now, so that it does not count against limits.
_UNCOUNTED = Violation("error", "it may not be released", asks=True)
_DEPENDS_ON_GRANT = "a grant for its session let it out, which may not cover what these rules ask about"
_DEPENDS_ON_TASK = "it depends on the task, and the log holds neither the prompt nor how the task was chosen"
_LOST_TASK = "its request named a task that the log does not hold; rules without that task refuse the request"


@dataclass
class _Conversation:
    """A session's released calls since the last user message, and any untrusted content that it has read."""

    history: History = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)
    taint: Taint | None = None
    awaits_user: bool = False
    answered: str = ""  # the latest request that got a reply, perhaps in several attempts
    caller: Caller | None = None  # of its latest reply
    latest_result: float = 0.0  # its time

    def start_again(self) -> None:
        self.history.clear()
        self.calls.clear()


def replay(bench: Bench, store: Store) -> Iterator[Comparison]:
    verdicts = (record for record in records_in(store, AuditQuery()) if isinstance(record, VerdictRecord))
    fields = {each for record in verdicts for each in fields_in(record.arguments, (record.tool,))}
    return _Replay(bench, fields).run(records_in(store, AuditQuery()))


class _Replay:
    def __init__(self, bench: Bench, fields: Fields) -> None:
        self._bench = bench
        self._policy = bench.policy
        self._store = bench.enforcer.store
        self._fields = fields
        self._conversations: dict[tuple[str, str], _Conversation] = defaultdict(_Conversation)
        self._asked: set[str] = set()  # refs of the calls that were held for approval
        self._lost_task: set[str] = set()  # ids of the requests whose task name the log lacks
        self._held: dict[str, Verdicts] = {}  # pending calls, by ref

    def run(self, records: Iterable[Recorded]) -> Iterator[Comparison]:
        for _, group in groupby(records, attrgetter("__class__", "request_id", "parent_span_id")):
            together = list(group)
            for record in together:
                if isinstance(record, RequestRecord):
                    yield from self._request(record)
                elif isinstance(record, ResultRecord):
                    self._result(record)
            if reply := [
                each
                for each in together
                if isinstance(each, VerdictRecord) and not (is_search(each) or each.handed_off)
            ]:
                yield from self._reply(reply)

    def _request(self, record: RequestRecord) -> Iterator[Comparison]:
        conversation = self._conversations[record.agent, record.session]
        if record.status == 200 and record.request_id != conversation.answered:
            conversation.answered = record.request_id
            if conversation.awaits_user:
                conversation.start_again()
            conversation.awaits_user = True  # until one of its calls goes out
        if loses_task(record) and record.rules_version != self._policy.ruleset.version:
            self._lost_task.add(record.request_id)
        if comparison := _replay_request(self._bench, _callers_for(self._policy, record), record):
            yield comparison

    def _result(self, record: ResultRecord) -> None:
        conversation = self._conversations[record.agent, record.session]
        caller = conversation.caller or _callers_for(self._policy, record).possible[0]
        conversation.latest_result = record.time
        if call := conversation.calls.get(record.ref):
            conversation.history.append(Result(call, call.id, "", flagged_error=record.outcome == "error"))
        if not record.unanswered:
            conversation.taint = taint_after(self._policy, caller, conversation.taint, [record.tool])
            self._store.run_sync(lambda tx: tx.calls.finish(caller.agent, record.ref, record.outcome))

    def _reply(self, records: list[VerdictRecord]) -> Iterator[Comparison]:
        first = records[0]
        conversation = self._conversations[first.agent, first.session]
        callers, unknown, refused = _callers_for(self._policy, first)
        conversation.caller = callers[0]
        if first.model is None and first.time - conversation.latest_result >= PAUSE_SECONDS:
            conversation.start_again()
        if first.request_id in self._lost_task:
            unknown = unknown or _LOST_TASK
        fresh = []
        for record in records:
            if record.ref in self._asked:
                self._follow_up(record)
            elif refused and not self._bench.shadow:
                yield Comparison(record, recorded_verdict(record), self._bench.refusal(refused))
            elif record.run_by == "provider":
                conversation.taint = taint_after(self._policy, callers[0], conversation.taint, [record.tool])
                yield self._hosted(self._session(callers[0], conversation, [record]), record)
            elif is_beyond_rules(record):
                yield Comparison(record, recorded_verdict(record), recorded_verdict(record))
            else:
                fresh.append(record)
            if record.approval_id:
                self._asked.add(record.ref)
        if fresh:
            sessions = [self._session(each, conversation, fresh) for each in callers]
            yield from self._judge(sessions, fresh, unknown)
        released = (each for each in records if each.verdict == "allowed" or each.shadow)
        if calls := [_call(each) for each in released if each.run_by != "provider"]:
            conversation.history.append(ModelTurn("", calls))
            conversation.calls |= {call.id: call for call in calls}
            conversation.awaits_user = False

    def _session(self, caller: Caller, conversation: _Conversation, records: list[VerdictRecord]) -> Session:
        tools = [_tool(record) for record in records]
        latest = list(conversation.calls)[-8:]  # each stores the loop state that led to it
        released = self._store.read_sync(lambda tx: tx.calls.find(caller.agent, latest))
        loops = loop_state(self._policy, caller, conversation.history, released)
        return replace(_session_for(self._policy, caller, tools), loops=loops, taint=conversation.taint)

    def _commit(
        self, verdicts: Verdicts, now: float, amend: Callable[[Decision], Decision] | None
    ) -> Verdicts:
        self._bench.clock.time = now
        return self._bench.run(self._bench.enforcer.commit(verdicts, amend))

    def _judge(
        self, sessions: list[Session], records: list[VerdictRecord], unknown: str | None
    ) -> Iterator[Comparison]:
        """`sessions` has one for each task that the reply may have had, the likeliest first."""
        session, time, calls = sessions[0], records[0].time, [_call(record) for record in records]
        by_task = [judge_all(each, calls, time) for each in sessions]
        doubts = {
            decision.original: Doubts(self._policy, decision, record, self._fields)
            for decision, record in zip(by_task[0], records, strict=True)
        }

        def drop_doubtful(decision: Decision) -> Decision:
            found = doubts[decision.original]
            decision = found.drop_doubtful(decision)
            if found.record.session_grants and decision.state == "pending":
                if found.record.rules_version != self._policy.ruleset.version:
                    found.found.append(Doubt(_DEPENDS_ON_GRANT, None, asks=True))
                decision = as_approved(decision)
            may_stay_refused = found.found and found.record.verdict != "allowed"
            return decision.with_violations([_UNCOUNTED] if may_stay_refused else [])

        committed = self._commit(Verdicts(session, [by_task[0]]), time, drop_doubtful)
        for decision, record, *alternatives in zip(committed, records, *by_task, strict=True):
            task_matters = len({self._bench.verdict(each.violation).verdict for each in alternatives}) > 1
            violation = deciding(each for each in decision.violations if each is not _UNCOUNTED)
            now = self._bench.verdict(violation)
            uncertain = doubts[decision.original].that_matter(now)
            if unknown or task_matters:
                uncertain.insert(0, Doubt(unknown or _DEPENDS_ON_TASK, None))
            if decision.state == "pending" and record.approval_id:
                self._held[record.ref] = Verdicts(session, [[decision]])
                self._follow_up(record)
            was = recorded_verdict(record)
            yield Comparison(record, was, now, uncertain, doubts[decision.original].assumption(now))

    def _follow_up(self, record: VerdictRecord) -> None:
        """Count a held call once it is approved. Its verdict was already compared when it was held."""
        held = self._held.pop(record.ref, None) if record.verdict != "pending" else None
        if held is not None and record.verdict == "allowed":
            self._commit(held, record.time, as_approved)

    def _hosted(self, session: Session, record: VerdictRecord) -> Comparison:
        decision = hosted_decision(session, _call(record), record.cost_micro_usd)
        decision = decision.with_violations(session.selection.violations.values())
        [decision] = self._commit(Verdicts(session, [[decision]]), record.time, None)
        return Comparison(record, recorded_verdict(record), self._bench.verdict(decision.violation))


def _tool(record: VerdictRecord) -> Tool:
    hinted = Risk.named(record.hinted_risk)
    asks = record.reason == "approval" and not (record.rule or hinted)  # so the client's definition did
    return Tool(record.tool, hosted=record.run_by == "provider", asks_approval=asks, hinted_risk=hinted)


def _call(record: VerdictRecord) -> Call:
    return Call(record.ref, record.tool, jsonio.dump_text(record.arguments), id_is_fixed=True)


class _Callers(NamedTuple):
    """Who may have sent a recorded request. The log has no prompts, so a task chosen by `match` is unsure."""

    possible: list[Caller]  # the likeliest first
    unknown: str | None = None  # why its verdicts cannot be predicted, if so
    refused: Refused | None = None  # if these rules refuse its model, or the task that it named


def _callers_for(policy: Policy, record: Recorded) -> _Callers:
    rules = policy.rules
    agent = record.agent if rules.agents else DEFAULT_AGENT
    if rules.agents and agent not in rules.agents:
        stranger = Caller(agent, record.session, record.user, None, Risk.LOW)
        return _Callers([stranger], f"these rules have no agent `{agent}`, and the log does not hold its key")
    groups = record.groups if isinstance(record, VerdictRecord) else ()
    identity = Identity(agent, record.session, record.user, user_verified=record.user_verified, groups=groups)
    model = "" if isinstance(record, ResultRecord) else record.model or ""
    # Many records have no model. It counts as one that could not be told only if it was refused for that.
    has_model = model or (isinstance(record, RequestRecord) and was_refused_its_model(record))
    if has_model and (wrong_model := model_refusal(policy, agent, model)):
        callers = _callers_by_task(policy, identity, record)
        if is_whole(model):
            return callers._replace(refused=callers.refused or wrong_model)
        return callers._replace(unknown="this agent has `models`, and the log does not hold the model's name")
    return _callers_by_task(policy, identity, record)


def _callers_by_task(policy: Policy, identity: Identity, record: Recorded) -> _Callers:
    rules, agent = policy.rules, identity.agent

    def caller(task: str | None, matched: bool = False) -> Caller:
        return caller_for(rules, identity, record.session, task or default_task(rules, agent), matched)

    named = None if isinstance(record, ResultRecord) else task_named_in(record)
    wanted, task, refused = named or record.task, None, None
    try:
        task = wanted and named_task(rules, agent, wanted)
    except Refused as error:
        refused = error
    possible = [caller(task)]
    if named:
        return _Callers(possible, refused=refused)
    # Under the very same rules, a prompt that matched no task then matches none now.
    if task or getattr(record, "rules_version", None) != policy.ruleset.version:
        matchable = [task] if task else permitted_tasks(rules, agent)
        possible += [caller(name, matched=True) for name in matchable if rules.tasks[name].match]
    gone = f"this agent has no task `{record.task}` now; a request that names it is refused"
    return _Callers(possible, gone if refused else None)


def _session_for(policy: Policy, caller: Caller, tools: Sequence[Tool] = ()) -> Session:
    return Session(policy, Identity(caller.agent), caller, select(policy, caller, tools))


def _replay_request(bench: Bench, callers: _Callers, record: RequestRecord) -> Comparison | None:
    """Judge a model request by its task, its model and the budgets. None if none applies, then or now."""
    was, refusal = Verdict("allowed"), record.refusal
    is_about_task = was_refused_its_task(record) and task_named_in(record) and not callers.unknown
    is_about_model = was_refused_its_model(record) and not callers.unknown
    if refusal and (refusal.reason == "budget" or is_about_task or is_about_model):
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
    url = upstream.url if upstream else f"https://{record.server}"
    # A request is admitted at the price of the model that it names, and charged at that of the one that answered.
    asked = policy.prices.tariff(record.model, url)
    tariff = policy.prices.tariff(record.model, url, record.response_model)
    session, usage = _session_for(policy, caller), record.usage

    bench.clock.time, most = record.time, usage or Usage(input=1)
    with enforcer.reservation(asked, most) as reservation:
        refusal = bench.run(enforcer.reserve(session, reservation, most))
        spent = usage if refusal is None or refusal.shadow else None
        charged = replace(
            record, usage=spent, cost_micro_usd=cost_of(tariff, spent) if tariff and spent else 0
        )
        bench.run(enforcer.decide(session, [], Spend(charged, reservation)))
    doubts = []
    if refusal is None and usage is None and claims:
        why = "the request was never sent, so the log does not hold its size"
        doubts.append(Doubt(why, claims[0].meter.caps[0].rule))
    return Comparison(record, was, bench.refusal(refusal) if refusal else Verdict("allowed"), doubts)
