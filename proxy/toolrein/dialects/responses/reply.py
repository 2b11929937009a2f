"""What streamed and whole replies have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.conversation import Call, Usage
from toolrein.core.errors import UpstreamFailed
from toolrein.dialects.base import MAX_CALLS, Ending, Reply, ReplyOptions, note_text
from toolrein.dialects.fields import (
    may_mention,
    new_call_id,
    object_of,
    objects_of,
    replayable_arguments,
    replayable_ids,
    replayable_name,
    summed,
    text_of,
    tokens_of,
)
from toolrein.dialects.responses.calls import Slot, call_item, call_name, hosted_call, is_for_client
from toolrein.dialects.responses.chain import Chain
from toolrein.dialects.responses.invented import invent, mended, note_item, without_id
from toolrein.dialects.responses.items import (
    CUSTOM,
    FUNCTION,
    Item,
    message_text,
    outputs_for,
    payload_of,
    type_of,
)
from toolrein.dialects.responses.toolbox import Toolbox

_NOT_RUN = "[toolrein] This call was not released, and did not run."


@dataclass(frozen=True, slots=True)
class Expectation:
    """What a reply needs to know of its request."""

    toolbox: Toolbox
    chain: Chain
    structured: bool
    options: ReplyOptions
    our_tool: str | None = None


def may_hide_call(data: bytes) -> bool:
    return may_mention(data, b'_call"') or b"_call_" in data or b"call_id" in data


class ResponsesReply(Reply):
    def __init__(self, expectation: Expectation) -> None:
        super().__init__()
        self._expectation = expectation
        self._toolbox, self._chain = expectation.toolbox, expectation.chain
        earlier = expectation.options.earlier
        self._earlier: ResponsesReply | None = earlier if isinstance(earlier, ResponsesReply) else None
        self._total_usage: Any = self._earlier._total_usage if self._earlier else None
        self._slots: list[Slot] = []
        self._response: Item = {}  # in its last state
        self._ended = False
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
        slot = Slot(item, is_for_client(item, self._toolbox), done)
        if slot.is_call:
            slot.arguments = payload_of(item, raw)
        return slot

    def _add(self, slot: Slot) -> Slot:
        if slot.is_call and sum(each.is_call for each in self._slots) == MAX_CALLS:
            raise UpstreamFailed(f"The upstream's reply has over {MAX_CALLS} calls.")
        self._slots.append(slot)
        return slot

    def _read_output(self, response: Item, raw: bytes | Raw) -> list[Slot]:
        items = objects_of(response.get("output"), "output")
        raws = jsonio.elements(jsonio.members(raw)["output"]) if items else []
        return [self._slot_for(item, each, done=True) for item, each in zip(items, raws, strict=True)]

    def _drop_our_tool(self, response: Item) -> bool:
        """A response echoes the request's tools. True if ours was among them."""
        name, tools = self._expectation.our_tool, response.get("tools")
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
        self.finish_reasons[0] = (
            text_of(object_of(response.get("incomplete_details")).get("reason")) or status
        )
        self._total_usage = summed(self._total_usage, response.get("usage"))
        usage = object_of(response.get("usage"))
        details = object_of(usage.get("input_tokens_details"))
        found = Usage(
            input=tokens_of(usage.get("input_tokens")),
            output=tokens_of(usage.get("output_tokens")),
            cache_read=tokens_of(details.get("cached_tokens")),
            cache_write=tokens_of(details.get("cache_write_tokens")),
            reasoning=tokens_of(object_of(usage.get("output_tokens_details")).get("reasoning_tokens")),
        )
        # Servers that do not count send zeros, and no request is free.
        if found.input or found.output:
            self.usage = found

    def calls(self) -> list[list[Call]]:
        if self._calls is None:
            self._calls = []
            for slot in self._slots:
                if slot.is_call:
                    self._calls.append(self._call_in(slot, {call.id for call in self._calls}))
        return [self._calls]

    def _call_in(self, slot: Slot, taken: set[str]) -> Call:
        item = slot.item
        # Some servers close cut-off JSON themselves, so the last call is not believed even if it parses.
        stopped_here = self.finish_reasons.get(0) != "completed" and slot is self._slots[-1]
        cut_off = stopped_here or not (self._ended and slot.done) or item.get("status") == "incomplete"
        arguments, free_text = slot.arguments or "".join(slot.deltas), type_of(item) == CUSTOM
        if not (free_text or cut_off or arguments.strip()):
            arguments = "{}"
        call_id = text_of(item.get("call_id"))
        is_usable = bool(call_id) and call_id not in taken
        is_fixed = is_usable and self._chain.is_stored and not self._is_own
        name = call_name(item, self._toolbox)
        return Call(
            call_id if is_usable else new_call_id(), name, arguments, free_text, cut_off, is_fixed, slot
        )

    def hosted_calls(self) -> list[Call]:
        found = (hosted_call(slot.item, self._toolbox) for slot in self._slots if not slot.is_call)
        return [call for call in found if call]

    def _closing_items(self, ending: Ending, before: list[Item], in_place: bool) -> list[Item]:
        """The released calls and the note, to follow `before`. `in_place`: no other item came after a call."""
        self._ending = ending
        calls = [call_item(call, self._toolbox) for call in ending.released]
        reasoned = any(type_of(slot.item) == "reasoning" for slot in self._slots)
        # The provider wants a reasoning item replayed with the very item that followed it, or neither.
        keeps_pair = in_place and bool(calls) and ending.released[0].native is self.calls()[0][0].native
        if self._is_own or (reasoned and not keeps_pair):
            calls = [invent(item) for item in calls]
        structured = self._expectation.structured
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
            # The note has ended the turn, and helpers raise on an incomplete one.
            response |= {"status": "completed", "incomplete_details": None}
        return response

    def transcript(self, answers: Sequence[tuple[Call, str]]) -> list[Any]:
        is_held = self._chain.in_conversation and not self._is_own
        ids = [call.id for call, _ in answers]
        said = {slot: slot.item for slot in self._slots if not slot.is_call}
        outputs = []
        for (call, text), call_id in zip(answers, ids if is_held else replayable_ids(ids), strict=True):
            item = said[call.native] = _presentable(call) | {"call_id": call_id}
            outputs.append((type_of(item), call_id, text))
        items = [said[slot] for slot in self._slots if slot in said]
        if not self._chain.is_stored and any(map(_is_bare_reasoning, items)):
            items = [without_id(item) for item in items if not _is_bare_reasoning(item)]
        if is_held:
            self._chain.provider_has(len(items))
        return [*items, *outputs_for(outputs)]

    def saved_states(self) -> dict[str, Any]:
        chain = self._chain
        if not self._ended and (self._earlier or chain.in_conversation):
            return self._earlier.saved_states() if self._earlier else {}
        key = chain.key if chain.in_conversation else self._client_id
        if not (chain.is_stored and key and self.response_id):
            return {}
        if self._is_own:
            owed = [item for _, item in mended(self._delivered) if item]
        else:
            released = {call.native for call in self._ending.released}
            withheld = [call for call in self.calls()[0] if call.native not in released]
            notes = (
                self._ending.notes if len(self._ending.notes) == len(withheld) else [_NOT_RUN] * len(withheld)
            )
            pairs = zip(withheld, notes, strict=True)
            owed = outputs_for([(type_of(c.native.item), c.id, note) for c, note in pairs if c.id_is_fixed])
        tokens = self.usage.input + self.usage.output if self.usage else 0
        legacy = chain.legacy(self.response_id, owed, self._toolbox.bequest(), tokens)
        return {key: jsonio.loads(jsonio.dumps(legacy))}


def _presentable(call: Call) -> Item:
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
    """Nothing but an id, which a provider that stored nothing cannot look up."""
    return type_of(item) == "reasoning" and not (item.get("encrypted_content") or item.get("content"))
