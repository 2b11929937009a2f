"""`init --from`, and `learn` and `lint` on a configured server."""

import asyncio
import json

import pytest
from click.testing import CliRunner

from mcp import Client, StdioServerParameters
from support import mcp_server
from support.proxy import json_lines
from toolrein.cli import main
from toolrein.core.risk import Risk
from toolrein.rules.loader import load_rules
from toolrein.workbench.client_servers import KEEP

SECRET = "hunter2-is-my-password"
RANDOM = "Zq7Lm2Xc9Vb4Nk8Rt5Yw1Hs6"
FILES = {
    "command": "npx",
    "args": ["-y", "@modelcontextprotocol/server-filesystem", "C:\\Users\\mei\\我的 文档"],
}
URL = "http://127.0.0.1:9/mcp"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(*args):
    return CliRunner().invoke(main, args, catch_exceptions=False)


@pytest.fixture
def init(folder):
    def take_over(settings, *options, name="client.json", encoding="utf-8"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(settings if isinstance(settings, str) else json.dumps(settings), encoding)
        return run("init", "--from", name, *options)

    return take_over


def servers_in(path):
    return {name: each.model_dump(exclude_defaults=True) for name, each in load_rules(path).rules.mcp.items()}


def test_the_printed_entry_starts_a_governed_server(init, folder):
    program, *arguments = json.loads(mcp_server.command())
    entry = json.loads(init({"mcpServers": {"demo": {"command": program, "args": arguments}}}).stdout)[
        "mcpServers"
    ]

    async def use():
        env = {"XDG_STATE_HOME": str(folder), "TOOLREIN_STORE": str(folder / "store.db")}
        async with Client(StdioServerParameters(**entry["demo"], env=env, cwd="/")) as client:
            names = {each.name for each in (await client.list_tools()).tools}
            return names, (await client.call_tool("echo", {"text": "hi"})).content[0].text

    names, echoed = asyncio.run(use())
    assert ("echo" in names, "write_file" in names, echoed) == (True, False, "hi")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('{"mcpServers": {"files": FILES}}', "mcpServers"),
        (
            '{"projects": {HERE: {"mcpServers": {"files": FILES}}, "/other": {"mcpServers": {"x": FILES}}}}',
            "mcpServers",
        ),
        ('// mine\r\n{"servers": {"files": FILES, /* "old": {} */}, "inputs": ["//", ],}', "servers"),
        ('{"editor.tabSize": 2, "mcp": {"servers": {"files": FILES}}}', "servers"),
    ],
)
def test_it_reads_each_clients_file(init, folder, text, key, encoding):
    text = text.replace("FILES", json.dumps(FILES, ensure_ascii=False)).replace(
        "HERE", json.dumps(str(folder))
    )
    result = init(text, encoding=encoding)
    assert servers_in(folder / "rules") == {"files": {"command": ("npx", *FILES["args"])}}
    assert json.loads(result.stdout)[key]["files"]["args"][-5:] == [
        "mcp",
        "run",
        "files",
        "--rules",
        str(folder / "rules"),
    ]


def test_secrets_stay_in_the_clients_file(init, folder):
    env = {"API_KEY": SECRET, "LICENCE": RANDOM, "TOKEN": "${input:token}", "LEVEL": "debug"}
    tracker = {"type": "http", "httpUrl": URL, "headers": {"Authorization": f"Bearer {SECRET}"}, "timeout": 5}
    result = init({"mcpServers": {"local": {"command": "a", "env": env}, "My Tracker": tracker}})

    assert servers_in(folder / "rules") == {
        "local": {"command": ("a",), "env": tuple(env)},
        "My_Tracker": {"url": URL, "api_key_env": "MCP_MY_TRACKER_TOKEN"},
    }
    local, tracker = json.loads(result.stdout)["mcpServers"].values()
    assert local["env"] == env | {"API_KEY": KEEP, "LICENCE": KEEP}
    assert tracker.keys() == {"command", "args", "type", "timeout", "env"}
    assert (tracker["type"], tracker["env"]) == ("stdio", {"MCP_MY_TRACKER_TOKEN": KEEP})
    assert SECRET not in result.output


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ({"command": "a", "args": ["--api-key", SECRET]}, "argument 2 seems to hold a secret"),
        ({"command": "a", "args": ["--password", f"-{SECRET}"]}, "secret"),
        ({"command": "a", "args": [f"--access-token={SECRET}"]}, "secret"),
        ({"command": f"a --token {SECRET}"}, "secret"),
        ({"command": "sh", "args": ["-c", f"a --pass {SECRET}"]}, "secret"),
        ({"command": "docker", "args": ["run", "-e", f"DB_PASSWORD={SECRET}"]}, "secret"),
        ({"command": "a", "args": [f"postgresql://app:{SECRET}@db/shop"]}, "secret"),
        ({"command": "a", "args": ["--header", f"Authorization: Bearer {SECRET}"]}, "secret"),
        ({"command": "a", "args": ["--config", json.dumps({"apiKey": SECRET})]}, "secret"),
        ({"command": "a", "args": [RANDOM]}, "secret"),
        ({"url": f"{URL}?apiKey={SECRET}"}, "secret"),
        ({"url": f"{URL}/{RANDOM}"}, "secret"),
        ({"url": URL, "headers": {"X-Key": SECRET}}, "headers other than"),
        ({"url": URL, "type": "sse"}, "Streamable HTTP"),
        ({"url": URL, "oauth": {"clientSecret": SECRET}}, "OAuth"),
        ({"command": "a", "args": ["${input:folder}"]}, "variable"),
        ({"command": "toolrein", "args": ["mcp", "run", "x"]}, "already goes through"),
        ({"command": "a", "args": "b"}, "must be a list"),
        ({"command": "", "args": []}, "command"),
        ({"url": "ftp://x"}, "url"),
        ({}, "neither"),
        ([], "not a JSON object"),
    ],
)
def test_a_server_that_cannot_be_taken_over_is_left_out_with_the_reason(init, folder, entry, why):
    result = init({"mcpServers": {"files": FILES, "odd": entry}})
    [note] = (line for line in result.stderr.splitlines() if line.startswith("Left out `odd`"))
    assert why in note
    assert list(servers_in(folder / "rules")) == list(json.loads(result.stdout)["mcpServers"]) == ["files"]
    assert SECRET not in result.output


