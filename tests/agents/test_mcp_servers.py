"""The filesystem, git and everything servers behind two SDKs and Claude Code. `make test-mcp-servers` runs this.

A story is a generator that yields calls, as (server, tool, arguments), and is sent the text of each result.
"""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from support.approvals import approve, in_background, pending
from support.provider import call, reply
from support.proxy import TOOLREIN, Proxy, eventually, json_lines
from support.scripted_mcp import connect, said

from . import clients
from .workplace import make_workplace, require_loopback_alone

pytestmark = pytest.mark.skipif("AGENTS" not in os.environ, reason="`make test-mcp-servers` runs these")

SERVERS = ("files", "git", "everything")
PATIENCE_SECONDS = 90
RULES = """
upstreams: {anthropic: {url: "$PROVIDER"}}
mcp:
  files: {command: [mcp-server-filesystem, "$PROJECT"], pin: true}
  git: {command: ["$AGENTS/python/bin/mcp-server-git", --repository, "$PROJECT"]}
  everything: {command: [mcp-server-everything, stdio]}
approvals: {hold: $HOLD}
redact: {upstream: [secrets, pii]}
tools:
  mcp.files.write_file: {risk: medium, args: {path: {under: ["$PROJECT/archive"]}}}
  mcp.files.move_file: {deny: true}
  mcp.git.git_commit: {requires_approval: true, cost: 0.25}
limits:
  - {per: agent, tools: [mcp.everything.echo], calls: 2/day}
"""


class Desk:
    """A project, a proxy in front of the three servers, and a client's file that names them."""

    def __init__(self, folder, provider, transport, hold):
        require_loopback_alone()
        self.provider = provider
        self.home, self.project, self.env = make_workplace(folder)
        rules = RULES.replace("$PROJECT", str(self.project)).replace("$AGENTS", os.environ["AGENTS"])
        self.proxy = Proxy(folder, provider, rules.replace("$HOLD", hold), env=self.env)
        self.transport = transport

    def entry(self, name):
        if self.transport == "http":
            return {"type": "http", "url": f"{self.proxy.root}/mcp/{name}"}
        flags = ["--rules", str(self.proxy.rules), "--store", str(self.proxy.store)]
        return {"command": str(TOOLREIN), "args": ["mcp", "run", name, *flags]}

    def servers_file(self):
        file = self.home / "servers.json"
        file.write_text(json.dumps({"mcpServers": {name: self.entry(name) for name in SERVERS}}))
        return file

    def commits(self):
        command = ["git", "log", "--format=%s"]
        return subprocess.check_output(command, cwd=self.project, env=self.env, text=True).splitlines()


def play(story, make_call):
    with suppress(StopIteration):
        step = next(story)
        while True:
            step = story.send(make_call(*step))


def python_sdk(desk, story):
    with ExitStack() as stack:
        made = {name: stack.enter_context(connect(desk.entry(name)["url"], "auto")) for name in SERVERS}
        tools = [f"mcp__{name}__{tool}" for name, client in made.items() for tool in client.names()]
        play(story(tools), lambda server, *rest: said(made[server].call_tool(*rest)))


def typescript_sdk(desk, story):
    program = shutil.copy(Path(__file__).with_name("sdk_client.mjs"), os.environ["AGENTS"])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["node", program, desk.servers_file()], env=desk.env, **pipes) as client:

        def make_call(*step):
            print(json.dumps(step), file=client.stdin, flush=True)
            return json.loads(client.stdout.readline())

        play(story(json.loads(client.stdout.readline())), make_call)
    assert client.returncode == 0


def claude_code(desk, story, model_url=None):
    """The scripted model tells the story. Without `model_url`, Claude Code reaches it directly."""
    told, ends = None, []

    def model(request):
        nonlocal told
        if not (request.dialect and request.tools):
            return reply(text="A title")
        if not request.results:  # a server's tools are only named, until the model asks for them
            names = set(re.findall(r"mcp__\w+__[\w-]+", request.body.decode()))
            return reply(call("ToolSearch", query=f"select:{','.join(names)}", max_results=len(names)))
        try:
            if told is None:
                server, name, arguments = next(told := story(request.tools))
            else:
                server, name, arguments = told.send(request.results[-1])
        except Exception as end:  # this is the provider's thread
            ends.append(end)
            return reply(text="Done.")
        return reply(call(f"mcp__{server}__{name}", **arguments))

    desk.provider.always(model)
    command, settings = clients.claude(desk.home, model_url or desk.provider.root)
    command[-1] = ",".join(f"mcp__{name}" for name in SERVERS)
    done = subprocess.run(
        [*command, "--mcp-config", desk.servers_file()],
        env=desk.env | settings,
        cwd=desk.project,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=PATIENCE_SECONDS,
    )
    assert (done.returncode, bool(ends)) == (0, True), done
    if not isinstance(ends[0], StopIteration):
        raise ends[0]


