"""What a verdict may depend on, and what comes of judging one call."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from toolrein.core.approvals import Approval
from toolrein.core.charges import Charge
from toolrein.core.conversation import Call, Caller, History, LoopState, Origin
from toolrein.core.records import RunBy
from toolrein.policy.masking import Masker
from toolrein.policy.policy import Policy
from toolrein.policy.selection import Selection
from toolrein.policy.tools import AppliedEntry, ToolRules
from toolrein.policy.violations import Violation, deciding


@dataclass(slots=True)
class Scene:
    policy: Policy
    caller: Caller
    selection: Selection
    callable: Set[str] | None
    history: History
    trail: LoopState
    now: float
    taint: tuple[str, bool] | None = None  # the untrusted tool that has been read, and if only in shadow
    origins: Sequence[Origin] = ()
    masker: Masker | None = None


class OnceClaim(NamedTuple):
    key: str
    applied: AppliedEntry


@dataclass(slots=True, eq=False)
class Judgement:
    call: Call  # as it would be released, with any repairs
    rules: ToolRules
    arguments: dict[str, Any] | None = None  # None if they could not be read
    as_sent: dict[str, Any] | None = None  # before they were mended
    fingerprint: str = ""
    violations: list[Violation] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    run_by: RunBy = "client"
    unmasked: bool = False  # it holds values that the model may not be told
    secret_fields: list[str] = field(default_factory=list)
    delay: float = 0.0  # seconds to wait before release
    charges: list[Charge] = field(default_factory=list)
    once: list[OnceClaim] = field(default_factory=list)
    approval: Approval | None = None  # that it waits for, or is granted by
    undelivered: bool = False  # its reply failed, or its client left
    settled: bool = False  # its last verdict is on record

    @property
    def redact(self) -> list[str]:
        return self.rules.redact + self.secret_fields

    def give_up(self, shadow: bool) -> None:
        self.undelivered = True
        self.violations.append(Violation("error", "the reply was not delivered", shadow=shadow))

    @property
    def waits(self) -> bool:
        """Whether only a person's word is missing."""
        return not self.released and not self.refused

    @property
    def violation(self) -> Violation | None:
        return deciding(self.violations) if self.violations else None

    @property
    def released(self) -> bool:
        return not self.violations or all(violation.shadow for violation in self.violations)

    @property
    def refused(self) -> bool:
        """Whether not even a person could release it."""
        return bool(self.violations) and not all(each.shadow or each.asks for each in self.violations)
