"""A call's arguments, read so strictly that no other parser could read them differently."""

import json
import math
import re
from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import Call


class Malformed(ValueError):
    """The message completes "its arguments ..." and quotes nothing."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise Malformed("have the same key twice")
    return found


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise Malformed("hold a number that JSON cannot carry")
    return number


_decoder = json.JSONDecoder(object_pairs_hook=_object, parse_float=_finite, parse_constant=_finite)
_decode = _decoder.decode
_MOST_VALUES = 8
_SPACE = re.compile(r"[ \t\r\n]*")


def parse_value(text: str) -> Any:
    try:
        value = _decode(text)
        if len(text) > jsonio.MAX_DEPTH:
            jsonio.check_depth(value)
    except Malformed:
        raise
    except (RecursionError, jsonio.TooDeep):
        raise Malformed(f"are nested more than {jsonio.MAX_DEPTH} levels deep") from None
    except ValueError:
        raise Malformed("are not valid JSON") from None
    return value


def split_values(text: str) -> list[str]:
    """The JSON values that follow one another in a text, or the whole text if it is anything else."""
    values, position = [], 0
    try:
        while (space := _SPACE.match(text, position)) and space.end() < len(text):
            _, position = _decoder.raw_decode(text, space.end())
            values.append(text[space.end() : position])
            if len(values) > _MOST_VALUES:
                return [text]
    except (ValueError, RecursionError):
        return [text]
    return values or [text]


def parse_arguments(call: Call) -> dict[str, Any]:
    if call.cut_off:
        raise Malformed("were cut off")
    if call.free_text:
        return {"input": call.arguments}
    value = parse_value(call.arguments)
    if not isinstance(value, dict):
        raise Malformed("are not a JSON object")
    return value


def arguments_of(call: Call) -> dict[str, Any] | None:
    """None if they are malformed."""
    try:
        return parse_arguments(call)
    except Malformed:
        return None
