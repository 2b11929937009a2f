"""The process is killed while calls go through the MCP door."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from random import Random

import httpx2
import pytest

from support.proxy import TOOLREIN, Proxy, eventually
from support.rough_mcp import COMMAND, INITIALIZE, HttpServer, RawClient, is_running, rpc

PROGRAM = f"child: {{command: {COMMAND}}}"
# A server, whether its client is stateless, and how long its calls take. The slow ones are open at the kill.
CLIENTS = [("child", False, 0), ("child", True, 0), ("remote", False, 0)] * 2
CLIENTS += [("child", False, 20), ("remote", False, 20)]


def descendants(pid):
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout.split()
    return [each for child in children for each in (child, *descendants(child))]


def call_until_cut_off(client, seconds, folder, numbers):
    """The server makes the file that a call names as soon as it has the call."""
    with suppress(httpx2.TransportError):
        while True:
            client.seen("slow", {"mark": f"{folder}/{next(numbers)}", "seconds": seconds})


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
@pytest.mark.parametrize(
    "rounds", [1, pytest.param(20, marks=[pytest.mark.crashes, pytest.mark.timeout(600)])]
)
def test_after_kills_under_load_no_call_lacks_its_record_and_no_program_is_left(
    engine, rounds, request, provider, tmp_path
):
    numbers, random, reached, programs = count(), Random(17), tmp_path / "reached", []
    reached.mkdir()
    database = request.getfixturevalue("database") if engine == "postgres" else None
    with HttpServer() as remote:
        rules = f"mcp: {{{PROGRAM}, remote: {{url: '{remote.url}'}}}}"
        proxy = Proxy(
            tmp_path, provider, rules, env=database and {"TOOLREIN_SECRET": os.environ["TOOLREIN_SECRET"]}
        )
        proxy.store = database or proxy.store
        for _ in range(rounds):
            enough = len(list(reached.iterdir())) + random.randrange(30, 90)
            with proxy, ThreadPoolExecutor(len(CLIENTS)) as pool:
                clients = [RawClient(proxy, server, stateless=stateless) for server, stateless, _ in CLIENTS]
                for client in clients:
                    client.seen("stubborn" if client.path == "/mcp/child" else "show")
                programs += descendants(proxy.process.pid)
                calling = [
                    pool.submit(call_until_cut_off, client, seconds, reached, numbers)
                    for client, (*_, seconds) in zip(clients, CLIENTS, strict=True)
                ]
                try:
                    eventually(lambda enough=enough: len(list(reached.iterdir())) >= enough)
                    time.sleep(random.random() / 50)
                finally:
                    proxy.process.kill()
            for each in calling:
                each.result()
    assert len(programs) >= rounds * 12  # four runs, each with its watchdog and a grandchild
    eventually(lambda: not any(map(is_running, programs)))
    calls = [row for row in proxy.audit(verdict="allowed") if row["tool"].endswith(".slow")]
    recorded = [row["arguments"]["mark"] for row in calls]
    assert set(map(str, reached.iterdir())) <= set(recorded)
    assert len(recorded) == len(set(recorded))
    verified = proxy.cli("audit", "verify")
    assert verified.exit_code == 0, verified.output


def test_killing_run_leaves_no_program(tmp_path):
    (tmp_path / "rules.yaml").write_text(f"mcp: {{{PROGRAM}}}")
    words = [TOOLREIN, "mcp", "run", "child", "--rules", "rules.yaml", "--store", "s.db"]
    with subprocess.Popen(
        words, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as run:
        try:
            for message in rpc("initialize", **INITIALIZE), rpc("tools/call", name="stubborn"):
                print(json.dumps(message), file=run.stdin, flush=True)
                response = json.loads(run.stdout.readline())
        finally:
            run.kill()
    seen = response["result"]["seen"]
    eventually(lambda: not is_running(seen["pid"]) and not is_running(seen["grandchild"]))
