"""Plays one test case as a conversation, and compares how it ends with what the case expects."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from toolrein.core.conversation import Call
from toolrein.core.errors import ProxyError, Refused
from toolrein.core.identity import Identity
from toolrein.policy.decision import Verdicts
from toolrein.rules.ruleset import RuleSet
from toolrein.workbench.bench import Bench, Verdict, agent_named, as_approved, chat_request, open_bench
from toolrein.workbench.cases.files import Case, CaseCall, CaseTool, Expected


class CaseResult(NamedTuple):
    case: Case
    problems: list[str]  # none if it passed
    seconds: float


def run_case(ruleset: RuleSet, case: Case) -> CaseResult:
    began = time.monotonic()
    with open_bench(ruleset) as bench:
        try:
            problems = list(_CaseRun(bench, case).problems())
        except Refused as refused:
            got = bench.refusal(refused)
            problems = list(_verdict_problems(case.expect, got))
            if case.expect.hidden is not None:
                problems.append(f"no tools were chosen, as the request was refused by {got.grounds}")
        except ProxyError as error:
            problems = [f"the proxy would not take this request: {error.message}"]
    return CaseResult(case, problems, time.monotonic() - began)


class _CaseRun:
    def __init__(self, bench: Bench, case: Case) -> None:
        self._bench = bench
        self._case = case
        self._identity = Identity(agent_named(bench.policy.rules, case.agent), "test", case.user, case.task)
        self._last = [*case.beside, case.call] if case.call else []
        called = dict.fromkeys(made.tool for made in [*case.earlier, *self._last])
        self._tools = [CaseTool(name=name) for name in called] if case.tools is None else list(case.tools)
        self._messages: list[dict[str, Any]] = [{"role": "user", "content": case.message}]
        if case.time:
            bench.clock.time = case.time.replace(
                tzinfo=case.time.tzinfo or bench.policy.ruleset.zone
            ).timestamp()

    def problems(self) -> Iterator[str]:
        bench, expect = self._bench, self._case.expect
        for earlier in self._case.earlier:
            for number in range(1, earlier.times + 1):
                [decision] = verdicts = self._reply([earlier])
                if decision.state == "pending":
                    [decision] = bench.run(bench.enforcer.commit(verdicts, as_approved))
                if not decision.released:
                    got = bench.verdict(decision.violation)
                    yield f"earlier call {number} to {earlier.tool} could not have run: it is {got}"
                    yield f"by {got.grounds}"
                    return
                self._answer(decision.call, earlier.result)
            bench.clock.time += earlier.wait
        verdicts = self._reply(self._last)
        selection = verdicts.session.selection
        if self._last:
            yield from _verdict_problems(expect, bench.verdict(verdicts.by_choice[0][-1].violation))
        if expect.hidden is not None:
            hidden = selection.violations
            for name in expect.hidden:
                if name not in hidden:
                    got_instead = "shown" if name in selection.offered else "not among `tools`"
                    yield f"expected {name} to be hidden, but it is {got_instead}"
            for name, violation in hidden.items():
                if name not in expect.hidden:
                    yield f"expected {name} to be shown, but it is hidden by {bench.verdict(violation).grounds}"

    def _reply(self, made: Sequence[CaseCall]) -> Verdicts:
        request = chat_request(self._messages, [_definition(tool) for tool in self._tools])
        session = self._bench.session_of(self._identity, request)
        if session.refusal:
            raise session.refusal
        free = {tool.name for tool in self._tools if tool.free_text}
        calls = [
            Call(f"call_{len(self._messages)}_{n}", each.tool, each.args, free_text=each.tool in free)
            for n, each in enumerate(made)
        ]
        return self._bench.run(self._bench.enforcer.decide(session, [calls]))

    def _answer(self, call: Call, result: str) -> None:
        kind, key = ("custom", "input") if call.free_text else ("function", "arguments")
        made = {"id": call.id, "type": kind, kind: {"name": call.name, key: call.arguments}}
        self._messages += [
            {"role": "assistant", "tool_calls": [made]},
            {"role": "tool", "tool_call_id": call.id, "content": result},
        ]


def _definition(tool: CaseTool) -> dict[str, Any]:
    kind = "custom" if tool.free_text else "function"
    fields = {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "risk_level": tool.risk_level and str(tool.risk_level),
        "requires_approval": tool.requires_approval,
    }
    return {"type": kind, kind: {key: value for key, value in fields.items() if value}}


def _verdict_problems(expect: Expected, got: Verdict) -> Iterator[str]:
    if expect.verdict and not (
        expect.verdict == got.verdict
        and expect.reason in (None, got.reason)
        and expect.shadow in (None, got.shadow)
    ):
        wanted = Verdict(expect.verdict, expect.reason, shadow=bool(expect.shadow))
        yield f"expected {wanted}{', enforced' if expect.shadow is False else ''}, got {got}"
        yield f"by {got.grounds}" if got.detail else got.grounds
