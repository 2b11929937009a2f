"""Own checks, through the installed proxy and the official SDK, against services on loopback."""

import asyncio
import json
import random
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from aiohttp import web

from support.agent import Agent
from support.approvals import approve, hold, in_background, noted, pending, reject
from support.chart import refuses_connections
from support.dashboards import need
from support.door import free_port
from support.proxy import Proxy, ProxyExited, eventually, first_on_path, json_lines
from support.script import call, reply
from toolrein.core.conversation import Tool
from toolrein.core.identity import Caller
from toolrein.core.risk import Risk
from toolrein.policy.own_checks import read_answer
from toolrein.policy.policy import Policy
from toolrein.policy.selection import select
from toolrein.rules.loader import load_rules

ROOT = Path(__file__).parents[2]
TOKEN = "crm-bearer-token"
KEY = "ghp_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"
RULES = """
defaults: {max_risk: high, on_deny: message}
approvals: {hold: 20s}
checks:
  crm: {url: "$SERVICE/private/?strict=true", timeout: 20s, token_env: CRM_TOKEN}
  hasty: {url: "$SERVICE/private/", timeout: 0.1s}
  gone: {url: "$CLOSED/private"}
tools:
  refund: {checks: [crm], redact: [pin], args: {amount: {max: 500}}}
  wire: {risk: high, checks: [crm]}
  both: {checks: [crm, hasty]}
  lost: {checks: [gone]}
  trial: {checks: [crm], mode: shadow}
  exec: {does: {code: code}}
tasks:
  strict: {restrict: {search: {checks: [crm]}}}
"""


def verdict(word, say=None):
    return {"result": {"verdict": word, "say": say}}


