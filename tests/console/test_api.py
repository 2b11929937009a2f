"""The admin API: who may ask, what they see, and what the document promises."""

import jsonschema_rs
import pytest

from support.agent import Agent
from support.approvals import noted
from support.proxy import sha256
from support.script import call, reply

ENV = {"TOOLREIN_ADMIN_TOKEN": "admin-token"}
RULES = f"""\
defaults: {{on_deny: message, max_risk: high}}
tools: {{"send_*": {{risk: high}}}}
agents: {{support: {{key_sha256: "{sha256("client-key")}"}}}}
limits: [{{per: agent, calls: 1000/day}}, {{per: session, calls: 50}}]
approvals:
  hold: 0s
  approvers:
    alice: {{token_sha256: "{sha256("alice-token")}"}}
    bob: {{token_sha256: "{sha256("bob-token")}", for_users: ["sales-*"]}}
"""


@pytest.fixture
def waiting(proxy, provider, unique):
    """Holds a call, and gives the path of its approval."""

    def waiting(user="ops-1"):
        provider.script(reply(call(f"send_{unique}", to="mei@example.com")))
        turn = Agent(proxy, f"send_{unique}", user=user, session=f"{user}-{unique}").say(f"{user} {unique}")
        return f"/api/approvals/{noted(turn)}"

    return waiting


@pytest.mark.parametrize("token", [None, "wrong", "client-key"])
def test_only_probes_and_signing_in_are_open(admin, token):
    client = admin(token)
    assert [client.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    for path, methods in client.get("/api/openapi.json").json()["paths"].items():
        for method in methods:
            status = 200 if (method, path) == ("get", "/api/sign-in") else 401
            body = {} if path == "/api/sign-out" else {"token": token or ""}  # it reads its body first
            assert client.request(method, path, json=body).status_code == status, path


def test_a_cookie_changes_nothing_without_the_csrf_token(admin, waiting):
    browser, path = admin(), waiting()
    assert browser.post("/api/sign-in", content='{"token": "alice-token"}').status_code == 415
    cookie = browser.post("/api/sign-in", json={"token": "alice-token"}).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and "alice-token" not in cookie
    assert browser.get(f"{path}/approve").status_code == 405
    for headers in ({}, {"x-csrf-token": "0" * 32}):
        assert browser.post(f"{path}/approve", headers=headers).status_code == 403
    headers = {"x-csrf-token": browser.get("/api/me").json()["csrf_token"]}
    assert browser.post(f"{path}/approve", headers=headers).json()["approved_by"] == ["alice"]


def test_a_cookie_outlives_a_restart_but_not_its_token(admin, start_proxy):
    own = start_proxy(RULES)
    cookies = admin(of=own).post("/api/sign-in", json={"token": "bob-token"}).cookies
    own.restart()
    browser = admin(of=own)
    browser.cookies = cookies
    assert browser.get("/api/me").json()["name"] == "bob"
    assert own.edit_rules(RULES.replace(sha256("bob-token"), sha256("new-token")))
    assert browser.get("/api/me").status_code == 401


def test_pages_allow_only_their_own_files(admin):
    policy = admin().get("/approvals/apr_000000000000").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_a_manager_sees_only_their_own_people(admin, waiting, unique):
    theirs, others = waiting("sales-1"), waiting("ops-1")
    bob = admin("bob-token")
    assert {each["user"] for each in bob.get("/api/approvals").json()["pending"]} == {"sales-1"}
    assert (bob.get(theirs).status_code, bob.get(others).status_code) == (200, 404)
    assert bob.post(f"{others}/approve").status_code == bob.get("/api/overview").status_code == 403
    for token, users in (("bob-token", ["sales-1"]), ("alice-token", ["ops-1", "sales-1"])):
        calls = admin(token).get(f"/api/calls?tool=send_{unique}").json()["calls"]
        assert [each["user"] for each in calls] == users
        turns = admin(token).get(f"/api/timeline?session=ops-1-{unique}").json()["turns"]
        assert bool(turns) == ("ops-1" in users)
    admin("alice-token").post(f"{others}/reject").raise_for_status()
    assert "ops-1" not in bob.get("/api/approvals").text


def test_the_admin_watches_and_stops_while_approvers_decide(admin, waiting, unique):
    path, root = waiting(), admin("admin-token")
    assert "does not decide" in root.get(path).json()["cannot_decide"]
    assert root.post(f"{path}/approve").status_code == 403
    switch = {"scope": "tool", "name": unique, "stopped": True}
    assert admin("alice-token").put("/api/switches", json=switch).status_code == 403
    assert [stop["name"] for stop in root.put("/api/switches", json=switch).json()["stops"]] == [unique]
    assert root.put("/api/switches", json=switch | {"stopped": False}).json()["stops"] == []
    assert "They have: support" in root.put("/api/switches", json=switch | {"scope": "agent"}).json()["error"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"{", "not valid JSON"),
        (b"\xff", "not UTF-8"),
        (b'{"args": {}}', "unknown field `args`"),
        (b'{"\\ud800": 1}', "body is wrong"),
        (b'{"arguments": []}', "$.arguments"),
        (b'{"arguments": {"a": 1, "a": 2}}', "same key twice"),
        (b'{"arguments": {"a": NaN}}', "number"),
        pytest.param(b"[" * 5000, "nested", id="deep"),
    ],
)
def test_a_bad_body_is_explained_and_decides_nothing(admin, waiting, body, words):
    alice, path = admin("alice-token"), waiting()
    response = alice.post(f"{path}/approve", content=body)
    assert (response.status_code, words in response.json()["error"]) == (400, True)
    assert alice.get(path).json()["status"] == "pending"


