"""What all of the gateway's requests share."""

import hmac
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from toolrein.approvals.waiter import ApprovalWaiter
from toolrein.enforcement.enforcer import Enforcer
from toolrein.policy.policy import Policy
from toolrein.relevance.rankers import Ranker
from toolrein.store import Store
from toolrein.telemetry import Telemetry
from toolrein.transport.targets import Target, Targets
from toolrein.transport.upstream import Upstreams


@dataclass(slots=True)
class Services:
    enforcer: Enforcer
    targets: Targets  # replaced, with the enforcer's policy, when the rules are edited
    telemetry: Telemetry
    upstreams: Upstreams
    waiter: ApprovalWaiter
    admin_url: str  # empty under `mcp run`, which serves no console
    rules_error: str | None = None  # why the latest edit was not loaded
    rankers: Ranker = field(default_factory=Ranker)
    intercept_secret: str = field(
        default_factory=secrets.token_hex
    )  # by which our mitmproxy addon proves itself
    digest_key: bytes = field(init=False)
    mask_key: bytes = field(init=False)

    def __post_init__(self) -> None:
        self.digest_key = self.store.keys.derive("digests")
        self.mask_key = self.store.keys.derive("masking")

    @property
    def policy(self) -> Policy:
        return self.enforcer.policy

    @property
    def store(self) -> Store:
        return self.enforcer.store

    def target_for(self, agent: str, provider: str, model: str | None, headers: Mapping[str, str]) -> Target:
        addressed = None
        if door := headers.get("x-toolrein-door"):
            secret, _, named = door.partition(":")
            addressed = (
                named if hmac.compare_digest(secret.encode(), self.intercept_secret.encode()) else None
            )
        return self.targets.choose(provider, model, addressed, agent)
