"""`learn` on files: every kind of source, and what the draft says."""

import base64
import json
import shutil
from importlib.util import find_spec

import pytest
from click.testing import CliRunner

from support import anthropic_messages, chat, gemini, responses
from support.provider import Call, call, reply
from support.proxy import json_lines
from toolrein.cli import main
from toolrein.core.risk import Risk
from toolrein.rules.loader import load_rules, starter_rules

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}, "lines": {"type": "integer"}}}
READ, WIPE = (
    {"name": "read_file", "description": "读取文件"},
    {"name": "tidy", "description": "Deletes a file."},
)
FUNCTIONS = [each | {"parameters": SCHEMA} for each in (READ, WIPE)]
TOOLS = {
    "chat": [{"type": "function", "function": each} for each in FUNCTIONS],
    "responses": [{"type": "function", **each} for each in FUNCTIONS],
    "anthropic": [each | {"input_schema": SCHEMA} for each in (READ, WIPE)],
    "gemini": [{"functionDeclarations": FUNCTIONS}],
    "functions": FUNCTIONS,
    "mcp": [each | {"inputSchema": SCHEMA} for each in (READ, WIPE)],
}
HELLO = [{"role": "user", "content": "Hello."}]
TOKEN = "ghp" + "_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"


def run(*args):
    return CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)


@pytest.fixture
def learn(tmp_path):
    """The draft of a JSON source, as text and as rules that loaded with no warning."""

    def learn(source, encoding="utf-8"):
        (tmp_path / "source").write_text(json.dumps(source, ensure_ascii=False), encoding=encoding)
        result = run("learn", tmp_path / "source")
        assert result.exit_code == 0, result.output
        (tmp_path / "draft.yaml").write_bytes(result.stdout_bytes)
        ruleset = load_rules(tmp_path / "draft.yaml")
        assert not ruleset.warnings
        return result.stdout, ruleset.rules

    return learn


def entry(*calls, dialect="chat", stream=False, prefix="", second=0, tools=None):
    body = {"model": "m", "stream": stream, "tools": tools or TOOLS[dialect]}
    if dialect == "gemini":
        path = "/v1beta/models/m:" + ("streamGenerateContent?alt=sse" if stream else "generateContent")
        body = {"contents": [{"role": "user", "parts": [{"text": "Hello."}]}], "tools": body["tools"]}
        answer = gemini.render(reply(*calls), path)
    else:
        module, path, key = {
            "chat": (chat, "/v1/chat/completions", "messages"),
            "responses": (responses, "/v1/responses", "input"),
            "anthropic": (anthropic_messages, "/v1/messages", "messages"),
        }[dialect]
        body[key] = HELLO
        answer = module.render(reply(*calls), body)
    content = {"text": base64.b64encode(b"".join(answer.parts)).decode(), "encoding": "base64"}
    return {
        "startedDateTime": f"2026-01-31T09:{second // 60:02}:{second % 60:02}Z",
        "request": {
            "method": "POST",
            "url": f"https://llm.example{prefix}{path}",
            "headers": [{"name": "Authorization", "value": f"Bearer {TOKEN}"}],
            "postData": {"text": json.dumps(body)},
        },
        "response": {"status": 200, "content": content},
    }


def har(*entries):
    return {"log": {"entries": list(entries)}}


def reads(count):
    return [call("read_file", path=f"/srv/docs/{n % 2}/{n}.md", lines=str(n)) for n in range(count)]


@pytest.mark.parametrize("kind", TOOLS)
@pytest.mark.parametrize(
    "wrap",
    [list, lambda tools: {"model": "m", "tools": tools}, lambda tools: {"id": 1, "result": {"tools": tools}}],
    ids=["list", "request", "rpc"],
)
def test_definitions_in_any_form_give_the_same_risks(learn, kind, wrap):
    _, rules = learn(wrap(TOOLS[kind]))
    assert {name: each.risk for name, each in rules.tools.items()} == {
        "read_file": Risk.LOW,
        "tidy": Risk.HIGH,
    }
    assert rules.tools["tidy"].requires_approval
    assert rules.defaults.unlisted == "deny"


