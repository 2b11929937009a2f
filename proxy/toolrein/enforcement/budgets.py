"""Model spend. Its size is known only afterwards, so an estimate is reserved before the request."""

from collections.abc import Callable, Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from toolrein.core.charges import Charge, Shortfall
from toolrein.core.conversation import Usage
from toolrein.core.errors import Refused
from toolrein.core.records import RequestRecord
from toolrein.core.text import random_id
from toolrein.enforcement.backlog import Backlog
from toolrein.policy import limits
from toolrein.policy.decision import Decision
from toolrein.policy.prices import Tariff, cost_of
from toolrein.policy.session import Session
from toolrein.policy.shortfalls import spend_violation, worst
from toolrein.store import Transaction


class Reservation:
    """Room in the budgets for one client request. However its `with` block ends, the room is given back.

    It is a lease, which `Enforcer.catch_up` renews, so that of a dead process lapses.
    """

    def __init__(self, open_ids: set[str], backlog: Backlog, tariff: Tariff | None, most: Usage) -> None:
        self.id = random_id(8)
        self.tariff = tariff
        self.most = most  # the prompt, and the longest reply that it may get
        self.is_held = False  # until a commit replaces it with the real charge
        self.without_store = False  # the request was let through while the store was down
        self._open_ids = open_ids
        self._backlog = backlog

    def take(self, tx: Transaction, session: Session, now: float) -> Refused | None:
        """Reserve, unless there is a refusal that is enforced."""
        if self.is_held:
            tx.counters.release(self.id)
        refusal = self.refusal(tx.counters.check, session, now)
        if refusal is None or refusal.shadow:
            tx.counters.reserve(self.id, self.charges(session, self.most, now), now)
        return refusal

    def charges(self, session: Session, usage: Usage, now: float) -> list[Charge]:
        cost = cost_of(self.tariff, usage) if self.tariff else 0
        claims = limits.spend_claims(session.policy, session.caller, usage.input + usage.output, cost)
        return limits.charges_at(session.policy, claims, now)

    def refusal(
        self, check: Callable[[list[Charge], float], list[Shortfall]], session: Session, now: float
    ) -> Refused | None:
        """The prompt must fit. The output need not, or a generous `max_tokens` would lock an agent out."""
        needed = self.charges(session, replace(self.most, output=0), now)
        shortfall = worst(check([charge for charge in needed if charge.amount], now))
        violation = spend_violation(needed, shortfall, self.tariff is not None, now)
        if violation is None:
            return None
        passes = bool(shortfall and shortfall.in_flight and shortfall.cap.rule == violation.rule)
        message, shadow = f"The request was refused: {violation.message}.", violation.shadow
        return Refused(message, code="budget", rule=violation.rule, shadow=shadow, retry_may_help=passes)

    def reprice(self, tariff: Tariff | None) -> None:
        """The request goes to another upstream, so the next `Enforcer.reserve` must take its room anew."""
        self.tariff, self.most = tariff, Usage()

    def __enter__(self) -> Self:
        self._open_ids.add(self.id)
        return self

    def __exit__(self, *_: object) -> None:
        self._open_ids.discard(self.id)
        if self.is_held:
            self._backlog.add(lambda tx: tx.counters.release(self.id), is_promised=True)


class Spend(Struct, frozen=True):
    """A model request that has ended, to be charged in the same commit as its calls."""

    request: RequestRecord  # with its usage and cost
    reservation: Reservation | None = None
    already_run: Sequence[Decision] = ()  # calls that the provider ran, or that toolrein answered
    follows_refusal: bool = False  # the model was asked again after its calls were refused