@pytest.mark.parametrize("query", ["limit=0", "before=x", f"before={2**70}", "verdict=maybe", "tol=x"])
def test_a_bad_query_names_its_field(admin, query):
    response = admin("alice-token").get(f"/api/calls?{query}")
    assert (response.status_code, query.split("=")[0] in response.json()["error"]) == (400, True)


def test_replies_are_what_the_document_describes(admin, waiting, unique):
    approval, root = waiting(), admin("admin-token")
    document = root.get("/api/openapi.json").json()
    for schema in document["components"]["schemas"].values():
        schema["additionalProperties"] = False
    for path, methods in document["paths"].items():
        if "get" in methods:
            query = {"session": f"ops-1-{unique}"} if path == "/api/timeline" else {}
            body = root.get(approval if "{id}" in path else path, params=query).raise_for_status().json()
            schema = methods["get"]["responses"]["200"]["content"]["application/json"]["schema"]
            jsonschema_rs.validate({**schema, "components": document["components"]}, body)


def test_the_overview_tells_of_budgets_and_of_rules_that_did_not_load(admin, start_proxy, provider):
    own = start_proxy(RULES, env=ENV)
    provider.script(reply(call("search"), call("unoffered")))
    Agent(own, "search").say()
    assert not own.edit_rules("tols: {}", "more.yaml")
    overview = admin("admin-token", of=own).get("/api/overview?period=week").json()
    assert (overview["totals"]["allowed"], overview["totals"]["denied"]) == (1, 1)
    assert [(each["agent"], each["used"], each["maximum"]) for each in overview["budgets"]] == [
        ("support", 1, 1000)
    ]
    assert "more.yaml:1" in overview["rules"]["error"]


@pytest.mark.parametrize("text", [r"\ud800", r"\u0000", "名"])
def test_odd_text_never_breaks_a_request(admin, waiting, text):
    root = admin("admin-token")
    root.headers["content-type"] = "application/json"
    assert root.post("/api/sign-in", content=f'{{"token": "{text}"}}').status_code == 401
    assert admin("alice-token").post(f"{waiting()}/reject", content=f'{{"why": "{text}"}}').status_code == 200
    for stopped in ("true", "false"):
        body = f'{{"scope": "tool", "name": "{text}", "why": "{text}", "stopped": {stopped}}}'
        assert root.put("/api/switches", content=body).status_code == 200
    assert root.get("/api/calls").status_code == root.get("/api/approvals").status_code == 200
