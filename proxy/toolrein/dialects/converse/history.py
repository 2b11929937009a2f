"""A request's messages: read for policy, and joined with the turns that the client never saw."""

from typing import Any

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.conversation import Call, Message, ModelTurn, Result
from toolrein.core.errors import BadRequest
from toolrein.dialects.base import HistoryReader
from toolrein.dialects.body import expect
from toolrein.dialects.converse.blocks import REASONING, Json, is_hosted, text_in
from toolrein.dialects.fields import arguments_of, object_of, text_of
from toolrein.dialects.messages import Messages

MEDIA = frozenset({"image", "video", "audio"})
_ATTACHED = MEDIA | {"document"}


def is_text(part: Json) -> bool:
    return "text" in part or "json" in part


def changed_tool(block: Json) -> str | None:
    """The tool that a block adds to the conversation or removes from it."""
    change = block.get("toolAddition") or block.get("toolRemoval")
    return text_of(object_of(object_of(change).get("tool")).get("name")) if change else None


def _checked(content: object, where: str) -> list[Json]:
    if not isinstance(content, list) or any(type(block) is not dict for block in content):
        raise BadRequest(f"`{where}` must be an array of objects.")
    return content


class ConverseHistory(HistoryReader):
    def __init__(self, system: object, messages: list[Any]) -> None:
        super().__init__()
        self.has_tool_blocks = False
        self.has_tool_changes = False
        self.removed: set[str] = set()  # tools that the client has withdrawn
        if text := self._text(_checked(system or [], "system")):
            self.history.append(Message("system", text))
        for position, message in enumerate(messages):
            self._read(expect(message, dict, f"messages[{position}]"), position)

    def _read(self, message: Json, position: int) -> None:
        role = expect(message.get("role"), str, f"messages[{position}].role")
        blocks = _checked(message.get("content"), f"messages[{position}].content")
        text, calls, results = self._text(blocks), [], []
        for index, block in enumerate(blocks):
            if use := object_of(block.get("toolUse")):
                self.has_tool_blocks = True
                if not is_hosted(use):
                    arguments = arguments_of(use.get("input"))
                    calls.append(Call(text_of(use.get("toolUseId")), text_of(use.get("name")), arguments))
            elif result := object_of(block.get("toolResult")):
                self.has_tool_blocks = True
                if role != "assistant":
                    results.append(self._result(result, position, index))
            elif name := changed_tool(block):
                self.has_tool_changes = True
                self.removed.add(name) if "toolRemoval" in block else self.removed.discard(name)
        if role == "assistant":
            self._calls.update((call.id, call) for call in calls)
            self.history.append(ModelTurn(text, calls, position))
            return
        self.history += results
        if text or not results:
            self.history.append(Message("user" if role == "user" else "system", text, bool(results)))

    def _result(self, result: Json, position: int, index: int) -> Result:
        where = f"messages[{position}].content[{index}].toolResult.content"
        parts, call_id = _checked(result.get("content") or [], where), text_of(result.get("toolUseId"))
        media = b"".join(jsonio.dumps(part) for part in parts if not is_text(part))
        failed = result.get("status") == "error"
        return Result(self._calls.get(call_id), call_id, self._text(parts), failed, media, (position, index))

    def _text(self, blocks: list[Json]) -> str:
        self.attachments += (jsonio.dumps(block) for block in blocks if not _ATTACHED.isdisjoint(block))
        texts = (jsonio.dump_text(block["json"]) if "json" in block else text_in(block) for block in blocks)
        return "\n".join(filter(None, texts))


class AlternatingMessages(Messages):
    """Many models demand that roles alternate, so an edited message joins a neighbour of its own role."""

    def _edited(self, as_sent: list[Raw]) -> tuple[list[Any], list[Raw]]:
        edited = super()._edited(as_sent)
        untouched = set(map(id, as_sent))
        values: list[Any] = []
        raws: list[Raw] = []
        for value, raw in zip(*edited, strict=True):
            if not value["content"] and id(raw) not in untouched:
                continue
            if values and values[-1]["role"] == value["role"] and {id(raw), id(raws[-1])} - untouched:
                values[-1] = values[-1] | {"content": values[-1]["content"] + value["content"]}
                raws[-1] = Raw(jsonio.dumps(values[-1]))
            else:
                values.append(value)
                raws.append(raw)
        return values, raws


def split_hidden_turns(message: Json, hidden: list[Json], shown: Json) -> tuple[list[Json], Json]:
    """Return the hidden turns and the client's `message`, without the overlap between them.

    A client that was streamed a re-ask has one message for several turns. The last is rebuilt from `shown`.
    """
    has, last_turn = message["content"], shown.get("last_turn")
    if shown.get("reasoning") and not any(REASONING in block for block in has):
        # The client keeps no reasoning, and each signature covers the reasoning before it.
        hidden = [each | {"content": [b for b in each["content"] if REASONING not in b]} for each in hidden]
        last_turn = last_turn and [block for block in last_turn if REASONING not in block]
    if last_turn is None:
        return hidden, message
    uses = ((object_of(block.get("toolUse")), block) for block in has)
    calls = {text_of(use.get("toolUseId")): block for use, block in uses if use and not is_hosted(use)}
    rebuilt = [calls.pop(block["call"], None) if "call" in block else block for block in last_turn]
    blocks = [*filter(None, rebuilt), *calls.values()]
    cache_points = [block for block in has if "cachePoint" in block]
    return hidden, message | {"content": blocks and blocks + cache_points[-1:]}
