"""Model spend: reserved before a request, settled after it."""

from msgspec.structs import replace

from toolrein.core.charges import Charge, Level
from toolrein.core.conversation import BYTES_PER_TOKEN, Caller, Usage
from toolrein.core.errors import Refused
from toolrein.dialects.base import Reply, Request
from toolrein.policy import limits
from toolrein.policy.policy import Policy
from toolrein.policy.prices import Tariff, cost_of
from toolrein.policy.shortfalls import spend_violation, worst
from toolrein.store import Transaction

DEFAULT_OUTPUT_TOKENS = 4096
_UNSEEN_TOKENS_PER_SECOND = 50  # for a reply that was abandoned before we could count it
_LONGEST_REPLY_TOKENS = 131_072  # so that one absurd `max_tokens` cannot reserve everyone's budget


class Bill:
    """What one model request costs."""

    def __init__(
        self, bill_id: str, policy: Policy, caller: Caller, request: Request, tariff: Tariff | None
    ) -> None:
        self.id = bill_id
        self._policy = policy
        self._caller = caller
        self._tariff = tariff
        self._most_output = (
            min(request.max_output or DEFAULT_OUTPUT_TOKENS, _LONGEST_REPLY_TOKENS) * request.choices
        )
        self._prompt = Usage(input=request.input_estimate(), estimated=True)
        self.reserved = False
        self.usage: Usage | None = None

    @property
    def is_limited(self) -> bool:
        return any(limit.tokens or (limit.usd and limit.tools is None) for limit in self._policy.rules.limits)

    @property
    def cost(self) -> int | None:
        return self._price(self.usage or Usage()) if self._tariff else None

    def worth_of(self, tokens: int) -> int:
        """What more input would have cost, at this request's mix of fresh and cached tokens."""
        usage = self.usage
        return self._price(replace(usage, output=0)) * tokens // usage.input if usage and usage.input else 0

    def _price(self, usage: Usage) -> int:
        return cost_of(self._tariff, usage) if self._tariff else 0

    def _charges(self, usage: Usage, now: float) -> list[Charge]:
        return limits.spend_charges(
            self._policy, self._caller, usage.input + usage.output, self._price(usage), now
        )

    def admit(self, tx: Transaction, now: float) -> tuple[Refused, bool] | None:
        """Reserve, or say why not and whether that is only a shadow refusal.

        The prompt must fit. The output need not, or a generous `max_tokens` would lock an agent out.
        """
        needed = self._charges(self._prompt, now)
        shortfall = worst(tx.counters.check([charge for charge in needed if charge.amount], now))
        refusal = None
        if violation := spend_violation(needed, shortfall, self._tariff is not None, now):
            passes = bool(shortfall and shortfall.in_flight and shortfall.cap.rule == violation.rule)
            message = f"The request was refused: {violation.message}."
            refusal = (
                Refused(message, code="budget", rule=violation.rule, retry_may_help=passes),
                violation.shadow,
            )
        if refusal is None or refusal[1]:
            tx.counters.reserve(
                self.id, self._charges(replace(self._prompt, output=self._most_output), now), now
            )
            self.reserved = True
        return refusal

    def count(self, reply: Reply | None, abandoned_after: float) -> None:
        """Take the upstream's count, or estimate. `abandoned_after` is 0 for a reply that was read to its end."""
        if reply and reply.usage and reply.usage.input and not abandoned_after:
            self.usage = reply.usage
            return
        known = reply.usage if reply and reply.usage else self._prompt
        seen = -(-reply.output_bytes // BYTES_PER_TOKEN) if reply else 0
        unseen = min(int(abandoned_after * _UNSEEN_TOKENS_PER_SECOND), self._most_output)
        output = max(known.output, seen, unseen)
        self.usage = replace(known, input=known.input or self._prompt.input, output=output, estimated=True)

    def settle(self, tx: Transaction, now: float) -> list[Level]:
        if self.reserved:
            tx.counters.release(self.id)
        charges = [charge for charge in self._charges(self.usage, now) if charge.amount] if self.usage else []
        return tx.counters.add(charges, now) if charges else []
