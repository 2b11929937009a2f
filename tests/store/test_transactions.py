import asyncio
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from support.audit_records import append, sql, sqlite_only, verdict
from toolrein.core.errors import StoreDown
from toolrein.store import open_store
from toolrein.store.audit.verification import verify
from toolrein.store.sqlite import connection as sqlite

WORKER = """
import sys
from toolrein.core.charges import Cap, Charge, Meter
from toolrein.core.records import Record
from toolrein.store import open_store

class Tried(Record, tag="tried"):
    pass

charges = [Charge(Meter("k", "calls", (Cap(100, "rate", "", None),), 60, True, "all", ""), 1)]

def take(tx):
    tx.audit.append([Tried(time=0)])
    return not tx.counters.check(charges, 0) and bool(tx.counters.add(charges, 0))

with open_store(sys.argv[1]) as store:
    print(sum(store.run_sync(take) for _ in range(80)))
"""


def test_processes_that_start_together_share_one_exact_limit_and_one_chain(path):
    command = [sys.executable, "-c", WORKER, str(path)]
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    with open_store(str(path)) as store:
        while any(worker.poll() is None for worker in workers):
            assert verify(store).intact
            time.sleep(0.02)
        assert sum(int(worker.communicate()[0]) for worker in workers) == 100
        report = verify(store)
    assert (report.intact, report.records) == (True, 240)


def test_an_exception_undoes_everything(store):
    def work(tx):
        tx.lookups.put("a", "m", "s", 10)
        tx.audit.append([verdict(1)])
        raise KeyError

    with pytest.raises(KeyError):
        asyncio.run(store.run(work))
    assert store.read_sync(lambda tx: tx.lookups.get("a", "m", 0)) is None
    append(store, verdict(2))
    assert (verify(store).intact, verify(store).records) == (True, 1)


@sqlite_only
def test_a_writer_waits_for_a_lock_while_the_loop_and_readers_go_on(store, path):
    async def scenario(other):
        other.execute("BEGIN IMMEDIATE")
        writing = asyncio.create_task(store.run(lambda tx: "written"))
        await asyncio.sleep(0.02)
        assert await store.read(lambda tx: tx.calls.taken("a", "c")) is False
        assert not writing.done()
        other.rollback()
        return await writing

    with closing(sqlite3.connect(path)) as other:
        assert asyncio.run(scenario(other)) == "written"


@sqlite_only
def test_a_store_that_stays_locked_is_down(store, path, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_WAIT_SECONDS", 0.02)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreDown, match="locked"):
            asyncio.run(store.run(lambda tx: None))


def test_a_database_error_is_store_down(store, path):
    sql(path, "DROP TABLE audit")
    with pytest.raises(StoreDown, match=r"no such table|does not exist"):
        append(store, verdict(1))


def test_a_read_cannot_write(store):
    with pytest.raises(RuntimeError, match="read transaction"):
        store.read_sync(lambda tx: tx.lookups.put("a", "m", "s", 10))
