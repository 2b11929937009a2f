"""Secrets and personal data stay on our side of the provider."""

import json
import re

import anthropic
import pytest

from support.approvals import approve, noted, pending, stored
from support.conformance import DIALECTS, LOOK, assert_only_grows, only
from support.provider import call, reply
from support.proxy import sha256

KEY = "ghp" + "_" + "Zq8Lm3Vt7Xc1Rb5N" + "w9Kd2Hf6Js4Yp0GaUe3T"
PASSWORD = "plum" + "-Harbour" + "-71"  # known for a secret only by the words before it
MAIL = "mei.lin@example.com"
TOOLS = "look", "read", "login", "post", "deploy", "mail"
AGENTS = {name: {"key_sha256": sha256(key)} for name, key in [("one", "client-key"), ("two", "other-key")]}
RULES = (
    "limits:",
    f"""  login: {{unmask: true}}
  deploy: {{risk: high, unmask: true}}
  mail: {{args: {{to: {{domains: [example.com]}}}}}}
redact: {{upstream: [secrets, pii]}}
agents: {json.dumps(AGENTS)}
limits:""",
)


@pytest.fixture(scope="module")
def proxy(serve):
    return serve(RULES, ("25s", "0.05s, resume: model"))


def placeholders(request):
    found = re.findall(r"\[\[\w+:[0-9a-f]{16}\]\]", json.dumps(request.stored) + request.body.decode())
    return list(dict.fromkeys(found))


def passing_on(tool, field="value"):
    """A model that puts the first placeholder that it has read in a call."""
    return lambda request: reply(call(tool, **{field: placeholders(request)[0]}))


def assert_kept_in(proxy, provider, *secrets):
    assert [each.problem for each in provider.requests if each.problem] == []
    for secret in secrets:
        assert [n for n, each in enumerate(provider.requests) if secret.encode() in each.body] == []
        assert secret.encode() not in stored(proxy)
        assert secret not in proxy.log


def test_text_gets_personal_data_back_but_no_secret(agent, proxy, provider):
    provider.script(lambda request: reply(text="To {} goes {} [[".format(*placeholders(request))))
    app = agent(*TOOLS)
    turn = app.say(f"Send {MAIL} this: {KEY}")
    mail, key = placeholders(provider.last)
    assert mail.startswith("[[email:") and key.startswith("[[github")
    assert turn.text == f"To {MAIL} goes {key} [["
    app.say(f"Again, {MAIL}: {KEY}")
    assert provider.last.seen[-2:] == [
        ("model", f"To {mail} goes {key} [["),
        ("user", f"Again, {mail}: {key}"),
    ]
    assert_only_grows(provider.requests)
    assert_kept_in(proxy, provider, KEY, MAIL)


@pytest.mark.parametrize("words", [f"Use {KEY}", f"password: {PASSWORD}"], ids=["by_shape", "by_context"])
def test_a_secret_goes_only_into_a_tool_that_may_have_it(agent, proxy, provider, words):
    secret = words.split()[-1]
    provider.script(reply(LOOK), passing_on("post"), passing_on("login"))
    app = agent(*TOOLS)
    app.say()
    turn = app.give(words)
    assert (turn.names, turn.arguments) == (["login"], [{"value": secret}])
    app.give(f"Signed in with {secret} just now.")
    app.say("Thanks.")
    assert proxy.reasons(turn.session) == [None, "secret", None]
    assert secret not in json.dumps(proxy.calls(turn.session))
    assert_only_grows(provider.requests)
    assert_kept_in(proxy, provider, secret)


def test_guards_judge_the_real_value_and_a_re_ask_does_not_reveal_it(agent, proxy, provider):
    outsider = "kai@elsewhere.org"
    provider.script(
        lambda request: reply(call("mail", to=placeholders(request)[1]), text=placeholders(request)[1]),
        passing_on("mail", "to"),
    )
    app = agent(*TOOLS)
    turn = app.say(f"Write to {MAIL} and {outsider}")
    assert turn.arguments == [{"to": MAIL}]
    assert proxy.reasons(turn.session) == ["guard", None]
    app.give("Sent.")
    assert_kept_in(proxy, provider, MAIL, outsider)


@pytest.mark.parametrize("words", [f"Use {KEY}", f"password: {PASSWORD}"], ids=["by_shape", "by_context"])
def test_a_late_approval_keeps_the_secret_in(agent, proxy, provider, words):
    secret = words.split()[-1]
    provider.script(passing_on("deploy"), passing_on("deploy"))
    app = agent(*TOOLS)
    approval = noted(app.say(words))
    assert secret not in json.dumps(pending(proxy))
    approve(proxy, approval)
    turn = app.say("Any news?")
    assert turn.arguments == [{"value": secret}]
    app.give("Deployed.")
    assert_kept_in(proxy, provider, secret)


