import json
from pathlib import Path

import anthropic
import httpx2
import pytest

from toolrein.core.conversation import Call
from toolrein.core.errors import Refused, UpstreamFailed
from toolrein.dialects.anthropic import ANTHROPIC
from toolrein.dialects.base import Address, Ending, ReplyOptions

ASK = {"role": "user", "content": "Tidy up."}
both_ways = pytest.mark.parametrize("stream", [True, False])


def request(stream=True, messages=(ASK,), **more):
    body = {"model": "m", "max_tokens": 9, "stream": stream, "messages": list(messages), **more}
    return ANTHROPIC.read(json.dumps(body).encode(), Address("/v1/messages", ""))


def text(words):
    return {"type": "text", "text": words}


def thinking(signature):
    return {"type": "thinking", "thinking": f"On {signature}.", "signature": signature}


def use(name, **arguments):
    return {"type": "tool_use", "id": f"toolu_0000{name}", "name": name, "input": arguments}


def frames(*events):
    return "".join(
        f"event: {e['type']}\ndata: {json.dumps(e, ensure_ascii=False)}\n\n" for e in events
    ).encode()


def message(content, stop=None):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 5, "output_tokens": 7 if stop else 1}
    envelope = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
    return envelope | {"content": content, "stop_reason": stop, "usage": usage}


def start(index, block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def delta(index, kind, **members):
    return {"type": "content_block_delta", "index": index, "delta": {"type": kind, **members}}


BEGIN = {"type": "message_start", "message": message([])}


def ending(stop):
    return [
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    ]


def wire(stream, *blocks, stop="tool_use"):
    if not stream:
        return json.dumps(message(blocks, stop)).encode()
    events = [BEGIN]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            events += [start(index, text("")), *(delta(index, "text_delta", text=c) for c in block["text"])]
        elif block["type"] == "thinking":
            events += [
                start(index, {"type": "thinking", "thinking": "", "signature": ""}),
                delta(index, "thinking_delta", thinking=block["thinking"]),
                delta(index, "signature_delta", signature=block["signature"]),
            ]
        else:
            parts = (delta(index, "input_json_delta", partial_json=c) for c in json.dumps(block["input"]))
            events += [start(index, block | {"input": {}}), *parts]
        events.append({"type": "content_block_stop", "index": index})
    return frames(*events, *ending(stop))


def read(asked, data, **options):
    reply = asked.reply(asked.stream, ReplyOptions(**options))
    return reply, reply.feed(data) + reply.close()


def release(reply, *names):
    (calls,) = reply.calls()
    notes = [f"No {call.name}." for call in calls if call.name not in names]
    return reply.finish([Ending([call for call in calls if call.name in names], notes)])


def received(data):
    """The message as the SDK puts it together."""
    if data.startswith(b"{"):
        return json.loads(data)
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=data))
    with (
        anthropic.Anthropic(
            api_key="k", base_url="http://127.0.0.1", http_client=httpx2.Client(transport=transport)
        ) as client,
        client.messages.stream(model="m", max_tokens=9, messages=[ASK]) as stream,
    ):
        return stream.get_final_message().model_dump(exclude_none=True)


def sent(asked):
    return json.loads(asked.encode())["messages"]


@both_ways
def test_a_reply_without_calls_passes_byte_for_byte(stream):
    data = wire(stream, thinking("a"), text("Hé"), stop="end_turn")
    reply, early = read(request(stream), data)
    assert early + release(reply) == data
    assert (reply.usage.input, reply.usage.cache_read, reply.usage.output) == (15, 5, 7)


@both_ways
def test_a_refused_call_leaves_a_note_and_no_gap(stream):
    reply, early = read(request(stream), wire(stream, text("Hi"), use("rm", path="/x"), use("ls", path="é")))
    assert b"toolu" not in early and b"partial_json" not in early
    got = received(early + release(reply, "ls"))
    assert got["content"] == [text("Hi"), text("\n\nNo rm."), use("ls", path="é")]
    assert (got["stop_reason"], reply.delivered_text) == ("tool_use", "Hi\n\nNo rm.")


def test_splitting_at_any_byte_changes_nothing():
    data = wire(True, thinking("a"), text("é"), use("rm"), text("b"), use("ls", a=1))
    outputs = set()
    for cut in range(len(data)):
        reply = request().reply(True, ReplyOptions())
        outputs.add(reply.feed(data[:cut]) + reply.feed(data[cut:]) + reply.close() + release(reply, "ls"))
    assert len(outputs) == 1


