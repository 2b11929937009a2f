"""Model spend. Its size is known only afterwards, so an estimate is reserved before the request."""

import secrets
from collections.abc import Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from toolrein.core.charges import Charge
from toolrein.core.conversation import Usage
from toolrein.core.errors import Refused
from toolrein.core.records import RequestRecord
from toolrein.enforcement.backlog import Backlog
from toolrein.policy import limits
from toolrein.policy.decision import Decision
from toolrein.policy.prices import Tariff, cost_of
from toolrein.policy.session import Session
from toolrein.policy.shortfalls import spend_violation, worst
from toolrein.policy.violations import Violation
from toolrein.store import Store, Transaction

_RENEW_SECONDS = 20


class Budgets:
    """This process's open reservations. They are leases, so those of a dead process lapse."""

    def __init__(self, backlog: Backlog) -> None:
        self.open: set[str] = set()
        self.backlog = backlog
        self._renewed = 0.0

    async def renew(self, store: Store, now: float) -> None:
        if self.open and not 0 <= now - self._renewed < _RENEW_SECONDS:
            await store.run(lambda tx: tx.counters.renew(list(self.open), now))
            self._renewed = now


class Reservation:
    """Room in the budgets for one model request. However its `with` block ends, the room is given back."""

    def __init__(self, budgets: Budgets) -> None:
        self.id = secrets.token_hex(8)
        self.violation: Violation | None = None  # why the request may not be sent
        self.settled = False  # a commit has replaced it with the real charge
        self._budgets = budgets
        self._may_pass = False

    def take(
        self, tx: Transaction, session: Session, most: Usage, tariff: Tariff | None, now: float
    ) -> Violation | None:
        """The prompt must fit. The output need not, or a generous `max_tokens` would lock an agent out."""

        def charges(usage: Usage) -> list[Charge]:
            cost = cost_of(tariff, usage) if tariff else 0
            claims = limits.spend_claims(session.policy, session.caller, usage.input + usage.output, cost)
            return limits.charges_at(session.policy, claims, now)

        needed = charges(replace(most, output=0))
        shortfall = worst(tx.counters.check([charge for charge in needed if charge.amount], now))
        violation = spend_violation(needed, shortfall, tariff is not None, now)
        if violation is None or violation.shadow:
            tx.counters.reserve(self.id, charges(most), now)
        self._may_pass = bool(
            violation and shortfall and shortfall.in_flight and shortfall.cap.rule == violation.rule
        )
        return violation

    @property
    def refusal(self) -> Refused | None:
        if (violation := self.violation) is None:
            return None
        return Refused(
            f"The request was refused: {violation.message}.",
            code="budget",
            rule=violation.rule,
            shadow=violation.shadow,
            retry_may_help=self._may_pass,
        )

    def __enter__(self) -> Self:
        self._budgets.open.add(self.id)
        return self

    def __exit__(self, *_: object) -> None:
        self._budgets.open.discard(self.id)
        if not self.settled:
            self._budgets.backlog.add(lambda tx: tx.counters.release(self.id))


class Spend(Struct, frozen=True):
    """A model request that has ended, to be charged in the same commit as its calls."""

    request: RequestRecord  # with its usage and cost
    reservation: Reservation | None = None
    already_run: Sequence[Decision] = ()  # calls that the provider ran, or that toolrein answered
    follows_refusal: bool = False  # the model was asked again after its calls were refused
