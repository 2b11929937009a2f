"""An upstream fails, and its fallback takes over. One mock plays both, under two paths."""

import json
from base64 import b64encode
from types import SimpleNamespace

import anthropic
import openai
import pytest

from support.agent import Agent
from support.approvals import MAIL, SEND, approve, hold, in_background
from support.chat import chunk, error, frames
from support.provider import DROP, Gate, call, raw, reply, sse
from support.proxy import HELLO, eventually, json_lines
from toolrein.dialects.eventstream import FrameReader, event_frame, exception_frame
from toolrein.dialects.openings import has_content
from toolrein.gateway.relay import _scrubbed_frame
from toolrein.transport.rests import REST_SECONDS, Rests

ENV = {"BACKUP_KEY": "the-key-of-the-backup"}
RULES = """
defaults: {max_risk: high}
tools: {send_email: {risk: high}}
approvals: {hold: 25s}
upstreams:
  openai: {url: $PROVIDER/v1, fallback: [backup]}
  anthropic: {url: $PROVIDER, fallback: [claude]}
  gemini: {url: $PROVIDER, fallback: [google]}
  hasty: {url: $PROVIDER/v1, models: ["hasty-*"], timeout: 0.3, fallback: [backup]}
  backup: {url: $PROVIDER/backup/v1, models: [backup], api_key_env: BACKUP_KEY}
  claude: {url: $PROVIDER/backup, dialect: anthropic, models: [backup]}
  google: {url: $PROVIDER/backup, dialect: gemini, models: [backup]}
prices: {"*": {input: 1, output: 1}}
"""
BUSY = error(503, "Busy.")
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded."}}
ROLE = chunk(role="assistant", content="")
START = {"type": "message_start", "message": {"id": "msg_lost", "content": [], "usage": {"input_tokens": 7}}}
EMPTY_BLOCK = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
CREATED = {"type": "response.created", "response": {"id": "resp_lost", "output": []}}
HALF_A_CALL = chunk(tool_calls=[{"index": 0, "id": "x", "function": {"name": "search", "arguments": '{"q'}}])
GEMINI_HELLO = {"contents": [{"role": "user", "parts": [{"text": "Hello."}]}]}


def asked(provider):
    return ["backup" if each.path.startswith("/backup") else "first" for each in provider.requests]


def requests_for(proxy, model):
    events = json_lines(proxy.cli("audit", "export", "--events").stdout)
    return [each for each in events if each["kind"] == "request" and each["model"] == model]


def claude(proxy):
    return anthropic.Anthropic(
        base_url=proxy.root, api_key="the-clients-own", max_retries=0, http_client=proxy.http
    )


@pytest.mark.parametrize(
    "failure", [error(429, "Slow down."), BUSY, raw(DROP), raw(b"<html>")], ids=["429", "503", "drop", "html"]
)
def test_a_fallback_answers_and_the_failing_upstream_rests(agent, proxy, provider, failure, unique):
    provider.script(failure, reply(call("search")))
    assert agent("search").say(model=unique).names == ["search"]
    assert provider.last.headers["authorization"] == "Bearer the-key-of-the-backup"
    agent().say(model=unique)
    assert asked(provider) == ["first", "backup", "backup"]
    told = [(r["provider"], r["fallback_for"], r["failed_over_to"]) for r in requests_for(proxy, unique)]
    assert told == [("openai", None, "backup"), ("backup", "openai", None), ("backup", "openai", None)]
    assert proxy.metric("toolrein_upstream_failovers_total", provider="openai", fallback="backup")


def test_a_time_out_moves_on_and_is_charged_but_an_error_status_is_not(agent, proxy, provider, unique):
    provider.script(raw(Gate()), reply(text="Hi."), BUSY)
    assert agent().say(model=f"hasty-{unique}").text == "Hi."
    agent().say(model=unique)
    silent, _ = requests_for(proxy, f"hasty-{unique}")
    assert silent["usage"]["estimated"] and silent["cost_usd"] > 0
    assert not requests_for(proxy, unique)[0]["cost_usd"]


@pytest.mark.parametrize(
    "parts",
    [(OVERLOADED,), (ROLE, OVERLOADED), (ROLE,), (ROLE, HALF_A_CALL, DROP)],
    ids=["error", "opened", "cut", "call"],
)
def test_a_chat_stream_that_fails_before_content_moves_on(proxy, provider, parts, unique):
    provider.script(sse(*parts), reply(text="Hi."))
    turn = Agent(proxy, "search", stream=True).say(model=unique)
    assert (turn.text, turn.calls, asked(provider)) == ("Hi.", [], ["first", "backup"])


