"""Replies that are nothing but calls written as text, as models do when a server's template is off."""

import re
from collections.abc import Set
from typing import NamedTuple

from toolrein.core import jsonio
from toolrein.core.json_text import with_escapes

_TAGS = ("<tool_call>", "<function_call>", "<function=", "[TOOL_CALLS]", "<|python_tag|>")
_FIRST_KEYS = ("name", "tool", "tool_name", "function", "type", "id", "arguments", "parameters")
_OPENINGS = (
    *_TAGS,
    *(
        f'{fence}{bracket}{{"{key}"'
        for fence in ("", "```", "```json", "```tool_call")
        for bracket in ("", "[")
        for key in _FIRST_KEYS
    ),
)
_LONGEST_OPENING = 200  # with its white space
_BLOCK = re.compile(r"<(tool_call|function_call|function)(?:=([^>]{1,512}))?>(.*?)(?:</\1>|\Z)\s*", re.DOTALL)
_NAME_KEYS = ("name", "tool", "tool_name", "function")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


class TextCall(NamedTuple):
    name: str
    arguments: str


class TextCallDetector:
    """Holds back the start of a reply's text for as long as it may turn out to be a call."""

    def __init__(self, names: Set[str]) -> None:
        self._names = names
        self._held: list[str] | None = []
        self._is_likely = False

    def feed(self, text: str) -> str:
        if self._held is None:
            return text
        self._held.append(text)
        if self._is_likely:
            return ""
        so_far = "".join(self._held)
        start = "".join(so_far[:_LONGEST_OPENING].split())
        self._is_likely = start.startswith(_OPENINGS)
        undecided = len(so_far) < _LONGEST_OPENING and any(opening.startswith(start) for opening in _OPENINGS)
        return "" if self._is_likely or undecided else self.flush()

    def flush(self) -> str:
        held, self._held = self._held, None
        return "".join(held or ())

    def calls(self) -> list[TextCall]:
        return read_text_calls("".join(self._held or ()), self._names)


def read_text_calls(text: str, names: Set[str]) -> list[TextCall]:
    """Empty unless all of `text` is calls. Untagged JSON counts only if it names one of the client's tools."""
    text = text.strip()
    if _BLOCK.match(text):
        calls, position = [], 0
        while block := _BLOCK.match(text, position):
            _, name, inner = block.groups()
            calls += [TextCall(name, inner.strip())] if name else _from_json(inner) or [_unreadable(inner)]
            position = block.end()
        return calls if position == len(text) else []
    if tag := next((tag for tag in _TAGS if text.startswith(tag)), None):
        return _from_json(text.removeprefix(tag))
    if text.startswith("```") and text.endswith("```"):
        text = text[3:-3].removeprefix("json").removeprefix("tool_call")
    calls = _from_json(text)
    return calls if all(call.name in names for call in calls) else []


def _unreadable(inner: str) -> TextCall:
    """A call with invalid arguments, so that it is denied as malformed and the model can try again."""
    name = re.search(r'"name"\s*:\s*"([^"]{1,512})"', inner)
    return TextCall(name[1] if name else "", f"<tool_call>{inner}")


def _from_json(text: str) -> list[TextCall]:
    data = with_escapes(text.strip()).encode("utf-8", "backslashreplace")
    try:
        calls = [_one(bytes(each)) for each in (jsonio.elements(data) if data.startswith(b"[") else [data])]
    except jsonio.BadJson:
        return []
    return [call for call in calls if call] if all(calls) else []


def _one(data: bytes) -> TextCall | None:
    found = jsonio.members(data)
    if bytes(found.get("function", b"")).startswith(b"{"):
        found = jsonio.members(found["function"])
    if not found.keys() <= {*_NAME_KEYS, *_ARGUMENT_KEYS, "type", "id"}:
        return None
    name = next((jsonio.loads(found[key]) for key in _NAME_KEYS if key in found), None)
    arguments = next((bytes(found[key]) for key in _ARGUMENT_KEYS if key in found), b"{}")
    text = jsonio.loads(arguments) if arguments.startswith(b'"') else arguments.decode()
    return TextCall(name, text) if isinstance(name, str) else None
