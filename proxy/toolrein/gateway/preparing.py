"""Reads a governed request, finds its session and selects its tools."""

import time

from toolrein.core.concurrency import offload_if_large
from toolrein.dialects.base import Address
from toolrein.gateway.context import Context
from toolrein.gateway.following import Clues
from toolrein.gateway.hosted import without_exhausted
from toolrein.gateway.identity import Identity, header_value
from toolrein.gateway.recording import Recorder
from toolrein.gateway.routes import Route
from toolrein.gateway.services import Services
from toolrein.gateway.sessions import open_session, session_without_store
from toolrein.policy.selection import select
from toolrein.transport.downstream import Client

_HUGE_BYTES = 2 * 2**20  # past this, even a pass that may prove needless is made ahead, on a thread
_READING_EASE = 6  # reading a body is this many times quicker than masking it, at least
_TOOL_EFFORT = 512  # selecting a new tool takes about as long as masking this many bytes


async def prepare(
    services: Services, client: Client, route: Route, identity: Identity, body: bytes, request_id: str
) -> Context:
    received_at = time.monotonic()
    policy = services.policy
    request = await offload_if_large(
        len(body) // _READING_EASE, lambda: route.dialect.read(body, Address(route.path, client.query))
    )
    target = services.target_for(route.dialect.provider, request.model, identity)
    clues = Clues(identity, request, route.path, body, services.digest_key)
    if len(body) > _HUGE_BYTES and not identity.session:
        await offload_if_large(len(body), lambda: (clues.body_digest, clues.conversation))
    session = await services.transact(
        policy, lambda tx: open_session(tx, policy, clues, time.time())
    ) or session_without_store(policy, identity)
    services.telemetry.emit(session.results)
    caller = session.caller
    selection = await offload_if_large(
        len(request.tools) * _TOOL_EFFORT, lambda: select(policy, caller, request.tools)
    )
    if selection.has_hosted:
        selection = (
            await services.transact(policy, lambda tx: without_exhausted(tx, caller, selection, time.time()))
            or selection
        )
    client.our_headers[b"x-toolrein-session"] = header_value(caller.session)
    if caller.task:
        client.our_headers[b"x-toolrein-task"] = header_value(caller.task)
    recorder = Recorder(policy, identity, caller, request_id)
    return Context(
        services,
        policy,
        client,
        route,
        identity,
        request,
        target,
        session,
        selection,
        recorder,
        received_at,
        clues,
    )