def test_an_anthropic_client_gets_one_opening_and_keeps_its_key(proxy, provider, unique):
    provider.script(sse(START, EMPTY_BLOCK, OVERLOADED), reply(text="Hi."))
    with claude(proxy).messages.stream(**HELLO | {"model": unique}, max_tokens=9) as events:
        message = events.get_final_message()
    assert message.id != "msg_lost" and [block.text for block in message.content] == ["Hi."]
    assert ["the-clients-own" in str(each.headers) for each in provider.requests] == [True, False]


def test_a_responses_client_gets_one_opening(proxy, provider, unique):
    failed = {"type": "response.failed", "response": {"id": "resp_lost", "error": {"code": "server_error"}}}
    provider.script(sse(CREATED, failed), reply(text="Hi."))
    with proxy.client().responses.stream(model=unique, input="Hello.") as events:
        response = events.get_final_response()
    assert response.id != "resp_lost" and response.output_text == "Hi."


def test_a_gemini_stream_moves_on(proxy, provider, unique):
    provider.script(
        sse({"usageMetadata": {"promptTokenCount": 3}}, {"error": {"code": 503}}), reply(text="Hi.")
    )
    response = proxy.http.post(f"/v1beta/models/{unique}:streamGenerateContent", json=GEMINI_HELLO)
    assert response.json()[-1]["candidates"][0]["finishReason"] == "STOP"
    assert asked(provider) == ["first", "backup"]


def test_text_is_not_delayed_and_nothing_moves_after_it(proxy, provider, unique):
    provider.script(sse(ROLE, chunk(content="Half"), gate := Gate(), OVERLOADED))
    body = HELLO | {"model": unique, "stream": True}
    with proxy.http.stream("POST", "/v1/chat/completions", json=body) as response:
        lines = response.iter_lines()
        assert any("Half" in line for line in lines)
        gate.set()
        assert "Overloaded." in "".join(lines)
    assert asked(provider) == ["first"]


def test_a_slow_opening_gets_keep_alives_and_can_still_move_on(proxy, provider, unique):
    provider.script(sse(START, gate := Gate(), OVERLOADED), reply(text="Hi."))
    with claude(proxy).messages.stream(**HELLO | {"model": unique}, max_tokens=9) as events:
        gate.set()
        assert events.get_final_text() == "Hi."


def test_a_client_that_has_only_had_keep_alives_is_told_of_a_dead_fallback(proxy, provider, unique):
    provider.script(sse(ROLE, gate := Gate(), DROP), error(401, "Who?"))
    events = proxy.client().chat.completions.create(**HELLO | {"model": unique}, stream=True)
    gate.set()
    with pytest.raises(openai.APIError, match="`backup` answered with status 401"):
        next(events)


def test_the_clients_own_mistake_does_not_move_on(proxy, provider, unique):
    too_long = {"error": {"type": "invalid_request_error", "message": "Too long."}}
    provider.script(error(400, "Bad."), sse(ROLE, too_long))
    assert proxy.post(model=unique).status_code == 400
    assert frames(proxy.post(model=unique, stream=True).text) == [ROLE, too_long]
    assert asked(provider) == ["first", "first"]


@pytest.mark.parametrize(("last", "tries"), [(BUSY, 3), (raw(DROP), 3), (error(401, "Who?"), 1)])
def test_a_dead_fallback_is_named_and_retries_do_not_multiply(proxy, provider, last, tries, unique):
    provider.script(BUSY)
    provider.always(last)
    with pytest.raises(openai.InternalServerError, match=r"`openai` answered with status 503.*`backup`"):
        proxy.client(max_retries=2).chat.completions.create(**HELLO | {"model": unique})
    assert asked(provider) == ["first", *["backup"] * tries]
    provider.always(reply(text="Back."))
    assert proxy.post(model=unique).status_code == 200  # although both are resting


def test_one_clients_quota_rests_the_upstream_for_that_client_only(proxy, provider, unique):
    provider.script(error(429, "Slow down."))
    for key in ("spent", "spent", "other"):
        Agent(proxy, key=key).say(model=unique)
    assert asked(provider) == ["first", "backup", "backup", "first"]


def test_after_a_rest_one_request_tries_the_upstream_again():
    clock, key = SimpleNamespace(now=100), ("openai", "url", "model", None)
    rests = Rests(lambda: clock.now)
    rests.begin(key)
    assert not rests.are_over([key])
    clock.now += REST_SECONDS
    assert rests.are_over([key])
    rests.probe([key])
    assert not rests.are_over([key])
    rests.clear([key])
    assert rests.are_over([key])


def test_a_re_ask_moves_on(agent, provider, unique):
    provider.script(reply(call("invented")), BUSY, reply(call("search")))
    assert agent("search").say(model=unique).names == ["search"]
    assert asked(provider) == ["first", "first", "backup"]


