"""The pipeline: one governed request, from the pruning of its tools to the last byte of its reply."""

import asyncio
import time
from contextlib import suppress

from toolrein.core.conversation import ModelTurn
from toolrein.core.errors import ProxyError, Refused, StoreDown, UpstreamFailed
from toolrein.core.log import log_bug
from toolrein.dialects.base import Ending
from toolrein.gateway import late
from toolrein.gateway.context import Context
from toolrein.gateway.holding import hold
from toolrein.gateway.measuring import note_failure
from toolrein.gateway.memory import remember
from toolrein.gateway.turn import Turn
from toolrein.policy.advice import advice_for
from toolrein.policy.notes import refusal_note, waiting_note
from toolrein.policy.selection import forced_choice_refusal
from toolrein.policy.violations import Violation
from toolrein.transport.downstream import ClientLeft
from toolrein.transport.upstream import UpstreamError

_MOST_SEARCH_TURNS = 4
_SEARCH_NOTE = "[toolrein] The model was still looking for a tool. Send a message to go on."


class Exchange:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._news = late.news_for(
            context.policy,
            context.request,
            context.selection,
            context.session.approvals,
            context.request_digest,
        )
        if self._news.to_tell:
            context.request.append(context.request.notice(late.notice(self._news.to_tell)))
        self._turn = Turn(context)
        self._remembered = False
        self._reasks = self._search_turns = 0
        self._waited = 0.0  # on others: the upstream, a back-off, people

    async def run(self) -> None:
        try:
            async with self._context.client.present():
                await self._govern()
        except BaseException as error:
            await self._settle_after(error)
            if (turn := self._last_with_reply) and turn.reply and not self._remembered:
                await remember(self._context, turn.reply, None)  # the provider may have stored its calls
            if not await self._tell_in_stream(error):
                raise

    @property
    def _last_with_reply(self) -> Turn | None:
        return self._turn if self._turn.reply else self._turn.earlier

    async def _govern(self) -> None:
        context = self._context
        self._turn.refuse(context.session.refusal)
        self._turn.refuse(forced_choice_refusal(context.selection, context.request.forced))
        await self._take_turn()
        while self._may_ask_again() and await self._ask_again():
            pass
        await self._deliver()
        context.services.telemetry.observe_overhead(time.monotonic() - context.received_at - self._waited)

    async def _take_turn(self) -> None:
        turn = self._turn
        if self._news.to_resume and turn.earlier is None:
            await turn.answer_with([late.call_for(approval) for approval in self._news.to_resume])
        else:
            await turn.admit()
            await turn.ask()
        await turn.judge()
        await turn.answer_searches()
        delay = max((judgement.delay for judgement in turn.judgements if judgement.released), default=0)
        if delay:
            await asyncio.sleep(delay)
        await turn.settle()
        self._waited += delay + (turn.record.upstream_ms or 0) / 1000
        if (
            any(judgement.waits for judgement in turn.judgements)
            and self._context.policy.rules.approvals.hold
        ):
            began = time.monotonic()
            await hold(self._context, turn)
            self._waited += time.monotonic() - began

    def _may_ask_again(self) -> bool:
        turn, defaults = self._turn, self._context.policy.rules.defaults
        judgements = turn.judgements
        if judgements:
            has_room = defaults.on_deny == "reask" and self._reasks < defaults.max_reasks
        else:
            has_room = bool(turn.searches) and self._search_turns < _MOST_SEARCH_TURNS
        return (
            has_room
            and len(turn.by_choice) == self._context.request.choices == 1
            and all(judgement.refused for judgement in judgements)
            and not any(
                violation.final and not violation.shadow
                for each in judgements
                for violation in each.violations
            )
            and turn.reply is not None
            and turn.reply.can_continue
        )

    async def _ask_again(self) -> bool:
        """False if the model could not be asked, which leaves the refused turn as the last."""
        context, refused = self._context, self._turn
        assert refused.reply is not None
        said = refused.searches | {each.call: advice_for(refused.scene, each) for each in refused.judgements}
        answers = [(call, said[call]) for call in refused.calls]
        self._reasks += bool(refused.judgements)
        self._search_turns += not refused.judgements
        kept = len(context.request.appended)
        context.request.append(refused.reply.transcript(answers))
        self._turn = Turn(context, earlier=refused)
        try:
            await self._take_turn()
        except (Refused, UpstreamError, UpstreamFailed) as error:
            if self._turn.settled or (self._turn.relay and self._turn.relay.wrote):
                raise
            await self._settle_after(error)
            del context.request.appended[kept:]
            self._turn = refused
            return False
        return True

    async def _deliver(self) -> None:
        context, relay, reply = self._context, self._turn.relay, self._turn.reply
        assert relay is not None and reply is not None
        rest, delivered = b"", None
        if not context.policy.shadow:
            endings = self._endings()
            rest = reply.finish(endings)
            delivered = ModelTurn(reply.delivered_text, endings[0].released) if len(endings) == 1 else None
        await remember(context, reply, delivered, self._news.to_tell)
        self._remembered = True
        await relay.end(rest)

    def _endings(self) -> list[Ending]:
        policy = self._context.policy
        endings = []
        first_refusal: Violation | None = None
        for judgements in self._turn.by_choice:
            ending = Ending([], [])
            for judgement in judgements:
                violation = judgement.violation
                if violation is None or judgement.released:
                    ending.released.append(judgement.call)
                elif judgement.waits and judgement.approval:
                    ending.notes.append(waiting_note(policy, judgement.call.name, judgement.approval.id))
                else:
                    first_refusal = first_refusal or violation
                    ending.notes.append(refusal_note(policy, judgement.call.name, violation))
            if self._turn.searches and not judgements:
                ending.notes.append(_SEARCH_NOTE)
            endings.append(ending)
        if (
            first_refusal
            and policy.rules.defaults.on_deny == "error"
            and all(each.refused for each in self._turn.judgements)
        ):
            raise Refused(
                " ".join(note for each in endings for note in each.notes), code=first_refusal.reason
            )
        return endings

    async def _settle_after(self, error: BaseException) -> None:
        """However a turn fails, it is charged and recorded, with the calls that the model had begun."""
        turn = self._turn
        if turn.settled:
            return
        note_failure(turn.record, error)
        if turn.reply and not turn.by_choice:
            await turn.judge()
        for judgement in turn.judgements:
            judgement.give_up(self._context.policy.shadow)
        with suppress(StoreDown):
            await turn.settle()

    async def _tell_in_stream(self, error: BaseException) -> bool:
        """Once the status has gone out, an error can only be an event. False if it is the caller's to handle."""
        context = self._context
        turn = self._last_with_reply
        if isinstance(error, ClientLeft) or not isinstance(error, Exception):
            return False
        if not (turn and turn.relay and turn.reply) or not (context.client.started or turn.reply.error_event):
            return False
        if not isinstance(error, ProxyError):
            log_bug("relaying a reply", error)
            error = ProxyError("toolrein failed. Its log has the cause.")
        passed_already = context.policy.shadow and error.code not in ("upstream_dropped", "upstream_timeout")
        await turn.relay.end(b"" if passed_already else turn.reply.error(error))
        return True
