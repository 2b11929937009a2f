"""Finds a call in bytes meant for a client, as an SDK would. It shares no code with the dialects."""

import json
import re
from itertools import product


def _at(value, *path):
    """Everything under a path of keys, where `*` is each element of an array."""
    if not path:
        return [value]
    if path[0] == "*":
        return [found for each in value for found in _at(each, *path[1:])] if isinstance(value, list) else []
    return _at(value[path[0]], *path[1:]) if isinstance(value, dict) and path[0] in value else []


def _chat(frame):
    holders = _at(frame, "choices", "*", "delta") + _at(frame, "choices", "*", "message")
    return any(
        found for each in holders for key in ("tool_calls", "function_call") for found in _at(each, key)
    )


def _responses(frame):
    items = _at(frame, "item") + _at(frame, "output", "*") + _at(frame, "response", "output", "*")
    events = ("response.function_call_arguments.", "response.custom_tool_call_input.")
    return any(kind in ("function_call", "custom_tool_call") for kind in _at(items, "*", "type")) or any(
        str(kind).startswith(events) for kind in _at(frame, "type")
    )


def _anthropic(frame):
    blocks = _at(frame, "content_block") + _at(frame, "content", "*") + _at(frame, "message", "content", "*")
    return "tool_use" in _at(blocks, "*", "type")


def _gemini(frame):
    parts = _at(frame, "candidates", "*", "content", "parts", "*")
    return any(_at(parts, "*", "functionCall") + _at(parts, "*", "function_call"))


def _converse(frame):
    blocks = _at(frame, "start") + _at(frame, "output", "message", "content", "*")
    return any(_at(each, "type") != ["server_tool_use"] for each in _at(blocks, "*", "toolUse"))


_HAS_CALL = {
    "chat": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "converse": _converse,
}


_MAY_HAVE_CALL = re.compile(r"[cC]all|tool_use|toolUse|\\u00")
# Parsers differ in which of a repeated key's values they keep.
_PARSERS = (json.JSONDecoder(), json.JSONDecoder(object_pairs_hook=lambda pairs: dict(reversed(pairs))))


def _payloads(data):
    """Those of Amazon's binary frames."""
    while len(data) >= 16:
        total, headers = int.from_bytes(data[:4]), int.from_bytes(data[4:8])
        yield data[12 + headers : total - 4].decode(errors="replace")
        data = data[max(total, 16) :]


def _frames(data):
    text = data.decode(errors="replace").lstrip("\ufeff \t\r\n")
    if text.startswith(("{", "[")):
        texts = [text, text + "]"]  # an array may still be open
    elif data.startswith(b"\0"):
        texts = list(_payloads(data))
    else:
        events = filter(_MAY_HAVE_CALL.search, re.sub(r"\r\n?", "\n", text).split("\n\n"))
        texts = ["\n".join(re.findall(r"^data:(.*)", each, re.MULTILINE)) for each in events]
    for each, parser in product(filter(_MAY_HAVE_CALL.search, texts), _PARSERS):
        try:
            value = parser.decode(each)
        except (ValueError, RecursionError):
            continue
        if text.startswith("{"):
            value.pop("type", None)  # a whole reply is no event, whatever it calls itself
        yield from value if isinstance(value, list) and text.startswith("[") else [value]


def has_call(dialect, data):
    return any(map(_HAS_CALL[dialect], _frames(data)))
