"""A lease for each process that holds replies open, so that others can tell whether it is alive."""

import secrets

from toolrein.store import Transaction
from toolrein.store.connection import CLOCK_SKEW_SECONDS

THIS_PROCESS = secrets.token_hex(8)
RENEW_SECONDS = 1.0
_LEASE_SECONDS = 3.0


def renew(tx: Transaction, now: float) -> None:
    tx.lookups.put("", f"holder:{THIS_PROCESS}", str(now), now + _LEASE_SECONDS)


def is_alive(tx: Transaction, holder: str, now: float) -> bool:
    """A lease that was renewed in the future, by a wrong clock, proves nothing."""
    if holder == THIS_PROCESS:
        return True
    renewed = tx.lookups.get("", f"holder:{holder}", now)
    return renewed is not None and float(renewed or 0) <= now + CLOCK_SKEW_SECONDS
