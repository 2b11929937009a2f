"""The guards on a plain value: `max_length`, `min`, `max`, `one_of` and `matches`."""

import json
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from toolrein.rules import document
from toolrein.rules.formats import compiled_pattern, valid_pattern
from toolrein.rules.guards.check import Check, NotEmpty
from toolrein.rules.values import OneOrMany, Written, read_number


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _number(value: Any) -> Decimal | None:
    """A JSON number as a Decimal, read from its shortest spelling so that 0.1 is not above a `max` of 0.1."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return Decimal(repr(value) if isinstance(value, float) else value)


def _min(value: Any, least: Decimal) -> str | None:
    number = _number(value)
    return f"must be a number, at least {least}" if number is None or number < least else None


def _max(value: Any, most: Decimal) -> str | None:
    number = _number(value)
    return f"must be a number, at most {most}" if number is None or number > most else None


def _how_low(value: Any, least: Decimal) -> str | None:
    number = _number(value)
    return f"{value} is under {least}" if number is not None and number < least else None


def _how_high(value: Any, most: Decimal) -> str | None:
    number = _number(value)
    return f"{value} is over {most}" if number is not None and number > most else None


def _how_long(value: Any, most: int) -> str | None:
    if not isinstance(value, str | list) or len(value) <= most:
        return None
    return f"{len(value)} {'characters' if isinstance(value, str) else 'items'} is over {most}"


def _one_of(value: Any, choices: tuple[Any, ...]) -> str | None:
    if any(value == choice and isinstance(value, bool) == isinstance(choice, bool) for choice in choices):
        return None
    return f"must be one of {', '.join(map(as_json, choices))}"


def _max_length(value: Any, most: int) -> str | None:
    if not isinstance(value, str | list):
        return "must be text or a list"
    unit = "characters" if isinstance(value, str) else "items"
    return f"must have at most {most} {unit}, not {len(value)}" if len(value) > most else None


def _matches(value: str, pattern: str) -> str | None:
    return None if compiled_pattern(pattern).fullmatch(value.encode()) else f"must match {pattern} as a whole"


def _read_choice(value: object) -> object:
    if isinstance(choice := document.typed(value), str | int | float):
        return str(choice) if isinstance(choice, str) else choice
    raise ValueError("expected text, a number, true or false")


_Number = Annotated[Decimal, BeforeValidator(read_number)]
_Length = Annotated[int, Field(ge=0)]
_VALUE = Written("values", {"type": ["string", "number", "boolean"]})
_Choice = Annotated[str | int | float | bool, PlainValidator(_read_choice), _VALUE]
_Choices = Annotated[tuple[_Choice, ...], OneOrMany, NotEmpty]
_Pattern = Annotated[str, AfterValidator(valid_pattern)]
_OUT_OF_RANGE = "is not a number in the allowed range"

CHECKS = [
    Check(
        "max_length",
        _Length,
        "The most characters, or items of a list.",
        _max_length,
        "is not within the allowed length",
        "text or list",
        compare=_how_long,
    ),
    Check("min", _Number, "The smallest number allowed.", _min, _OUT_OF_RANGE, "any", compare=_how_low),
    Check("max", _Number, "The largest number allowed.", _max, _OUT_OF_RANGE, "any", compare=_how_high),
    Check("one_of", _Choices, "The values allowed.", _one_of, "is not one of the allowed values", "any"),
    Check(
        "matches", _Pattern, "An RE2 pattern for the whole value.", _matches, "does not have the allowed form"
    ),
]
