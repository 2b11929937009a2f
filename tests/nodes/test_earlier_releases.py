"""The code of an earlier release, taken from git, is still serving when this one migrates their store."""

import os
import subprocess
from pathlib import Path

import pytest

from support.approvals import in_background
from support.chat import tool
from support.provider import Gate, call, reply
from support.proxy import PATIENCE_SECONDS, eventually, first_on_path

pytestmark = pytest.mark.crowd
RULES = "{defaults: {on_deny: message}, tools: {search: {rate: 3/hour}}}"


@pytest.fixture(params=["42f0b92", "18d16eb"], ids=["format 1", "format 2"])
def earlier(request, tmp_path):
    """The environment in which `toolrein` is that release."""
    root = Path(__file__).parents[2]
    archive = subprocess.run(["git", "archive", request.param, "proxy"], cwd=root, capture_output=True)
    if archive.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this clone lacks the project's history")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    return first_on_path(tmp_path / "proxy")


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_it_releases_nothing_more(engine, earlier, start_nodes, database, provider, tmp_path):
    def search(node):
        return node.post(tools=[tool("search")])

    store, gate = tmp_path / "toolrein.db" if engine == "sqlite" else database, Gate()
    (old,) = start_nodes(store, 1, **earlier)
    provider.script(reply(call("search")), reply(call("search"), gate=gate))
    provider.always(reply(call("search")))
    assert "tool_calls" in search(old).text
    under_way = in_background(lambda: search(old))
    eventually(lambda: len(provider.requests) == 2)

    (new,) = start_nodes(store, 1)
    gate.set()
    for response in under_way.result(PATIENCE_SECONDS), search(old):
        assert (response.status_code, response.json()["error"]["code"]) == (503, "store_down")
    assert ["tool_calls" in search(new).text for _ in range(3)] == [True, True, False]
    old.stop()
    assert [row["verdict"] for row in new.audit()] == ["allowed"] * 3 + ["denied"]
    assert new.cli("audit", "verify").exit_code == 0
