"""Routes that are not judged. Keys are still checked, and swapped for the provider's."""

import re
from urllib.parse import unquote

from toolrein.core.concurrency import offload_if_large
from toolrein.core.identity import Identity
from toolrein.dialects.models import further_models, models_in_batch, models_in_body
from toolrein.gateway.flow import Flow
from toolrein.gateway.models import ModelCheck, list_models, only_upstream
from toolrein.gateway.routes import Route
from toolrein.gateway.services import Services
from toolrein.rules import globs
from toolrein.transport.downstream import Client
from toolrein.transport.targets import relayed_headers
from toolrein.transport.upstream import UpstreamRequest, pieces

_MODEL_PATH = re.compile(r"/v1(?:beta|alpha)?/(?:models/|(?=tunedModels/))(.+)|/model/([^/]+)/.+")
_MODEL_WITH_METHOD = re.compile(r".*/publishers/[^/]+/models/([^/:]+):\w+")  # any maker's, on Vertex
_MODEL_LIST = re.compile(r"/v1(beta|alpha)?/models|/api/tags")
# These store or stop something, or are free. Any other POST that names no model may run one all the same.
_RUNS_NO_MODEL = re.compile(
    r"(/upload)?/v1\w*/(files|uploads|vector_stores|conversations|fileSearchStores|moderations)([/:].*)?"
    r"|.*[/:]cancel"
)


async def pass_through(
    services: Services, client: Client, route: Route, identity: Identity, body: bytes
) -> None:
    policy, in_path = services.policy, route.model or _model_in_path(route)
    models = [in_path] if in_path else models_in_body(client.headers.get("content-type", ""), body)
    model = models[0] if models else ""
    check, shadow_refusal = ModelCheck(services, client, identity, route.dialect.name), None
    if has_models := identity.agent in policy.agents_with_models:
        if not models and client.method == "POST" and not _RUNS_NO_MODEL.fullmatch(route.path):
            models = await offload_if_large(len(body), lambda: models_in_batch(body)) or [""]
        further = await offload_if_large(len(body), lambda: further_models(body))
        shadow_refusal = await check.enforce([*models, *further])
    provider = route.dialect.provider
    cuts_list = (
        has_models and not policy.shadow and client.method == "GET" and _MODEL_LIST.fullmatch(route.path)
    )
    target = only_upstream(services, client, identity.agent, provider) if cuts_list else None
    target = target or services.target_for(identity.agent, provider, model, client.headers)
    # A path that is listed with its prefix is the upstream's own.
    listed = policy.rules.passthrough if route.written != route.path and target.provider.url_is_v1 else ()
    path = route.written if any(globs.matches(glob, route.written) for glob in listed) else route.path
    outgoing = UpstreamRequest.for_client(client, target, path, identity.key, may_retry=False)
    if cuts_list:
        await list_models(services, client, outgoing, identity.agent)
        return
    async with check.recording(shadow_refusal, model, target):
        await forward(services, client, outgoing, body)


async def count_tokens(services: Services, client: Client, flow: Flow) -> None:
    """A count is right only for the request that the model would get."""
    session = flow.session
    if session.refusal and not session.refusal.shadow:
        raise session.refusal
    outgoing = UpstreamRequest.for_client(
        client, flow.target, flow.route.path, session.identity.key, may_retry=False
    )
    check = ModelCheck(services, client, session.identity, flow.route.dialect.name)
    shadow_refusal = session.refusal if session.refusal and session.refusal.code == "model" else None
    async with check.recording(shadow_refusal, flow.request.model, flow.target):
        await forward(services, client, outgoing, flow.request.encode())


async def forward(services: Services, client: Client, outgoing: UpstreamRequest, body: bytes) -> None:
    async with client.present(), await services.upstreams.send(outgoing, body) as response:
        await client.start(response.status, relayed_headers(response.raw_headers))
        async for data in pieces(response, outgoing.target):
            await client.write(data)
        await client.end()


def _model_in_path(route: Route) -> str | None:
    found = _MODEL_PATH.fullmatch(route.path)
    if found is None:
        found = _MODEL_WITH_METHOD.fullmatch(route.path)
        return found[1] if found else None
    if found[2]:
        return unquote(found[2])
    # Elsewhere a colon is part of the name, as in `llama3:8b`.
    return found[1].partition(":")[0] if route.api == "gemini" else found[1]
