"""The calls of one choice: put together from whatever fragments a server sends, and written back cleanly."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from toolrein.core.conversation import Call, Tool, new_call_id
from toolrein.dialects.base import Ending, ReplyOptions, check_call_count
from toolrein.dialects.fields import arguments_of, object_of, objects_of, text_of
from toolrein.dialects.text_calls import TextCall

MAX_CHOICES = 128
CALL_KEYS = ("tool_calls", "function_call")
_CUT_OFF_REASONS = ("length", "content_filter", "error", "abort")
_OWN_KEYS = ("index", "id", "type", "function", "custom", "name", "arguments", "input")


class ChatContext(Struct, frozen=True):
    """What a reply needs to know of its request."""

    tools: Sequence[Tool]
    structured: bool  # the client parses the text as JSON
    usage_is_ours: bool  # we asked for the usage chunk, so the client does not expect it
    legacy_id: Callable[[str, str], str]
    legacy: bool  # the client uses OpenAI's deprecated `functions`, not `tools`
    options: ReplyOptions


@dataclass(slots=True)
class _Fragment:
    """One streamed piece of a call. A call's later fragments are merged into its first, which is its `native`."""

    id: str
    name: str
    parts: list[str]
    free_text: bool
    legacy: bool  # it came as the deprecated `function_call`
    extras: dict[str, Any] = field(default_factory=dict)  # such as a thought signature
    inner_extras: dict[str, Any] = field(default_factory=dict)
    doubtful: bool = False  # it may be only the previous call's name again, so it counts only with arguments
    may_repeat: "_Fragment | None" = None  # the call before it, if that has an id and this has none

    @property
    def arguments(self) -> str:
        return "".join(self.parts)

    def is_whole(self) -> bool:
        try:
            return isinstance(json.loads(self.arguments, strict=False), dict)
        except (ValueError, RecursionError):
            return False


def filled(value: Any) -> Any:
    """The value, or None for an object of empty strings, which some servers send in every unused member."""
    return None if isinstance(value, dict) and all(each in ("", None) for each in value.values()) else value


def has_calls(message: dict[str, Any]) -> bool:
    return bool(message.get("tool_calls") or filled(message.get("function_call")))


def _read_fragment(entry: dict[str, Any], legacy: bool = False) -> _Fragment:
    custom = filled(entry.get("custom"))
    free_text = bool(custom) or entry.get("type") == "custom"
    inner = object_of(custom or entry.get("function")) or entry
    return _Fragment(
        id=text_of(entry.get("id")),
        name=text_of(inner.get("name")),
        parts=[arguments_of(inner.get("input" if inner.get("arguments") is None else "arguments"))],
        free_text=free_text,
        legacy=legacy,
        extras=_extras(entry),
        inner_extras={} if inner is entry else _extras(inner),
    )


def _extras(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in _OWN_KEYS and value is not None}


