"""The head file: a signed copy of the audit chain's last link, kept outside the database.

Without it, removing the newest records would leave a chain that still verifies.
"""

import hmac
import io
import logging
import os
import sys
import threading
import time
from pathlib import Path
from typing import Literal, NamedTuple

from toolrein.core.errors import StoreDown
from toolrein.store.keys import Keys

if sys.platform != "win32":
    import fcntl

_log = logging.getLogger(__name__)
_LONGEST_FILE = 512
_TRIES = 10
_PAUSE_SECONDS = 0.0005

HeadFault = Literal["missing", "forged"]


class ChainLink(NamedTuple):
    seq: int
    mac: str


GENESIS = ChainLink(0, "0" * 64)


class Head:
    """The file is one line of fixed width, overwritten in place: a rename would cost more than a commit."""

    def __init__(self, path: Path, keys: Keys) -> None:
        self.path = path
        self.last_commit = GENESIS  # of this process
        self._one_thread = threading.Lock()
        self._signer = hmac.new(keys.derive("audit.head"), digestmod="sha256")
        self._file: io.FileIO | None = None
        self._last_line = b""
        self._last_link = GENESIS

    def read(self) -> ChainLink | HeadFault:
        for _ in range(_TRIES):  # a read may catch another process in the middle of its write
            try:
                with self._one_thread:
                    found = self._read_once()
            except OSError as error:
                raise StoreDown(f"The head of the audit log cannot be opened: {error.strerror}.") from error
            if found != "forged":
                break
            time.sleep(_PAUSE_SECONDS)
        return found

    def advance(self, link: ChainLink) -> None:
        """Move forward to `link`, unless another process has gone further."""
        file = self._file or self._open(os.O_RDWR | os.O_CREAT)
        _lock(file)
        try:
            current = self._read_once()
            if isinstance(current, ChainLink) and current.seq >= link.seq:
                return
            line = self._line(link)
            is_odd_size = not isinstance(current, ChainLink) or len(self._last_line) != len(line)
            file.seek(0)
            file.write(line)
            if is_odd_size:
                file.truncate()
                os.fsync(file.fileno())
            self._last_line, self._last_link = line, link
        finally:
            if sys.platform != "win32":
                fcntl.flock(file, fcntl.LOCK_UN)

    def follow(self, link: ChainLink) -> None:
        """Advance after a commit. A failure is only logged, since the records are already committed."""
        try:
            with self._one_thread:
                self.last_commit = max(self.last_commit, link)
                self.advance(link)
        except OSError as error:
            _log.warning("Cannot update the audit head %s: %s", self.path, error.strerror)

    def close(self) -> None:
        """Close the file. The next use reopens it, and so notices if it was removed or replaced."""
        with self._one_thread:
            if self._file:
                self._file.close()
                self._file = None

    def _open(self, flags: int) -> io.FileIO:
        self._file = io.FileIO(os.open(self.path, flags, 0o600), "r+")
        return self._file

    def _read_once(self) -> ChainLink | HeadFault:
        try:
            file = self._file or self._open(os.O_RDWR)
        except FileNotFoundError:
            return "missing"
        file.seek(0)
        line = file.read(_LONGEST_FILE)
        if line and line == self._last_line:
            return self._last_link
        try:
            seq, mac, signature = line.decode("utf-8-sig").split()
            link = ChainLink(int(seq), mac)
        except ValueError:
            return "forged"
        if not hmac.compare_digest(signature.encode(), self._line(link).split()[-1]):
            return "forged"
        self._last_line, self._last_link = line, link
        return link

    def _line(self, link: ChainLink) -> bytes:
        text = f"{link.seq:020d} {link.mac}".encode()
        signer = self._signer.copy()
        signer.update(text)
        return b"%s %s\n" % (text, signer.hexdigest().encode())


def _lock(file: io.FileIO) -> None:
    """Try briefly to lock the file, never stalling behind a stopped process. Unlocked, the head may only lag."""
    if sys.platform != "win32":
        for _ in range(_TRIES):
            try:
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(_PAUSE_SECONDS)
    return None
