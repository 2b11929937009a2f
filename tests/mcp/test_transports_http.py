"""What the endpoint takes from clients, and what reaches a server."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.oidc import AUDIENCE, Issuer
from support.proxy import eventually, first_on_path, sha256
from support.rough_mcp import COMMAND, ENVELOPE, INITIALIZE, NEW, RawClient, is_running, note, rpc

RULES = f"mcp: {{rough: {{command: {COMMAND}, env: [GIVEN]}}}}"
ENV = {"GIVEN": "a-given-secret", "KEPT": "a-kept-secret"}
CALL = b'"method": "tools/call", "params": {"name": "show"}'
OPENING = rpc("initialize", **INITIALIZE)


@pytest.fixture
def client(proxy):
    return RawClient(proxy, "rough")


def test_unknown_fields_big_integers_and_lone_surrogates_survive(client):
    arguments = {"big": 10**30 + 1, "half": "\ud83d", "line": "a\nb\u2028"}
    sent = rpc("tools/call", "mine", name="show", arguments=arguments, novel=[1]) | {"extra": None}
    response = client.post(sent).json()
    assert response["id"] == "mine"
    assert response["result"]["seen"]["message"] | {"id": "mine"} == sent


def test_a_repeated_key_reaches_the_server_once(client):
    body = b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "crash", "name": "show"}}'
    assert "crash" not in client.post(body).json()["result"]["seen"]["line"]


def test_nothing_that_could_run_a_tool_passes_unjudged(client):
    for body, cause in [
        (b'{"jsonrpc": "2.0", %b}' % CALL, "needs an `id`"),
        (b'{"jsonrpc": "2.0", "id": null, %b}' % CALL, "needs an `id`"),
        (b'[{"jsonrpc": "2.0", "id": 1, %b}]' % CALL, "no batches"),
        (b'{"jsonrpc": "2.0", "id": 1, "result": {}, "Method": "tools/call"}', "must be written `method`"),
        (rpc("Tools/Call", name="show"), "lower case"),
        (rpc("Resources/Read", uri="file:///a"), "lower case"),
        (rpc("tasks/Result", taskId="another"), "lower case"),
        (rpc("tools/call ", name="show"), "must be a name"),
        (rpc("tools/call", name="show", Name="crash"), "must be written `name`"),
        (rpc("tools/call") | {"params": {"argumentſ": {}}}, "must be written `arguments`"),
        (rpc("tasks/get", taskid="another"), "must be written `taskId`"),
        (rpc("tools/call") | {"params": ["show"]}, "must be objects"),
        (b'{"jsonrpc": "2.0", "id": 1, %b} {}' % CALL, "not JSON"),
        (b"[" * 500 + b"]" * 500, "levels deep"),
    ]:
        reply = client.post(body)
        assert reply.status_code == 400
        assert cause in reply.json()["error"]["message"]
    methods = [each for each in client.seen()["methods"] if each != "tools/list"]
    assert methods == ["initialize", "notifications/initialized", "tools/call"]


@pytest.mark.parametrize("header", ["mcp-name", "mcp-method", "mcp-protocol-version"])
def test_a_header_that_disagrees_with_the_body_is_refused(proxy, header):
    reply = RawClient(proxy, "rough", stateless=True).send("show", headers={header: "other"})
    assert (reply.status_code, reply.json()["id"], reply.json()["error"]["code"]) == (400, 1, -32020)


def test_an_older_servers_answer_to_the_probe_is_relayed(proxy):
    headers = {"mcp-protocol-version": NEW, "mcp-method": "server/discover"}
    reply = proxy.http.post("/mcp/rough", json=rpc("server/discover", _meta=ENVELOPE), headers=headers)
    assert (reply.status_code, reply.json()["error"]) == (400, {"code": -32601, "message": "?"})


def test_clients_that_share_a_program_get_only_their_own_messages(proxy, tmp_path):
    def call(n):
        arguments = {"mark": str(tmp_path / str(n)), "seconds": 0.05}
        return RawClient(proxy, "rough", stateless=True).call("slow", arguments, {"progressToken": "same"})

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(call, range(4)))
    for n, (progress, response) in enumerate(replies):
        mark = response["result"]["seen"]["message"]["params"]["arguments"]["mark"]
        assert (progress["params"]["progressToken"], response["id"]) == ("same", 1)
        assert progress["params"]["message"] == mark == str(tmp_path / str(n))
    assert len({response["result"]["seen"]["pid"] for _, response in replies}) == 1


def test_a_program_gets_only_the_variables_named_and_they_stay_out_of_the_log(proxy, client):
    env = client.seen("complain")["env"]
    assert env["GIVEN"] == "a-given-secret" and "PATH" in env and "KEPT" not in env
    eventually(lambda: "mcp.rough: [REDACTED:GIVEN]" in proxy.log)
    assert len(proxy.log) < 2**18


def test_deleting_a_session_ends_its_program(proxy, client):
    pid = client.seen()["pid"]
    assert proxy.http.delete(client.path, headers=client.headers).status_code == 200
    assert client.post(note("initialized")).status_code == 404
    eventually(lambda: not is_running(pid))


def test_at_the_limits_idle_programs_make_room_and_requests_are_shed(start_proxy, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import toolrein.mcp.sessions as s; s.MAX_CHILDREN = 2")
    proxy = start_proxy(RULES, env=ENV | first_on_path(tmp_path), args=["--max-requests", "1"])
    clients = [RawClient(proxy, "rough") for _ in range(2)]
    oldest, newer = (client.seen()["pid"] for client in clients)
    RawClient(proxy, "rough")
    eventually(lambda: not is_running(oldest))
    assert is_running(newer)
    assert clients[0].seen()["methods"][0] == "initialize"
    with proxy.http.stream("GET", clients[0].path, headers=clients[0].headers):
        assert (clients[0].send("show").status_code, proxy.post().status_code) == (503, 503)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "rebound.example"}, 403),
        ({"origin": "https://elsewhere.example"}, 403),
        ({"origin": "null"}, 403),
        ({"content-type": "text/plain"}, 415),
        ({"origin": "http://localhost:6274", "host": "[::1]:8484"}, 200),
    ],
)
def test_web_pages_are_kept_out(client, headers, status):
    assert client.post(rpc("tools/list"), headers).status_code == status


def test_callers_are_checked_and_a_session_is_its_callers_alone(start_proxy):
    with Issuer() as issuer:
        rules = f"""
            {RULES}
            identity: {{issuer: "{issuer.issuer}", audience: {AUDIENCE}}}
            tasks: {{looking: {{tools: [mcp.rough.show]}}}}
            agents:
              people: {{groups: [staff]}}
              robot: {{key_sha256: "{sha256("robot-key")}"}}
            """
        proxy = start_proxy(rules, env=ENV)
        refused = proxy.http.post("/t/looking/mcp/rough", json=OPENING)
        assert refused.status_code == 401
        metadata = proxy.http.get(refused.headers["www-authenticate"].split('"')[1]).json()
        assert metadata["resource"] == f"{proxy.root}/t/looking/mcp/rough"
        assert metadata["authorization_servers"] == [issuer.issuer]

        ana, bo = (
            {"authorization": f"Bearer {issuer.token(user, groups=['staff'])}"} for user in ("ana", "bo")
        )
        robot = {"authorization": "Bearer robot-key", "host": "tools.example"}
        client = RawClient(proxy, "rough", headers=ana)
        assert [client.send("show", headers=each).status_code for each in (ana, bo, robot)] == [200, 404, 404]
        assert [(row["agent"], row["user"]) for row in proxy.audit()] == [("people", "ana")]
        sharing = [RawClient(proxy, "rough", stateless=True, headers=each) for each in (ana, ana, bo)]
        first, again, other = (each.seen()["pid"] for each in sharing)
        assert first == again != other
        client.path = "/t/looking/mcp/rough"
        assert [tool["name"] for tool in client.post(rpc("tools/list")).json()["result"]["tools"]] == ["show"]
        assert proxy.http.post("/mcp/other", json=OPENING, headers=robot).status_code == 404

        client = RawClient(proxy, "rough", headers=robot)
        with proxy.http.stream("GET", client.path, headers=client.headers) as stream:
            assert proxy.edit_rules(rules.replace(sha256("robot-key"), sha256("another")))
            assert b"data" not in stream.read()  # it ends, since its key is gone


def test_a_session_is_reached_through_any_worker(start_proxy):
    proxy = start_proxy(RULES, env=ENV, args=["--workers", "2"])
    clients = [RawClient(proxy, "rough", headers={"connection": "close"}) for _ in range(6)]
    for client in clients:
        with ThreadPoolExecutor(4) as pool:
            assert len(set(pool.map(lambda _, client=client: client.seen()["pid"], range(8)))) == 1
    pids = [client.seen()["pid"] for client in clients]
    proxy.kill()
    eventually(lambda: not any(map(is_running, pids)))
