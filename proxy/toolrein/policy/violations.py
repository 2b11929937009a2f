"""Reasons not to release a call, and which of several decides."""

from collections.abc import Iterable

from msgspec import Struct

from toolrein.core.records import Reason


class Violation(Struct, frozen=True):
    """One reason not to release a call."""

    reason: Reason
    message: str  # end users may read these, so they name no file or pattern of ours
    rule: str | None = None
    asks: bool = False  # a person may overrule it
    shadow: bool = False  # recorded, and not enforced
    advice: str | None = None  # for the model alone, in place of `message`; it may quote the call
    subject: str | None = None  # what an approver agrees to, where `message` does not say exactly that
    # What a grant for the rest of the session would cover, in an approver's words, such as "running `git push`".
    # It is waived only if each is covered. With none, it cannot be waived for a session.
    scopes: tuple[str, ...] = ()
    final: bool = False  # asking the model again cannot help
    detail: str | None = None  # for the record alone, in place of `message`
    fallbacks: tuple[str, ...] = ()  # tools that the rules suggest in its place, best first


def deciding(violations: Iterable[Violation]) -> Violation | None:
    """An enforced violation beats a shadow one, a refusal beats an ask, and otherwise the first wins."""
    return min(violations, key=lambda violation: (violation.shadow, violation.asks), default=None)
