"""Removes the oldest audit records, and leaves a signed account of it in the chain."""

import time

from toolrein.store.audit.log import PruneRecord
from toolrein.store.audit.verification import verify
from toolrein.store.store import Store
from toolrein.store.totals.updating import before_pruning

BATCH_ROWS = 500
_PAUSE_SECONDS = 0.025  # longer than a waiting writer's longest pause, so that it gets its turn
_FINDINGS_RECORDED = 20


class WouldDiscardEvidence(Exception):
    """The records to be pruned fail verification. The message is the first fault among them."""


def prune(store: Store, before: float, *, discard_evidence: bool = False) -> int:
    """Remove records from the start of the log up to the first that is not older than `before`."""
    through = store.read_sync(lambda tx: tx.audit.last_prunable(before, time.time()))
    if through is None:
        return 0
    evidence = [finding for finding in verify(store).findings if finding.first <= through]
    if evidence and not discard_evidence:
        raise WouldDiscardEvidence(str(evidence[0]))
    before_pruning(store, before)
    # Recorded first, so that the chain verifies after every batch, even if this process dies.
    record = PruneRecord(
        time=time.time(),
        before=before,
        through=through,
        discarded_evidence=tuple(map(str, evidence[:_FINDINGS_RECORDED])),
    )
    store.run_sync(lambda tx: tx.audit.append([record]))
    removed = 0
    while True:
        batch = store.run_sync(lambda tx: tx.audit.delete_oldest(through, BATCH_ROWS))
        removed += batch
        if batch < BATCH_ROWS:
            return removed
        time.sleep(_PAUSE_SECONDS)
