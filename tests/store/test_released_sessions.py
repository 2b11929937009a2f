"""Sessions that a release began go on in every later one. Never regenerate the files in released/.

Release 42f0b92 wrote released/sessions/ on each engine, while serving `rules.yaml` before the mock provider.
`sqlite.json` and `postgres.json` say when, and what the clients and the provider had by then.
"""

import json
import shutil
import time
from pathlib import Path

import psycopg
import pytest

from support import responses
from support.agent import Agent
from support.approvals import MAIL, SEND
from support.provider import call, reply
from support.proxy import Proxy, first_on_path

RELEASED = Path(__file__).parent / "released" / "sessions"
ADMIN_TOKEN = "an-admin-token-for-this-test-only"


def restore(url):
    with psycopg.connect(url, autocommit=True) as db:
        db.execute((RELEASED / "format1.postgres.sql").read_bytes())
    return url


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def earlier(engine):
    return json.loads((RELEASED / f"{engine}.json").read_text())


@pytest.fixture(scope="module")
def proxy(request, engine, earlier, tmp_path_factory, shared_provider):
    """Serves the old store, with its clock set back to just after the store was written."""
    folder = tmp_path_factory.mktemp("released")
    (folder / "shift").write_text(str(earlier["time"] - time.time()))
    env = first_on_path(Path(__file__).parents[1] / "faults" / "shifted")
    env |= {"CLOCK_SHIFT": str(folder / "shift"), "TOOLREIN_ADMIN_TOKEN": ADMIN_TOKEN}
    env |= {"TOOLREIN_SECRET_FILE": str(RELEASED / "format1.sqlite.key"), "XDG_STATE_HOME": str(folder)}
    proxy = Proxy(folder, shared_provider, (RELEASED / "rules.yaml").read_text(), env=env)
    if engine == "sqlite":
        for suffix in ("", ".key", ".head"):
            shutil.copy(RELEASED / f"format1.sqlite{suffix}", f"{proxy.store}{suffix}")
    else:
        proxy.store = restore(request.getfixturevalue("postgres").emptied())
    with proxy, pytest.MonkeyPatch.context() as patch:
        yield proxy
        for name in ("TOOLREIN_SECRET_FILE", "XDG_STATE_HOME"):
            patch.setenv(name, env[name])
        assert proxy.cli("audit", "verify").exit_code == 0


def test_a_hidden_turn_is_put_back(proxy, provider, earlier):
    before, agent = earlier["hidden_turn"], Agent(proxy, "search", "wipe")
    agent.messages = list(before["client_saw"])
    provider.script(reply(text="A rule forbids it."))
    assert agent.say("Why not?").session == before["session"]
    assert provider.last.json["messages"] == before["model_saw"] + agent.messages[1:3]
    assert ("call", "wipe") in provider.last.seen


def test_a_stored_reply_is_resumed(proxy, provider, earlier):
    before = earlier["stored_reply"]
    responses._histories[before["id"]] = before["provider_holds"]
    provider.script(reply(call("search", q="cups"), call("search", q="pots")))
    answer = proxy.client().responses.with_raw_response.create(
        model="test-model",
        previous_response_id=before["id"],
        input=[{"type": "function_call_output", "call_id": before["call_id"], "output": "Green tea."}],
        tools=before["tools"],
    )
    assert answer.headers["x-toolrein-session"] == before["session"]
    (refusal,) = set(provider.last.results) - {"Green tea."}  # for the call that the client never saw
    assert "wipe" in refusal
    released = [each.arguments for each in answer.parse().output if each.type == "function_call"]
    assert list(map(json.loads, released)) == [{"q": "cups"}]  # the earlier search still counts


def test_a_pending_approval_is_approved_and_its_call_released(proxy, provider, earlier):
    before, agent = earlier["approval"], Agent(proxy, "send_email")
    agent.messages = list(before["client_saw"])
    url, admin = f"{proxy.admin}/api/approvals/{before['id']}", {"authorization": f"Bearer {ADMIN_TOKEN}"}
    assert proxy.http.get(url, headers=admin).json()["status"] == "pending"
    proxy.http.post(f"{url}/approve", headers=admin).raise_for_status()
    provider.always(reply(SEND))
    turn = agent.say("It is approved now.")
    assert (turn.session, turn.names, turn.arguments) == (before["session"], ["send_email"], [MAIL])
    assert proxy.http.get(url, headers=admin).json()["outcome"] == "released"
