"""The effects found in one call."""

from typing import NamedTuple

UNKNOWN = "\0"  # stands for text that is known only when the script runs
MAX_STEPS = 4000  # commands followed in one call, with each round of a loop


class Unclear(Exception):
    """The rest of the call cannot be worked out. The message is a noun phrase, and quotes nothing."""


class Effect(NamedTuple):
    kind: str
    action: str  # such as "running `git push`"; empty for the everyday kinds, which are too many to name
    scope: str = ""  # what a grant for the session would cover; empty if none may be given


class Report:
    """The distinct effects of a call, in order, and how much more work it may take."""

    def __init__(self) -> None:
        self.effects: dict[Effect, None] = {}
        self._steps = MAX_STEPS

    def add(self, kind: str, action: str, scope: str | None = None) -> None:
        scope = action if scope is None else scope
        if kind == "unknown" or UNKNOWN in scope:
            scope = ""
        self.effects[Effect(kind, action.replace(UNKNOWN, "…"), scope)] = None

    def unknown(self, what: str) -> None:
        self.add("unknown", what)

    def spend(self, steps: int = 1) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise Unclear("a script with so many steps")
