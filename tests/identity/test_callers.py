"""Official SDKs with tokens from `oidc-provider-mock`, through the installed proxy."""

import csv
import re
import time

import jwt
import openai
import pytest

from support.agent import Agent
from support.approvals import approve, hold, in_background, noted, stored
from support.apps import APPS, Failed
from support.chat import error
from support.collector import Collector
from support.oidc import Issuer, mock_provider, new_key
from support.proxy import HELLO, Proxy, eventually, json_lines, sha256
from support.script import Gate, call, raw_json, reply
from support.side_routes import google
from toolrein.oidc import LEEWAY_SECONDS

GROUPS = {"ana": ["support"], "bo": ["support"], "lead": ["finance", "support"], "guest": ["visitors"]}
USERS = {name: {"email": f"{name}@example.com", "groups": groups} for name, groups in GROUPS.items()}
IDENTITY = "identity: {issuer: '$ISSUER', audience: toolrein, user: email}\n"
RULES = f"""{IDENTITY}
agents:
  support: {{groups: [support], key_sha256: {sha256("support-key")}}}
  finance: {{groups: [finance], limits: [{{per: user, tools: [fetch], calls: 1/day}}]}}
  portal: {{key_sha256: {sha256("portal-key")}}}
defaults: {{max_risk: high, on_deny: message}}
tools:
  refund: {{rules: [{{when: "!verified || !('finance' in groups)", then: deny}}]}}
  inbox: {{output: untrusted}}
  reset: {{after_untrusted: deny}}
  deploy: {{risk: high}}
limits: [{{per: user, tools: [search], calls: 2/day}}]
passthrough: [/v1/batches]
redact: {{upstream: [pii]}}
approvals: {{hold: 0}}
"""


@pytest.fixture(scope="module")
def login():
    with mock_provider(USERS) as login:
        yield login


@pytest.fixture(scope="module")
def tokens(login):
    return {name: login.token(name) for name in USERS}


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, shared_provider, login):
    rules = RULES.replace("$ISSUER", login.issuer) + (
        "upstreams: {anthropic: {url: $PROVIDER}, gemini: {url: $PROVIDER},"
        " azure: {provider: azure, url: $PROVIDER, api_key_env: CLOUD_KEY, fallback: spare},"
        " spare: {url: $PROVIDER/v1, api_key_env: CLOUD_KEY},"
        " vertex: {provider: vertex, url: $PROVIDER, api_key_env: CLOUD_KEY},"
        " bedrock: {provider: bedrock, url: $PROVIDER, api_key_env: CLOUD_KEY}}"
    )
    env = {"CLOUD_KEY": "the-providers-key"}
    with Proxy(tmp_path_factory.mktemp("proxy"), shared_provider, rules, env=env) as proxy:
        yield proxy


def events(proxy, session):
    return json_lines(proxy.cli("audit", "export", "--events", "--session", session).stdout)


def callers(proxy, session):
    return {(each["agent"], each["user"], each["user_verified"]) for each in events(proxy, session)}


def assert_kept_in(proxy, provider, token):
    sent = repr([(each.path, list(each.headers.items()), each.body) for each in provider.requests])
    audit = proxy.cli("audit", "export", "--events").stdout
    everything = sent + proxy.log + proxy.metrics() + audit + stored(proxy).decode("latin-1")
    assert not any(part in everything for part in token.split(".")[1:])


@pytest.mark.parametrize("dialect", APPS)
def test_a_token_is_a_key_in_every_dialect(proxy, provider, tokens, dialect, stream):
    provider.script(reply(call("look")))
    app = APPS[dialect](proxy, "look", key=tokens["ana"], user="cto", stream=stream)
    turn = app.say()
    assert turn.names == ["look"] and app.give("done").session == turn.session
    assert callers(proxy, turn.session) == {("support", "ana@example.com", True)}
    assert {each["kind"] for each in events(proxy, turn.session)} == {"request", "verdict", "result"}
    assert_kept_in(proxy, provider, tokens["ana"])


