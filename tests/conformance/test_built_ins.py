"""The providers' own tools, and the routes that are not judged, through a real proxy."""

import json
from uuid import uuid4

import pytest

from support.provider import raw, raw_json, sse
from support.proxy import Proxy
from toolrein.dialects.responses.events import as_stream

RULES = """
upstreams:
  anthropic: {url: "$PROVIDER"}
  gemini: {url: "$PROVIDER"}
  local: {url: "$PROVIDER/local/v1", models: "local-*"}
defaults: {unlisted: low, on_deny: message}
tools:
  shell: {args: {"commands[]": {commands: [ls]}}}
  local_shell: {args: {"commands[]": {commands: [ls]}}}
  bash: {args: {cmd: {commands: [ls]}}}
  apply_patch: {args: {path: {under: [/workspace]}}}
  computer: {args: {"actions[].type": {one_of: [screenshot]}}}
  web_search: {deny: true}
  google_search: {deny: true}
  mcp.crm: {deny: true}
  mcp.wiki.delete_page: {deny: true}
  "mcp.docs.*": {deny: true}
  "mcp.files.write_*": {requires_approval: true}
  mcp.shadow.drop: {deny: true, mode: shadow}
""".replace("defaults:", '  other: {url: "$PROVIDER/other", dialect: gemini, models: "other-*"}\ndefaults:')
URL = "https://mcp.example.com"
LOOK, TYPE = {"type": "screenshot"}, {"type": "type", "text": "x"}
MESSAGES = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Go"}]}
ANTHROPIC = {"anthropic-version": "2023-06-01"}


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, shared_provider):
    with Proxy(tmp_path_factory.mktemp("built-ins"), shared_provider, RULES) as proxy:
        yield proxy


def computer(**fields):
    return {"type": "computer_call", "pending_safety_checks": [], **fields}


def shell(*commands):
    return {"type": "shell_call", "action": {"commands": list(commands), "timeout_ms": None, "new": 1}}


def patch(path):
    return {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": path}}


def output_for(proxy, provider, kind, item, streamed=False):
    item = {"id": "it_1", "call_id": f"call_{uuid4().hex}", "status": "completed", **item}
    response = {"id": f"resp_{uuid4().hex}", "object": "response", "status": "completed", "output": [item]}
    provider.script(sse(as_stream(response)) if streamed else raw_json(response))
    asked = {"model": "m", "input": uuid4().hex, "tools": [{"type": kind}]}
    if not streamed:
        return item, proxy.client().responses.create(**asked).to_dict()["output"]
    *_, last = proxy.client().responses.create(**asked, stream=True)
    return item, last.response.to_dict()["output"]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("shell", shell("ls"), shell("ls", "rm x")),
        ("apply_patch", patch("/workspace/a"), patch("/etc/a")),
        ("computer", computer(actions=[LOOK]), computer(actions=[LOOK, TYPE])),
        ("computer", computer(action=LOOK, actions=[LOOK]), computer(action=TYPE, actions=[LOOK])),
        ("computer_use_preview", computer(action=LOOK), computer(action=TYPE)),
    ],
)
def test_a_guard_lets_a_good_call_by_unchanged_and_stops_a_bad_one(
    proxy, provider, kind, good, bad, streamed
):
    item, output = output_for(proxy, provider, kind, good, streamed)
    assert output == [item]
    _, output = output_for(proxy, provider, kind, bad, streamed)
    assert [each["type"] for each in output] == ["message"]


def test_a_guard_on_a_field_that_a_built_in_lacks_refuses_the_call(proxy, provider):
    item = {"type": "local_shell_call", "action": {"type": "exec", "command": ["rm", "x"], "env": {}}}
    assert "its rule is wrong" in json.dumps(output_for(proxy, provider, "local_shell", item)[1])

    use = {"type": "tool_use", "id": "toolu_1", "name": "bash", "input": {"command": "rm x"}}
    provider.script(raw_json({"type": "message", "content": [use], "stop_reason": "tool_use"}))
    body = MESSAGES | {"tools": [{"type": "bash_20250124", "name": "bash"}]}
    assert "its rule is wrong" in proxy.http.post("/v1/messages", json=body, headers=ANTHROPIC).text


def server(label, **more):
    return {"type": "mcp", "server_label": label, "server_url": URL, **more}


