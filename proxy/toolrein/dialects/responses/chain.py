"""Conversations that the provider stores, under `previous_response_id` or `conversation`.

The provider keeps calls that the client never got, and rejects the next request unless it answers them. So the
missing outputs are saved, under "owed", and put at the start of that request's input.
"""

from typing import Any

from toolrein.core import jsonio
from toolrein.core.errors import BadRequest
from toolrein.dialects.body import Body
from toolrein.dialects.fields import text_of
from toolrein.dialects.messages import Messages
from toolrein.dialects.responses.items import Item

_PREVIOUS = "previous_response_id"


class ResponseChain:
    def __init__(self, body: Body, messages: Messages) -> None:
        self._body = body
        self._messages = messages
        self._previous = body.optional(_PREVIOUS, str)
        conversation = body.get("conversation")
        if isinstance(conversation, dict):
            conversation = conversation.get("id", False)
        if not isinstance(conversation, str | None):
            raise BadRequest("`conversation` must be an id, or an object with an `id`.")
        self.in_conversation = bool(conversation)
        self.key = f"conversation:{conversation}" if conversation else self._previous or None
        self.is_stored = self.in_conversation or body.optional("store", bool) is not False
        self.own_id: str | None = None  # of a reply that we made in the provider's place
        self.stored_tokens = 0
        self._pending: list[Item] = []
        self._appended_by_provider: int | None = None

    def resume(self, state: dict[str, Any]) -> None:
        self.stored_tokens = state["tokens"]
        answered = {text_of(item.get("call_id")) for item in self._messages.values if _is_output(item)}
        self._pending = [
            item for item in state["owed"] if not (_is_output(item) and item["call_id"] in answered)
        ]
        if self._pending:
            self._messages.append([])  # makes `input` a list, even if it came as a string
        if not self.in_conversation and state["previous"] != self._previous:
            self._previous = state["previous"]
            if self._previous:
                self._body.set(_PREVIOUS, self._previous)
            else:
                self._body.remove(_PREVIOUS)

    def provider_has(self, reply_items: int) -> None:
        """Note that a `conversation` now holds this request and its reply's items, so a re-ask must not resend them."""
        if self.in_conversation:
            self._appended_by_provider = len(self._messages.appended) + reply_items

    def encode(self) -> bytes:
        self._messages.write()
        data = self._body.encode()
        if not self._pending and self._appended_by_provider is None:
            return data
        members = jsonio.members(data)
        items: list[Any] = [*self._pending, *jsonio.elements(members["input"])]
        if self._appended_by_provider is not None:
            items = items[len(items) - len(self._messages.appended) + self._appended_by_provider :]
        return jsonio.dumps({**members, "input": items})

    def saved_state(
        self, reply_id: str, pending: list[Item], declared: list[Item], tokens: int
    ) -> dict[str, Any]:
        """The JSON for `resume`. `pending` are the items that must open the next request's input."""
        if reply_id != self.own_id:
            return {"previous": reply_id, "owed": pending, "declared": declared, "tokens": tokens}
        self._messages.append([])
        unsent = jsonio.loads(jsonio.members(self.encode())["input"])
        return {
            "previous": self._previous,
            "owed": [*unsent, *pending],
            "declared": declared,
            "tokens": self.stored_tokens,
        }


def _is_output(item: Item | None) -> bool:
    return bool(item and text_of(item.get("type")).endswith("_output") and text_of(item.get("call_id")))