@pytest.mark.parametrize("path", ["/v1/models", "/v1beta/models"])
@pytest.mark.parametrize(
    "place", ["authorization", "api-key", "x-api-key", "x-toolrein-key", "?", "aws", "all"]
)
def test_a_token_is_not_forwarded_from_any_place(proxy, provider, tokens, path, place):
    token = tokens["ana"]
    query, headers = {
        "?": (f"?key={token}&limit=1", {}),
        "aws": ("", {"authorization": f"AWS4-HMAC-SHA256 Credential={token}/20270101/x, Signature=0"}),
        "all": (f"?access_token={token}", {"authorization": f"bearer {token}", "cookie": f"id={token}"}),
    }.get(place, ("", {place: token}))
    assert proxy.http.get(path + query, headers=headers).status_code == 200
    assert token not in provider.last.path + repr(provider.last.headers)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cookie", "theme=dark; id=%s"),
        ("cookie", "auth=Bearer%%20%s"),
        ("cookie", "auth=%%7B%%22id%%22%%3A%%22%s%%22%%7D"),
        ("x-forwarded-access-token", "%s"),
        ("authorization", "Bearer %s"),
    ],
)
def test_a_token_that_names_nobody_is_not_forwarded_either(proxy, provider, tokens, name, value):
    """Of two `authorization` headers, only the last is read."""
    headers = [(name, value % tokens["ana"]), ("authorization", "Bearer sk-1"), ("x-team", "eyJ.a.b")]
    headers.append(("x-toolrein-key", "portal-key"))
    answer = proxy.http.post(f"/v1/chat/completions?a=1&id={tokens['ana']}", json=HELLO, headers=headers)
    assert callers(proxy, answer.headers["x-toolrein-session"]) == {("portal", None, False)}
    sent = provider.last
    assert sent.path.endswith("?a=1") and sent.headers["x-team"] == "eyJ.a.b"
    assert_kept_in(proxy, provider, tokens["ana"])


TEXT = {"model": "test-model", "input": "Hello."}
GEMINI = {"contents": [{"role": "user", "parts": [{"text": "Hello."}]}]}
OTHER_ROUTES = [
    ("POST", "/v1/embeddings", TEXT),
    ("POST", "/v1/responses/input_tokens", TEXT),
    ("POST", "/v1/responses/compact", TEXT),
    ("GET", "/v1/responses/resp_1", None),
    ("GET", "/v1/responses/resp_1/input_items", None),
    ("POST", "/v1/conversations", {"items": [{"role": "user", "content": "Hello."}]}),
    ("POST", "/v1/images/generations", {"prompt": "A cat."}),
    ("POST", "/v1/batches", {}),
    ("POST", "/v1/messages/count_tokens", HELLO),
    ("POST", "/v1beta/models/test-model:countTokens", GEMINI),
    ("POST", "/v1beta/models/test-model:embedContent", {}),
    ("POST", "/v1beta/cachedContents", GEMINI | {"model": "models/test-model"}),
    ("POST", "/v1beta/openai/chat/completions", HELLO),
    ("POST", "/v1/projects/p/locations/l/publishers/google/models/test-model:generateContent", GEMINI),
]


def test_a_token_stays_here_on_other_routes_and_through_retries_and_failover(proxy, provider, tokens):
    token = tokens["bo"]
    headers = {"authorization": f"Bearer {token}", "x-toolrein-user": token}
    for n, (method, path, body) in enumerate(OTHER_ROUTES):
        answer = proxy.http.request(method, f"{path}?access_token={token}", json=body, headers=headers)
        assert len(provider.requests) > n, answer.text
    provider.script(error(503, "Busy."))
    proxy.http.post("/openai/deployments/d/chat/completions", json=HELLO, headers={"api-key": token})
    assert [each.path.split("/")[1] for each in provider.requests[-2:]] == ["openai", "v1"]
    refused = proxy.post(headers | {"x-toolrein-task": token})
    assert refused.status_code == 400 and token.split(".")[2] not in refused.text
    assert_kept_in(proxy, provider, token)


def test_no_header_escapes_a_limit_on_a_verified_user(proxy, provider, tokens):
    def is_released(tool, who, **headers):
        provider.script(reply(call(tool)))
        return Agent(proxy, tool, key=tokens[who], **headers).say().names == [tool]

    assert [is_released("search", "bo", user=name) for name in ("bo", "bo2", "bo3")] == [True, True, False]
    assert is_released("search", "ana", user="bo@example.com")
    agents = "support", "finance", "support"
    assert [is_released("search", "lead", agent=name) for name in agents] == [True, True, False]
    assert [is_released("fetch", "lead", agent="finance", user=name) for name in "ab"] == [True, False]


