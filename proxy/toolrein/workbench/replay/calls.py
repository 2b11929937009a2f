"""Judges the audit log's traffic again under other rules, in its order and at its times."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.conversation import Call, History, ModelTurn, Result, Tool
from toolrein.core.identity import Caller
from toolrein.core.records import RequestRecord, ResultRecord, VerdictRecord
from toolrein.policy.decision import Decision, Verdicts
from toolrein.policy.judge import hosted_decision, judge_all
from toolrein.policy.loops import loop_state
from toolrein.policy.provenance import Taint, taint_after
from toolrein.policy.session import Session
from toolrein.policy.violations import Violation, deciding
from toolrein.store import Store
from toolrein.store.audit.queries import AuditQuery
from toolrein.workbench.bench import Bench, as_approved
from toolrein.workbench.recorded import Recorded, is_hosted, is_search, loses_task, records_in
from toolrein.workbench.replay.callers import callers_for, session_for
from toolrein.workbench.replay.comparison import Comparison, is_beyond_rules, recorded_verdict
from toolrein.workbench.replay.doubts import Doubt, Doubts, Fields, fields_in
from toolrein.workbench.replay.requests import replay_request

# Keeps a call that did not go out, and may not now, from using up limits.
_UNCOUNTED = Violation("error", "it may not be released", asks=True)
_LOST_TASK = "its request named a task that the log does not hold; rules without that task refuse the request"


@dataclass
class _Conversation:
    """A session's calls that really went out since the user last spoke, and what it has read."""

    history: History = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)
    taint: Taint | None = None
    awaits_user: bool = False
    caller: Caller | None = None  # of its latest reply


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
        self._asked: set[str] = set()  # the calls that went to a person
        self._lost_task: set[str] = set()  # request ids
        self._held: dict[str, tuple[Session, list[Decision]]] = {}

    def run(self, records: Iterable[Recorded]) -> Iterator[Comparison]:
        for _, group in groupby(
            records, lambda record: (type(record), record.request_id, record.parent_span_id)
        ):
            together = list(group)
            for record in together:
                if isinstance(record, RequestRecord):
                    yield from self._request(record)
                elif isinstance(record, ResultRecord):
                    self._result(record)
            if reply := [
                each for each in together if isinstance(each, VerdictRecord) and not is_search(each)
            ]:
                yield from self._reply(reply)

    def _request(self, record: RequestRecord) -> Iterator[Comparison]:
        conversation = self._conversations[record.agent, record.session]
        if record.status == 200 and not record.attempt:
            if conversation.awaits_user:
                conversation.history.clear()
                conversation.calls.clear()
            conversation.awaits_user = True  # until one of its calls goes out
        if loses_task(record) and record.rules_version != self._policy.ruleset.version:
            self._lost_task.add(record.request_id)
        if comparison := replay_request(self._bench, callers_for(self._policy, record), record):
            yield comparison

    def _result(self, record: ResultRecord) -> None:
        conversation = self._conversations[record.agent, record.session]
        caller = conversation.caller or callers_for(self._policy, record).possible[0]
        conversation.taint = taint_after(self._policy, caller, conversation.taint, [record.tool])
        if call := conversation.calls.get(record.ref):
            conversation.history.append(Result(call, call.id, "", flagged_error=record.outcome == "error"))
        self._store.run_sync(lambda tx: tx.calls.finish(caller.agent, record.ref, record.outcome))

    def _reply(self, records: list[VerdictRecord]) -> Iterator[Comparison]:
        first = records[0]
        conversation = self._conversations[first.agent, first.session]
        callers, unknown, refused = callers_for(self._policy, first)
        conversation.caller = callers[0]
        if first.request_id in self._lost_task:
            unknown = unknown or _LOST_TASK
        fresh = []
        for record in records:
            if record.ref in self._asked:
                self._follow_up(record)
            elif refused and not self._bench.shadow:
                yield Comparison(record, recorded_verdict(record), self._bench.refusal(refused))
            elif is_hosted(record):
                conversation.taint = taint_after(self._policy, callers[0], conversation.taint, [record.tool])
                yield self._hosted(self._session(callers[0], conversation, [record]), record)
            elif is_beyond_rules(record):
                yield Comparison(record, recorded_verdict(record), recorded_verdict(record))
            else:
                fresh.append(record)
            if record.approval_id:
                self._asked.add(record.ref)
        if fresh:
            yield from self._judge(
                [self._session(each, conversation, fresh) for each in callers], fresh, unknown
            )
        went_out = (
            each for each in records if (each.verdict == "allowed" or each.shadow) and not is_hosted(each)
        )
        if calls := [_call(record) for record in went_out]:
            conversation.history.append(ModelTurn("", calls))
            conversation.calls |= {call.id: call for call in calls}
            conversation.awaits_user = False

    def _session(self, caller: Caller, conversation: _Conversation, records: list[VerdictRecord]) -> Session:
        tools = [
            # An approval that no line asked for was asked for by the client's definition.
            Tool(each.tool, hosted=is_hosted(each), asks_approval=each.reason == "approval" and not each.rule)
            for each in records
        ]
        latest = list(conversation.calls)[-8:]  # each stores the loop state that led to it
        released = self._store.read_sync(lambda tx: tx.calls.find(caller.agent, latest))
        loops = loop_state(self._policy, caller, conversation.history, released)
        return replace(session_for(self._policy, caller, tools), loops=loops, taint=conversation.taint)

    def _commit(
        self,
        session: Session,
        decisions: list[Decision],
        now: float,
        amend: Callable[[Decision], Decision] | None,
    ) -> Verdicts:
        self._bench.clock.time = now
        return self._bench.run(self._bench.enforcer.commit(Verdicts(session, [decisions]), amend))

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

        def sift(decision: Decision) -> Decision:
            found = doubts[decision.original]
            decision = found.sift(decision)
            return decision.with_violations(
                [_UNCOUNTED] if found.found and found.record.verdict != "allowed" else []
            )

        committed = self._commit(session, by_task[0], time, sift)
        for decision, record, *alternatives in zip(committed, records, *by_task, strict=True):
            task_matters = len({self._bench.verdict(each.violation).verdict for each in alternatives}) > 1
            now = self._bench.verdict(
                deciding(each for each in decision.violations if each is not _UNCOUNTED)
            )
            open_questions = doubts[decision.original].that_matter(now)
            if unknown or task_matters:
                words = (
                    "it depends on the task, and the log holds neither the prompt nor how the task was chosen"
                )
                open_questions.insert(0, Doubt(unknown or words, None))
            if decision.state == "pending" and record.approval_id:
                self._held[record.ref] = session, [decision]
                self._follow_up(record)
            was = recorded_verdict(record)
            yield Comparison(record, was, now, open_questions, doubts[decision.original].assumption(now))

    def _follow_up(self, record: VerdictRecord) -> None:
        """How a held call ended. It was compared when it was held."""
        held = self._held.pop(record.ref, None) if record.verdict != "pending" else None
        if held and record.verdict == "allowed":
            self._commit(*held, record.time, as_approved)

    def _hosted(self, session: Session, record: VerdictRecord) -> Comparison:
        decision = hosted_decision(session, _call(record), record.cost_micro_usd)
        decision = decision.with_violations(session.selection.violations.values())
        [decision] = self._commit(session, [decision], record.time, None)
        return Comparison(record, recorded_verdict(record), self._bench.verdict(decision.violation))


def _call(record: VerdictRecord) -> Call:
    return Call(record.ref, record.tool, jsonio.dump_text(record.arguments), id_is_fixed=True)
