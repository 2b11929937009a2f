"""Writes the client's stream, and the events and errors that we make ourselves."""

from collections.abc import Iterator
from typing import Any

from toolrein.core import jsonio
from toolrein.core.errors import ProxyError
from toolrein.dialects.anthropic.blocks import Block, text_block
from toolrein.dialects.base import GAP
from toolrein.dialects.fields import object_of

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    504: "timeout_error",
}
_WAITING = "Waiting for a tool call to be cleared."
_PINGS_BEFORE_TEXT = 12  # about a minute


def error_body(error: ProxyError) -> bytes:
    kind = _ERROR_TYPES.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
    return jsonio.dumps(
        {"type": "error", "error": {"type": kind, "message": error.message, "code": error.code}}
    )


def encode(event: dict[str, Any]) -> bytes:
    # Raw parts may be spread over lines, and in JSON a line break is only ever white space.
    data = jsonio.dumps(event).translate(None, b"\r\n")
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), data)


def delta_event(index: int, kind: str, **members: Any) -> bytes:
    return encode({"type": "content_block_delta", "index": index, "delta": {"type": kind, **members}})


def stop_event(index: int) -> bytes:
    return encode({"type": "content_block_stop", "index": index})


def block_events(index: int, block: dict[str, Any]) -> Iterator[bytes]:
    """The events of a complete block. Many clients read text and input from deltas alone, so they go there."""
    opening = dict(block)
    deltas: list[bytes] = []
    if block.get("type") == "text":
        opening["text"] = ""
        if isinstance(citations := block.get("citations"), list):
            opening["citations"] = []
            deltas += (delta_event(index, "citations_delta", citation=each) for each in citations)
        deltas.append(delta_event(index, "text_delta", text=block.get("text", "")))
    elif block.get("type") == "thinking":
        opening.update(thinking="", signature="")
        deltas.append(delta_event(index, "thinking_delta", thinking=block.get("thinking", "")))
        deltas.append(delta_event(index, "signature_delta", signature=block.get("signature", "")))
    elif "input" in block:
        opening["input"] = {}
        deltas.append(delta_event(index, "input_json_delta", partial_json=jsonio.dump_text(block["input"])))
    yield encode({"type": "content_block_start", "index": index, "content_block": opening})
    yield from deltas
    yield stop_event(index)


def message_events(message: dict[str, Any]) -> bytes:
    """A whole message as the shortest stream that holds it."""
    ending = {key: message[key] for key in ("stop_reason", "stop_sequence", "stop_details") if key in message}
    usage = {"output_tokens": 0} | object_of(message.get("usage"))
    return (
        encode({"type": "message_start", "message": message | dict.fromkeys(ending)})
        + encode({"type": "message_delta", "delta": ending, "usage": usage})
        + encode({"type": "message_stop"})
    )


class AnthropicWriter:
    """The client's stream, which all attempts at a reply write to."""

    def __init__(self, needs_events: bool) -> None:
        self.blocks: list[Block] = []  # the client's message
        self.started = False
        self.holds_calls = False
        self._needs_events = needs_events
        self._out: list[bytes] = []
        self._open: list[Block] = []
        self._late_stop: tuple[Block, bytes] | None = None
        self._idle_pings = 0

    @property
    def has_text(self) -> bool:
        return any(block.passed for block in self.blocks)

    def send(self, data: bytes) -> None:
        self._out.append(data)

    def drain(self) -> bytes:
        ready, self._out = b"".join(self._out), []
        return ready

    def open(self, block: Block) -> int:
        """Add a block to the client's message, and return its index. The SDKs need indices without gaps."""
        self.send_late_stop()
        block.index = len(self.blocks)
        self.blocks.append(block)
        self._open.append(block)
        return block.index

    def is_open(self, block: Block) -> bool:
        return block in self._open and not (self._late_stop and self._late_stop[0] is block)

    def stop(self, block: Block, event: bytes) -> None:
        """End a block, but delay the event until the next one: while calls are held, keep-alives need an open block."""
        self.send_late_stop()
        self._late_stop = block, event
        if block.incomplete:
            self.send_late_stop()
            self.blocks.remove(block)

    def send_late_stop(self) -> None:
        if self._late_stop:
            (block, event), self._late_stop = self._late_stop, None
            self._open.remove(block)
            self.send(event)

    def stop_all(self) -> None:
        self.send_late_stop()
        self._out += (stop_event(block.index or 0) for block in self._open)
        self._open.clear()

    def send_whole(self, block: Block, text: str | None = None) -> None:
        """Send a complete block, with `text` in place of its own if given."""
        value = block.opening if block.is_call else block.value()
        if text is not None:
            value = value | {"text": text}
        self._out += block_events(len(self.blocks), value)
        self.blocks.append(block)
        if block.kind == "text":
            block.passed.append(value["text"])

    def keep_alive(self) -> bytes:
        """A ping and an empty delta: Claude Code has a timeout that only a delta resets."""
        self._idle_pings += 1
        if self._needs_events and self.holds_calls and self._idle_pings >= _PINGS_BEFORE_TEXT:
            self._open_waiting_block()
        self.send(encode({"type": "ping"}))
        if block := self._open_text_block():
            self.send(delta_event(block.index or 0, f"{block.kind}_delta", **{block.kind: ""}))
        return self.drain()

    def _open_text_block(self) -> Block | None:
        return next((block for block in reversed(self._open) if block.kind in ("text", "thinking")), None)

    def _open_waiting_block(self) -> None:
        """Open a block to carry keep-alive deltas. It needs text, since an empty block in a history gets a 400."""
        if self._open_text_block():
            return
        block = Block(text_block((GAP if self.has_text else "") + _WAITING))
        *opening, stop = block_events(self.open(block), block.opening)
        block.passed.append(block.opening["text"])
        self._out += opening
        self.stop(block, stop)
