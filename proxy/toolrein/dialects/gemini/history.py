"""`contents`, read into the neutral history."""

import re
from collections import defaultdict, deque
from collections.abc import Set
from typing import Any, TypedDict

from toolrein.core import jsonio
from toolrein.core.conversation import Call, Message, ModelTurn, Result
from toolrein.dialects.base import GAP, HistoryReader
from toolrein.dialects.body import expect, optional
from toolrein.dialects.fields import arguments_of, object_of, text_of
from toolrein.dialects.gemini.calls import as_judged
from toolrein.dialects.gemini.spelling import get, keys_in, listed, objects, spellings, without

_OUR_ID = re.compile(r"call_[0-9a-f]{24}")
_WRAPPERS = ("output", "result", "content", "error")  # under which clients put what a tool returned
_KEYS_WITH_IDS = spellings("functionCall", "functionResponse")
_OTHER_KINDS = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse", "inlineData", "fileData")


def is_our_id(call_id: object) -> bool:
    return bool(_OUR_ID.fullmatch(text_of(call_id)))


def without_our_ids(content: dict[str, Any]) -> dict[str, Any]:
    """Remove the call ids that we made up: the provider never issued them, and some endpoints reject any id."""
    parts = listed(content.get("parts"))
    cleaned = [
        part
        | {key: without(part[key], "id") for key in _KEYS_WITH_IDS if is_our_id(get(part.get(key), "id"))}
        for part in parts
    ]
    return content if cleaned == parts else content | {"parts": cleaned}


def visible_text(part: dict[str, Any]) -> str:
    return "" if part.get("thought") else text_of(part.get("text"))


def _wrapper(response: object) -> str | None:
    keys = [key for key in object_of(response) if key != "name"]
    return keys[0] if len(keys) == 1 and keys[0] in _WRAPPERS else None


def with_result_text(content: dict[str, Any], result: Result, text: str) -> dict[str, Any]:
    _, at, key = result.native
    parts = list(listed(content["parts"]))
    answer = parts[at][key]
    if wrapper := _wrapper(answer.get("response")):
        response = answer["response"] | {wrapper: text}
    else:
        response = {"error" if result.flagged_error else "output": text}
    parts[at] = parts[at] | {key: answer | {"response": response}}
    return content | {"parts": parts}


class GeminiHistory(HistoryReader):
    def __init__(self, actions: Set[str]) -> None:
        super().__init__()
        self._actions = actions
        # The latest turn's calls, under ("id", id) and ("name", name on the wire).
        self._waiting: defaultdict[tuple[str, str], deque[Call]] = defaultdict(deque)
        self._answered: set[Call] = set()

    def read_system(self, instruction: object) -> None:
        if not isinstance(instruction, str):
            parts = objects(expect(instruction, dict, "systemInstruction").get("parts"), "parts")
            instruction = "\n".join(filter(None, map(visible_text, parts)))
        self.history.append(Message("system", instruction))

    def read(self, content: dict[str, Any], position: int) -> None:
        where = f"contents[{position}]"
        role = (optional(content.get("role"), str, f"{where}.role") or "user").lower()
        parts = objects(content.get("parts"), f"{where}.parts")
        self.attachments += [jsonio.dumps(media) for part in parts if (media := get(part, "inlineData"))]
        calls, answers = (
            {
                (position, at, key): expect(part[key], dict, f"{where}.parts[].{name}")
                for at, part in enumerate(parts)
                for key in keys_in(part, name)
            }
            for name in ("functionCall", "functionResponse")
        )
        texts = [text for part in parts if (text := visible_text(part))]
        by_model = bool(calls) or role in ("model", "assistant")
        if by_model and (calls or texts or not answers):
            self._read_turn("".join(texts), list(calls.values()), position)
        self._read_results(answers)
        if not by_model and (texts or not answers):
            message = Message("system" if role == "system" else "user", "\n".join(texts), bool(answers))
            self.history.append(message)

    def _read_turn(self, text: str, calls: list[dict[str, Any]], position: int) -> None:
        """Add to the current model turn, since the SDK's chat keeps each chunk of a stream as its own content."""
        turn = self.history[-1] if self.history else None
        if not isinstance(turn, ModelTurn):
            self.history.append(turn := ModelTurn("", [], []))
            self._waiting.clear()
        turn.text += text
        turn.native.append(position)
        for sent in calls:
            wire_name = text_of(sent.get("name"))
            name, arguments = as_judged(wire_name, arguments_of(sent.get("args")) or "{}", self._actions)
            call_id = text_of(sent.get("id")) or f"unnamed_{position}_{len(turn.calls)}"
            call = self._calls[call_id] = Call(call_id, name, arguments)
            if not sent.get("id"):
                call.id_is_lost, call.stand_in_id = True, call_id
            turn.calls.append(call)
            self._waiting["id", call_id].append(call)
            self._waiting["name", wire_name].append(call)

    def _read_results(self, answers: dict[tuple[int, int, str], dict[str, Any]]) -> None:
        # Ids first, so that an answer without one cannot take a call that another names.
        named = {place: self._call_by_id(answer) for place, answer in answers.items()}
        for place, answer in answers.items():
            call = named[place] or self._call_by_name(answer)
            response = answer.get("response")
            wrapper = _wrapper(response)
            media = [jsonio.dumps(part) for part in listed(answer.get("parts"))]
            self.attachments += media
            self.history.append(
                Result(
                    call,
                    call.id if call else text_of(answer.get("id")),
                    arguments_of(get(response, wrapper) if wrapper else response),
                    bool(get(response, "error")),
                    b"".join(media),
                    place,
                )
            )

    def _take_unanswered(self, field: str, value: object) -> Call | None:
        calls = self._waiting.get((field, value)) if isinstance(value, str) else None
        while calls:
            if (call := calls.popleft()) not in self._answered:
                self._answered.add(call)
                return call
        return None

    def _call_by_id(self, answer: dict[str, Any]) -> Call | None:
        call_id = text_of(answer.get("id"))
        return self._take_unanswered("id", call_id) or self._calls.get(call_id)

    def _call_by_name(self, answer: dict[str, Any]) -> Call | None:
        call = self._take_unanswered("name", answer.get("name"))
        if call and is_our_id(answer.get("id")) and not is_our_id(call.id):
            call.id, call.id_is_lost = answer["id"], False  # the client kept it on the answer alone
        return call


