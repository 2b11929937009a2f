"""Tells the events that only open a stream from those with content, in any dialect.

While a client has had no content, another upstream can still take over. What is not known here counts as content,
so no text is ever delayed.
"""

from base64 import b64decode
from collections.abc import Iterator
from typing import Any

from toolrein.core import jsonio
from toolrein.core.errors import UpstreamFailed
from toolrein.dialects.eventstream import FrameReader
from toolrein.dialects.fields import object_of, objects_of, text_of
from toolrein.dialects.sse import Framer

_OPENINGS = frozenset(
    {
        "message_start",
        "messageStart",
        "ping",
        "keepalive",
        "response.created",
        "response.queued",
        "response.in_progress",
    }
)
_HOLDERS = ("content_block", "item", "part")  # of an event that begins or ends a piece, which may be empty
_LABELS = frozenset({"type", "role", "id", "status", "phase", "encrypted_content"})


def has_content(data: bytes) -> bool:
    """`data` is whole events, as a `Reply` returns them."""
    try:
        return any(map(_is_content, _events(data)))
    except (jsonio.BadJson, UpstreamFailed, ValueError):
        return True


def _events(data: bytes) -> Iterator[dict[str, Any]]:
    if data.startswith(b"\0"):  # the length of a frame
        for frame in FrameReader().feed(data):
            event = object_of(jsonio.loads(frame.payload))
            if wrapped := text_of(event.get("bytes")):
                yield object_of(jsonio.loads(b64decode(wrapped)))
            else:
                yield {"type": frame.headers.get(":event-type")}
    elif data.startswith((b"[", b",")):  # elements of Gemini's JSON array
        yield from map(object_of, jsonio.loads(b"[%b]" % data[1:]))
    else:
        yield from (object_of(jsonio.loads(event.data)) for event in Framer().feed(data))


def _is_content(event: dict[str, Any]) -> bool:
    if text_of(event.get("type")) in _OPENINGS:
        return False
    if "choices" in event:
        pieces = [choice.get("delta") for choice in objects_of(event["choices"], "choices")]
    elif ("candidates" in event or "usageMetadata" in event) and "promptFeedback" not in event:
        contents = (
            object_of(each.get("content")) for each in objects_of(event.get("candidates"), "candidates")
        )
        pieces = [part for content in contents for part in objects_of(content.get("parts"), "parts")]
    elif not (pieces := [event[key] for key in _HOLDERS if key in event]):
        return True
    return any(value for piece in pieces for key, value in object_of(piece).items() if key not in _LABELS)