def test_ordinary_arguments_are_not_taken_for_secrets(init, folder):
    words = [
        "run",
        "-e",
        "GITHUB_TOKEN",
        "--no-auth",
        "--port",
        80,
        "--key-file",
        "/etc/k",
        f"x@sha256:{'a1' * 32}",
    ]
    init(
        {"servers": {"a": {"command": "docker", "args": [*words, "${workspaceFolder}/src"]}}},
        name=".vscode/mcp.json",
    )
    assert servers_in(folder / "rules")["a"]["command"] == ("docker", *map(str, words), f"{folder}/src")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "not JSON"), ('{\n"a" 1}', "line 2"), ("[]", "no servers"), ('{"servers": {"a": {}}}', "neither")],
)
def test_a_file_with_nothing_to_take_writes_nothing(init, folder, text, cause):
    result = init(text)
    assert (result.exit_code, (folder / "rules").exists()) == (1, False)
    assert cause in result.stderr


def test_it_adds_to_existing_rules_only_what_loads_with_them(init, folder):
    (folder / "rules").mkdir()
    (folder / "rules" / "mine.yaml").write_text("mcp: {files: {command: [mine]}}")
    assert "already defined" in init({"mcpServers": {"files": FILES}}).stderr
    assert init({"mcpServers": {"more": FILES}}).exit_code == 0
    assert sorted(path.name for path in (folder / "rules").iterdir()) == ["mcp.yaml", "mine.yaml"]
    assert "mcp.yaml already exists" in init({"mcpServers": {"third": FILES}}).stderr


def test_it_writes_one_file_with_a_preset(init, folder):
    assert init({"mcpServers": {"files": FILES}}, "--rules", "one.yaml", "--preset", "coding").exit_code == 0
    assert list(servers_in(folder / "one.yaml")) == ["files"]
    assert run("test", "--rules", "one.yaml").exit_code == 0


@pytest.fixture
def rules(folder):
    (folder / "rules").mkdir()
    servers = f"mcp: {{demo: {{command: {mcp_server.command(folder / 'log')}}}, gone: {{command: [./none]}}}}"
    (folder / "rules" / "main.yaml").write_text(servers + "\ntools: {mcp__demo__fail: {deny: true}}")
    return folder / "rules"


def test_learn_drafts_entries_that_load_beside_the_rules(rules, folder):
    result = run("learn", "--mcp", "demo", "--output", "rules/demo.yaml")
    risks = {name: entry.risk for name, entry in load_rules(rules).rules.tools.items()}
    assert [risks[f"mcp.demo.{name}"] for name in ("echo", "write_file", "*")] == [
        Risk.LOW,
        Risk.HIGH,
        Risk.HIGH,
    ]
    assert "Hidden while `max_risk` is medium: mcp.demo.write_file." in result.stderr
    assert "already name (1)" in result.stderr
    assert mcp_server.calls_in(folder / "log") == []


def test_lint_reviews_every_tool_whatever_the_rules_hide(rules):
    result = run("lint", "--mcp", "demo", "--json")
    found = {(each["server"], each["tool"], each["check"]) for each in json_lines(result.stdout)}
    assert result.exit_code == 1
    assert ("demo", "mcp.demo.fail", "vague_description") in found


@pytest.mark.parametrize("command", ["learn", "lint"])
@pytest.mark.parametrize(("server", "cause"), [("dmeo", "They have: demo, gone"), ("gone", "`gone`")])
def test_a_server_that_cannot_be_read_is_named(rules, command, server, cause):
    result = run(command, "--mcp", server)
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr
