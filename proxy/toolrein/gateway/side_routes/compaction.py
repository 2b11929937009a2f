"""`POST /v1/responses/compact`, by which an agent has the provider shorten its history."""

from contextlib import ExitStack
from dataclasses import replace

from toolrein.core import jsonio
from toolrein.core.concurrency import offload_if_large
from toolrein.core.identity import Identity
from toolrein.dialects.context_keys import compaction_keys
from toolrein.dialects.fields import objects_of
from toolrein.dialects.plain_reply import PlainReply
from toolrein.dialects.responses.items import Item, looks_like_call, message_text
from toolrein.dialects.stored_items import CompactionRequest, call_id_of, is_output
from toolrein.enforcement.journal import JournalChanges, StoredReply
from toolrein.enforcement.stored_context import StoredContext
from toolrein.gateway.routes import Route
from toolrein.gateway.services import Services
from toolrein.gateway.side_routes.exchange import ask, prepare_as
from toolrein.gateway.side_routes.item_view import ItemView
from toolrein.transport.downstream import Client


async def compact(services: Services, client: Client, route: Route, identity: Identity, body: bytes) -> None:
    with ExitStack() as closing:
        flow, filters = await prepare_as(CompactionRequest, services, client, route, identity, body, closing)
        relay = await ask(services, client, flow, filters)
    request, reply, session = flow.request, relay.reply, flow.session
    assert isinstance(request, CompactionRequest) and isinstance(reply, PlainReply)
    items = objects_of(reply.value.get("output"), "output")

    for key in compaction_keys(items):
        await services.enforcer.save_context(session, key, StoredContext.of(session, None, is_shared=False))
    changes = JournalChanges()
    if reply.response_id:
        changes.replies[reply.response_id] = StoredReply(session.caller.session, None, None)
    filters.masking.response(reply, None, changes)
    await services.enforcer.save(session, changes, None)

    if session.policy.shadow:
        await relay.end(b"")
        return
    view = await ItemView.load(services, identity.agent, session.journal, reply.value, items, session.masker)
    view = replace(view, sent_texts=request.sent_texts)
    output = await offload_if_large(len(body), lambda: _next_history(view, items))
    await relay.end(jsonio.dumps({**reply.value, "output": output}))


def _next_history(view: ItemView, items: list[Item]) -> list[Item]:
    """The provider gives the items that it keeps new ids, so hidden messages are known by their text."""
    hidden = {message_text(view.as_sent(item)) for item in view.hidden} - view.sent_texts - {""}
    shown = view.of([item for item in items if message_text(view.as_sent(item)) not in hidden])
    left_out = {call_id_of(each) for each in items if looks_like_call(each)} - {
        call_id_of(each) for each in shown if looks_like_call(each)
    }
    return [item for item in shown if not (is_output(item) and call_id_of(item) in left_out)]
