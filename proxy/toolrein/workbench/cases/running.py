"""Plays one test case as a conversation, and compares how it ends with what the case expects."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from toolrein.core.conversation import Call
from toolrein.core.errors import ProxyError, Refused
from toolrein.policy.judge import judge_all
from toolrein.policy.scene import Judgement, Scene
from toolrein.rules.ruleset import RuleSet
from toolrein.workbench.bench import Bench, Verdict, agent_named, chat_request, identity_of, open_bench
from toolrein.workbench.cases.files import Case, Expected, Made, Offered


class Ran(NamedTuple):
    case: Case
    problems: list[str]  # none if it passed
    seconds: float


def run_case(ruleset: RuleSet, case: Case) -> Ran:
    began = time.monotonic()
    with open_bench(ruleset) as bench:
        try:
            problems = list(_Play(bench, case).problems())
        except Refused as refused:
            got = bench.refusal(refused)
            problems = list(_verdict_problems(case.expect, got))
            if case.expect.hidden is not None:
                problems.append(f"no tools were chosen, as the request was refused by {got.grounds}")
        except ProxyError as error:
            problems = [f"the proxy would not take this request: {error.message}"]
    return Ran(case, problems, time.monotonic() - began)


class _Play:
    def __init__(self, bench: Bench, case: Case) -> None:
        self._bench = bench
        self._case = case
        self._identity = identity_of(
            agent_named(bench.policy.rules, case.agent), "test", case.user, case.task
        )
        self._last = [*case.beside, case.call] if case.call else []
        called = dict.fromkeys(made.tool for made in [*case.earlier, *self._last])
        self._tools = [Offered(name=name) for name in called] if case.tools is None else list(case.tools)
        self._messages: list[dict[str, Any]] = [{"role": "user", "content": case.message}]
        self._now = time.time()
        if case.time:
            self._now = case.time.replace(tzinfo=case.time.tzinfo or bench.policy.ruleset.zone).timestamp()

    def problems(self) -> Iterator[str]:
        bench, expect = self._bench, self._case.expect
        for earlier in self._case.earlier:
            for number in range(1, earlier.times + 1):
                scene, [judgement] = self._reply([earlier])
                if judgement.waits:
                    bench.approve(scene, judgement, self._now)
                if not judgement.released:
                    got = bench.verdict(judgement.violation)
                    yield f"earlier call {number} to {earlier.tool} could not have run: it is {got}"
                    yield f"by {got.grounds}"
                    return
                self._answer(judgement.call, earlier.result)
            self._now += earlier.wait
        scene, judgements = self._reply(self._last)
        if judgements:
            yield from _verdict_problems(expect, bench.verdict(judgements[-1].violation))
        if expect.hidden is not None:
            hidden = scene.selection.violations
            for name in expect.hidden:
                if name not in hidden:
                    got_instead = "shown" if name in scene.selection.offered else "not among `tools`"
                    yield f"expected {name} to be hidden, but it is {got_instead}"
            for name, violation in hidden.items():
                if name not in expect.hidden:
                    yield f"expected {name} to be shown, but it is hidden by {bench.verdict(violation).grounds}"

    def _reply(self, made: Sequence[Made]) -> tuple[Scene, list[Judgement]]:
        request = chat_request(self._messages, [_definition(tool) for tool in self._tools])
        session, scene = self._bench.open(self._identity, request, self._now)
        if session.refusal:
            raise session.refusal[0]
        free = {tool.name for tool in self._tools if tool.free_text}
        calls = [
            Call(f"call_{len(self._messages)}_{n}", each.tool, each.args, free_text=each.tool in free)
            for n, each in enumerate(made)
        ]
        judgements = judge_all(scene, calls)
        self._bench.settle(scene, judgements)
        return scene, judgements

    def _answer(self, call: Call, result: str) -> None:
        kind, key = ("custom", "input") if call.free_text else ("function", "arguments")
        made = {"id": call.id, "type": kind, kind: {"name": call.name, key: call.arguments}}
        self._messages += [
            {"role": "assistant", "tool_calls": [made]},
            {"role": "tool", "tool_call_id": call.id, "content": result},
        ]


def _definition(tool: Offered) -> dict[str, Any]:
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