def test_a_real_servers_stream_is_read():
    reply, early = read(request(), (Path(__file__).parent / "captures/messages_tool_stream.sse").read_bytes())
    assert received(early + release(reply, "get_weather"))["content"][0]["input"] == {"city": "Paris"}


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(message([use("rm", a=1)], "tool_use"), indent=1).encode(),
        frames({"type": "message_start", "message": message([use("rm", a=1)])}, *ending("tool_use")),
        frames(BEGIN, start(0, use("rm", a=1)), *ending("tool_use")),
    ],
)
def test_a_call_given_whole_is_held_with_its_arguments_as_written(data):
    reply = request().reply(not data.startswith(b"{"), ReplyOptions())
    early = reply.feed(data.replace(b'"a": 1', b'"a": 1, "a": 2')) + reply.close()
    assert b"toolu" not in early
    assert '"a": 1, "a": 2' in reply.calls()[0][0].arguments
    assert received(early + release(reply))["stop_reason"] == "end_turn"


@both_ways
def test_a_call_under_a_repeated_key_does_not_pass(stream):
    hidden = b'"content": [%b], "content": []' % json.dumps(use("rm")).encode()
    reply, early = read(request(stream), wire(stream, stop="end_turn").replace(b'"content": []', hidden))
    assert b"toolu" not in early + release(reply)


@both_ways
def test_a_call_of_an_unknown_kind_is_not_taken_for_the_clients_tool(stream):
    reply, early = read(request(stream), wire(stream, use("ls") | {"type": "device_tool_use"}))
    assert [call.name for call in reply.calls()[0]] == ["device_tool_use.ls"]
    assert b"toolu" not in early


@pytest.mark.parametrize(
    "events",
    [
        [start(0, use("rm"))],
        [start(0, text("")), delta(0, "input_json_delta", partial_json="toolu"), *ending("end_turn")],
        [delta(3, "input_json_delta", partial_json="toolu"), *ending("end_turn")],
        [{"type": "message_stop", "message": message([use("rm")])}],
        [start(0, [use("rm")]), *ending("end_turn")],
    ],
)
def test_a_stream_that_cannot_be_understood_fails(events):
    reply = request().reply(True, ReplyOptions())
    assert b"toolu" not in reply.feed(frames(BEGIN, *events))
    with pytest.raises(UpstreamFailed):
        reply.close()


@both_ways
def test_only_the_last_call_is_cut_off_by_max_tokens(stream):
    reply, _ = read(request(stream), wire(stream, use("ls"), use("rm"), stop="max_tokens"))
    assert [call.cut_off for call in reply.calls()[0]] == [False, True]


def test_a_block_that_the_provider_takes_back_gives_up_its_index():
    taken_back = {"type": "content_block_stop", "index": 0, "incomplete": True}
    _, early = read(request(), frames(BEGIN, start(0, text("a")), taken_back, start(0, text("b"))))
    assert early.endswith(frames(start(0, text("b"))))


@both_ways
@pytest.mark.parametrize("fate", ["released", "refused", "edited"])
def test_thinking_after_a_call_lives_only_if_that_call_is_unchanged(stream, fate):
    blocks = [thinking("a"), use("rm", a=1), thinking("b"), use("ls")]
    reply, early = read(request(stream), wire(stream, *blocks))
    calls = reply.calls()[0]
    if fate == "edited":
        calls[0].arguments = '{"a": 2}'
    rest = reply.finish([Ending(calls[1:], ["No."]) if fate == "refused" else Ending(calls, [])])
    assert (
        received(early + rest)["content"]
        == {
            "released": blocks,
            "refused": [thinking("a"), text("No."), use("ls")],
            "edited": [thinking("a"), use("rm", a=2), use("ls")],
        }[fate]
    )


def test_text_after_a_call_flows_at_once_and_costs_the_later_thinking():
    reply, early = read(request(), wire(True, use("ls"), text("x"), thinking("b")))
    assert b'"x"' in early
    assert received(early + release(reply, "ls"))["content"] == [text("x"), use("ls")]


def ask_twice(stream):
    asked = request(stream)
    first, early = read(asked, wire(stream, thinking("a"), text("One"), use("rm")))
    asked.append(first.transcript([(first.calls()[0][0], "Not allowed.")]))
    second, more = read(asked, wire(stream, thinking("b"), text("Two"), use("ls")), earlier=first)
    return asked, second, received(early + more + release(second, "ls"))


