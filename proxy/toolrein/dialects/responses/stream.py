"""A streamed reply. Calls wait for the verdicts; other items pass at once, with new indices where needed."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from toolrein.core import jsonio
from toolrein.core.errors import ProxyError, UpstreamFailed
from toolrein.dialects.base import BufferedReply, Ending
from toolrein.dialects.fields import object_of, reply_object, size_of, text_of
from toolrein.dialects.responses.calls import Slot, is_for_client
from toolrein.dialects.responses.events import ADDED, DONE, PAYLOAD_EVENTS, ResponsesWriter, frame
from toolrein.dialects.responses.items import (
    CUSTOM,
    PAYLOAD_KEYS,
    Item,
    looks_like_call,
    message_text,
    parts_of,
    summarize,
    type_of,
)
from toolrein.dialects.responses.reply import ResponsesContext, ResponsesReply, may_hide_call, read_response
from toolrein.dialects.responses.text import TextRewriter
from toolrein.dialects.sse import Event, Framer

_OPENINGS = ("response.created", "response.queued", "response.in_progress")
_ENDS = ("response.completed", "response.incomplete", "response.done")
_OPENINGS_AND_ENDS = frozenset(_OPENINGS + _ENDS)
_FAILURES = ("response.failed", "response.cancelled", "error")
_CALL_EVENTS = tuple(PAYLOAD_EVENTS.values())
_CALL_KEYS = ("item", "part", "output", "delta", *PAYLOAD_KEYS)


def _ids(item: Item) -> set[str]:
    return {text_of(item.get(key)) for key in ("id", "item_id", "call_id")} - {""}


def _top(stack: list[Slot], is_spent: Callable[[Slot], bool]) -> Slot | None:
    """The last slot that is not spent. Spent ones are dropped, so none is looked at twice."""
    while stack and is_spent(stack[-1]):
        stack.pop()
    return stack[-1] if stack else None


class SlotFinder:
    """Finds the item that an event is about. Servers differ in the ids and indices that they give."""

    def __init__(self) -> None:
        self._by_index: dict[int, Slot] = {}
        self._by_id: defaultdict[str | None, list[Slot]] = defaultdict(list)  # "": no id; None: all slots

    def add(self, slot: Slot, index: object) -> None:
        if type(index) is int:
            self._by_index[index] = slot
        for key in (*(_ids(slot.item) or [""]), None):
            self._by_id[key].append(slot)

    def find(self, event: Item) -> Slot | None:
        """Match by index, else by id. An event with neither belongs to the latest unfinished item."""
        ids = _ids(object_of(event.get("item")) or event)
        index = event.get("output_index")
        slot = self._by_index.get(index) if type(index) is int else None
        if slot and (not ids or ids & _ids(slot.item)):
            return slot
        named = max(filter(None, map(self._unfinished, ids)), key=lambda each: each.position, default=None)
        if named or type(index) is int:
            return named or (slot if slot and not slot.done else None)
        return self._unfinished("" if ids else None)

    def _unfinished(self, key: str | None) -> Slot | None:
        return _top(self._by_id.get(key, []), lambda slot: slot.done)


def paired(listed: list[Slot], slots: list[Slot]) -> dict[Slot, Slot]:
    """The streamed slot for each item of the last event: by id, else the next one of the same type."""
    stacks: defaultdict[tuple[str, str], list[Slot]] = defaultdict(list)  # by type and id; "": any id
    for slot in reversed(slots):
        for key in (*_ids(slot.item), ""):
            stacks[type_of(slot.item), key].append(slot)
    found: dict[Slot, Slot] = {}
    taken: set[Slot] = set()
    for by_id in (True, False):
        for read in (each for each in listed if each not in found):
            keys = _ids(read.item) if by_id else [""]
            tops = (_top(stacks[type_of(read.item), key], taken.__contains__) for key in keys)
            if match := min(filter(None, tops), key=lambda each: each.position, default=None):
                found[read] = match
                taken.add(match)
    return found


def _drop_call_keys(event: Item) -> bool:
    """Remove from an event about the whole response the keys that could hold part of a call. True if it had any."""
    return bool([event.pop(key) for key in _CALL_KEYS if event.get(key)])


class ResponsesStream(ResponsesReply):
    streamed = True

    def __init__(self, context: ResponsesContext) -> None:
        super().__init__(context)
        self._framer = Framer()
        earlier = self._earlier
        self._writer: ResponsesWriter = (
            earlier._writer if isinstance(earlier, ResponsesStream) else ResponsesWriter()
        )
        self.shown = [summarize(item) for item in self._writer.items]
        self._rewriter = TextRewriter(context.options.text_filter, any(each["text"] for each in self.shown))
        self._finder = SlotFinder()
        self._end: tuple[Item, bytes | None] | None = None
        self._first_error: tuple[Item, bytes | None] | None = None  # an `error` before `response.failed`
        self._awaits_failed = False

    @property
    def over(self) -> bool:
        return super().over and not self._awaits_failed

    @property
    def _is_edited(self) -> bool:
        return bool(self._earlier) or self._rewriter.is_active or any(slot.is_call for slot in self._slots)

    def feed(self, data: bytes) -> bytes:
        return self._read_events(self._framer.feed(data))

    def close(self) -> bytes:
        rest = self._read_events(self._framer.flush())
        self._raise_stream_failure()
        if self._end is None:
            raise UpstreamFailed("The upstream's stream ended before its response was complete.")
        # A re-ask would append a second JSON answer to the one that the client has.
        self.can_continue = not (self._context.structured and any(map(message_text, self._writer.items)))
        return rest

    def keep_alive(self) -> bytes:
        return self._writer.keep_alive()

    def error(self, error: ProxyError) -> bytes:
        if self._end is None or self.error_event is None:
            return self._writer.fail(error)
        if self._writer.response is None:
            return self.error_event
        for ending in filter(None, (self._first_error, self._end)):
            self._writer.relay(*ending)
        return self._writer.drain()

    def _read_events(self, events: list[Event]) -> bytes:
        try:
            for event in events:
                if self._awaits_failed:
                    self._read_after_error(event)
                elif not self.over and not event.data.lstrip().startswith(b"[DONE]"):
                    self._read_event(event)
        except UpstreamFailed as failure:
            self._failure = failure
        return self._writer.drain()

    def _read_after_error(self, sent: Event) -> None:
        """OpenAI follows `error` with `response.failed`, which is the one that Codex reads."""
        self._awaits_failed = False
        with suppress(UpstreamFailed):
            if reply_object(sent.data).get("type") == "response.failed":
                self._first_error = self._end
                self._read_event(sent)

    def _read_event(self, sent: Event) -> None:
        event = reply_object(sent.data)
        kind = text_of(event.get("type")) or sent.name.decode(errors="replace")
        is_plain = event.get("type") == kind and sent.name in (b"", kind.encode(errors="replace"))
        as_sent = sent.encode() if is_plain and not may_hide_call(sent.data) else None
        if kind:
            event["type"] = kind
        if self._context.our_tool and self._drop_our_tool(object_of(event.get("response"))):
            as_sent = None
        if type(output := event.get("output")) is list and any(map(looks_like_call, map(object_of, output))):
            del event["output"]  # it holds calls, and no event should have this key
            as_sent = None
        has_failed = kind in _FAILURES or event.get("error")
        if not has_failed and kind in _OPENINGS_AND_ENDS and _drop_call_keys(event):
            as_sent = None
        if has_failed:
            self._read_failure(event, as_sent)
        elif kind in _OPENINGS:
            self._read_opening(event, as_sent)
        elif kind in _ENDS:
            self._read_last(event, sent.data, as_sent)
        elif kind in (ADDED, DONE):
            self._read_item(event, sent.data, as_sent)
        else:
            self._read_detail(event, as_sent)

    def _read_opening(self, event: Item, as_sent: bytes | None) -> None:
        response = object_of(event.get("response"))
        self._read_envelope(response)
        if self._earlier:
            return
        if response.get("output"):
            event, as_sent = {**event, "response": {**response, "output": []}}, None
        if event["type"] != "response.created":
            self._writer.open(response)
        self._writer.relay(event, as_sent)

    def _read_failure(self, event: Item, as_sent: bytes | None) -> None:
        response = object_of(event.get("response"))
        if response:
            self._read_end(response, "failed")
        # Any event that has an `error` ends the stream, even one that holds a piece of a call.
        carried = _drop_call_keys(event)
        if text_of(event.get("type")).startswith(_CALL_EVENTS):
            event["type"], as_sent = "error", None
        if carried or (response and (self._is_edited or as_sent is None)):
            as_sent = None
            event["response"] = {**response, "id": self._client_id, "output": self._writer.items}
        self._end, self.error_event = (event, as_sent), as_sent or frame(event)
        is_numbered = self._writer.response is not None and "sequence_number" in event
        self._awaits_failed = event.get("type") == "error" and is_numbered

    def _read_item(self, event: Item, data: bytes, as_sent: bytes | None) -> None:
        item, done = event.get("item"), event["type"] == DONE
        if item is None:
            return
        if type(item) is not dict:
            raise UpstreamFailed("The upstream's stream has an `item` that is not an object.")
        if event.pop("response", None):  # it may list calls
            as_sent = None
        read = self._slot_for(item, jsonio.members(data)["item"], done)
        slot = self._finder.find(event) if done else None
        if slot is None or slot.is_call != read.is_call:
            slot = self._add(read)
            self._finder.add(slot, event.get("output_index"))
        else:
            slot.item, slot.arguments, slot.done = item, read.arguments, True
        if slot.is_call:
            self.output_bytes += 0 if slot.deltas else len(slot.arguments)
        elif done:
            self._finish_item(slot, event, as_sent)
        else:
            if self._rewriter.is_active and message_text(item):
                event, as_sent = {**event, "item": {**item, "content": []}}, None
            slot.index = len(self._writer.items)
            self._writer.items.append(event["item"])
            self._relay(slot, event, as_sent)

    def _finish_item(self, slot: Slot, event: Item, as_sent: bytes | None) -> None:
        if slot.index is None:
            slot.index = len(self._writer.items)
            self._writer.open(self._response)
            self._writer.send_item(self._rewriter.finished(slot, slot.item))
            return
        if self._rewriter.is_active and type_of(slot.item) == "message":
            for index, part in enumerate(parts_of(slot.item)):
                if part.get("type") == "output_text":
                    self._end_text(slot, index, part)
            event, as_sent = {**event, "item": self._rewriter.finished(slot, slot.item)}, None
        self._writer.items[slot.index] = event["item"]
        self._relay(slot, event, as_sent)

    def _relay(self, slot: Slot, event: Item, as_sent: bytes | None) -> None:
        if event.get("output_index") != slot.index:
            event, as_sent = {**event, "output_index": slot.index}, None
        self._writer.relay(event, as_sent)

    def _read_detail(self, event: Item, as_sent: bytes | None) -> None:
        kind, delta = text_of(event.get("type")), text_of(event.get("delta"))
        slot = self._finder.find(event)
        self.output_bytes += size_of(delta)
        if slot and self._is_search_input(slot, event):
            self._relay(slot, event, as_sent)
            return
        if kind.startswith(_CALL_EVENTS) or (slot and slot.is_call):
            if slot and slot.is_call and kind.startswith(_CALL_EVENTS):
                slot.deltas.append(delta)
            return
        part = object_of(event.get("part"))
        if "response" in event or "item" in event or is_for_client(part, self._catalog):
            return
        if slot is None:
            if "_call" not in kind and "call_id" not in event and PAYLOAD_KEYS.isdisjoint(event):
                self._writer.relay(event, as_sent)
            return
        if "_call" in kind and type_of(slot.item) in ("message", "reasoning"):
            return
        if kind.startswith(("response.output_text.", "response.content_part.")):
            if type(event.get("content_index")) is not int:
                event, as_sent = {**event, "content_index": 0}, None
            if self._rewriter.is_active:
                event, as_sent = self._rewritten(slot, event), None
        self._relay(slot, event, as_sent)

    def _is_search_input(self, slot: Slot, event: Item) -> bool:
        """True for the input of a custom call that the provider ran, and that the client has been shown."""
        return (
            not slot.is_call
            and type_of(slot.item) == CUSTOM
            and text_of(event.get("type")).startswith(PAYLOAD_EVENTS[CUSTOM])
            and text_of(event.get("item_id")) in _ids(slot.item)
            and event.keys().isdisjoint(("item", "response", "part"))
        )

    def _rewritten(self, slot: Slot, event: Item) -> Item:
        kind, index, part = event["type"], event["content_index"], object_of(event.get("part"))
        if kind == "response.output_text.delta":
            delta = self._rewriter.feed(slot, index, text_of(event.get("delta")))
            return {**event, "delta": delta, "logprobs": []}
        if kind == "response.output_text.done":
            self._end_text(slot, index, event)
            return self._rewriter.rewritten(slot, index, event)
        if part.get("type") != "output_text":
            return event
        if kind == "response.content_part.added":
            self._rewriter.feed(slot, index, text_of(part.get("text")))
        else:
            self._end_text(slot, index, part)
        return {**event, "part": self._rewriter.rewritten(slot, index, part)}

    def _end_text(self, slot: Slot, index: int, holder: Item) -> None:
        if rest := self._rewriter.close(slot, index, text_of(holder.get("text"))):
            place = {"item_id": slot.item.get("id"), "output_index": slot.index, "content_index": index}
            self._writer.send({"type": "response.output_text.delta", **place, "delta": rest, "logprobs": []})

    def _read_last(self, event: Item, data: bytes, as_sent: bytes | None) -> None:
        response = event.get("response")
        if type(response) is not dict:
            raise UpstreamFailed("The upstream's last event has no `response`.")
        listed = self._read_output(response, jsonio.members(data)["response"])
        is_cut = event["type"] == "response.incomplete" or response.get("status") == "incomplete"
        self._read_end(response, "incomplete" if is_cut else "completed")
        self._end, self._stopped = (event, as_sent), True
        streamed = {slot for slot in self._slots if slot.done}
        self._merge(listed)
        if not self._is_edited:
            self._delivered = [slot.item for slot in self._slots]
            return
        for slot in self._slots:
            if not slot.is_call and slot not in streamed:
                self._finish_item(slot, {"type": DONE, "item": slot.item, "sequence_number": None}, None)

    def _merge(self, listed: list[Slot]) -> None:
        """Add the items that the last event lists but the stream left out or unfinished."""
        found = paired(listed, self._slots)
        for read in listed:
            slot = found.get(read)
            if slot is None or (not slot.done and slot.is_call != read.is_call):
                self._add(read)
            elif not slot.done:
                slot.item, slot.arguments, slot.done = read.item, read.arguments, True
            elif not (slot.is_call or read.is_call or type_of(read.item) == "message"):
                slot.listed = read.item

    def finish(self, endings: Sequence[Ending]) -> bytes:
        (ending,), writer = endings, self._writer
        assert self._end is not None
        event, as_sent = self._end
        writer.open(self._response)
        if self._is_edited:
            are_calls = [slot.is_call for slot in self._slots]
            for item in self._closing_items(ending, writer.items, in_place=are_calls == sorted(are_calls)):
                writer.send_item(item)
            listed = {slot.index: slot.listed for slot in self._slots}
            self._delivered = [listed.get(index) or item for index, item in enumerate(writer.items)]
            kind = "response.completed" if ending.notes else event["type"]
            event, as_sent = {**event, "type": kind, "response": self._final_response()}, None
        if writer.response and event["response"].get("id") != writer.response["id"]:
            event, as_sent = {**event, "response": {**event["response"], "id": writer.response["id"]}}, None
        writer.relay(event, as_sent)
        return writer.drain()


class ResponsesStreamFromWhole(BufferedReply, ResponsesStream):
    """For a server that answers a request for a stream with one whole reply."""

    def close(self) -> bytes:
        data = self._json
        response = read_response(data)
        failed = response.get("error") or response.get("status") not in (None, "completed", "incomplete")
        kind = b"response.failed" if failed else b"response.completed"
        ready = self._read_events([Event(b'{"type":"%b","sequence_number":0,"response":%b}' % (kind, data))])
        return ready + super().close()

    @property
    def _is_edited(self) -> bool:
        return True
