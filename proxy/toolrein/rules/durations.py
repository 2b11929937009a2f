"""Lengths of time, which rule files and the command line spell alike."""

import re

UNIT_SECONDS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], 86_400.0),
    **dict.fromkeys(["w", "week", "weeks"], 7 * 86_400.0),
    **dict.fromkeys(["y", "yr", "yrs", "year", "years"], 365 * 86_400.0),
}
_SECONDS = {**UNIT_SECONDS, "": 1.0, "ms": 0.001}


def read_seconds(value: object) -> float | None:
    """A length of time such as `45s`, or None if it is not one. A bare number is seconds."""
    found = re.fullmatch(r"([0-9]*\.?[0-9]+)\s*([a-z]*)", str(value).strip().lower())
    return float(found[1]) * _SECONDS[found[2]] if found and found[2] in _SECONDS else None
