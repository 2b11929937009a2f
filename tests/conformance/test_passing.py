"""What no rule touches passes unchanged, and what cannot be governed does not pass."""

import json

import pytest

from support import anthropic_messages, chat, converse, gemini
from support.apps import Failed
from support.conformance import DIALECTS, LOOK, OVERPAY, only
from support.provider import call, reply

NOVEL = {"x_novel": {"z": 10**30 + 1, "a": ["é", None, 1.5]}}
PROVIDERS = {
    "chat": chat,
    "responses": chat,
    "anthropic": anthropic_messages,
    "gemini": gemini,
    "converse": converse,
}
KEYS = {
    "responses": {"authorization": "Bearer client-key"},
    "anthropic": {"x-api-key": "client-key", "anthropic-version": "2023-06-01"},
    "gemini": {"x-goog-api-key": "client-key"},
}
UNGOVERNED = [
    ("responses", "POST /v1/batches"),
    ("responses", "GET /v1/files/file-1/content"),
    ("anthropic", "POST /v1/messages/batches"),
    ("anthropic", "GET /v1/messages/batches/msgbatch_1/results"),
    ("anthropic", "POST /v1/sessions"),
    ("gemini", "POST /v1beta/models/test-model:batchGenerateContent"),
    ("gemini", "POST /v1beta/interactions"),
]


def message_of(dialect, response):
    """The message of an error, which must have the dialect's shape."""
    body = response.json()
    if dialect == "converse":
        assert response.headers["x-amzn-errortype"].endswith("Exception")
        return body["message"]
    error = body["error"]
    if dialect == "anthropic":
        assert body["type"] == "error" and error["type"].endswith("_error")
    elif dialect == "gemini":
        assert error["code"] == response.status_code and error["status"].isupper()
    else:
        assert {"type", "param", "code"} <= error.keys()
    return error["message"]


@only(*DIALECTS)
def test_an_untouched_request_arrives_as_it_was_sent(agent, provider):
    app = agent("look", headers={"x-novel": "kept", "anthropic-beta": "a-1,b-2"})
    app.extra = NOVEL
    app.say()
    assert json.dumps(provider.last.json) == json.dumps(json.loads(app.sent.content))
    assert provider.last.path == app.sent.url.raw_path.decode()
    assert (provider.last.headers["x-novel"], provider.last.headers["anthropic-beta"]) == ("kept", "a-1,b-2")
    assert not [name for name in provider.last.headers if name.lower().startswith("x-toolrein")]


@only(*DIALECTS)
def test_unknown_fields_and_long_numbers_outlive_our_edits(agent, provider):
    provider.script(reply(OVERPAY, call("look", at=10**30 + 1), extra=NOVEL))
    app = agent("look", "pay", "wipe")
    app.extra = NOVEL
    turn = app.say()
    assert json.dumps(provider.last.json["x_novel"]) == json.dumps(NOVEL["x_novel"])
    assert turn.arguments == [{"at": 10**30 + 1}]
    assert f'"x_novel":{{"z":{10**30 + 1},' in turn.response.text.replace(" ", "")


@only(*DIALECTS)
def test_the_providers_error_is_relayed_as_it_is(agent, provider, dialect):
    complaint = PROVIDERS[dialect].error(400, "The prompt is too long.")
    provider.script(complaint)
    app = agent("look")
    with pytest.raises(Failed, match="too long"):
        app.say()
    assert (app.response.status_code, app.response.content) == (400, complaint.parts[0])


@only(*DIALECTS)
def test_our_error_has_the_dialects_shape(agent, provider, dialect):
    app = agent("look", task="juggling")
    with pytest.raises(Failed, match="task"):
        app.say()
    assert (app.response.status_code, app.response.headers["x-should-retry"]) == (400, "false")
    assert "task" in message_of(dialect, app.response)
    assert provider.requests == []


@pytest.mark.parametrize(("dialect", "route"), UNGOVERNED)
def test_a_route_that_could_carry_calls_is_refused(proxy, provider, dialect, route):
    response = proxy.http.request(*route.split(), headers=KEYS[dialect])
    assert response.status_code == 404
    assert "passthrough" in message_of(dialect, response)
    assert provider.requests == []


@only("responses")
def test_a_background_reply_is_refused(agent, provider):
    app = agent("look")
    app.extra = {"background": True}
    with pytest.raises(Failed, match="background"):
        app.say()
    assert (app.response.status_code, provider.requests) == (400, [])


@only("responses")
def test_a_websocket_is_told_to_use_http(proxy, provider, dialect):
    upgrade = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}
    upgrade["sec-websocket-key"] = "A" * 22 + "=="
    assert proxy.http.get("/v1/responses", headers=KEYS[dialect] | upgrade).status_code == 426
    assert provider.requests == []


@only("responses_conversation")
def test_a_conversation_can_be_made_through_the_proxy(agent, provider):
    app = agent("look")
    app.conversation = app.sdk.conversations.create().id
    provider.script(reply(LOOK))
    assert app.say().names == ["look"]
