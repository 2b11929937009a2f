"""A progress bar on standard error, for commands that may take long."""

import sys
import time
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    import rich.progress

DELAY_SECONDS = 0.5  # a command that is done by then shows nothing
_REFRESH_SECONDS = 0.1


class ProgressBar:
    """A `Progress` that is drawn only on a terminal, and leaves nothing behind."""

    def __init__(self) -> None:
        self._is_wanted = sys.stderr.isatty()
        self._due = time.monotonic() + DELAY_SECONDS
        self._bar: rich.progress.Progress | None = None
        self._step = ""

    def __call__(self, step: str, done: int, total: int) -> None:
        if not self._is_wanted or (now := time.monotonic()) < self._due:
            return
        self._due = now + _REFRESH_SECONDS
        bar = self._bar = self._bar or _new_bar()
        [task] = bar.task_ids
        if step != self._step:
            self._step = step
            bar.reset(task, description=step, total=total, completed=done)
        bar.update(task, total=total, completed=done, refresh=True)
        bar.start()

    def clear(self) -> None:
        """Call this before printing. The bar comes back with the next progress."""
        if self._bar and self._bar.live.is_started:
            self._bar.live.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()


def _new_bar() -> "rich.progress.Progress":
    import rich.console  # slow to import, and most runs draw nothing
    import rich.progress

    console = rich.console.Console(stderr=True)
    bar = rich.progress.Progress(
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_interactive,
    )
    bar.add_task("")
    return bar
