"""A request that is edited like a turn, but whose reply is one JSON object with no call to judge."""

import dataclasses
from collections.abc import Callable
from contextlib import ExitStack

from toolrein.core.identity import Identity
from toolrein.dialects.base import Request
from toolrein.gateway.attempt import Attempt
from toolrein.gateway.filters import Filters
from toolrein.gateway.flow import Flow
from toolrein.gateway.pipeline import prepare
from toolrein.gateway.relay import Relay
from toolrein.gateway.routes import Route
from toolrein.gateway.services import Services
from toolrein.transport.downstream import Client


async def prepare_as(
    read: Callable[[bytes], Request],
    services: Services,
    client: Client,
    route: Route,
    identity: Identity,
    body: bytes,
    closing: ExitStack,
) -> tuple[Flow, Filters]:
    """`prepare`, for a body that `read` understands. As with a count, no approved call is resumed."""
    dialect = dataclasses.replace(route.dialect, name=_name(route), read=lambda data, _: read(data))
    route = route._replace(dialect=dialect, kind="count")
    flow, filters = await prepare(services, client, route, identity, body, closing, needs_store=True)
    if not flow.session.policy.shadow:
        # Only the rules prune here: what is relevant changes by the turn, and nobody would answer a search.
        flow.request.hide(flow.session.selection.hidden)
    return flow, filters


def _name(route: Route) -> str:
    return "gemini" if route.api == "gemini" else "responses"


async def ask(services: Services, client: Client, flow: Flow, filters: Filters) -> Relay:
    """Send the request, and charge and record it however it ends. The caller ends the relay."""
    attempt = Attempt(services, client, flow, filters)
    try:
        async with client.present():
            attempt.refuse(flow.session.refusal)
            await attempt.run()
    except BaseException as error:
        await attempt.abandon(error)
        raise
    assert attempt.relay is not None
    return attempt.relay
