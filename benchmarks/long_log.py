"""Fills a store's audit log, through the code that serves traffic."""

import json
import random
import time
from pathlib import Path

from benchmarks.workloads import CALLED_TOOL, MODEL, tool_call
from toolrein.core.records import VerdictRecord
from toolrein.store import open_store
from toolrein.store.audit import id_index
from toolrein.store.totals.updating import catch_up_sync

_BATCH = 10_000
_CALLS_A_SESSION = 20


def session_of(number: int) -> str:
    return f"ses_{hash((number // _CALLS_A_SESSION,)) % 2**64:016x}"


def verdict_record(rng: random.Random, number: int) -> VerdictRecord:
    call = tool_call(rng)
    return VerdictRecord(
        time=time.time(),
        request_id=f"req_{rng.randbytes(12).hex()}",
        trace_id=rng.randbytes(16).hex(),
        span_id=rng.randbytes(8).hex(),
        parent_span_id=None,
        session=session_of(number),
        agent="default",
        user=None,
        task="support",
        ref=rng.randbytes(12).hex(),
        model=MODEL,
        tool=CALLED_TOOL,
        call_id=call["id"],
        risk="low",
        arguments=json.loads(call["function"]["arguments"]),
        redacted=[],
        verdict="allowed",
        reason=None,
        detail=None,
        rule=None,
        shadow=False,
        cost_micro_usd=1000,
        rules_version="earlier",
    )


def fill(path: Path, records: int) -> None:
    rng = random.Random("long log")
    with open_store(str(path)) as store:
        for first in range(0, records, _BATCH):
            batch = [verdict_record(rng, number) for number in range(first, min(first + _BATCH, records))]
            store.run_sync(lambda tx, batch=batch: tx.audit.append(batch))
        # Or the server would do this while it is being measured.
        catch_up_sync(store)
        id_index.catch_up_sync(store)
