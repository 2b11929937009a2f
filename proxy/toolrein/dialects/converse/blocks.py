"""Content blocks. Each is an object with one member, whose key is its kind."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw

from toolrein.core.conversation import Call
from toolrein.dialects.base import TextFilter
from toolrein.dialects.fields import object_of, objects_within, replayable_arguments, replayable_name, text_of

Json = dict[str, Any]
REASONING = "reasoningContent"


def text_in(block: Json) -> str:
    """The prose of a block, also where it comes with citations or is marked for a guardrail."""
    if "text" in block:
        return text_of(block["text"])
    if "guardContent" in block:
        return text_of(object_of(object_of(block["guardContent"]).get("text")).get("text"))
    return "".join(text_of(part.get("text")) for part in cited_parts(block))


def cited_parts(block: Json) -> list[Json]:
    parts = object_of(block.get("citationsContent")).get("content")
    return list(map(object_of, parts)) if isinstance(parts, list) else []


def is_hosted(use: Json) -> bool:
    return use.get("type") == "server_tool_use"


def holds_call(value: object) -> bool:
    """Whether a call, in Converse's form or Claude's own, lies in a part of a reply where none belongs."""
    return any("toolUse" in each or each.get("type") == "tool_use" for each in objects_within(value))


def as_thinking(blocks: Iterable[Json]) -> list[Json]:
    """The reasoning among these blocks in Anthropic's form, since its signatures are Claude's."""
    found = (object_of(block[REASONING]) for block in blocks if REASONING in block)
    return [
        {"type": "thinking", "data": each.get("redactedContent")} | object_of(each.get("reasoningText"))
        for each in found
    ]


def call_block(call: Call) -> Json:
    """The block for a judged call. Its other members stay as they came."""
    original = call.native.use if isinstance(call.native, Block) else {}
    arguments = Raw(call.arguments.encode("utf-8", "backslashreplace"))
    others = {} if is_hosted(original) else original
    return {"toolUse": others | {"toolUseId": call.id, "name": call.name, "input": arguments}}


@dataclass(slots=True, eq=False)
class Block:
    """One block of a reply."""

    kind: str
    opening: Json  # as in `contentBlockStart`, or the complete block of a whole reply
    is_call: bool = False  # for the client to run
    parts: list[str] = field(default_factory=list)  # its text, or a call's arguments
    deltas: list[Any] = field(default_factory=list)  # of a streamed block of any other kind
    filter: TextFilter | None = None
    index: int | None = None  # in the client's stream, once it is there
    held: list[tuple[str, Json]] = field(default_factory=list)  # its events, while they wait behind a call

    @property
    def use(self) -> Json:
        return object_of(self.opening.get("toolUse"))

    @property
    def text(self) -> str:
        return "".join(self.parts)

    def value(self) -> Json | None:
        """The complete block as the model wrote it, or None if Bedrock would not take it back."""
        if self.kind == "toolUse":
            return {"toolUse": self.use | {"input": replayable_arguments(self.text) or {}}}
        if self.kind == "text":
            return {"text": self.text} if self.text.strip() else None
        if not self.deltas:
            return self.opening or None
        if self.kind == "toolResult":
            content = [part for delta in self.deltas if isinstance(delta, list) for part in delta]
            return {"toolResult": object_of(self.opening.get("toolResult")) | {"content": content}}
        if self.kind != REASONING:
            return None
        text, signature, redacted = (
            "".join(text_of(object_of(delta).get(key)) for delta in self.deltas)
            for key in ("text", "signature", "redactedContent")
        )
        reasoning = {"text": text} | ({"signature": signature} if signature else {})
        return {REASONING: {"redactedContent": redacted} if redacted else {"reasoningText": reasoning}}

    def replayable_call(self, call_id: str) -> Json:
        return {
            "toolUseId": replayable_name(call_id),
            "name": re.sub("[.:]", "_", replayable_name(text_of(self.use.get("name")))),
            "input": replayable_arguments(self.text) or {},
        }

    def is_written_as(self, call_id: str, name: str, arguments: Json | None) -> bool:
        """True if the call is unchanged in all that the signature of later reasoning covers."""
        original = self.use.get("toolUseId"), self.use.get("name"), replayable_arguments(self.text or "{}")
        return original == (call_id, name, arguments)
