"""Responses and conversations that the provider has stored, which hold every call that the model made."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import parse_qs

from toolrein.core import jsonio
from toolrein.core.concurrency import offload_if_large
from toolrein.core.errors import BadRequest, ProxyError, UpstreamFailed
from toolrein.core.identity import Identity
from toolrein.dialects.fields import object_of, objects_of, reply_object, text_of
from toolrein.dialects.responses.items import Item
from toolrein.dialects.stored_items import ItemsRequest, last_attempt
from toolrein.enforcement.journal import JournalChanges, StoredReply
from toolrein.enforcement.stored_context import MASKED
from toolrein.gateway.passthrough import pass_through
from toolrein.gateway.routes import Route
from toolrein.gateway.services import Services
from toolrein.gateway.side_routes.exchange import prepare_as
from toolrein.gateway.side_routes.item_view import ItemView
from toolrein.transport.downstream import Client, Headers
from toolrein.transport.targets import relayed_headers
from toolrein.transport.upstream import UpstreamRequest, pieces

_MOST_HIDDEN_PAGES = 100


class NoSuchItem(ProxyError):
    status = 404
    code = "not_found"


@dataclass
class _Lookup:
    """One client request about a stored response or conversation."""

    services: Services
    client: Client
    route: Route
    identity: Identity
    data: bytes = b""  # of the upstream's last reply, as are the next two
    status: int = 200
    headers: Headers | None = None
    upstream: str | None = None  # the one that stored it, once `stored` has found that

    @property
    def id(self) -> str:
        return self.route.path.split("/")[3]

    async def stored(self) -> StoredReply | None:
        key = f"conversation:{self.id}" if self.route.path.startswith("/v1/conversations") else self.id
        stored = await self.services.enforcer.stored_reply(self.services.policy, self.identity.agent, key)
        self.upstream = stored.upstream if stored else None
        return stored

    async def journal(self, stored: StoredReply | None) -> Mapping[str, Any]:
        enforcer = self.services.enforcer
        return (
            await enforcer.journal_of(enforcer.policy, self.identity.agent, stored.session) if stored else {}
        )

    async def fetch(self, path: str, body: bytes, after: str | None = None) -> dict[str, Any]:
        services, client = self.services, self.client
        target = services.target_for(self.identity.agent, self.route.dialect.provider, None, client.headers)
        if self.upstream in target.upstream.fallback:
            target = replace(services.targets.all[self.upstream], is_fallback=True)
        outgoing = UpstreamRequest.for_client(client, target, path, self.identity.key, may_retry=False)
        if after:
            outgoing.url = outgoing.url.update_query(after=after)
        async with client.present(), await services.upstreams.send(outgoing, body) as response:
            self.status, self.headers = response.status, relayed_headers(response.raw_headers)
            self.data = target.scrub(b"".join([each async for each in pieces(response, target)]))
        return await offload_if_large(len(self.data), lambda: reply_object(self.data))

    async def view(self, journal: Mapping[str, Any], holder: Item, items: list[Item]) -> ItemView:
        return await ItemView.load(self.services, self.identity.agent, journal, holder, items)

    async def shown(self, view: ItemView, items: list[Item]) -> list[Item]:
        return await offload_if_large(len(self.data), lambda: view.of(items))

    async def respond(self, value: dict[str, Any]) -> None:
        await self.client.respond(self.status, self.headers or [], jsonio.dumps(value))


async def fetch_response(
    services: Services, client: Client, route: Route, identity: Identity, body: bytes
) -> None:
    if any(each.lower() not in ("false", "0") for each in parse_qs(client.query).get("stream", ())):
        raise BadRequest("toolrein cannot replay a stored response as a stream. Fetch it without `stream`.")
    lookup = _Lookup(services, client, route, identity)
    stored = await lookup.stored()
    real_id = (stored and last_attempt(stored.state)) or lookup.id
    path = route.path if real_id == lookup.id else route.path.replace(f"/{lookup.id}", f"/{real_id}", 1)
    response = await lookup.fetch(path, body)
    items = objects_of(response.get("output"), "output")
    view = await lookup.view(await lookup.journal(stored), response, items)
    response["output"] = await lookup.shown(view, items)
    if "instructions" in response:
        response["instructions"] = view.as_sent(response["instructions"])
    await lookup.respond(response if real_id == lookup.id else {**response, "id": lookup.id})


async def list_items(
    services: Services, client: Client, route: Route, identity: Identity, body: bytes
) -> None:
    """The SDKs stop at an empty page, so one with nothing to show is replaced by the next."""
    lookup = _Lookup(services, client, route, identity)
    journal = await lookup.journal(await lookup.stored())
    step = 1 if parse_qs(client.query).get("order") == ["asc"] else -1
    after = None
    for _ in range(_MOST_HIDDEN_PAGES):
        page = await lookup.fetch(route.path, body, after)
        items = objects_of(page.get("data"), "data")
        shown = (await lookup.shown(await lookup.view(journal, page, items), items[::step]))[::step]
        after = text_of(items[-1].get("id")) if items else None
        if shown or not (after and page.get("has_more")):
            await lookup.respond(_with_items(page, shown))
            return
    raise UpstreamFailed(
        f"{_MOST_HIDDEN_PAGES} pages in a row have no item to show. Ask with a larger `limit`."
    )


async def fetch_item(
    services: Services, client: Client, route: Route, identity: Identity, body: bytes
) -> None:
    lookup = _Lookup(services, client, route, identity)
    item = await lookup.fetch(route.path, body)
    view = await lookup.view(await lookup.journal(await lookup.stored()), {}, [item])
    if not (shown := await lookup.shown(view, [item])):
        raise NoSuchItem("toolrein shows only the calls that it released to this agent, and their results.")
    await lookup.respond(shown[0])


async def add_items(
    services: Services, client: Client, route: Route, identity: Identity, body: bytes
) -> None:
    """Also serves the creation of a conversation, which may bring its first items."""
    is_new = route.path == "/v1/conversations"
    if not await offload_if_large(len(body), lambda: _has_items(body)) and (is_new or services.policy.shadow):
        handler = _create_owned if is_new and identity.user_verified else pass_through
        await handler(services, client, route, identity, body)
        return
    lookup = _Lookup(services, client, route, identity)
    read = partial(ItemsRequest, conversation=None if is_new else lookup.id)
    with ExitStack() as closing:
        flow, _ = await prepare_as(read, services, client, route, identity, body, closing)
    session = flow.session
    if session.refusal and not session.refusal.shadow:
        raise session.refusal
    answer = await lookup.fetch(route.path, body if session.policy.shadow else flow.request.encode())

    # The conversation's turns must find this session, with what it has read and what was masked.
    changes = JournalChanges()
    if is_new or not await lookup.stored():
        key = f"conversation:{text_of(answer.get('id')) if is_new else lookup.id}"
        changes.replies[key] = StoredReply(session.caller.session, None, None)
    if session.masker and session.masker.table:
        changes.entries[MASKED] = list(session.masker.table.values())
    await services.enforcer.save(session, changes, None)

    if is_new or session.policy.shadow:
        await client.respond(lookup.status, lookup.headers or [], lookup.data)
        return
    items = objects_of(answer.get("data"), "data")
    view = await lookup.view({**session.journal, **changes.entries}, answer, items)
    await lookup.respond(_with_items(answer, await lookup.shown(view, items)))


async def _create_owned(
    services: Services, client: Client, route: Route, identity: Identity, body: bytes
) -> None:
    """Create an empty conversation and note its owner, or it would belong to whoever used it first."""
    lookup, changes = _Lookup(services, client, route, identity), JournalChanges()
    session = await services.enforcer.open_without_history(services.policy, identity)
    key = f"conversation:{text_of((await lookup.fetch(route.path, body)).get('id'))}"
    changes.replies[key] = StoredReply(session.caller.session, None, None)
    await services.enforcer.save(session, changes, None)
    await client.respond(lookup.status, lookup.headers or [], lookup.data)


def _has_items(body: bytes) -> bool:
    try:
        return bool(object_of(jsonio.loads(body)).get("items"))
    except jsonio.BadJson:
        return bool(body.strip())  # so that it is refused with the cause


def _with_items(page: dict[str, Any], items: list[Item]) -> dict[str, Any]:
    first, last = (items[0].get("id"), items[-1].get("id")) if items else (None, None)
    return {**page, "data": items, "first_id": first, "last_id": last}