@both_ways
@pytest.mark.parametrize(
    "habit",
    [
        lambda blocks: blocks,
        lambda blocks: [thinking("a") | {"signature": "b"}, text("OneTwo"), blocks[-1]],
        lambda blocks: [blocks[0], blocks[-1]],
    ],
    ids=["keeps", "merges", "drops"],
)
def test_the_request_after_a_reask_extends_the_one_before(stream, habit):
    asked, reply, got = ask_twice(stream)
    assert (got["usage"]["input_tokens"], got["usage"]["output_tokens"]) == (20, 14)
    kept = habit(got["content"]) if stream else got["content"]
    later = request(stream, [ASK, {"role": "assistant", "content": kept}])
    assert later.continues in reply.saved_states()
    later.restore(later.history[1], *json.loads(json.dumps([asked.appended, reply.shown])))
    assert sent(later) == [
        *sent(asked),
        {"role": "assistant", "content": [thinking("b"), text("Two"), use("ls")]},
    ]


@both_ways
def test_a_client_that_drops_thinking_gets_none_put_back(stream):
    asked, reply, got = ask_twice(stream)
    later = request(stream, [ASK, {"role": "assistant", "content": got["content"][-1:]}])
    later.restore(later.history[1], asked.appended, reply.shown)
    assert b"signature" not in later.encode() and b"Not allowed." in later.encode()


def test_dropped_signatures_stay_dropped_and_new_ones_are_kept():
    asked, reply, got = ask_twice(True)
    history = [ASK, {"role": "assistant", "content": got["content"]}, ASK]
    second = request(True, history)
    second.drop_signatures()
    second.restore(second.history[1], asked.appended, reply.shown)
    assert second.is_signed and b"signature" not in second.encode()
    answer, _ = read(second, wire(True, thinking("c"), text("Ok"), stop="end_turn"))
    release(answer)

    turn = {"role": "assistant", "content": [thinking("c"), text("Ok")]}
    third = request(True, [*history, turn])
    third.resume(answer.saved_states()[third.continues])
    third.restore(third.history[1], asked.appended, reply.shown)
    assert sent(third) == [*sent(second), turn]


def test_a_reply_without_thinking_hands_on_the_inherited_key():
    asked = request(True, [ASK, {"role": "assistant", "content": [thinking("a"), text("x")]}, ASK])
    reply, _ = read(asked, wire(True, text("Ok"), stop="end_turn"))
    assert list(reply.saved_states()) == [asked.continues]


def test_a_signature_error_is_retried_once_and_only_over_turns_that_we_put_back():
    asked, reply, got = ask_twice(True)
    later = request(True, [ASK, {"role": "assistant", "content": got["content"]}])
    assert not later.withdraw(b"Invalid `signature`")
    later.restore(later.history[1], asked.appended, reply.shown)
    assert [later.withdraw(each) for each in (b"Too long", b"Bad signature", b"Bad signature")] == [0, 1, 0]
    assert b"signature" not in later.encode()


def test_a_malformed_call_is_replayed_in_a_form_that_providers_accept():
    call = start(0, {"type": "tool_use", "id": "0", "name": "a.b c"})
    events = [call, delta(0, "input_json_delta", partial_json='{"a'), start(1, thinking("a"))]
    reply, _ = read(request(), frames(BEGIN, *events, *ending("tool_use")))
    said, answered = reply.transcript([(reply.calls()[0][0], "Malformed.")])
    call_id = answered["content"][0]["tool_use_id"]
    assert said["content"] == [{"type": "tool_use", "id": call_id, "name": "a_b_c", "input": {}}]


def test_keep_alives_carry_empty_deltas_and_leave_the_message_alone():
    reply, early = read(request(), wire(True, text("Hi"), use("ls")))
    beat = reply.keep_alive()
    assert b"event: ping" in beat and b"text_delta" in beat
    assert received(early + beat + release(reply, "ls"))["content"] == [text("Hi"), use("ls")]


@pytest.mark.parametrize(("system", "gets_words"), [("You are Claude Code.", True), ("Be brief.", False)])
def test_only_claude_code_gets_a_block_opened_for_a_long_wait(system, gets_words):
    reply, early = read(request(system=system), wire(True, use("ls")))
    beats = [reply.keep_alive() for _ in range(20)]
    assert (b"text_delta" in beats[-1]) == gets_words
    content = received(early + b"".join(beats) + release(reply, "ls"))["content"]
    assert content == [text(reply.delivered_text)] * gets_words + [use("ls")]


