"""What all Anthropic replies share, and the reply that comes as one JSON body."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import BYTES_PER_TOKEN, Call, Tool, new_call_id
from toolrein.core.errors import UpstreamFailed
from toolrein.dialects.anthropic.blocks import (
    HOSTED_CALLS,
    THINKING,
    Block,
    Signatures,
    call_block,
    call_name,
    holds_call,
    text_block,
)
from toolrein.dialects.anthropic.tools import server_name
from toolrein.dialects.base import (
    BufferedReply,
    Ending,
    Reply,
    ReplyOptions,
    check_call_count,
    check_more_than_notes,
    note_text,
)
from toolrein.dialects.fields import (
    may_mention,
    object_of,
    objects_of,
    replayable_arguments,
    replayable_ids,
    reply_object,
    summed,
    text_of,
)
from toolrein.dialects.usage import anthropic_usage

_FINISHED = ("tool_use", "end_turn", "pause_turn", "compaction", None)


@dataclass(frozen=True, slots=True)
class AnthropicContext:
    """What a reply needs to know of its request."""

    tools: Sequence[Tool]
    toolset_members: Set[str]
    structured: bool  # the client parses the text as JSON
    extends_turn: bool  # the request ends in an assistant message, which the client may join to the reply
    needs_events: bool  # pings alone do not keep this client waiting
    signatures: Signatures
    options: ReplyOptions


class AnthropicReply(Reply):
    def __init__(self, context: AnthropicContext) -> None:
        super().__init__(context.options)
        self._context = context
        self._blocks: list[Block] = []  # in the upstream's order
        self._call_blocks: list[Block] = []
        self._delivered: list[Block] = []  # in the client's order
        self._reported: dict[str, Any] = {}

    def _add(self, block: Block) -> None:
        if block.is_call:
            check_call_count(len(self._call_blocks) + 1)
            self._call_blocks.append(block)
        elif block.kind == "text" and (make_filter := self._context.options.text_filter):
            block.filter = make_filter()
        self._blocks.append(block)

    def _end(self) -> None:
        self._ended = True
        # A re-ask would append a second JSON answer to the one that the client has.
        has_answered = self._context.structured and self.streamed and self.delivered_text
        self.can_continue = not (has_answered or self._context.extends_turn)

    def calls(self) -> list[list[Call]]:
        was_cut = self.finish_reasons.get(0) not in _FINISHED
        calls = []
        for block in self._call_blocks:
            arguments = block.arguments
            # Some servers close cut-off JSON themselves, so the last block counts as cut even if it parses.
            in_doubt = was_cut and (block is self._blocks[-1] or replayable_arguments(arguments) is None)
            cut_off = in_doubt or block.incomplete or not self._ended
            if not (cut_off or arguments.strip()):
                arguments = "{}"
            call_id = text_of(block.opening.get("id")) or new_call_id()
            calls.append(Call(call_id, call_name(block.opening), arguments, cut_off=cut_off, native=block))
        return [calls]

    def hosted_calls(self) -> list[Call]:
        return [
            Call(text_of(block.opening.get("id")), self._hosted_name(block), block.arguments or "{}")
            for block in self._blocks
            if block.kind in HOSTED_CALLS and not block.incomplete
        ]

    def _hosted_name(self, block: Block) -> str:
        name = text_of(block.opening.get("name"))
        if block.kind == "server_tool_use":
            return "code_execution" if name.endswith("_code_execution") else name
        server = server_name(block.opening.get("server_name"))
        member = f"{server}.{name}"
        return member if any(tool.name == member for tool in self._context.tools) else server

    def transcript(self, answers: Sequence[tuple[Call, str]]) -> list[Any]:
        ids = replayable_ids(call.id for call, _ in answers)
        written = {call.native: call.native.replayable_call(next(ids)) for call, _ in answers}
        content, intact = [], True
        for block in self._blocks:
            if block in written:
                content.append(written[block])
                intact = intact and block.is_written_as(written[block])
            elif not block.is_call and _is_replayable(block) and (intact or block.kind not in THINKING):
                content.append(block.value())
        results = [
            {"type": "tool_result", "tool_use_id": block["id"], "content": text, "is_error": True}
            | ({"toolset_name": block["toolset_name"]} if block.get("toolset_name") else {})
            for block, (_, text) in zip(written.values(), answers, strict=True)
        ]
        return [{"role": "assistant", "content": content}, {"role": "user", "content": results}]

    def _notes(self, ending: Ending) -> list[str]:
        if not self._context.structured:
            return ending.notes
        check_more_than_notes([ending])
        return []

    def _with_released_calls(
        self, blocks: Sequence[Block], ending: Ending, intact: bool = True
    ) -> list[Block]:
        """`blocks` with only the released calls, and without thinking that follows a dropped or changed call."""
        released = {call.native: call for call in ending.released}
        kept = []
        for block in blocks:
            if block in released:
                written = call_block(released[block], self._context.toolset_members)
                intact = intact and block.is_written_as(written)
                kept.append(Block(written))
            elif block.is_call:
                intact = False
            elif not block.incomplete and (intact or block.kind not in THINKING):
                kept.append(block)
        return kept

    def _stop(self, ending: Ending) -> dict[str, Any]:
        """The changes to `stop_reason` and its companions that make them agree with the verdicts."""
        original = self.finish_reasons.get(0)
        if original == "refusal":
            return {}
        if ending.released:
            reason = "tool_use"
        elif ending.notes or original == "tool_use":
            reason = "end_turn"
        else:
            return {}
        changes = {"stop_reason": reason, "stop_sequence": None, "stop_details": None}
        return {} if reason == original else changes

    def _record_shown(self, earlier: int = 0) -> None:
        """Set `shown`. The first `earlier` blocks of the client's message came from hidden turns."""
        self.shown = {"thinking": any(block.kind in THINKING for block in self._delivered)}
        if earlier:
            self.shown["last_turn"] = [
                {"type": "tool_use", "id": block.opening["id"]} if block.is_call else block.value()
                for block in self._delivered[earlier:]
                if _is_replayable(block)
            ]

    @property
    def delivered_text(self) -> str:
        return "".join(part for block in self._delivered for part in block.passed)

    def saved_states(self) -> dict[str, Any]:
        return self._context.signatures.saved_states(block.opening for block in self._delivered)

    def _read_usage(self, reported: object, final: bool) -> None:
        """Later counts are running totals. Until the final one, the output is guessed from what has come."""
        self._reported |= {key: value for key, value in object_of(reported).items() if value is not None}
        self._total_usage = summed(self._earlier_usage, self._reported)
        self.usage = anthropic_usage(self._reported, None if final else self.output_bytes // BYTES_PER_TOKEN)


def _is_replayable(block: Block) -> bool:
    return not block.incomplete and (block.kind != "text" or bool(block.value()["text"]))


def read_message(data: bytes) -> dict[str, Any]:
    """Parse a whole message, and make sure that it has no call outside `content`."""
    message = reply_object(data)
    if "content" not in message and "error" not in message:
        raise UpstreamFailed("The upstream's reply is not a message: it has no `content`.")
    objects_of(message.get("content"), "content")
    if holds_call(message.get("incomplete_content")):
        message["incomplete_content"] = []
    if holds_call(message | {"content": None}):
        raise UpstreamFailed("The upstream's reply has a call outside `content`.")
    return message


class AnthropicWhole(BufferedReply, AnthropicReply):
    def close(self) -> bytes:
        data = self._json
        message = self._message = read_message(data)
        self._read_envelope(message)
        self._read_usage(message.get("usage"), final=True)
        if reason := text_of(message.get("stop_reason")):
            self.finish_reasons[0] = reason
        for raw in jsonio.elements(jsonio.members(data)["content"]) if message.get("content") else ():
            self.output_bytes += len(raw)
            self._add(Block.read(raw))
        self._end()
        return b""

    def finish(self, endings: Sequence[Ending]) -> bytes:
        (ending,) = endings
        blocks = self._blocks
        if notes := self._notes(ending):
            # Before the calls, which clients expect last.
            at = blocks.index(self._call_blocks[0])
            note = note_text(notes, after_text=any(block.kind == "text" for block in blocks[:at]))
            later = self._with_released_calls(blocks[at:], ending, intact=False)
            self._delivered = [*blocks[:at], Block(text_block(note)), *later]
        else:
            self._delivered = self._with_released_calls(blocks, ending)
        content = [self._written(block) for block in self._delivered]
        self._record_shown()
        changes = self._stop(ending)
        if self._call_blocks or content != (self._message.get("content") or []):
            changes["content"] = content
        if self._earlier_usage:
            changes["usage"] = self._total_usage
        if changes or may_mention(self._data, b'"tool_use"') or b"incomplete_tool_use" in self._data:
            return jsonio.dumps(self._message | changes)
        return bytes(self._data)

    def _written(self, block: Block) -> dict[str, Any]:
        if block.kind != "text":
            return block.opening
        original = text_of(block.opening.get("text"))
        text = block.whole_text()
        block.passed.append(text)
        return block.opening if text == original else block.opening | {"text": text}
