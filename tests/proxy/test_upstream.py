"""When the provider fails, stalls or is left waiting."""

import gzip
import json
import socket

import openai
import pytest

from support.agent import Agent
from support.chat import DONE, chunk, completion, error, frames, tool
from support.provider import DROP, Gate, call, raw, raw_json, reply, sse
from support.proxy import eventually

RULES = """
defaults: {on_deny: message}
upstreams:
  openai: {url: $PROVIDER/v1}
  once: {url: $PROVIDER/v1, models: [once], retries: 0}
  hasty: {url: $PROVIDER/v1, models: [hasty], retries: 0, timeout: 0.3}
"""
HELLO = [{"role": "user", "content": "Hello."}]
NOW = {"retry-after": "0"}


def test_with_no_key_of_ours_the_clients_is_forwarded(agent, provider):
    agent(key="the-clients-own").say()
    assert provider.last.headers["authorization"] == "Bearer the-clients-own"
    assert provider.root.endswith(provider.last.headers["host"])


def test_connections_are_pooled(agent, provider):
    for _ in range(10):
        agent().say()
    assert len({request.port for request in provider.requests}) <= 3


def test_one_clients_cookie_is_not_sent_for_another(proxy, provider):
    provider.script(raw_json(completion({"content": "Hi."}), headers={"set-cookie": "who=first"}))
    Agent(proxy).say()
    Agent(proxy).say()
    assert "cookie" not in provider.last.headers


@pytest.mark.parametrize(
    ("status", "model"), [(400, "test-model"), (401, "test-model"), (429, "once"), (503, "once")]
)
def test_a_providers_error_is_relayed_as_it_is(proxy, provider, stream, status, model):
    headers = {"content-type": "text/html", "x-request-id": "req_1", "retry-after": "1"}
    provider.script(raw(b"<h1>No \xff</h1>", status=status, headers=headers))
    response = proxy.post(model=model, stream=stream)
    assert (response.status_code, response.content) == (status, b"<h1>No \xff</h1>")
    assert {name: response.headers[name] for name in headers} == headers
    assert "x-should-retry" not in response.headers
    assert len(provider.requests) == 1


def test_a_providers_error_event_is_relayed(proxy, provider):
    event = {"error": {"message": "Overloaded.", "code": "busy"}}
    provider.script(sse(chunk(role="assistant", content="Hi."), event))
    assert frames(proxy.post(stream=True).text)[1:] == [event]


@pytest.mark.parametrize(
    "failure",
    [error(429, "Slow down.", NOW), error(503, "Busy.", NOW), raw(DROP)],
    ids=["429", "503", "dropped"],
)
def test_a_passing_failure_is_retried(agent, proxy, provider, failure):
    provider.script(failure, reply(call("search")))
    turn = agent("search").say()
    assert turn.names == ["search"]
    first, second = provider.requests
    assert first.body == second.body
    assert len(proxy.audit(session=turn.session)) == 1


def test_our_retries_do_not_multiply_with_the_sdks(proxy, provider, stream):
    provider.always(error(500, "Still broken.", NOW))
    with pytest.raises(openai.InternalServerError, match="Still broken"):
        proxy.client(max_retries=2).chat.completions.create(model="test-model", messages=HELLO, stream=stream)
    assert len(provider.requests) == 3


def test_the_sdks_own_retry_gets_one_attempt(proxy, provider):
    provider.always(error(500, "Broken.", NOW))
    assert proxy.post(headers={"x-stainless-retry-count": "1"}).status_code == 500
    assert len(provider.requests) == 1


def test_a_long_retry_after_is_left_to_the_client(proxy, provider):
    provider.always(error(429, "Later.", {"retry-after": "60"}))
    response = proxy.post()
    assert (response.status_code, response.headers["retry-after"]) == (429, "60")
    assert len(provider.requests) == 1


def test_a_short_retry_after_is_waited_out(proxy, provider):
    provider.script(error(429, "Soon.", {"retry-after": "1"}))
    response = proxy.post()
    assert response.status_code == 200
    assert provider.requests[1].time - provider.requests[0].time > 0.9


