"""Creating a Gemini cache. It is the only time that the cache's tools and text can be seen or edited."""

from contextlib import ExitStack

from toolrein.core.identity import Identity
from toolrein.dialects.caches import CacheRequest
from toolrein.dialects.context_keys import cache_key
from toolrein.dialects.fields import text_of
from toolrein.dialects.plain_reply import PlainReply
from toolrein.enforcement.stored_context import StoredContext
from toolrein.gateway.routes import Route
from toolrein.gateway.services import Services
from toolrein.gateway.side_routes.exchange import ask, prepare_as
from toolrein.transport.downstream import Client


async def create_cache(
    services: Services, client: Client, route: Route, identity: Identity, body: bytes
) -> None:
    with ExitStack() as closing:
        flow, filters = await prepare_as(CacheRequest, services, client, route, identity, body, closing)
        relay = await ask(services, client, flow, filters)
    request, reply, session = flow.request, relay.reply, flow.session
    assert isinstance(request, CacheRequest) and isinstance(reply, PlainReply)
    if name := text_of(reply.value.get("name")):
        context = StoredContext.of(session, request.cached_tools(), is_shared=True)
        await services.enforcer.save_context(session, cache_key(name), context)
    await relay.end(b"" if session.policy.shadow else reply.finish([]))
