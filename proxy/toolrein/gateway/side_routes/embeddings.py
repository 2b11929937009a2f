"""Embeddings: charged and audited, while the request and its reply pass as they are."""

import time
from decimal import Decimal

from toolrein.core.concurrency import offload_if_large
from toolrein.core.conversation import Usage
from toolrein.core.identity import Identity
from toolrein.core.records import RequestRecord
from toolrein.dialects.embeddings import TokenCounter, read_request
from toolrein.dialects.models import further_models
from toolrein.enforcement.budgets import Spend
from toolrein.gateway.attempt import plain_record, record_refusal, status_of
from toolrein.gateway.identity import header_value
from toolrein.gateway.models import ModelCheck
from toolrein.gateway.routes import Route
from toolrein.gateway.services import Services
from toolrein.policy.prices import PriceBook, cost_of
from toolrein.rules.prices import Price
from toolrein.transport.downstream import Client
from toolrein.transport.targets import relayed_headers
from toolrein.transport.upstream import UpstreamRequest, pieces

# Reserved for a model with no known price, which a dollar limit would otherwise refuse.
_FREE = PriceBook({"free": Price(input=Decimal(0), output=Decimal(0))}).tariff("free", "")
_BEDROCK_COUNT = "x-amzn-bedrock-input-token-count"


async def embed(services: Services, client: Client, route: Route, identity: Identity, body: bytes) -> None:
    enforcer, policy, began = services.enforcer, services.policy, time.monotonic()
    request = await offload_if_large(len(body), lambda: read_request(route.path, body))
    model = route.model or request.model
    shadow_refusal = None
    if identity.agent in policy.agents_with_models:
        further = await offload_if_large(len(body), lambda: further_models(body))
        shadow_refusal = await ModelCheck(services, client, identity, "embeddings").enforce([model, *further])
    target = services.target_for(identity.agent, route.dialect.provider, model, client.headers)
    session = await enforcer.open_without_history(policy, identity)
    client.our_headers[b"x-toolrein-session"] = header_value(session.caller.session)
    record = plain_record(session, "embeddings", model, target)
    tariff = policy.prices.tariff(model, target.upstream.url)
    estimate = Usage(input=request.tokens, estimated=True)
    outgoing = UpstreamRequest.for_client(client, target, route.path, identity.key, may_retry=False)

    with enforcer.reservation(tariff or _FREE, estimate) as reservation:

        def spend(counted: int) -> Spend:
            record.duration_ms = round((time.monotonic() - began) * 1000, 2)
            if outgoing.in_flight:
                record.usage = Usage(input=counted) if counted else estimate
            if tariff:
                record.cost_micro_usd = cost_of(tariff, record.usage or Usage())
            return Spend(record, reservation)

        try:
            async with client.present():
                record_refusal(session, record, session.refusal or shadow_refusal)
                record_refusal(session, record, await enforcer.reserve(session, reservation, estimate))
                counted = await _relay(services, client, outgoing, body, record)
        except BaseException as error:
            record.status, record.error = status_of(error)
            await enforcer.abandon(session, [], spend(0), error)
            raise
        await enforcer.decide(session, [], spend(counted))
    await client.end()  # only now, so that the client's next request finds this one charged


async def _relay(
    services: Services, client: Client, outgoing: UpstreamRequest, body: bytes, record: RequestRecord
) -> int:
    """Pass on all of the reply but its end, and return the tokens that it reports, or 0."""
    counter, sent_at = TokenCounter(), time.monotonic()
    async with await services.upstreams.send(outgoing, body) as response:
        await client.start(response.status, relayed_headers(response.raw_headers))
        async for data in pieces(response, outgoing.target):
            counter.feed(data)
            await client.write(data)
    record.upstream_ms = round((time.monotonic() - sent_at) * 1000, 2)
    in_header = response.headers.get(_BEDROCK_COUNT, "")
    return counter.tokens or (int(in_header[:12]) if in_header.isdecimal() else 0)
