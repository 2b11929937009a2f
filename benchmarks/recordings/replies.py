"""Reads a reply as a client would, with none of the proxy's own parsers, which are what is being checked."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from benchmarks.recordings.exchanges import Answer
from toolrein.dialects.eventstream import FrameReader

_CLIENT_ITEMS = {
    "function_call",
    "custom_tool_call",
    "shell_call",
    "local_shell_call",
    "apply_patch_call",
    "computer_call",
    "tool_search_call",
}
_NAMES = ("role", "type", "id", "name", "format", "toolUseId")  # repeated in a stream, and not continued


class SeenCall(NamedTuple):
    """A call that a client would run."""

    id: str | None
    name: str
    arguments: Any
    is_function: bool = True  # its arguments should be a JSON object


def parsed(text: str | bytes) -> Any:
    """The JSON value, or else the text itself."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def objects_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from objects_in(child)


def events_of(answer: Answer) -> list[Any] | None:
    """None if it is not a stream."""
    if "amazon.eventstream" in answer.content_type:
        frames = [(f.headers.get(":event-type"), parsed(f.payload)) for f in FrameReader().feed(answer.body)]
        return [
            parsed(base64.b64decode(value["bytes"])) if kind == "chunk" else {kind or "exception": value}
            for kind, value in frames
        ]
    if "event-stream" not in answer.content_type:
        return None
    blocks = answer.body.decode().replace("\r\n", "\n").split("\n\n")
    data = ("\n".join(re.findall(r"^data: ?(.*)", block, re.MULTILINE)) for block in blocks)
    return [parsed(each) for each in data if each.strip()]


def value_of(answer: Answer) -> Any:
    """The parsed body, or a stream's events."""
    events = events_of(answer)
    return parsed(answer.body) if events is None else events


def folded(dialect: str | None, answer: Answer) -> Any:
    """The whole reply, however a stream cut it into events."""
    events = events_of(answer)
    if events is None or dialect is None:
        return value_of(answer)
    return _FOLDS[dialect]([event for event in events if isinstance(event, dict)])


def _extend(whole: dict[str, Any], delta: dict[str, Any]) -> None:
    for key, value in delta.items():
        if value in (None, "", [], {}):
            continue
        if isinstance(value, dict):
            _extend(whole.setdefault(key, {}), value)
        elif isinstance(value, str | list) and key not in _NAMES and type(whole.get(key)) is type(value):
            whole[key] = whole[key] + value
        else:
            whole[key] = value


def _stated(value: dict[str, Any], *but: str) -> dict[str, Any]:
    return {key: each for key, each in value.items() if each not in (None, "") and key not in but}


def _fold_chat(chunks: list[dict[str, Any]]) -> Any:
    reply: dict[str, Any] = {}
    choices: dict[int, dict[str, Any]] = {}
    for chunk in chunks:
        reply |= _stated(chunk, "choices", "obfuscation")  # which is padding, and differs with each chunk
        for choice in chunk.get("choices") or ():
            whole = choices.setdefault(choice.get("index") or 0, {"message": {}, "calls": {}})
            whole |= _stated(choice, "delta", "index")
            delta = choice.get("delta") or {}
            _extend(whole["message"], _stated(delta, "tool_calls"))
            for call in delta.get("tool_calls") or ():
                key = call.get("index", call.get("id"))
                _extend(whole["calls"].setdefault(key, {}), _stated(call, "index"))
    for whole in choices.values():
        if calls := whole.pop("calls"):
            whole["message"]["tool_calls"] = list(calls.values())
    return reply | {"choices": list(choices.values())}


def _fold_responses(events: list[dict[str, Any]]) -> Any:
    """Each item as it ended, the deltas that led to it, and the events about the whole response."""
    items, deltas, others = [], {}, []
    for event in events:
        kind = event.get("type", "")
        if kind == "response.output_item.done":
            items.append(event["item"])
        elif isinstance(event.get("delta"), str):
            _extend(deltas, {f"{kind} {event.get('item_id')}": event["delta"]})
        elif not re.search("output_item.added|function_call_arguments|custom_tool_call_input", kind):
            others.append({k: v for k, v in event.items() if k not in ("sequence_number", "output_index")})
    return {"output": items, "deltas": deltas, "events": others}


