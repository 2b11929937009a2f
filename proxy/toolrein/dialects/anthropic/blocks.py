"""The content blocks of a reply: their kinds, how each is built from its deltas, and their signatures."""

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.conversation import Call
from toolrein.core.text import digest
from toolrein.dialects.base import TextFilter
from toolrein.dialects.fields import object_of, objects_within, replayable_arguments, replayable_name, text_of
from toolrein.dialects.fragments import joined_arguments

THINKING = ("thinking", "redacted_thinking", "connector_text")
HOSTED_CALLS = ("server_tool_use", "mcp_tool_use")
_GROWING = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
_CALL_KEYS = ("type", "id", "name", "input", "toolset_name", "arguments", "partial_json")


def text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def blocks_of(message: dict[str, Any]) -> list[dict[str, Any]]:
    """The content of a request's message, as blocks. Its shape must have been checked."""
    content = message.get("content")
    return [text_block(content)] if isinstance(content, str) else content or []


def is_client_call(block: dict[str, Any]) -> bool:
    """True for a call that the client would run. A block of an unknown type counts if it looks like one."""
    kind = text_of(block.get("type"))
    if kind in HOSTED_CALLS or kind == "text" or kind in THINKING:
        return False
    return kind.endswith(("tool_use", "_call")) or "input" in block or "arguments" in block


def holds_call(value: object) -> bool:
    """Whether a call lies anywhere in a part of a reply where none belongs."""
    return any(each.get("type") in ("tool_use", "incomplete_tool_use") for each in objects_within(value))


def call_name(block: dict[str, Any]) -> str:
    # A call of an unknown kind must not be taken for one to the client's tool of that name.
    namespace = block.get("toolset_name") if block.get("type") == "tool_use" else block.get("type") or "block"
    return ".".join(filter(None, (text_of(namespace), text_of(block.get("name")))))


def call_block(call: Call, toolset_members: Set[str]) -> dict[str, Any]:
    """The `tool_use` block for a judged call. Other members, such as `caller`, stay as they came."""
    block = {"type": "tool_use", "id": call.id, "name": call.name}
    if call.name in toolset_members:
        block["toolset_name"], _, block["name"] = call.name.partition(".")
    original = call.native.opening if isinstance(call.native, Block) else {}
    others = {key: value for key, value in original.items() if key not in _CALL_KEYS}
    return {**block, "input": Raw(call.arguments.encode("utf-8", "backslashreplace")), **others}


