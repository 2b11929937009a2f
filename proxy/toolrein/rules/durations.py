"""Lengths of time, which rule files and the command line spell alike."""

import re
from typing import Annotated

from pydantic import PlainValidator

from toolrein.rules.values import Written

UNIT_SECONDS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], 86_400.0),
    **dict.fromkeys(["w", "week", "weeks"], 7 * 86_400.0),
    **dict.fromkeys(["y", "yr", "yrs", "year", "years"], 365 * 86_400.0),
}
_SECONDS = {**UNIT_SECONDS, "": 1.0, "ms": 0.001}
_LONGEST_SECONDS = 365 * 86_400


def read_seconds(value: object) -> float | None:
    """A length of time such as `45s`, or None if it is not one. A bare number is seconds."""
    found = re.fullmatch(r"([0-9]*\.?[0-9]+)\s*([a-z]*)", str(value).strip().lower())
    return float(found[1]) * _SECONDS[found[2]] if found and found[2] in _SECONDS else None


def _duration(value: object) -> float:
    if (seconds := read_seconds(value)) is None:
        raise ValueError("expected a length of time, such as 45s, 10m, 24h or 7d")
    if seconds > _LONGEST_SECONDS:
        raise ValueError("expected at most 365d")
    return seconds


_TIME = Written("time", {"type": ["number", "string"], "examples": ["45s", "10m", "24h", "7d"]})
Duration = Annotated[float, PlainValidator(_duration), _TIME]
