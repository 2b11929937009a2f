"""Varied traffic goes through the real proxy in shadow mode, and again under the draft learned from it."""

import json
import re
from random import Random
from typing import NamedTuple
from urllib.parse import quote

import pytest

from support import chat
from support.provider import Call, reply
from support.proxy import json_lines, sha256
from toolrein.core.risk import Risk
from toolrein.workbench.learn.risks import guess_risk

TOKEN = "ghp" + "_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
AGENTS = {"support": "key-one", "night shift": "key-two", "db": "key-three"}
WATCHING = [
    "mode: shadow",
    f"""
mode: shadow
defaults: {{unlisted: deny}}
loops: {{repeats: 2}}
redact: {{patterns: {{staff: 'EMP-\\d+'}}}}
tools: {{"*delete*": {{risk: critical, min_approvers: 1}}, "*e*": {{risk: low, rate: 2/hour, redact: [mode]}}}}
tasks: {{zoo: {{tools: [shell]}}, db: {{}}, closed: {{}}}}
agents:
  support: {{key_sha256: "{sha256("key-one")}", tasks: [zoo, db]}}
  night shift: {{key_sha256: "{sha256("key-two")}"}}
  db: {{key_sha256: "{sha256("key-three")}", tasks: [db]}}
""",
]
NAMES = [
    *(
        "read_file",
        "Read_File",
        "delete_all",
        "send_mail",
        "shell",
        "查询",
        "*",
        "get_?",
        "[a-z]*",
        "tag:web",
    ),
    *(
        " padded ",
        "a: {risk: low}\nb",
        '"\\',
        "#x",
        "null",
        "12",
        "<<",
        "ß",
        "!",
        "!x",
        "]x",
        "^x",
        "x-a",
        "schema",
    ),
    *("crm.lookup", "crm.delete", "mcp__files__read", "mcp.files.read"),
]
TASKS = [None, None, None, "db", "DB", "closed", "billing", "账单", "a: b #", "*", "no", "<<", "x-a", "12"]
# For each field, the usual values and then the odd ones.
FIELDS = {
    "path": (
        ["/srv/a/x", "/srv/a/b/y"],
        ["/", "/srv/../etc/a", "/a*/b", "rel", 3, "/home/ann@example.com/x"],
    ),
    "url": (["https://a.example/x", "http://b.example:81"], ["ftp://x", f"https://c.example/?t={TOKEN}"]),
    "to": ([["a@x.example"], ["B <b@y.example>"]], ["d@z.example", [""], []]),
    "sql": (["SELECT 1", "select a from b"], ["DELETE FROM a", "select 1; drop table a", "select 'EMP-1'"]),
    "command": (["ls -l", "git status | wc", ["cat", "x"]], ["$X", "ls > f", ["sh", "-c", "id"], []]),
    "amount": ([0, 3, 99.5], [-7, 10**30, 1e-9, True, "4", 4111111111111111]),
    "mode": (["fast", "快"], ["", "Fast", "true", 1, {"x": 1}, "\ud83d"]),
    "items": ([[{"price": 2}], [{"price": 40}, {}]], [[1], {"price": 1}, [{"Price": 10**6}], "EMP-7"]),
    "password": (["hunter2"], [7]),
}


class Conversation(NamedTuple):
    path: str
    headers: dict
    tools: list
    stream: bool
    turns: list  # of calls, and the result that they all get


def definition(random, name):
    """In the form of Responses. A schema declares only some of the fields that the model sends."""
    kind = random.random()
    if kind < 0.1:
        return {"type": "custom", "name": name}
    fields = {field: {} for field in random.sample(sorted(FIELDS), 4)}
    schema = {"parameters": {"type": "object", "properties": fields}} if kind < 0.9 else {}
    return {"type": "function", "name": name, **schema}


def call_to(random, tool, oddness):
    if tool["type"] == "custom":
        return Call(tool["name"], random.choice(FIELDS["sql"][random.random() < oddness]))
    arguments = {
        name.upper() if random.random() < oddness else name: random.choice(
            [*odd, None] if random.random() < oddness else usual
        )
        for name, (usual, odd) in FIELDS.items()
        if random.random() < 0.8
    }
    return Call(tool["name"], json.dumps({"_raw": 1} if random.random() < oddness else arguments))


