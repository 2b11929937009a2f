"""Everything that is known about a governed request before it goes to the model."""

import time
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from typing import Any, TypeVar

from toolrein.core.conversation import Caller
from toolrein.core.errors import BadKey
from toolrein.dialects.base import Request
from toolrein.gateway.following import Clues
from toolrein.gateway.identity import Identity, identify
from toolrein.gateway.recording import Recorder
from toolrein.gateway.routes import Route
from toolrein.gateway.services import Services
from toolrein.gateway.sessions import Session, caller_for
from toolrein.policy.masking import Masker
from toolrein.policy.policy import Policy
from toolrein.policy.scene import Scene
from toolrein.policy.selection import Selection, select
from toolrein.policy.tasks import named_task
from toolrein.relevance.shortlist import Shortlist
from toolrein.store import Transaction
from toolrein.transport.downstream import Client
from toolrein.transport.targets import Target

T = TypeVar("T")


@dataclass(slots=True)
class Context:
    services: Services
    policy: Policy
    client: Client
    route: Route
    identity: Identity
    request: Request
    target: Target
    session: Session
    selection: Selection
    recorder: Recorder
    received_at: float
    clues: Clues
    withheld: Set[str] = frozenset()  # the tools that the rules keep from the model
    masker: Masker | None = None
    shortlist: Shortlist | None = None
    to_journal: dict[str, Any] = field(default_factory=dict)  # written when the reply ends

    @property
    def caller(self) -> Caller:
        return self.session.caller

    @property
    def size(self) -> int:
        return len(self.clues.body)

    def request_digest(self) -> str:
        return self.clues.body_digest

    @property
    def edits_version(self) -> str:
        """Changes when earlier messages or the tools would be sent in another form."""
        return self.policy.masking_version + ("+search" if self.shortlist else "")

    def show_tools(self) -> None:
        """Write into the request which tools the model is shown."""
        shortlist = self.shortlist
        hidden = self.withheld | shortlist.hidden if shortlist else self.withheld
        if hidden or shortlist:
            self.request.hide(hidden, shortlist.search_tool if shortlist else None)
        if shortlist and (state := shortlist.to_store):
            self.to_journal[shortlist.journal_name] = state
        offered = len(self.selection.offered)
        self.client.our_headers[b"x-toolrein-tools"] = b"%d/%d" % (offered - len(hidden), offered)

    def scene(self) -> Scene:
        request = self.request
        return Scene(
            self.policy,
            self.caller,
            self.selection,
            request.callable,
            request.history,
            self.session.trail,
            time.time(),
            self.session.exposure.taint,
            self.session.exposure.origins,
            self.masker,
        )

    def scene_now(self) -> Scene:
        """Under the rules as they stand after a wait. A switch to shadow mode does not release what was held."""
        scene, policy = self.scene(), self.services.policy
        if policy is not self.policy and not policy.shadow:
            identity = identify(policy, self.client.headers, self.route.task, self.services.digest_key)
            if identity.agent != self.caller.agent:
                raise BadKey("The agent's key changed hands while its call was held.")
            task = self.caller.task and named_task(policy.rules, identity.agent, self.caller.task)
            scene.policy = policy
            scene.caller = caller_for(policy, identity, self.caller.session, task, self.session.matched)
            scene.selection = select(policy, scene.caller, self.request.tools)
        return scene

    async def transact(self, work: Callable[[Transaction], T]) -> T | None:
        return await self.services.transact(self.policy, work)
