"""A call id that toolrein makes reaches the upstream in the form that its model demands."""

import re

import pytest

from support.approvals import SEND, approve, noted
from support.history import assert_only_grows
from support.provider import reply
from support.script import Call

RULES = """
defaults: {max_risk: high}
tools:
  "send_*": {risk: high}
  wipe: {deny: true}
approvals: {hold: 0.1s, resume: automatic}
"""
NINE = "[a-zA-Z0-9]{9}"


def sent_ids(provider):
    messages = provider.last.json["messages"]
    calls = [call["id"] for message in messages for call in message.get("tool_calls") or ()]
    assert calls == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    return calls


@pytest.mark.parametrize("model", ["kimi-k2", "an-alias"])
def test_kimi_gets_its_own_id_back_in_every_conversation(agent, provider, unique, model):
    own, given = f"functions.{unique}:0", []
    for _ in range(2):
        provider.script(reply(Call(unique, "{}", own)), reply(text="Done."))
        app = agent(unique)
        given.append(app.say(model=model).calls[0].id)
        app.give(model=model)
        assert sent_ids(provider) == [own]
    assert given[0] != given[1]


def test_an_id_that_kimi_repeats_is_numbered_on_alike_in_every_turn(agent, provider, unique):
    provider.script(
        *[reply(Call(unique, f'{{"n": {n}}}', f"functions.{unique}:0")) for n in range(3)], reply(text="Ok.")
    )
    app = agent(unique)
    app.say()
    for _ in range(3):
        app.give()
    assert sent_ids(provider) == [f"functions.{unique}:{number}" for number in range(3)]
    assert_only_grows(provider.requests)


def test_a_repeated_id_reaches_mistral_as_nine_characters(agent, provider, unique):
    provider.script(*[reply(Call("read", f'{{"n": {n}}}', "null")) for n in range(2)], reply(text="Done."))
    app = agent("read")
    app.say(model="devstral-small")
    app.give(model="devstral-small")
    app.give(model="devstral-small")
    assert re.fullmatch(NINE, sent_ids(provider)[1])


def test_a_refused_call_goes_back_to_mistral_with_nine_characters(agent, provider):
    provider.script(reply(Call("wipe", "{}", "null")), reply(text="Sorry."))
    agent("read", "wipe").say(model="mistral-large")
    (made,) = sent_ids(provider)
    assert re.fullmatch(NINE, made)


@pytest.mark.parametrize(
    ("model", "form"),
    [("mistral-large", NINE), ("kimi-k2", "functions.send_email:0"), ("gpt-5", r"call_\w{24}")],
)
def test_a_resumed_call_has_an_id_in_the_models_form(agent, proxy, provider, unique, model, form):
    provider.script(reply(SEND), reply(text="Sent."))
    app = agent("send_email", session=unique)
    approve(proxy, noted(app.say(model=model)))
    assert app.say("Go on.", model=model).names == ["send_email"]
    app.give(model=model)
    (made,) = sent_ids(provider)
    assert re.fullmatch(form, made)


def test_kimi_gets_its_own_id_back_in_responses(proxy, provider, unique):
    own = f"functions.{unique}:0"
    options = {"model": "kimi-k2", "store": False, "tools": [{"type": "function", "name": unique}]}
    for _ in range(2):
        provider.script(reply(Call(unique, "{}", own)), reply(text="Done."))
        items = [{"role": "user", "content": "Go."}]
        (call,) = proxy.client().responses.create(input=items, **options).output
        items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": "ok"}]
        proxy.client().responses.create(input=items, **options)
        assert [item["call_id"] for item in provider.last.json["input"][1:]] == [own, own]
    assert call.call_id != own
