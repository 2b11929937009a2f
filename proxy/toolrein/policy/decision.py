"""The outcome of judging a call. It is immutable, so a transaction that reads it can safely run twice."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from toolrein.core.approvals import Approval
from toolrein.core.conversation import Call, Result, Tool
from toolrein.core.records import RequestRecord, RunBy, VerdictWord
from toolrein.policy.limits import Claim
from toolrein.policy.session import Session
from toolrein.policy.tools import AppliedEntry, ToolRules
from toolrein.policy.violations import Violation, deciding


class OnceClaim(NamedTuple):
    """A call's use of a `once` rule. Calls with the same key are the same action."""

    key: str
    applied: AppliedEntry


class CheckRequest(NamedTuple):
    """What one of the rules' `checks` is to be asked about a call."""

    name: str
    call_id: str
    input: dict[str, Any]  # as it is posted
    rule: str | None
    shadow: bool
    in_script: bool = False  # it is about a call that the script `call_id` makes


class Decision(Struct, frozen=True, eq=False):
    original: Call  # as the model wrote it
    call: Call  # as it would be released: unmasked and repaired
    tool: Tool
    rules: ToolRules
    arguments: dict[str, Any] | None = None  # of `call`; None if they could not be read
    unrepaired: dict[str, Any] | None = None  # the arguments before the schema's repairs
    fingerprint: str = ""
    violations: tuple[Violation, ...] = ()
    repairs: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # for the audit log
    run_by: RunBy = "client"
    unmasked: bool = False  # it may hold values that the model has not seen, so advice must not quote it
    secret_fields: tuple[str, ...] = ()  # those with a secret that redaction alone would miss
    delay: float = 0.0  # seconds of back-off before its release
    claims: tuple[Claim, ...] = ()  # what its release would count against limits
    once: tuple[OnceClaim, ...] = ()
    checks: tuple[CheckRequest, ...] = ()  # none if the rules refuse it
    inner_calls: "tuple[Decision, ...]" = ()  # those that it makes, if it is a code-mode script
    approval: Approval | None = None  # the one that it waits for, or is granted by
    session_grants: tuple[Approval, ...] = ()  # those that waived its reasons to ask
    recorded: bool = False  # its final verdict is committed

    @property
    def violation(self) -> Violation | None:
        """The one that decides the verdict."""
        return deciding(self.violations) if self.violations else None

    @property
    def state(self) -> VerdictWord:
        """`pending` means that only a person's approval is missing. Shadow violations do not count."""
        if not self.violations or (violation := deciding(self.violations)) is None or violation.shadow:
            return "allowed"
        return "pending" if violation.asks else "denied"

    @property
    def released(self) -> bool:
        """Whether the client may be handed the call."""
        return self.recorded and self.state == "allowed"

    @property
    def redact(self) -> list[str]:
        """The fields to keep out of records and approval cards."""
        return [*self.rules.redact, *self.secret_fields]

    def with_violations(self, more: Iterable[Violation | None]) -> Self:
        added = tuple(filter(None, more))
        return replace(self, violations=self.violations + added) if added else self


class Verdicts(Struct, frozen=True, eq=False):
    """The decisions on all the calls of one reply. Iterating gives them in order."""

    session: Session  # under the rules that they were judged by
    by_choice: Sequence[Sequence[Decision]]
    request: RequestRecord | None = None  # the model request whose reply they were in
    effort: int = 0  # see `judge.effort_of`
    waited: float = 0.0  # seconds spent on back-off and own checks
    is_held: bool = False  # the reply is to wait for people

    def __iter__(self) -> Iterator[Decision]:
        return chain.from_iterable(self.by_choice)


@dataclass(slots=True)
class Batch:
    """The calls of one reply while they are judged in order. A check may depend on the earlier ones.

    Those are kept as totals, so that judging a reply takes time in proportion to its calls.
    """

    session: Session
    now: float
    allowed: list[str] = field(default_factory=list)  # fingerprints, in order
    not_denied: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))  # by fingerprint
    once_claimed: set[tuple[str, int]] = field(default_factory=set)  # each key, with the id of its entry
    # The history's results by `once` key, for each tool and list of fields that has been asked about.
    once_results: dict[tuple[str, ...], dict[str, list[Result]]] = field(default_factory=dict)

    def add(self, decision: Decision) -> None:
        state = decision.state
        if state == "allowed":
            self.allowed.append(decision.fingerprint)
        if state != "denied":
            self.not_denied[decision.fingerprint] += 1
            self.once_claimed.update((claim.key, id(claim.applied.entry)) for claim in decision.once)
