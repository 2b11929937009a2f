"""Holds an agent to its `models`, on any route: refusals with their records, and the list that it is shown."""

import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import NamedTuple

from toolrein.core.errors import BadRequest, Refused, UpstreamFailed
from toolrein.core.identity import Identity
from toolrein.dialects.models import ModelPage
from toolrein.enforcement.budgets import Spend
from toolrein.gateway.attempt import plain_record, record_refusal, status_of
from toolrein.gateway.identity import header_value
from toolrein.gateway.services import Services
from toolrein.policy.teams import model_refusal
from toolrein.transport.downstream import Client, Headers
from toolrein.transport.targets import Target, relayed_headers
from toolrein.transport.upstream import UpstreamRequest, pieces

_MOST_HIDDEN_PAGES = 200


class ModelCheck(NamedTuple):
    """Judges the models of one client request. `dialect` is what a record of it would say."""

    services: Services
    client: Client
    identity: Identity
    dialect: str

    async def enforce(self, models: Iterable[str]) -> Refused | None:
        """Record and raise the refusal of any of `models`. A shadow one is returned, for the caller to record."""
        for model in models:
            if refusal := model_refusal(self.services.policy, self.identity.agent, model):
                if not refusal.shadow:
                    async with self.recording(refusal, model, None):
                        pass  # it raises an enforced refusal
                return refusal
        return None

    @asynccontextmanager
    async def recording(
        self, refusal: Refused | None, model: str, target: Target | None
    ) -> AsyncIterator[None]:
        """If there is a refusal, record how the block ends. It serves requests that have no other record."""
        if refusal is None:
            yield
            return
        enforcer = self.services.enforcer
        session = await enforcer.open_without_history(self.services.policy, self.identity)
        self.client.our_headers[b"x-toolrein-session"] = header_value(session.caller.session)
        record, began = plain_record(session, self.dialect, model, target), time.monotonic()

        def spend() -> Spend:
            record.duration_ms = round((time.monotonic() - began) * 1000, 2)
            return Spend(record)

        try:
            record_refusal(session, record, refusal)
            yield
        except BaseException as error:
            record.status, record.error = status_of(error)
            await enforcer.abandon(session, [], spend(), error)
            raise
        await enforcer.decide(session, [], spend())


def only_upstream(services: Services, client: Client, agent: str, provider: str) -> Target | None:
    """The upstream that serves all of an agent's `models`, if one does. The default one may list none of them."""
    section = (services.policy.rules.agents or {}).get(agent)
    models = section.models if section else None
    try:
        targets = [services.target_for(agent, provider, each, client.headers) for each in models or ()]
    except BadRequest:
        return None
    return targets[0] if len({each.name for each in targets}) == 1 else None


async def list_models(services: Services, client: Client, outgoing: UpstreamRequest, agent: str) -> None:
    """Relay a list of models. The SDKs stop at an empty page, so such a page is replaced by the next."""
    policy, target, is_backwards = services.policy, outgoing.target, "before_id" in outgoing.url.query

    async def first_with_models(query: dict[str, str]) -> tuple[ModelPage, Headers]:
        for _ in range(_MOST_HIDDEN_PAGES):
            if query:
                outgoing.url = outgoing.url.update_query(query)
            async with await services.upstreams.send(outgoing, b"") as response:
                data = b"".join([each async for each in pieces(response, target)])
            page = ModelPage(data, lambda model: model_refusal(policy, agent, model) is None)
            if not (page.is_empty and (query := page.next_query(is_backwards))):
                return page, relayed_headers(response.raw_headers)
        raise UpstreamFailed(
            f"{_MOST_HIDDEN_PAGES} pages in a row have no model to show. Ask for larger pages."
        )

    async with client.present():
        page, headers = await first_with_models({})
        # Google's SDK fails if the page that a token promises is empty.
        if page.token and (await first_with_models(page.next_query(False)))[0].is_empty:
            page.make_last()
    await client.respond(200, headers, page.encode())
