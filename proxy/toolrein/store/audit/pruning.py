"""Removes the oldest audit records, and leaves a signed account of it in the chain."""

import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from toolrein.core.progress import Progress, no_progress
from toolrein.store.audit.feed import exported_through
from toolrein.store.audit.log import PruneRecord
from toolrein.store.audit.verification import note_prune, verify
from toolrein.store.store import Store
from toolrein.store.totals.updating import before_pruning
from toolrein.store.transaction import Transaction

BATCH_ROWS = 500
TRUSTED_TIME = "retention.time"  # in `meta`: the latest time from which `audit.keep` has counted ages
_PAUSE_SECONDS = 0.025  # longer than a waiting writer's longest pause, so that it gets its turn
_FINDINGS_RECORDED = 20


class WouldDiscardEvidence(Exception):
    """The records to be pruned fail verification. The message is the first fault among them."""


class Plan(NamedTuple):
    """A prune whose records have been verified: the record that will state it, and how many it removes."""

    record: PruneRecord
    size: int


def prune(store: Store, before: float, *, discard_evidence: bool = False) -> int:
    """Remove records from the start of the log up to the first that is not older than `before`."""
    planned = plan(store, before, discard_evidence=discard_evidence)
    return carry_out(store, planned) if planned else 0


def trust_clock(store: Store) -> None:
    """Let `audit.keep` believe the clock at its next pass, however far that has moved."""
    store.run_sync(lambda tx: tx.meta.put(TRUSTED_TIME, ""))


def plan(
    store: Store,
    before: float,
    through: int | None = None,
    *,
    discard_evidence: bool = False,
    progress: Progress = no_progress,
) -> Plan | None:
    """Verify what `prune` would remove, or else the records up to number `through`. Nothing is changed."""
    through = through or store.read_sync(lambda tx: tx.audit.last_prunable(before, time.time()))
    if through is None:
        return None
    through = min(through, store.settled_sync())
    report = verify(store, through, to_the_end=discard_evidence, progress=progress)
    if report.findings and not discard_evidence:
        raise WouldDiscardEvidence(str(report.findings[0]))
    # What earlier prunes discarded is stated again, since their own records are about to go.
    evidence = [*report.discarded_evidence, *map(str, report.findings[:_FINDINGS_RECORDED])]
    sent = store.read_sync(exported_through)
    record = PruneRecord(
        time=time.time(),
        before=before,
        through=through,
        discarded_evidence=tuple(dict.fromkeys(evidence)),
        unexported=0 if sent is None else store.read_sync(lambda tx: tx.audit.count(sent, through)),
        chains=report.chains,
    )
    return Plan(record, report.records)


def carry_out(
    store: Store, planned: Plan, go_on: Callable[[], bool] = lambda: True, progress: Progress = no_progress
) -> int:
    """Delete in batches for as long as `go_on` is true, and return how many records went."""
    record = planned.record

    def announce(tx: Transaction) -> None:
        tx.audit.append([replace(record, time=time.time())])
        note_prune(tx, record.through)

    before_pruning(store, record.before, record.through, progress)
    store.run_sync(announce)  # first, so that the chain verifies after every batch, even if this process dies
    removed = 0
    while True:
        batch = store.run_sync(lambda tx: tx.audit.delete_oldest(record.through, BATCH_ROWS))
        removed += batch
        progress("Removing", removed, planned.size)
        if batch < BATCH_ROWS or not go_on():
            return removed
        time.sleep(_PAUSE_SECONDS)