def test_a_re_ask_after_signed_thinking_stays(proxy, provider, unique):
    provider.script(reply(call("invented"), reasoning="Hm."))
    provider.always(error(503, "Busy.", {"retry-after": "60"}))
    thinking = {"type": "enabled", "budget_tokens": 1024}
    message = claude(proxy).messages.create(**HELLO | {"model": unique}, max_tokens=2000, thinking=thinking)
    assert "was not run" in message.content[-1].text
    assert asked(provider) == ["first", "first"]


def test_a_fallbacks_call_is_held_and_approved(agent, proxy, provider, unique):
    provider.script(BUSY, reply(SEND))
    held = hold(proxy, lambda: agent("send_email").say(model=unique))
    approve(proxy, held.id)
    assert held.turn.arguments == [MAIL]


def test_bound_conversations_stay_with_the_fallback_across_a_restart(start_proxy, provider):
    proxy = start_proxy(RULES, env=ENV)
    provider.script(BUSY)
    provider.always(reply(text="Hi.", reasoning="Hm."))
    stored = proxy.client().responses.create(model="m", input="One.")
    sealed = proxy.client().responses.create(model="m", input="Two.", store=False)
    provider.script(BUSY, reply(call("search")))
    gemini = GEMINI_HELLO | {"tools": [{"functionDeclarations": [{"name": "search"}]}]}
    turn = proxy.http.post("/v1beta/models/m:generateContent", json=gemini).json()["candidates"][0]["content"]
    proxy.restart()
    provider.reset()

    create = proxy.client().responses.create
    create(model="m", input="More.", previous_response_id=stored.id)
    output = [item.to_dict() for item in sealed.output]
    said = [{"role": "user", "content": text} for text in ("Two.", "More.")]
    create(model="m", input=[said[0], *output, said[1]], store=False)
    result = {"role": "user", "parts": [{"functionResponse": {"name": "search", "response": {}}}]}
    gemini["contents"] = [*gemini["contents"], turn, result]
    proxy.http.post("/v1beta/models/m:generateContent", json=gemini).raise_for_status()
    create(model="m", input="Something new.")
    assert asked(provider) == ["backup", "backup", "backup", "first"]


def test_a_bound_conversation_fails_with_its_upstream(proxy, provider, unique):
    first = proxy.client().responses.create(model=unique, input="One.")
    provider.always(error(503, "Busy.", {"retry-after": "60"}))
    with pytest.raises(openai.InternalServerError, match="Busy"):
        proxy.client().responses.create(model=unique, input="Two.", previous_response_id=first.id)
    cached = GEMINI_HELLO | {"cachedContent": "cachedContents/abc"}
    assert proxy.http.post(f"/v1beta/models/{unique}:generateContent", json=cached).status_code == 503
    assert asked(provider) == ["first"] * 3


def test_shadow_mode_does_not_fail_over(start_proxy, provider):
    provider.script(BUSY)
    assert start_proxy("mode: shadow" + RULES, env=ENV).post().status_code == 503
    assert asked(provider) == ["first"]


def test_a_held_gemini_call_with_no_response_id_gets_its_headers_at_once(proxy, provider):
    part = {"functionCall": {"name": "send_email", "args": MAIL}}
    provider.script(sse({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]}))
    body = GEMINI_HELLO | {"tools": [{"functionDeclarations": [{"name": "send_email"}]}]}
    statuses = []

    def send():
        with proxy.http.stream(
            "POST", "/v1beta/models/backup:streamGenerateContent?alt=sse", json=body
        ) as got:
            statuses.append(got.status_code)
            return got.read()

    held = hold(proxy, send)
    assert in_background(lambda: eventually(lambda: statuses)).result(4) == [200]
    approve(proxy, held.id)
    assert b"functionCall" in held.turn


def test_binary_frames_are_told_apart_and_stay_whole_without_our_key():
    def invoked(event):
        return event_frame("chunk", b'{"bytes":"%b"}' % b64encode(json.dumps(event).encode()))

    assert not has_content(event_frame("messageStart", b'{"role":"assistant"}') + invoked(START))
    assert has_content(event_frame("contentBlockDelta", b'{"delta":{"text":"Hi."}}'))
    assert has_content(invoked({"type": "content_block_delta", "delta": {"text": "Hi."}}))

    (quoting,) = FrameReader().feed(exception_frame("throttlingException", b'{"message":"our-key"}'))
    target = SimpleNamespace(scrub=lambda data: data.replace(b"our-key", b"[REDACTED]"))
    (frame,) = FrameReader().feed(_scrubbed_frame(quoting, target))
    assert (frame.headers, frame.payload) == (quoting.headers, b'{"message":"[REDACTED]"}')


def test_a_request_that_a_fallback_finds_bad_goes_to_the_resting_upstream(agent, provider, unique):
    provider.script(BUSY, reply(text="One."), error(400, "No such parameter."), reply(text="Two."))
    assert [agent().say(model=unique).text for _ in range(2)] == ["One.", "Two."]
    assert asked(provider) == ["first", "backup", "backup", "first"]
