"""Agents with limits, models and upstreams of their own. One mock plays every account, each under a path."""

from urllib.parse import parse_qsl, urlsplit

import anthropic
import openai
import pytest
from google import genai
from google.genai import types

from support.chat import error
from support.provider import Usage, call, raw_json, reply
from support.proxy import HELLO, eventually, json_lines, sha256
from support.side_routes import requests_of

ENV = {f"{name.upper()}_KEY": f"{name}-account-key" for name in ("company", "team", "spare", "claude")}
PICKY = '["test-*", "anthropic.claude-haiku*", good-deployment]'
RULES = f"""
defaults: {{on_deny: message}}
passthrough: [/v1/batches, /v1/messages/batches]
upstreams:
  team: {{url: $PROVIDER/team/v1, api_key_env: TEAM_KEY, fallback: spare}}
  spare: {{url: $PROVIDER/spare/v1, api_key_env: SPARE_KEY}}
  team_local: {{url: $PROVIDER/local/v1, models: ["qwen*"]}}
  team_claude: {{url: $PROVIDER/claude, dialect: anthropic, api_key_env: CLAUDE_KEY}}
  openai: {{url: $PROVIDER/v1, api_key_env: COMPANY_KEY}}
  anthropic: {{url: $PROVIDER, api_key_env: COMPANY_KEY}}
  gemini: {{url: $PROVIDER}}
  azure: {{url: $PROVIDER/az, provider: azure, api_key_env: COMPANY_KEY, fallback: openai}}
  bedrock: {{url: $PROVIDER, provider: bedrock, api_key_env: COMPANY_KEY}}
  vertex: {{url: $PROVIDER, provider: vertex, api_key_env: COMPANY_KEY}}
limits:
  - {{per: user, tools: [search], calls: 3/day}}
  - {{per: agent, tools: [fetch], calls: 2/day}}
agents:
  free: {{key_sha256: {sha256("free")}}}
  picky: {{key_sha256: {sha256("picky")}, models: {PICKY}}}
  local: {{key_sha256: {sha256("local")}, upstream: [team, team_local], models: ["qwen3*"]}}
  own: {{key_sha256: {sha256("own")}, upstream: [team, team_local, team_claude]}}
  small:
    key_sha256: {sha256("small")}
    limits:
      - {{per: user, tools: [search], calls: 2/day}}
      - {{per: agent, tools: [fetch], calls: 2/day}}
      - {{per: all, usd: 1/month, warn_at: 0.4}}
prices:
  test-model: {{input: 0, output: 0}}
  dear: {{input: 1000, output: 1000}}
"""
GEMINI = {"contents": [{"role": "user", "parts": [{"text": "Hello."}]}]}
CLAUDE = {"max_tokens": 9, "messages": HELLO["messages"]}
CONVERSE = {"messages": [{"role": "user", "content": [{"text": "Hello."}]}]}
VERTEX = "/v1/projects/p/locations/l/publishers"
ARN = "arn%3Aaws%3Abedrock%3Aus-east-1%3A%3Afoundation-model%2F"


def send(proxy, agent, path, body=None, method="POST", **headers):
    headers = {f"x-toolrein-{name}": value for name, value in (headers | {"key": agent}).items()}
    return proxy.http.request(method, path, json=body, headers=headers)


def is_released(proxy, provider, agent, tool, user="someone"):
    provider.script(reply(call(tool)))
    tools = [{"type": "function", "function": {"name": tool, "parameters": {"type": "object"}}}]
    answer = proxy.client(api_key=agent).chat.completions.create(
        **HELLO, tools=tools, extra_headers={"x-toolrein-user": user}
    )
    return bool(answer.choices[0].message.tool_calls)


def claude(proxy, agent):
    return anthropic.Anthropic(base_url=proxy.root, api_key=agent, max_retries=0, http_client=proxy.http)


def test_a_user_is_counted_within_the_agent_and_on_top_of_the_global_limit(proxy, provider, unique):
    def search(agent, user=unique):
        return is_released(proxy, provider, agent, "search", user)

    assert [search("small") for _ in range(3)] == [True, True, False]
    assert search("small", user=unique + "2")
    assert [search("free") for _ in range(2)] == [True, False]


