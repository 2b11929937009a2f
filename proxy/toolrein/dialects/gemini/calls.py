"""Calls as they are taken out of a reply's parts, and as they are written back."""

import re
from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.conversation import Call, new_call_id
from toolrein.core.errors import UpstreamFailed
from toolrein.dialects.fields import arguments_of, objects_of, objects_within, text_of
from toolrein.dialects.fragments import joined_arguments
from toolrein.dialects.gemini.spelling import get, keys_in, spellings, without

COMPUTER = "computer_use"  # the one tool that rules see for all of `computerUse`'s functions
# A closed list, so that a name which the model makes up does not pass for an action.
ACTIONS = frozenset(
    {
        *("open_web_browser", "navigate", "search", "go_back", "go_forward", "take_screenshot"),
        *("click", "click_at", "double_click", "triple_click", "middle_click", "right_click"),
        *("hover_at", "move", "mouse_down", "mouse_up", "drag_and_drop"),
        *("type", "type_text_at", "key_combination", "hotkey", "press_key", "key_down", "key_up"),
        *("scroll", "scroll_at", "scroll_document", "wait", "wait_5_seconds"),
        *("open_app", "list_apps", "go_home", "long_press", "long_press_at"),
    }
)
_STEP = re.compile(r"""\.([^.\[\]]+)|\[([0-9]{1,9})\]|\['([^'\\]*)'\]|\["([^"\\]*)"\]""")
# Google's documented stand-in, for a call that must be signed and that the model did not sign.
UNSIGNED = "skip_thought_signature_validator"
FUNCTION_CALL = spellings("functionCall")
# Searched in the bytes, to find a call under an escaped key too, or under a repeated one that parsing drops.
_MAY_HOLD_CALL = re.compile(rb'calls?"|\\u00[4-7]', re.IGNORECASE)

Path = tuple[str | int, ...]


def as_judged(name: str, arguments: str, actions: Set[str]) -> tuple[str, str]:
    """The name and arguments that rules see: `computerUse`'s undeclared functions are one tool, with an `action`."""
    if name not in actions:
        return name, arguments
    if not arguments.startswith("{"):
        return COMPUTER, arguments
    # Joined as text: if the model sent an `action` too, that is a repeated key and the call is refused.
    rest = arguments[1:].lstrip()
    return COMPUTER, f'{{"action":"{name}"{"" if rest.startswith("}") else ","}{rest}'


def as_sent(call: Call, actions: Set[str]) -> tuple[str, bytes]:
    """The inverse of `as_judged`: the name and arguments that the client gets."""
    arguments = call.arguments.encode("utf-8", "backslashreplace")
    if call.name != COMPUTER or not actions:
        return call.name, arguments
    members = jsonio.members(arguments)
    action = jsonio.loads(members.pop("action", b"null"))
    if not isinstance(action, str) or action not in actions:
        return call.name, arguments
    return action, jsonio.dumps(members)


def _path(text: str) -> Path | None:
    steps: list[str | int] = []
    position = 1
    while (step := _STEP.match(text, position)) and len(steps) < jsonio.MAX_DEPTH:
        steps.append(int(step[2]) if step[2] else step[1] or step[3] or step[4] or "")
        position = step.end()
    return tuple(steps) if text.startswith("$") and steps and position == len(text) else None


class PartialArguments:
    """Arguments that arrive value by value, each with its JSON path."""

    def __init__(self) -> None:
        self.value: dict[str, Any] = {}
        self._open: set[Path] = set()  # strings with more to come
        self._is_broken = False

    @property
    def is_whole(self) -> bool:
        return not (self._is_broken or self._open)

    def add(self, fragment: dict[str, Any]) -> None:
        path = _path(text_of(get(fragment, "jsonPath")))
        if path is None:
            self._is_broken = True
            return
        values = [get(fragment, name) for name in ("stringValue", "numberValue", "boolValue")]
        value = next((each for each in values if each is not None), None)
        if value is not None or any(key in fragment for key in spellings("nullValue")):
            self._is_broken |= not self._put(path, value)
        if not get(fragment, "willContinue"):
            self._open.discard(path)
        elif isinstance(value, str):
            self._open.add(path)

    def _put(self, path: Path, value: object) -> bool:
        """Store a value. False if its path does not fit the values so far, or would overwrite one."""
        holder: Any = self.value
        for depth, step in enumerate(path, 1):
            if isinstance(step, int):
                if not isinstance(holder, list) or step > len(holder):
                    return False
                is_new = step == len(holder)
            elif isinstance(holder, dict):
                is_new = step not in holder
            else:
                return False
            is_last = depth == len(path)
            if is_new:
                child = value if is_last else [] if isinstance(path[depth], int) else {}
                if isinstance(holder, list):
                    holder.append(child)
                else:
                    holder[step] = child
            elif is_last:
                if not (path in self._open and isinstance(value, str) and isinstance(holder[step], str)):
                    return False
                holder[step] += value
            holder = holder[step]
        return True


