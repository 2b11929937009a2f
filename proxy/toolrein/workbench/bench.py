"""The proxy's `Enforcer` without the proxy: on a throwaway store, and a clock that the caller sets."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.errors import Refused
from toolrein.core.identity import DEFAULT_AGENT, Identity
from toolrein.core.records import VerdictWord
from toolrein.dialects.base import Request
from toolrein.dialects.chat.request import ChatRequest
from toolrein.enforcement.commit import Committed
from toolrein.enforcement.enforcer import Clock, Enforcer
from toolrein.policy.decision import CheckRequest, Decision
from toolrein.policy.own_checks import Answer
from toolrein.policy.policy import Policy
from toolrein.policy.session import Conversation, Session
from toolrein.policy.teams import model_refusal
from toolrein.policy.violations import Violation
from toolrein.rules.own_checks import OwnCheck
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.schema import Rules
from toolrein.rules.values import NotOneOf
from toolrein.store import Store
from toolrein.workbench.scratch_store import ScratchStore


class Verdict(NamedTuple):
    """A verdict as the workbench shows and compares it."""

    verdict: VerdictWord
    reason: str | None = None
    rule: str | None = None
    detail: str | None = None
    shadow: bool = False

    def __str__(self) -> str:
        notes = [note for note in (self.reason, "in shadow" if self.shadow else None) if note]
        return f"{self.verdict} ({', '.join(notes)})" if notes else self.verdict

    @property
    def grounds(self) -> str:
        return f"{self.rule or 'built in'}: {self.detail}" if self.detail else "no rule objects"


class _ManualClock(Clock):
    """A clock that moves only when it is set. A back-off takes no time on it."""

    time = 0.0

    def now(self) -> float:
        return self.time

    async def sleep(self, seconds: float) -> None:
        return


class _NoTelemetry:
    def committed(self, committed: Committed) -> None:
        return

    def store_failed(self) -> None:
        return

    def tools_changed(self, policy: Policy, server: str, tools: Sequence[str]) -> None:
        return


class ScriptedChecks:
    """Answers own checks with no network. One that has no answer allows the call, and is noted."""

    def __init__(self) -> None:
        self.answers: dict[tuple[str, str], Answer] = {}  # by the call's id and the check's name
        self.unanswered: list[CheckRequest] = []

    async def answer(self, check: OwnCheck, request: CheckRequest) -> Answer:
        if answer := self.answers.get((request.call_id, request.name)):
            return answer
        self.unanswered.append(request)
        return Answer("allow")


class Bench:
    """Rules under trial. `run` awaits one of `enforcer`'s methods, which takes `clock.time` for the time."""

    def __init__(self, ruleset: RuleSet, store: Store, runner: asyncio.Runner) -> None:
        self.policy = Policy(ruleset)
        # Shadow mode is turned off, to learn what the rules would do. `shadow` marks those verdicts.
        self.shadow, self.policy.shadow = self.policy.shadow, False
        self.clock = _ManualClock()
        self.clock.time = time.time()
        self.checks = ScriptedChecks()
        self.enforcer = Enforcer(store, self.policy, _NoTelemetry(), None, self.clock, self.checks)
        self.run = runner.get_loop().run_until_complete

    def session_of(self, identity: Identity, request: Request, model: str | None = None) -> Session:
        """With no `model`, the agent's `models` are left out of account."""
        conversation = Conversation(request.tools, request.history, request.callable)
        session = self.run(self.enforcer.open(self.policy, identity, conversation))
        if model and not session.refusal:
            return replace(session, refusal=model_refusal(self.policy, identity.agent, model))
        return session

    def verdict(self, violation: Violation | None) -> Verdict:
        if violation is None:
            return Verdict("allowed")
        detail, shadow = self.policy.redactor.text(violation.message), violation.shadow or self.shadow
        verdict: VerdictWord = "pending" if violation.asks else "denied"
        return Verdict(verdict, violation.reason, violation.rule, detail, shadow)

    def refusal(self, refused: Refused) -> Verdict:
        """The verdict on a whole request."""
        detail = self.policy.redactor.text(refused.message)
        return Verdict("denied", refused.code, refused.rule, detail, refused.shadow or self.shadow)


@contextmanager
def open_bench(ruleset: RuleSet) -> Iterator[Bench]:
    with ScratchStore() as store, asyncio.Runner() as runner:
        yield Bench(ruleset, store, runner)


def agent_named(rules: Rules, name: str | None) -> str:
    """The agent to act as. `name` may be None if the rules have only one. Raises NotOneOf."""
    agents = list(rules.agents or [DEFAULT_AGENT])
    if name in agents or (name is None and len(agents) == 1):
        return name or agents[0]
    problem = "no such agent" if name else "name an agent"
    raise NotOneOf(name or "", agents, f"{problem}; the rules have {', '.join(agents)}")


def identity_of(
    agent: str, session: str, user: str | None, task: str | None, verified: bool, groups: Sequence[str]
) -> Identity:
    """Only a token carries groups, so a user who has some is verified."""
    return Identity(agent, session, user, task, user_verified=verified or bool(groups), groups=tuple(groups))


def chat_request(messages: list[dict[str, Any]], tools: list[dict[str, Any]]) -> Request:
    return ChatRequest(jsonio.dumps({"model": "bench", "messages": messages, "tools": tools}))


def as_approved(decision: Decision) -> Decision:
    """For `Enforcer.commit`: the decision as if a person had approved the call."""
    return replace(decision, violations=tuple(each for each in decision.violations if not each.asks))
