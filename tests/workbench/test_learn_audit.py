"""`learn` on the audit log of a real proxy."""

import json

import pytest

from support.agent import Agent
from support.chat import tool
from support.provider import call, reply
from support.proxy import eventually, sha256
from toolrein.rules.loader import load_rules

RULES = f"""
defaults: {{on_deny: message}}
tools:
  drop_table: {{deny: true}}
  send_email: {{risk: high, mode: shadow}}
  read_file: {{redact: [owner]}}
tasks: {{docs: {{}}}}
agents:
  support: {{key_sha256: "{sha256("support-key")}"}}
  maths: {{key_sha256: "{sha256("maths-key")}"}}
"""


@pytest.fixture(scope="module")
def learn(proxy, shared_provider, tmp_path_factory):
    shared_provider.reset()
    tools = ("read_file", "send_email", "drop_table", "spare")
    reads = [call("read_file", path=f"/srv/{n}.md", owner="ann", depth=n) for n in range(10)]
    mails = [call("send_email", to=f"p{n}@example.com") for n in range(6)]
    shared_provider.script(reply(*reads), reply(*mails), reply(call("drop_table")), reply(ran_code=True))
    Agent(proxy, *tools, key="support-key", task="docs").say()
    for _ in range(2):
        Agent(proxy, *tools, key="support-key").say()
    hosted = [{"type": "code_interpreter", "container": {"type": "auto"}}]
    proxy.client(api_key="maths-key").responses.create(model="test-model", input="Hello.", tools=hosted)
    eventually(lambda: proxy.audit(agent="maths"))

    def learn(*args):
        path = tmp_path_factory.mktemp("draft") / "rules.yaml"
        result = proxy.cli("learn", "--output", path, *args)
        assert result.exit_code == 0, result.output
        return path.read_text(encoding="utf-8"), load_rules(path).rules

    return learn


def test_released_calls_are_learned_and_refused_ones_are_not(learn):
    text, rules = learn()
    assert {name for name, entry in rules.tools.items() if entry.deny} == {"drop_table", "spare"}
    assert "refused, or are still held (1)" in text
    assert rules.tools["send_email"].requires_approval  # its six calls came in one reply
    assert {name: task.tools for name, task in rules.tasks.items()} == {
        "docs": ("read_file",),
        "support": ("send_email",),
        "maths": ("code_interpreter",),
    }
    assert '#   support: {key_sha256: "", tasks: [support, docs]}' in text


def test_redacted_values_give_no_guard(learn):
    _, rules = learn()
    assert {name: set(each.args) for name, each in rules.tools.items() if each.args} == {
        "[r]ead_file": {"path"}
    }


def test_definitions_keep_guards_off_undeclared_fields(learn, tmp_path):
    definition = tool("read_file", parameters={"type": "object", "properties": {"path": {}}})
    (tmp_path / "tools.json").write_text(json.dumps([definition]))
    assert set(learn("--tools", tmp_path / "tools.json")[1].tools["read_file"].args) == {"path"}


def test_filters_choose_the_traffic(learn, proxy):
    assert set(learn("--agent", "maths", "--since", "1h")[1].tools) == {"code_interpreter"}
    assert "nothing to learn" in proxy.cli("learn", "--since", "2999-01-01").stderr


def test_calls_that_the_provider_ran_are_told_apart(learn, proxy):
    from toolrein.store import open_store
    from toolrein.store.audit.queries import AuditQuery
    from toolrein.workbench.sources.audit import read_audit

    with open_store(str(proxy.store)) as store:
        assert {each.tool for each in read_audit(store, AuditQuery()).calls if each.hosted} == {
            "code_interpreter"
        }