def test_an_equal_global_limit_has_its_own_counter_and_gauge(proxy, provider):
    assert is_released(proxy, provider, "small", "fetch")
    gauges = [line for line in proxy.metrics().splitlines() if "2 calls" in line and '"small"' in line]
    assert [line.rpartition(" ")[2] for line in gauges] == ["0.5", "0.5"]
    assert [is_released(proxy, provider, "small", "fetch") for _ in range(2)] == [True, False]


def test_a_spent_budget_stops_that_agent_alone_and_shows_in_the_console(proxy, provider):
    provider.always(reply(text="OK.", usage=Usage(300, 200)))
    dear = HELLO | {"model": "dear", "max_tokens": 10}
    turns = ("free", "small", "free", "small", "small", "free")
    statuses = [send(proxy, agent, "/v1/chat/completions", dear).status_code for agent in turns]
    assert statuses == [200, 200, 200, 200, 403, 200]
    assert "$1 per month for this agent alone is 50% used" in proxy.log
    token = proxy.cli("key", "admin").stdout.split()[0]
    overview = proxy.http.get(f"{proxy.admin}/api/overview", headers={"authorization": f"Bearer {token}"})
    assert "$1 per month for `small` alone" in overview.text


def model_routes(model):
    named = {"model": model}
    return [
        ("/v1/chat/completions", HELLO | named),
        ("/v1/responses", {"input": "Hello.", **named}),
        ("/v1/responses/input_tokens", {"input": "Hello.", **named}),
        ("/v1/responses/compact", {"input": "Hello.", **named}),
        ("/v1/embeddings", {"input": "Hello.", **named}),
        ("/v1/images/generations", {"prompt": "A cat.", **named}),
        ("/v1/messages", CLAUDE | named),
        ("/v1/messages/count_tokens", {"messages": HELLO["messages"], **named}),
        ("/v1/messages/batches", {"requests": [{"params": {"model": "test-1"}}, {"params": named}]}),
        (f"/v1beta/models/{model}:generateContent", GEMINI),
        (f"/v1beta/models/{model}:countTokens", GEMINI),
        (f"/v1beta/models/{model}:embedContent", {}),
        (f"/v1beta/models/{model}:predict", {}),
        ("/v1beta/cachedContents", GEMINI | {"model": f"models/{model}"}),
        ("/v1beta/openai/chat/completions", HELLO | {"model": f"models/{model}"}),
        (f"{VERTEX}/google/models/{model}:generateContent", GEMINI),
        (f"/openai/deployments/{model}/chat/completions", HELLO),
        (f"/openai/deployments/{model}/embeddings", {"input": "Hello.", "model": "test-1"}),
        (f"/model/{model}/converse", CONVERSE),
        (f"/model/{ARN}{model}/converse", CONVERSE),
        ("/v1/chat/completions", HELLO | {"models": ["test-2", model]}),
        ("/v1/messages", CLAUDE | {"model": "test-1", "fallbacks": [named]}),
        (
            "/v1/responses",
            {"model": "test-1", "input": "Hi.", "tools": [{"type": "image_generation", **named}]},
        ),
    ]


@pytest.mark.parametrize(("path", "body"), model_routes("dearest"))
def test_another_model_is_refused_with_a_record(proxy, provider, unique, path, body):
    answer = send(proxy, "picky", path, body, session=unique)
    assert (answer.status_code, provider.requests) == (403, [])
    assert "dearest" in answer.text and "test-*" in answer.text
    [record] = requests_of(proxy, unique)
    assert (record["agent"], record["status"], record["refusal"]["reason"]) == ("picky", 403, "model")


@pytest.mark.parametrize(("path", "body"), model_routes("Test-3"))
def test_a_listed_model_is_sent_on(proxy, provider, path, body):
    assert send(proxy, "picky", path, body).status_code != 403
    assert len(provider.requests) == 1


def test_a_model_in_a_form_is_judged(proxy, provider):
    with pytest.raises(openai.PermissionDeniedError, match="whisper-1"):
        proxy.client(api_key="picky").audio.transcriptions.create(model="whisper-1", file=b"sound")


