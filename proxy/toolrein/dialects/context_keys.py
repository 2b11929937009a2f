"""The keys under which a cache and a compacted history are remembered, from what later requests cite."""

from collections.abc import Sequence
from typing import Any

from toolrein.core.text import digest
from toolrein.dialects.fields import text_of

_COMPACTED = ("compaction", "compaction_summary")


def cache_key(name: str) -> str:
    """Clients give a cache's name with or without its project, so only the id counts."""
    return "cache:" + name.rpartition("/")[2]


def compaction_keys(items: Sequence[dict[str, Any]]) -> list[str]:
    """Of the compactions among Responses items, newest first. Clients may drop an id, but never the content."""
    found = (item for item in reversed(items) if item.get("type") in _COMPACTED)
    return list(
        dict.fromkeys("compaction:" + digest(text_of(item.get("encrypted_content"))) for item in found)
    )
