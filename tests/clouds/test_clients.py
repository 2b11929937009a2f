"""The clouds' official clients, through a proxy that holds the credentials."""

from contextlib import closing

import pytest
from anthropic import AnthropicFoundry, NotFoundError
from botocore.exceptions import ClientError, EventStreamError

from clouds import sdks
from clouds.mocks import AWS, AZURE_KEY, frame
from support.approvals import SEND, approve, hold
from support.provider import call, raw_json, reply
from support.proxy import HELLO, Proxy, eventually

RULES = """
upstreams:
  azure: {provider: azure, url: $PROVIDER, api_key_env: AZURE_KEY, headers: {X-Title: acme}}
  bedrock: {provider: bedrock, url: $PROVIDER, region: us-east-1}
  vertex: {provider: vertex, url: $PROVIDER}
  anthropic: {url: $PROVIDER}
  gemini: {url: $PROVIDER, api_key_env: AZURE_KEY}
tools:
  drop_database: {deny: true}
  send_email: {requires_approval: true}
"""
SDKS = [
    sdks.Azure,
    sdks.ClaudeOnBedrock,
    sdks.ClaudeOnVertex,
    sdks.ClaudeOnFoundry,
    sdks.Boto3,
    sdks.GeminiOnVertex,
]


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, shared_provider, google):
    env = AWS | google | {"AZURE_KEY": AZURE_KEY}
    with Proxy(tmp_path_factory.mktemp("proxy"), shared_provider, RULES, env=env) as proxy:
        yield proxy


@pytest.mark.parametrize("sdk", SDKS)
def test_a_tool_loop_finishes_with_a_refusal_and_a_hold(proxy, provider, sdk, stream):
    provider.script(
        reply(call("drop_database"), text="First."),
        reply(call("search", q="x")),
        reply(SEND),
        reply(text="Done."),
    )
    agent = sdk(proxy, stream)
    assert agent.ask() == ["search"]
    held = hold(proxy, agent.ask)
    approve(proxy, held.id)
    assert held.turn == ["send_email"]
    assert agent.ask() == []

    assert [each.problem for each in provider.requests] == [None] * 4
    assert provider.last.tools == ["search", "send_email"]
    assert ["ok" in each for each in provider.last.results[1:]] == [True, True]
    assert proxy.metric("toolrein_tokens_total", model=sdk.model) > 0


def test_the_clients_path_and_query_go_on_unchanged(proxy, provider):
    sdks.Azure(proxy, False).ask()
    assert provider.last.headers["x-title"] == "acme"
    sdks.Boto3(proxy, False).ask()
    sdks.ClaudeOnVertex(proxy, True).ask()
    sdks.GeminiOnVertex(proxy, True).ask()
    assert provider.written == [
        "/openai/deployments/gpt-4o/chat/completions?api-version=2024-10-21",
        f"/model/{sdks.ARN.replace(':', '%3A').replace('/', '%2F')}/invoke",
        "/v1/projects/p/locations/global/publishers/anthropic/models/claude-sonnet-4-5@20250929:streamRawPredict",
        "/v1beta1/projects/p/locations/global/publishers/google/models/gemini-2.5-flash:streamGenerateContent?alt=sse",
    ]


def test_a_converse_request_is_signed_after_it_is_pruned(proxy, provider):
    message = {"role": "assistant", "content": [{"text": "Hi."}]}
    provider.script(raw_json({"output": {"message": message}, "stopReason": "end_turn"}))
    tools = [{"toolSpec": {"name": name, "inputSchema": {"json": sdks.SCHEMA}}} for name in sdks.TOOLS]
    with closing(sdks.bedrock_runtime(proxy.root)) as client:
        answer = client.converse(
            modelId=sdks.ARN, messages=[message | {"role": "user"}], toolConfig={"tools": tools}
        )
    assert answer["output"]["message"] == message
    assert provider.last.json["toolConfig"]["tools"] == tools[:2]


def test_a_count_on_vertex_is_pruned(proxy, provider):
    agent = sdks.ClaudeOnVertex(proxy, False)
    count = agent.client().messages.count_tokens(
        model=agent.model, messages=agent.history, tools=sdks.CLAUDE_TOOLS
    )
    assert (count.input_tokens, provider.last.tools) == (42, ["search", "send_email"])


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda last: last[:-1] + bytes([last[-1] ^ 1]), "checksum is wrong"),
        (lambda last: last[:-9], "ends inside it"),
        (lambda last: frame({"bytes": "?"}), "not base64"),
        (
            lambda last: frame({"message": "Slow down."}, "exception", "throttlingException"),
            "throttling.*Slow down",
        ),
    ],
)
def test_a_broken_stream_is_an_error_and_releases_nothing(proxy, provider, damage, said):
    provider.script(reply(call("search", q="x"), text="Looking."))
    provider.edit_frames = lambda frames: [*frames[:-1], damage(frames[-1])]
    agent = sdks.Boto3(proxy, True)
    with pytest.raises(EventStreamError, match=said):
        agent.ask()
    assert "text_delta" in str(agent.events)
    assert "search" not in str(agent.events)