def test_a_model_that_cannot_be_told_is_refused_unless_none_can_run(proxy, provider):
    for path in ("/v1/batches", "/v1/images/generations"):
        assert "cannot tell" in send(proxy, "picky", path, {"prompt": "A cat."}).text
        assert send(proxy, "free", path, {"prompt": "A cat."}).status_code == 200
    picky = proxy.client(api_key="picky")
    picky.files.create(file=b"text", purpose="assistants")
    picky.conversations.create(items=[{"role": "user", "content": "Hello."}])
    assert len(provider.requests) == 4
    eventually(lambda: "refused  request  picky/" in proxy.log)


def test_a_deployment_does_not_fall_back_to_a_model_that_is_not_listed(proxy, provider):
    provider.always(error(503, "Busy."))
    body, headers = HELLO | {"model": "dearest"}, {"api-key": "picky", "x-stainless-retry-count": "1"}
    proxy.http.post("/openai/deployments/good-deployment/chat/completions", json=body, headers=headers)
    assert [each.path.split("/")[1] for each in provider.requests] == ["az"]


NAMES = ["a", "b", "test-1", "c", "d", "e", "f", "test-2", "g", "h", "i", "j"]


def test_openais_list_keeps_all_but_the_other_models(proxy, provider):
    listed = {"object": "list", "data": [{"id": name, "created": 1} for name in NAMES], "more": [1.5]}
    provider.always(raw_json(listed))
    picky = proxy.client(api_key="picky")
    assert picky.models.with_raw_response.list().http_response.json() == listed | {
        "data": [listed["data"][2], listed["data"][7]]
    }
    assert [each.id for each in proxy.client(api_key="free").models.list()] == NAMES
    picky.models.retrieve("test-1")
    with pytest.raises(openai.PermissionDeniedError):
        picky.models.retrieve("a")


def test_the_list_comes_from_the_upstream_that_serves_all_of_the_agents_models(proxy, provider):
    provider.always(raw_json({"data": [{"id": "qwen2"}, {"id": "qwen3"}]}))
    assert [each.id for each in proxy.client(api_key="local").models.list()] == ["qwen3"]
    assert provider.last.path == "/local/v1/models"


@pytest.mark.parametrize(
    ("path", "key", "field", "prefix"),
    [
        ("/openai/models", "data", "id", ""),
        ("/api/v1/models", "data", "id", ""),
        ("/v1beta/openai/models", "data", "id", "models/"),
        ("/v1beta1/publishers/google/models", "publisherModels", "name", "publishers/google/models/"),
    ],
)
def test_a_clouds_list_is_cut_too(proxy, provider, path, key, field, prefix):
    provider.always(raw_json({key: [{field: prefix + name} for name in NAMES]}))
    listed = send(proxy, "picky", path, method="GET").json()[key]
    assert listed == [{field: prefix + name} for name in ("test-1", "test-2")]


@pytest.mark.parametrize("size", [1, 2, 5, 20])
def test_anthropics_list_pages_in_both_directions(proxy, provider, size):
    def page(request):
        query = dict(parse_qsl(urlsplit(request.path).query))
        if "before_id" in query:
            rest = NAMES[: NAMES.index(query["before_id"])]
            ids = rest[-size:]
        else:
            rest = NAMES[NAMES.index(query["after_id"]) + 1 :] if "after_id" in query else NAMES
            ids = rest[:size]
        data = [{"id": name, "type": "model"} for name in ids]
        return raw_json({"data": data, "has_more": len(rest) > size, "first_id": ids[0], "last_id": ids[-1]})

    provider.always(page)
    models = claude(proxy, "picky").models
    assert [each.id for each in models.list()] == ["test-1", "test-2"]
    assert sorted(each.id for each in models.list(before_id="j")) == ["test-1", "test-2"]


