"""Items that toolrein makes or moves, such as notes, whose ids the provider does not know.

A client may send an item back as a bare `item_reference`, so a synthetic id encodes its whole item.
"""

import base64
import secrets
from collections.abc import Iterator

from toolrein.core import jsonio
from toolrein.core.errors import BadRequest
from toolrein.dialects.fields import text_of
from toolrein.dialects.responses.items import Item, message_text, type_of

_ID_MARKER = "_toolrein_"
_PREFIXES = {"message": "msg", "custom_tool_call": "ctc"}
_NOTE_OPENING = "[toolrein]"


def without_id(item: Item) -> Item:
    return {key: value for key, value in item.items() if key != "id"}


def with_synthetic_id(item: Item) -> Item:
    item = without_id(item)
    encoded = base64.urlsafe_b64encode(jsonio.dumps(_replayable(item))).decode().rstrip("=")
    return {"id": f"{_PREFIXES.get(item['type'], 'fc')}{_ID_MARKER}{secrets.token_hex(4)}_{encoded}", **item}


def note_item(text: str, as_refusal: bool) -> Item:
    part: Item = {"type": "output_text", "text": text, "annotations": []}
    content = [{"type": "refusal", "refusal": text} if as_refusal else part]
    return with_synthetic_id(
        {"type": "message", "role": "assistant", "status": "completed", "content": content}
    )


def _replayable(item: Item) -> Item:
    if type_of(item) == "message":
        return {"type": "message", "role": "assistant", "content": message_text(item)}
    return without_id(item)


def _decode_id(item_id: str) -> Item:
    encoded = item_id.partition(_ID_MARKER)[2].partition("_")[2]
    try:
        item = jsonio.loads(base64.urlsafe_b64decode(encoded + "==="))
        jsonio.check_depth(item)
    except ValueError:
        item = None
    if not isinstance(item, dict):
        raise BadRequest("An `item_reference` has an id of toolrein's that was cut or altered.")
    return item


def _is_ours(item: Item) -> bool:
    if item_id := text_of(item.get("id")):
        return _ID_MARKER in item_id
    return item.get("role") == "assistant" and message_text(item).lstrip().startswith(_NOTE_OPENING)


def _is_reasoning(item: Item) -> bool:
    kind = type_of(item)
    return kind == "reasoning" or (kind == "item_reference" and text_of(item.get("id")).startswith("rs_"))


def replay_edits(items: list[Item]) -> Iterator[tuple[int, Item | None]]:
    """Edits to `input`, by position: our items lose their ids, and the reasoning just before them is removed."""
    for position, item in enumerate(items):
        if not _is_ours(item):
            continue
        if item.get("id"):
            is_reference = type_of(item) == "item_reference"
            yield position, _decode_id(item["id"]) if is_reference else _replayable(item)
        for before in range(position - 1, -1, -1):
            if not _is_reasoning(items[before]):
                break
            yield before, None
