"""A governed request on its way through the gateway, and the interface of the filters that edit it."""

from collections.abc import Sequence
from dataclasses import dataclass

from toolrein.core.conversation import ModelTurn
from toolrein.core.records import RequestRecord
from toolrein.dialects.base import Reply, Request
from toolrein.enforcement.budgets import Reservation
from toolrein.enforcement.journal import JournalChanges, SignedPrefix
from toolrein.gateway.routes import Route
from toolrein.policy.session import Session
from toolrein.transport.targets import Target


@dataclass(slots=True)
class Flow:
    """All that a filter may use. It has no store and no socket."""

    route: Route
    request: Request
    session: Session
    target: Target  # that of the current attempt
    response_headers: dict[bytes, bytes]
    reservation: Reservation
    signed_prefix: SignedPrefix | None  # of the signed reply that the request continues
    targets: Sequence[Target] = ()  # the upstream and its fallbacks; empty if it has none
    is_bound: bool = False  # only `target` can read the request's history


class Filter:
    """One feature's edits to a conversation, in both directions.

    Each edit must be made alike on every turn, so that prompt caches hit and signatures hold.
    """

    def __init__(self, flow: Flow) -> None:
        self.flow = flow

    async def request(self) -> None:
        """Edit `flow.request`. This is not called in shadow mode, which changes no traffic."""

    def describe(self, record: RequestRecord) -> None:
        """Note in the request's audit record what was edited."""

    def response(self, reply: Reply, delivered: ModelTurn | None, changes: JournalChanges) -> None:
        """Add to `changes` what later requests will need. `delivered` is None if the client got no whole turn."""