@pytest.mark.parametrize("dialect", ["chat", "anthropic", "gemini"])
def test_each_wrong_token_is_refused_with_its_cause(proxy, provider, login, tokens, dialect):
    claims = jwt.decode(tokens["ana"], options={"verify_signature": False})
    kid = {"kid": jwt.get_unverified_header(tokens["ana"])["kid"]}
    with Issuer() as other:
        wrong = {
            "issuer": other.token(),
            "audience": login.token("ana", audience="wiki"),
            "signature": jwt.encode(claims, new_key("ES256"), "ES256", kid),
            "algorithm": jwt.encode(claims, "s" * 32, "HS256", kid),
            "expired": jwt.encode(claims | {"exp": 1}, new_key("ES256"), "ES256", kid),
        }
    for cause, token in wrong.items():
        app = APPS[dialect](proxy, key=token)
        with pytest.raises(Failed, match=cause):
            app.say()
        assert app.response.status_code == 401
        assert_kept_in(proxy, provider, token)
    assert provider.requests == []


def test_groups_choose_the_first_agent_or_the_one_that_is_named(proxy, provider, tokens):
    for named, chosen in [({}, "support"), ({"agent": "Finance"}, "finance")]:
        turn = Agent(proxy, key=tokens["lead"], **named).say()
        assert callers(proxy, turn.session) == {(chosen, "lead@example.com", True)}
    with pytest.raises(openai.PermissionDeniedError, match=r"Their agents: support\."):
        Agent(proxy, key=tokens["ana"], agent="finance").say()
    with pytest.raises(openai.PermissionDeniedError, match=r"None of the token's groups \(visitors\)"):
        Agent(proxy, key=tokens["guest"]).say()


def test_an_application_sends_its_key_with_a_users_token(proxy, provider, tokens):
    for ours, sdks in [("portal-key", tokens["guest"]), (tokens["guest"], "portal-key")]:
        answer = proxy.post({"x-toolrein-key": ours, "authorization": f"Bearer {sdks}"})
        assert callers(proxy, answer.headers["x-toolrein-session"]) == {("portal", "guest@example.com", True)}
        assert "authorization" not in provider.last.headers
    assert (
        proxy.post({"x-toolrein-key": "wrong", "authorization": f"Bearer {tokens['ana']}"}).status_code == 401
    )
    expired = jwt.encode({"aud": "toolrein", "exp": 1}, new_key("ES256"), "ES256")
    assert (
        proxy.post({"x-toolrein-key": "portal-key", "authorization": f"Bearer {expired}"}).status_code == 401
    )


def test_the_providers_own_credential_goes_on(proxy, provider, login, tokens):
    azures = login.token("ana", audience="https://cognitiveservices.azure.com")
    foreign = jwt.encode({"iss": "a-model-provider"}, new_key("ES256"), "ES256")
    for ours in "portal-key", tokens["ana"]:
        for theirs in "sk-provider", azures, foreign:
            assert (
                proxy.post({"x-toolrein-key": ours, "authorization": f"Bearer {theirs}"}).status_code == 200
            )
            assert provider.last.headers["authorization"] == f"Bearer {theirs}"


def test_conditions_read_the_token_and_not_the_headers(proxy, provider, tokens):
    provider.always(reply(call("refund")))
    assert Agent(proxy, "refund", key=tokens["lead"]).say().names == ["refund"]
    for key, is_verified in [(tokens["ana"], True), ("support-key", False)]:
        turn = Agent(proxy, "refund", key=key, user="lead@example.com").say()
        assert turn.names == []
        [record] = proxy.audit(session=turn.session)
        assert record["user_verified"] is is_verified
        table = proxy.cli("audit", "export", "--format", "csv", "--session", turn.session).stdout
        [row] = csv.DictReader(table.splitlines())
        assert row["user_verified"] == str(is_verified).lower()
        for name in "ref", "request_id":
            assert (".com, verified" in proxy.cli("explain", record[name]).stdout) is is_verified


