"""Lenient reading of replies and histories, where servers and clients bend the format."""

import re
import secrets
from collections.abc import Iterable, Iterator
from typing import Any

from toolrein.core import jsonio
from toolrein.core.errors import UpstreamFailed

_MOST_TOKENS = 10**9
_SHORTEST_RANDOM_ID = 9


def text_of(value: object) -> str:
    return value if isinstance(value, str) else ""


def object_of(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def tokens_of(value: object) -> int:
    if type(value) is int and 0 <= value <= _MOST_TOKENS:
        return value
    return int(min(max(value, 0), _MOST_TOKENS)) if isinstance(value, (int, float)) else 0


def arguments_of(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else jsonio.dump_text(value)


def objects_of(value: object, what: str) -> list[dict[str, Any]]:
    """A reply's array of objects. Any other shape might hide a call, so it fails the reply."""
    if value is None:
        return []
    if type(value) is not list or any(type(element) is not dict for element in value):
        raise UpstreamFailed(f"The upstream's reply has `{what}` that is not an array of objects.")
    return value


def objects_within(value: object) -> Iterator[dict[str, Any]]:
    """Every object in a JSON value, at any depth."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def reply_object(data: bytes) -> dict[str, Any]:
    try:
        value = jsonio.loads(data)
    except jsonio.BadJson as error:
        raise UpstreamFailed(f"The upstream's reply is not usable JSON: {error}.") from None
    if type(value) is not dict:
        raise UpstreamFailed("The upstream's reply is not a JSON object.")
    return value


def may_mention(data: bytes | bytearray, word: bytes) -> bool:
    """True if this JSON could have `word` in a key, even an escaped one, or a repeated one that parsing drops."""
    return word in data or b"\\u006" in data or b"\\u005" in data or b"\\u007" in data


def summed(earlier: Any, later: Any) -> Any:
    """Add two usage objects, field by field."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return {key: summed(earlier.get(key), later.get(key)) for key in later | earlier}
    if type(earlier) in (int, float) and type(later) in (int, float):
        return earlier + later
    return earlier if later is None else later


def replayable_name(name: str) -> str:
    """A name that providers accept in a history. A denied call goes back to them, and may be malformed."""
    return re.sub(r"[^a-zA-Z0-9_.:-]", "_", name)[:64] or "unnamed"


def replayable_arguments(arguments: str) -> dict[str, Any] | None:
    try:
        value = jsonio.loads(arguments)
        jsonio.check_depth(value)
    except jsonio.BadJson:
        return None
    return value if isinstance(value, dict) else None


def replayable_ids(ids: Iterable[str]) -> Iterator[str]:
    """The ids, with a random one for any that is repeated or short: `call_0` will come again on a later turn.

    It has nine letters and digits, which Mistral demands and the others accept.
    """
    seen = set()
    for call_id in ids:
        is_usable = call_id not in seen and len(call_id) >= _SHORTEST_RANDOM_ID
        yield call_id if is_usable else secrets.token_hex(_SHORTEST_RANDOM_ID)[:_SHORTEST_RANDOM_ID]
        seen.add(call_id)


def size_of(text: str) -> int:
    """Roughly its length in UTF-8, without the cost of encoding each chunk."""
    return len(text) if text.isascii() else len(text) * 3
