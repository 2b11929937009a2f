"""Servers that crash, hang, flood, expire or change, and the end of their programs."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.proxy import TOOLREIN, Proxy, eventually, first_on_path, json_lines, sha256
from support.rough_mcp import COMMAND, INITIALIZE, HttpServer, RawClient, is_running, note, rpc

ROUGH = f"mcp: {{rough: {{command: {COMMAND}}}}}"
OPENING = rpc("initialize", **INITIALIZE)


@pytest.fixture(scope="module")
def remote():
    with HttpServer() as server:
        yield server


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, shared_provider, remote):
    with HttpServer() as gone:
        pass
    rules = f"""
        mcp:
          rough: {{command: {COMMAND}}}
          hasty: {{command: {COMMAND}, timeout: 0.5s}}
          missing: {{command: [no-such-program]}}
          remote: {{url: "{remote.url}", api_key_env: TOKEN}}
          gone: {{url: "{gone.url}?key=in-the-query"}}
        """
    with Proxy(
        tmp_path_factory.mktemp("proxy"), shared_provider, rules, env={"TOKEN": "servers-token"}
    ) as proxy:
        yield proxy


@pytest.mark.parametrize(
    ("server", "tool", "cause"),
    [
        ("rough", "crash", "`rough` exited with status 3"),
        ("rough", "garble", "not valid JSON-RPC"),
        ("rough", "huge", "over 32 MiB"),
        ("rough", "flood", "flood of messages"),
        ("remote", "junk", "ended its reply with no valid response"),
        ("remote", "huge", "over 32 MiB"),
        ("remote", "garble", "not valid JSON-RPC"),
    ],
)
def test_a_fault_is_named_and_the_session_goes_on(proxy, server, tool, cause):
    client, neighbour = RawClient(proxy, server), RawClient(proxy, "rough")
    pid = neighbour.seen()["pid"]
    client.headers["accept"] = "application/json"
    assert cause in client.error(tool)
    seen = client.seen()
    assert server == "remote" or seen["methods"][:2] == ["initialize", "notifications/initialized"]
    assert neighbour.seen()["pid"] == pid


def test_a_crash_is_logged_with_the_end_of_stderr_by_the_proxy_and_by_commands(proxy, tmp_path):
    RawClient(proxy, "rough").error("crash")
    assert r"`rough` exited with status 3. Its stderr ended: \x1b[31mNo such table" in proxy.log
    (tmp_path / "rules.yaml").write_text(
        "mcp: {broken: {command: [sh, -c, 'echo Set a folder >&2; exit 2']}}"
    )
    words = [TOOLREIN, "mcp", "tools", "broken", "--rules", "rules.yaml"]
    run = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stderr.count("Set a folder")) == (1, 1)


def test_a_servers_request_cannot_pass_for_a_response(proxy):
    assert [each["result"]["content"][0]["text"] for each in RawClient(proxy, "rough").call("forge")] == [
        "Done."
    ]


def test_an_answer_reaches_only_the_program_that_asked(proxy):
    client = RawClient(proxy, "rough")
    old = client.call("ask")[0]["id"]
    client.error("crash")
    new = client.call("ask")[0]["id"]
    for question, answer in [(old, "late"), (new[:-1], "garbled"), (new, "in time")]:
        assert client.post({"jsonrpc": "2.0", "id": question, "result": {"is": answer}}).status_code == 202
    assert client.seen()["answers"] == [{"jsonrpc": "2.0", "id": "q", "result": {"is": "in time"}}]


def test_a_stream_that_is_open_when_its_server_is_removed_fails_with_the_cause(start_proxy, remote, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import toolrein.mcp.session as s; s.GRACE_SECONDS = 0")
    proxy = start_proxy(f"mcp: {{remote: {{url: '{remote.url}'}}}}", env=first_on_path(tmp_path))
    mark = tmp_path / "mark"
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(RawClient(proxy, "remote").error, "slow", {"mark": str(mark), "seconds": 20})
        eventually(mark.exists)
        assert proxy.edit_rules("mode: enforce")
        assert "was changed in the rules" in slow.result()


def test_a_silent_server_is_told_to_cancel_and_a_hung_one_is_replaced(proxy):
    client = RawClient(proxy, "hasty")
    assert "silent for 0.5 seconds, apart from text that is not JSON-RPC" in client.error("junk")
    seen = client.seen()
    assert seen["methods"][-2] == "notifications/cancelled"
    for _ in range(2):
        assert "silent for 0.5 seconds." in client.error("hang")
    assert client.seen()["pid"] != seen["pid"]


@pytest.mark.parametrize(
    ("server", "cause"), [("missing", "could not be started"), ("gone", "could not be reached")]
)
def test_a_server_that_is_not_there_opens_no_session(proxy, server, cause):
    reply = proxy.http.post(f"/mcp/{server}", json=OPENING)
    assert cause in reply.json()["error"]["message"]
    assert "mcp-session-id" not in reply.headers and "in-the-query" not in reply.text + proxy.log


def test_a_server_gets_our_token_but_cannot_give_it_away_and_gets_no_header_of_the_clients(proxy):
    client = RawClient(proxy, "remote", headers={"authorization": "Bearer mine", "cookie": "mine=1"})
    headers = client.seen()["headers"]
    assert (headers["authorization"], headers["mcp-protocol-version"]) == (
        "Bearer [REDACTED:TOKEN]",
        "2025-11-25",
    )
    assert "mine" not in str(headers) and headers["mcp-session-id"].startswith("theirs-")


def test_an_expired_session_is_begun_again_and_deleted_at_the_end(proxy, remote):
    client = RawClient(proxy, "remote")
    remote.sessions.clear()
    assert {client.seen()["headers"]["mcp-session-id"]} == remote.sessions
    proxy.http.delete(client.path, headers=client.headers)
    eventually(lambda: not remote.sessions)


def test_a_stream_that_the_server_closes_early_is_resumed(proxy):
    assert RawClient(proxy, "remote").seen("show", {"later": True})["headers"]["last-event-id"] == "first"


@pytest.mark.parametrize(
    ("status", "headers", "cause"),
    [
        (401, {"www-authenticate": 'Bearer error="expired: servers-token"'}, "expired: [REDACTED:TOKEN]"),
        (307, {"location": "/elsewhere"}, "redirect"),
        (502, {}, "HTTP 502"),
    ],
)
def test_a_servers_refusal_is_a_clear_error_and_no_challenge(
    proxy, remote, monkeypatch, status, headers, cause
):
    monkeypatch.setattr(remote, "refusal", (status, headers))
    reply = proxy.http.post("/mcp/remote", json=OPENING)
    assert reply.status_code == 200 and "www-authenticate" not in reply.headers
    assert cause in reply.json()["error"]["message"]


def test_rule_edits_replace_a_program_only_if_they_must_and_let_its_calls_finish(start_proxy, tmp_path):
    proxy, mark = start_proxy(ROUGH), tmp_path / "mark"
    client = RawClient(proxy, "rough")
    first = client.seen()["pid"]
    assert proxy.edit_rules(f"\n\nmcp: {{rough: {{command: {COMMAND}, timeout: 1m}}}}")
    assert not proxy.edit_rules(f"mcp: {{rough: {{command: {COMMAND}, env: [NOT_SET_ANYWHERE]}}}}")
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(client.seen, "slow", {"mark": str(mark), "seconds": 1.5})
        eventually(mark.exists)
        assert proxy.edit_rules(ROUGH.replace("]", ", more]"))
        second = client.seen()["pid"]
        assert slow.result()["pid"] == first != second
    assert proxy.edit_rules("mode: enforce")
    eventually(lambda: not is_running(first) and not is_running(second))
    assert client.send("show").status_code == 404


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_no_process_is_left_even_if_it_ignores_signals(start_proxy, ending):
    proxy = start_proxy(ROUGH)
    client = RawClient(proxy, "rough")
    seen = client.seen("stubborn")
    pids = seen["pid"], seen["grandchild"]
    assert all(map(is_running, pids))
    if ending == "stop":
        with proxy.http.stream("GET", client.path, headers=client.headers) as stream:
            proxy.stop()
            stream.read()  # it is ended in good order, not cut off
    else:
        proxy.kill()
    eventually(lambda: not any(map(is_running, pids)))


def test_run_serves_a_script_with_no_provider_key_and_leaves_nothing(tmp_path):
    (tmp_path / "rules.yaml").write_text(
        f"mcp: {{rough: {{command: {COMMAND}}}, other: {{command: [x], env: [NOT_SET_ANYWHERE]}}}}\n"
        "upstreams: {openai: {url: 'http://127.0.0.1:9/v1', api_key_env: NOT_SET_ANYWHERE}}\n"
        f"agents: {{desk: {{key_sha256: '{sha256('key')}'}}}}\ntools: {{crash: {{deny: true}}}}"
    )
    calls = [rpc("tools/call", n, name=name) for n, name in [(2, "show"), (3, "crash")]]
    script = "\r\n".join([*map(json.dumps, [OPENING, note("initialized"), *calls]), "", "junk"])
    words = [TOOLREIN, "mcp", "run", "rough", "--rules", "rules.yaml", "--store", "s.db", "--agent", "desk"]
    run = subprocess.run(words, input="\ufeff" + script, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert run.returncode == 0 and "Traceback" not in run.stderr, run.stderr
    responses = {each["id"]: each for each in json_lines(run.stdout)}
    assert responses[3]["result"]["isError"] and responses[None]["error"]["code"] == -32700
    assert "mcp.rough.show" in run.stderr and "desk/" in run.stderr
    assert not is_running(responses[2]["result"]["seen"]["pid"])
