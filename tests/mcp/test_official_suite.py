"""The official conformance suite gives the same results through toolrein as directly."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from support.mcp_server import serving_http

pytestmark = [pytest.mark.mcp_suite, pytest.mark.timeout(600)]

FIXTURE = str(Path(__file__).with_name("conformance_server.py"))
# toolrein answers with plain JSON when the response is all that there is to send, so these find no stream.
NEED_A_STREAM = {"server-sse-streams-functional", "server-sse-priming-event", "server-sse-retry-field"}


def run_suite(url, revision, folder):
    """How often each check of each scenario had each verdict."""
    suite = Path(os.environ["MCP_SUITE"], "node_modules/@modelcontextprotocol/conformance/dist/index.js")
    words = [os.environ["NODE"], suite, "server", "--url", url, "--requirements", revision, "-o", folder]
    run = subprocess.run(words, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-4000:] + run.stderr[-4000:]
    found = Counter(
        (file.parent.name.rpartition("T")[0][:-11], check["id"], check["status"])
        for file in folder.glob("*/checks.json")
        for check in json.loads(file.read_text())
        if check["status"] != "INFO"
    )
    print(f"\n{revision} {folder.name}: {dict(Counter(status for *_, status in found.elements()))}")
    return found


@pytest.mark.parametrize(("revision", "expected"), [("2025-11-25", NEED_A_STREAM), ("2026-07-28", set())])
def test_results_differ_only_as_documented(revision, expected, start_proxy, tmp_path):
    with serving_http(program=FIXTURE) as url:
        command = json.dumps([sys.executable, FIXTURE])
        proxy = start_proxy(f"mcp: {{stdio: {{command: {command}}}, http: {{url: '{url}'}}}}")
        direct = run_suite(url, revision, tmp_path / "direct")
        assert direct.total() > 80
        for server in ("stdio", "http"):
            proxied = run_suite(f"{proxy.root}/mcp/{server}", revision, tmp_path / server)
            assert not proxied - direct
            assert {check for _, check, _ in direct - proxied} == expected
