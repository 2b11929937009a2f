"""Signing in at `oidc-provider-mock`, in Chromium and with a plain HTTP client, and what each role may do."""

import json
import threading
from base64 import urlsafe_b64encode
from hashlib import sha256 as sha256_of
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from support import held as stored_calls
from support.agent import Agent
from support.approvals import hold, in_background, noted, pending, stored
from support.oidc import Issuer, mock_provider
from support.proxy import Proxy, ProxyExited, sha256
from support.script import call, reply
from toolrein.approvals.notify.notices import held_notice
from toolrein.console import sign_ins
from toolrein.store import open_store

USERS = {
    "kim": {"email": "kim@example.com", "groups": ["finance", *(f"team-{n:036}" for n in range(150))]},
    "lee": {"email": "lee@example.com", "groups": ["finance"]},
    "vera": {"email": "vera@example.com", "groups": ["audit"]},
    "otto": {"email": "otto@example.com", "groups": ["ops"]},
    "long": {"email": f"{'long.' * 12}name@example.com", "groups": ["audit"]},
    "someone-else": {"groups": ["ops"]},
    "nora": {"email": "<b>nora</b>@example.com", "groups": ["interns"]},
}
RULES = f"""
identity: {{issuer: "$ISSUER", audience: toolrein, user: email, client_secret_env: SECRET,
           admins: [ops], viewers: [audit]}}
defaults: {{on_deny: message, max_risk: critical}}
tools: {{send: {{risk: high}}, pay: {{risk: critical}}}}
approvals:
  hold: 100s
  self_approval: false
  approvers:
    alice: {{token_sha256: "{sha256("alice-token")}", user: alice@example.com}}
    leads: {{groups: [finance]}}
"""
ENV = {"SECRET": "client-secret"}


@pytest.fixture(scope="module")
def idp():
    with mock_provider(USERS) as running:
        yield running


@pytest.fixture(scope="module")
def rules(idp):
    return RULES.replace("$ISSUER", idp.issuer)


@pytest.fixture(scope="module")
def proxy(rules, tmp_path_factory, shared_provider):
    with Proxy(tmp_path_factory.mktemp("proxy"), shared_provider, rules, env=ENV) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def spare(rules, tmp_path_factory, shared_provider):
    """For tests that change the rules."""
    with Proxy(tmp_path_factory.mktemp("proxy"), shared_provider, rules, env=ENV) as proxy:
        yield proxy


@pytest.fixture
def held(proxy):
    with open_store(str(proxy.store)) as store:
        yield lambda **changes: stored_calls.hold(store, **changes).id


def to_callback(client, idp, user, page="/"):
    started = client.get("/auth/sign-in", params={"next": page})
    return idp.authorize(started.headers["location"], user)


def sign_in(client, idp, user):
    assert client.get(to_callback(client, idp, user)).status_code == 303
    client.headers["x-csrf-token"] = client.get("/api/me").json()["csrf_token"]
    return client


def cli(proxy, *args):
    """In a thread, since checking a token takes an event loop and Playwright keeps one in this thread."""
    return in_background(lambda: proxy.cli(*args)).result()


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def sign_in_at(page, url, user):
    page.goto(url)
    page.get_by_role("link", name="Continue with localhost").click()
    page.get_by_placeholder("sub").fill(user)
    press(page, "Authorize")


@pytest.fixture
def page(page):
    """The provider's form names a style sheet on another host."""
    page.route("https://**", lambda route: route.abort())
    return page


