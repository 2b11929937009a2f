"""Writes the client's stream, and the events of items that are already complete."""

import secrets
from collections.abc import Iterator

from toolrein.core import jsonio
from toolrein.core.errors import ProxyError
from toolrein.dialects.fields import object_of, objects_of, text_of
from toolrein.dialects.openai_errors import error_body
from toolrein.dialects.responses.items import CUSTOM, FUNCTION, PAYLOADS, Item, parts_of, type_of
from toolrein.dialects.sse import Event

ADDED = "response.output_item.added"
DONE = "response.output_item.done"
PAYLOAD_EVENTS = {FUNCTION: "response.function_call_arguments", CUSTOM: "response.custom_tool_call_input"}


def frame(event: Item) -> bytes:
    kind = text_of(event.get("type"))
    return Event(jsonio.dumps(event), kind.encode() if kind.isprintable() else b"").encode()


def item_events(item: Item, index: int) -> Iterator[Item]:
    kind = type_of(item)
    place = {"item_id": item.get("id") or item.get("call_id"), "output_index": index}
    opening = {**item, "status": "in_progress"} if "status" in item else item
    if kind in PAYLOAD_EVENTS and isinstance(text := item.get(key := PAYLOADS[kind]), str):
        yield {"type": ADDED, "output_index": index, "item": {**opening, key: ""}}
        yield {"type": f"{PAYLOAD_EVENTS[kind]}.delta", **place, "delta": text}
        yield {"type": f"{PAYLOAD_EVENTS[kind]}.done", **place, "name": item.get("name"), key: text}
    elif kind == "shell_call" and isinstance((action := _payload(item)).get("commands"), list):
        yield {
            "type": ADDED,
            "output_index": index,
            "item": {**opening, "action": {**action, "commands": []}},
        }
        for position, command in enumerate(action["commands"]):
            within = {"output_index": index, "command_index": position}
            yield {"type": "response.shell_call_command.added", **within, "command": ""}
            yield {"type": "response.shell_call_command.delta", **within, "delta": command}
            yield {"type": "response.shell_call_command.done", **within, "command": command}
    elif kind == "apply_patch_call" and (diff := text_of((operation := _payload(item)).get("diff"))):
        yield {
            "type": ADDED,
            "output_index": index,
            "item": {**opening, "operation": {**operation, "diff": ""}},
        }
        yield {"type": "response.apply_patch_call_operation_diff.delta", **place, "delta": diff}
        yield {"type": "response.apply_patch_call_operation_diff.done", **place, "diff": diff}
    elif kind == "message":
        yield {"type": ADDED, "output_index": index, "item": {**opening, "content": []}}
        for position, part in enumerate(parts_of(item)):
            yield from _part_events(part, {**place, "content_index": position})
    else:
        yield {"type": ADDED, "output_index": index, "item": opening}
    yield {"type": DONE, "output_index": index, "item": item}


def _payload(item: Item) -> Item:
    """A built-in call's arguments, which a released call holds as unparsed JSON."""
    return object_of(jsonio.loads(jsonio.dumps(item.get(PAYLOADS[type_of(item)]))))


def _part_events(part: Item, place: Item) -> Iterator[Item]:
    kind, key = ("refusal", "refusal") if part.get("type") == "refusal" else ("output_text", "text")
    extras: Item = {"logprobs": []} if key == "text" else {}
    yield {"type": "response.content_part.added", **place, "part": {**part, key: ""}}
    yield {"type": f"response.{kind}.delta", **place, "delta": text_of(part.get(key)), **extras}
    yield {"type": f"response.{kind}.done", **place, key: text_of(part.get(key)), **extras}
    yield {"type": "response.content_part.done", **place, "part": part}


def _in_progress(response: Item) -> Item:
    return {**response, "status": "in_progress", "output": [], "usage": None}


def as_stream(response: Item) -> bytes:
    items = objects_of(response.get("output"), "output")
    events = [
        {"type": "response.created", "response": _in_progress(response)},
        *(event for index, item in enumerate(items) for event in item_events(item, index)),
        {"type": "response.completed", "response": response},
    ]
    return b"".join(frame({**event, "sequence_number": number}) for number, event in enumerate(events))


class ResponsesWriter:
    """The client's stream, which all attempts at a reply write to. It keeps sequence numbers free of gaps."""

    def __init__(self) -> None:
        self.response: Item | None = None  # as the client first had it
        self.items: list[Item] = []
        self._number = 0
        self._ready: list[bytes] = []

    def relay(self, event: Item, as_sent: bytes | None) -> None:
        """Pass on an event of the upstream. `as_sent` is its original bytes, or None if it must be encoded again."""
        if self.response is None:
            opens = event.get("type") == "response.created" and isinstance(event.get("response"), dict)
            self.open(event["response"] if opens else {}, announce=not opens)
            if opens and type(event.get("sequence_number")) is int:
                self._number = event["sequence_number"]
        if event.get("sequence_number", self._number) != self._number:
            event, as_sent = {**event, "sequence_number": self._number}, None
        self._ready.append(as_sent or frame(event))
        self._number += 1

    def open(self, response: Item, announce: bool = True) -> None:
        """Start the response if need be. The SDK's helper accepts no event before `response.created`."""
        if self.response is None:
            stand_in = {"id": "resp_" + secrets.token_hex(24), "object": "response"}
            self.response = stand_in | _in_progress(response)
            if announce:
                self.send({"type": "response.created", "response": self.response})

    def send(self, event: Item) -> None:
        self.relay({**event, "sequence_number": self._number}, None)

    def send_item(self, item: Item) -> None:
        for event in item_events(item, len(self.items)):
            self.send(event)
        self.items.append(item)

    def drain(self) -> bytes:
        ready, self._ready = b"".join(self._ready), []
        return ready

    def keep_alive(self) -> bytes:
        """An event where possible, since Codex times the gap between events and ignores comments."""
        if self.response is None:
            return b": keep-alive\n\n"
        self.send({"type": "response.in_progress", "response": self.response})
        return self.drain()

    def fail(self, error: ProxyError) -> bytes:
        """End with an error. The openai SDK reads the outer `error`; Codex the inner, and retries unknown codes."""
        self.open({})
        code = "server_error" if error.status >= 500 else "invalid_prompt"
        response = {
            **(self.response or {}),
            "status": "failed",
            "error": {"code": code, "message": error.message},
        }
        self.send({"type": "response.failed", "response": response, **jsonio.loads(error_body(error))})
        return self.drain()
