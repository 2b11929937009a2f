"""Types for the simple values in rule files: names, flags, amounts, quotas, durations and risks."""

import re
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, PlainValidator, TypeAdapter, ValidationError

from toolrein.core.amounts import MILLION, to_millionths
from toolrein.core.risk import Risk
from toolrein.rules.durations import read_seconds

Window = Literal["second", "minute", "hour", "day", "month"]
ADMIN = "admin"  # the name under which the admin token acts
LARGEST_AMOUNT = 10**12

_LONGEST_SECONDS = 365 * 86_400
_RISKS = [str(risk) for risk in Risk]
_FLAG = TypeAdapter(bool)
_WINDOWS: dict[str, Window] = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], "second"),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], "minute"),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], "hour"),
    **dict.fromkeys(["d", "day", "days"], "day"),
    **dict.fromkeys(["mo", "month", "months"], "month"),
}


class NotOneOf(ValueError):
    """A word outside a closed list. The loader adds the nearest right spelling."""

    def __init__(self, word: object, choices: list[str], message: str | None = None) -> None:
        super().__init__(message or f"expected one of {', '.join(choices)}")
        self.word = word
        self.choices = choices


@dataclass(frozen=True, slots=True)
class Quota:
    millionths: int
    window: Window | None


@dataclass(frozen=True, eq=False)
class Written:
    """How people write a value whose Python type does not show it: in words, and as JSON Schema."""

    words: str
    schema: dict[str, Any]

    @classmethod
    def choice(cls, *choices: str) -> "Written":
        """One of some words. The enum gives editors their completions; the pattern accepts any letter case."""
        any_case = re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", "|".join(choices))
        forms = [{"enum": list(choices)}, {"type": "string", "pattern": f"^({any_case})$"}]
        return cls(" / ".join(f"`{choice}`" for choice in choices), {"anyOf": forms})


def read_number(value: object) -> Decimal:
    try:
        return Decimal(str(value))
    except InvalidOperation:
        raise ValueError("expected a number") from None


def _amount(value: object) -> Decimal:
    text = str(value).strip().removeprefix("$")
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text):
        text = text.replace(",", "")
    amount = read_number(text)
    if not amount.is_finite() or not 0 <= amount <= LARGEST_AMOUNT:
        raise ValueError(f"expected a number from 0 to {LARGEST_AMOUNT:,}")
    return amount


def _quota(value: object) -> Quota:
    amount, *window = re.split(r"/|\s+per\s+", str(value).lower(), maxsplit=1)
    if window and window[0].strip() not in _WINDOWS:
        raise NotOneOf(window[0].strip(), list(dict.fromkeys(_WINDOWS.values())))
    return Quota(to_millionths(_amount(amount)), _WINDOWS[window[0].strip()] if window else None)


def _count(value: object) -> Quota:
    quota = _quota(value)
    if quota.millionths % MILLION:
        raise ValueError("expected a whole number")
    if re.match(r"\s*\d{1,3}\.000\b", str(value)):
        raise ValueError("a dot may mark thousands or decimals; write the number without it")
    return quota


def _rate(value: object) -> Quota:
    quota = _count(value)
    if quota.window is None:
        raise ValueError("expected a number and a window, such as 10/minute")
    return quota


def _duration(value: object) -> float:
    if (seconds := read_seconds(value)) is None:
        raise ValueError("expected a length of time, such as 45s, 10m, 24h or 7d")
    if seconds > _LONGEST_SECONDS:
        raise ValueError("expected at most 365d")
    return seconds


def _risk(value: object) -> Risk:
    if risk := Risk.named(value):
        return risk
    raise NotOneOf(value, _RISKS)


def _risk_or_deny(value: object) -> Risk | Literal["deny"]:
    if str(value).strip().lower() == "deny":
        return "deny"
    if risk := Risk.named(value):
        return risk
    raise NotOneOf(value, [*_RISKS, "deny"])


def word(*choices: str) -> BeforeValidator:
    """A validator that accepts one of `choices`, in any letter case."""

    def read(value: object) -> str:
        if isinstance(value, str) and (found := value.strip().lower()) in choices:
            return found
        raise NotOneOf(value, list(choices))

    return BeforeValidator(read)


def _listed(value: object) -> object:
    if isinstance(value, str) and re.search("[,，、]", value):
        raise ValueError("a list needs brackets, as in [one, two]")
    return value if isinstance(value, list | tuple) else [value]


def _name(text: str) -> str:
    if not text.strip():
        raise ValueError("expected a name, not blank text")
    return text.strip()


def _flag(value: object) -> object:
    return value.strip() if isinstance(value, str) else value


def as_flag(value: object) -> bool | None:
    """What `true`, `no` and the like mean. None for anything else."""
    try:
        return _FLAG.validate_python(_flag(value))
    except ValidationError:
        return None


def _once(value: object) -> object:
    """The fields that `once` compares. `true` gives (), which means the whole call; `false` gives None."""
    if (flag := as_flag(value)) is None:
        return None if value is None else _listed(value)
    return () if flag else None


_QUOTA = Written("number, or number/window", {"type": ["number", "string"], "examples": ["100/day"]})
_RATE = Written("number/window", {"type": "string", "pattern": "/|[pP][eE][rR]", "examples": ["10/minute"]})
_TIME = Written("time", {"type": ["number", "string"], "examples": ["45s", "10m", "24h", "7d"]})
_ONCE = Written("true, or list of paths", {"type": ["boolean", "string", "array"]})

OneOrMany = BeforeValidator(_listed)
Name = Annotated[str, AfterValidator(_name)]
Names = Annotated[tuple[Name, ...], OneOrMany]
Flag = Annotated[bool, BeforeValidator(_flag)]
Once = Annotated[tuple[Name, ...] | None, BeforeValidator(_once), _ONCE]
Amount = Annotated[Decimal, PlainValidator(_amount)]
QuotaValue = Annotated[Quota, PlainValidator(_quota), _QUOTA]
CountValue = Annotated[Quota, PlainValidator(_count), _QUOTA]
RateValue = Annotated[Quota, PlainValidator(_rate), _RATE]
Duration = Annotated[float, PlainValidator(_duration), _TIME]
RiskValue = Annotated[Risk, PlainValidator(_risk), Written.choice(*_RISKS)]
RiskOrDeny = Annotated[Risk | Literal["deny"], PlainValidator(_risk_or_deny), Written.choice(*_RISKS, "deny")]
Mode = Annotated[Literal["enforce", "shadow"], word("enforce", "shadow")]