def conversations(random, tools):
    oddness = {tool["name"]: random.choice([0, 0, 0.05, 0.3]) for tool in tools}
    for _ in range(14):
        used = random.sample(tools[2:], 3)
        turns = []
        for _ in range(random.randint(0, 3)):
            chosen = random.choices(used, k=random.choice([1, 2, 12]))
            calls = [call_to(random, tool, oddness[tool["name"]]) for tool in chosen]
            result = random.choice(["done", "done", "Error: down"])
            if any(guess_risk(each.name).risk >= Risk.HIGH for each in calls):
                result = "done"  # the repeat of a risky call that failed waits for a person under any rules
            turns += [(calls, result)] * random.choice([1, 1, 3])
        task, headers = random.choice(TASKS), {"x-toolrein-key": random.choice(list(AGENTS.values()))}
        path = random.choice(["/v1/chat/completions", "/v1/responses"])
        if task and random.random() < 0.5:
            path = f"/t/{quote(task)}{path}"
        elif task:
            headers["x-toolrein-task"] = quote(task)
        yield Conversation(path, headers, [*tools[:2], *used], random.random() < 0.3, turns)


def in_chat(tool):
    return {"type": tool["type"], tool["type"]: {key: tool[key] for key in tool.keys() - {"type"}}}


def in_responses(tool):
    namespace, _, name = tool["name"].rpartition(".")
    return {"type": "namespace", "name": namespace, "tools": [tool | {"name": name}]} if namespace else tool


def play(proxy, provider, conversation, session):
    is_chat = conversation.path.endswith(chat.PATH)
    history = [{"role": "user", "content": "Hello."}]
    body = {"model": "test-model", "stream": conversation.stream, "messages" if is_chat else "input": history}
    body["tools"] = list(map(in_chat if is_chat else in_responses, conversation.tools))
    free_text = {tool["name"] for tool in conversation.tools if tool["type"] == "custom"}
    headers = conversation.headers | {"x-toolrein-session": session}
    for turn, (calls, result) in enumerate([*conversation.turns, ([], None)]):
        calls = [
            Call(each.name, each.arguments, f"call_{session}_{turn}_{n}") for n, each in enumerate(calls)
        ]
        provider.script(reply(*calls, text="Working."))
        response = proxy.http.post(conversation.path, json=body, headers=headers)
        assert response.status_code == 200, response.text
        assert all(each.id in response.text for each in calls), response.text[-2000:]
        for each in calls:
            history += answered(each, result, each.name in free_text, is_chat)


def answered(call, result, free_text, is_chat):
    made = {"name": call.name, "input" if free_text else "arguments": call.arguments}
    if is_chat:
        kind = "custom" if free_text else "function"
        yield {"role": "assistant", "tool_calls": [{"id": call.id, "type": kind, kind: made}]}
        yield {"role": "tool", "tool_call_id": call.id, "content": result}
    else:
        kind = "custom_tool_call" if free_text else "function_call"
        yield {"type": kind, "call_id": call.id, **made}
        yield {"type": f"{kind}_output", "call_id": call.id, "output": result}


def with_keys(draft):
    """As the draft's last comment invites."""
    rules, _, agents = draft.partition("# agents:")
    keyed = re.sub(
        r'^#   "?([\w ]+)"?: \{key_sha256: ""',
        lambda found: f'  {found[1]}: {{key_sha256: "{sha256(AGENTS[found[1]])}"',
        agents,
        flags=re.MULTILINE,
    )
    return f"{rules}agents:{keyed}" if agents else rules


@pytest.mark.parametrize("seed", range(4))
def test_the_enforced_draft_refuses_none_of_its_traffic(start_proxy, provider, tmp_path, seed):
    random = Random(seed)
    tools = [definition(random, name) for name in random.sample(NAMES, 12)]
    traffic = list(conversations(random, tools))
    proxy = start_proxy(WATCHING[seed % 2])
    for number, conversation in enumerate(traffic):
        play(proxy, provider, conversation, f"watched{number}")
    watched = len(proxy.audit())

    (tmp_path / "tools.json").write_text(json.dumps(list(map(in_chat, random.sample(tools, 6)))))
    learned = proxy.cli("learn", *(["--tools", tmp_path / "tools.json"] if seed % 4 > 1 else []))
    assert learned.exit_code == 0
    assert learned.stderr.startswith("Held out")  # and nothing was left out
    assert "args:" in learned.stdout
    assert TOKEN not in learned.stdout
    assert proxy.edit_rules(with_keys(learned.stdout.replace("true  # too seldom used", "false  #"))), (
        proxy.log
    )
    assert proxy.cli("check", "--json").stdout == ""
    replayed = json_lines(proxy.cli("replay", "--json").stdout)
    assert [row for row in replayed if not row["now"] or row["now"]["verdict"] != "allowed"] == []

    for number, conversation in enumerate(traffic):
        play(proxy, provider, conversation, f"enforced{number}")
    assert len(proxy.audit(verdict="allowed", shadow=False)) == watched
