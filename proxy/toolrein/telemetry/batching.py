"""The background threads that write telemetry out, and the queue that feeds them."""

import threading
from collections import deque
from collections.abc import Callable, Sequence

from toolrein.core.records import Record
from toolrein.telemetry.metrics import Metrics

CAPACITY = 8192
BATCH = 512


class OutputThread(threading.Thread):
    """A thread that writes to one output. It is a daemon, since it may be stuck in a write at exit."""

    def __init__(self, signal: str) -> None:
        super().__init__(name=f"toolrein-{signal}", daemon=True)
        self._closing = threading.Event()

    def close(self) -> None:
        """Ask the thread to write what is left, and end."""
        self._closing.set()


class BatchQueue(OutputThread):
    """A bounded queue that is emptied in batches. A batch that `deliver` fails is counted and dropped."""

    def __init__(
        self, signal: str, deliver: Callable[[list[Record]], bool], metrics: Metrics, linger: float
    ) -> None:
        super().__init__(signal)
        self._deliver = deliver
        self._linger = linger
        self._overflowed = metrics.dropped(signal, "queue_full")
        self._failed = metrics.dropped(signal, "failed")
        self._failures = metrics.export_failures(signal)
        self._items: deque[Record] = deque()
        self._waiting = threading.Event()

    def put(self, items: Sequence[Record]) -> None:
        room = CAPACITY - len(self._items)
        self._items.extend(items[:room])
        if len(items) > room:
            self._overflowed.inc(len(items) - room)
        if not self._waiting.is_set():
            self._waiting.set()

    def close(self) -> None:
        super().close()
        self._waiting.set()

    def run(self) -> None:
        while True:
            self._waiting.wait()
            self._closing.wait(self._linger)  # let a batch gather
            self._waiting.clear()
            closing = self._closing.is_set()
            # Only what has gathered: following each new item at once would make batches of a few.
            for left in range(len(self._items), 0, -BATCH):
                self._send([self._items.popleft() for _ in range(min(BATCH, left))])
            if closing:
                return

    def _send(self, batch: list[Record]) -> None:
        try:
            delivered = self._deliver(batch)
        except Exception:
            delivered = False
        if not delivered:
            self._failures.inc()
            self._failed.inc(len(batch))
