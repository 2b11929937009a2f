"""What all Responses replies share, and the reply that comes as one JSON body."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.conversation import Call, new_call_id
from toolrein.core.errors import UpstreamFailed
from toolrein.dialects.base import BufferedReply, Ending, Reply, ReplyOptions, check_call_count, note_text
from toolrein.dialects.context_keys import compaction_keys
from toolrein.dialects.fields import (
    may_mention,
    object_of,
    objects_of,
    replayable_arguments,
    replayable_ids,
    replayable_name,
    reply_object,
    summed,
    text_of,
)
from toolrein.dialects.responses.calls import Slot, call_item, call_name, hosted_call, is_for_client
from toolrein.dialects.responses.chain import ResponseChain
from toolrein.dialects.responses.items import (
    CUSTOM,
    FUNCTION,
    Item,
    message_text,
    outputs_for,
    payload_of,
    type_of,
)
from toolrein.dialects.responses.synthetic import note_item, replay_edits, with_synthetic_id, without_id
from toolrein.dialects.responses.text import TextRewriter
from toolrein.dialects.responses.tools import ResponsesCatalog
from toolrein.dialects.usage import responses_usage

_NOT_RUN = "[toolrein] This call was not released, and did not run."


@dataclass(frozen=True, slots=True)
class ResponsesContext:
    """What a reply needs to know of its request."""

    catalog: ResponsesCatalog
    chain: ResponseChain
    structured: bool  # the client parses the text as JSON
    options: ReplyOptions
    our_tool: str | None = None  # the `extra` of `Request.hide`


def may_hide_call(data: bytes) -> bool:
    return may_mention(data, b'_call"') or b"_call_" in data or b"call_id" in data


class ResponsesReply(Reply):
    def __init__(self, context: ResponsesContext) -> None:
        super().__init__(context.options)
        self._context = context
        self._catalog, self._chain = context.catalog, context.chain
        earlier = context.options.earlier
        self._earlier: ResponsesReply | None = earlier if isinstance(earlier, ResponsesReply) else None
        self._slots: list[Slot] = []
        self._call_count = 0
        self._response: Item = {}  # in its last state
        self._calls: list[Call] | None = None
        self._ending = Ending([], [])
        self._delivered: list[Item] = []

    @property
    def _client_id(self) -> str | None:
        return self._earlier._client_id if self._earlier else self.response_id

    @property
    def _is_own(self) -> bool:
        return self.response_id is not None and self.response_id == self._chain.own_id

    @property
    def delivered_text(self) -> str:
        return "".join(map(message_text, self._delivered))

    def _slot_for(self, item: Item, raw: Raw | None, done: bool) -> Slot:
        slot = Slot(item, is_for_client(item, self._catalog), done)
        if slot.is_call:
            slot.arguments = payload_of(item, raw)
        return slot

    def _add(self, slot: Slot) -> Slot:
        self._call_count += slot.is_call
        check_call_count(self._call_count)
        slot.position = len(self._slots)
        self._slots.append(slot)
        return slot

    def _read_output(self, response: Item, raw: bytes | Raw) -> list[Slot]:
        items = objects_of(response.get("output"), "output")
        raws = jsonio.elements(jsonio.members(raw)["output"]) if items else []
        return [self._slot_for(item, each, done=True) for item, each in zip(items, raws, strict=True)]

    def _drop_our_tool(self, response: Item) -> bool:
        """Remove our search tool from the `tools` that a response echoes. True if it was there."""
        name, tools = self._context.our_tool, response.get("tools")
        if name is None or not isinstance(tools, list):
            return False
        response["tools"] = [tool for tool in tools if object_of(tool).get("name") != name]
        return len(response["tools"]) < len(tools)

    def _read_envelope(self, response: Item) -> None:
        self._response = response
        self.response_id = text_of(response.get("id")) or self.response_id
        self.response_model = text_of(response.get("model")) or self.response_model

    def _read_end(self, response: Item, status: str) -> None:
        self._read_envelope(response)
        self._ended = status in ("completed", "incomplete")
        reason = text_of(object_of(response.get("incomplete_details")).get("reason"))
        self.finish_reasons[0] = reason or status
        self._total_usage = summed(self._total_usage, response.get("usage"))
        self.usage = responses_usage(response) or self.usage

    def calls(self) -> list[list[Call]]:
        if self._calls is None:
            taken: set[str] = set()
            self._calls = [self._call_in(slot, taken) for slot in self._slots if slot.is_call]
        return [self._calls]

    def _call_in(self, slot: Slot, taken: set[str]) -> Call:
        item = slot.item
        # Some servers close cut-off JSON themselves, so the last call counts as cut even if it parses.
        stopped_here = self.finish_reasons.get(0) != "completed" and slot is self._slots[-1]
        cut_off = stopped_here or not (self._ended and slot.done) or item.get("status") == "incomplete"
        arguments, free_text = slot.arguments or "".join(slot.deltas), type_of(item) == CUSTOM
        if not (free_text or cut_off or arguments.strip()):
            arguments = "{}"
        call_id = text_of(item.get("call_id"))
        is_usable = bool(call_id) and call_id not in taken
        taken.add(call_id)
        is_fixed = is_usable and self._chain.is_stored and not self._is_own
        name = call_name(item, self._catalog)
        call_id = call_id if is_usable else new_call_id()
        return Call(call_id, name, arguments, free_text, cut_off, is_fixed, slot, id_is_lost=not is_usable)

    def hosted_calls(self) -> list[Call]:
        found = (hosted_call(slot.item, self._catalog) for slot in self._slots if not slot.is_call)
        return [call for call in found if call]

    def _closing_items(self, ending: Ending, before: list[Item], in_place: bool) -> list[Item]:
        """The released calls and the note, to follow `before`. `in_place` is true if the calls have not moved."""
        self._ending = ending
        calls = [call_item(call, self._catalog) for call in ending.released]
        reasoned = any(type_of(slot.item) == "reasoning" for slot in self._slots)
        # The provider wants a reasoning item replayed with the very item that followed it, or neither.
        keeps_pair = in_place and bool(calls) and ending.released[0].native is self.calls()[0][0].native
        if self._is_own or (reasoned and not keeps_pair):
            calls = [with_synthetic_id(item) for item in calls]
        structured = self._context.structured
        if not ending.notes or (structured and calls):
            return calls
        after_text = any(map(message_text, before)) and not structured
        note = note_item(note_text(ending.notes, after_text), as_refusal=structured)
        return [*calls, note] if reasoned and keeps_pair else [note, *calls]

    def _final_response(self) -> Item:
        response = {**self._response, "output": self._delivered}
        if self._earlier:
            response |= {"id": self._client_id, "usage": self._total_usage}
        if self._ending.notes and response.get("status") == "incomplete":
            # The note ends the turn, and the SDK's helpers raise on an incomplete response.
            response |= {"status": "completed", "incomplete_details": None}
        return response

    def transcript(self, answers: Sequence[tuple[Call, str]]) -> list[Any]:
        provider_keeps_it = self._chain.in_conversation and not self._is_own
        ids = [call.id for call, _ in answers]
        by_slot = {slot: slot.item for slot in self._slots if not slot.is_call}
        outputs = []
        replayed_ids = ids if provider_keeps_it else replayable_ids(ids)
        for (call, text), call_id in zip(answers, replayed_ids, strict=True):
            item = by_slot[call.native] = _replayable_call(call) | {"call_id": call_id}
            outputs.append((type_of(item), call_id, text))
        items = [by_slot[slot] for slot in self._slots if slot in by_slot]
        if not self._chain.is_stored and any(map(_is_bare_reasoning, items)):
            items = [without_id(item) for item in items if not _is_bare_reasoning(item)]
        if provider_keeps_it:
            self._chain.provider_has(len(items))
        return [*items, *outputs_for(outputs)]

    def context_keys(self) -> Sequence[str]:
        return compaction_keys([slot.item for slot in self._slots] + self._delivered)

    def saved_states(self) -> dict[str, Any]:
        chain = self._chain
        if not self._ended and (self._earlier or chain.in_conversation):
            return self._earlier.saved_states() if self._earlier else {}
        key = chain.key if chain.in_conversation else self._client_id
        if not (chain.is_stored and key and self.response_id):
            return {}
        if self._is_own:
            pending = [item for _, item in replay_edits(self._delivered) if item]
        else:
            released = {call.native for call in self._ending.released}
            withheld = [call for call in self.calls()[0] if call.native not in released]
            has_notes = len(self._ending.notes) == len(withheld)
            pairs = zip(withheld, self._ending.notes if has_notes else repeat(_NOT_RUN), strict=False)
            answers = [(type_of(call.native.item), call.id, note) for call, note in pairs if call.id_is_fixed]
            pending = outputs_for(answers)
        tokens = self.usage.input + self.usage.output if self.usage else 0
        state = chain.saved_state(self.response_id, pending, self._catalog.stored_declarations(), tokens)
        return {key: jsonio.loads(jsonio.dumps(state))}


def _replayable_call(call: Call) -> Item:
    item: Item = dict(call.native.item)
    if "status" in item:
        item["status"] = "completed"
    if type_of(item) in (FUNCTION, CUSTOM):
        item["name"] = replayable_name(text_of(item.get("name")))
        if call.free_text:
            item["input"] = call.arguments
        else:
            item["arguments"] = call.arguments if replayable_arguments(call.arguments) else "{}"
    return item


def _is_bare_reasoning(item: Item) -> bool:
    """True for a reasoning item with only an id, which the provider cannot look up if `store` is off."""
    return type_of(item) == "reasoning" and not (item.get("encrypted_content") or item.get("content"))


def read_response(data: bytes) -> Item:
    response = reply_object(data)
    if "output" not in response and not response.get("error"):
        raise UpstreamFailed("The upstream's reply is not a response: it has no `output`.")
    return response


class ResponsesWhole(BufferedReply, ResponsesReply):
    def close(self) -> bytes:
        data = self._json
        response = read_response(data)
        if may_hide_call(data):
            # Stream events carry calls under these keys, and a whole reply has no use for them.
            response.pop("item", None)
            response.pop("response", None)
        for slot in self._read_output(response, data):
            self._add(slot)
        self.output_bytes = len(jsonio.dumps(response.get("output")))
        self._read_end(response, text_of(response.get("status")) or "completed")
        return b""

    def finish(self, endings: Sequence[Ending]) -> bytes:
        (ending,) = endings
        rewriter = TextRewriter(self._context.options.text_filter, after_text=False)
        passed = [rewriter.finished(slot, slot.item) for slot in self._slots if not slot.is_call]
        first = next((at for at, slot in enumerate(self._slots) if slot.is_call), len(passed))
        if ending.notes:
            self._delivered = [*passed, *self._closing_items(ending, passed, in_place=first == len(passed))]
        else:
            calls, others = iter(self._closing_items(ending, passed, in_place=True)), iter(passed)
            places = (next(calls if slot.is_call else others, None) for slot in self._slots)
            self._delivered = [item for item in places if item is not None]
        data = bytes(self._data)
        if self._drop_our_tool(self._response) or self._earlier or rewriter.is_active or self.calls()[0]:
            return jsonio.dumps(self._final_response())
        return jsonio.dumps(self._response) if may_hide_call(data) else data
