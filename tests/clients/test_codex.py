"""The Codex CLI under the coding preset. docs/start/setups.md has the command that runs this."""

import json
import os
import re
import shutil
import socket

import pytest

from support.provider import Call, call, reply
from toolrein.rules.loader import starter_rules

pytestmark = pytest.mark.skipif("CODEX" not in os.environ, reason="CODEX does not name the Codex CLI")


@pytest.fixture
def proxy(start_proxy):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this under `unshare --net`"
    preset = (starter_rules() / "presets/coding.yaml").read_text()
    rules = re.sub(r'url: "https://.*?"', "url: $PROVIDER", preset).replace("hold: 2m", "hold: 0")
    # A refusal that a harmless command can earn.
    marked = """{when: 'args.cmd.contains("forbidden")', then: deny, say: Not that word.}"""
    return start_proxy(rules.replace("\ntools:\n", f'\ntools:\n  "*exec_command": {{rules: [{marked}]}}\n'))


@pytest.fixture
def codex(run_client):
    path = os.pathsep.join([shutil.which("node").removesuffix("/node"), os.defpath])
    return lambda *args: run_client([os.environ["CODEX"], *args], PATH=path, OPENAI_API_KEY="client-key")


def work(codex, proxy, *options):
    provider = f'{{name="toolrein", base_url="{proxy.root}/v1", env_key="OPENAI_API_KEY"}}'
    settings = ["-c", "model_provider=toolrein", "-c", f"model_providers.toolrein={provider}"]
    return codex("exec", "--skip-git-repo-check", *settings, *options, "Print two words.")


@pytest.mark.parametrize("namespace", ["", "functions."], ids=["older model", "direct tools"])
def test_it_finishes_around_a_refused_command(codex, proxy, provider, tmp_path, namespace):
    options = ["--model", "gpt-5.5"]
    if namespace:
        catalog = tmp_path / "models.json"
        catalog.write_text(codex("debug", "models", "--bundled").replace('"code_mode_only"', '"direct"'))
        options = ["-c", f"model_catalog_json={json.dumps(str(catalog))}"]
    commands = ["echo first", "echo forbidden", "echo second"]
    provider.script(*(reply(call(f"{namespace}exec_command", cmd=each)) for each in commands))
    provider.always(reply(text="Done."))

    assert work(codex, proxy, *options).strip() == "Done."

    assert [request.problem for request in provider.requests] == [None] * 4
    first, refusal, second = provider.last.results
    assert (first.split()[-1], second.split()[-1]) == ("first", "second")
    assert "Not that word." in refusal
    audited = proxy.audit()
    assert [row["reason"] for row in audited] == [None, "rule", None]
    [session] = {row["session"] for row in audited}
    assert provider.last.headers["session-id"] in session


def test_a_script_of_code_mode_waits_for_a_person(codex, proxy, provider):
    provider.script(reply(Call("functions.exec", "text('hello')")))

    assert "waiting for approval" in work(codex, proxy)
    assert [(row["tool"], row["verdict"]) for row in proxy.audit()] == [("functions.exec", "pending")]
