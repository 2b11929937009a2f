"""One governed request, from the reading of its body to the last byte of its reply."""

import time
from contextlib import ExitStack
from itertools import count

from msgspec.structs import replace

from toolrein.core.cache import once
from toolrein.core.concurrency import QUICK_PASS, offload_if_large
from toolrein.core.conversation import ModelTurn
from toolrein.core.errors import ProxyError, Refused, StoreDown, UpstreamFailed
from toolrein.core.identity import Identity
from toolrein.core.log import log_bug
from toolrein.core.text import clip, digest
from toolrein.dialects.base import Address, Ending, ReplyOptions, Request
from toolrein.dialects.models import further_models
from toolrein.enforcement.journal import JournalChanges, StoredReply
from toolrein.enforcement.session_lookup import LookupKeys, call_keys, conversation_key
from toolrein.enforcement.stored_context import StoredContext
from toolrein.gateway.affinity import bound_target, journal_names
from toolrein.gateway.attempt import Attempt, most_usage
from toolrein.gateway.filters import Filters
from toolrein.gateway.flow import Flow
from toolrein.gateway.identity import header_value
from toolrein.gateway.models import ModelCheck
from toolrein.gateway.relay import Heartbeat
from toolrein.gateway.routes import Route
from toolrein.gateway.services import Services
from toolrein.policy.advice import advice_for, note_for
from toolrein.policy.decision import Verdicts
from toolrein.policy.provenance import origins_owner
from toolrein.policy.selection import forced_choice_refusal
from toolrein.policy.session import Conversation
from toolrein.policy.teams import model_refusal
from toolrein.transport.downstream import Client, ClientLeft
from toolrein.transport.failover import Failover, is_upstreams_fault, with_fallbacks
from toolrein.transport.targets import Target
from toolrein.transport.upstream import UpstreamError

_HUGE_BYTES = 2 * 2**20  # past this, even a digest that may prove needless is made ahead, on a thread
_MOST_SEARCH_TURNS = 4
_SEARCH_NOTE = "[toolrein] The model was still looking for a tool. Send a message to go on."


async def prepare(
    services: Services,
    client: Client,
    route: Route,
    identity: Identity,
    body: bytes,
    closing: ExitStack,
    *,
    needs_store: bool = False,
) -> tuple[Flow, Filters]:
    """Read a request, open its session, and have the filters edit it. `closing` gets its reservation.

    `needs_store` is for a route that has the provider keep something, which we must be able to note.
    """
    enforcer, policy = services.enforcer, services.policy
    request = await offload_if_large(
        len(body) // QUICK_PASS, lambda: route.dialect.read(body, Address(route.path, client.query))
    )
    await enforcer.store.keep_in_step()
    check = shadow_refusal = None
    if identity.agent in policy.agents_with_models and request.runs_model:
        check = ModelCheck(services, client, identity, route.dialect.name)
        shadow_refusal = await check.enforce([request.model])
    target = services.target_for(identity.agent, route.dialect.provider, request.model, client.headers)
    targets = (
        with_fallbacks(services.targets, target, route.api)
        if target.upstream.fallback and not policy.shadow
        else ()
    )
    if check and route.model and model_refusal(policy, identity.agent, request.body_model):
        # Outside Azure, the body's model would run in the place of the deployment.
        targets = [each for each in targets if each.provider.name == "azure"]
    is_plain_text, stored = not needs_store and _is_plain_text(request), None
    if request.continues:
        try:
            stored = await enforcer.stored_reply(policy, identity.agent, request.continues)
        except StoreDown:
            if not (is_plain_text and enforcer.outage.can_serve(policy)):
                raise
    if stored and stored.state is not None and not policy.shadow:
        request.resume(stored.state)
    contexts = []
    if request.builds_on:
        contexts = await enforcer.stored_contexts(policy, identity.agent, request.builds_on)
        request.recall(contexts[0].state if contexts else None)

    body_digest = once(lambda: digest(route.path, identity.user or "", body, key=services.digest_key))
    key = None
    if len(body) > _HUGE_BYTES and not identity.session:
        _, key = await offload_if_large(
            len(body), lambda: (body_digest(), conversation_key(request.history, identity.user))
        )
    conversation = Conversation(request.tools, request.history, request.callable, len(body), body_digest)
    keys = LookupKeys(
        stored.session if stored else contexts[0].session if contexts else None, key, request.ids_are_optional
    )
    tariff = policy.prices.tariff(request.model, target.upstream.url)
    reservation = closing.enter_context(enforcer.reservation(tariff, most_usage(request)))
    ahead = reservation if route.kind == "generate" else None
    session = await enforcer.open(policy, identity, conversation, keys, ahead, is_plain_text=is_plain_text)
    if stored and stored.session != session.caller.session:
        journal = await enforcer.journal_of(policy, identity.agent, stored.session)
        journal |= await enforcer.journal_of(policy, identity.agent, origins_owner(stored.session))
        contexts.append(StoredContext.of_journal(journal))
    for context in contexts:
        session = context.added_to(session)
    client.our_headers[b"x-toolrein-session"] = header_value(session.caller.session)
    if session.caller.task:
        client.our_headers[b"x-toolrein-task"] = header_value(session.caller.task)

    flow = Flow(
        route,
        request,
        session,
        target,
        client.our_headers,
        reservation,
        stored.prefix if stored else None,
        targets,
    )
    filters = Filters.of(flow, services.rankers, services.mask_key)
    if not policy.shadow:
        if route.kind == "generate":
            request.ask_for_usage()
        for each in filters:
            await each.request()
    await offload_if_large(
        len(body) // QUICK_PASS, request.encode
    )  # it keeps the result, so later calls are quick
    if check:  # only now, since a tool that the filters hid runs no model
        further = await offload_if_large(len(body), lambda: further_models(request.encode()))
        if shadow_refusal := shadow_refusal or await check.enforce(further):
            flow.session = replace(flow.session, refusal=flow.session.refusal or shadow_refusal)
    if targets and (
        bound := await offload_if_large(
            len(body) // QUICK_PASS, lambda: bound_target(targets, request, session, stored)
        )
    ):
        flow.is_bound = True
        _send_to(flow, bound)
    return flow, filters


