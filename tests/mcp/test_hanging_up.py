"""A client that has gone uses no approval, which waits for a repeat. A 2025 call that is running goes on."""

import json
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection

import pytest

from support.approvals import approve, pending
from support.proxy import PATIENCE_SECONDS, TOOLREIN, Proxy, eventually, json_lines
from support.rough_mcp import ENVELOPE, INITIALIZE, NEW, rpc
from support.scripted_mcp import ScriptedServer, definition, text

TOOLS = [definition("send"), definition("read")]
OPENING = rpc("initialize", 0, **INITIALIZE)
WAYS = ["2025", "2025 through another worker", "2026"]


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    return ScriptedServer(tmp_path_factory.mktemp("server"), TOOLS)


@pytest.fixture
def server(scripted):
    scripted.reset()
    return scripted


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, shared_provider, scripted):
    rules = f"mcp: {{s: {{command: {scripted.command}}}}}\napprovals: {{hold: 5m}}\n"
    rules += "tools: {mcp.s.send: {requires_approval: true}}"
    with Proxy(tmp_path_factory.mktemp("proxy"), shared_provider, rules, args=["--workers", "2"]) as proxy:
        yield proxy


def call(tool, meta=None):
    return rpc("tools/call", name=tool, arguments={}, _meta={"progressToken": 1, **(meta or {})})


class Client:
    """It has one connection, so all of its requests come to one worker until it hangs up."""

    def __init__(self, proxy, session, way):
        self.connection = HTTPConnection(proxy.root.removeprefix("http://"), timeout=PATIENCE_SECONDS)
        self.headers = {"content-type": "application/json", "x-toolrein-session": session}
        self.meta = ENVELOPE if way == "2026" else {}
        if way == "2026":
            self.headers |= {"mcp-protocol-version": NEW, "mcp-method": "tools/call"}
            return
        self.id = self.ask(OPENING)[0]["mcp-session-id"]

        def id_from_another_worker():
            with closing(Client(proxy, session, "2025")) as other:
                return other.id[0] != self.id[0] and other.id

        self.headers["mcp-session-id"] = self.id if way == "2025" else eventually(id_from_another_worker)

    def send(self, message):
        headers = self.headers | {"mcp-name": message["params"].get("name", "")}
        self.connection.request("POST", "/mcp/s", json.dumps(message), headers)

    def ask(self, message):
        self.send(message)
        with self.connection.getresponse() as reply:
            return reply.headers, reply.read().decode()

    def close(self):
        self.connection.close()


def card(proxy, session):
    return eventually(lambda: [each for each in pending(proxy).values() if each["session"] == session])[0]


def approve_after_hanging_up(proxy, session, way):
    with closing(Client(proxy, session, way)) as client:
        client.send(call("send", client.meta))
        assert card(proxy, session)["agent_waiting"]
    left = time.monotonic()
    eventually(lambda: not card(proxy, session)["agent_waiting"])
    assert time.monotonic() - left < 15, "the hold ran to its end"
    approve(proxy, card(proxy, session)["id"])


@pytest.mark.parametrize("way", WAYS)
def test_hanging_up_ends_a_hold_and_leaves_the_approval_for_a_repeat(proxy, server, unique, way):
    approve_after_hanging_up(proxy, unique, way)
    assert server.got() == []
    with closing(Client(proxy, unique, way)) as client:
        assert "Done." in client.ask(call("send", client.meta))[1]
    assert len(server.got()) == 1


def test_a_repeat_whose_client_left_before_its_verdict_uses_no_approval(proxy, server, unique):
    approve_after_hanging_up(proxy, unique, "2025")
    with closing(Client(proxy, unique, "2025")) as client:
        client.ask(
            rpc("tools/list", cursor="0")
        )  # after one page, the next call has to ask for the whole list
        server.reset()
        server.answer({"tools/list": [0.3, {"result": {"tools": TOOLS}}]})
        client.send(call("send"))
        eventually(lambda: server.got("tools/list"))
        client.close()
        client.ask(call("read"))  # the program answers in order, so the repeat has been dealt with by now
        assert [each["name"] for each in server.got()] == ["read"]
        assert "Done." in client.ask(call("send"))[1]


@pytest.mark.parametrize("way", WAYS[:2])
def test_hanging_up_lets_an_approved_call_that_is_running_finish(proxy, server, unique, way):
    server.answer({"send": [0.3, {"result": text("Sent.")}]})
    with closing(Client(proxy, unique, way)) as client:
        client.send(call("send"))
        approve(proxy, card(proxy, unique)["id"])
        eventually(server.got)
    assert eventually(lambda: proxy.audit(session=unique)[-1]["outcome"]) == "ok"
    assert server.got("notifications/cancelled") == []


@pytest.mark.parametrize("way", ["2025", "2026"])
def test_closing_stdin_ends_a_hold_with_a_note_that_names_the_command(proxy, server, unique, way):
    words = [TOOLREIN, "mcp", "run", "s", "--rules", proxy.rules, "--store", proxy.store, "--session", unique]
    messages = [OPENING, call("send")] if way == "2025" else [call("send", ENVELOPE)]
    script = "".join(json.dumps(each) + "\n" for each in messages)
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        run.stdin.write(script)
        run.stdin.flush()
        held = card(proxy, unique)
        note = json_lines(run.communicate()[0])[-1]["result"]["content"][0]["text"]
    assert held["agent_waiting"] and not card(proxy, unique)["agent_waiting"]
    assert held["id"] in note and "`toolrein approvals list`" in note and "http" not in note
    approve(proxy, held["id"])
    assert server.got() == []
    with closing(Client(proxy, unique, way)) as client:
        assert "Done." in client.ask(call("send", client.meta))[1]
