"""Since when each limit has been in the rules. A new limit knows nothing of what was spent before it."""

import time
from collections.abc import Iterable, Sequence

from toolrein.core import jsonio
from toolrein.core.charges import Meter
from toolrein.store.keys import Keys
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

_NAME = "limits.since"


async def note_limits(store: Store, meters: Sequence[Meter], now: float) -> None:
    """Record new limits. One that was counting before any were recorded has no known start."""
    by_name = {store.keys.digest(meter.key).hex(): meter for meter in meters}

    def note(tx: Transaction) -> None:
        known = _starts(tx)
        new = {
            name: None if known is None and tx.counters.used(meter, now) else now
            for name, meter in by_name.items()
        }
        tx.meta.put(_NAME, jsonio.dumps(new | (known or {})).decode())

    noted = await store.read(_starts)
    if noted is None or by_name.keys() - noted.keys():
        await store.run(note)


def limit_starts(tx: Transaction, keys: Keys, meters: Iterable[Meter]) -> list[float | None]:
    """A limit that is not recorded yet was added just now."""
    known = _starts(tx) or {}
    return [known.get(keys.digest(meter.key).hex(), time.time()) for meter in meters]


def _starts(tx: Transaction) -> dict[str, float | None] | None:
    text = tx.meta.get(_NAME)
    return dict(jsonio.loads(text.encode())) if text else None
