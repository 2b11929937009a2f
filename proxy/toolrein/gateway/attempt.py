"""One request to the model. A client's request takes several after a re-ask or a failover."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from toolrein.core.conversation import BYTES_PER_TOKEN, Call, Tool, Usage
from toolrein.core.errors import ProxyError, Refused
from toolrein.core.records import Refusal, RequestRecord
from toolrein.core.text import clip
from toolrein.dialects.base import Reply, ReplyOptions, Request
from toolrein.enforcement.budgets import Spend
from toolrein.enforcement.records import common_fields
from toolrein.gateway.filters import Filters
from toolrein.gateway.flow import Flow
from toolrein.gateway.relay import Heartbeat, Relay
from toolrein.gateway.services import Services
from toolrein.policy.arguments import arguments_of
from toolrein.policy.decision import Decision, Verdicts
from toolrein.policy.judge import hosted_decision
from toolrein.policy.prices import Tariff, cost_of, listed_cost
from toolrein.policy.provenance import taint_after
from toolrein.policy.session import Session
from toolrein.transport.downstream import Client, ClientLeft
from toolrein.transport.failover import Failover
from toolrein.transport.targets import Target
from toolrein.transport.upstream import UpstreamError, UpstreamRequest

_DEFAULT_OUTPUT_TOKENS = 4096
_LONGEST_REPLY_TOKENS = 131_072  # so that one absurd `max_tokens` cannot reserve everyone's budget
_UNSEEN_TOKENS_PER_SECOND = 50  # for a reply that was abandoned before we could count it
_CLIENT_LEFT = 499


def most_usage(request: Request) -> Usage:
    """An estimate of the request's prompt as it now stands, and of the longest reply that it may get."""
    output = min(request.max_output or _DEFAULT_OUTPUT_TOKENS, _LONGEST_REPLY_TOKENS) * request.choices
    return Usage(input=request.input_estimate(), output=output, estimated=True)


