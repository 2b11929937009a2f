"""`contents`, read into the neutral history."""

import re
from collections.abc import Set
from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import Call, History, Message, ModelTurn, Result
from toolrein.dialects.body import expect, optional
from toolrein.dialects.fields import arguments_of, object_of, text_of
from toolrein.dialects.gemini.computer import as_judged
from toolrein.dialects.gemini.spelling import get, keys_in, listed, objects, spellings, without

_OUR_ID = re.compile(r"call_[0-9a-f]{24}")
_WRAPPERS = ("output", "result", "content", "error")  # under which clients put what a tool returned
_CARRIERS = spellings("functionCall", "functionResponse")


def is_our_id(call_id: object) -> bool:
    return bool(_OUR_ID.fullmatch(text_of(call_id)))


def without_our_ids(content: dict[str, Any]) -> dict[str, Any]:
    """The provider never issued them, and some of its endpoints reject any id."""
    parts = listed(content.get("parts"))
    cleaned = [
        part | {key: without(part[key], "id") for key in _CARRIERS if is_our_id(get(part.get(key), "id"))}
        for part in parts
    ]
    return content if cleaned == parts else content | {"parts": cleaned}


def spoken(part: dict[str, Any]) -> str:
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


class HistoryReader:
    def __init__(self, actions: Set[str]) -> None:
        self.history: History = []
        self.attachments: list[bytes] = []
        self._actions = actions
        self._by_id: dict[str, Call] = {}
        self._unanswered: list[Call] = []  # of the latest turn; `native` is the name on the wire

    def read_system(self, instruction: object) -> None:
        if not isinstance(instruction, str):
            parts = objects(expect(instruction, dict, "systemInstruction").get("parts"), "parts")
            instruction = "\n".join(filter(None, map(spoken, parts)))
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
        texts = [text for part in parts if (text := spoken(part))]
        by_model = bool(calls) or role in ("model", "assistant")
        if by_model and (calls or texts or not answers):
            self._read_turn("".join(texts), list(calls.values()), position)
        self._read_results(answers)
        if not by_model and (texts or not answers):
            speaker = Message("system" if role == "system" else "user", "\n".join(texts), bool(answers))
            self.history.append(speaker)

    def _read_turn(self, text: str, calls: list[dict[str, Any]], position: int) -> None:
        """The SDK's chat keeps each chunk of a stream as a content of its own."""
        turn = self.history[-1] if self.history else None
        if not isinstance(turn, ModelTurn):
            self.history.append(turn := ModelTurn("", [], []))
            self._unanswered = []
        turn.text += text
        turn.native.append(position)
        for sent in calls:
            wire_name = text_of(sent.get("name"))
            name, arguments = as_judged(wire_name, arguments_of(sent.get("args")) or "{}", self._actions)
            call_id = text_of(sent.get("id")) or f"unnamed_{position}_{len(turn.calls)}"
            call = self._by_id[call_id] = Call(
                call_id, name, arguments, native=wire_name, id_is_lost=not sent.get("id")
            )
            turn.calls.append(call)
            self._unanswered.append(call)

    def _read_results(self, answers: dict[tuple[int, int, str], dict[str, Any]]) -> None:
        # Ids first, so that an answer without one cannot take a call that another names.
        named = {place: self._named_call(answer) for place, answer in answers.items()}
        for place, answer in answers.items():
            call = named[place] or self._next_call(answer)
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

    def _named_call(self, answer: dict[str, Any]) -> Call | None:
        call_id = text_of(answer.get("id"))
        call = next((call for call in self._unanswered if call.id == call_id), None)
        if call is None:
            return self._by_id.get(call_id)
        self._unanswered.remove(call)
        return call

    def _next_call(self, answer: dict[str, Any]) -> Call | None:
        call = next((call for call in self._unanswered if call.native == answer.get("name")), None)
        if call:
            self._unanswered.remove(call)
            if is_our_id(answer.get("id")) and not is_our_id(call.id):
                call.id, call.id_is_lost = answer["id"], False  # the client kept it on the answer alone
        return call
