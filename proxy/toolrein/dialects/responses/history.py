"""`input`, read into the neutral history."""

from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import Call, Message, ModelTurn, Result
from toolrein.dialects.base import GAP, HistoryReader
from toolrein.dialects.fields import object_of, text_of
from toolrein.dialects.messages import Messages
from toolrein.dialects.responses.calls import call_name
from toolrein.dialects.responses.items import (
    CUSTOM,
    Item,
    looks_like_call,
    message_text,
    payload_of,
    runner_of,
    type_of,
)
from toolrein.dialects.responses.tools import ResponsesCatalog

_CLIENT_ITEMS = ("additional_tools", "configuration_update", "compaction", "compaction_trigger")
_HOSTED_OUTPUTS = ("program_output", "clock_call_output", "multi_agent_call_output")


class ResponsesHistory(HistoryReader):
    """The items that the model made in a row are one turn, whose `native` lists their positions."""

    def __init__(self, items: list[Item | None], catalog: ResponsesCatalog) -> None:
        super().__init__()
        self._catalog = catalog
        self._hosted_ids: set[str] = set()
        for position, item in enumerate(items):
            if item is not None and type_of(item) not in _CLIENT_ITEMS:
                self._read(item, position)

    def _read(self, item: Item, position: int) -> None:
        kind, call_id = type_of(item), text_of(item.get("call_id") or item.get("id"))
        hosted = runner_of(item) == "server" or call_id in self._hosted_ids or kind in _HOSTED_OUTPUTS
        if kind == "message" and item.get("role") != "assistant":
            role = item.get("role")
            self.history.append(
                Message("user" if role == "user" else "system", self._text(item.get("content")))
            )
        elif kind == "mcp_approval_response":
            self.history.append(Message("system", ""))  # separates two model turns, and is not the user
        elif kind.endswith("_output") and not hosted:
            self._read_result(item, call_id, position)
        else:
            turn = self.history[-1] if self.history else None
            if not isinstance(turn, ModelTurn):
                self.history.append(turn := ModelTurn("", [], []))
            turn.native.append(position)
            turn.text += message_text(item)
            self.attachments += [
                text.encode("ascii", "replace")
                for key in ("encrypted_content", "result")
                if (text := text_of(item.get(key)))
            ]
            if hosted and call_id:
                self._hosted_ids.add(call_id)
            elif looks_like_call(item):
                call = Call(call_id, call_name(item, self._catalog), payload_of(item), kind == CUSTOM)
                turn.calls.append(call)
                self._calls[call_id] = call

    def _read_result(self, item: Item, call_id: str, position: int) -> None:
        output, attachments = item.get("output"), len(self.attachments)
        failed = item.get("status") == "failed"
        if item["type"] == "shell_call_output" and isinstance(output, list):
            runs = [object_of(run) for run in output]
            text = "\n".join(
                printed for run in runs for key in ("stdout", "stderr") if (printed := text_of(run.get(key)))
            )
            outcomes = [object_of(run.get("outcome")) for run in runs]
            failed |= any(each.get("type") == "timeout" or each.get("exit_code") for each in outcomes)
        elif item["type"] == "tool_search_output":
            text = jsonio.dump_text(item.get("tools"))
        else:
            text = self._text(output)
        media = b"".join(self.attachments[attachments:])
        self.history.append(Result(self._calls.get(call_id), call_id, text, failed, media, position))

    def _text(self, content: object) -> str:
        texts = []
        for part in content if isinstance(content, list) else [content]:
            text = part.get("text") if isinstance(part, dict) else part
            if isinstance(text, str):
                texts.append(text)
            elif part is not None:
                self.attachments.append(jsonio.dumps(part))
        return "\n".join(texts)


def with_text(item: Item, text: str) -> Item:
    """A tool's output item with its text replaced. Unchanged if its type has no text."""
    output = item.get("output")
    if item["type"] == "tool_search_output" or isinstance(output, dict):
        return item
    if item["type"] == "shell_call_output" and isinstance(output, list):
        runs = [{**object_of(run), "stdout": "", "stderr": ""} for run in output]
        return {**item, "output": [{**runs[0], "stdout": text}, *runs[1:]]} if runs else item
    parts = output if isinstance(output, list) else []
    media = [part for part in parts if isinstance(part, dict) and "text" not in part]
    return {**item, "output": [{"type": "input_text", "text": text}, *media] if media else text}


def summarize(item: Item) -> dict[str, Any]:
    """Enough of an item to recognize it in a later request, even if the client has dropped its id."""
    encrypted = text_of(item.get("encrypted_content"))[-32:]
    return {"id": item.get("id"), "type": type_of(item), "text": message_text(item), "seal": encrypted}


def remove_repeats(messages: Messages, positions: list[int], shown: list[dict[str, Any]]) -> None:
    """Remove from a turn the items that were streamed from hidden turns, which restoring those would repeat."""
    left = list(shown)
    for position in positions:
        if (item := messages.values[position]) is None:
            continue
        seen = summarize(item)
        if same := next((each for each in left if _is_same(seen, each)), None):
            left.remove(same)
            messages.replace(position, None)
        elif seen["text"] and not seen["id"]:
            # The client may have joined the texts of the whole reply into one message.
            opening = "".join(each["text"] for each in left)
            rest = seen["text"].removeprefix(opening).removeprefix(GAP)
            if opening and seen["text"].startswith(opening):
                left = [each for each in left if not each["text"]]
                messages.replace(position, {**item, "content": rest} if rest else None)


def _is_same(seen: dict[str, Any], shown: dict[str, Any]) -> bool:
    if seen["id"]:
        return bool(seen["id"] == shown["id"])
    return all(seen[key].strip() == shown[key].strip() for key in ("type", "text", "seal"))