def test_tools_within_a_requests_input_are_read(learn):
    request = {"input": [*HELLO, {"type": "additional_tools", "tools": TOOLS["responses"]}]}
    assert set(learn(request)[1].tools) == {"read_file", "tidy"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_encodings_read_alike(learn, encoding):
    for source in (TOOLS["mcp"], har(entry(*reads(5)))):
        assert learn(source, encoding)[0] == learn(source)[0]


@pytest.mark.parametrize(
    ("name", "extra", "risk"),
    [
        ("get_post", {}, Risk.LOW),
        ("findAndDeleteUsers", {}, Risk.HIGH),
        ("find_and_reply", {}, Risk.HIGH),
        ("create_ticket", {}, Risk.MEDIUM),
        ("frobnicate", {}, Risk.MEDIUM),
        ("order", {"description": "删除指定的订单"}, Risk.HIGH),
        ("order", {"description": "查询订单的退款状态"}, Risk.LOW),
        ("orders", {"description": "Lists orders that a user may delete."}, Risk.LOW),
        ("frobnicate", {"annotations": {"readOnlyHint": True}}, Risk.LOW),
        ("get_it", {"annotations": {"destructiveHint": True}}, Risk.HIGH),
        ("delete_all", {"annotations": {"readOnlyHint": True}}, Risk.HIGH),
        ("get_it", {"risk_level": "critical"}, Risk.CRITICAL),
    ],
)
def test_the_gravest_sign_sets_the_risk(learn, name, extra, risk):
    assert learn([{"name": name, "inputSchema": {}, **extra}])[1].tools[name].risk == risk


@pytest.mark.parametrize("dialect", ["chat", "responses", "anthropic", "gemini"])
def test_a_har_file_gives_tasks_rates_and_guards(learn, dialect, stream):
    options = {"dialect": dialect, "stream": stream}
    entries = [entry(each, **options, prefix="/t/docs", second=n * 10) for n, each in enumerate(reads(20))]
    text, rules = learn(har(*entries, entry(**options, prefix="/t/idle/gateway")))
    args = rules.tools["read_file"].args
    assert {field: guards[0].under for field, guards in args.items()} == {"path": ("/srv/docs",)}
    assert "rate: 20/minute  # 7 in the busiest minute, 20 in all" in text
    assert rules.tools["tidy"].deny
    assert {name: task.tools for name, task in rules.tasks.items()} == {"docs": ("read_file",), "idle": ()}
    assert TOKEN not in text


@pytest.mark.parametrize(
    ("field", "values", "guard"),
    [
        ("url", ["https://a.example/x", "http://B.example:81/"], '{hosts: ["a.example", "b.example:81"]}'),
        ("url", [f"https://h{n}.example.com/" for n in range(12)], "{hosts: [public]}"),
        ("to", [["Ann <ann@example.com>"], ["bo@example.com"]], '{domains: ["example.com"]}'),
        ("query", ["SELECT 1", "select a from b"], "{sql: read_only}"),
        ("query", ["SELECT 1", "UPDATE a SET b = 1"], "{sql: {allow: [read_only, update]}}"),
        ("command", ["git status | wc", ["bash", "-lc", "ls"]], '{commands: ["git status", ls, wc]}'),
        ("unit", ["no", "摄氏"], '{one_of: ["no", "摄氏"]}'),
        ("amount", [-3, 12.5], "{min: -10, max: 50}"),
        ("order_id", [1, 2], None),
        ("head", [10, 20], None),
        ("output", ["/srv/out/a.csv", "/srv/out/b.csv"], '{under: ["/srv/out"]}'),
        ("command", ["ls", "ls > out"], None),
        ("path", ["/srv/a", "/srv/../../etc/x\\y"], None),
        ("url", ["https://a.example/", f"https://a.example/?token={TOKEN}"], None),
        ("password", ["hunter"], None),
        ("mode", ["fast", "[[email:0123456789abcdef]]"], None),
    ],
)
def test_values_suggest_a_guard_only_if_all_of_them_pass_it(learn, field, values, guard):
    calls = [call("act", **{field: values[n % len(values)]}) for n in range(12)]
    text, rules = learn(har(entry(*calls, tools=[chat.tool("act")])))
    assert f": {guard}  # from 12 calls" in text if guard else not rules.tools["act"].args
    assert TOKEN not in text


def test_few_values_and_undeclared_fields_get_no_guard(learn):
    extra = [call("read_file", colour=1)] * 9
    assert not learn(har(entry(*reads(4), *extra)))[1].tools["read_file"].args


def test_what_is_left_out_is_counted(learn):
    broken = entry(call("read_file"), stream=True)
    broken["response"]["content"] = {"text": 'data: {"choices": [{"delta"'}
    bad = [call("invented"), Call("read_file", "[1"), call("read_file", lines="many")]
    text, rules = learn(har(entry(*bad, tools=[*TOOLS["chat"], chat.tool(TOKEN)]), broken))
    assert "no rule can allow (3)" in text
    assert "cut short (1)" in text
    assert "stay denied (1)" in text
    assert set(rules.tools) == {"read_file", "tidy"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b'[{"name": "a",}]', "line 1 column"),
        (b"\x80\x81\x82\x83", "not UTF-8"),
        (b"[" * 5000, "nested"),
        (b'{"a": 1}', "defines no tools"),
        (b"[3]", "tool 1 is not"),
        (b'[{"description": "x"}]', "tool 1: "),
        (b'{"log": 1}', "log.entries"),
        (b'{"log": {"entries": [{}]}}', "entry 1 has no `request`"),
        (b'{"log": {"entries": [1]}}', "entry 1 has"),
        (b'{"log": {"entries": []}}', "no readable request"),
        (b"9:4:type;", "damaged" if find_spec("mitmproxy") else "needs Python 3.12"),
    ],
)
@pytest.mark.parametrize("command", ["learn", "lint"])
def test_a_bad_source_is_explained(tmp_path, command, content, cause):
    (tmp_path / "source").write_bytes(content)
    result = run(command, tmp_path / "source")
    assert result.exit_code == 1
    assert cause in result.stderr


