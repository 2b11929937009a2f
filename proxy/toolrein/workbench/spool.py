"""Lists that are too long for memory."""

import atexit
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache
from typing import IO, Generic, TypeVar

T = TypeVar("T")
_BATCH_BYTES = 16_384


class Spool(Generic[T]):
    """Items are appended, and read back in order any number of times. All but the newest are in a temporary file."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._offsets: list[int] = []  # of the batches in the file
        self._batch: list[bytes] = []
        self._batch_bytes = self._length = 0
        for item in items:
            self.append(item)

    def append(self, item: T) -> None:
        self._batch.append(data := pickle.dumps(item))
        self._batch_bytes += len(data)
        self._length += 1
        if self._batch_bytes >= _BATCH_BYTES:
            self._offsets.append(_file().seek(0, os.SEEK_END))
            pickle.dump(self._batch, _file())
            self._batch, self._batch_bytes = [], 0

    def __iter__(self) -> Iterator[T]:
        for offset in self._offsets:
            _file().seek(offset)
            yield from map(pickle.loads, pickle.load(_file()))
        yield from map(pickle.loads, self._batch)

    def __len__(self) -> int:
        return self._length


@cache
def _file() -> IO[bytes]:
    """One for all spools, since there may be thousands. It has no name, so only this process can write to it."""
    file = tempfile.TemporaryFile(prefix="toolrein-")  # noqa: SIM115
    atexit.register(file.close)
    return file
