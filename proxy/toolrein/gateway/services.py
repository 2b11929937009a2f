"""What all requests share."""

import hmac
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from toolrein.approvals.notify import Notifier
from toolrein.approvals.watch import Watch
from toolrein.core.errors import StoreDown
from toolrein.gateway.identity import Identity
from toolrein.gateway.reservations import Reservations
from toolrein.policy.policy import Policy
from toolrein.relevance.rankers import Rankers
from toolrein.store import Store, Transaction
from toolrein.telemetry import Telemetry
from toolrein.transport.targets import Target, Targets
from toolrein.transport.upstream import Upstreams

T = TypeVar("T")


@dataclass(slots=True)
class Services:
    policy: Policy  # replaced, with `targets`, when the rules are edited
    targets: Targets
    store: Store
    telemetry: Telemetry
    upstreams: Upstreams
    notifier: Notifier
    watch: Watch
    rules_error: str | None = None  # why the latest edit was not loaded
    rankers: Rankers = field(default_factory=Rankers)
    reservations: Reservations = field(default_factory=Reservations)
    door_secret: str = field(default_factory=secrets.token_hex)
    digest_key: bytes = field(init=False)
    mask_key: bytes = field(init=False)

    def __post_init__(self) -> None:
        self.digest_key = self.store.keys.derive("digests")
        self.mask_key = self.store.keys.derive("masking")

    def target_for(self, provider: str, model: str | None, identity: Identity) -> Target:
        secret, _, addressed = (identity.door or "").partition(":")
        is_ours = hmac.compare_digest(secret.encode(), self.door_secret.encode())
        return self.targets.choose(provider, model, addressed if is_ours else None)

    async def transact(self, policy: Policy, work: Callable[[Transaction], T]) -> T | None:
        """Shadow mode changes no traffic, so there a store that is down gives None."""
        try:
            return await self.store.run(work)
        except StoreDown:
            self.telemetry.store_failed()
            if policy.shadow:
                return None
            raise