def test_no_file_is_overwritten(tmp_path):
    source, output = tmp_path / "tools.json", tmp_path / "new" / "rules.yaml"
    source.write_text(json.dumps(TOOLS["chat"]))
    assert run("learn", source, "--output", output).exit_code == 0
    assert run("check", "--rules", output).exit_code == 0
    output.write_text("mine")
    assert "File exists" in run("learn", source, "--output", output).stderr
    assert output.read_text() == "mine"


def test_a_draft_that_would_break_its_folder_is_not_written(tmp_path):
    source, rules = tmp_path / "tools.json", tmp_path / "rules"
    source.write_text(json.dumps(TOOLS["chat"]))
    shutil.copytree(starter_rules(), rules)
    result = run("learn", source, "--output", rules / "x.yaml")
    assert result.exit_code == 1
    assert "already defined at main.yaml" in result.stderr
    assert not (rules / "x.yaml").exists()
    assert run("learn", source, "--output", result.stderr.rpartition("--output ")[2].strip()).exit_code == 0
    assert run("check", "--rules", rules).exit_code == 0


@pytest.mark.parametrize("beside", ["mode: shadow", "services: {web: {}}"])
def test_a_draft_may_lie_beside_files_that_it_does_not_break(tmp_path, beside):
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS["chat"]))
    (tmp_path / "other.yaml").write_text(beside)
    assert run("learn", tmp_path / "tools.json", "--output", tmp_path / "x.yaml").exit_code == 0


@pytest.mark.parametrize("result", ["Error: locked", "done"])
def test_a_repeated_failure_lowers_no_risk_and_is_said_to_wait(learn, result):
    repeat = entry(call("tidy", path="a"))
    made = {"id": "c1", "type": "function", "function": {"name": "tidy", "arguments": '{"path": "a"}'}}
    body = json.loads(repeat["request"]["postData"]["text"])
    body["messages"] += [
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "c1", "content": result},
    ]
    repeat["request"]["postData"]["text"] = json.dumps(body)
    text, rules = learn(har(repeat, *(entry(call("tidy", path=f"{n}"), second=n) for n in range(1, 5))))
    assert rules.tools["tidy"].risk == Risk.HIGH
    assert ("such a repeat waits" in text) == (result != "done")


@pytest.mark.parametrize("listed", [{}, {"allowed_tools": ["search", "spare"]}])
def test_a_providers_mcp_server_stays_if_one_of_its_tools_ran(learn, tmp_path, listed):
    tools = [{"type": "mcp", "server_label": "docs", "server_url": "https://docs.example", **listed}]
    seen = entry(dialect="responses", tools=tools)
    ran = {"type": "mcp_call", "id": "mcp_1", "server_label": "docs", "name": "search", "arguments": "{}"}
    seen["response"]["content"] = {"text": json.dumps({"id": "r", "status": "completed", "output": [ran]})}
    seen["request"]["url"] = "https://llm.example/t/help/v1/responses"
    assert ("allows every tool of the server" in learn(har(seen))[0]) == (not listed)
    (tmp_path / "request.json").write_text(seen["request"]["postData"]["text"])
    shown = run(
        "explain", tmp_path / "request.json", "--rules", tmp_path / "draft.yaml", "--task", "help", "--json"
    )
    status = {row["tool"]: row["status"] for row in json_lines(shown.stdout)[1:]}
    assert status == {"mcp.docs": "kept"} | (
        listed and {"mcp.docs.search": "kept", "mcp.docs.spare": "hidden"}
    )


def test_audit_filters_do_not_go_with_a_file():
    assert run("learn", __file__, "--agent", "a").exit_code == 2
