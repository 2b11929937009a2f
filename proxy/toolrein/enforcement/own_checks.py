"""Has the own checks of a reply's calls answered, between judging and the commit, with no transaction open."""

import asyncio
import time
from collections.abc import Hashable
from typing import Protocol

from msgspec.structs import replace

from toolrein.approvals.views import shown_text
from toolrein.core import jsonio
from toolrein.core.log import log_bug
from toolrein.policy.decision import CheckRequest, Decision, Verdicts
from toolrein.policy.own_checks import Answer, with_answer
from toolrein.policy.policy import Policy
from toolrein.policy.violations import Violation
from toolrein.rules.own_checks import OwnCheck

SHADOW_SECONDS = 0.5  # the longest that a reply waits for checks that would not be enforced


class Checker(Protocol):
    """Answers checks: over HTTP in the server, and from a script in the workbench."""

    async def answer(self, check: OwnCheck, request: CheckRequest) -> Answer: ...


class CheckRound:
    """The checks of one decision on a reply. If it is judged anew, only what has changed is asked again."""

    def __init__(self, checker: Checker | None) -> None:
        self._checker = checker
        self._answers: dict[Hashable, Answer | None] = {}  # None: it is in shadow, and was too slow
        self._waited = 0.0

    async def apply(self, verdicts: Verdicts) -> Verdicts:
        """The verdicts with the checks' answers, and with the time that this round has waited for them."""
        policy = verdicts.session.policy
        requests = {
            each: {_key(policy, each, n, request): request for n, request in enumerate(each.checks)}
            for each in verdicts
            if _may_be_released(each)
        }
        await self._ask(
            policy,
            {key: each for own in requests.values() for key, each in own.items() if key not in self._answers},
        )

        def answered(decision: Decision) -> Decision:
            for key, request in requests.get(decision, {}).items():
                if answer := self._answers[key]:
                    decision = with_answer(policy, decision, request, answer)
                else:
                    note = f"The check `{request.name}` is in shadow, and was too slow to wait for."
                    decision = replace(decision, notes=(*decision.notes, note))
            return decision

        by_choice = [list(map(answered, choice)) for choice in verdicts.by_choice]
        return replace(verdicts, by_choice=by_choice, waited=verdicts.waited + self._waited)

    async def _ask(self, policy: Policy, requests: dict[Hashable, CheckRequest]) -> None:
        if not requests:
            return
        began = time.monotonic()
        async with asyncio.TaskGroup() as group:  # it cancels them all if the client leaves
            tasks = {key: group.create_task(self._answer(policy, each)) for key, each in requests.items()}
            await asyncio.wait(tasks.values(), timeout=SHADOW_SECONDS)
            if enforced := [task for key, task in tasks.items() if not requests[key].shadow]:
                await asyncio.wait(enforced)
            for key, task in tasks.items():
                self._answers[key] = task.result() if task.done() else None
                task.cancel()
        self._waited += time.monotonic() - began

    async def _answer(self, policy: Policy, request: CheckRequest) -> Answer:
        if self._checker is None:
            return Answer("fail", "checks cannot be asked here")
        try:
            return await self._checker.answer(policy.rules.checks[request.name], request)
        except Exception as error:
            log_bug("asking a check", error)
            return Answer("fail", "it could not be asked")


def _may_be_released(decision: Decision) -> bool:
    """A call that is still pending counts, since its approval may arrive before the commit."""
    return not decision.recorded and (decision.approval is None or decision.approval.is_open)


def _key(policy: Policy, decision: Decision, number: int, request: CheckRequest) -> Hashable:
    """Two calls that are alike are both posted, for a service that counts them."""
    settings = tuple(policy.rules.checks[request.name])
    return decision.original, number, request.name, request.shadow, settings, jsonio.dumps(request.input)


def unless_endless(policy: Policy, decision: Decision) -> Decision:
    """For a call whose approval was not enough. Refuse it if a check has a new reason for the second time.

    An approval waives only the words that its approver saw, so a `say` with the time in it would ask for ever.
    """
    earlier = decision.approval
    if earlier is None:
        return decision
    for each in decision.violations:
        if each.reason != "check" or each.shadow or shown_text(policy.redactor, each.message) in earlier.why:
            continue
        approved = f"edit {earlier.revision}" if earlier.revision else "this call"
        note = f"A check gave a new reason to ask after {approved} was approved."
        if note not in earlier.record.notes:
            return replace(decision, notes=(*decision.notes, note))
        message = "its check gave a new reason after each of two approvals, so no approval can cover it"
        detail = f"{message}. The last: {each.message}"
        return decision.with_violations([Violation("check", message, each.rule, final=True, detail=detail)])
    return decision
