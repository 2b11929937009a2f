"""What is counted, under which names, and for how long it is kept."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from toolrein.core import jsonio
from toolrein.core.records import Refusal

Grouping = Literal["agent", "user", "session", "model", "task", "tool"]
Dimension = Grouping | Literal["all", "refusal"]
Names = tuple[str | None, ...]  # a session's are name, agent and user; a refusal's are tool, reason and rule

DAY, HOUR, MINUTE = SPANS = 86_400, 3600, 60
END_OF_TIME = 2_900_000 * DAY  # in the year 9909, so it can still be written as a date
_LARGEST_AMOUNT = 10**13  # of one record, so that an absurd usage cannot overflow a sum


def kept_seconds(dimension: Dimension, span: int) -> int:
    if span == HOUR:
        return (35 if dimension == "session" else 400) * DAY
    return 2 * DAY if span == MINUTE else END_OF_TIME


class Figures(Struct, gc=False):
    """The fields are the columns of `totals`, in order."""

    requests: int = 0
    refused_requests: int = 0
    calls: int = 0  # this and the next two go by each call's latest verdict
    allowed: int = 0
    refused: int = 0
    held: int = 0
    repeats: int = 0
    tokens: int = 0
    unpriced_tokens: int = 0
    micro_usd: int = 0
    earliest: float = float(END_OF_TIME)
    latest: float = 0.0

    def add(self, other: "Figures") -> None:
        self.requests += other.requests
        self.refused_requests += other.refused_requests
        self.calls += other.calls
        self.allowed += other.allowed
        self.refused += other.refused
        self.held += other.held
        self.repeats += other.repeats
        self.tokens += other.tokens
        self.unpriced_tokens += other.unpriced_tokens
        self.micro_usd += other.micro_usd
        self.earliest = min(self.earliest, other.earliest)
        self.latest = max(self.latest, other.latest)


class _Tokens(Struct):
    input: int = 0
    output: int = 0


class CountedRecord(Struct):
    """The fields of a request or verdict record that totals need."""

    time: Annotated[float, Meta(ge=0, lt=END_OF_TIME)]
    kind: str
    session: str
    agent: str
    user: str | None
    task: str | None
    model: str | None
    cost_micro_usd: int | None = None
    usage: _Tokens | None = None
    refusal: Refusal | None = None
    tool: str | None = None
    arguments: Any = None
    redacted: tuple[str, ...] = ()
    verdict: str | None = None
    shadow: bool = False
    reason: str | None = None
    rule: str | None = None

    @property
    def is_refused(self) -> bool:
        if self.refusal:
            return not self.refusal.shadow
        return self.verdict == "denied" and not self.shadow

    def names(self) -> Iterator[tuple[Dimension, Names]]:
        yield "all", ()
        yield "agent", (self.agent,)
        yield "user", (self.user,)
        yield "session", (self.session, self.agent, self.user)
        yield "model", (self.model,)
        yield "task", (self.task,)
        if self.tool is not None:
            yield "tool", (self.tool,)
        if self.is_refused:
            cause = self.refusal or self
            yield "refusal", (self.tool, cause.reason, cause.rule)

    def figures(self) -> Figures:
        figures = Figures(micro_usd=_bounded(self.cost_micro_usd or 0), earliest=self.time, latest=self.time)
        if self.kind == "request":
            figures.requests, figures.refused_requests = 1, int(self.is_refused)
            figures.tokens = _bounded(self.usage.input + self.usage.output) if self.usage else 0
            figures.unpriced_tokens = figures.tokens if self.cost_micro_usd is None else 0
        else:
            figures.calls, figures.refused = 1, int(self.is_refused)
            figures.allowed = int(self.verdict == "allowed" or self.shadow)
            figures.held = 1 - figures.allowed - figures.refused
            figures.repeats = int(self.reason in ("loop", "retry", "duplicate"))
        return figures

    def retraction(self) -> Figures:
        """What to add once a later verdict has replaced this one. That the call was held stays true."""
        was = self.figures()
        return Figures(calls=-1, allowed=-was.allowed, refused=-was.refused, micro_usd=-was.micro_usd)


read_record = jsonio.reader_of(CountedRecord)  # gives None for a damaged one, which `audit verify` reports


def _bounded(amount: int) -> int:
    return max(0, min(amount, _LARGEST_AMOUNT))