@pytest.mark.parametrize(
    ("tool", "left"),
    [
        ({"type": "web_search_preview_2025_03_11"}, None),
        (server("wiki", allowed_tools=["delete_page", "read"]), server("wiki", allowed_tools=["read"])),
        (
            server("wiki", allowed_tools={"tool_names": ["delete_page", "read"], "read_only": True}),
            server("wiki", allowed_tools={"tool_names": ["read"], "read_only": True}),
        ),
        (server("wiki", allowed_tools=["delete_page"]), None),
        (server("wiki", allowed_tools={"read_only": True}), None),
        (server("crm", allowed_tools=["read"]), None),
        (server("docs"), None),
        (server("files"), None),
        (server("trial"), server("trial")),
        (server("wik"), server("wik")),
    ],
)
def test_responses_tools_are_pruned(proxy, provider, tool, left):
    proxy.client().responses.create(model="m", input="Go", tools=[tool])
    assert provider.last.json.get("tools") == (left and [left])


@pytest.mark.parametrize(
    ("tool", "choice"),
    [
        ({"type": "web_search"}, {"type": "web_search_preview"}),
        (server("docs"), {"type": "mcp", "server_label": "docs", "name": "read"}),
        (
            server("wiki", allowed_tools=["delete_page", "read"]),
            {"type": "mcp", "server_label": "wiki", "name": "delete_page"},
        ),
    ],
)
def test_a_hidden_built_in_cannot_be_forced(proxy, provider, tool, choice):
    body = {"model": "m", "input": "Go", "tools": [tool], "tool_choice": choice}
    assert "which the rules hide" in proxy.http.post("/v1/responses", json=body).text
    assert not provider.requests


@pytest.mark.parametrize(
    ("name", "settings", "left"),
    [
        ("wiki", {}, {"configs": {"delete_page": {"enabled": False}}}),
        ("docs", {}, None),
        ("docs", {"configs": {"read": {}}}, None),
        (
            "files",
            {"configs": {"read": {}}},
            {"configs": {"read": {"enabled": True}}, "default_config": {"enabled": False}},
        ),
        ("trial", {}, {}),
    ],
)
def test_anthropic_toolsets_are_switched_off_as_far_as_needed(proxy, provider, name, settings, left):
    toolset = {"type": "mcp_toolset", "mcp_server_name": name}
    body = MESSAGES | {
        "tools": [toolset | settings],
        "mcp_servers": [{"type": "url", "name": name, "url": URL}],
    }
    proxy.http.post("/v1/messages", json=body, headers=ANTHROPIC).raise_for_status()
    assert provider.last.json.get("tools") == (None if left is None else [toolset | left])
    assert ("mcp_servers" in provider.last.json) == (left is not None)


def test_anthropic_servers_without_a_toolset_are_pruned(proxy, provider):
    def wiki(*names):
        return {
            "type": "url",
            "name": "wiki",
            "url": URL,
            "tool_configuration": {"allowed_tools": list(names)},
        }

    servers = [wiki("delete_page", "read"), {"type": "url", "name": "docs", "url": URL}]
    proxy.http.post("/v1/messages", json=MESSAGES | {"mcp_servers": servers}, headers=ANTHROPIC)
    assert provider.last.json["mcp_servers"] == [wiki("read")]


def test_gemini_tools_are_pruned(proxy, provider):
    servers = [{"name": name} for name in ("crm", "wiki", "docs", "news")]
    tools = [{"googleSearchRetrieval": {}}, {"mcpServers": servers}]
    body = {"contents": [{"role": "user", "parts": [{"text": "Go"}]}], "tools": tools}
    proxy.http.post("/v1beta/models/m:generateContent", json=body)
    assert provider.last.json["tools"] == [{"mcpServers": [{"name": "news"}]}]


FILE = {"file": ("model", b'name="model"\r\n\r\nlocal-decoy')}


@pytest.mark.parametrize(
    ("method", "path", "sent", "prefix"),
    [
        ("POST", "/v1/audio/transcriptions", {"data": {"model": "local-w"}, "files": FILE}, "/local"),
        ("POST", "/v1/images/edits", {"files": FILE | {"model": (None, "local-i")}}, "/local"),
        ("POST", "/v1/audio/transcriptions", {"data": {"model": "whisper"}, "files": FILE}, ""),
        ("POST", "/v1/files", {"content": b"x", "headers": {"content-type": "multipart/form-data"}}, ""),
        ("GET", "/v1/models/local-org/m:8b", {}, "/local"),
        ("POST", "/v1beta/models/other-e:embedContent", {"json": {"model": "models/other-e"}}, "/other"),
    ],
)
def test_an_unjudged_request_goes_to_the_upstream_of_its_model(proxy, provider, method, path, sent, prefix):
    provider.script(raw(b"{}"))
    proxy.http.request(method, path, **sent)
    assert provider.last.path == prefix + path
