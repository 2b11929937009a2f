"""A lease, which gives a job to one of the processes that share a store."""

import os
import secrets
import socket
import time

from msgspec import Struct, convert

from toolrein.core import jsonio
from toolrein.store.connection import CLOCK_SKEW_SECONDS
from toolrein.store.transaction import Transaction


class _Claim(Struct):
    holder: str
    host: str
    process: int
    until: float


class Lease:
    """One contender for the lease `name`, which lapses `seconds` after it was last taken."""

    def __init__(self, name: str, seconds: float) -> None:
        self._name, self._seconds = name, seconds
        self._holder = secrets.token_hex(8)

    def take(self, tx: Transaction) -> bool:
        """Take or renew the lease. False if another holds it."""
        if self.is_held_by_another(tx):
            return False
        claim = _Claim(self._holder, socket.gethostname(), os.getpid(), time.time() + self._seconds)
        tx.meta.put(self._name, jsonio.dumps(claim).decode())
        return True

    def release(self, tx: Transaction) -> None:
        if not self.is_held_by_another(tx):
            tx.meta.put(self._name, "")

    def is_held_by_another(self, tx: Transaction) -> bool:
        if not (stored := tx.meta.get(self._name)):
            return False
        claim = convert(jsonio.loads(stored), _Claim)
        return claim.holder != self._holder and not self._has_lapsed(claim)

    def _has_lapsed(self, claim: _Claim) -> bool:
        if not 0 < claim.until - time.time() <= self._seconds + CLOCK_SKEW_SECONDS:  # past, or misdated
            return True
        if os.name == "posix" and claim.host == socket.gethostname():  # a restart need not wait it out
            try:
                os.kill(claim.process, 0)
            except OSError as error:
                return isinstance(error, ProcessLookupError)
        return False
