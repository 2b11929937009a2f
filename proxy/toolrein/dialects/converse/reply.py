"""What all Converse replies share, and the reply that comes as one JSON body."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import Call, Tool, new_call_id
from toolrein.core.errors import UpstreamFailed
from toolrein.dialects.anthropic.blocks import Signatures
from toolrein.dialects.base import (
    BufferedReply,
    Ending,
    Reply,
    ReplyOptions,
    check_call_count,
    check_more_than_notes,
    note_text,
)
from toolrein.dialects.converse.blocks import (
    REASONING,
    Block,
    Json,
    as_thinking,
    call_block,
    cited_parts,
    holds_call,
    is_hosted,
    text_in,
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
from toolrein.dialects.usage import converse_usage

_FINISHED = ("tool_use", "end_turn", None)
_FILTERED = ("guardrail_intervened", "content_filtered")


@dataclass(frozen=True, slots=True)
class ConverseContext:
    """What a reply needs to know of its request."""

    tools: Sequence[Tool]
    structured: bool  # the client parses the text as JSON
    extends_turn: bool  # the request ends in an assistant message, which the client may join to the reply
    takes_status: bool  # the model accepts `status` in a result
    signatures: Signatures
    options: ReplyOptions


class ConverseReply(Reply):
    def __init__(self, context: ConverseContext) -> None:
        super().__init__(context.options)
        self._context = context
        self._blocks: list[Block] = []  # in the upstream's order
        self._call_blocks: list[Block] = []
        self._delivered: list[Block] = []  # in the client's order
        self._texts: list[str] = []  # as the client has them

    def _add(self, kind: str, opening: Json) -> Block:
        block = Block("toolUse" if "toolUse" in opening else kind, opening)
        if block.kind == "toolUse":
            # A client that ignores `type` would run a hosted call that bears the name of one of its own tools.
            own = (tool.name for tool in self._context.tools if not tool.hosted)
            block.is_call = not is_hosted(block.use) or text_of(block.use.get("name")) in own
        if block.is_call:
            check_call_count(len(self._call_blocks) + 1)
            self._call_blocks.append(block)
        self._blocks.append(block)
        return block

    def _end(self) -> None:
        self._ended = True
        # A re-ask would append a second JSON answer to the one that the client has.
        has_answered = self._context.structured and self.delivered_text
        self.can_continue = not (has_answered or self._context.extends_turn)

    def _read_stop(self, event: Json) -> None:
        if reason := text_of(event.get("stopReason")):
            self.finish_reasons[0] = reason

    def _read_metadata(self, event: Json) -> None:
        self.usage = converse_usage(event)
        self._total_usage = summed(self._earlier_usage, event.get("usage"))
        router = object_of(object_of(event.get("trace")).get("promptRouter"))
        self.response_model = text_of(router.get("invokedModelId")) or None

    def calls(self) -> list[list[Call]]:
        was_cut = self.finish_reasons.get(0) not in _FINISHED
        calls = []
        for block in self._call_blocks:
            # Bedrock closes cut-off JSON itself, so the last block counts as cut even if it parses.
            is_last = block is self._blocks[-1]
            cut_off = not self._ended or (was_cut and (is_last or replayable_arguments(block.text) is None))
            arguments = block.text if cut_off or block.text.strip() else "{}"
            call_id, name = text_of(block.use.get("toolUseId")), text_of(block.use.get("name"))
            calls.append(Call(call_id or new_call_id(), name, arguments, cut_off=cut_off, native=block))
        return [calls]

    def hosted_calls(self) -> list[Call]:
        return [
            Call(text_of(block.use.get("toolUseId")), text_of(block.use.get("name")), block.text or "{}")
            for block in self._blocks
            if block.kind == "toolUse" and not block.is_call
        ]

    def transcript(self, answers: Sequence[tuple[Call, str]]) -> list[Any]:
        ids = replayable_ids(call.id for call, _ in answers)
        written = {call.native: call.native.replayable_call(next(ids)) for call, _ in answers}
        content, intact = [], True
        for block in self._blocks:
            if use := written.get(block):
                content.append({"toolUse": use})
                intact = intact and block.is_written_as(use["toolUseId"], use["name"], use["input"])
            elif not block.is_call and (intact or block.kind != REASONING) and (value := block.value()):
                content.append(value)
        status = {"status": "error"} if self._context.takes_status else {}
        results = [
            {"toolResult": {"toolUseId": use["toolUseId"], "content": [{"text": text}], **status}}
            for use, (_, text) in zip(written.values(), answers, strict=True)
        ]
        return [{"role": "assistant", "content": content}, {"role": "user", "content": results}]

    def _judged(self, blocks: Sequence[Block], ending: Ending, after_text: bool) -> Iterator[Block]:
        """A note, then `blocks` with only the released calls. Reasoning is void after any such change."""
        intact = not ending.notes
        if self._context.structured:
            check_more_than_notes([ending])
        elif ending.notes:
            note = note_text(ending.notes, after_text)
            yield Block("text", {"text": note}, parts=[note])
        released = {call.native: call for call in ending.released}
        for block in blocks:
            if call := released.get(block):
                arguments = replayable_arguments(call.arguments)
                intact = intact and block.is_written_as(call.id, call.name, arguments)
                yield Block("toolUse", call_block(call), is_call=True)
            elif block.is_call:
                intact = False
            elif intact or block.kind != REASONING:
                yield block

    def _stop(self, ending: Ending) -> Json:
        """The change to `stopReason` that makes it agree with the verdicts."""
        original = self.finish_reasons.get(0)
        if original in _FILTERED or not (ending.released or ending.notes or self._call_blocks):
            return {}
        reason = "tool_use" if ending.released else "end_turn"
        return {} if reason == original else {"stopReason": reason}

    def _record_shown(self, earlier: int = 0) -> None:
        """Set `shown`. The first `earlier` blocks of the client's message came from hidden turns."""
        self.shown = {"reasoning": any(block.kind == REASONING for block in self._delivered)}
        if earlier:
            self.shown["last_turn"] = [
                {"call": block.use["toolUseId"]} if block.is_call else value
                for block in self._delivered[earlier:]
                if (value := block.value())
            ]

    @property
    def delivered_text(self) -> str:
        return "".join(self._texts)

    def saved_states(self) -> dict[str, Any]:
        reasoning = (block.value() or {} for block in self._delivered if block.kind == REASONING)
        return self._context.signatures.saved_states(as_thinking(reasoning))