def test_nothing_is_retried_once_the_client_has_a_byte(proxy, provider):
    provider.script(sse(chunk(role="assistant", content="Half a sen"), DROP))
    text, failure = frames(proxy.post(stream=True).text)
    assert text["choices"][0]["delta"]["content"] == "Half a sen"
    assert failure["error"]["message"]
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    "answer",
    [
        raw(b"", status=307, headers={"location": "/v1/elsewhere"}),
        raw(b"<html>Sign in</html>", headers={"content-type": "text/html"}),
        raw(b'{"choices": [{"message"'),
        raw(b'{"choices": [{"message"', DROP),
        raw_json(["not", "a", "reply"]),
        raw_json({"choices": "none"}),
    ],
    ids=["redirect", "html", "cut", "dropped", "list", "shape"],
)
def test_what_is_not_a_reply_is_a_502(proxy, provider, stream, answer):
    provider.script(answer)
    response = proxy.post(model="once", stream=stream)
    assert response.status_code == 502
    assert response.json()["error"]["message"]
    assert len(provider.requests) == 1


def test_a_compressed_reply_is_judged(proxy, provider, stream):
    calls = [{"index": 0, "id": "x", "type": "function", "function": {"name": "invented", "arguments": "{}"}}]
    plain = sse(chunk("stop", role="assistant", tool_calls=calls), DONE)
    if not stream:
        plain = raw(json.dumps(completion({"tool_calls": calls})).encode())
    provider.script(
        raw(gzip.compress(b"".join(plain.parts)), headers={**plain.headers, "content-encoding": "gzip"})
    )
    assert "`invented` was not run" in Agent(proxy, "search", stream=stream).say().text


def test_a_silent_provider_is_a_504(proxy, provider, stream):
    provider.script(raw(Gate()))
    assert proxy.post(model="hasty", stream=stream).status_code == 504
    eventually(lambda: provider.last.cancelled)


def test_a_stream_that_stalls_ends_in_an_error(proxy, provider):
    provider.script(reply(call("search"), text="Hi.", gate=Gate()))
    with pytest.raises(openai.APIError) as caught:
        Agent(proxy, "search", stream=True).say(model="hasty")
    assert caught.value.code == "upstream_timeout"


def test_an_unreachable_provider_is_a_502(proxy, provider):
    with socket.socket() as deaf:  # bound, so the port is ours, but not listening
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        assert proxy.edit_rules(
            f"upstreams: {{deaf: {{url: '{url}', models: [deaf], retries: 1}}}}", "deaf.yaml"
        )
        response = proxy.post(model="deaf")
    assert (response.status_code, response.json()["error"]["code"]) == (502, "upstream_unreachable")


def test_a_client_that_leaves_cancels_the_request_and_gets_no_call(proxy, provider, stream):
    provider.script(reply(call("abandoned"), text="Hi.", gate=Gate()))
    with proxy.leaving(stream=stream, tools=[tool("abandoned")]):
        eventually(lambda: provider.requests)
    eventually(lambda: provider.last.cancelled)
    assert proxy.audit(tool="abandoned", verdict="allowed") == []


@pytest.mark.parametrize("size", [200_000, 1_000_000])
def test_a_client_that_leaves_after_a_large_body_is_noticed_too(proxy, provider, size):
    provider.script(reply(text="Hi.", gate=Gate()))
    with proxy.leaving(padding="a" * size):  # the server pauses reading if the last piece is large
        eventually(lambda: provider.requests)
    eventually(lambda: provider.last.cancelled)


def test_the_upstream_gets_no_header_in_place_of_one_that_the_client_left_out(proxy, provider):
    provider.script(reply(text="Hi.", gate=Gate()))
    with proxy.leaving():
        eventually(lambda: provider.requests)
    assert not {"user-agent", "accept"} & {name.lower() for name in provider.last.headers}
