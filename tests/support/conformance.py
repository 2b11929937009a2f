"""What the conformance tests share: their rules, and checks that hold in every dialect."""

from concurrent.futures import Future
from itertools import pairwise

import pytest

from support.proxy import Proxy, json_lines
from support.script import call, reply

DIALECTS = ["chat", "responses", "anthropic", "gemini", "converse"]
RULES = """
upstreams:
  openai: {url: $PROVIDER/v1}
  anthropic: {url: $PROVIDER}
  gemini: {url: $PROVIDER}
  bedrock: {provider: bedrock, region: us-east-1, url: $PROVIDER}
defaults: {max_risk: high}
tools:
  wipe: {deny: true}
  launch: {risk: critical}
  web_search: {deny: true}
  google_search: {deny: true}
  web.search: {deny: true}
  room.search: {deny: true}
  "code*": {cost: 0.03}
  pay: {args: {amount: {max: 100}}}
  read: {max_result: 200}
  "scarce_*": {rate: 1/hour}
  send_email: {risk: high}
limits:
  - {per: session, usd: 1}
loops: {repeats: 3}
prices:
  test-model: {input: 10, output: 20, cache_read: 1}
approvals: {hold: 25s}
"""
AWS = {"AWS_ACCESS_KEY_ID": "proxy-id", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_EC2_METADATA_DISABLED": "true"}
UNSEEN = "§unseen"
# A mock splits arguments into fragments, so a leak is looked for by a mark that no split can break.
LEAKS = "§", "u00a7", "unseen"
LOOK = call("look", at="门 🚪")
PAY = call("pay", amount=5)
OVERPAY = call("pay", amount=5000, memo=UNSEEN)


def only(*dialects):
    return pytest.mark.parametrize("dialect", dialects)


class AuditedProxy(Proxy):
    """Hundreds of tests share one log, so it is read a session at a time."""

    def calls(self, session, *fields):
        rows = self._listed("list", "--json", "--session", session)
        return [tuple(row[field] for field in fields) for row in rows] if fields else rows

    def reasons(self, session):
        return [row["reason"] for row in self.calls(session)]

    def model_requests(self, session):
        return [
            each
            for each in self._listed("export", "--events", "--session", session)
            if each["kind"] == "request"
        ]

    def _listed(self, *args):
        result = self.cli("audit", *args)
        assert result.exit_code == 0, result.output
        return json_lines(result.stdout)


def attempt(work, *args):
    """Run it now, and keep a failure for the one test that it concerns."""
    outcome = Future()
    try:
        outcome.set_result(work(*args))
    except Exception as error:
        outcome.set_exception(error)
    return outcome


def assert_unseen(response):
    assert not [mark for mark in LEAKS if mark in response.text.lower()]


def assert_only_grows(requests):
    """The model reads each request as the last one and more, with the same tools."""
    assert len(requests) > 1
    for earlier, later in pairwise(requests):
        assert later.seen[: len(earlier.seen)] == earlier.seen
        assert later.tools == earlier.tools


def assert_goes_on(app, provider, turn):
    """The provider takes two more exchanges, one with a call in it."""
    if turn.calls:
        assert app.give(*["Done."] * len(turn.calls)).text == "OK."
    provider.script(reply(LOOK, text="Looking."))
    assert app.say("And now?").names == ["look"]
    assert app.give("A door.").text == "OK."
    assert provider.last.results[-1] == "A door."
    assert [each.problem for each in provider.requests if each.problem] == []
