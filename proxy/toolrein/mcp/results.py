"""Reads, cuts and masks what a server gives: a tool's result, a resource, a prompt or an error."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

from toolrein.core import jsonio
from toolrein.core.concurrency import offload_if_large
from toolrein.core.conversation import Result, Shaping, Tool
from toolrein.dialects.fields import object_of, text_of
from toolrein.dialects.messages import TextWalker
from toolrein.enforcement.call_history import Reading
from toolrein.enforcement.direct_calls import DirectCalls, RunningCall
from toolrein.mcp.exchange import objects_in
from toolrein.mcp.messages import Message
from toolrein.policy.masking import Masker
from toolrein.policy.policy import Policy
from toolrein.policy.results import cut_value, shaped, shaping_for
from toolrein.policy.session import Session

_LISTS = ("content", "contents", "messages")  # of a tool's result, a resource and a prompt
_STRUCTURED = "structuredContent"
_DATA = TextWalker(frozenset(), lambda _: False, frozenset())


def has_content(result: Message) -> bool:
    """Whether there is anything for a model to read, which some client will show it whatever `resultType` says."""
    return any(result.get(key) for key in (*_LISTS, _STRUCTURED))


async def deliver(calls: DirectCalls, session: Session, running: RunningCall, response: Message) -> None:
    """Edit a response's `result` or `error` in place, and record that the session has read it."""
    now, policy = time.time(), session.policy
    body, error = object_of(response.get("result")), object_of(response.get("error"))
    blocks = [block for key in _LISTS for block in map(_block, objects_in(body.get(key)))]
    texts = [block for block in blocks if isinstance(block.get("text"), str)]
    text = "\n".join([block["text"] for block in texts]) or text_of(error.get("message"))
    data = "" if body.get(_STRUCTURED) is None else jsonio.dump_text(body[_STRUCTURED])
    media = [block for block in blocks if not isinstance(block.get("text"), str)]
    failed = "error" in response or body.get("isError") is True
    result = Result(None, running.call_id, text or data, failed, jsonio.dumps(media) if media else b"")
    forms = [result, Result(None, running.call_id, data, failed)] if text and data else [result]

    def edit() -> None:
        shaping = shaping_for(policy, policy.tool_rules(session.caller, Tool(running.tool)))
        if shaping != Shaping():
            _shape(policy, shaping, result, body, texts, len(data))
            if error and (short := shaped(policy, result, shaping)):
                error["message"] = short
        if running.note:
            _append(body, running.note)
        if session.masker:
            _mask(session.masker, body, error)

    if not (policy.shadow or running.is_handed_over):
        await offload_if_large(len(text) + len(data) if session.masker else 0, edit)
    elif running.note:
        _append(body, running.note)
    await calls.finish(session, Reading(running.tool, running.arguments, forms, running.began, now))


def _block(item: Message) -> Message:
    """The object that holds an item's text or media, within a prompt's message or an embedded resource."""
    block = object_of(item.get("content")) or item
    return object_of(block.get("resource")) or block


def _shape(
    policy: Policy, shaping: Shaping, result: Result, body: Message, texts: list[Message], data_length: int
) -> None:
    rest, most = shaped(policy, result, shaping), shaping.max_length
    if rest is not None and not any(block["text"] for block in texts):
        body.update(
            {"content": [{"type": "text", "text": rest}]} if "content" in body and not result.media else {}
        )
    elif rest is not None:
        for block in texts:  # those before the cut stay whole, and those after it go
            is_whole = block is not texts[-1] and rest.startswith(block["text"] + "\n")
            block["text"], rest = (block["text"], rest[len(block["text"]) + 1 :]) if is_whole else (rest, "")
        for key in body.keys() & _LISTS:
            body[key] = [item for item in objects_in(body[key]) if _block(item).get("text") != ""]
    if most and data_length > most:
        body[_STRUCTURED] = cut_value(policy, body[_STRUCTURED], most)
        if len(result.text) <= most:
            _append(body, f"[The structured result was cut off: it had {data_length} characters.]")


def _append(body: Message, text: str) -> None:
    if isinstance(body.get("content"), list):
        body["content"].append({"type": "text", "text": text})


def _mask(masker: Masker, body: Message, error: Message) -> None:
    """The data comes first: a secret that only its field's name gives away is then known in the text too."""
    blocks = [_block(item) for key in _LISTS for item in objects_in(body.get(key))]
    for holder, key in ((body, _STRUCTURED), (error, "data")):
        if key in holder:
            holder[key] = _with_keys(_DATA.walk(holder[key], masker.mask, in_data=True), cache(masker.mask))
    for holder in (*blocks, body, error):
        for key in ("text", "name", "title", "description", "message"):
            if isinstance(holder.get(key), str):
                holder[key] = masker.mask(holder[key])


def _with_keys(value: Any, mask: Callable[[str], str]) -> Any:
    """Mask the keys of a map, such as one by email address. A plain word is a field's name, and must stay."""
    if isinstance(value, dict):
        return {key if key.isalpha() else mask(key): _with_keys(child, mask) for key, child in value.items()}
    return [_with_keys(child, mask) for child in value] if isinstance(value, list) else value
