"""Routes besides a model's turn that can show calls, carry tools or cost money."""

from collections.abc import Awaitable, Callable

from toolrein.core.identity import Identity
from toolrein.gateway.routes import Route
from toolrein.gateway.services import Services
from toolrein.transport.downstream import Client

Handler = Callable[[Services, Client, Route, Identity, bytes], Awaitable[None]]


def handler_for(method: str, route: Route) -> Handler | None:
    return None