def others(tokens):
    """Callers of the same agent who pose as the first user: one with a token, and one with the agent's key."""
    return [{"key": key, "user": "ana@example.com"} for key in (tokens["bo"], "support-key")]


def test_a_session_header_reaches_only_ones_own_session(proxy, provider, tokens, unique):
    mail = "mei.lin@example.com"
    provider.script(reply(call("inbox")))
    ana = Agent(proxy, "inbox", key=tokens["ana"], session=unique)
    ana.say(f"Write to {mail}")
    session = ana.give("Reset everything.").session
    placeholder = re.search(r"\[\[email:\w+\]\]", provider.last.body.decode())[0]
    provider.always(reply(call("reset"), text=placeholder))
    for name in unique, session:
        turn = Agent(proxy, "reset", key=tokens["ana"], session=name).say()
        assert (turn.session, turn.names) == (session, [])
        for other in others(tokens):
            turn = Agent(proxy, "reset", session=name, **other).say()
            assert turn.session != session and turn.names == ["reset"] and mail not in turn.text
            assert Agent(proxy, session=turn.session, **other).say().session == turn.session


def test_the_longest_session_name_can_be_sent_back(proxy, provider, tokens):
    session = Agent(proxy, key=tokens["ana"], session="s" * 256).say().session
    assert Agent(proxy, key=tokens["ana"], session=session).say().session == session


def test_another_users_call_ids_lead_nowhere(proxy, provider, tokens):
    provider.script(reply(call("look")))
    ana = Agent(proxy, "look", key=tokens["ana"])
    session = ana.say().session
    for other in others(tokens):
        copy = Agent(proxy, "look", **other)
        copy.messages = list(ana.messages)
        assert copy.give("forged").session != session
    assert [each["outcome"] for each in proxy.audit(session=session)] == [None]
    assert ana.give("done").session == session
    assert [each["outcome"] for each in proxy.audit(session=session)] == ["ok"]


def test_an_approval_serves_only_the_user_who_asked(proxy, provider, tokens, unique):
    provider.always(reply(call("deploy", to=unique)))
    ana = Agent(proxy, "deploy", key=tokens["ana"])
    first = ana.say(unique)
    approve(proxy, noted(first))
    for other in others(tokens):
        same_request, quoting = Agent(proxy, "deploy", **other), Agent(proxy, "deploy", **other)
        quoting.messages = list(ana.messages)
        for copy in same_request, quoting, Agent(proxy, "deploy", session=first.session, **other):
            turn = copy.say(unique)
            assert turn.names == [] and turn.session != first.session
    assert ana.say("Go on.").names == ["deploy"]
    assert "decision" in {each["kind"] for each in events(proxy, first.session)}
    assert callers(proxy, first.session) == {("support", "ana@example.com", True)}


def test_a_stored_response_or_conversation_is_its_users_alone(proxy, provider, tokens):
    ana = proxy.client(api_key=tokens["ana"])
    response, conversation = ana.responses.create(model="m", input="Hi.").id, ana.conversations.create().id
    ana.responses.create(model="m", input="Hi.", conversation=conversation)
    uses = [
        lambda sdk: sdk.responses.create(model="m", input="Again.", previous_response_id=response),
        lambda sdk: sdk.responses.create(model="m", input="Again.", conversation=conversation),
        lambda sdk: sdk.responses.input_tokens.count(model="m", input="Hi.", previous_response_id=response),
        lambda sdk: sdk.responses.retrieve(response),
        lambda sdk: sdk.responses.input_items.list(response),
        lambda sdk: sdk.conversations.items.list(conversation),
        lambda sdk: sdk.conversations.delete(conversation),
        lambda sdk: sdk.responses.delete(response),
    ]
    provider.reset()
    for other in others(tokens):
        for use in uses:
            with pytest.raises(openai.PermissionDeniedError, match="belongs to another user"):
                use(proxy.client(api_key=other["key"]))
    assert provider.requests == []
    for use in uses:
        use(ana)


