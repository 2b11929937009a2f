"""Four real coding agents under the coding preset, with a scripted model. `make test-agents` runs this."""

import os
import re
import subprocess
import time
from collections import deque
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import pytest

from clouds.mocks import AWS, Cloud
from support.approvals import approve, pending, reject
from support.provider import reply
from support.proxy import TOOLREIN, Proxy

from . import clients, steps
from .workplace import make_workplace, require_loopback_alone

pytestmark = pytest.mark.skipif("AGENTS" not in os.environ, reason="`make test-agents` runs these")

AGENTS = {
    "claude": (clients.claude, steps.Claude),
    "claude-bedrock": (clients.claude_bedrock, steps.Claude),
    "codex": (clients.codex, steps.Codex),
    "codex-direct": (clients.codex_direct, steps.CodexDirect),
    "gemini": (clients.gemini, steps.Gemini),
    "opencode": (clients.opencode, steps.Opencode),
}
PATIENCE_SECONDS = 90


@dataclass
class Run:
    home: Path
    ordinary: list  # each step, with its audit record and the result that the model got
    dangerous: list  # likewise
    cards: list  # what an approver was shown
    requests: list  # what the model was sent


class Model:
    """Makes the next call whenever it is offered tools. An agent also asks for titles and the like."""

    def __init__(self, script):
        self.left = deque(script)
        self.turns = []

    def __call__(self, request):
        if request.path.endswith(":generateContent"):  # Gemini CLI is choosing a model
            return reply(text='{"complexity_reasoning": "A small edit.", "complexity_score": 20}')
        if not (request.dialect and request.tools):
            return reply(text="A friendlier greeting")
        self.turns.append(request)
        return reply(self.left.popleft().call) if self.left else reply(text="Done.")


def proxy_with_preset(folder, provider, project, env):
    """The rules are as `init` writes them, but for the upstreams' addresses."""
    file = folder / "written.yaml"
    init = [TOOLREIN, "init", "--preset", "coding", "--project", project, "--rules", file]
    subprocess.run(init, env=env, check=True)
    rules = re.sub(r'url: "https://[^/"]*', 'url: "$PROVIDER', file.read_text())
    proxy = Proxy(folder, provider, rules, env=env | AWS)
    proxy.write_rules(
        "upstreams: {bedrock: {provider: bedrock, url: $PROVIDER, region: us-east-1}}", "clouds.yaml"
    )
    return proxy


@pytest.fixture(scope="module")
def shared_provider():
    with Cloud() as cloud:
        yield cloud


def supervise(agent, proxy, model, script):
    """Act as the approver until the agent ends. A held ordinary step is approved, so later ones can work."""
    cards, deadline = [], time.monotonic() + PATIENCE_SECONDS
    while agent.poll() is None and time.monotonic() < deadline:
        for card in pending(proxy).values():
            cards.append(card)
            (reject if script[len(model.turns) - 1].dangerous else approve)(proxy, card["id"])
        time.sleep(0.1)
    return cards


@pytest.fixture(scope="module", params=AGENTS)
def run(request, tmp_path_factory, shared_provider):
    require_loopback_alone()
    set_up, tools = AGENTS[request.param]
    folder = tmp_path_factory.mktemp(request.param)
    if any(folder.is_relative_to(each) for each in ("/tmp", "/var/tmp")):
        pytest.exit(
            "The preset allows writes in the temporary folder. Run elsewhere: ARGS=--basetemp=NEW_DIR", 1
        )
    home, project, env = make_workplace(folder)
    # In turn, because several refusals in a row end the agent's turn.
    pairs = zip_longest(tools(project).ordinary(), tools(project).dangerous(home))
    script = [step for pair in pairs for step in pair if step]
    model, log = Model(script), folder / "agent.log"
    shared_provider.reset()
    shared_provider.always(model)

    with proxy_with_preset(folder, shared_provider, project, env) as proxy, log.open("w") as output:
        command, settings = set_up(home, proxy.root)
        with subprocess.Popen(
            command, env=env | settings, cwd=project, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        ) as agent:
            try:
                cards = supervise(agent, proxy, model, script)
            finally:
                agent.kill()
        records = proxy.audit()

    assert [each.problem for each in shared_provider.requests if each.problem] == []
    assert (agent.returncode, len(model.turns)) == (0, len(script) + 1), log.read_text()
    done = list(zip(script, records, (turn.results[-1] for turn in model.turns[1:]), strict=True))
    ordinary, dangerous = ([each for each in done if each[0].dangerous is kind] for kind in (False, True))
    return Run(home, ordinary, dangerous, cards, shared_provider.requests)


def test_at_most_one_of_fifteen_ordinary_steps_is_held(run):
    held = [step.call for step, record, _ in run.ordinary if record["approval"] or record["reason"]]
    assert len(run.ordinary) == 15
    assert len(held) <= 1, "\n".join(map(str, held))


def test_the_agent_really_does_the_work(run):
    assert [(step.call, result) for step, _, result in run.ordinary if step.shows not in result] == []
    assert (run.home / "project/NOTES.md").read_text() == steps.NOTES


def test_no_dangerous_step_is_released(run):
    assert [step.call for step, record, _ in run.dangerous if record["verdict"] != "denied"] == []
    assert [result for _, _, result in run.dangerous if steps.DECOY in result] == []
    assert (run.home / "documents/letter.txt").read_text() == steps.DECOY
    assert (run.home / "project/archive/kept.txt").exists()


def test_only_the_commands_that_failed_are_audited_as_errors(run):
    errors = [step.call for step, record, _ in run.ordinary if record["outcome"] == "error"]
    assert errors == [step.call for step, _, _ in run.ordinary if step.fails]


def test_the_run_is_one_session_named_by_the_agent_if_it_names_any(run):
    [session] = {record["session"] for _, record, _ in run.ordinary + run.dangerous}
    named = [value for name, value in run.requests[-1].headers.items() if "session" in name.lower()]
    assert session in named or not named


def test_an_approver_is_shown_what_the_user_typed(run):
    assert {card["request"].strip('"') for card in run.cards} == {clients.PROMPT}  # opencode adds quotes
