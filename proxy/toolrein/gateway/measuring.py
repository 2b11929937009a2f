"""Fills in the record of one model request."""

from collections.abc import Sequence

from toolrein.core.errors import ProxyError
from toolrein.core.records import HiddenTool, RequestRecord
from toolrein.gateway.context import Context
from toolrein.gateway.relay import Relay
from toolrein.gateway.spending import Bill
from toolrein.policy.scene import Judgement
from toolrein.transport.downstream import ClientLeft
from toolrein.transport.upstream import UpstreamError

_CLIENT_LEFT = 499


def note_edits(record: RequestRecord, context: Context) -> None:
    selection, shortlist = context.selection, context.shortlist
    irrelevant = shortlist.hidden if shortlist else set()
    if irrelevant:
        names = map(context.recorder.name, sorted(irrelevant))
        record.tools_hidden += tuple(HiddenTool(name, "relevance", None) for name in names)
    if shortlist or context.withheld is not selection.hidden:
        saved = sum(selection.offered[name].tokens for name in context.withheld | irrelevant)
        record.saved_tokens = max(saved - (shortlist.search_tool.tokens if shortlist else 0), 0)
    else:
        record.saved_tokens = selection.hidden_tokens
    record.masked = len(context.masker.table) if context.masker else 0


def note_failure(record: RequestRecord, error: BaseException) -> None:
    if isinstance(error, ProxyError):
        record.status, record.error = error.status, error.code
    elif isinstance(error, UpstreamError):
        record.status, record.error = error.status, str(error.status)
    elif isinstance(error, Exception) and not isinstance(error, ClientLeft):
        record.status, record.error = ProxyError.status, ProxyError.code
    else:
        record.status, record.error = _CLIENT_LEFT, "client_left"


def note_reply(record: RequestRecord, context: Context, relay: Relay, bill: Bill) -> None:
    if relay.ended_at is None:  # we answered in the model's place
        return
    waited = relay.ended_at - relay.sent_at
    record.upstream_ms = milliseconds(waited)
    record.first_chunk_ms = milliseconds(relay.first_byte_at - relay.sent_at) if relay.first_byte_at else None
    record.upstream_retries = relay.outgoing.retries
    if relay.outgoing.in_flight:
        bill.count(relay.reply, abandoned_after=0 if relay.complete else waited)
    record.usage, record.cost_micro_usd = bill.usage, bill.cost
    record.saved_micro_usd = bill.worth_of(record.saved_tokens)
    if reply := relay.reply:
        name = context.recorder.name
        record.response_id = reply.response_id and name(reply.response_id)
        record.response_model = reply.response_model and name(reply.response_model)
        record.finish_reasons = tuple(name(reason) for _, reason in sorted(reply.finish_reasons.items()))


def note_reask(record: RequestRecord, judgements: Sequence[Judgement]) -> None:
    if record.error:
        record.reask = "failed"
    elif not judgements:
        record.reask = "answered"
    else:
        record.reask = "refused" if all(judgement.refused for judgement in judgements) else "mended"


def milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 2)
