"""Two proxies with nothing in common but a database and a secret."""

import asyncio

import aiohttp
import pytest

from support.agent import Agent
from support.approvals import MAIL, SEND, hold, in_background
from support.audit_records import sql
from support.chat import tool
from support.collector import Collector
from support.provider import call, reply
from support.proxy import HELLO, eventually, json_lines

RULES = """
defaults: {max_risk: high, on_deny: message}
tools:
  send_email: {risk: high}
  scarce: {rate: 100/hour}
  scarcer: {rate: 10/hour}
  hot: {rate: 1000000/hour}
approvals: {hold: 25s}
"""


@pytest.fixture
def nodes(start_nodes, database):
    return start_nodes(database, PGOPTIONS="-c synchronous_commit=on")


@pytest.fixture
def pooler(postgres, database):
    with postgres.pgbouncer() as url:
        yield url


def released(nodes, provider, name, requests, at_once):
    """How many of the calls reached a client."""
    provider.always(reply(call(name)))

    async def one(http, number):
        url = f"{nodes[number % 2].root}/v1/chat/completions"
        async with http.post(url, json=HELLO | {"tools": [tool(name)]}) as response:
            assert response.status == 200, await response.text()
            return len((await response.json())["choices"][0]["message"].get("tool_calls") or [])

    async def crowd():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=at_once)) as http:
            return sum(await asyncio.gather(*(one(http, number) for number in range(requests))))

    return asyncio.run(crowd())


@pytest.mark.parametrize("route", ["database", "pooler"])
def test_nodes_share_approvals_limits_and_the_log(request, route, start_nodes, provider, postgres):
    one, other = nodes = start_nodes(request.getfixturevalue(route))
    provider.script(reply(SEND))
    held = hold(one, Agent(one, "send_email").say)
    token = one.cli("key", "admin").stdout.strip()
    other.http.post(
        f"{other.admin}/api/approvals/{held.id}/approve",
        json={},
        headers={"authorization": f"Bearer {token}"},
    ).raise_for_status()
    assert held.turn.arguments == [MAIL]

    assert released(nodes, provider, "scarcer", 40, 40) == 10
    assert one.cli("audit", "prune", "--before", "2999-01-01").exit_code == 0
    assert one.cli("audit", "verify").exit_code == 0
    one.stop()
    assert postgres.password not in one.log + other.log


def test_a_database_that_restarts_costs_only_the_requests_made_meanwhile(nodes, provider, postgres):
    assert released(nodes, provider, "scarcer", 6, 6) == 6
    postgres.stop()
    try:
        assert [node.post(tools=[tool("scarcer")]).status_code for node in nodes] == [503, 503]
    finally:
        postgres.start()
    assert released(nodes, provider, "scarcer", 6, 6) == 4
    assert nodes[0].cli("audit", "verify").exit_code == 0


def test_a_call_whose_record_is_refused_is_neither_released_nor_counted(nodes, provider, database):
    """The record is the last statement, so its failure is first seen at the commit."""
    sql(database, "ALTER TABLE audit ADD CONSTRAINT refusing CHECK (tool <> 'scarcer')")
    provider.always(reply(call("scarcer")))
    response = nodes[0].post(tools=[tool("scarcer")])
    assert (response.status_code, response.json()["error"]["code"]) == (503, "store_down")
    assert "scarcer" not in response.text
    assert (nodes[0].audit(tool="scarcer"), sql(database, "SELECT id FROM calls")) == ([], [])

    sql(database, "ALTER TABLE audit DROP CONSTRAINT refusing")
    assert released(nodes, provider, "scarcer", 12, 12) == 10
    assert nodes[0].cli("audit", "verify").exit_code == 0


def test_the_log_is_whole_and_in_one_order_wherever_it_is_read(start_nodes, database, provider):
    with Collector() as collector:
        one, other = nodes = start_nodes(
            database, OTEL_EXPORTER_OTLP_LOGS_ENDPOINT=f"{collector.url}/v1/logs"
        )
        calls = 0
        while len(collector.headers) < 3:  # so that export and reports run while both nodes write
            writing = in_background(lambda: released(nodes, provider, "hot", 60, 16))
            assert other.cli("report").exit_code == 0
            calls += writing.result()
        events = json_lines(one.cli("audit", "export", "--events").stdout)
        eventually(lambda: len(collector.logs) >= len(events))
    assert [each["span_id"] for each in collector.logs] == [each["span_id"] for each in events]
    assert [each["seq"] for each in events] == list(range(1, 2 * calls + 1))
    assert [each["ref"] for each in one.audit()] == [each["ref"] for each in events if "ref" in each]
    (figures,) = json_lines(one.cli("report", "--json").stdout)
    assert (figures["requests"], figures["calls"]) == (calls, calls)
    assert len(sql(database, "SELECT DISTINCT chain FROM audit")) == 2


def test_nodes_go_on_from_a_moved_store(start_nodes, start_proxy, database, provider, monkeypatch):
    alone = start_proxy(RULES)
    assert released([alone] * 2, provider, "scarcer", 6, 6) == 6
    alone.stop()
    monkeypatch.setenv("TOOLREIN_SECRET", alone.store.with_name("toolrein.db.key").read_text())
    assert alone.cli("store", "move", "--to", database).exit_code == 0
    nodes = start_nodes(database)
    assert released(nodes, provider, "scarcer", 20, 20) == 4
    calls = nodes[0].audit()
    assert (calls[:6], len(calls)) == (alone.audit(), 26)
    (figures,) = json_lines(nodes[0].cli("report", "--json").stdout)
    assert (figures["calls"], figures["refused"]) == (26, 16)
    assert nodes[0].cli("audit", "verify").exit_code == 0


@pytest.mark.crowd
@pytest.mark.parametrize("route", ["database", "pooler"])
def test_a_thousand_calls_at_once_against_a_limit_of_a_hundred(request, route, start_nodes, provider):
    nodes = start_nodes(request.getfixturevalue(route))
    assert released(nodes, provider, "scarce", 1000, 1000) == 100
    verdicts = [row["verdict"] for row in nodes[0].audit(tool="scarce")]
    assert (verdicts.count("allowed"), verdicts.count("denied")) == (100, 900)
    assert nodes[0].cli("audit", "verify").exit_code == 0
