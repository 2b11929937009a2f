"""What `make fuzz` has found, each by its kind, and a check that its targets can still fail."""

import json

import pytest
from fuzz import seeds
from fuzz.inputs import Mode, joined
from fuzz.leaks import has_call
from fuzz.replies import reply
from fuzz.requests import BY_NAME
from fuzz.targets import TARGETS

from toolrein.dialects import sse
from toolrein.dialects.base import Address, Ending, ReplyOptions
from toolrein.dialects.chat import calls as chat_calls
from toolrein.dialects.chat.request import ChatRequest
from toolrein.dialects.chat.stream import ChatStream
from toolrein.dialects.eventstream import FrameReader


def run_seeds(name):
    for seed in TARGETS[name].seeds():
        TARGETS[name].run(seed)


def refuse_with_each_event_changed(dialect, change):
    lines = next(each for each in seeds.replies(dialect) if b"data: " in each).split(b"\n")
    for at, line in enumerate(lines):
        if line.startswith(b"data: {"):
            stream = b"\n".join([*lines[:at], change(line), *lines[at + 1 :]])
            reply(dialect, joined(Mode.REFUSES, seeds.requests(dialect)[1], stream))


@pytest.mark.parametrize("name", TARGETS)
def test_every_target_takes_its_seeds(name):
    run_seeds(name)


@pytest.mark.parametrize(
    ("name", "owner", "member", "broken", "complaint"),
    [
        ("chat-reply", ChatStream, "_drain", lambda self: self.no_such_member, "no_such_member"),
        ("chat-reply", ChatStream, "keep_alive", lambda _: seeds.replies("chat")[1], "no verdict"),
        ("chat-reply", chat_calls.Collector, "write", lambda self, calls: {}, "other calls"),
        ("chat-request", ChatRequest, "hide", lambda *_: None, "still offered"),
    ],
)
def test_a_target_notices_broken_code(monkeypatch, name, owner, member, broken, complaint):
    monkeypatch.setattr(owner, member, broken)
    with pytest.raises((AssertionError, AttributeError), match=complaint):
        run_seeds(name)


@pytest.mark.parametrize("name", ["sse", *(f"{dialect}-reply" for dialect in BY_NAME)])
def test_a_target_notices_a_framer_that_forgets_between_reads(monkeypatch, name):
    framer = FrameReader if name == "converse-reply" else sse.Framer
    feed = framer.feed
    monkeypatch.setattr(framer, "feed", lambda _, data: feed(framer(), data))
    with pytest.raises(AssertionError, match="read boundaries"):
        run_seeds(name)


@pytest.mark.parametrize("dialect", BY_NAME)
def test_the_leak_check_sees_the_calls_in_a_providers_own_bytes(dialect):
    replies = seeds.replies(dialect)
    forms = len(replies) // len(seeds.TURNS)
    expected = [bool(turn.calls) for turn in seeds.TURNS for _ in range(forms)]
    assert [has_call(dialect, each) for each in replies] == expected


@pytest.mark.parametrize("dialect", [name for name in BY_NAME if name != "converse"])  # it has no SSE
@pytest.mark.parametrize(
    "marks",
    [
        {"error": True},
        {"error": {"message": "No."}},
        {"type": "error"},
        {"error": True, "choices": [], "candidates": [], "content_block": None, "item": None},
        {"type": "response.created", "response": {}},
        {"type": "response.completed", "response": {}},
        {"type": "response.output_item.added", "item": {"type": "message"}},
        {"type": "response.output_item.done", "item": {"type": "message"}},
    ],
)
def test_an_event_that_is_also_of_another_kind_carries_no_call_out(dialect, marks):
    more = json.dumps(marks).encode()[1:]  # which may repeat a key
    refuse_with_each_event_changed(dialect, lambda line: line.rstrip()[:-1] + b"," + more)


def test_an_unknown_responses_event_carries_no_listed_call_out():
    stream = b'data: {"type":"x","output":[{"type":"function_call","name":"wipe"}]}\n\n'
    reply("responses", joined(Mode.REFUSES, seeds.requests("responses")[1], stream))


@pytest.mark.parametrize("blank", ["", "FINISH_REASON_UNSPECIFIED", {}, None])
def test_a_later_gemini_chunk_does_not_blank_the_finish_reason_of_a_call(blank):
    body = {
        "contents": [{"parts": [{"text": "hi"}]}],
        "tools": [{"functionDeclarations": [{"name": "wipe"}]}],
    }
    address = Address("/v1beta/models/m:streamGenerateContent", "alt=sse")
    stream = BY_NAME["gemini"].read(json.dumps(body).encode(), address).reply(True, ReplyOptions())
    called = {"content": {"parts": [{"functionCall": {"name": "wipe", "args": {}}}]}, "finishReason": "STOP"}
    for candidate in (called, {"finishReason": blank}):
        stream.feed(b"data: %b\n\n" % json.dumps({"candidates": [candidate]}).encode())
    stream.close()
    last = json.loads(stream.finish([Ending(stream.calls()[0], [])]).removeprefix(b"data: "))
    assert last["candidates"][0]["finishReason"] == "STOP"


@pytest.mark.parametrize("stray", [b'"item":%b', b'"response":{"output":[%b]}'], ids=["item", "response"])
def test_a_whole_response_carries_no_call_out_in_an_events_member(stray):
    whole = b'{"id":"r","output":[],%b}' % (stray % b'{"type":"function_call","name":"wipe"}')
    reply("responses", joined(Mode.REFUSES, b'{"model":"m","input":"Go"}', whole))


def test_an_item_that_only_bears_a_built_ins_name_is_not_its_call():
    request = b'{"model":"m","input":"Go","tools":[{"type":"computer"}]}'
    reply(
        "responses", joined(Mode.RELEASES, request, b'{"output":[{"call_id":"c","type":"computer","x":0}]}')
    )
