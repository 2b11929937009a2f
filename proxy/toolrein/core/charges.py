"""Counters and charges, as policy and the store exchange them. Amounts are millionths of the unit."""

from typing import Literal

from msgspec import Struct


class Cap(Struct, frozen=True):
    """One rule's ceiling on a counter."""

    maximum: int
    reason: Literal["rate", "budget"]
    description: str  # "10 calls a minute for `search`"
    rule: str | None
    shadow: bool = False
    warn_at: float | None = None


class Meter(Struct, frozen=True):
    """A counter, and every cap that the rules put on it."""

    key: str
    unit: Literal["calls", "usd", "tokens", "sum"]
    caps: tuple[Cap, ...]
    expires: float  # when an amount added now stops counting
    windowed: bool  # if not, the counter never frees up, and each charge puts off its expiry
    scope: str  # session, user, agent, task or all
    subject: str  # which one


class Charge(Struct, frozen=True):
    meter: Meter
    amount: int


class Shortfall(Struct, frozen=True):
    """A cap that a charge would break."""

    cap: Cap
    frees_at: float | None  # None if waiting will not help
    in_flight: bool = False  # only reservations of running requests are in the way


class Level(Struct):
    """How full a counter was, just after a charge. On PostgreSQL it is an estimate until the commit."""

    meter: Meter
    before: int
    used: int


class BudgetAlert(Struct, frozen=True):
    """A budget has passed its `warn_at`, or is spent."""

    message: str
    rule: str | None
    spent: bool  # if not, it has only passed its `warn_at`
