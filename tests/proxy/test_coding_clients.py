"""Reading what coding agents send. The samples have the forms of the versions in tests/agents/package.json."""

import json
import random

import pytest

from support.agent import Agent
from support.approvals import SEND, noted, pending, reject
from support.provider import call, reply
from toolrein.core.conversation import Message, user_messages

RULES = """
defaults: {max_risk: high, unlisted: low}
approvals: {hold: 0}
tools:
  send_email: {risk: high}
  own_test: {risk: low, failed_when: BROKEN}
"""
OPENCODE = {"user-agent": "opencode/1.19.5 ai-sdk/provider-utils/4.0.46 runtime/bun/1.4.4"}
REMINDER = "<system-reminder>\nThe date has changed.\n</system-reminder>"
WRAPPERS = [
    REMINDER,
    "<system-reminder>\nCLAUDE.md says: heed <system-reminder> tags.\n</system-reminder>\n",
    "<task-notification>\n<status>completed</status>\n</task-notification>",
    "<ide_opened_file>The user opened greet.py.</ide_opened_file>",
    "<bash-stdout>main</bash-stdout><bash-stderr></bash-stderr>",
    "# AGENTS.md instructions for /app\n\n<INSTRUCTIONS>\nBe brief.\n\n</INSTRUCTIONS>",
    "<environment_context>\n  <cwd>/app</cwd>\n</environment_context>",
    '<codex_internal_context source="goal">\nGo on.\n</codex_internal_context>',
    "<turn_aborted>\nThe turn was interrupted.\n</turn_aborted>",
    "<session_context>\nThis is the Gemini CLI.\n<loaded_context>\n</loaded_context>\n</session_context>",
]


def session(proxy, headers):
    return proxy.post(headers).headers["x-toolrein-session"]


@pytest.mark.parametrize(
    "header", ["x-opencode-session-id", "x-opencode-session", "x-session-id", "x-session-affinity"]
)
def test_opencode_names_its_session(proxy, provider, header, unique):
    assert session(proxy, OPENCODE | {header: unique}) == unique
    assert provider.last.headers[header] == unique
    assert session(proxy, OPENCODE | {header: unique, "x-toolrein-session": "ours"}) == "ours"


@pytest.mark.parametrize("prefix", ["x-opencode-", "x-"])
def test_a_subagent_of_opencode_shares_its_parents_session(proxy, prefix, unique):
    headers = {f"{prefix}session-id": "child", f"{prefix}parent-session-id": unique}
    assert session(proxy, OPENCODE | headers) == unique


@pytest.mark.parametrize("header", ["x-session-id", "x-session-affinity"])
def test_a_general_header_from_another_program_names_no_session(proxy, header, unique):
    assert session(proxy, {header: unique}) != session(proxy, {header: unique})


def codex(code, output):
    header = f"Chunk ID: 52c3eb\nWall time: 0.0012 seconds\nProcess exited with code {code}"
    return f"{header}\nOriginal token count: 4\nOutput:\n{output}"


def codex_patch(code, output):
    return f"Exit code: {code}\nWall time: 0 seconds\nOutput:\n{output}"


def codex_script(code, output):
    result = {"chunk_id": "a58df1", "wall_time_seconds": 6e-6, "exit_code": code, "output": output}
    return "Script completed\nWall time 0.2 seconds\nOutput:\n" + json.dumps(result, separators=(",", ":"))


def gemini(code, output):
    status = f"\nExit Code: {code}" if code else ""
    return f"<untrusted_context>\nOutput: {output}{status}\nProcess Group PGID: 6201\n</untrusted_context>"


def outcome(proxy, provider, session, result, tool="shell"):
    provider.script(reply(call(tool)))
    app = Agent(proxy, tool, session=session)
    app.say()
    app.give(result)
    [record] = proxy.audit(session=session)
    return record["outcome"]


@pytest.mark.parametrize("report", [codex, codex_patch, codex_script, gemini])
@pytest.mark.parametrize(("code", "expected"), [(0, "ok"), (1, "error"), (128, "error"), (-1, "error")])
def test_the_exit_code_decides_whatever_the_command_printed(proxy, provider, unique, report, code, expected):
    printed = "Error: a line of a log\n" * 50 + report(0 if code else 2, "quoted")
    assert outcome(proxy, provider, unique, report(code, printed)) == expected


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("Exit code 128\nnot a git repository", "error"),
        ("Script failed\nWall time 0.0 seconds\nOutput:\nScript error:\nReferenceError", "error"),
        ("apply_patch verification failed: Failed to read file to update /app/no", "error"),
        ("Output: (empty)\nSignal: 9\nBackground PIDs: 7, 8\nProcess Group PGID: 6", "error"),
        ("Chunk ID: 1\nWall time: 10.0 seconds\nProcess running with session ID 7\nOutput:\n", "ok"),
        ("Exit code 2 means that the usage was wrong.", "ok"),
        ("The log says:\nProcess exited with code 1\n", "ok"),
    ],
)
def test_other_reports_of_a_command(proxy, provider, unique, result, expected):
    assert outcome(proxy, provider, unique, result) == expected


def test_failed_when_replaces_the_exit_code(proxy, provider, unique):
    assert outcome(proxy, provider, unique, codex(1, "no match"), tool="own_test") == "ok"


def said(*texts):
    return user_messages([Message("user", text) for text in texts])


def test_what_the_user_typed_is_the_same_whatever_surrounds_it():
    choose = random.Random(1)
    for _ in range(200):
        before, after, alone = (choose.sample(WRAPPERS, choose.randrange(n, 3)) for n in (0, 0, 1))
        typed = choose.choice(["Fix it.", "  Fix <b>this</b>:\n\n- one \n", "Why is <system-reminder> here?"])
        assert said("\n".join([*before, typed, *after]), "\n".join(alone)) == [typed]


@pytest.mark.parametrize(
    "text",
    [
        "",
        " Hello.\n",
        "<system-reminder> is what?",
        "Drop <skill>x</skill> here.",
        "<task>\nFix it.\n</task>",
    ],
    ids=["only a picture", "spaces", "never closed", "in a sentence", "the user's own tag"],
)
def test_a_message_with_no_wrapper_is_kept_exactly(text):
    assert said(text) == [text]


def test_the_card_shows_what_the_user_typed(proxy, provider, unique):
    provider.script(reply(text="Soon."), reply(SEND))
    app = Agent(proxy, "send_email", session=unique)
    app.say(f"{REMINDER * 500}\nTell Mei.\n{REMINDER}")
    approval_id = noted(app.say(REMINDER))
    assert pending(proxy)[approval_id]["request"] == "Tell Mei."


def test_a_rejection_stands_until_the_user_really_speaks(proxy, provider, unique):
    def asks_again(text):
        provider.script(reply(SEND))
        app.say(text)
        return proxy.audit(session=unique)[-1]["verdict"] == "pending"

    provider.script(reply(SEND))
    app = Agent(proxy, "send_email", session=unique)
    reject(proxy, noted(app.say(f"{REMINDER}\nTell Mei.")))

    app.messages[0]["content"] = "Tell Mei."  # clients rewrite their reminders
    assert not any(map(asks_again, [REMINDER, WRAPPERS[2], WRAPPERS[6]]))
    assert asks_again(f"{REMINDER}\nTell Mei.")