class Collector:
    def __init__(self, context: ChatContext) -> None:
        self._context = context
        self._fragments: list[_Fragment] = []
        self._by_index: dict[int | str, _Fragment] = {}
        self._by_id: dict[str, _Fragment] = {}
        self._last: _Fragment | None = None
        self._from_text = False

    def __bool__(self) -> bool:
        return bool(self._fragments)

    def take(self, message: dict[str, Any], *, whole: bool) -> int:
        """Move the calls out of a `whole` message, or their fragments out of a delta. Returns the arguments' length."""
        entries = objects_of(message.pop("tool_calls", None), "tool_calls")
        found: list[tuple[object, _Fragment]] = [
            (entry.get("index"), _read_fragment(entry)) for entry in entries
        ]
        if legacy := object_of(message.pop("function_call", None)):
            found.append(("legacy", _read_fragment(legacy, legacy=True)))
        for index, fragment in found:
            if fragment.id or fragment.name or fragment.parts[0] or fragment.extras:
                self._add(None if whole else self._call_continued_by(index, fragment), index, fragment)
        return sum(len(fragment.parts[0]) for _, fragment in found)

    def take_text(self, calls: Sequence[TextCall]) -> None:
        self._from_text = True
        for name, arguments in calls[:1] if self._context.legacy else calls:
            self._add(None, None, _Fragment("", name, [arguments], False, self._context.legacy))

    def _add(self, call: _Fragment | None, index: object, fragment: _Fragment) -> None:
        if call is None:
            check_call_count(len(self._fragments) + 1)
            self._fragments.append(call := fragment)
        else:
            call.id = call.id or fragment.id
            call.name += "" if fragment.name == call.name else fragment.name
            call.parts += fragment.parts
            call.free_text |= fragment.free_text
            call.extras |= fragment.extras
            call.inner_extras |= fragment.inner_extras
        self._last = call
        self._by_id.setdefault(call.id, call)
        if isinstance(index, int | str):
            self._by_index[index] = call

    def _call_continued_by(self, index: object, fragment: _Fragment) -> _Fragment | None:
        """The call that a fragment continues, or None if it starts one. Servers reuse or omit ids and indices."""
        call = self._by_index.get(index) if isinstance(index, int | str) else self._last
        if call is None:
            return None
        if fragment.id and fragment.id != call.id:
            call = self._by_id.get(fragment.id, call)
        other_id = bool(fragment.id and call.id and fragment.id != call.id)
        if not fragment.name or not call.name:
            return None if other_id and call.is_whole() else call
        if fragment.name != call.name:
            return call if not other_id and self._is_rest_of_name(call, fragment.name) else None
        start = fragment.parts[0].lstrip()[:1]
        if other_id:
            return None if start in ("", "{") or call.free_text else call
        if fragment.id or fragment.legacy or start not in ("", "{") or not call.is_whole():
            return call
        fragment.doubtful = True
        fragment.may_repeat = call if call.id else None
        return None

    def _is_rest_of_name(self, call: _Fragment, more: str) -> bool:
        names = [tool.name for tool in self._context.tools]
        return not call.arguments and any(name.startswith(call.name + more) for name in names)

    def _join_repeats(self) -> None:
        """A call's name again, with the same arguments or after `{}`, is that call: a new one would have an id."""
        for fragment in self._fragments:
            call = fragment.may_repeat
            if call and not fragment.id and call.arguments.strip() in ("{}", fragment.arguments.strip()):
                call.parts, fragment.parts = call.parts + fragment.parts, []
                self._last = call if self._last is fragment else self._last

    def calls(self, finish_reason: str | None, ended: bool) -> list[Call]:
        self._join_repeats()
        fragments = [fragment for fragment in self._fragments if fragment.arguments or not fragment.doubtful]
        stopped_early = finish_reason in _CUT_OFF_REASONS
        calls = []
        for fragment in fragments:
            # Some servers close cut-off JSON themselves, so the last call counts as cut even if it parses.
            was_cut = stopped_early and (fragment is self._last or not fragment.is_whole())
            cut_off = was_cut or not ended
            arguments = fragment.arguments
            if not (fragment.free_text or cut_off or arguments.strip()):
                arguments = "{}"
            call_id = self._context.legacy_id(fragment.name, arguments) if fragment.legacy else fragment.id
            calls.append(
                Call(
                    call_id or new_call_id(),
                    fragment.name,
                    arguments,
                    fragment.free_text,
                    cut_off,
                    fragment.legacy,
                    fragment,
                    self._from_text,
                    id_is_lost=not call_id,
                )
            )
        return calls

    def write(self, calls: Sequence[Call]) -> dict[str, Any]:
        """The members of a message that carry `calls`."""
        written: dict[str, Any] = {}
        for call in calls:
            fragment: _Fragment = call.native
            entry = call_entry(call)
            entry[entry["type"]] |= fragment.inner_extras
            if fragment.legacy:
                written["function_call"] = entry[entry["type"]]
            else:
                written.setdefault("tool_calls", []).append(entry | fragment.extras)
        # Gemini signs only the first call of a batch, and checks whichever comes first on replay.
        if "tool_calls" in written and (signature := self._fragments[0].extras.get("extra_content")):
            written["tool_calls"][0].setdefault("extra_content", signature)
        return written


def call_entry(call: Call) -> dict[str, Any]:
    kind, payload = ("custom", "input") if call.free_text else ("function", "arguments")
    return {"id": call.id, "type": kind, kind: {"name": call.name, payload: call.arguments}}


def finish_reason_for(ending: Ending, upstream_reason: str | None) -> str | None:
    if ending.released:
        return "function_call" if all(call.native.legacy for call in ending.released) else "tool_calls"
    # The SDK's helpers raise on `length`, and a loop would wait for calls after `tool_calls`.
    return "stop" if ending.notes or upstream_reason in CALL_KEYS else upstream_reason
