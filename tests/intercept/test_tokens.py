"""A user's token at the intercepting door."""

import openai
import pytest

from support.oidc import mock_provider
from support.proxy import HELLO
from support.script import call, reply


def test_a_token_names_the_user_and_stays_on_our_side(start_door, upstream):
    with mock_provider({"ana": {"groups": ["support"]}}) as login:
        agents = "agents: {support: {groups: [support]}}"
        door = start_door(f"identity: {{issuer: '{login.issuer}', audience: toolrein}}\n{agents}")
        token, tools = login.token("ana"), [{"type": "function", "function": {"name": "look"}}]
        upstream.script(reply(call("look")))
        door.sdk().with_options(api_key=token).chat.completions.create(**HELLO, tools=tools)
        with pytest.raises(openai.AuthenticationError, match="audience"):
            door.sdk().with_options(api_key=login.token("ana", "wiki")).chat.completions.create(**HELLO)
    [row] = door.audit()
    assert (row["agent"], row["user"], row["user_verified"]) == ("support", "ana", True)
    assert token not in repr(upstream.last.headers) + door.log
