"""Joins the fragments in which a call's arguments were streamed."""

import json
import re
from collections.abc import Sequence

_PLACEHOLDERS = re.compile(r"\s*+(?:\{\s*+\}\s*+(?=\{))+")
# Pairs and numbers stay as written, so that a repeated key, or `1` against `true`, makes two objects differ.
_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple, parse_int=str.encode, parse_float=str.encode, strict=False
)
_SECOND_OBJECT = re.compile(r"\}\s*+\{")


def joined_arguments(fragments: Sequence[str]) -> str:
    """The arguments, without a `{}` before them or a second copy after them. Other damage is left as it is."""
    text = "".join(fragments)
    if not _SECOND_OBJECT.search(text):
        return text
    if placeholders := _PLACEHOLDERS.match(text):
        text = text[placeholders.end() :]
    whole = text.strip()
    try:
        first, end = _DECODER.raw_decode(whole)
        return whole[:end] if _DECODER.decode(whole[end:]) == first else text
    except (ValueError, RecursionError):
        return text