class Attempt:
    def __init__(
        self,
        services: Services,
        client: Client,
        flow: Flow,
        filters: Filters,
        heartbeat: Heartbeat | None = None,
        failover: Failover | None = None,
        earlier: "Attempt | None" = None,
        number: int = 0,
    ) -> None:
        """`earlier` is the attempt whose reply a re-ask answers."""
        self.earlier = earlier
        self.target = flow.target
        self.failure: Exception | None = None  # the upstream's own, if the client is told of others too
        self._heartbeat = heartbeat or Heartbeat(client)
        self._failover = failover
        self.relay: Relay | None = None
        self.verdicts: Verdicts | None = None  # set once they are committed
        self.calls: list[Call] = []  # all that the model made
        self.searches: dict[Call, str] = {}  # those to our own search tool, and our answers
        self.waited = 0.0  # seconds spent on others: the upstream, a back-off, people
        self._services = services
        self._client = client
        self._flow = flow
        self._filters = filters
        self._began = time.monotonic()
        self._is_resumed = bool(filters.approvals.resumed) and earlier is None
        request, session, target = flow.request, flow.session, flow.target
        self._estimate = most_usage(request)
        self.record: RequestRecord = RequestRecord(
            **common_fields(session),
            time=time.time(),
            parent_span_id=session.identity.parent_span_id,
            dialect=flow.route.dialect.name,
            provider=target.name,
            server=target.server,
            fallback_for=flow.targets[0].name if target.is_fallback else None,
            model=session.policy.stored_name(request.model),
            stream=request.stream,
            tools_offered=session.selection.offered_on_record,
            tools_hidden=session.selection.hidden_on_record,
            attempt=number,
        )
        for each in filters:
            each.describe(self.record)

    @property
    def reply(self) -> Reply | None:
        return self.relay.reply if self.relay else None

    @property
    def is_signed(self) -> bool:
        """True if this reply, or a hidden turn before it, holds something that only its upstream can read."""
        return bool(self.relay and self.relay.is_signed) or bool(self.earlier and self.earlier.is_signed)

    @property
    def binds(self) -> bool:
        """True if only this upstream can continue from the reply."""
        return self.is_signed or bool(self.reply and self.reply.saved_states())

    def refuse(self, refusal: Refused | None) -> None:
        record_refusal(self._flow.session, self.record, refusal)

    async def run(self) -> Verdicts:
        """Reserve spend, relay the model's reply, have its calls decided, and wait for any that are held."""
        enforcer, session = self._services.enforcer, self._flow.session
        if self._is_resumed:
            await self._answer_with(self._filters.approvals.resumed)
        else:
            self.refuse(await enforcer.reserve(session, self._flow.reservation, self._estimate))
            await enforcer.store.keep_in_step()
            await self._ask()
        choices = self._take_calls()
        for call in self.searches:
            self.searches[call] = await self._filters.tools.search(call)
        self.verdicts = await enforcer.decide(self._flow.session, choices, self._spend())
        self.waited = self.verdicts.waited + (self.record.upstream_ms or 0) / 1000
        if self.verdicts.is_held:
            began = time.monotonic()
            self.verdicts = await enforcer.wait(self.verdicts)
            self.waited += time.monotonic() - began
        return self.verdicts

    async def abandon(self, error: BaseException) -> None:
        """However an attempt fails, it is charged and recorded."""
        if self.verdicts is None:
            self.record.status, self.record.error = status_of(self.failure or error)
            choices = self._take_calls()
            await self._services.enforcer.abandon(self._flow.session, choices, self._spend(), error)

    async def _ask(self) -> None:
        flow, client = self._flow, self._client
        identity, shadow = flow.session.identity, flow.session.policy.shadow
        may_retry = not (identity.is_retry or client.started or shadow)
        failover = self._failover
        may_retry = may_retry and (failover is None or failover.may_retry)
        outgoing = UpstreamRequest.for_client(client, self.target, flow.route.path, identity.key, may_retry)
        options = ReplyOptions(
            self.earlier.reply if self.earlier else None,
            self.target.upstream.recover_text_calls,
            self._filters.masking.text_filter,
        )
        self.relay = Relay(
            self._services.upstreams,
            client,
            flow.request,
            outgoing,
            options,
            shadow,
            self._heartbeat,
            may_fail_over=failover is not None and failover.has_next,
            notes_signatures=failover is not None,
        )
        await self.relay.run()
        if failover:
            failover.answered()

    async def _answer_with(self, calls: Sequence[Call]) -> None:
        """Play the model's part, with calls that people approved earlier."""
        request, target = self._flow.request, self.target
        unsent = UpstreamRequest(target, "POST", target.base, [], may_retry=False)
        self.relay = Relay(
            self._services.upstreams, self._client, request, unsent, ReplyOptions(), False, self._heartbeat
        )
        await self.relay.play(request.own_reply(calls))

    def _take_calls(self) -> list[list[Call]]:
        """The calls of each choice that are meant for the client. Searches are set aside, for us to answer."""
        if self.reply is None:
            return []
        session, choices = self._flow.session, self.reply.calls()
        if hosted := self.reply.hosted_calls():  # the model has read their results
            taint = taint_after(session.policy, session.caller, session.taint, [call.name for call in hosted])
            self._flow.session = replace(session, taint=taint)
        self.calls = [call for calls in choices for call in calls]
        self.searches = dict.fromkeys(filter(self._filters.tools.is_search, self.calls), "")
        for call in self.calls:
            call.from_approval = self._is_resumed
        if not self.searches:
            return choices
        return [[call for call in calls if call not in self.searches] for calls in choices]

    def _spend(self) -> Spend:
        self.record.duration_ms = _milliseconds(time.monotonic() - self._began)
        if self.relay and self.relay.ended_at is not None:
            self._measure(self.relay, self.relay.ended_at - self.relay.sent_at)
        follows_refusal = (
            bool(self.earlier and self.earlier.verdicts and any(self.earlier.verdicts.by_choice))
            and not self.record.failed_over_to
        )  # the next upstream's attempt tells how the re-ask went
        return Spend(self.record, self._flow.reservation, self._already_run(), follows_refusal)

    def _final_tariff(self) -> Tariff | None:
        """The prices at which this attempt is charged: those of the upstream and the model that answered."""
        prices, answered = self._flow.session.policy.prices, self.reply.response_model if self.reply else None
        return prices.tariff(self._flow.request.model, self.target.upstream.url, answered)

    def _measure(self, relay: Relay, seconds: float) -> None:
        record, tariff = self.record, self._final_tariff()
        record.upstream_ms = _milliseconds(seconds)
        record.first_chunk_ms = (
            _milliseconds(relay.first_byte_at - relay.sent_at) if relay.first_byte_at else None
        )
        record.upstream_retries = relay.outgoing.retries
        if relay.outgoing.in_flight:
            record.usage = self._usage(relay.reply, abandoned_after=0 if relay.complete else seconds)
        if tariff:
            usage = record.usage or Usage()
            record.cost_micro_usd = cost_of(tariff, usage)
            if usage.input and record.saved_tokens:  # at this request's mix of fresh and cached tokens
                input_cost = cost_of(tariff, replace(usage, output=0, fees_micro_usd=0))
                record.saved_micro_usd = input_cost * record.saved_tokens // usage.input
        if reply := relay.reply:
            policy = self._flow.session.policy
            name = policy.stored_name
            record.response_id = reply.response_id and policy.stored_id(reply.response_id)
            record.response_model = reply.response_model and name(reply.response_model)
            record.finish_reasons = tuple(name(reason) for _, reason in sorted(reply.finish_reasons.items()))

    def _usage(self, reply: Reply | None, abandoned_after: float) -> Usage:
        """The upstream's count, or an estimate. `abandoned_after` is 0 for a reply that was read to its end."""
        if reply and reply.usage and reply.usage.input and not abandoned_after:
            return reply.usage
        known = reply.usage if reply and reply.usage else Usage()
        seen = -(-reply.output_bytes // BYTES_PER_TOKEN) if reply else 0
        unseen = min(int(abandoned_after * _UNSEEN_TOKENS_PER_SECOND), self._estimate.output)
        output = max(known.output, seen, unseen)
        return replace(known, input=known.input or self._estimate.input, output=output, estimated=True)

    def _already_run(self) -> list[Decision]:
        """The calls that never reach the client: the provider ran them, or we answered them."""
        session, model, url = self._flow.session, self._flow.request.model, self.target.upstream.url
        hosted = self.reply.hosted_calls() if self.reply else ()
        ran = [hosted_decision(session, call, listed_cost(call.name, model, url)) for call in hosted]
        for call, answer in self.searches.items():
            tool, notes = Tool(call.name), (f"toolrein answered: {clip(answer, 300)}",)
            rules = session.policy.tool_rules(session.caller, tool)
            ran.append(Decision(call, call, tool, rules, arguments_of(call), notes=notes, run_by="toolrein"))
        return ran


def plain_record(session: Session, dialect: str, model: str, target: Target | None) -> RequestRecord:
    """The record of a request that offers no tools. `target` is None if it is refused before one is chosen."""
    return RequestRecord(
        **common_fields(session),
        time=time.time(),
        parent_span_id=session.identity.parent_span_id,
        dialect=dialect,
        provider=target.name if target else "",
        server=target.server if target else "",
        model=session.policy.stored_name(model),
        stream=False,
        tools_offered=(),
        tools_hidden=(),
    )


def record_refusal(session: Session, record: RequestRecord, refusal: Refused | None) -> None:
    """Record a refusal of the request, and raise it unless it is a shadow one."""
    if refusal:
        message = session.policy.redactor.text(refusal.message)
        record.refusal = Refusal(refusal.code, message, refusal.rule, refusal.shadow)
        if not refusal.shadow:
            raise refusal


def status_of(error: BaseException) -> tuple[int, str]:
    """The status and the code with which a failed request is recorded."""
    if isinstance(error, ProxyError):
        return error.status, error.code
    if isinstance(error, UpstreamError):
        return error.status, str(error.status)
    if isinstance(error, Exception) and not isinstance(error, ClientLeft):
        return ProxyError.status, ProxyError.code
    return _CLIENT_LEFT, "client_left"


def _milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 2)
