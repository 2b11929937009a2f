"""Routes besides a model's turn that can show calls, carry tools or cost money."""

import re
from collections.abc import Awaitable, Callable
from functools import partial

from toolrein.core.identity import Identity
from toolrein.dialects.embeddings import BEDROCK_PATH, GOOGLE_PATH_END, OPENAI_PATH
from toolrein.gateway.passthrough import pass_through
from toolrein.gateway.routes import Route
from toolrein.gateway.services import Services
from toolrein.gateway.side_routes.caches import create_cache
from toolrein.gateway.side_routes.compaction import compact
from toolrein.gateway.side_routes.embeddings import embed
from toolrein.gateway.side_routes.stored import add_items, fetch_item, fetch_response, list_items
from toolrein.transport.downstream import Client

Handler = Callable[[Services, Client, Route, Identity, bytes], Awaitable[None]]

_ID = r"\w[\w.=:-]*"  # never a dot segment or an escape, by which an upstream could reach another route
_GOOGLE = rf"/v1(?:beta1?|alpha)?(?:/projects/{_ID}/locations/{_ID})?"
_CONVERSATION = rf"/v1/conversations/{_ID}"
_STORES = r"fileSearchStores(/[\w-]+)*(:(uploadToFileSearchStore|importFile))?"


def _unless_shadow(handler: Handler) -> Handler:
    """For a handler that only edits the reply, which shadow mode never does."""

    def handle(
        services: Services, client: Client, route: Route, identity: Identity, body: bytes
    ) -> Awaitable[None]:
        return (pass_through if services.policy.shadow else handler)(services, client, route, identity, body)

    return handle


# By provider: a pattern of "METHOD /path", and its handler.
_ROUTES: dict[str, dict[str, Handler]] = {
    "openai": {
        f"POST {OPENAI_PATH}": embed,
        "POST /v1/responses/compact": compact,
        f"GET /v1/responses/{_ID}|POST /v1/responses/{_ID}/cancel": _unless_shadow(fetch_response),
        f"GET (/v1/responses/{_ID}/input_items|{_CONVERSATION}/items)": _unless_shadow(list_items),
        f"GET {_CONVERSATION}/items/{_ID}": _unless_shadow(fetch_item),
        f"POST (/v1/conversations|{_CONVERSATION}/items)": add_items,
        f"(GET|POST) {_CONVERSATION}|DELETE {_CONVERSATION}/items/{_ID}": pass_through,
    },
    "gemini": {
        f"POST {_GOOGLE}{GOOGLE_PATH_END}": embed,
        f"POST {_GOOGLE}/cachedContents": create_cache,
        # A cache's contents and tools can be neither read back nor changed.
        rf"(GET|PATCH|DELETE) {_GOOGLE}/cachedContents(/[\w-]+)?": pass_through,
        f"(GET|POST|DELETE) (/upload)?{_GOOGLE}/{_STORES}": pass_through,
    },
    "bedrock": {f"POST {BEDROCK_PATH}": embed},
}
_PATTERNS = {
    provider: [(re.compile(pattern, re.ASCII), handler) for pattern, handler in routes.items()]
    for provider, routes in _ROUTES.items()
}


def handler_for(method: str, route: Route) -> Handler | None:
    for pattern, handler in _PATTERNS.get(route.dialect.provider, ()):
        if pattern.fullmatch(f"{method} {route.path}"):
            return partial(_unless_listed, handler)
    return None


async def _unless_listed(
    handler: Handler, services: Services, client: Client, route: Route, identity: Identity, body: bytes
) -> None:
    chosen = pass_through if route.is_listed(services.policy.rules) else handler
    await chosen(services, client, route, identity, body)
