"""A lease for each process that holds replies open, so that others can tell whether it is alive."""

import secrets

from toolrein.store import Transaction

THIS_PROCESS = secrets.token_hex(8)
RENEW_SECONDS = 1.0
_LEASE_SECONDS = 3.0


def renew(tx: Transaction, now: float) -> None:
    tx.lookups.put("", f"holder:{THIS_PROCESS}", "", now + _LEASE_SECONDS)


def is_alive(tx: Transaction, holder: str, now: float) -> bool:
    return holder == THIS_PROCESS or tx.lookups.get("", f"holder:{holder}", now) is not None