@pytest.mark.parametrize("size", [1, 2, 5, 20])
def test_geminis_list_pages(proxy, provider, size):
    def page(request):
        start = int(dict(parse_qsl(urlsplit(request.path).query)).get("pageToken", 0))
        token = {"nextPageToken": str(start + size)} if start + size < len(NAMES) else {}
        return raw_json({"models": [{"name": f"models/{name}"} for name in NAMES[start:][:size]], **token})

    provider.always(page)
    options = types.HttpOptions(base_url=proxy.root, httpx_client=proxy.connect())
    google = genai.Client(api_key="picky", vertexai=False, http_options=options)
    assert [each.name for each in google.models.list()] == ["models/test-1", "models/test-2"]


def accounts(provider):
    return [
        (each.path.split("/")[1], each.headers.get("authorization") or each.headers.get("x-api-key"))
        for each in provider.requests
    ]


def test_every_route_of_an_agent_goes_to_its_upstream_with_that_key(proxy, provider):
    own = proxy.client(api_key="own")
    own.chat.completions.create(**HELLO)
    own.models.list()
    own.files.list()
    send(proxy, "own", "/v1/embeddings", {"model": "e", "input": "Hello."})
    send(proxy, "own", "/v1/responses/resp_1", method="GET")
    own.responses.input_tokens.count(model="test-model", input="Hello.")
    assert accounts(provider) == [("team", "Bearer team-account-key")] * 6


def test_an_agents_upstreams_are_chosen_by_dialect_and_model(proxy, provider):
    claude(proxy, "own").messages.create(model="test-model", **CLAUDE)
    proxy.client(api_key="own").chat.completions.create(**HELLO | {"model": "qwen3"})
    assert accounts(provider) == [("claude", "claude-account-key"), ("local", None)]
    answer = send(proxy, "own", "/v1beta/models/test-model:generateContent", GEMINI)
    assert (answer.status_code, len(provider.requests)) == (403, 2)
    assert "no upstream that speaks gemini" in answer.text


def test_other_agents_never_reach_it(proxy, provider):
    proxy.client(api_key="free").chat.completions.create(**HELLO | {"model": "qwen3"})
    assert accounts(provider) == [("v1", "Bearer company-account-key")]


def test_its_fallback_answers(proxy, provider, unique):
    provider.script(error(503, "Busy."))
    proxy.client(api_key="own").chat.completions.create(**HELLO | {"model": unique})
    assert accounts(provider) == [("team", "Bearer team-account-key"), ("spare", "Bearer spare-account-key")]


def test_a_teams_file_is_loaded_edited_and_tried_in_shadow_mode(start_proxy, provider):
    company = f"agents: {{free: {{key_sha256: {sha256('free')}}}}}"
    proxy = start_proxy(company, env=ENV)
    team = f"""
    upstreams: {{team: {{url: $PROVIDER/team/v1, api_key_env: TEAM_KEY}}}}
    tasks: {{help: {{tools: [search, wipe]}}}}
    agents:
      support:
        key_sha256: {sha256("support")}
        upstream: team
        models: test-model
        tasks: help
        restrict: {{wipe: {{deny: true}}}}
        limits: {{per: agent, calls: 1}}
    """
    assert proxy.edit_rules(team, "support.yaml")
    assert [is_released(proxy, provider, "support", "search") for _ in range(2)] == [True, False]
    assert accounts(provider)[0] == ("team", "Bearer team-account-key")
    assert proxy.edit_rules(team.replace("calls: 1", "calls: 2"), "support.yaml")
    assert [is_released(proxy, provider, "support", "search") for _ in range(2)] == [True, False]

    assert proxy.edit_rules(f"mode: shadow\n{company}")
    provider.reset()
    paths = ("chat/completions", "responses/input_tokens", "embeddings", "images/generations")
    bodies = (HELLO, {"input": "Hello."}, {"input": "Hello."}, {})
    for path, body in zip(paths, bodies, strict=True):
        assert send(proxy, "support", f"/v1/{path}", body | {"model": "other"}).status_code == 200
    provider.always(raw_json({"data": [{"id": "other"}]}))
    assert [each.id for each in proxy.client(api_key="support").models.list()] == ["other"]
    events = json_lines(proxy.cli("audit", "export", "--events").stdout)
    refusals = [each["refusal"] for each in events if each["kind"] == "request" and each["model"] == "other"]
    assert [(each["reason"], each["shadow"]) for each in refusals] == [("model", True)] * 4
