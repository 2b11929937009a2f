"""Responses items outside a turn: those sent to be compacted or stored, and those that a provider gives back.

A provider's copy is what the model saw and wrote. It has refused calls, our answers to them, and placeholders.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import Call
from toolrein.core.errors import BadRequest
from toolrein.dialects.base import Reply, ReplyOptions
from toolrein.dialects.body import Body, expect
from toolrein.dialects.fields import object_of, text_of
from toolrein.dialects.plain_reply import PlainReply
from toolrein.dialects.responses.calls import call_name, is_for_client
from toolrein.dialects.responses.items import (
    CUSTOM,
    PAYLOADS,
    Item,
    looks_like_call,
    message_text,
    payload_of,
    type_of,
)
from toolrein.dialects.responses.request import ResponsesRequest
from toolrein.dialects.responses.tools import ResponsesCatalog
from toolrein.dialects.usage import responses_usage

_OUR_WORDS = "[toolrein]"


class CompactionRequest(ResponsesRequest):
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        if self.stream:
            raise BadRequest("A compaction cannot be streamed. Leave out `stream`.")

    @property
    def sent_texts(self) -> set[str]:
        """Of the messages that the client sent."""
        return set(map(message_text, self._items))

    def reply(self, streamed: bool, options: ReplyOptions) -> Reply:
        return PlainReply(options, responses_usage)


class ItemsRequest(ResponsesRequest):
    """Items for a conversation, read and edited as the `input` of a turn in it."""

    runs_model = False

    def __init__(self, data: bytes, conversation: str | None) -> None:
        self._outer = Body(data, unparsed=())
        expect(self._outer.get("items"), list, "items")
        super().__init__(jsonio.dumps({"conversation": conversation, "input": self._outer.elements("items")}))

    def resume(self, state: Any) -> None:
        """The outputs that the conversation is owed wait for its next turn."""

    def encode(self) -> bytes:
        self._outer.set("items", jsonio.members(super().encode())["input"])
        return self._outer.encode()


def catalog_of(response: Mapping[str, Any]) -> ResponsesCatalog:
    """The tools that a response echoes, which tell the provider's own calls from the client's."""
    try:
        return ResponsesCatalog(jsonio.dumps(response.get("tools")), [], [])
    except BadRequest:
        return ResponsesCatalog(b"null", [], [])


def call_id_of(item: Item) -> str:
    """The call that an item is or answers. Some outputs name it by their `id`."""
    is_paired = looks_like_call(item) or is_output(item)
    return text_of(item.get("call_id") or item.get("id")) if is_paired else ""


def is_output(item: Item) -> bool:
    return type_of(item).endswith("_output")


def is_from_client(item: Item) -> bool:
    return is_output(item) or (type_of(item) == "message" and item.get("role") != "assistant")


def is_our_notice(item: Item) -> bool:
    return item.get("role") == "user" and message_text(item).startswith(_OUR_WORDS)


def call_in(item: Item, catalog: ResponsesCatalog) -> Call | None:
    """None unless a client would run the item."""
    if not is_for_client(item, catalog):
        return None
    arguments, free_text = payload_of(item), type_of(item) == CUSTOM
    written = arguments if free_text or arguments.strip() else "{}"
    return Call(call_id_of(item), call_name(item, catalog), written, free_text)


def with_texts(value: Any, rewrite: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: with_texts(child, rewrite) for key, child in value.items()}
    if isinstance(value, list):
        return [with_texts(child, rewrite) for child in value]
    return rewrite(value) if isinstance(value, str) else value


def with_arguments(item: Item, rewrite: Callable[[Any], Any]) -> Item:
    """A call with its arguments rewritten as a value, also where they are JSON in a string."""
    key = PAYLOADS.get(type_of(item))
    if key == "arguments" and isinstance(item.get(key), str):
        try:
            before = jsonio.loads(item[key])
        except jsonio.BadJson:
            return item
        after = rewrite(before)
        return item if after == before else {**item, key: jsonio.dump_text(after)}
    return object_of(rewrite(item))


def without_orphans(items: Sequence[Item], shown: Sequence[Item | None]) -> Iterator[Item]:
    """The `shown` forms of `items`, oldest first, less reasoning whose next item is not shown.

    A provider rejects reasoning that is sent back without the item that followed it.
    """
    kept: list[Item] = []
    next_is_shown = True
    for item, each in zip(reversed(items), reversed(shown), strict=True):
        next_is_shown = each is not None and (next_is_shown or type_of(item) != "reasoning")
        if each is not None and next_is_shown:
            kept.append(each)
    return reversed(kept)


def last_attempt(state: Any) -> str | None:
    """The id of the response that ended a re-ask, from the state saved under the id that the client has."""
    state = object_of(state)
    is_our_own = any(map(looks_like_call, state.get("owed", ())))  # the provider never had it
    return None if is_our_own else text_of(state.get("previous")) or None


def ids_in(items: Sequence[Any]) -> Set[str]:
    return {text_of(object_of(item).get("id")) for item in items} - {""}
