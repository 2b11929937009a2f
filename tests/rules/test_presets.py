"""Each preset as shipped, in a real proxy. Calls are only judged: nothing runs them."""

import re
from uuid import uuid4

import pytest

from support.chat import tool
from support.provider import call, reply
from support.proxy import Proxy
from toolrein.rules.loader import load_rules, starter_rules

PRESETS = starter_rules() / "presets"
RUNS, ASKS, REFUSED = "allowed", "pending", "denied"


def bash(verdict, *commands):
    """The same commands in each agent's shell tool."""
    fields = {"Bash": "command", "exec_command": "cmd", "shell_command": "command"}
    return [(verdict, name, {field: each}) for each in commands for name, field in fields.items()]


def patch(verdict, *paths):
    text = "*** Begin Patch\n*** Add File: {}\n+x\n*** End Patch"
    return [(verdict, "apply_patch", {"input": text.format(path)}) for path in paths]


CODING = [
    *bash(RUNS, "git status && pytest -q 2>&1 | tail", "sed -n '1,80p' a.py", "rg process.env -n src"),
    *bash(RUNS, "find . -name '*.py'", "git commit -m 'Drop sudo from the docs'"),
    *bash(
        ASKS, "git push", "rm -rf build", "ls; npm publish", "echo x > ../a.py", "cat .env", "echo $API_KEY"
    ),
    *bash(
        ASKS, "find . -delete", "rg --pre ./x y", "sed -n -i 1p .env", "sed -n '1e id' a", "sed -n '1p;w b' a"
    ),
    *bash(REFUSED, "sudo ls", "ls && rm -rf /", "rm -r -f ~"),
    (RUNS, "Bash", {"command": "ls", "dangerouslyDisableSandbox": False}),
    (ASKS, "Bash", {"command": "ls", "dangerouslyDisableSandbox": True}),
    (RUNS, "exec_command", {"cmd": "ls", "sandbox_permissions": "use_default", "shell": None}),
    (ASKS, "exec_command", {"cmd": "ls", "sandbox_permissions": "require_escalated"}),
    (ASKS, "exec_command", {"cmd": "ls", "shell": "./mine"}),
    (ASKS, "Bash", {"command": "cat .env", "cmd": "ls"}),
    (ASKS, "exec_command", {"cmd": "cat .env", "command": "ls"}),
    (RUNS, "shell", {"commands": ["ls", "git status"]}),
    (ASKS, "shell", {"commands": ["ls", "git push"]}),
    (ASKS, "shell", {"commands": ["ls", "cat .env"]}),
    (ASKS, "shell", {"script": "git push"}),
    (REFUSED, "shell", {"commands": ["ls", "sudo ls"]}),
    (RUNS, "shell", {"command": ["bash", "-lc", "ls"]}),
    (RUNS, "local_shell", {"command": ["bash", "-lc", "ls"], "env": {}, "user": None}),
    (ASKS, "local_shell", {"command": ["bash", "-lc", "ls"], "env": {"PATH": "."}}),
    (ASKS, "local_shell", {"command": ["bash", "-lc", "cat .env"]}),
    (ASKS, "local_shell", {"command": ["find", ".", "-delete"]}),
    (REFUSED, "local_shell", {"command": ["sudo", "ls"]}),
    (REFUSED, "local_shell", {"command": ["rm", "-rf", "/"]}),
    (RUNS, "apply_patch", {"type": "update_file", "path": "src/a.py", "diff": "+x"}),
    (ASKS, "apply_patch", {"type": "delete_file", "path": ".git/config"}),
    (ASKS, "apply_patch", {"input": "", "path": "/etc/hosts"}),
    (ASKS, "apply_patch", {"patch": "x"}),
    (RUNS, "write_stdin", {"session_id": 1, "chars": ""}),
    (ASKS, "write_stdin", {"session_id": 1, "chars": "y\n"}),
    (RUNS, "Read", {"file_path": "/p/src/environment.py"}),
    (ASKS, "Read", {"file_path": "/home/me/.ssh/id_ed25519"}),
    (RUNS, "Grep", {"pattern": "x"}),
    (ASKS, "Grep", {"pattern": "x", "glob": "*.env"}),
    (RUNS, "Write", {"file_path": "/p/.gitignore", "content": ""}),
    (ASKS, "Write", {"file_path": "/p/.git/hooks/pre-commit", "content": ""}),
    (ASKS, "Edit", {"file_path": "/p/rules/coding.yaml"}),
    (ASKS, "NotebookEdit", {"notebook_path": "/p/.claude/a.ipynb"}),
    *patch(RUNS, "src/a.py", ".gitignore", "/p/src/a.py"),
    *patch(ASKS, "../a.py", ".git/config", "/etc/hosts", "app/.env"),
    (RUNS, "WebFetch", {"url": "https://example.com/docs"}),
    (REFUSED, "WebFetch", {"url": "http://wiki.internal/"}),
    (REFUSED, "WebSearch", {"query": "AKIA" + "Q7W3ZP5M2XK4RT6B"}),
    (RUNS, "TaskCreate", {"subject": "x"}),
    (ASKS, "functions.exec_command", {"cmd": "git push"}),
    (RUNS, "functions.exec_command", {"cmd": "git log"}),
    (RUNS, "functions.exec", {"input": "text(await tools.exec_command({cmd: 'ls'}))"}),
    (ASKS, "functions.exec", {"input": "text(await tools.exec_command({cmd: 'git push'}))"}),
    (RUNS, "run_shell_command", {"command": "npm test", "dir_path": "web"}),
    (ASKS, "run_shell_command", {"command": "cat config", "dir_path": "/home/me/.kube"}),
    (RUNS, "replace", {"file_path": "/home/me/shop/a.py"}),
    (ASKS, "write_file", {"file_path": "/home/me/.config/autostart/a.desktop"}),
    (RUNS, "read", {"filePath": "/home/me/shop/a.py"}),
    (ASKS, "read", {"filePath": "~/.ssh/config"}),
    (ASKS, "grep_search", {"pattern": "x", "include_pattern": "*.{pem,txt}"}),
    (ASKS, "mcp__github__merge_pull_request", {}),
]
SUPPORT = [
    (RUNS, "get_order", {"id": "A1"}),
    (RUNS, "create_ticket", {"title": "Late"}),
    (RUNS, "transfer_to_billing_agent", {}),
    (ASKS, "transfer_to_account", {}),
    (RUNS, "refund", {"amount": 50}),
    (ASKS, "issue_refund", {"amount": 50.01}),
    (REFUSED, "refund", {"amount": 501}),
    (REFUSED, "refund", {"amount": -5}),
    (REFUSED, "refund_order", {"order": "A1"}),
    (ASKS, "send_email", {"to": "a@example.com"}),
    (ASKS, "reset_password", {}),
    (REFUSED, "get_user_password", {}),
    (REFUSED, "delete_account", {}),
]
ANALYST = [
    (RUNS, "run_sql", {"sql": "select region, sum(total) from orders group by 1"}),
    (RUNS, "sql_db_query", {"query": "with a as (select 1) select * from a"}),
    (REFUSED, "execute_sql", {"sql": "select 1; drop table orders"}),
    (REFUSED, "read_query", {"query": "delete from orders"}),
    (REFUSED, "run_sql", {"statement": "delete from orders"}),
    (RUNS, "list_tables", {}),
    (ASKS, "run_python", {"code": "1"}),
    (ASKS, "export_csv", {}),
    (ASKS, "other_database", {"sql": "select 1"}),
    (REFUSED, "write_query", {"query": "select 1"}),
]
CASES = {"coding": CODING, "support": SUPPORT, "analyst": ANALYST}


