"""The proxy's decisions without the proxy: a throwaway store, and a clock that the caller sets."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from toolrein.core import jsonio
from toolrein.core.charges import Charge
from toolrein.core.errors import Refused
from toolrein.core.records import VerdictRecord, VerdictWord
from toolrein.core.risk import Risk
from toolrein.dialects.base import Request
from toolrein.dialects.chat.request import ChatRequest
from toolrein.gateway.following import Clues
from toolrein.gateway.hosted import without_exhausted
from toolrein.gateway.identity import DEFAULT_AGENT, Identity
from toolrein.gateway.release import Release
from toolrein.gateway.sessions import Session, open_session
from toolrein.policy.limits import call_claims
from toolrein.policy.policy import Policy
from toolrein.policy.scene import Judgement, Scene
from toolrein.policy.selection import select
from toolrein.policy.violations import Violation
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.schema import Rules
from toolrein.rules.values import NotOneOf
from toolrein.store import Store, Transaction, open_store


class Verdict(NamedTuple):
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


class Bench:
    def __init__(self, ruleset: RuleSet, store: Store) -> None:
        self.store = store
        self.policy = Policy(ruleset)
        # Rules in shadow mode are asked what they would do.
        self.shadow, self.policy.shadow = self.policy.shadow, False

    def open(self, identity: Identity, request: Request, now: float) -> tuple[Session, Scene]:
        def work(tx: Transaction) -> tuple[Session, Scene]:
            session = open_session(tx, self.policy, Clues(identity, request), now)
            caller, exposure = session.caller, session.exposure
            selection = without_exhausted(tx, caller, select(self.policy, caller, request.tools), now)
            seen = request.callable, request.history, session.trail, now, exposure.taint, exposure.origins
            return session, Scene(self.policy, caller, selection, *seen)

        return self.store.run_sync(work)

    def settle(
        self,
        scene: Scene,
        judgements: Sequence[Judgement],
        sift: Callable[[Judgement], None] = lambda _: None,
    ) -> None:
        """Add what limits, `once` and `serial` say of one reply. `sift` may take violations away."""

        def work(tx: Transaction) -> None:
            release = Release(tx, scene, scene.now)
            for judgement in judgements:
                sift(judgement)
                release.check_state(judgement)
                sift(judgement)
                release.check_before_asking(judgement)
            for judgement in judgements:
                release.take_claims(judgement)
                if judgement.released:
                    release.remember(judgement, _record_of(scene, judgement))

        self.store.run_sync(work)

    def approve(self, scene: Scene, held: Judgement, now: float) -> None:
        """A person lets a held call go, so it counts from now on."""

        def overrule(judgement: Judgement) -> None:
            judgement.violations = [each for each in judgement.violations if not each.asks]

        later = dataclasses.replace(scene, now=now)
        held.charges = _charges_at(later, held)
        self.settle(later, [held], overrule)

    def verdict(self, violation: Violation | None) -> Verdict:
        if violation is None:
            return Verdict("allowed")
        words, shadow = self.policy.redactor.text(violation.message), violation.shadow or self.shadow
        verdict: VerdictWord = "pending" if violation.asks else "denied"
        return Verdict(verdict, violation.reason, violation.rule, words, shadow)

    def refusal(self, refused: Refused, shadow: bool = False) -> Verdict:
        """Of a whole request."""
        words = self.policy.redactor.text(refused.message)
        return Verdict("denied", refused.code, refused.rule, words, shadow or self.shadow)


@contextmanager
def open_bench(ruleset: RuleSet) -> Iterator[Bench]:
    with TemporaryDirectory(prefix="toolrein-") as folder, open_store(str(Path(folder, "bench.db"))) as store:
        yield Bench(ruleset, store)


def agent_named(rules: Rules, name: str | None) -> str:
    """Raises NotOneOf. The name may be left out where there is only one."""
    agents = list(rules.agents or [DEFAULT_AGENT])
    if name in agents or (name is None and len(agents) == 1):
        return name or agents[0]
    problem = "no such agent" if name else "name an agent"
    raise NotOneOf(name or "", agents, f"{problem}; the rules have {', '.join(agents)}")


def identity_of(
    agent: str, session: str, user: str | None, task: str | None, max_risk: Risk | None = None
) -> Identity:
    return Identity(agent, None, session, user, task, max_risk, None, None, is_retry=False, door=None)


def chat_request(messages: list[dict[str, Any]], tools: list[dict[str, Any]]) -> Request:
    return ChatRequest(jsonio.dumps({"model": "bench", "messages": messages, "tools": tools}))


def _charges_at(scene: Scene, judgement: Judgement) -> list[Charge]:
    name, arguments = judgement.call.name, judgement.arguments or {}
    return call_claims(scene.policy, scene.caller, name, judgement.rules, arguments, scene.now).charges


def _record_of(scene: Scene, judgement: Judgement) -> VerdictRecord:
    """As much of a record as the store needs to know a released call again."""
    caller = scene.caller
    blank: dict[str, Any] = dict.fromkeys(VerdictRecord.__struct_fields__, "")
    known = {"agent": caller.agent, "session": caller.session, "user": caller.user, "task": caller.task}
    blank.update(known, tool=scene.policy.stored_name(judgement.call.name))
    return VerdictRecord(**blank)
