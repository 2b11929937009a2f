import asyncio

import psycopg
import pytest
from click.testing import CliRunner

from support.audit_records import append, sql, verdict
from support.held import hold
from toolrein.cli import main
from toolrein.core.errors import SetupError, StoreDown
from toolrein.store import open_store
from toolrein.store.audit import queries
from toolrein.store.audit.queries import AuditQuery
from toolrein.store.audit.verification import verify
from toolrein.store.postgres import functions, pool
from toolrein.store.postgres import store as postgres_store
from toolrein.store.totals.queries import totals
from toolrein.store.totals.updating import catch_up_sync

pytestmark = pytest.mark.parametrize("path", ["postgres"], indirect=True)
LOCK = f"SELECT pg_advisory_xact_lock({functions.BATCHES_LOCK})"


def record(tx):
    tx.audit.append([verdict(1)])
    return "written"


def test_a_store_that_cannot_be_opened_says_why_without_the_password(store, path, postgres, monkeypatch):
    def refused(url, message):
        with pytest.raises(SetupError, match=message) as caught:
            open_store(url)
        assert postgres.password not in str(caught.value) + store.location

    refused(path.replace(postgres.password, postgres.password + "x"), "authentication failed")
    refused(path + "_absent", "does not exist")
    for stray in "@/?%":
        refused(path.replace("rein:", f"rein:a{stray}z"), "cannot be read")
    sql(path, "UPDATE meta SET value = '99' WHERE name = 'format'")
    refused(path, "format 99")
    sql(path, "UPDATE meta SET value = '1' WHERE name = 'format'")
    for secret, message in [("0" * 64, "not the secret"), ("short", "64 hex"), ("", "needs the secret")]:
        monkeypatch.setenv("TOOLREIN_SECRET", secret)
        refused(path, message)


def test_a_writer_that_is_cancelled_on_its_way_to_the_server_learns_of_its_commit(store, path):
    seen, begun = [], asyncio.Event()

    def work(tx):
        begun.set()
        return record(tx)

    async def writer():
        seen.append(await store.run(work))
        await asyncio.sleep(60)

    async def scenario(other):
        task = asyncio.create_task(writer())
        await begun.wait()
        task.cancel()
        await asyncio.sleep(0.02)
        other.rollback()
        with pytest.raises(asyncio.CancelledError):
            await task

    with psycopg.connect(path) as other:
        other.execute(LOCK)
        asyncio.run(scenario(other))
    assert (seen, verify(store).records) == (["written"], 1)


def test_a_store_that_stays_locked_is_down_for_the_whole_line(store, path, monkeypatch):
    async def scenario():
        return await asyncio.gather(*(store.run(record) for _ in range(5000)), return_exceptions=True)

    monkeypatch.setattr(pool, "LOCK_WAIT_SECONDS", 0.05)
    with psycopg.connect(path) as other:
        other.execute(LOCK)
        assert all(isinstance(each, StoreDown) and "locked" in str(each) for each in asyncio.run(scenario()))


def test_a_silent_server_is_given_up_on(store, monkeypatch):
    asyncio.run(store.read(lambda tx: None))
    monkeypatch.setattr(postgres_store, "SILENCE_SECONDS", 0.2)
    with pytest.raises(StoreDown):
        asyncio.run(store.read(lambda tx: tx.db.execute("SELECT pg_sleep(30)")))


def test_a_command_gives_up_on_a_silent_server_too(store, path, monkeypatch):
    monkeypatch.setenv("TOOLREIN_STORE_TIMEOUT", "1")
    with open_store(path) as impatient:
        with pytest.raises(StoreDown, match="no answer for 1 seconds"):
            impatient.read_sync(lambda tx: tx.db.execute("SELECT pg_sleep(30)"))
        assert impatient.run_sync(record) == "written"
    monkeypatch.setenv("TOOLREIN_STORE_TIMEOUT", "soon")
    with pytest.raises(SetupError, match="TOOLREIN_STORE_TIMEOUT"):
        open_store(path)