@dataclass(slots=True, eq=False)
class Block:
    opening: dict[str, Any]  # as in `content_block_start`, or the complete block of a whole reply
    raw_input: str = ""  # as written in the opening; deltas replace it
    parts: list[str] = field(default_factory=list)
    index: int | None = None  # in the client's message, once it is there
    incomplete: bool = False  # the provider withdrew it with `incomplete: true`
    filter: TextFilter | None = None
    passed: list[str] = field(default_factory=list)  # its text as the client has it
    is_call: bool = field(init=False)

    def __post_init__(self) -> None:
        self.is_call = is_client_call(self.opening)

    @classmethod
    def read(cls, raw: Raw) -> "Block":
        opening = jsonio.loads(raw)
        has_input = opening.get("input") is not None
        return cls(opening, bytes(jsonio.members(raw)["input"]).decode() if has_input else "")

    @property
    def kind(self) -> str:
        return text_of(self.opening.get("type"))

    @property
    def is_hosted(self) -> bool:
        """True for a call that the provider runs, and for its result."""
        return self.kind in HOSTED_CALLS or self.kind.endswith("_tool_result")

    @property
    def arguments(self) -> str:
        return joined_arguments(self.parts) or self.raw_input

    def filtered(self, text: str) -> str:
        return self.filter.feed(text) if self.filter else text

    def whole_text(self) -> str:
        """The filtered text of a text block of which the client has nothing yet."""
        text: str = self.value()["text"]
        return self.filter.feed(text) + self.filter.flush() if self.filter else text

    def add(self, delta: dict[str, Any]) -> int:
        """Apply a delta, and return how many characters the model wrote in it."""
        kind = text_of(delta.get("type"))
        if kind in _GROWING:
            part = text_of(delta.get(_GROWING[kind]))
            if not self.is_call or kind == "input_json_delta":
                self.parts.append(part)
            return len(part)
        if kind == "citations_delta":
            known = self.opening.get("citations")
            self.opening["citations"] = [*(known if isinstance(known, list) else ()), delta.get("citation")]
        elif not self.is_call:
            self.opening.update((key, value) for key, value in delta.items() if key != "type")
        return 0

    def value(self) -> dict[str, Any]:
        """The complete block, as the provider wrote it."""
        if self.kind in ("text", "thinking"):
            return self.opening | {self.kind: text_of(self.opening.get(self.kind)) + "".join(self.parts)}
        if self.is_call or self.kind in HOSTED_CALLS:
            return self.opening | {"input": replayable_arguments(self.arguments) or {}}
        return self.opening

    def replayable_call(self, call_id: str) -> dict[str, Any]:
        name = re.sub("[.:]", "_", replayable_name(text_of(self.opening.get("name"))))
        value = self.value() if self.kind == "tool_use" else {"input": self.value()["input"]}
        return value | {"type": "tool_use", "id": re.sub("[^a-zA-Z0-9_-]", "_", call_id), "name": name}

    def is_written_as(self, call: dict[str, Any]) -> bool:
        """True if `call` equals this block in all that the signature of a later thinking block covers."""
        original, given = self.opening, call["input"]
        arguments = replayable_arguments(self.arguments or "{}")
        given = object_of(jsonio.loads(given)) if isinstance(given, Raw) else given
        return arguments == given and all(
            original.get(key) == call.get(key) for key in ("type", "id", "name", "toolset_name")
        )


class Signatures:
    """Tracks which thinking blocks are left out of a conversation, so that later requests leave them out too.

    A signature covers the system prompt, the tools and all that came before its block, so edits can void it.
    """

    def __init__(self, messages: list[dict[str, Any]]) -> None:
        keys = _signature_keys(messages)
        self.last = keys[-1] if keys else None
        self.has_restored = False
        self.drops_all = False
        self._known = set(keys)
        self._inherited: set[str] = set()

    def may_explain(self, complaint: bytes) -> bool:
        """Whether a provider's error is about a signature that our hidden turns may have voided."""
        return (
            self.has_restored and self.any_known and not self.drops_all and b"signature" in complaint.lower()
        )

    def resume(self, state: Any) -> None:
        self._inherited = set(state["dropped"])

    def note_restored(self, messages: list[dict[str, Any]]) -> None:
        self.has_restored = True
        self._known.update(_signature_keys(messages))

    @property
    def any_known(self) -> bool:
        return bool(self._known)

    def is_dropped(self, block: dict[str, Any]) -> bool:
        if not (self.drops_all or self._inherited):
            return False
        key = _signature_key(block)
        return key in self._inherited or (self.drops_all and key in self._known)

    def saved_states(self, delivered: Iterable[dict[str, Any]]) -> dict[str, Any]:
        """The dropped blocks, under every signature that the client got, since it may keep any as its last."""
        keys = [key for block in delivered if (key := _signature_key(block))] or (
            [self.last] if self.last else []
        )
        dropped = sorted(self._inherited | self._known if self.drops_all else self._inherited)
        return {key: {"dropped": dropped} for key in keys}


def _signature_key(block: dict[str, Any]) -> str | None:
    if block.get("type") not in THINKING:
        return None
    signature = text_of(block.get("signature")) or text_of(block.get("data"))
    return "thinking:" + digest(signature) if signature else None


def _signature_keys(messages: Iterable[dict[str, Any]]) -> list[str]:
    return [key for message in messages for block in blocks_of(message) if (key := _signature_key(block))]
