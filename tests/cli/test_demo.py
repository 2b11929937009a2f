import asyncio
import io
import os
import re
import subprocess
import sys

import httpx2
import pytest
from rich.console import Console

from toolrein.demo import play
from toolrein.demo.model import ScriptedCall
from toolrein.demo.scenarios import Scenario


def run_demo(home, **environment):
    folders = dict.fromkeys(["HOME", "XDG_STATE_HOME", "TMPDIR"], str(home))
    return subprocess.run(
        [sys.executable, "-m", "toolrein", "demo"],
        cwd=home,
        env=os.environ | folders | {"COLUMNS": "100", "PYTHONIOENCODING": "utf-8"} | environment,
        capture_output=True,
        encoding="utf-8",
    )


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def story(home):
    done = run_demo(home)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_tools_are_pruned(story):
    assert "offers 9 tools" in story
    assert "sees 6 tools: find_order, read_ticket, send_sms, connect_courier, book_delivery, refund" in story
    for hidden in ["delete_customer (risk)", "read_payroll (task)", "run_shell (banned)"]:
        assert f"hides {hidden}" in story


def test_the_model_is_told_of_its_mistake_and_only_the_mended_call_runs(story):
    scenario = re.search(r"corrects its own mistake.*?A ticket fools", story, re.DOTALL)[0]
    steps = [
        'slot="after lunch"',
        r"denied \(guard\)",
        "tells only the model:",
        "morning",
        'slot="afternoon"',
    ]
    assert re.search(".*".join(steps), scenario, re.DOTALL)
    assert re.findall(r"runs it: (.*\S)", scenario) == ["Order 1042 will come in the afternoon."]
    assert re.findall(r"replies (.*\S)", scenario) == ["It is booked for the afternoon."]


def test_a_call_to_a_hidden_tool_is_refused_and_never_runs(story):
    assert re.search(r"calls delete_customer.*\n.*denied \(risk\)", story)
    assert "gone for good" not in story


def test_the_third_message_meets_the_limit_and_its_rule_is_quoted(story):
    assert story.count("Sent to customer 7") == 2
    assert re.search(r"denied \(rate\)\s+rules.yaml:\d+  send_sms: \{rate: 2/minute", story)


def test_the_secret_reaches_the_tool_and_not_the_audit(story):
    secret = re.search(r"The key is (\w+)", story)[1]
    assert secret in re.search(r"calls connect_courier.*", story)[0]
    assert secret not in re.search(r"keeps connect_courier.*", story)[0]
    assert "Copies of the secret in the store's files: 0" in story


def test_with_no_terminal_the_demo_approves_the_refund_itself(story):
    steps = ["calls refund", "holds it as apr_", "not a terminal", "approved it", r"runs it: Refunded \$120"]
    assert re.search(".*".join(steps), story, re.DOTALL)
    assert "token=" not in story


def test_in_a_terminal_the_demo_waits_for_a_decision_in_the_console(tmp_path):
    pty = pytest.importorskip("pty")
    screen, terminal = pty.openpty()
    env = os.environ | {
        "TMPDIR": str(tmp_path),
        "COLUMNS": "100",
        "TERM": "dumb",
        "PYTHONIOENCODING": "utf-8",
    }
    command = [sys.executable, "-m", "toolrein", "demo", "--fast"]
    with (
        os.fdopen(screen, encoding="utf-8") as lines,
        subprocess.Popen(command, stdout=terminal, env=env) as demo,
    ):
        os.close(terminal)
        try:
            link = next(line for line in lines if "#token=" in line).strip()
            admin, id_, token = re.fullmatch(
                r"(http://127.0.0.1:\d+)/approvals/(\w+)#token=(\S+)", link
            ).groups()
            httpx2.post(
                f"{admin}/api/approvals/{id_}/approve",
                headers={"authorization": f"Bearer {token}"},
                json={"arguments": {"order": "1042", "dollars": "45"}},
                trust_env=False,
            ).raise_for_status()
            assert "Refunded $45" in next(line for line in lines if "runs it" in line)
            assert any("toolrein init" in line for line in lines)
            assert demo.wait() == 0
        finally:
            demo.kill()


def test_no_file_is_left_behind(story, home):
    assert list(home.iterdir()) == []


def test_an_ascii_terminal_gets_the_story_too(tmp_path):
    done = run_demo(tmp_path, PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (0, "")
    assert "denied (rate)" in done.stdout


def test_the_story_follows_the_rules(tmp_path, monkeypatch):
    lax = tmp_path / "rules.yaml"
    rules = play.RULES.read_text().replace("risk: high", "risk: low").replace("2/minute", "9/minute")
    lax.write_text(rules.replace("[morning,", "[after lunch,"))
    monkeypatch.setattr(play, "RULES", lax)
    output = io.StringIO()

    asyncio.run(play.play(Console(file=output, width=100), pause=0))

    assert "gone for good" in output.getvalue()
    assert "denied" not in output.getvalue()


def test_a_secret_in_the_store_would_be_reported(monkeypatch):
    unredacted = Scenario(
        "Leak", "Hi", [ScriptedCall("find_order", {"order": "blue teapot"})], secret="blue teapot"
    )
    monkeypatch.setattr(play, "SCENARIOS", [unredacted])
    output = io.StringIO()

    asyncio.run(play.play(Console(file=output, width=100), pause=0))

    assert re.search(r"store's files: [1-9]", output.getvalue())
