"""One request to the model: admitted, relayed, and then settled together with the verdicts on its calls."""

import time
from functools import partial

from toolrein.core.charges import Charge
from toolrein.core.concurrency import offload_if_large
from toolrein.core.conversation import Call, Tool
from toolrein.core.errors import Refused, StoreDown
from toolrein.core.records import VerdictRecord
from toolrein.core.text import clip
from toolrein.dialects.base import Reply, ReplyOptions
from toolrein.gateway import measuring
from toolrein.gateway.committed import Committed
from toolrein.gateway.context import Context
from toolrein.gateway.exposure import TAINT
from toolrein.gateway.hosted import account_for
from toolrein.gateway.relay import Relay
from toolrein.gateway.settlement import Settlement
from toolrein.gateway.spending import Bill
from toolrein.policy.judge import judge_all
from toolrein.policy.loops import arguments_of
from toolrein.policy.masking import TextUnmasker
from toolrein.policy.prices import listed_cost
from toolrein.policy.scene import Judgement
from toolrein.store import Transaction
from toolrein.transport.upstream import UpstreamRequest

_ARGUMENT_EFFORT = 8  # a byte of arguments takes this much longer than one of a request


class Turn:
    def __init__(self, context: Context, earlier: "Turn | None" = None) -> None:
        self.earlier = earlier
        self._context = context
        self._began = time.monotonic()
        self.record = context.recorder.request(
            context.route.dialect.name, context.request, context.target, context.selection, time.time()
        )
        self.record.attempt = earlier.record.attempt + 1 if earlier else 0
        tariff = context.policy.prices.tariff(context.request.model, context.target.upstream.url)
        measuring.note_edits(self.record, context)
        self._bill = Bill(self.record.span_id, context.policy, context.caller, context.request, tariff)
        self.relay: Relay | None = None
        self.scene = context.scene()
        self.by_choice: list[list[Judgement]] = []
        self.calls: list[Call] = []
        self.searches: dict[Call, str] = {}  # the calls to our own search tool, and our answers
        self.settled = False

    @property
    def judgements(self) -> list[Judgement]:
        return [judgement for judgements in self.by_choice for judgement in judgements]

    @property
    def reply(self) -> Reply | None:
        return self.relay.reply if self.relay else None

    def refuse(self, refusal: tuple[Refused, bool] | None) -> None:
        """Record a refusal of the request, and raise it unless it is a shadow one."""
        if refusal:
            refused, shadow = refusal
            self.record.refusal = self._context.recorder.refusal(refused, shadow)
            if not shadow:
                raise refused

    async def admit(self) -> None:
        if self._bill.is_limited:
            self.refuse(await self._context.transact(lambda tx: self._bill.admit(tx, time.time())))
            self._context.services.reservations.live.add(self._bill.id)

    async def ask(self) -> None:
        context = self._context
        client, target = context.client, context.target
        may_retry = not (context.identity.is_retry or client.started or context.policy.shadow)
        outgoing = UpstreamRequest.for_client(
            client, target, context.route.path, context.identity.key, may_retry
        )
        options = ReplyOptions(
            self.earlier.reply if self.earlier else None,
            target.upstream.recover_text_calls,
            partial(TextUnmasker, context.masker) if context.masker and context.masker.table else None,
        )
        self.relay = Relay(
            context.services.upstreams, client, context.request, outgoing, options, context.policy.shadow
        )
        await self.relay.run()

    async def answer_with(self, calls: list[Call]) -> None:
        """In place of the model."""
        context = self._context
        outgoing = UpstreamRequest(context.target, "POST", context.target.base, [], may_retry=False)
        self.relay = Relay(
            context.services.upstreams, context.client, context.request, outgoing, ReplyOptions(), False
        )
        await self.relay.play(context.request.own_reply(calls))

    @property
    def _judging_effort(self) -> int:
        """The bytes that judging the reply's calls, or redacting them, may have to read."""
        context = self._context
        history = context.size if context.policy.follows_sources else 0
        return history + (self.reply.output_bytes if self.reply else 0) * _ARGUMENT_EFFORT

    async def judge(self) -> None:
        await offload_if_large(self._judging_effort, self._judge)

    def _judge(self) -> None:
        context, exposure = self._context, self._context.session.exposure
        for call in self.reply.hosted_calls() if self.reply else ():
            if exposure.note_read(context.policy, context.caller, call.name):
                context.to_journal[TAINT] = exposure.taint
        self.scene = context.scene()
        search_name = context.shortlist.search_tool.name if context.shortlist else None
        by_choice = self.reply.calls() if self.reply else []
        self.calls = [call for calls in by_choice for call in calls]
        self.searches = {call: "" for call in self.calls if call.name == search_name}
        self.by_choice = [
            judge_all(self.scene, [call for call in calls if call not in self.searches])
            for calls in by_choice
        ]

    async def answer_searches(self) -> None:
        if self.searches and (shortlist := self._context.shortlist):
            self.searches = {call: await shortlist.answer(call) for call in self.searches}
            self._context.show_tools()

    async def settle(self) -> None:
        """One transaction charges the request, takes each call's claims and writes the records."""
        context = self._context
        self.record.duration_ms = measuring.milliseconds(time.monotonic() - self._began)
        if self.relay:
            measuring.note_reply(self.record, context, self.relay, self._bill)
        settlement = await offload_if_large(
            self._judging_effort, lambda: Settlement(context, self.scene, self.record, self.by_choice)
        )
        unseen = self._unseen_calls()

        def commit(tx: Transaction) -> Committed:
            now = time.time()
            committed = Committed([self.record], self._bill.settle(tx, now))
            for charges, record in unseen:
                committed.levels += tx.counters.add(charges, now)
                committed.records.append(record)
            settlement.commit(tx, now, committed, may_hold=context.policy.rules.approvals.hold > 0)
            if self.earlier and self.earlier.judgements:
                measuring.note_reask(self.record, self.judgements)
            tx.audit.append(committed.records)
            return committed

        try:
            committed = await context.services.store.run(commit)
        except StoreDown as error:
            context.services.telemetry.store_failed()
            self._settle_later()
            if not context.policy.shadow and not all(judgement.refused for judgement in self.judgements):
                measuring.note_failure(self.record, error)
                raise
            for judgement in self.judgements:
                judgement.settled = True
            committed = Committed([self.record])
        self.settled = True
        context.services.reservations.live.discard(self._bill.id)
        committed.announce(context.services, context.caller.agent)

    def _unseen_calls(self) -> list[tuple[list[Charge], VerdictRecord]]:
        """The calls that never reach the client: the provider ran them, or we answered them."""
        context = self._context
        model, url = context.request.model, context.target.upstream.url
        ran = [
            account_for(self.scene, call, listed_cost(call.name, model, url))
            for call in (self.reply.hosted_calls() if self.reply else ())
        ]
        for call, answer in self.searches.items():
            rules = context.policy.tool_rules(context.caller, Tool(call.name))
            ran.append(
                Judgement(
                    call,
                    rules,
                    arguments_of(call),
                    notes=[f"toolrein answered: {clip(answer, 300)}"],
                    run_by="toolrein",
                )
            )
        recorder = context.recorder
        return [
            (each.charges, recorder.with_verdict(recorder.verdict(self.record, each, self.scene), each))
            for each in ran
        ]

    def _settle_later(self) -> None:
        """The money is spent whether or not the store can be told now."""
        bill, record = self._bill, self.record

        def commit(tx: Transaction) -> None:
            bill.settle(tx, time.time())
            tx.audit.append([record])

        self.settled = True
        self._context.services.reservations.live.discard(bill.id)
        self._context.services.reservations.unsettled.append(commit)