def test_two_members_sign_in_from_a_link_and_the_waiting_sdk_gets_the_call(page, proxy, provider):
    provider.script(reply(call("pay", amount=5)))
    waiting = hold(proxy, lambda: Agent(proxy, "pay", user="sam@example.com").say())
    link, card = f"{proxy.admin}/approvals/{waiting.id}?confirm=approve", page.get_by_role("article")
    sign_in_at(page, link, "kim")
    expect(card).to_contain_text("sam@example.com not verified")
    assert page.url == link
    press(card, "Approve")
    expect(card).to_contain_text("1 of 2: approved by kim@example.com")
    expect(card.get_by_role("button", name="Approve", exact=True)).to_have_count(0)
    (cookie,) = page.context.cookies(proxy.admin + "/auth/callback")
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
    press(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()

    sign_in_at(page, link, "lee")
    press(card, "Approve")
    assert waiting.turn.completion.choices[0].message.tool_calls[0].function.name == "pay"
    assert proxy.audit(tool="pay")[0]["approval"]["by"] == ["kim@example.com", "lee@example.com"]
    assert "eyJ" not in proxy.log
    assert b"eyJhbGci" not in stored(proxy)


def test_pages_offer_only_what_a_person_may_do(page, proxy, held):
    link, card = f"{proxy.admin}/approvals/{held(user='lee@example.com')}", page.get_by_role("article")
    sign_in_at(page, link, "nora")
    expect(page.get_by_role("alert")).to_contain_text("<b>nora</b>@example.com has no role here")
    page.get_by_role("link", name="Use another account").click()
    press(page, "Deny")
    expect(page.get_by_role("alert")).to_contain_text("access_denied")

    sign_in_at(page, link, "vera")
    expect(card).to_contain_text("is a viewer")
    expect(card.get_by_role("button")).to_have_count(0)
    page.goto(f"{proxy.admin}/switches")
    expect(page.get_by_text("Only an admin can throw a switch.")).to_be_visible()
    press(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()

    sign_in_at(page, link, "lee")
    expect(card).to_contain_text("This is your own call")
    expect(card.get_by_role("button")).to_have_text(["Reject"])


def test_long_names_and_session_ids_fit_a_phone(page, proxy, provider, idp):
    provider.script(reply(call("other", n=1)))
    headers = {"authorization": f"Bearer {idp.token('lee')}", "x-toolrein-session": "ticket-7"}
    tools = [{"type": "function", "function": {"name": "other", "parameters": {"type": "object"}}}]
    proxy.post(headers, tools=tools).raise_for_status()
    page.set_viewport_size({"width": 390, "height": 800})
    sign_in_at(page, f"{proxy.admin}/activity?tool=other", "long")
    page.locator("main summary", has_text="other").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_role("link", name="ticket-7", exact=True).click()
    expect(page.get_by_role("main")).to_contain_text("other")


def test_a_viewer_reads_everything_and_changes_nothing(admin, idp, proxy, held):
    approval, token = held(), idp.token("vera")
    paths = admin().get("/api/openapi.json").json()["paths"]
    changes = [
        (method, path) for path in paths for method in paths[path] if method != "get" and "sign-" not in path
    ]
    assert len(changes) >= 5
    for viewer in (admin(token), sign_in(admin(), idp, "vera")):
        for path in ("/api/calls", "/api/overview", "/api/switches", f"/api/approvals/{approval}"):
            assert viewer.get(path).status_code == 200
        for method, path in changes:
            assert viewer.request(method, path.replace("{id}", approval), json={}).status_code == 403
    for command in (["approvals", "approve", approval], ["approvals", "reject", approval], ["stop", "--all"]):
        result = cli(proxy, *command, "--token", token)
        assert (result.exit_code, "is a viewer" in result.output) == (1, True)


def test_the_api_and_the_command_line_take_the_providers_tokens(admin, idp, proxy, held):
    approval = held(needed=2, user="kim@example.com")
    assert "your own call" in cli(proxy, "approvals", "approve", approval, "--token", idp.token("kim")).output
    assert admin(idp.token("kim")).post(f"/api/approvals/{approval}/approve").status_code == 403
    assert (
        "as lee@example.com"
        in cli(proxy, "approvals", "approve", approval, "--token", idp.token("lee")).output
    )
    assert admin(idp.token("lee")).post(f"/api/approvals/{approval}/approve").status_code == 409
    assert admin("alice-token").post(f"/api/approvals/{approval}/approve").json()["status"] == "approved"

    switch = {"scope": "tool", "name": "unused", "stopped": True}
    assert admin(idp.token("lee")).put("/api/switches", json=switch).status_code == 403
    assert (
        admin(idp.token("otto")).put("/api/switches", json=switch).json()["stops"][0]["by"]
        == "otto@example.com"
    )
    assert admin(idp.token("nora")).get("/api/me").status_code == 403
    wrong = idp.token("otto", audience="another")
    assert admin(wrong).get("/api/me").status_code == 401
    assert "audience" in cli(proxy, "approvals", "list", "--token", wrong).output


def test_a_name_cannot_pass_itself_off_as_verified(proxy):
    with open_store(str(proxy.store)) as store:
        real, claimed = (stored_calls.hold(store, user=name) for name in ("cto", "cto (verified)"))
        real.record.user_verified = True
        store.run_sync(lambda tx: tx.approvals.put(real))
    for approval, is_verified in ((real, True), (claimed, False)):
        listed = cli(proxy, "approvals", "list", "--user", approval.record.user).output
        notice = held_notice(approval, proxy.admin)
        assert ("\n  Verified " in listed) is is_verified
        assert ("\nVerified user: cto" in notice.as_text()) is is_verified
        assert notice.facts["user_verified"] is is_verified


@pytest.mark.parametrize(
    "page_asked",
    ["//other.example", "/\\other.example", "https://other.example", "/\t/other.example", "/auth/sign-in"],
)
def test_a_sign_in_returns_only_to_the_console(admin, idp, page_asked):
    client = admin()
    assert client.get(to_callback(client, idp, "lee", page_asked)).headers["location"] == "/"


def test_a_callback_counts_once_and_only_in_the_browser_that_began_it(admin, idp):
    client, other = admin(), admin()
    first, second = to_callback(client, idp, "lee", "/activity"), to_callback(client, idp, "lee", "/switches")
    to_callback(other, idp, "kim")
    assert other.get(first).status_code == 400
    assert other.get("/api/me").status_code == 401
    assert [client.get(url).headers["location"] for url in (first, second)] == ["/activity", "/switches"]
    assert client.get(first).status_code == 400


def test_a_code_from_another_sign_in_is_refused(admin, idp):
    client = admin()
    own, foreign = query_of(to_callback(client, idp, "lee")), query_of(to_callback(admin(), idp, "otto"))
    refused = client.get("/auth/callback", params=own | {"code": foreign["code"]})
    assert (refused.status_code, "another sign-in" in refused.text) == (502, True)


def test_changes_need_the_csrf_token_and_signing_out_voids_a_copy_of_the_cookie(admin, idp, held):
    client, copy = sign_in(admin(), idp, "lee"), admin()
    copy.cookies.update(client.cookies)
    assert copy.get("/api/me").status_code == 200
    assert copy.post(f"/api/approvals/{held()}/approve").status_code == 403
    assert copy.post("/api/sign-out").status_code == 403
    assert client.post("/api/sign-out").status_code == 200
    assert copy.get("/api/me").status_code == 401


def test_a_sign_in_ends_after_eight_hours(admin, idp, proxy):
    (cookie,) = sign_in(admin(), idp, "lee").cookies.jar
    with open_store(str(proxy.store)) as store:
        before, after = (
            store.read_sync(lambda tx, at=cookie.expires + off: tx.lookups.get("", cookie.value, at))
            for off in (-60, 60)
        )
    assert (bool(before), after, sign_ins.SIGN_IN_SECONDS) == (True, None, 8 * 3600)


def test_roles_follow_the_rules_of_the_moment(admin, idp, spare, rules):
    assert spare.edit_rules(rules + "# as at first")
    client = sign_in(admin(of=spare), idp, "otto")
    assert spare.edit_rules(rules.replace("admins: [ops], viewers: [audit]", "viewers: [ops]"))
    assert client.get("/api/me").json()["is_read_only"]
    assert spare.edit_rules(rules.replace("[ops]", "[root]"))
    assert "has no role" in client.get("/api/calls").json()["error"]
    assert spare.edit_rules(rules.replace("user: email", "user: email, client_id: console"))
    assert client.get("/api/me").status_code == 401
    of_an_agent = admin(idp.token("otto"), of=spare).get("/api/me")
    assert (of_an_agent.status_code, "the client `console`" in of_an_agent.text) == (401, True)
    assert admin(idp.token("otto", audience="console"), of=spare).get("/api/me").status_code == 200


def test_another_node_finishes_a_sign_in_behind_a_reverse_proxy(admin, idp, spare, rules, start_proxy):
    behind = rules + "  console_url: https://console.example.com\n"
    assert spare.edit_rules(behind)
    other = start_proxy(behind, env=ENV, args=["--store", spare.store])
    assert admin(of=spare).get("/api/sign-in").json()["url"] == "https://console.example.com/auth/sign-in"
    started = admin(of=spare).get("/auth/sign-in")
    back = idp.authorize(started.headers["location"], "lee")
    assert back.startswith("https://console.example.com/auth/callback?")

    def with_cookie_of(response, node, path, **options):
        cookie = response.headers.get_list("set-cookie")[0]
        assert "; Secure" in cookie
        return admin(of=node).get(path, headers={"cookie": cookie.partition(";")[0]}, **options)

    finished = with_cookie_of(started, other, "/auth/callback", params=query_of(back))
    assert with_cookie_of(finished, spare, "/api/me").json()["name"] == "lee@example.com"


@pytest.mark.parametrize("scope", ["once", "session"])
def test_an_own_approval_is_void_once_self_approval_is_off(spare, rules, provider, unique, scope):
    rules = rules.replace("hold: 100s", "hold: 0")
    assert spare.edit_rules(rules.replace("self_approval: false", "self_approval: true"))
    agent = Agent(spare, "send", user="alice@example.com", session=unique)
    provider.script(*(reply(call("send", n=n)) for n in (1, 1 if scope == "once" else 2)))
    approval = noted(agent.say())
    assert (
        spare.cli("approvals", "approve", approval, "--token", "alice-token", "--scope", scope).exit_code == 0
    )
    assert spare.edit_rules(rules)
    assert not agent.say("Go on.").completion.choices[0].message.tool_calls
    assert scope == "session" or "no longer enough" in spare.audit(session=unique)[-1]["detail"]
    assert scope == "once" or unique in [each["session"] for each in pending(spare).values()]


def test_a_missing_secret_stops_a_start_and_a_reload(rules, start_proxy, spare):
    with pytest.raises(ProxyExited, match=r"rules.yaml:2: the variable SECRET is not set"):
        start_proxy(rules)
    assert not spare.edit_rules(rules.replace("SECRET", "OTHER_SECRET"))


def test_the_secret_is_sent_in_the_way_that_the_client_is_registered_for(admin, idp, rules, start_proxy):
    """The mock holds a registered client to its own method and secret."""
    callback = "http://localhost/auth/callback"
    basic, post = (
        httpx.post(
            f"{idp.issuer}/oauth2/clients",
            json={"redirect_uris": [callback], "token_endpoint_auth_method": method},
        ).json()
        for method in ("client_secret_basic", "client_secret_post")
    )
    rules += "  console_url: http://localhost\n"
    proxy = start_proxy(rules, env={**ENV, "BASIC": basic["client_secret"], "POST": post["client_secret"]})

    def finish(registered, variable):
        assert proxy.edit_rules(rules.replace("SECRET", f"{variable}, client_id: {registered['client_id']}"))
        client = admin(of=proxy)
        return client.get("/auth/callback", params=query_of(to_callback(client, idp, "lee")))

    assert finish(basic, "BASIC").status_code == finish(post, "POST").status_code == 303
    assert "invalid_client" in finish(post, "BASIC").text
    assert "invalid_client" in proxy.log
    assert basic["client_secret"] not in proxy.log


def test_the_log_says_who_signed_in_and_which_groups_gave_no_role(admin, idp, proxy):
    client = sign_in(admin(), idp, "vera")
    assert client.get(to_callback(client, idp, "nora")).status_code == 403
    assert "vera@example.com signed in to the console" in proxy.log
    assert "Their groups: interns." in proxy.log


def test_an_id_token_without_the_users_claim_is_explained(admin, idp):
    client = admin()
    refused = client.get(to_callback(client, idp, "someone-else"))
    assert (refused.status_code, "ID token" in refused.text) == (502, True)


def test_a_public_client_proves_itself_with_pkce_and_a_provider_that_is_down_is_named(admin, spare):
    """`oidc-provider-mock` neither checks a code verifier nor takes a client without a secret."""
    asked = {}

    class TokenEndpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
            proof = urlsafe_b64encode(sha256_of(form["code_verifier"].encode()).digest()).decode().rstrip("=")
            is_good = (proof, form["client_id"]) == (asked["code_challenge"], "toolrein") and form[
                "code"
            ] == "good"
            token = issuer.token(email="lee@example.com", groups=["finance"], nonce=asked["nonce"])
            self.send_response(200 if is_good else 400)
            self.end_headers()
            self.wfile.write(
                json.dumps({"id_token": token} if is_good else {"error": "invalid_grant"}).encode()
            )

    def finish(code):
        client = admin(of=spare)
        asked.update(query_of(client.get("/auth/sign-in").headers["location"]))
        assert asked["code_challenge_method"] == "S256"
        return client.get("/auth/callback", params={"state": asked["state"], "code": code})

    with Issuer() as issuer:
        public = RULES.replace("client_secret_env: SECRET,", "")
        assert spare.edit_rules(public.replace("$ISSUER", f"{issuer.issuer}/gone"))
        assert "cannot be reached" in admin(of=spare).get("/auth/sign-in").text
        assert spare.edit_rules(public.replace("$ISSUER", issuer.issuer))
        with HTTPServer(("127.0.0.1", 0), TokenEndpoint) as server:
            issuer.document = {
                "authorization_endpoint": f"{issuer.issuer}/authorize",
                "token_endpoint": f"http://127.0.0.1:{server.server_port}/token",
            }
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                assert finish("good").status_code == 303
                assert "invalid_grant" in finish("bad").text
            finally:
                server.shutdown()
        assert "cannot be reached" in finish("good").text
