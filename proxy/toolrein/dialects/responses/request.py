"""A Responses request: its `input` and tools, read for policy and edited for the provider."""

import secrets
import time
from collections.abc import Sequence, Set
from functools import partial
from typing import Any

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.conversation import Call, Message, ModelTurn, Result, Tool
from toolrein.core.errors import BadRequest
from toolrein.dialects.base import GAP, HistoryReader, Reply, ReplyOptions, Request, estimate_tokens
from toolrein.dialects.body import Body, expect
from toolrein.dialects.call_ids import UpstreamIds
from toolrein.dialects.context_keys import compaction_keys
from toolrein.dialects.fields import object_of, text_of
from toolrein.dialects.messages import Messages, Rewrite, TextWalker
from toolrein.dialects.responses.calls import call_item, call_name, is_x_search
from toolrein.dialects.responses.chain import ResponseChain
from toolrein.dialects.responses.events import as_stream
from toolrein.dialects.responses.items import (
    CUSTOM,
    Item,
    looks_like_call,
    message_text,
    payload_of,
    runner_of,
    summarize,
    type_of,
    user_message,
)
from toolrein.dialects.responses.reply import ResponsesContext, ResponsesWhole
from toolrein.dialects.responses.stream import ResponsesStream, ResponsesStreamFromWhole
from toolrein.dialects.responses.synthetic import replay_edits
from toolrein.dialects.responses.tools import DECLARING, ResponsesCatalog

_CLIENT_ITEMS = ("additional_tools", "configuration_update", "compaction", "compaction_trigger")
_HOSTED_OUTPUTS = ("program_output", "clock_call_output", "multi_agent_call_output")
_TOOL_OPTIONS = ("tool_choice", "parallel_tool_calls")
_MEDIA = ("input_image", "input_file", "input_audio", "computer_screenshot", "image_generation_call")
_TEXTS = TextWalker(
    skip_keys=frozenset(
        {"role", "type", "id", "call_id", "name", "namespace", "status", "phase", "caller"}
        | {"server_label", "approval_request_id", "encrypted_content", "fingerprint", "file_id"}
    ),
    skip_object=lambda part: part.get("type") in (*_MEDIA, *DECLARING, "reasoning", "compaction"),
    data_keys=frozenset({"arguments", "env"}),
)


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
        hosted = hosted or (kind == CUSTOM and is_x_search(item, self._catalog))
        if kind == "message" and item.get("role") != "assistant":
            content = self._text(item.get("content"))
            self.history.append(Message("user" if item.get("role") == "user" else "system", content))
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


def _with_id(ids: UpstreamIds, item: Item) -> Item:
    if not (call_id := text_of(item.get("call_id"))):
        return item
    given = (
        ids.of_call(call_id, text_of(item.get("name"))) if looks_like_call(item) else ids.of_result(call_id)
    )
    return item if given == call_id else {**item, "call_id": given}


def _read_items(value: object) -> list[Item]:
    if isinstance(value, str):
        return [{"role": "user", "content": value}]
    if not isinstance(value, list | None):
        raise BadRequest("`input` must be a string or an array.")
    return [expect(item, dict, f"input[{position}]") for position, item in enumerate(value or ())]


def _refuse_ungovernable_forms(body: Body) -> None:
    if body.optional("background", bool):
        raise BadRequest(
            "toolrein cannot judge the tool calls of a background response, which are fetched later. "
            "Leave out `background`, and use `stream` for a long reply."
        )
    if body.get("prompt") is not None:
        raise BadRequest(
            "toolrein cannot see the tools of a saved `prompt`. Send its instructions and tools in the request."
        )


