"""Prunes the audit log as `audit.keep` says, in a running server.

The work has a thread and a connection of its own, so that the event loop never waits for it.
"""

import asyncio
import threading
import time
from collections.abc import Callable

from toolrein.core.errors import SetupError, StoreDown
from toolrein.core.log import log, log_bug
from toolrein.rules.durations import UNIT_SECONDS
from toolrein.store import Store, Transaction, open_store
from toolrein.store.audit import pruning
from toolrein.store.audit.feed import exported_through, is_export_on
from toolrein.store.audit.queries import iso_time
from toolrein.store.lease import Lease

PASS_SECONDS = 3600.0
ROUND_ROWS = 50_000  # verified on one snapshot, and stated by one `prune` record
_SHUTDOWN_SECONDS = 2.0
_LONGEST_TRUSTED_GAP = 7 * 86_400.0


class Retention:
    """One server's part in retention. Of the servers that share a store, the one with the lease prunes."""

    def __init__(self, location: str | None) -> None:
        self._location = location
        self._lease = Lease("retention_lease", PASS_SECONDS)
        self._stopping = threading.Event()
        self._last_pass = time.monotonic()

    async def run(self, keep_now: Callable[[], float | None]) -> None:
        """Make a pass at the start, every hour, and when a reload changes `keep_now()`, until cancelled."""
        thread, keep, due = None, None, 0.0
        try:
            while True:
                if keep_now() != keep:
                    self._stopping.set()  # a pass under the old setting may remove too much
                    keep, due = keep_now(), 0.0
                if keep and time.monotonic() >= due and not (thread and thread.is_alive()):
                    self._stopping.clear()
                    due = time.monotonic() + PASS_SECONDS
                    # A daemon, so that a slow query cannot hold up the exit. Each batch is a transaction.
                    thread = threading.Thread(target=self._logged_pass, args=[keep], daemon=True)
                    thread.start()
                await asyncio.sleep(1)
        finally:
            self._stopping.set()
            if thread:
                await asyncio.to_thread(thread.join, _SHUTDOWN_SECONDS)

    def _logged_pass(self, keep: float) -> None:
        try:
            with open_store(self._location, create=False) as store:
                self.make_pass(store, keep)
        except pruning.WouldDiscardEvidence as fault:
            log.error(
                "audit.keep has stopped pruning, because it would remove evidence of tampering. %s"
                " See `toolrein audit verify`, and then `toolrein audit prune --before %gd --discard-evidence`.",
                fault,
                keep / UNIT_SECONDS["d"],
            )
        except (SetupError, StoreDown) as error:
            log.error("audit.keep could not prune, and tries again in an hour. %s", error)
        except Exception as error:
            log_bug("pruning the audit log", error)

    def make_pass(self, store: Store, keep: float) -> None:
        """Remove the records that are older than `keep` seconds, unless another server has the lease."""

        def go_on() -> bool:
            return not self._stopping.is_set() and store.run_sync(self._lease.take)

        # Also without the lease, or a server that takes it over would trust a leap as long as its uptime.
        elapsed, self._last_pass = time.monotonic() - self._last_pass, time.monotonic()
        if not go_on():
            return
        now = store.run_sync(lambda tx: _trusted_time(tx, keep, elapsed, store.is_shared))
        before = now - keep
        last = store.read_sync(lambda tx: _last_to_remove(tx, before, now))
        removed = unexported = 0
        try:
            while last and (first := store.read_sync(lambda tx: tx.audit.first_number())) <= last:
                planned = pruning.plan(store, before, min(last, max(first, 1) + ROUND_ROWS - 1))
                if not (planned and go_on()):
                    break
                removed += pruning.carry_out(store, planned, go_on)
                unexported += planned.record.unexported
                if self._stopping.is_set():
                    break
        finally:
            if removed:
                log.info("audit.keep pruned records from before %s: %d.", iso_time(before), removed)
            if unexported:
                log.warning(
                    "Export is off, and audit.keep pruned records that it never sent: %d.", unexported
                )


def _trusted_time(tx: Transaction, keep: float, elapsed: float, is_shared: bool) -> float:
    """The time from which ages are counted: the present, unless a clock seems to be ahead.

    A leap since the last pass may be a wrong clock or a long stop. Nothing here can tell which, so the
    leap is made up slowly: one extra second for each of the `elapsed` that this process has run since.
    """
    clock = time.time()
    if is_shared:
        (clock,) = tx.db.execute("SELECT EXTRACT(EPOCH FROM clock_timestamp())::float8").fetchone()
    last = float(tx.meta.get(pruning.TRUSTED_TIME) or clock)
    if clock - last > min(keep / 2, _LONGEST_TRUSTED_GAP):
        log.warning(
            "The clock says %s, far past the %s that audit.keep had reached, so records are kept longer."
            " If the clock is right, run `toolrein audit prune --before %gd` once.",
            iso_time(clock),
            iso_time(last),
            keep / UNIT_SECONDS["d"],
        )
        clock = min(clock, last + 2 * elapsed)
    tx.meta.put(pruning.TRUSTED_TIME, repr(max(clock, last)))
    return min(clock, time.time())


def _last_to_remove(tx: Transaction, before: float, now: float) -> int:
    """The number of the last record that is old enough and need not wait for export, or 0."""
    last = tx.audit.last_prunable(before, time.time()) or 0
    sent = exported_through(tx)
    if sent is not None and is_export_on(tx, now) and (waiting := tx.audit.count(sent, last)):
        log.warning("audit.keep leaves old records until they are exported: %d.", waiting)
        last = sent
    # Otherwise an idle server would go on replacing one `prune` record with another.
    return last if tx.audit.has_more_than_prunes(last) else 0
