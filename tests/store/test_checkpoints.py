"""Checkpoints keep SQLite's write-ahead log short, and stay clear of its WAL-reset bug."""

import _sqlite3
import asyncio
import ctypes
import sqlite3
import sys
from contextlib import contextmanager

import pytest

from support.audit_records import append, sql, verdict
from toolrein.store import open_store
from toolrein.store.audit.verification import verify
from toolrein.store.sqlite import checkpoints, connection

Munmap = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)
SetSystemCall = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "toolrein.db"


@contextmanager
def before_each_munmap(action):
    """A checkpoint unmaps the database just after it reads the log's header, which is the race's window."""
    library = ctypes.CDLL(_sqlite3.__file__) if hasattr(_sqlite3, "__file__") else ctypes.pythonapi
    if sys.platform != "linux" or not hasattr(library, "sqlite3_vfs_find"):
        pytest.skip("needs SQLite's C interface on Linux")
    library.sqlite3_vfs_find.restype = ctypes.POINTER(ctypes.c_void_p)
    vfs = library.sqlite3_vfs_find(None)
    set_system_call = SetSystemCall(vfs[18])  # sqlite3_vfs.xSetSystemCall
    munmap = Munmap(("munmap", ctypes.CDLL(None)))
    hook = Munmap(lambda address, size: action() or munmap(address, size))
    assert set_system_call(vfs, b"munmap", hook) == sqlite3.SQLITE_OK
    try:
        yield
    finally:
        set_system_call(vfs, b"munmap", None)


def test_a_commit_at_the_start_of_a_checkpoint_loses_no_later_one(store, path, monkeypatch):
    connect, statements, raced = sqlite3.connect, [], []

    def mapped(*args, **options):
        db = connect(*args, **options)
        db.execute("PRAGMA mmap_size = 100000000")
        db.execute("SELECT * FROM audit").fetchall()
        db.set_trace_callback(statements.append)
        return db

    def commit():
        if "wal_checkpoint" in statements[-1] and not raced:
            raced.append(append(store, verdict("resets the log")))

    def fill(records):
        for number in range(records):
            append(store, verdict(number))

    fill(5)
    asyncio.run(store.checkpoint())
    with open_store(str(path)) as other_worker:
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", mapped)
            asyncio.run(other_worker.checkpoint())
        fill(5)
        asyncio.run(store.checkpoint())
        with before_each_munmap(commit):
            asyncio.run(other_worker.checkpoint())
    store.run_sync(lambda tx: tx.lookups.put("a", "written where the old log was", "kept", 9))
    fill(20)
    asyncio.run(store.checkpoint())
    fill(1)
    assert raced
    assert sql(path, "SELECT COUNT(*) FROM marks") == [(1,)]
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
    assert verify(store).intact


def test_sqlite_never_checkpoints_by_itself(store):
    assert store.read_sync(lambda tx: tx.db.execute("PRAGMA wal_autocheckpoint").fetchone()) == (0,)


@pytest.mark.parametrize("long_log_pages", [1, 4000])
def test_checkpoints_keep_the_log_short(store, path, monkeypatch, long_log_pages):
    monkeypatch.setattr(checkpoints, "_LONG_LOG_PAGES", long_log_pages)
    log, sizes = path.with_name(path.name + "-wal"), []
    for _ in range(6):
        for number in range(20):
            append(store, verdict(number))
        asyncio.run(store.checkpoint())
        sizes.append(log.stat().st_size)
    assert sizes[-1] < 2 * sizes[0]


@pytest.mark.parametrize("blocking", [True, False])
def test_the_log_stays_short_with_no_server_to_checkpoint_it(path, monkeypatch, blocking):
    monkeypatch.setattr(connection, "LONGEST_LOG_BYTES", 2**18)
    with open_store(str(path)) as store:
        run = store.run_sync if blocking else lambda work: asyncio.run(store.run(work))
        for _ in range(60):
            run(lambda tx: tx.audit.append([verdict(1)]))
        assert path.with_name(path.name + "-wal").stat().st_size < 2**19
