"""How long work tells a command how far it has come."""

from collections.abc import Callable

# Is given what is being done, how much of that is done, and how much there is.
Progress = Callable[[str, int, int], None]


def no_progress(step: str, done: int, total: int) -> None:
    return