class SentSummary(TypedDict):
    """What a stream showed the client of hidden turns, and must not come twice once those are restored."""

    text: str
    thought: str
    signatures: list[str]
    others: int  # parts that are not text, such as code that the provider ran


def _signature(part: dict[str, Any]) -> str:
    """The SDK sends signatures back in the URL-safe alphabet."""
    return text_of(get(part, "thoughtSignature")).replace("+", "-").replace("/", "_").rstrip("=")


def _texts(parts: list[dict[str, Any]], thought: bool) -> str:
    return "".join(text_of(part.get("text")) for part in parts if bool(part.get("thought")) == thought)


def _is_other(part: dict[str, Any]) -> bool:
    return any(get(part, name) is not None for name in _OTHER_KINDS)


def summary(parts: list[dict[str, Any]]) -> SentSummary:
    return SentSummary(
        text=_texts(parts, thought=False),
        thought=_texts(parts, thought=True),
        signatures=[signature for part in parts if (signature := _signature(part))],
        others=sum(map(_is_other, parts)),
    )


def without_repeats(contents: list[dict[str, Any]], shown: SentSummary) -> list[dict[str, Any] | None]:
    """One turn's contents without what `shown` describes. None stands for a content with nothing left."""
    every = [part for content in contents for part in listed(content.get("parts"))]
    surplus = {}
    for thought, prefix in ((False, shown["text"]), (True, shown["thought"])):
        text = _texts(every, thought)
        if prefix and not thought and text.startswith(prefix + GAP):
            prefix += GAP
        surplus[thought] = len(prefix) if text.startswith(prefix) else 0
    others = shown["others"]
    left: list[dict[str, Any] | None] = []
    for content in contents:
        parts, kept = listed(content.get("parts")), []
        for part in parts:
            text, thought = text_of(part.get("text")), bool(part.get("thought"))
            cut = min(len(text), surplus[thought])
            surplus[thought] -= cut
            if others and _is_other(part):
                others -= 1
            elif cut < len(text):
                kept.append(part | {"text": text[cut:]} if cut else part)
            elif get(part, "functionCall") is not None or not (
                cut or _signature(part) in shown["signatures"]
            ):
                kept.append(part)
        left.append(content if kept == parts else content | {"parts": kept} if kept else None)
    return left if any(left) else list(contents)