def may_hold_call(data: bytes) -> bool:
    return _MAY_HOLD_CALL.search(data) is not None


def is_call_key(key: str) -> bool:
    """True if a part's key may hold a call for the client. Only `toolCall` is known to be run by the provider."""
    return key.lower().endswith(("call", "calls")) and key not in spellings("toolCall")


def check_no_call_left(reply: dict[str, Any]) -> None:
    for value in objects_within(reply):
        if any(inner and key.lower().replace("_", "") == "functioncall" for key, inner in value.items()):
            raise UpstreamFailed("The upstream's reply has a call outside the parts of a candidate.")


@dataclass(slots=True, eq=False)
class PendingCall:
    """A call that is being put together from one or more parts. It is a `Call`'s `native`."""

    key: str  # of its part
    name: str = ""
    id: str = ""  # the provider's
    texts: list[str] = field(default_factory=list)  # each `args`, as it was written
    partial: PartialArguments | None = None
    is_open: bool = False
    extras: dict[str, Any] = field(default_factory=dict)  # of the part, such as its signature
    inner_extras: dict[str, Any] = field(default_factory=dict)

    def is_continued_by(self, key: str, sent: object) -> bool:
        if not self.is_open or key not in FUNCTION_CALL:
            return False
        name, call_id = get(sent, "name"), get(sent, "id")
        if call_id and self.id and call_id != self.id:
            return False
        return not name or not self.name or (name == self.name and bool(call_id or get(sent, "partialArgs")))

    def add(self, sent: object, raw: Raw) -> None:
        if self.key not in FUNCTION_CALL:
            self.name, self.texts = self.key, [bytes(raw).decode()]
            return
        if not isinstance(sent, dict):
            raise UpstreamFailed("The upstream's reply has a `functionCall` that is not an object.")
        self.name = self.name or text_of(sent.get("name"))
        self.id = self.id or text_of(sent.get("id"))
        self.is_open = bool(get(sent, "willContinue"))
        if isinstance(arguments := sent.get("args"), str):
            self.texts.append(arguments.strip())
        elif arguments not in (None, {}):
            self.texts.append(bytes(jsonio.members(raw)["args"]).decode())
        for key in keys_in(sent, "partialArgs"):
            for fragment in objects_of(sent[key], key):
                self.partial = self.partial or PartialArguments()
                self.partial.add(fragment)
        self.inner_extras |= without(sent, "name", "id", "args", "partialArgs", "willContinue")

    @property
    def arguments(self) -> str:
        """Two different sets of arguments stay joined, so that the call is denied as malformed."""
        return (
            joined_arguments([*self.texts, arguments_of(self.partial.value) if self.partial else ""]) or "{}"
        )

    def call(self, cut_off: bool, actions: Set[str]) -> Call:
        is_whole = (
            self.key in FUNCTION_CALL and not self.is_open and (not self.partial or self.partial.is_whole)
        )
        name, arguments = as_judged(self.name, self.arguments, actions)
        return Call(self.id or new_call_id(), name, arguments, cut_off=cut_off or not is_whole, native=self)

    def part(self, member: dict[str, Any], must_be_signed: bool) -> dict[str, Any]:
        part = {self.key if self.key in FUNCTION_CALL else FUNCTION_CALL[0]: member} | self.extras
        if must_be_signed and not get(part, "thoughtSignature"):
            return without(part, "thoughtSignature") | {"thoughtSignature": UNSIGNED}
        return part


def call_member(call: Call, actions: Set[str]) -> dict[str, Any]:
    name, arguments = as_sent(call, actions)
    return {"name": name, "args": Raw(arguments), "id": call.id}
