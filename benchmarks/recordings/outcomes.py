"""Replays one exchange with everything allowed and with every call refused, and says how each went."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from benchmarks.recordings.differences import differences, explanation, model_mistake
from benchmarks.recordings.exchanges import Answer, Exchange
from benchmarks.recordings.replay import Replayed, Replayer
from benchmarks.recordings.replies import SeenCall, calls_in, folded, value_of
from benchmarks.recordings.sdks import Sdks

# Each exchange has exactly one of the six from "unchanged" to "not served".
OUTCOMES = (
    "own path",
    "unchanged",
    "explained",
    "differs",
    "rightly refused",
    "wrongly refused",
    "not served",
    "with calls",
    "leaked",
    "SDK rejected",
)


@dataclass
class Checker:
    allowing: Replayer
    refusing: Replayer
    sdks: Sdks
    used_ids: set[str | None] = field(default_factory=set)

    async def check(self, exchange: Exchange) -> list[tuple[str, str]]:
        """Pairs of an outcome and its detail."""
        found, path = [("own path", "")], exchange.path
        allowed = await self.allowing.replay(exchange, path)
        if not allowed.forwarded:
            found, path = [], exchange.route
            allowed = await self.allowing.replay(exchange, path)
        if not allowed.forwarded:
            return [("not served", f"{allowed.answer.status} {allowed.answer.body!r:.200}")]
        calls = _final_calls(exchange, exchange.answer) if exchange.dialect else []
        self.used_ids |= {call.id for call in calls_in(exchange.request)}
        found += self._when_allowed(exchange, calls, allowed)
        self.used_ids |= {call.id for call in calls}
        if calls:
            found += self._when_refused(exchange, await self.refusing.replay(exchange, path))
        return found

    def _when_allowed(
        self, exchange: Exchange, calls: list[SeenCall], replayed: Replayed
    ) -> Iterator[tuple[str, str]]:
        recorded, answer = exchange.answer, replayed.answer
        if missing := len(calls) - len(_final_calls(exchange, answer)) if calls else 0:
            mistakes = [each for call in calls if (each := model_mistake(call, exchange.request))]
            if len(mistakes) >= missing > 0:
                yield "rightly refused", "; ".join(mistakes)
                return
        if (start := answer.body.find(b"[toolrein]")) >= 0:
            yield "wrongly refused", answer.body[start : start + 250].decode(errors="replace")
            return
        changes = [
            *differences("status", recorded.status, answer.status),
            *differences("request", exchange.request, replayed.forwarded[0]),
            *differences("attempts", 1, len(replayed.forwarded)),
        ]
        if value_of(recorded) != value_of(answer):
            changes += differences(
                "reply", folded(exchange.dialect, recorded), folded(exchange.dialect, answer)
            )
        reasons = [explanation(change, exchange.request, self.used_ids) for change in changes]
        if not changes:
            yield "unchanged", ""
        elif all(reasons):
            yield from (("explained", reason) for reason in set(filter(None, reasons)))
        else:
            yield from (
                ("differs", str(change)) for change, why in zip(changes, reasons, strict=True) if not why
            )

    def _when_refused(self, exchange: Exchange, replayed: Replayed) -> Iterator[tuple[str, str]]:
        assert exchange.dialect
        yield "with calls", ""
        if leaked := calls_in(value_of(replayed.answer)):
            yield "leaked", f"{leaked[0]!r:.200}"
        objection = self.sdks.objection(exchange.dialect, replayed.answer)
        # Where a note would be parsed as the structured answer, the refusal is meant to be an error.
        is_meant = replayed.answer.status == 403 and b"[toolrein]" in replayed.answer.body
        if objection and not is_meant and not self.sdks.objection(exchange.dialect, exchange.answer):
            yield "SDK rejected", objection


def _final_calls(exchange: Exchange, answer: Answer) -> list[SeenCall]:
    """Each once, though a Responses stream lists them again at its end."""
    reply = folded(exchange.dialect, answer)
    is_responses = exchange.dialect == "responses" and isinstance(reply, dict)
    return [call for call in calls_in(reply.get("output") or reply if is_responses else reply) if call.name]