class Service:
    """`answer` is JSON, bytes, a response, or a function of the input that gives one. None never answers."""

    def __init__(self):
        self.reset()
        self._loop = asyncio.new_event_loop()
        app = web.Application()
        app.router.add_post("/private/", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()

    def reset(self):
        self.answer, self.inputs, self.requests, self.cancelled = {"result": True}, [], [], 0

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _handle(self, request):
        given = (await request.json())["input"]
        self.inputs.append(given)
        self.requests.append(request)
        try:
            while (answer := self.answer(given) if callable(self.answer) else self.answer) is None:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        if isinstance(answer, web.Response):
            return answer
        return web.Response(body=answer) if isinstance(answer, bytes) else web.json_response(answer)


@pytest.fixture(scope="module")
def shared_service():
    service = Service()
    with socket.socket() as closed:  # bound, so that the port is ours, and not listening
        closed.bind(("127.0.0.1", 0))
        nobody = f"http://127.0.0.1:{closed.getsockname()[1]}"
        service.rules = RULES.replace("$SERVICE", service.url).replace("$CLOSED", nobody)
        yield service
    service.close()


@pytest.fixture
def service(shared_service):
    shared_service.reset()
    return shared_service


@pytest.fixture(scope="module")
def proxy(shared_service, shared_provider, tmp_path_factory):
    env = {"CRM_TOKEN": TOKEN} | first_on_path(ROOT / "tests/faults/eager")
    with Proxy(tmp_path_factory.mktemp("proxy"), shared_provider, shared_service.rules, env=env) as proxy:
        yield proxy


@pytest.fixture
def send(proxy, provider, service, unique):
    def run(*calls, **options):
        provider.script(reply(*calls))
        return Agent(proxy, *{each.name for each in calls}, session=unique, **options).say()

    return run


def test_a_check_is_sent_the_call_without_its_secrets(send, service, unique, stream):
    arguments = {"to": "mei@example.com", "pin": "4921", "note": f"use {KEY}"}
    assert send(call("refund", **arguments), user="mei", stream=stream).arguments == [arguments]
    [given], [request] = service.inputs, service.requests
    sent = given.pop("arguments")
    assert sent["to"] == "mei@example.com"
    assert "4921" not in sent["pin"]
    assert KEY not in sent["note"]
    who = {"agent": "default", "user": "mei", "user_verified": False, "groups": [], "task": None}
    assert given == {"tool": "refund", "risk": "medium", "session": unique, **who}
    assert (request.headers["authorization"], request.query_string) == (f"Bearer {TOKEN}", "strict=true")


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ({"result": False, "decision_id": "1"}, "refused it."),
        (verdict("deny", "no such order"), "refused it: no such order."),
        ({}, "has no `result`"),
        ([True], "has no `result`"),
        ({"result": 1}, "is not true, false"),
        ({"result": {"verdict": "allow", "deny": True}}, "is not true, false"),
        (verdict(["allow"]), "is not true, false"),
        (b'{"result": false, "result": true}', "a key twice"),
        (b"\xff", "not valid JSON"),
        (b'{"result": true}' + b" " * 70_000, "over 64 KiB"),
        (lambda _: web.json_response({"result": True}, status=500), "HTTP 500"),
        (lambda _: web.Response(status=307, headers={"location": "/private/"}), "HTTP 307"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_answer_but_a_clear_yes_refuses(send, service, proxy, unique, answer, words):
    service.answer = answer
    turn = send(call("refund"))
    assert not turn.calls
    assert "the check `crm`" in turn.text
    assert words in turn.text
    assert (proxy.reasons(unique), len(service.inputs)) == (["check"], 1)


def test_a_slow_or_absent_service_refuses_and_its_url_stays_private(send, service, proxy):
    service.answer = lambda _: {"result": True} if service.cancelled else None
    turn = send(call("both"), call("lost"))
    assert not turn.calls
    assert "`hasty` failed: it did not answer in time" in turn.text
    assert "`gone` failed: the connection failed" in turn.text
    assert "/private" not in turn.text + proxy.log + json.dumps(proxy.audit())


def test_a_broken_connection_is_tried_once_more(send, service):
    def answer(_):
        if len(service.requests) == 1:
            service.requests[0].transport.abort()
        return {"result": True}

    service.answer = answer
    assert send(call("refund")).names == ["refund"]


def test_say_is_short_redacted_text(send, service, proxy, unique):
    service.answer = verdict("deny", f"{KEY} {TOKEN}\n![x](y) <img src=y> \x1b[2J" + " word" * 5000)
    text = send(call("refund")).text + proxy.audit(session=unique)[0]["detail"][:60]
    assert len(text) < 500
    assert not any(each in text for each in (KEY, TOKEN, "\x1b", "\n!"))
    assert "![x] (y) < img" in text


def test_a_refused_call_is_not_posted_and_a_yes_loosens_nothing(send, service, proxy):
    assert not send(call("refund", amount=501)).calls
    assert not service.inputs
    held = hold(proxy, lambda: send(call("wire")))
    reject(proxy, held.id)
    assert not held.turn.calls
    assert len(service.inputs) == 1


def test_the_calls_of_a_reply_are_checked_at_once(send, service):
    service.answer = lambda given: {"result": given["arguments"]["n"] != 2} if service.inputs[3:] else None
    assert send(*(call("refund", n=n) for n in range(4))).arguments == [{"n": 0}, {"n": 1}, {"n": 3}]


def test_the_wait_for_a_check_is_part_of_the_requests_duration(send, service, proxy, unique):
    service.answer = lambda _: time.sleep(0.3) or {"result": True}
    assert send(call("refund")).calls
    events = json_lines(proxy.cli("audit", "export", "--events", "--session", unique).stdout)
    assert [each["duration_ms"] >= 300 for each in events if each["kind"] == "request"] == [True]


def test_an_approval_waives_the_reason_that_was_shown(send, service, proxy):
    service.answer = verdict("ask", "a new customer")
    held = hold(proxy, lambda: send(call("refund")))
    assert "a new customer" in json.dumps(held.listed)
    approve(proxy, held.id)
    assert (held.turn.names, len(service.inputs)) == (["refund"], 2)


def test_an_approvers_edit_is_checked(send, service, proxy):
    service.answer = lambda given: {"result": given["arguments"]["to"] == "A"}
    held = hold(proxy, lambda: send(call("wire", to="A")))
    approve(proxy, held.id, args={"to": "B"})
    assert not held.turn.calls
    assert [each["arguments"] for each in service.inputs] == [{"to": "A"}, {"to": "B"}]


def test_a_reason_that_keeps_changing_ends_in_a_refusal(send, service, proxy):
    service.answer = lambda _: verdict("ask", f"ticket {len(service.inputs)}")
    held = hold(proxy, lambda: send(call("refund")))
    approve(proxy, held.id)
    second = noted(held.turn)
    assert "ticket 2" in json.dumps(pending(proxy)[second])
    approve(proxy, second)
    turn = send(call("refund"))
    assert not turn.calls
    assert "no approval can cover it" in turn.text


def test_new_rules_during_a_check_do_not_ask_it_again(send, service, proxy):
    service.answer = None
    turn = in_background(lambda: send(call("refund"), stream=True))
    eventually(lambda: service.inputs)
    assert proxy.edit_rules(service.rules + "loops: {repeats: 9}\n")
    service.answer = {"result": True}
    assert (turn.result(30).names, len(service.inputs)) == (["refund"], 1)
    assert any(line.startswith(":") for line in turn.result().response.text.splitlines())  # keep-alives


def test_a_client_that_leaves_cancels_the_check(proxy, provider, service, unique):
    service.answer = None
    provider.script(reply(call("refund")))
    with proxy.leaving({"x-toolrein-session": unique}, tools=Agent(proxy, "refund").tools):
        eventually(lambda: service.inputs)
    eventually(lambda: service.cancelled)
    assert eventually(lambda: proxy.reasons(unique)) == ["error"]


def test_a_check_under_restrict_holds_for_its_task_alone(send, service):
    service.answer = {"result": False}
    assert send(call("search")).calls
    assert not send(call("search", q=1), task="strict").calls


def test_a_scripts_calls_are_checked(send, service, proxy):
    service.answer = lambda given: {"result": given["arguments"]["amount"] < 9}
    assert send(call("exec", code="await tools.refund({amount: 1})")).calls
    turn = send(call("exec", code="await tools.refund({amount: 2}); await tools.refund({amount: 9, pin: 7})"))
    assert {"amount": 9, "pin": "[REDACTED:field]"} in [each["arguments"] for each in service.inputs]
    assert "`refund`: the check `crm` refused it" in turn.text
    held = hold(proxy, lambda: send(call("exec", code="await tools[pick()]({amount: 9})")))
    assert "cannot be asked" in json.dumps(held.listed)
    reject(proxy, held.id)
    assert not held.turn.calls


def test_a_hosted_tool_with_checks_is_hidden(tmp_path):
    rules = (
        "checks: {crm: {url: 'http://127.0.0.1:1'}}\ntools: {web: {checks: crm}, mcp.a.pay: {checks: crm}}"
    )
    (tmp_path / "rules.yaml").write_text(rules)
    tools = [Tool(name, hosted=True) for name in ("web", "mcp.a", "mcp.b")]
    selection = select(Policy(load_rules(tmp_path)), Caller("default", "s", None, None, Risk.HIGH), tools)
    assert set(selection.violations) == {"web", "mcp.a"}


def test_a_shadow_entry_is_recorded_and_barely_waited_for(send, service, proxy, unique):
    service.answer = lambda given: {"result": False} if given["arguments"]["n"] == 1 else None
    assert len(send(call("trial", n=1), call("trial", n=2)).calls) == 2
    quick, slow = proxy.audit(session=unique)
    assert (quick["verdict"], quick["reason"], quick["shadow"]) == ("denied", "check", True)
    assert "too slow" in slow["notes"][0]


def test_shadow_mode_records_and_releases(start_proxy, provider, service):
    proxy = start_proxy(service.rules + "mode: shadow\n", env={"CRM_TOKEN": TOKEN})
    service.answer = {"result": False}
    provider.script(reply(call("refund", amount=1), call("refund", amount=501)))
    assert len(Agent(proxy, "refund", session="s").say().calls) == 2
    assert (proxy.reasons("s"), len(service.inputs)) == (["check", "guard"], 1)


def test_a_missing_token_stops_a_start_and_a_reload(start_proxy, proxy, service):
    with pytest.raises(ProxyExited, match=r"rules.yaml:5: the variable CRM_TOKEN is not set"):
        start_proxy(service.rules)
    assert not proxy.edit_rules(service.rules.replace("CRM_TOKEN", "OTHER_TOKEN"))
    assert proxy.edit_rules(service.rules)


def test_replay_says_that_it_cannot_redo_a_check(send, service, proxy, unique):
    send(call("refund", amount=1), call("refund", amount=501))
    [unknown] = json_lines(proxy.cli("replay", "--session", unique, "--json").stdout)
    assert unknown["cannot_tell"] == [{"why": "the check `crm` is not asked again", "rule": "rules.yaml:9"}]
    assert len(service.inputs) == 1


def test_a_damaged_answer_is_a_yes_only_if_it_says_so():
    chance, whole = random.Random(7), json.dumps(verdict("deny", "allow")).encode()
    for _ in range(2000):
        start, end = sorted(chance.sample(range(len(whole) + 1), 2))
        damaged = whole[:start] + chance.randbytes(chance.randrange(3)) + whole[end:]
        if read_answer(damaged).verdict == "allow":
            assert json.loads(damaged) == {"result": {"verdict": "allow"}}


def test_the_example_service_judges_refunds(start_proxy, provider):
    folder, port = ROOT / "examples/check_service", str(free_port())
    with subprocess.Popen(
        [sys.executable, "-u", folder / "service.py", port], stdout=subprocess.PIPE
    ) as example:
        try:
            rules = (folder / "rules.yaml").read_text().replace("8181", port)
            proxy = start_proxy(rules + "approvals: {hold: 0}\n")
            assert b"Running on" in example.stdout.readline()
            refunds = [("A1", 30), ("A1", 50), ("A2", 50)]
            provider.script(reply(*(call("refund", order=order, amount=n) for order, n in refunds)))
            assert Agent(proxy, "refund").say().arguments == [{"order": "A1", "amount": 30}]
            verdicts = {tuple(each["arguments"].values()): each["verdict"] for each in proxy.audit()}
            assert [verdicts[each] for each in refunds] == ["allowed", "denied", "pending"]
        finally:
            example.kill()


def test_open_policy_agent_answers_by_the_policy_in_the_manual(start_proxy, provider, tmp_path):
    page = (ROOT / "docs/rules/checks.md").read_text(encoding="utf-8")
    (tmp_path / "tools.rego").write_text(re.search(r"```rego\n(.*?)```", page, re.DOTALL)[1])
    port = free_port()
    address = f"127.0.0.1:{port}"
    offline = ["--skip-version-check", "--disable-telemetry"]
    command = [need(shutil.which("opa"), "opa"), "run", "--server", *offline, "--addr", address, "tools.rego"]
    rules = f"""
approvals: {{hold: 0}}
checks:
  opa: {{url: "http://{address}/v1/data/tools/verdict", timeout: 20s}}
  typo: {{url: "http://{address}/v1/data/tools/verdikt", timeout: 20s}}
tools: {{refund: {{checks: opa}}, wire: {{checks: typo}}}}
"""
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as opa:
        try:
            proxy = start_proxy(rules)
            eventually(lambda: not refuses_connections(port))
            provider.script(reply(call("refund", amount=100), call("refund", amount=101), call("wire")))
            turn = Agent(proxy, "refund", "wire").say()
        finally:
            opa.kill()
    assert turn.arguments == [{"amount": 100}]
    assert "only finance refunds over 100" in json.dumps(pending(proxy)[noted(turn)])
    assert "`typo` failed: its answer has no `result`" in turn.text
