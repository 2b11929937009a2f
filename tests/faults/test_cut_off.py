"""A request that is cut off, by its client or by a shutdown, is recorded and gives back its reservation."""

import asyncio
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.audit_records import sql
from support.chat import chunk
from support.provider import Gate, reply, sse
from support.proxy import Proxy, eventually, first_on_path
from toolrein.core.concurrency import await_uncancelled
from toolrein.transport.downstream import CLOSED, Client

RULES = """
upstreams: {openai: {url: $PROVIDER/v1}}
limits: [{per: all, usd: 100}]
prices: {"*": {input: 1, output: 1}}
"""
STREAMS = 70  # more than share one commit


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_streams_that_outlast_a_shutdown_are_recorded_and_told(request, tmp_path, provider, engine):
    env = first_on_path(Path(__file__).with_name("hurried"))
    store = request.getfixturevalue("database") if engine == "postgres" else None
    if store:
        env |= {name: os.environ[name] for name in ("TOOLREIN_SECRET", "XDG_STATE_HOME")}
    proxy = Proxy(tmp_path, provider, RULES, env=env)
    proxy.store = store or proxy.store
    provider.always(sse(chunk(content="So far"), Gate()))
    with proxy, ThreadPoolExecutor(STREAMS) as pool:
        replies = [pool.submit(proxy.post, stream=True) for _ in range(STREAMS)]
        eventually(lambda: len(provider.requests) == STREAMS)
        proxy.process.send_signal(signal.SIGTERM)
        assert all("shutting_down" in each.result().text for each in replies)
        assert proxy.process.wait(30) == 0
    assert sql(proxy.store, "SELECT COUNT(*) FROM audit WHERE kind = 'request'") == [(STREAMS,)]
    assert sql(proxy.store, "SELECT COUNT(*) FROM reservations") == [(0,)]
    assert "Traceback" not in proxy.log


def test_busy_clients_that_hang_up_at_any_step_are_recorded_once(tmp_path, provider):
    def hang_up(number):
        with proxy.leaving():
            time.sleep(number % 40 / 1000)

    provider.always(reply("Hello"))
    with Proxy(tmp_path, provider, RULES) as proxy, ThreadPoolExecutor(24) as pool:
        list(pool.map(hang_up, range(240)))
        proxy.stop()
    [(records, requests)] = sql(proxy.store, "SELECT COUNT(*), COUNT(DISTINCT session) FROM audit")
    assert records == requests >= len(provider.requests) > 0  # one that left before it was read has no record
    assert sql(proxy.store, "SELECT COUNT(*) FROM reservations") == [(0,)]
    assert "Traceback" not in proxy.log


def test_a_hang_up_during_a_commit_does_not_cancel_what_follows_a_refusal():
    async def scenario():
        loop = asyncio.get_running_loop()
        commit, closed = loop.create_future(), loop.create_future()
        closed.set_result(None)
        loop.call_later(0.01, commit.set_result, None)
        scope = {"method": "POST", "path": "/", "query_string": b"", "headers": [], CLOSED: closed}
        client = Client(scope, None, None)
        with pytest.raises(PermissionError):
            async with client.present():
                await await_uncancelled(commit)
                raise PermissionError
        await asyncio.sleep(0.01)  # as settling would
        return client.gone

    assert asyncio.run(scenario())