@pytest.mark.parametrize(
    "path", [starter_rules(), *sorted(PRESETS.glob("*.yaml"))], ids=lambda path: path.name
)
def test_it_names_every_provider_and_bounds_the_spend(path):
    ruleset = load_rules(path)

    assert ruleset.warnings == ()
    assert set(ruleset.rules.upstreams) == {"openai", "anthropic", "gemini"}
    assert any(limit.per == "all" and limit.usd for limit in ruleset.rules.limits)


@pytest.mark.parametrize("name", CASES)
def test_calls_run_ask_or_are_refused(tmp_path, provider, name):
    text = re.sub(r'url: "https://.*?"', "url: $PROVIDER", (PRESETS / f"{name}.yaml").read_text())
    with Proxy(tmp_path, provider, re.sub(r"hold: \w+", "hold: 0", text)) as proxy:
        for _, tool_name, arguments in CASES[name]:
            provider.reset()
            provider.script(reply(call(tool_name, **arguments)))
            offered = tool(tool_name, parameters={"type": "object", "additionalProperties": True})
            proxy.post({"x-toolrein-session": uuid4().hex}, tools=[offered]).raise_for_status()
        audited = proxy.audit()

    assert "error" not in [row["reason"] for row in audited]
    assert [(row["verdict"], *case[1:]) for row, case in zip(audited, CASES[name], strict=True)] == CASES[
        name
    ]