class ResponsesRequest(Request):
    dialect = "responses"
    _our_tool: str | None = None

    def __init__(self, data: bytes) -> None:
        body = self._body = Body(data, unparsed=("tools",))
        _refuse_ungovernable_forms(body)
        self.model = body.optional("model", str) or ""
        self.stream = body.optional("stream", bool) or False
        self.max_output = body.count("max_output_tokens")
        self._items = _read_items(body.get("input"))
        self._messages = Messages(body, "input", self._items)
        for position, item in replay_edits(self._items):
            self._messages.replace(position, item)
        self._chain = ResponseChain(body, self._messages)
        self.continues = self._chain.key
        self.builds_on = compaction_keys(self._items)
        self._read_tools(inherited=[])
        self._reader = ResponsesHistory(self._messages.values, self._catalog)
        self.history = self._reader.history
        if instructions := text_of(body.get("instructions")):
            self.history.insert(0, Message("system", instructions))

    def resume(self, state: Any) -> None:
        self._chain.resume(state)
        if state["declared"]:
            self._read_tools(state["declared"])

    def _read_tools(self, inherited: list[Item]) -> None:
        catalog = self._catalog = ResponsesCatalog(self._body.raw("tools"), self._items, inherited)
        self.tools = catalog.tools
        self.forced, chosen = self._read_choice()
        if any(tool.name not in catalog.active for tool in self.tools):
            chosen = catalog.active if chosen is None else chosen & catalog.active
        self.callable = chosen
        self.hide(frozenset())

    def _read_choice(self) -> tuple[Sequence[str], Set[str] | None]:
        choice, catalog = self._body.get("tool_choice"), self._catalog
        if choice == "none":
            return (), frozenset()
        if isinstance(choice, str | None):
            return [tool.name for tool in self.tools] if choice == "required" else (), None
        if not isinstance(choice, dict):
            raise BadRequest("`tool_choice` must be a string or an object.")
        if choice.get("type") != "allowed_tools":
            return catalog.named_by(choice), frozenset(catalog.named_by(choice))
        listed = expect(choice.get("tools"), list, "tool_choice.tools")
        names = [
            name for each in listed for name in catalog.named_by(expect(each, dict, "tool_choice.tools[]"))
        ]
        return names if choice.get("mode") == "required" else (), frozenset(names)

    def hide(self, names: Set[str], extra: Tool | None = None) -> None:
        body, catalog = self._body, self._catalog
        catalog.hide(names)
        self._our_tool = extra.name if extra else None
        body.reset("tools", *_TOOL_OPTIONS)
        listed = catalog.listed()
        if extra:
            listed = list(jsonio.loads(body.raw("tools")) or ()) if listed is None else listed
            function = {"type": "function", "name": extra.name, "description": extra.description}
            listed.append({**function, "parameters": Raw(extra.schema), "strict": False})
        if listed:
            body.set("tools", listed)
        elif listed is not None:
            body.remove("tools")
        for position, item in catalog.declaring.items():
            if (pruned := catalog.pruned(item)) is not self._messages.values[position]:
                self._messages.replace(position, pruned)
        choice = object_of(body.get("tool_choice"))
        if self.tools and not extra and all(tool.name in catalog.hidden for tool in self.tools):
            body.remove(*_TOOL_OPTIONS)
        elif choice.get("type") == "allowed_tools":
            left = [entry for entry in choice["tools"] if not catalog.is_hidden(entry)]
            if left != choice["tools"]:
                body.set("tool_choice", {**choice, "tools": left} if left else "none")

    def mask(self, rewrite: Rewrite) -> None:
        if self._items:
            self._messages.mask(_TEXTS, rewrite)
        if instructions := self._body.get("instructions"):
            self._body.set("instructions", _TEXTS.walk(instructions, rewrite))

    def use_ids(self, ids: UpstreamIds) -> None:
        if not self.continues:  # else the provider has the earlier calls, under the ids that it was given
            self._messages.transform(partial(_with_id, ids))

    def rewrite(self, result: Result, text: str) -> None:
        self._messages.replace(result.native, with_text(self._messages.values[result.native], text))

    def restore(self, turn: ModelTurn, messages: list[Any], shown: Any) -> None:
        self._messages.insert(turn.native[0], messages)
        remove_repeats(self._messages, turn.native, shown or [])

    def notice(self, text: str) -> list[Any]:
        return [user_message(text)]

    def own_reply(self, calls: Sequence[Call]) -> bytes:
        self._chain.own_id = "resp_" + secrets.token_hex(24)
        response = {
            "id": self._chain.own_id,
            "object": "response",
            "created_at": int(time.time()),
            "status": "completed",
            "model": self.model,
            "output": [call_item(call, self._catalog) for call in calls],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": 0,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": 0,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": 0,
            },
        }
        return as_stream(response) if self.stream else jsonio.dumps(response)

    def encode(self) -> bytes:
        return self._chain.encode()

    def input_estimate(self) -> int:
        return self._chain.stored_tokens + estimate_tokens(len(self.encode()), self._reader.attachments)

    def reply(self, streamed: bool, options: ReplyOptions) -> Reply:
        settings = [self._body.get("text"), *(item.get("text") for item in self._catalog.declaring.values())]
        formats = [object_of(each["format"]) for each in map(object_of, settings) if "format" in each]
        structured = bool(formats) and formats[-1].get("type") not in (None, "text")
        context = ResponsesContext(self._catalog, self._chain, structured, options, self._our_tool)
        if streamed:
            return ResponsesStream(context)
        return ResponsesStreamFromWhole(context) if self.stream else ResponsesWhole(context)
