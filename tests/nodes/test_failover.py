"""Nodes are killed, and the database fails over to a synchronous standby."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random
from threading import Event

import httpx2
import pytest

from support.audit_records import append, sql, verdict
from support.chat import tool
from support.postgres import Postgres
from support.provider import call, reply
from support.proxy import HELLO, eventually
from toolrein.core.errors import StoreDown
from toolrein.store import open_store

RULES = """
tools: {look: {rate: 1000000/hour}}
limits: [{per: all, tokens: 1000000000/day}]
"""
CLIENTS = 8
LONG = [pytest.mark.crowd, pytest.mark.timeout(600)]


@pytest.fixture
def servers():
    with Postgres(durable=True) as primary, Postgres(durable=True, primary=primary) as standby:
        yield primary, standby


def ask_until(done, node, stream, received):
    """A call counts as received once its id is seen, even in a reply that never ends."""
    body = HELLO | {"tools": [tool("look")], "stream": stream}
    with httpx2.Client(trust_env=False, verify=False, timeout=30) as http:
        while not done.is_set():
            with suppress(httpx2.TransportError):
                if node.process.poll() is None and node.is_serving:
                    with http.stream("POST", f"{node.root}/v1/chat/completions", json=body) as response:
                        assert response.status_code in (200, 503)
                        seen = b""
                        for data in response.iter_raw():
                            seen += data
                            received.update(map(bytes.decode, re.findall(rb"call_[0-9a-f]{20}", seen)))
                    if response.is_success:
                        continue
            time.sleep(0.05)


def readiness(node):
    return node.http.get(f"{node.admin}/readyz").status_code


@pytest.mark.parametrize(("kills", "seed"), [(1, 0), *(pytest.param(6, n, marks=LONG) for n in range(1, 6))])
def test_no_released_call_loses_its_record(servers, start_nodes, provider, monkeypatch, kills, seed):
    def let_calls_out():
        enough = [len(each) + random.randrange(10, 40) for each in received]
        eventually(lambda: all(len(each) >= count for each, count in zip(received, enough, strict=True)))
        time.sleep(random.random() / 50)

    primary, standby = servers
    nodes, random, done = start_nodes(primary.url_at(standby.port, primary.port)), Random(seed), Event()
    assert list(map(readiness, nodes)) == [200, 200]
    received = [set(), set()]
    provider.always(lambda _: reply(call("look"), text="Looking."))
    for node in nodes:
        node.is_serving = True
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [
            pool.submit(ask_until, done, nodes[n % 2], n >= CLIENTS / 2, received[n % 2])
            for n in range(CLIENTS)
        ]
        try:
            for victim in random.choices(nodes, k=kills):
                let_calls_out()
                victim.is_serving = False  # its port is no longer its own
                victim.restart()
                victim.is_serving = True
            let_calls_out()
            primary.stop("immediate")
            assert list(map(readiness, nodes)) == [503, 503]
            standby.promote()
            let_calls_out()
        finally:
            done.set()
    for client in clients:
        client.result()
    assert list(map(readiness, nodes)) == [200, 200]
    recorded = [row["call_id"] for row in nodes[0].audit(verdict="allowed")]
    assert set.union(*received) <= set(recorded)
    assert len(recorded) == len(set(recorded))
    for node in nodes:
        monkeypatch.setenv("XDG_STATE_HOME", str(node.folder))  # where its head files are
        verified = node.cli("audit", "verify")
        assert verified.exit_code == 0, verified.output


def test_a_node_that_has_only_a_standby_is_not_ready_until_that_is_promoted(servers, start_nodes, provider):
    primary, standby = servers
    open_store(primary.url).close()
    eventually(lambda: sql(standby.url, "SELECT 1 FROM pg_tables WHERE tablename = 'chains'"))
    (node,) = start_nodes(standby.url, 1)
    provider.always(reply(call("look")))
    assert (readiness(node), node.post(tools=[tool("look")]).status_code) == (503, 503)
    standby.promote()
    assert (readiness(node), node.post(tools=[tool("look")]).status_code) == (200, 200)


def test_a_commit_that_the_standby_never_confirmed_is_no_success(database, postgres, monkeypatch):
    """The primary has it, and says so when the batch is sent again. A failover would lose it."""
    monkeypatch.setenv("PGOPTIONS", "-c synchronous_commit=on")
    monkeypatch.setenv("TOOLREIN_STORE_TIMEOUT", "1")
    end_the_wait = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    with open_store(database) as store, ThreadPoolExecutor() as threads:
        try:
            postgres.wait_for_standby("absent")
            time.sleep(0.3)  # for the server's processes to read the setting
            writing = threads.submit(append, store, verdict(1))
            eventually(lambda: sql(database, end_the_wait))
            with pytest.raises(StoreDown, match="no answer"):
                writing.result()
        finally:
            postgres.wait_for_standby("")
    assert sql(database, "SELECT ref FROM audit") == [("1",)]