def test_a_frozen_reader_loses_its_snapshot_and_its_locks(store, path, monkeypatch):
    def frozen(tx):
        tx.audit.last_number()
        sql(path, "SET LOCAL lock_timeout = '9s'; LOCK audit")

    monkeypatch.setattr(postgres_store, "SILENCE_SECONDS", 0.2)
    with pytest.raises(StoreDown, match="idle-in-transaction"):
        asyncio.run(store.read(frozen))
    assert asyncio.run(store.read(lambda tx: tx.audit.last_number())) == 0


def test_a_restart_is_an_outage_and_no_more(store, postgres):
    asyncio.run(store.run(record))
    postgres.stop()
    try:
        with pytest.raises(StoreDown):
            asyncio.run(store.run(record))
    finally:
        postgres.start()
    asyncio.run(store.run(record))
    store.run_sync(record)  # on a connection that died while idle
    assert (verify(store).intact, verify(store).records) == (True, 3)


def test_a_connection_that_died_while_idle_is_replaced(store, path):
    asyncio.run(store.run(record))
    sql(
        path,
        "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE application_name = 'toolrein'",
    )
    assert asyncio.run(store.run(record)) == "written"
    assert verify(store).records == 2


def test_a_statement_that_the_server_refuses_fails_its_whole_commit(store):
    def refused(tx):
        tx.db.execute("INSERT INTO meta (name, value) VALUES (?, ?)", ("format", "100% 'taken'?"))

    async def scenario():
        return await asyncio.gather(*map(store.run, [record, refused, record]), return_exceptions=True)

    for outcome in asyncio.run(scenario()):
        assert isinstance(outcome, StoreDown)
        assert "duplicate key" in str(outcome)
    assert (verify(store).intact, verify(store).records) == (True, 0)
    assert asyncio.run(store.run(record)) == "written"
    assert (verify(store).intact, verify(store).records) == (True, 1)


def test_the_consoles_queries_run(store):
    append(store, verdict(1), verdict(2, tool="other"))
    found = store.read_sync(lambda tx: queries.newest(tx, AuditQuery(tool="other"), None, 5, lambda _: True))
    assert [item["ref"] for item in found[0]] == ["2"]
    catch_up_sync(store)
    (figures,) = store.read_sync(lambda tx: totals(tx, "all", None, None)).values()
    assert figures.requests + figures.calls == 2
    assert store.read_sync(lambda tx: tx.approvals.get("a\x00")) is None


@pytest.mark.parametrize("cut", [False, True])
def test_a_moved_store_is_the_same_store(path, tmp_path, monkeypatch, cut):
    def move():
        return CliRunner().invoke(main, ["store", "move", "--store", str(file), "--to", path])

    file = tmp_path / "old.db"
    with open_store(str(file)) as old:
        held = hold(old)
        append(old, verdict(1, time=0.1 + 0.2, arguments={"a": "\\\t\ud83d密"}), verdict(2))
        old.run_sync(lambda tx: tx.outbox.add([verdict(1)]))
        if cut:
            sql(file, "DELETE FROM audit WHERE ref = '2'")
        before = verify(old)
    assert "must be this store's key" in move().output
    monkeypatch.delenv("TOOLREIN_SECRET")
    monkeypatch.setenv("TOOLREIN_SECRET_FILE", f"{file}.key")
    assert move().exit_code == 0
    assert "already in use" in move().output
    with open_store(path) as new:
        assert (verify(new), before.intact) == (before, not cut)
        assert new.read_sync(lambda tx: tx.approvals.pending()) == [held]
        new.run_sync(lambda tx: tx.outbox.add([verdict(2)]))
        assert [each.ref for each in new.run_sync(lambda tx: tx.outbox.take(9))] == ["1", "2"]