def _is_plain_text(request: Request) -> bool:
    """True if it offers no tools, and cites nothing at the provider that may hold some."""
    cites_response = request.continues and not request.is_signed  # signed thinking is all in the body
    cites_prompt = request.model.startswith("arn:") and ":prompt/" in request.model  # on Bedrock
    return not (request.tools or request.builds_on or cites_response or cites_prompt)


def _send_to(flow: Flow, target: Target) -> None:
    if target is not flow.target:
        flow.target = target
        if deployment := flow.route.model:  # only Azure reads it
            flow.request.model = deployment if target.provider.name == "azure" else flow.request.body_model
        flow.reservation.reprice(flow.session.policy.prices.tariff(flow.request.model, target.upstream.url))


class Pipeline:
    """Makes attempts until one has something for the client, and then delivers that."""

    def __init__(self, services: Services, client: Client, flow: Flow, filters: Filters) -> None:
        self._services = services
        self._client = client
        self._flow = flow
        self._filters = filters
        self._numbers = count()
        self._heartbeat = Heartbeat(client)
        self._failover: Failover | None = None
        if flow.targets:
            usable = [flow.target] if flow.is_bound else flow.targets
            self._failover = Failover(services.upstreams.rests, usable, flow.request.model, client.headers)
            _send_to(flow, self._failover.target)
        self._attempt = self._new_attempt(None)
        self._saved = False
        self._reasks = self._search_turns = 0

    async def run(self) -> None:
        try:
            async with self._client.present():
                await self._govern()
        except BaseException as error:
            await self._attempt.abandon(error)
            if (last := self._last_with_reply) and last.reply and not self._saved:
                await self._save(last, None)  # the provider may have stored its calls
            if not await self._tell_in_stream(error):
                raise

    def _new_attempt(self, earlier: Attempt | None) -> Attempt:
        return Attempt(
            self._services,
            self._client,
            self._flow,
            self._filters,
            self._heartbeat,
            self._failover,
            earlier,
            next(self._numbers),
        )

    async def _run_attempt(self) -> Verdicts:
        """Run the current attempt. While the client has none of its content, a fallback takes over on failure."""
        failover = self._failover
        if failover is None:
            return await self._attempt.run()
        waited = 0.0
        while True:
            attempt = self._attempt
            try:
                verdicts = await attempt.run()
            except (UpstreamError, ProxyError) as error:
                relay, event = attempt.relay, attempt.reply.error_event if attempt.reply else None
                if relay is None or relay.complete:
                    raise
                if is_upstreams_fault(attempt.target, error, event):
                    failover.failed(error)
                elif not failover.passed_over_first:
                    raise
                if relay.wrote:
                    raise
                if not failover.has_next:
                    attempt.failure = error
                    raise failover.last_error(error) from None
                _send_to(self._flow, failover.move_on())
                attempt.record.failed_over_to = failover.target.name
                self._attempt = self._new_attempt(attempt.earlier)
                await attempt.abandon(error)
                waited += (attempt.record.upstream_ms or 0) / 1000
            else:
                attempt.waited += waited
                return verdicts

    @property
    def _last_with_reply(self) -> Attempt | None:
        return self._attempt if self._attempt.reply else self._attempt.earlier

    async def _govern(self) -> None:
        flow = self._flow
        self._attempt.refuse(flow.session.refusal)
        self._attempt.refuse(forced_choice_refusal(flow.session.selection, flow.request.forced))
        verdicts = await self._run_attempt()
        waited = self._attempt.waited
        while self._may_ask_again(verdicts) and (again := await self._ask_again(verdicts)):
            verdicts, waited = again, waited + self._attempt.waited
        await self._deliver(verdicts)
        self._services.telemetry.observe_overhead(time.monotonic() - self._client.received_at - waited)

    def _may_ask_again(self, verdicts: Verdicts) -> bool:
        attempt, defaults = self._attempt, self._flow.session.policy.rules.defaults
        if any(verdicts.by_choice):
            has_room = defaults.on_deny == "reask" and self._reasks < defaults.max_reasks
        else:
            has_room = bool(attempt.searches) and self._search_turns < _MOST_SEARCH_TURNS
        return (
            has_room
            and len(verdicts.by_choice) == self._flow.request.choices == 1
            and all(each.state == "denied" for each in verdicts)
            and not any(
                violation.final and not violation.shadow for each in verdicts for violation in each.violations
            )
            and attempt.reply is not None
            and attempt.reply.can_continue
        )

    async def _ask_again(self, verdicts: Verdicts) -> Verdicts | None:
        """Tell the model why its calls were refused. None if it cannot be asked, which leaves those as the last."""
        request, refused = self._flow.request, self._attempt
        assert refused.reply is not None
        answers = {call: (call, answer) for call, answer in refused.searches.items()}
        for each in verdicts:
            answers[each.original] = (
                each.original if each.unmasked else each.call,
                advice_for(verdicts.session, each),
            )
        self._reasks += any(verdicts.by_choice)
        self._search_turns += not any(verdicts.by_choice)
        kept = len(request.appended)
        request.append(refused.reply.transcript([answers[call] for call in refused.calls]))
        if self._failover and refused.binds:
            self._failover.stay()
        self._attempt = self._new_attempt(refused)
        try:
            return await self._run_attempt()
        except (Refused, UpstreamError, UpstreamFailed) as error:
            attempt = self._attempt
            if attempt.verdicts or (attempt.relay and attempt.relay.wrote):
                raise
            await attempt.abandon(error)
            del request.appended[kept:]
            self._attempt = refused
            return None

    async def _deliver(self, verdicts: Verdicts) -> None:
        relay, reply = self._attempt.relay, self._attempt.reply
        assert relay is not None and reply is not None
        rest, delivered = b"", None
        if not self._flow.session.policy.shadow:
            endings = self._endings(verdicts)
            rest = reply.finish(endings)
            delivered = ModelTurn(reply.delivered_text, endings[0].released) if len(endings) == 1 else None
        await self._save(self._attempt, delivered)
        await relay.end(rest)

    def _endings(self, verdicts: Verdicts) -> list[Ending]:
        policy, endings = verdicts.session.policy, []
        for decisions in verdicts.by_choice:
            released = [each.call for each in decisions if each.released]
            notes = [
                note_for(policy, each, self._services.admin_url) for each in decisions if not each.released
            ]
            endings.append(
                Ending(released, notes if decisions or not self._attempt.searches else [_SEARCH_NOTE])
            )
        if policy.rules.defaults.on_deny == "error" and {each.state for each in verdicts} == {"denied"}:
            reason = next(each.violation.reason for each in verdicts if each.violation)
            raise Refused(" ".join(note for each in endings for note in each.notes), code=reason)
        return endings

    async def _save(self, attempt: Attempt, delivered: ModelTurn | None) -> None:
        reply, upstream = attempt.reply, attempt.target.name if self._failover else None
        assert reply is not None
        request, session, changes = self._flow.request, self._flow.session, JournalChanges()
        for key, state in reply.saved_states().items():
            prefix = self._filters.tools.signed_prefix if request.may_sign else None
            # In shadow mode nothing was kept from the client, so the dialect has nothing to make up for.
            changes.replies[key] = StoredReply(
                session.caller.session, None if session.policy.shadow else state, prefix, upstream
            )
        for key in reply.context_keys():
            await self._services.enforcer.save_context(
                session, key, StoredContext.of(session, None, is_shared=False)
            )
        if upstream and attempt.is_signed:
            changes.entries |= dict.fromkeys(journal_names(request, session), upstream)
        for each in self._filters:
            each.response(reply, delivered, changes)
        if delivered and delivered.calls and request.ids_are_optional:
            changes.lookups |= call_keys(request.history, delivered, session.caller.user)
        await self._services.enforcer.save(session, changes, delivered)
        self._saved = True

    async def _tell_in_stream(self, error: BaseException) -> bool:
        """Once the status has gone out, an error can only be an event. False if it is the caller's to handle."""
        last = self._last_with_reply
        if isinstance(error, ClientLeft) or not isinstance(error, Exception):
            return False
        if self._failover and self._client.started and last is None:  # it has only had keep-alives
            if isinstance(error, UpstreamError):
                status, said = error.status, clip(error.body.decode(errors="replace"), 1000)
                error = UpstreamFailed(f"`{self._attempt.target.name}` answered with status {status}: {said}")
                error.status = status
            if isinstance(error, ProxyError):
                await self._client.end(self._flow.request.reply(True, ReplyOptions()).error(error))
                return True
        if not (last and last.relay and last.reply) or not (self._client.started or last.reply.error_event):
            return False
        if not isinstance(error, ProxyError):
            log_bug("relaying a reply", error)
            error = ProxyError("toolrein failed. Its log has the cause.")
        shadow = self._flow.session.policy.shadow
        passed_already = shadow and error.code not in ("upstream_dropped", "upstream_timeout")
        await last.relay.end(b"" if passed_already else last.reply.error(error))
        return True
