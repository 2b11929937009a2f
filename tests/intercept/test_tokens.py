"""A user's token, and their team's account, at the intercepting door."""

import openai
import pytest

from support.oidc import mock_provider
from support.proxy import HELLO
from support.script import call, reply

RULES = """
identity: {issuer: '$ISSUER', audience: toolrein}
upstreams:
  lab: {url: $PROVIDER/v1, api_key_env: LAB_KEY}
agents:
  support: {groups: [support]}
  research: {groups: [research], upstream: lab}
"""
USERS = {"ana": {"groups": ["support"]}, "rui": {"groups": ["research"]}}
GEMINI = {"contents": [{"role": "user", "parts": [{"text": "Hello."}]}]}


def test_a_token_names_the_user_and_team_and_stays_on_our_side(start_door, upstream):
    with mock_provider(USERS) as login:
        door = start_door(RULES.replace("$ISSUER", login.issuer), env={"LAB_KEY": "the-labs-key"})
        tokens = {name: login.token(name) for name in USERS}
        for token in tokens.values():
            upstream.script(reply(call("look")))
            tools = [{"type": "function", "function": {"name": "look"}}]
            door.sdk().with_options(api_key=token).chat.completions.create(**HELLO, tools=tools)
        with pytest.raises(openai.AuthenticationError, match="audience"):
            door.sdk().with_options(api_key=login.token("ana", "wiki")).chat.completions.create(**HELLO)
    rows = [(row["agent"], row["user"], row["user_verified"]) for row in door.audit()]
    assert rows == [("support", "ana", True), ("research", "rui", True)]
    assert [each.headers.get("authorization") for each in upstream.requests] == [None, "Bearer the-labs-key"]

    http, claude = door.through(), HELLO | {"max_tokens": 9}
    for name, status in ("ana", 200), ("rui", 403):
        headers = {"x-api-key": tokens[name], "anthropic-version": "2023-06-01"}
        gemini = f"{upstream.root}/google/v1beta/models/test-model:generateContent?key={tokens[name]}"
        answers = [
            http.post(f"{upstream.root}/claude/v1/messages", json=claude, headers=headers),
            http.post(gemini, json=GEMINI),
        ]
        assert [each.status_code for each in answers] == [status, status]
    everything = repr([(each.path, each.headers) for each in upstream.requests]) + door.log
    assert not any(token.split(".")[2] in everything for token in tokens.values())
