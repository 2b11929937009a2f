"""Times the totals on a long log: `python -m benchmarks.totals [RECORDS] [STORE]`.

The log spans 30 days, with 20 records a session, 1,000 users, 10 agents, 5 models and 50 tools. Its records are
not signed, which makes it quick to write, so give it no store that you want to keep.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import get_args

from toolrein.core import jsonio
from toolrein.store import Store, Transaction, open_store
from toolrein.store.connection import Row
from toolrein.store.totals.figures import DAY, Grouping
from toolrein.store.totals.queries import grouped
from toolrein.store.totals.updating import catch_up_sync

_INSERT = "INSERT INTO audit (seq, time, kind, ref, body, chain) VALUES (?, ?, ?, ?, ?, '')"


def _rows(records: int, now: float) -> Iterator[Row]:
    for n in range(records):
        session, when = n // 20, now - 30 * DAY * (1 - n / records)
        kind, ref = ("verdict", f"{n:024x}") if n % 2 else ("request", None)
        body = {"kind": kind, "time": when, "session": f"ses_{session * 7919 % 1_000_003:016x}", "task": None}
        body |= {"agent": f"agent{session % 10}", "user": f"user{session % 1000}", "model": f"m{session % 5}"}
        if ref:
            body |= {"tool": f"tool{n // 2 % 50}", "arguments": {"q": n}, "verdict": "allowed"}
        else:
            body |= {"usage": {"input": 1000, "output": 50}, "cost_micro_usd": 1500 + n % 97}
        yield n + 1, when, kind, ref, jsonio.dumps(body).decode()


def _insert(rows: list[Row], tx: Transaction) -> None:
    for row in rows:
        tx.db.execute(_INSERT, row)


def measure(store: Store, records: int) -> None:
    now = time.time()
    rows = _rows(records, now)
    while batch := list(islice(rows, 20_000)):
        store.run_sync(partial(_insert, batch))
    began, cpu = time.monotonic(), time.process_time()
    catch_up_sync(store)
    print(f"first count: {time.monotonic() - began:.0f} s, {time.process_time() - cpu:.0f} s of CPU")
    for by in get_args(Grouping):
        for label, since, until in (("all", None, None), ("28 days", now - 29.3 * DAY, now - 1.3 * DAY)):
            began, cpu = time.monotonic(), time.process_time()
            found = store.read_sync(partial(grouped, by=by, since=since, until=until))
            wall, cpu = time.monotonic() - began, time.process_time() - cpu
            print(f"by {by}, {label}: {len(found)} rows in {wall * 1000:.0f} ms, {cpu * 1000:.0f} ms of CPU")


def main(records: str = "1000000", location: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder, open_store(location or f"{folder}/toolrein.db") as store:
        measure(store, int(records))


if __name__ == "__main__":
    main(*sys.argv[1:])
