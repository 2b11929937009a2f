"""Whatever happens to a reply's commit, nothing is released unrecorded and nothing stays reserved."""

import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from support.approvals import in_background
from support.audit_records import sql
from support.chat import tool
from support.provider import Gate, call, reply
from support.proxy import PATIENCE_SECONDS, eventually, first_on_path

RULES = """
defaults: {on_deny: message}
tools: {wipe: {deny: true}, busy_once: {rate: 1/day}}
limits: [{per: all, usd: 100}]
prices: {"*": {input: 1, output: 1}}
"""


def start(start_proxy, folder):
    return start_proxy(RULES, env=first_on_path(Path(__file__).with_name(folder)))


@contextmanager
def answered_while_locked(proxy, provider, name):
    """The store is locked once the model has been asked, and stays so until the end of the block."""
    gate = Gate()
    provider.always(reply(call(name), gate=gate))
    answer = in_background(lambda: proxy.post(tools=[tool("wipe"), tool("look")]))
    eventually(lambda: provider.requests)
    with closing(sqlite3.connect(proxy.store)) as other:
        other.execute("BEGIN IMMEDIATE")
        gate.set()
        yield answer.result(PATIENCE_SECONDS)


def assert_charged_once(proxy):
    assert sql(proxy.store, "SELECT COUNT(*) FROM audit WHERE kind = 'request'") == [(1,)]
    assert sql(proxy.store, "SELECT total_after FROM counters") == [("15",)]
    assert sql(proxy.store, "SELECT COUNT(*) FROM reservations") == [(0,)]


@pytest.mark.parametrize(("name", "status", "reason"), [("wipe", 200, "banned"), ("look", 503, "error")])
def test_a_denial_that_met_a_locked_store_is_recorded_once_it_is_free(
    start_proxy, provider, name, status, reason
):
    proxy = start(start_proxy, "hurried")
    with answered_while_locked(proxy, provider, name) as response:
        assert response.status_code == status and "tool_calls" not in response.text
    (row,) = eventually(proxy.audit)
    assert (row["tool"], row["verdict"], row["reason"]) == (name, "denied", reason)
    assert_charged_once(proxy)


def test_a_shutdown_first_writes_what_a_locked_store_left_unwritten(start_proxy, provider):
    proxy = start(start_proxy, "hurried")
    with answered_while_locked(proxy, provider, "wipe"):
        pass
    proxy.stop()
    assert [row["reason"] for row in proxy.audit()] == ["banned"]
    assert_charged_once(proxy)


def test_a_commit_that_raises_releases_nothing_and_gives_its_reservation_back(start_proxy, provider):
    proxy = start(start_proxy, "flaky")
    provider.always(reply(call("look")))
    response = proxy.post(model="always_a_bug", tools=[tool("look")])
    assert response.status_code == 500 and "look" not in response.text
    eventually(lambda: sql(proxy.store, "SELECT COUNT(*) FROM reservations") == [(0,)])


def test_a_commit_that_is_run_again_records_and_counts_its_call_once(start_proxy, provider):
    proxy = start(start_proxy, "flaky")
    provider.script(reply(call("busy_once", n=1)), reply(call("busy_once", n=2)))
    first, second = (proxy.post(tools=[tool("busy_once")]) for _ in range(2))
    assert "tool_calls" in first.text and "tool_calls" not in second.text
    assert [row["reason"] for row in proxy.audit()] == [None, "rate"]