def read_reply(data: bytes) -> tuple[Json, list[Json]]:
    """Parse a whole reply into itself and its blocks, in which each call's `input` is left as it was written."""
    reply = reply_object(data)
    output = object_of(reply.get("output"))
    message = output.get("message")
    if not isinstance(message, dict):
        raise UpstreamFailed("The upstream's reply is not from Converse: it has no `output.message`.")
    content = objects_of(message.get("content"), "content")
    if holds_call([reply | {"output": None}, output | {"message": None}, message | {"content": None}]):
        raise UpstreamFailed("The upstream's reply has a call outside `content`.")
    if any("toolUse" in block for block in content):
        raws = jsonio.members(jsonio.members(jsonio.members(data)["output"])["message"])["content"]
        for block, raw in zip(content, jsonio.elements(raws), strict=True):
            if object_of(block.get("toolUse")).get("input") is not None:
                block["toolUse"]["input"] = jsonio.members(jsonio.members(raw)["toolUse"])["input"]
    return reply, content


class ConverseWhole(BufferedReply, ConverseReply):
    def close(self) -> bytes:
        self._reply, self._content = read_reply(self._json)
        self._read_stop(self._reply)
        self._read_metadata(self._reply)
        self.output_bytes = len(self._data)
        for value in self._content:
            block = self._add(next(iter(value), ""), value)
            given = block.use.get("input")
            block.parts.append(text_in(value) if given is None else bytes(given).decode())
        self._end()
        return b""

    def finish(self, endings: Sequence[Ending]) -> bytes:
        (ending,) = endings
        at = self._blocks.index(self._call_blocks[0]) if self._call_blocks else len(self._blocks)
        before, rest = self._blocks[:at], self._blocks[at:]
        self._delivered = [*before, *self._judged(rest, ending, any(text_in(b.opening) for b in before))]
        content = [self._unmasked(block.opening) for block in self._delivered]
        self._texts = list(map(text_in, content))
        self._record_shown()
        changes = self._stop(ending)
        if self._earlier_usage:
            changes["usage"] = self._total_usage
        if not (changes or may_mention(self._data, b"toolUse")) and content == self._content:
            return bytes(self._data)
        output = self._reply["output"]
        changes["output"] = output | {"message": output["message"] | {"content": content}}
        return jsonio.dumps(self._reply | changes)

    def _unmasked(self, block: Json) -> Json:
        make_filter = self._context.options.text_filter
        if make_filter is None:
            return block
        if parts := cited_parts(block):
            content = list(map(self._unmasked, parts))
            return block | {"citationsContent": block["citationsContent"] | {"content": content}}
        if text := text_of(block.get("text")):
            text_filter = make_filter()
            return block | {"text": text_filter.feed(text) + text_filter.flush()}
        return block
