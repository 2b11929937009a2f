"""Keys go only where they belong, spans say the same in every dialect, and no secret is left behind."""

from secrets import token_hex

import pytest

from support.approvals import stored
from support.apps import APPS, Failed
from support.collector import Collector
from support.conformance import DIALECTS, LOOK, OVERPAY, attempt, only
from support.provider import Usage, call, reply
from support.proxy import eventually, sha256

AGENT_KEY = token_hex(16)
PROVIDER_KEYS = {name: token_hex(16) for name in ("OPENAI", "ANTHROPIC", "GEMINI", "BEDROCK")}
MCP_TOKEN, MCP_HEADER, QUERY_KEY, PASSWORD = (token_hex(16) for _ in range(4))
MCP_URL = "http://127.0.0.1:9/mcp"
MCP = {
    "responses": {
        "tools": [
            {
                "type": "mcp",
                "server_label": "wiki",
                "server_url": MCP_URL,
                "authorization": MCP_TOKEN,
                "headers": {"x-team": MCP_HEADER},
            }
        ]
    },
    "anthropic": {
        "tools": [{"type": "mcp_toolset", "mcp_server_name": "wiki"}],
        "mcp_servers": [{"type": "url", "name": "wiki", "url": MCP_URL, "authorization_token": MCP_TOKEN}],
    },
    "gemini": {
        "tools": [
            {
                "mcpServers": [
                    {
                        "name": "wiki",
                        "streamableHttpTransport": {"url": MCP_URL, "headers": {"x-team": MCP_TOKEN}},
                    }
                ]
            }
        ]
    },
}


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
def keyed_proxy(serve, collector):
    return serve(
        ("openai: {", "openai: {api_key_env: KEY_OF_OPENAI, "),
        ("anthropic: {", "anthropic: {api_key_env: KEY_OF_ANTHROPIC, "),
        ("gemini: {", "gemini: {api_key_env: KEY_OF_GEMINI, "),
        ("aws: {", "aws: {api_key_env: KEY_OF_BEDROCK, "),
        ("loops:", f'agents: {{desk: {{key_sha256: "{sha256(AGENT_KEY)}"}}}}\nloops:'),
        env={f"KEY_OF_{name}": key for name, key in PROVIDER_KEYS.items()}
        | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url},
    )


def assert_nowhere(proxy, *secrets):
    everything = stored(proxy) + proxy.log.encode() + proxy.metrics().encode()
    everything += proxy.cli("audit", "export", "--events").stdout_bytes
    assert [secret for secret in secrets if secret.encode() in everything] == []


@only(*DIALECTS)
def test_the_clients_key_is_forwarded_when_we_hold_none(agent, provider):
    app = agent()
    app.say()
    (header,) = [name for name, value in app.sent.headers.items() if "client-key" in value]
    assert provider.last.headers[header] == app.sent.headers[header]


@only(*DIALECTS)
def test_an_agents_key_is_exchanged_for_that_providers(app_of, keyed_proxy, provider, dialect):
    provider.script(reply(LOOK))
    app = app_of(keyed_proxy, "look", key=AGENT_KEY)
    assert keyed_proxy.calls(app.say().session, "agent") == [("desk",)]
    bearer = PROVIDER_KEYS["BEDROCK" if dialect == "converse" else "OPENAI"]
    expected = PROVIDER_KEYS.get(dialect.upper(), f"Bearer {bearer}")
    keys = AGENT_KEY, *PROVIDER_KEYS.values()
    sent = {
        name.lower(): value
        for name, value in provider.last.headers.items()
        if any(key in value for key in keys)
    }
    assert sent == {app.key_header: expected}
    assert_nowhere(keyed_proxy, *keys)


@only(*DIALECTS)
def test_a_wrong_key_gets_a_401(app_of, keyed_proxy, provider, unique):
    app = app_of(keyed_proxy, key=unique)
    with pytest.raises(Failed, match="key"):
        app.say()
    assert (app.response.status_code, provider.requests) == (401, [])
    assert unique not in app.response.text


@only("gemini")
def test_a_providers_key_in_the_query_is_forwarded_and_not_kept(agent, proxy, provider):
    agent(query={"key": QUERY_KEY}).say()
    assert f"key={QUERY_KEY}" in provider.last.path
    with pytest.raises(Failed):
        agent(query={"key": QUERY_KEY}, task="juggling").say()
    assert_nowhere(proxy, QUERY_KEY)


@only("gemini")
def test_an_agents_key_in_the_query_is_not_forwarded(keyed_proxy, provider, dialect):
    body = {"contents": [{"parts": [{"text": "Hello."}]}]}
    response = keyed_proxy.http.post(f"/v1beta/models/test-model:generateContent?key={AGENT_KEY}", json=body)
    assert response.status_code == 200
    assert AGENT_KEY not in f"{provider.last.path} {provider.last.headers}"
    assert_nowhere(keyed_proxy, AGENT_KEY)


@only(*MCP)
def test_mcp_credentials_reach_the_provider_and_nothing_else(app_of, keyed_proxy, provider, dialect):
    provider.script(reply(call("invented", password=PASSWORD)))
    app = app_of(keyed_proxy, key=AGENT_KEY)
    app.extra = MCP[dialect]
    turn = app.say()
    assert [MCP_TOKEN.encode() in each.body for each in provider.requests] == [True, True]
    assert keyed_proxy.reasons(turn.session) == ["not_offered"]
    assert_nowhere(keyed_proxy, MCP_TOKEN, MCP_HEADER, PASSWORD)


@pytest.fixture(scope="module")
def traced(keyed_proxy, shared_provider, ways):
    """Spans leave in batches, so every dialect makes its own before any test waits."""

    def run(dialect, stream):
        shared_provider.reset()
        shared_provider.script(reply(LOOK, OVERPAY, usage=Usage(100, 10, cached=40)))
        trace = token_hex(16)
        headers = {"traceparent": f"00-{trace}-{token_hex(8)}-01"}
        app = APPS[dialect](keyed_proxy, "look", "pay", stream=stream, key=AGENT_KEY, headers=headers)
        app.say()
        app.give("A door.")
        return trace

    return {way: attempt(run, *way) for way in ways}


@only(*DIALECTS)
def test_spans_cover_the_request_its_verdicts_and_the_result(traced, collector, dialect, stream):
    trace = traced[dialect, stream].result()

    def spans():
        return sorted(
            (each for each in collector.spans if each["trace_id"] == trace), key=lambda each: each["start"]
        )

    eventually(lambda: len(spans()) >= 5)
    request = f"{'generate_content' if dialect == 'gemini' else 'chat'} test-model"
    expected = [request, request, "toolrein.judge look", "toolrein.judge pay", "execute_tool look"]
    assert sorted(each["name"] for each in spans()) == sorted(expected)
    assert {
        "toolrein.dialect": dialect,
        "gen_ai.provider.name": {"chat": "openai", "responses": "openai", "converse": "bedrock"}.get(
            dialect, dialect
        ),
        "gen_ai.request.stream": stream,
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 10,
        "gen_ai.usage.cache_read.input_tokens": 40,
    }.items() <= spans()[0]["attributes"].items()
    secrets = AGENT_KEY, *PROVIDER_KEYS.values(), MCP_TOKEN, MCP_HEADER, PASSWORD
    assert [secret for secret in secrets if secret.encode() in collector.raw] == []