def test_boto3_reads_a_refused_route_as_one_of_its_own_errors(proxy, provider):
    with closing(sdks.bedrock_runtime(proxy.root)) as client:
        with pytest.raises(ClientError, match=r"ResourceNotFoundException.*use Converse"):
            client.invoke_model(modelId="meta.llama3-8b-instruct-v1:0", body="{}")
        assert provider.requests == []
        client.invoke_model(modelId="amazon.titan-embed-text-v2:0", body="{}")["body"].read()
    assert provider.last.problem is None


def test_ollamas_own_client_is_sent_to_v1(proxy, provider):
    answer = proxy.http.post("/api/chat", json=HELLO)
    assert answer.status_code == 404
    assert "Ollama also serves /v1" in answer.json()["error"]


@pytest.mark.parametrize(
    ("path", "headers", "sent", "key"),
    [
        ("/openai/v1", {}, "/openai/v1", None),
        ("/openai/v1", {"user-agent": "Groq/Python 1.0"}, "/v1", "Bearer client-key"),
        ("/api/v1", {}, "/v1", "Bearer client-key"),
        ("/v1beta/openai", {}, "/v1beta/openai", f"Bearer {AZURE_KEY}"),
    ],
)
def test_chat_is_governed_under_other_prefixes(proxy, provider, path, headers, sent, key):
    tools = [{"type": "function", "function": {"name": name}} for name in sdks.TOOLS]
    proxy.client(base_url=proxy.root + path, default_headers=headers).chat.completions.create(
        **HELLO, tools=tools
    )
    assert provider.written == [f"{sent}/chat/completions"]
    assert (provider.last.tools, provider.last.headers.get("authorization")) == (sdks.TOOLS[:2], key)


def test_embeddings_on_azure_are_charged_by_deployment(proxy, provider):
    model = "text-embedding-3-small"
    provider.script(raw_json({"data": [], "usage": {"prompt_tokens": 7, "total_tokens": 7}}))
    path = f"/openai/deployments/{model}/embeddings?api-version=1"
    assert proxy.http.post(path, json={"model": "any", "input": "Hello."}).is_success
    assert provider.written == [path]
    assert eventually(lambda: proxy.metric("toolrein_tokens_total", model=model)) == 7


def test_bedrock_falls_back_and_signs_again(start_proxy, provider, stream):
    rules = """
    upstreams:
      first: {provider: bedrock, url: $PROVIDER, region: us-east-1, fallback: second}
      second: {provider: bedrock, url: $PROVIDER, region: us-east-1, headers: {x-title: second}}
    """
    provider.script(raw_json({"message": "Busy."}, status=503), reply(call("search", q="x")))
    assert sdks.Boto3(start_proxy(rules, env=AWS), stream).ask() == ["search"]
    assert [each.headers.get("x-title") for each in provider.requests] == [None, "second"]


STAND_INS = """
upstreams:
  azure: {provider: azure, url: $PROVIDER, api_key_env: AZURE_KEY, fallback: openai}
  openai: {url: $PROVIDER/v1}
  vertex: {provider: vertex, url: $PROVIDER, fallback: europe}
  europe: {provider: vertex, url: $PROVIDER, region: europe-west1}
prices: {cheap: {input: 0, output: 0}, dear: {input: 1000, output: 1000}}
"""


def test_fallbacks_get_what_they_can_serve_and_are_charged_for_what_they_run(start_proxy, provider, google):
    proxy, busy = start_proxy(STAND_INS, env=google | {"AZURE_KEY": AZURE_KEY}), raw_json({}, status=503)
    provider.script(busy, reply(text="OK."))
    assert proxy.http.post(
        "/openai/deployments/cheap/chat/completions?api-version=1", json=HELLO | {"model": "dear"}
    ).is_success
    assert eventually(lambda: proxy.metric("toolrein_model_spend_usd_total", model="dear"))

    provider.script(busy, reply(call("search", q="x")))
    assert sdks.ClaudeOnVertex(proxy, False).ask() == ["search"]
    assert "/locations/europe-west1/" in provider.written[-1]

    provider.script(busy, busy, busy)
    assert proxy.http.post("/anthropic/v1/messages", json=HELLO | {"max_tokens": 9}).status_code == 503
    assert provider.written[-1] == "/anthropic/v1/messages"


def test_an_azure_clients_token_goes_to_no_other_provider(start_proxy, provider):
    proxy = start_proxy("upstreams: {anthropic: {url: $PROVIDER}}")
    client = AnthropicFoundry(base_url=f"{proxy.root}/anthropic", azure_ad_token_provider=lambda: "entra")
    with client, pytest.raises(NotFoundError, match="provider: azure"):
        client.messages.create(**HELLO, max_tokens=9)
    assert not provider.requests