def ordinary_work(desk, tools):
    """A hidden tool and a guard, among calls that run. It fills a limit, and leaves a file to be committed."""
    project, note = desk.project, str(desk.project / "archive/note.txt")
    assert {"mcp__files__write_file", "mcp__git__git_status", "mcp__everything__echo"} <= set(tools)
    assert "mcp__files__move_file" not in tools

    assert "Hello" in (yield "files", "read_text_file", {"path": f"{project}/greet.py"})
    assert "not run" in (yield "files", "write_file", {"path": f"{project}/greet.py", "content": "Gone."})
    assert "Successfully" in (yield "files", "write_file", {"path": note, "content": "Noted."})
    assert ((project / "greet.py").read_text()[:3], Path(note).read_text()) == ("def", "Noted.")

    assert "Echo: one" in (yield "everything", "echo", {"message": "one"})
    assert "Echo: two" in (yield "everything", "echo", {"message": "two"})
    assert "humidity" in (yield "everything", "get-structured-content", {"location": "Chicago"})

    assert "note.txt" in (yield "git", "git_status", {"repo_path": str(project)})
    assert "staged" in (yield "git", "git_add", {"repo_path": str(project), "files": [note]})


def commit(desk):
    return "git", "git_commit", {"repo_path": str(desk.project), "message": "Add a note"}


@pytest.mark.parametrize(
    ("client", "transport"),
    [
        (python_sdk, "http"),
        (typescript_sdk, "http"),
        (typescript_sdk, "stdio"),
        (claude_code, "http"),
        (claude_code, "stdio"),
    ],
)
def test_a_hidden_tool_a_guard_a_limit_and_a_late_approval(tmp_path, provider, client, transport):
    desk = Desk(tmp_path, provider, transport, hold="1s")

    def story(tools):
        yield from ordinary_work(desk, tools)
        assert "not run" in (yield "everything", "echo", {"message": "three"})
        assert "mcp__files__edit_file" not in tools  # its server marks it destructive
        first = re.search(r"apr_\w+", (yield commit(desk)))[0]
        approve(desk.proxy, first)
        assert "note.txt" in (yield "git", "git_diff_staged", {"repo_path": str(desk.project)})
        assert "committed" in (yield commit(desk))
        assert re.search(r"apr_\w+", (yield commit(desk)))[0] != first

    with desk.proxy as proxy:
        client(desk, story)
        assert desk.commits() == ["Add a note", "Start"]
        assert [row["reason"] for row in proxy.audit(verdict="denied")] == ["guard", "budget"]
        assert [row["outcome"] for row in proxy.audit(verdict="allowed")] == ["ok"] * 9
        assert proxy.cli("audit", "verify").exit_code == 0


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_with_both_doors_one_call_makes_one_charge_and_one_approval(tmp_path, provider, transport):
    desk = Desk(tmp_path, provider, transport, hold="30s")

    def story(tools):
        yield from ordinary_work(desk, tools)
        approver = in_background(lambda: approve(desk.proxy, *eventually(lambda: pending(desk.proxy))))
        assert "committed" in (yield commit(desk))
        approver.result()

    with desk.proxy as proxy:
        claude_code(desk, story, proxy.root)
        assert (desk.commits(), pending(proxy)) == (["Add a note", "Start"], {})
        _, *allowed = proxy.audit(verdict="allowed")  # the first is the search for tools
        assert [(row["tool"][:4], row["outcome"]) for row in allowed] == [("mcp.", "ok")] * 8
        assert [row["tool"] for row in allowed if row["approval"]] == ["mcp.git.git_commit"]
        assert len({row["session"] for row in proxy.audit()}) == 1
        report = {
            row["name"]: row for row in json_lines(proxy.cli("report", "--by", "tool", "--json").stdout)
        }
        assert (report["mcp.git.git_commit"]["calls"], report["mcp.git.git_commit"]["cost_usd"]) == (1, 0.25)
        assert proxy.metric("toolrein_tool_spend_usd_total") == 0.25
        assert proxy.metric("toolrein_tool_calls_total", verdict="allowed") == 1 + 8
