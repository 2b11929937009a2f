"""The `audit` section: how long records are kept."""

from typing import Annotated

from pydantic import Field, PlainValidator

from toolrein.rules.durations import UNIT_SECONDS, read_seconds
from toolrein.rules.sections import Section
from toolrein.rules.values import Written


def _age(value: object) -> float:
    """Stricter than other lengths of time, because a slip here deletes records."""
    seconds = read_seconds(value)
    if seconds == 0:
        raise ValueError("expected at least 1d; to keep every record, leave `keep` out")
    if seconds is None or not str(value).strip()[-1].isalpha():
        raise ValueError("expected an age with its unit, such as 90d, 26w or 7y")
    if seconds < UNIT_SECONDS["d"]:
        raise ValueError("expected at least 1d; `m` means minutes, so write a month as 30d")
    if seconds > 100 * UNIT_SECONDS["y"]:
        raise ValueError("expected at most 100y; to keep every record, leave `keep` out")
    return seconds


_Age = Annotated[float, PlainValidator(_age), Written("time", {"type": "string", "examples": ["90d", "7y"]})]


class Audit(Section):
    keep: _Age | None = Field(
        default=None, description="Prune records that are older: from `1d` to `100y`. Absent: keep all."
    )