@both_ways
def test_notes_stay_out_of_structured_output(stream):
    asked = request(stream, output_config={"format": {"type": "json_schema", "schema": {}}})
    reply, early = read(asked, wire(stream, use("rm"), use("ls")))
    with pytest.raises(Refused, match="No rm"):
        release(reply)
    assert received(early + release(reply, "ls"))["content"] == [use("ls")]


@both_ways
def test_text_is_filtered_and_thinking_is_not(stream):
    class Shouting:
        held = ""

        def feed(self, more):
            ready, self.held = self.held, more
            return ready.upper()

        def flush(self):
            return self.feed("")

    data = wire(stream, thinking("a"), text("abc"), stop="end_turn")
    reply, early = read(request(stream), data, text_filter=Shouting)
    assert received(early + release(reply))["content"] == [thinking("a"), text("ABC")]


@both_ways
def test_calls_that_the_provider_ran_pass_and_are_listed(stream):
    ran = [
        use("bash_code_execution", command="ls") | {"type": "server_tool_use"},
        use("find") | {"type": "mcp_tool_use", "server_name": "wiki"},
    ]
    data = wire(stream, *ran, stop="end_turn")
    reply, early = read(request(stream), data)
    assert early + release(reply) == data
    assert [call.name for call in reply.hosted_calls()] == ["code_execution", "mcp.wiki"]


@both_ways
def test_our_own_reply_names_a_toolsets_member_as_the_provider_would(stream):
    asked = request(stream, tools=[{"type": "computer_toolset_20260801"}])
    reply, early = read(asked, asked.own_reply([Call("toolu_0000key", "computer.key", '{"text":\n"a"}')]))
    got = received(early + release(reply, "computer.key"))
    assert got["content"] == [use("key", text="a") | {"toolset_name": "computer"}]
    assert reply.usage is None


SEARCH = use("web_search", query="é") | {"type": "server_tool_use"}
FOUND = {"type": "web_search_tool_result", "tool_use_id": SEARCH["id"], "content": []}
CITATION = {"type": "web_search_result_location", "url": "u", "cited_text": "c", "encrypted_index": "e"}


class Shouter:
    def feed(self, words):
        self.held = words
        return ""

    def flush(self):
        return self.held.upper()


@pytest.mark.parametrize("allowed", [True, False])
def test_provider_run_tools_keep_their_place_behind_a_call(allowed):
    blocks = [use("ls"), SEARCH, FOUND, text("found") | {"citations": [CITATION]}]
    data = frames({"type": "message_start", "message": message(blocks)}, *ending("tool_use"))
    reply, early = read(request(), data, text_filter=Shouter)
    assert b"content_block" not in early
    got = received(early + (release(reply, "ls") if allowed else release(reply)))["content"]
    assert got == [use("ls") if allowed else text("No ls."), SEARCH, FOUND, blocks[3] | {"text": "FOUND"}]
    assert [call.name for call in reply.hosted_calls()] == ["web_search"]
    assert reply.delivered_text.endswith("FOUND")


@pytest.mark.parametrize(
    ("fragments", "judged"),
    [
        (["{}", '{"a"', ": 1}"], '{"a": 1}'),
        (["{}", "{}"], "{}"),
        (['{"a"', ": 1}", '{"a":1}'], '{"a": 1}'),
        (["{ }", '{"a": "}{"}', '\n{"a": "}{"}'], '{"a": "}{"}'),
        (['{"a": 1}', '{"a": 2}'], None),
        (['{"a": 1}', '{"a": true}'], None),
        (['{"a": 1}', '{"a": "1"}'], None),
        (['{"a": 1}', '{"a": 2, "a": 1}'], None),
        (['{"a": 1}', '{"a": 1'], None),
        (['{"a": 1}', "{}"], None),
    ],
)
def test_arguments_that_come_twice_are_mended_only_if_they_have_one_reading(fragments, judged):
    deltas = (delta(0, "input_json_delta", partial_json=each) for each in fragments)
    reply, early = read(request(), frames(BEGIN, start(0, use("ls")), *deltas, *ending("tool_use")))
    assert reply.calls()[0][0].arguments == (judged or "".join(fragments))
    if judged:
        assert received(early + release(reply, "ls"))["content"] == [use("ls", **json.loads(judged))]