def _fold_anthropic(events: list[dict[str, Any]]) -> Any:
    blocks: dict[int, dict[str, Any]] = {}
    others = []
    for event in events:
        if event.get("type") == "content_block_start":
            blocks[event["index"]] = dict(event["content_block"])
        elif event.get("type") == "content_block_delta":
            _extend(blocks.setdefault(event["index"], {}), _stated(event["delta"], "type"))
        elif event.get("type") not in ("content_block_stop", "ping"):
            others.append(event)
    for block in blocks.values():
        if "partial_json" in block:
            block["input"] = parsed(block.pop("partial_json"))
    return {"content": list(blocks.values()), "events": others}


def _fold_gemini(chunks: list[dict[str, Any]]) -> Any:
    reply: dict[str, Any] = {}
    candidates: dict[int, dict[str, Any]] = {}
    for chunk in chunks:
        reply |= _stated(chunk, "candidates")
        for candidate in chunk.get("candidates") or ():
            whole = candidates.setdefault(candidate.get("index", 0), {"content": {"parts": []}})
            whole |= _stated(candidate, "content", "index")
            parts = (candidate.get("content") or {}).get("parts") or ()
            whole["content"]["parts"] += [part for part in parts if part != {"text": ""}]
    return reply | {"candidates": list(candidates.values())}


def _fold_converse(events: list[dict[str, Any]]) -> Any:
    reply: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    for kind, event in (pair for each in events for pair in each.items()):
        if kind.startswith("contentBlock"):
            block = blocks.setdefault(event["contentBlockIndex"], {})
            _extend(block, event.get("start") or event.get("delta") or {})
        else:
            reply[kind] = _stated(event, "p")  # which is padding
    for use in (block["toolUse"] for block in blocks.values() if "toolUse" in block):
        use["input"] = parsed(use.get("input", "{}"))
    return reply | {"content": list(blocks.values())}


_FOLDS: dict[str, Callable[[list[dict[str, Any]]], Any]] = {
    "chat": _fold_chat,
    "responses": _fold_responses,
    "anthropic": _fold_anthropic,
    "gemini": _fold_gemini,
    "converse": _fold_converse,
}


def calls_in(value: Any) -> list[SeenCall]:
    """Whatever has the shape of a client's call in any dialect, or of a piece of one, at any depth."""
    return [call for each in objects_in(value) for call in _calls_at(each)]


def _calls_at(value: dict[str, Any]) -> Iterator[SeenCall]:
    kind = str(value.get("type"))
    for entry in value["tool_calls"] if isinstance(value.get("tool_calls"), list) else ():
        inner = entry.get("function") or entry.get("custom") or {}
        arguments = inner.get("arguments", inner.get("input"))
        yield SeenCall(entry.get("id"), inner.get("name", ""), arguments, "input" not in inner)
    if isinstance(inner := value.get("function_call"), dict) and any(inner.values()):
        yield SeenCall(None, inner.get("name", ""), inner.get("arguments"))
    if kind in _CLIENT_ITEMS and not _ran_at_provider(value):
        name = value.get("name") or kind.removesuffix("_call")
        yield SeenCall(value.get("call_id"), name, value.get("arguments"), kind == "function_call")
    if kind.startswith("response.function_call_arguments"):
        yield SeenCall(value.get("item_id"), "", value.get("delta"))
    if kind == "tool_use":
        yield SeenCall(value.get("id"), value.get("name", ""), value.get("input"))
    if isinstance(inner := value.get("functionCall"), dict):
        yield SeenCall(inner.get("id"), inner.get("name", ""), inner.get("args"))
    if (
        isinstance(inner := value.get("toolUse"), dict)
        and "name" in inner
        and inner.get("type") != "server_tool_use"
    ):
        yield SeenCall(inner.get("toolUseId"), inner["name"], inner.get("input"))


def _ran_at_provider(item: dict[str, Any]) -> bool:
    in_container = str((item.get("environment") or {}).get("type")).startswith("container")
    by_xai = item["type"] == "custom_tool_call" and str(item.get("call_id")).startswith(
        ("xs_call", "ws_call")
    )
    return in_container or by_xai or item.get("execution") == "server"