def test_an_edit_may_copy_a_weak_password_with_its_line(agent, proxy, provider):
    compose = "POSTGRES_PASSWORD: postgres\nimage: postgres"
    provider.script(
        passing_on("post"),
        lambda request: reply(call("post", old=f"POSTGRES_PASSWORD: {placeholders(request)[0]}")),
    )
    app = agent(*TOOLS)
    turn = app.say(compose)
    assert turn.arguments == [{"old": "POSTGRES_PASSWORD: postgres"}]
    assert proxy.reasons(turn.session) == ["secret", None]
    app.give("Still image: postgres")
    assert provider.last.results[-1] == "Still image: postgres"
    assert_kept_in(proxy, provider, "PASSWORD: postgres")


@pytest.mark.parametrize(("wanted", "as_type"), [("integer", int), ("number", int), ("string", str)])
def test_a_card_in_a_json_number_is_masked_and_comes_back_as_the_schema_wants(
    proxy, provider, wanted, as_type
):
    card = 4111111111111111
    schema = {"type": "object", "properties": {"card": {"type": wanted}}}
    made = {"type": "tool_use", "id": "toolu_000000001", "name": "look", "input": {"card": card, "n": 2}}
    messages = [
        {"role": "user", "content": f"Pay again, with a {wanted}."},
        {"role": "assistant", "content": [made]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": made["id"], "content": "Done."}]},
    ]
    provider.script(passing_on("look", "card"))
    tools = [{"name": "look", "input_schema": schema}]
    with anthropic.Anthropic(base_url=proxy.root, api_key="client-key", max_retries=0) as client:
        answer = client.messages.create(model="test-model", max_tokens=9, messages=messages, tools=tools)
    assert answer.content[-1].input == {"card": as_type(card)}
    assert provider.last.json["messages"][1]["content"][0]["input"]["n"] == 2
    assert_kept_in(proxy, provider, str(card))


def test_a_cut_result_shows_no_half_of_a_secret(agent, proxy, provider):
    provider.script(reply(call("read")))
    app = agent(*TOOLS)
    app.say()
    app.give(f"{MAIL} ".ljust(179, ".") + f" {KEY} and more")
    assert "cut off" in provider.last.results[-1]
    assert_kept_in(proxy, provider, KEY[:10], MAIL)


@only("chat", "responses")
def test_a_secret_known_by_its_context_stays_masked_once_that_is_trimmed(agent, proxy, provider, unique):
    provider.script(passing_on("login"))
    app = agent(*TOOLS, session=unique)
    assert app.say(f"password: {PASSWORD}").arguments == [{"value": PASSWORD}]
    app.history[0] = {"role": "user", "content": "Sign in."}
    app.give("Done.")
    assert [n for n, each in enumerate(provider.requests) if PASSWORD.encode() in each.body] == []


@only(*DIALECTS)
def test_one_agents_placeholder_means_nothing_to_another(agent, provider):
    agent().say(f"{MAIL} {KEY}")
    mail, key = placeholders(provider.last)
    provider.script(reply(call("login", value=key), text=mail))
    turn = agent("login", key="other-key").say(f"{MAIL} {KEY}")
    assert len({mail, key, *placeholders(provider.last)}) == 4
    assert (turn.text, turn.arguments) == (mail, [{"value": key}])


def test_the_system_prompt_and_arguments_are_masked_but_not_images(proxy, provider):
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,AAAA/{KEY}"}}
    made = {
        "id": "c1",
        "type": "function",
        "function": {"name": "look", "arguments": json.dumps({"at": KEY})},
    }
    messages = [
        {"role": "system", "content": f"Use {KEY}"},
        {"role": "user", "content": [{"type": "text", "text": KEY}, image]},
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "c1", "content": "Done."},
    ]
    proxy.post({"authorization": "Bearer client-key"}, messages=messages).raise_for_status()
    (key,) = placeholders(provider.last)
    assert provider.last.body.count(key.encode()) == 3
    assert provider.last.json["messages"][1]["content"][1] == image


@only("anthropic")
def test_signed_thinking_is_left_alone(agent, provider):
    thought = "Perhaps ask ada@example.com."
    provider.script(reply(LOOK, reasoning=thought))
    app = agent(*TOOLS)
    app.say(f"Use {KEY}")
    assert app.give("Done.").text == "OK."
    assert provider.last.json["messages"][1]["content"][0]["thinking"] == thought


def test_a_placeholder_depends_on_the_stores_key_alone(start_proxy, provider):
    def masked_by(proxy):
        proxy.post(messages=[{"role": "user", "content": f"{KEY} {MAIL}"}]).raise_for_status()
        assert MAIL in provider.last.seen[0][1]  # nobody asked for `pii`
        (key,) = placeholders(provider.last)
        return key

    first, second = (start_proxy("redact: {upstream: [secrets]}") for _ in range(2))
    before = masked_by(first)
    first.restart()
    assert masked_by(first) == before != masked_by(second)
