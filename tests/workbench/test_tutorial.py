"""Follows docs/tutorial.md: saves its files, runs its commands, and compares what it shows."""

import re
import shlex
from contextlib import ExitStack
from pathlib import Path

from click.testing import CliRunner

from support.agent import Agent
from support.provider import call, reply
from support.proxy import Proxy
from toolrein.cli import main

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")
TOOLS = ("read_file", "db_query", "send_email", "delete_file")
WORK = [
    *(call("read_file", path=f"/srv/handbook/{part}/{n}.md") for part in ("leave", "pay") for n in range(3)),
    *(call("db_query", sql=f"SELECT days FROM holidays WHERE grade = {n}") for n in range(5)),
    call("send_email", to="ann@example.com", body="You have 25 days."),
]


def work(proxy, provider):
    provider.script(*map(reply, WORK), reply(text="Done."))
    agent, ran = Agent(proxy, *TOOLS), []
    turn = agent.say("How much leave do I have?")
    while turn.calls:
        ran += turn.names
        turn = agent.give("Found it.")
    assert ran == [each.name for each in WORK]


def stray(proxy, provider):
    provider.script(reply(call("read_file", path="/srv/payroll.csv")), reply(text="I may not read that."))
    assert Agent(proxy, *TOOLS).say().calls == []
    assert "/srv/handbook" in provider.last.results[-1]
    assert provider.last.tools == ["read_file", "db_query", "send_email"]


def test_the_tutorial_goes_from_shadow_mode_to_enforcing(tmp_path, tmp_path_factory, provider, monkeypatch):
    monkeypatch.chdir(tmp_path)
    proxies, outputs = [], []

    def serve(args):
        """The page's own flags, on free ports and with the mock as the upstream."""
        if proxies:
            proxies[-1].stop()
        proxy = Proxy(tmp_path_factory.mktemp("proxy"), provider, "", args=args)
        proxy.folder = tmp_path
        proxies.append(stack.enter_context(proxy))
        work(proxy, provider)
        if len(proxies) == 1:
            assert provider.last.tools == list(TOOLS)
        else:
            stray(proxy, provider)

    def run(command, shown):
        program, *args = shlex.split(command)
        assert program == "toolrein"
        if args[0] == "serve":
            serve(args[1:])
            return
        result = CliRunner().invoke(main, args, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert not shown or re.fullmatch(".*".join(map(re.escape, shown.split("..."))), result.stdout)
        outputs.append((args[0], result.stdout))

    with ExitStack() as stack:
        for lead, kind, text in re.findall(r"([^\n]*)\n\n```(\w+)\n(.*?)```", PAGE, re.DOTALL):
            if kind == "console":
                for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                    run(*step.split("\n", 1))
            elif saved := re.search(r"Save this as `(.+)`:$", lead):
                if saved[1] == "rules/mail.yaml":
                    path, old, new = re.search(r"In `(.+)`, change\s`(.+)` to `(.+)`", PAGE).groups()
                    Path(path).write_text(Path(path).read_text().replace(old, new))
                Path(saved[1]).parent.mkdir(parents=True, exist_ok=True)
                Path(saved[1]).write_text(text, encoding="utf-8")
            else:
                written = Path(re.search(r"`(.+)` reads:$", lead)[1]).read_text(encoding="utf-8")
                assert written.partition("\n\n")[2] == text

    assert [name for name, _ in outputs] == ["audit", "learn", "replay", "replay", "check", "test", "audit"]
    assert outputs[-1][1].count("denied") == 1
    assert "read_file" in outputs[-1][1]