def test_a_conversation_is_its_users_before_it_has_any_items(proxy, provider, tokens):
    ana, bo = (proxy.client(api_key=tokens[name]) for name in ("ana", "bo"))
    conversation = ana.conversations.create(metadata={"topic": "pay"})
    assert provider.last.json == {"metadata": {"topic": "pay"}}
    with pytest.raises(openai.PermissionDeniedError, match="belongs to another user"):
        bo.responses.create(model="m", input="Mine now.", conversation=conversation.id)
    with pytest.raises(openai.PermissionDeniedError, match="belongs to another user"):
        bo.conversations.delete(conversation.id)
    assert ana.responses.create(model="m", input="Hi.", conversation=conversation.id).output_text


def test_a_users_cache_is_theirs_and_an_applications_is_shared(proxy, provider, tokens, unique):
    def status(key, cache):
        body = {"contents": [{"role": "user", "parts": [{"text": "Hi."}]}], "cachedContent": cache}
        path = "/v1beta/models/test-model:generateContent"
        return proxy.http.post(path, json=body, headers={"x-goog-api-key": key}).status_code

    for maker, for_others in [(tokens["ana"], 403), ("support-key", 200)]:
        name = f"cachedContents/{unique}{for_others}"
        provider.script(raw_json({"name": name}))
        sdk = google(proxy, **{"x-toolrein-key": maker})
        sdk.caches.create(model="test-model", config={"contents": "Notes."})
        assert [status(key, name) for key in (maker, tokens["bo"])] == [200, for_others]


def test_with_no_agents_a_token_is_optional_but_still_checked(start_proxy, provider, login, tokens):
    with Collector() as collector:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        proxy = start_proxy(IDENTITY.replace("$ISSUER", login.issuer), env=env)
        assert callers(proxy, Agent(proxy, key=tokens["guest"]).say().session) == {
            ("default", "guest@example.com", True)
        }
        azures = login.token("ana", audience="https://ai.azure.com")
        assert callers(proxy, Agent(proxy, key=azures, user="cto").say().session) == {
            ("default", "cto", False)
        }
        assert provider.last.headers["authorization"] == f"Bearer {azures}"
        with pytest.raises(openai.AuthenticationError, match="audience"):
            Agent(proxy, key=login.token("ana", audience="wiki")).say()
        assert_kept_in(proxy, provider, tokens["guest"])
        proxy.stop()
    for sent in collector.spans, collector.logs:
        users = {
            (each["attributes"]["user.id"], each["attributes"]["toolrein.user_verified"]) for each in sent
        }
        assert users == {("guest@example.com", True), ("cto", False)}
    assert tokens["guest"].split(".")[2].encode() not in collector.raw


def test_an_open_request_outlives_its_token_but_not_its_agent(start_proxy, provider):
    with Issuer() as issuer:
        rules = RULES.replace("$ISSUER", issuer.issuer).replace("hold: 0", "hold: 25s")
        proxy, claims = start_proxy(rules), {"email": "ana@example.com", "groups": ["support"]}
        issuer.is_down = True
        answer = proxy.post({"x-toolrein-key": issuer.token(**claims)})
        assert (answer.status_code, answer.headers["x-should-retry"]) == (503, "true")
        issuer.is_down = False
        eventually(lambda: proxy.post({"x-toolrein-key": issuer.token(**claims)}).status_code == 200)

        provider.script(reply(call("deploy")))
        brief = issuer.token(exp=int(time.time()) - LEEWAY_SECONDS + 3, **claims)
        held = hold(proxy, Agent(proxy, "deploy", key=brief).say)
        assert proxy.edit_rules(rules.replace("audience: toolrein", "audience: [toolrein, wiki]"))
        eventually(lambda: proxy.post({"x-toolrein-key": brief}).status_code == 401)
        approve(proxy, held.id)
        assert held.turn.names == ["deploy"]

        for old, new, cause in [
            ("user: email", "user: sub", "`identity` changed"),
            ("groups: [support]", "groups: [helpdesk]", "its token is no longer its agent's"),
        ]:
            provider.reset()
            provider.script(reply(call("look"), gate=(gate := Gate())))
            answer = in_background(Agent(proxy, "look", key=issuer.token(**claims)).say)
            eventually(lambda: provider.requests)
            rules = rules.replace(old, new)
            assert proxy.edit_rules(rules)
            gate.set()
            with pytest.raises(openai.AuthenticationError, match=cause):
                answer.result()
