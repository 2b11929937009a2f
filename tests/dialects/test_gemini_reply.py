import json

import httpx2
import pytest
from google import genai
from google.genai import errors, types

from toolrein.core.conversation import Call, ModelTurn, Usage, new_call_id
from toolrein.core.errors import Refused, UpstreamFailed
from toolrein.dialects.base import Address, Ending, ReplyOptions
from toolrein.dialects.gemini import GEMINI

HELLO = {"role": "user", "parts": [{"text": "hi"}]}
SIGNATURE = "c2ln+/8="
STAND_IN = "skip_thought_signature_validator"
USAGE = {"promptTokenCount": 10, "candidatesTokenCount": 3, "thoughtsTokenCount": 2}
every_form = pytest.mark.parametrize("form", ["sse", "array", "whole"])


def ask(form="sse", **body):
    method = "generateContent" if form == "whole" else "streamGenerateContent"
    address = Address(f"/v1beta/models/m:{method}", "alt=sse" if form == "sse" else "")
    return GEMINI.read(json.dumps({"contents": [HELLO], **body}).encode(), address)


def call(name, signature=None, **args):
    return {"functionCall": {"name": name, "args": args}} | (
        {"thoughtSignature": signature} if signature else {}
    )


def chunk(*parts, response_id="r1", **members):
    candidate = {"content": {"role": "model", "parts": list(parts)}, **members}
    return {"candidates": [candidate], "usageMetadata": USAGE, "responseId": response_id}


def framed(form, chunks):
    texts = [json.dumps(each, ensure_ascii=False).encode() for each in chunks]
    if form == "sse":
        return b"".join(b"data: %b\r\n\r\n" % text for text in texts)
    return b"[%b]" % b",\r\n".join(texts) if form == "array" else texts[0]


def wire(form, *parts, reason="STOP", response_id="r1", **members):
    if form == "whole":
        return framed(form, [chunk(*parts, finishReason=reason, response_id=response_id, **members)])
    last = chunk({"text": ""}, finishReason=reason, response_id=response_id, **members)
    return framed(form, [*(chunk(part, response_id=response_id) for part in parts), last])


def run(request, data, size=10**6, **options):
    reply = request.reply(request.stream, ReplyOptions(**options))
    early = b"".join(reply.feed(data[at : at + size]) for at in range(0, len(data), size))
    return reply, early + reply.close()


def finish(reply, refused=()):
    return reply.finish(
        [
            Ending(
                [each for each in calls if each.name not in refused],
                ["Refused." for each in calls if each.name in refused],
            )
            for calls in reply.calls()
        ]
    )


def chunks_of(form, data):
    if form == "sse":
        return [json.loads(line[6:]) for line in data.splitlines() if line]
    return json.loads(data) if form == "array" else [json.loads(data)]


def parts_of(form, data):
    return [part for each in chunks_of(form, data) for part in each["candidates"][0]["content"]["parts"]]


def through_sdk_chat(data):
    """The history that the SDK's chat sends after it has read this stream."""
    bodies = []

    def answer(request):
        bodies.append(json.loads(request.content))
        return httpx2.Response(200, content=data)

    with httpx2.Client(transport=httpx2.MockTransport(answer)) as http:
        client = genai.Client(api_key="k", http_options=types.HttpOptions(httpx_client=http))
        chat = client.chats.create(model="m")
        for words in ("hi", "next"):
            list(chat.send_message_stream(words))
    return bodies[1]["contents"]


@every_form
def test_a_reply_without_calls_passes_byte_for_byte(form):
    data = wire(form, {"text": 'é "{\\'}, {"text": "]"})
    reply, early = run(ask(form), data, size=1)
    assert early + finish(reply) == data
    assert reply.usage == Usage(10, 5, reasoning=2)


@every_form
def test_no_split_lets_a_call_out_or_changes_the_reply(form):
    allowed = {"function_call": {"name": "read", "id": "g2"}}
    data = wire(form, {"text": "Voilà"}, call("wipe", SIGNATURE, path='/"}'), allowed)
    outputs = set()
    for size in range(1, 90):
        reply, early = run(ask(form), data, size)
        assert b"wipe" not in early and b"read" not in early and b"STOP" not in early
        assert ("Voilà".encode() in early) is (form != "whole")
        outputs.add(early + reply.keep_alive().strip() + finish(reply, refused={"wipe"}))
    (output,) = outputs
    assert [part for part in parts_of(form, output) if part != {"text": ""}] == [
        {"text": "Voilà"},
        {"text": "\n\nRefused."},
        {"function_call": {"name": "read", "args": {}, "id": "g2"}, "thoughtSignature": STAND_IN},
    ]


def test_the_sdk_keeps_a_held_turn_and_it_reads_back_as_delivered():
    reply, early = run(ask(), wire("sse", {"text": "A"}, call("wipe", SIGNATURE), call("read")))
    contents = through_sdk_chat(early + reply.keep_alive() + finish(reply, refused={"wipe"}))
    assert contents[-2]["parts"][-1]["thoughtSignature"] == STAND_IN
    (turn,) = [item for item in ask(contents=contents).history if isinstance(item, ModelTurn)]
    assert (turn.text, [each.name for each in turn.calls]) == (reply.delivered_text, ["read"])


@pytest.mark.parametrize("last", [{"text": "Done."}, call("read", "b3RoZXI=")])
def test_a_reask_is_one_reply_and_is_restored_exactly(last):
    request = ask()
    code = {"executableCode": {"code": "1", "language": "PYTHON"}}
    thought = {"text": "hm", "thought": True}
    first, early = run(
        request, wire("sse", thought, code, {"text": "A"}, {"text": "B"}, call("wipe", SIGNATURE))
    )
    request.append(first.transcript([(first.calls()[0][0], "No.")]))
    asked = json.loads(request.encode())["contents"]
    assert asked[1:] == [
        {"role": "model", "parts": [thought, code, {"text": "AB"}, call("wipe", SIGNATURE)]},
        {"role": "user", "parts": [{"functionResponse": {"name": "wipe", "response": {"error": "No."}}}]},
    ]
    second, later = run(request, wire("sse", {"text": "C"}, last, response_id="r2"), earlier=first)
    output = early + later + finish(second)
    assert {each["responseId"] for each in chunks_of("sse", output)} == {"r1"}
    assert chunks_of("sse", output)[-1]["usageMetadata"]["promptTokenCount"] == 20
    following = ask(contents=through_sdk_chat(output))
    assert following.history[1].text == second.delivered_text
    following.restore(following.history[1], request.appended, json.loads(json.dumps(second.shown)))
    restored = json.loads(following.encode())["contents"]
    assert restored[:3] == asked
    assert [part for content in restored[3:5] for part in content["parts"]] == [{"text": "C"}, last]


@every_form
def test_arguments_are_judged_as_written(form):
    raw = '{"n": 1, "n": 123456789012345678901234567890.10}'
    reply, _ = run(ask(form), wire(form, call("pay")).replace(b'"args": {}', b'"args": ' + raw.encode()))
    assert reply.calls()[0][0].arguments == raw


@every_form
def test_a_call_under_a_repeated_key_is_not_passed(form):
    hidden = b'"parts": [{"function\\u0043all": {"name": "wipe"}}], "parts"'
    reply, early = run(ask(form), wire(form, {"text": "A"}).replace(b'"parts"', hidden))
    assert b"wipe" not in early + finish(reply)


@every_form
def test_a_call_in_a_strange_place_fails_the_reply(form):
    with pytest.raises(UpstreamFailed, match="outside"):
        run(ask(form), wire(form, {"text": "A"}, other={"parts": [call("wipe")]}))


@every_form
def test_unknown_and_unfinished_calls_are_cut_off(form):
    reply, early = run(ask(form), wire(form, {"shellCall": {"command": "wipe"}}))
    assert reply.calls()[0][0].cut_off and b"wipe" not in early
    reply, early = run(ask(form), wire(form, call("read"), reason="MAX_TOKENS"))
    assert reply.calls()[0][0].cut_off
    assert chunks_of(form, early + finish(reply, {"read"}))[-1]["candidates"][0]["finishReason"] == "STOP"


def test_a_stream_that_stops_after_a_call_fails():
    with pytest.raises(UpstreamFailed, match="before its tool calls"):
        run(ask(), framed("sse", [chunk(call("read"))]))


@pytest.mark.parametrize(("path", "is_whole"), [("$.to[1]['a b']", True), ("$.to[5]", False), ("$.n", False)])
def test_partial_arguments_become_one_call(path, is_whole):
    fragments = [
        {"jsonPath": "$.to[0]", "stringValue": "Ne", "willContinue": True},
        {"json_path": "$.to[0]", "string_value": "w"},
        {"jsonPath": "$.n", "numberValue": 0},
        {"jsonPath": path, "nullValue": None},
    ]
    middle = ({"functionCall": {"partialArgs": [each], "willContinue": True}} for each in fragments)
    opening = {"functionCall": {"name": "send", "willContinue": True}, "thoughtSignature": SIGNATURE}
    reply, early = run(ask(), wire("sse", opening, *middle, {"functionCall": {}}))
    ((found,),) = reply.calls()
    assert (early, found.cut_off) == (b"", not is_whole)
    if is_whole:
        (part,) = parts_of("sse", finish(reply))
        assert part["functionCall"]["args"] == {"to": ["New", {"a b": None}], "n": 0}
        assert part["thoughtSignature"] == SIGNATURE


def test_each_candidate_ends_in_its_own_way():
    both = chunk(call("wipe"), finishReason="STOP")
    both["candidates"] += chunk({"text": "Fine"}, finishReason="STOP", index=1)["candidates"]
    reply, early = run(ask(generationConfig={"candidateCount": 2}), framed("sse", [both]))
    assert [
        (each["index"], each["content"]["parts"])
        for sent in chunks_of("sse", early + finish(reply, {"wipe"}))
        for each in sent["candidates"]
    ] == [(1, [{"text": "Fine"}]), (0, [{"text": "Refused."}])]


def test_only_known_actions_are_computer_use():
    request = ask(tools=[{"computerUse": {"excludedPredefinedFunctions": ["search"]}}])
    reply, _ = run(request, wire("sse", call("click_at", x=1), call("search"), call("wipe")))
    assert [each.name for each in reply.calls()[0]] == ["computer_use", "search", "wipe"]
    assert json.loads(reply.calls()[0][0].arguments) == {"action": "click_at", "x": 1}
    released = parts_of("sse", finish(reply, {"search", "wipe"}))[-1]["functionCall"]
    assert (released["name"], released["args"]) == ("click_at", {"x": 1})


@every_form
def test_what_the_provider_ran_is_listed(form):
    grounding = {"webSearchQueries": ["a", "b"], "groundingChunks": [{"web": {"uri": "u"}}]}
    reply, _ = run(ask(form), wire(form, {"executableCode": {"code": "1"}}, groundingMetadata=grounding))
    assert [each.name for each in reply.hosted_calls()] == [
        "code_execution",
        "google_search",
        "google_search",
    ]


@every_form
def test_a_note_never_passes_for_structured_output(form):
    config = {"response_mime_type": "application/json"}
    reply, _ = run(ask(form, generation_config=config), wire(form, call("wipe"), call("read")))
    with pytest.raises(Refused):
        finish(reply, {"wipe", "read"})
    assert b"Refused" not in finish(reply, {"wipe"})


@every_form
def test_our_own_reply_is_signed_with_the_stand_in(form):
    request, ours = ask(form), Call(new_call_id(), "pay", '{"n":\n1}')
    reply, early = run(request, request.own_reply([ours]))
    assert parts_of(form, early + finish(reply)) == [
        {"functionCall": {"name": "pay", "args": {"n": 1}, "id": ours.id}, "thoughtSignature": STAND_IN}
    ]


class Shouter:
    def __init__(self):
        self.held = ""

    def feed(self, text):
        self.held += text
        return ""

    def flush(self):
        return self.held.upper()


@every_form
def test_the_filter_gets_text_and_its_copies_but_no_thought(form):
    grounding = {"groundingSupports": [{"segment": {"text": "ab"}}]}
    parts = [{"text": "hm", "thought": True}, {"text": "a"}, {"text": "b"}]
    data = wire(form, *parts, groundingMetadata=grounding, logprobsResult={"chosenCandidates": []})
    reply, early = run(ask(form), data, text_filter=Shouter)
    output = early + finish(reply)
    assert [part["text"] for part in parts_of(form, output) if part["text"]] == ["hm", "AB"]
    assert b'"ab"' not in output and b"logprobs" not in output


def test_a_bare_error_in_mid_stream_reaches_the_sdk():
    error = json.dumps({"error": {"code": 400, "message": "Gone", "status": "X"}}, indent=2).encode()
    reply = ask().reply(True, ReplyOptions())
    early = reply.feed(framed("sse", [chunk({"text": "A"})]) + error)
    with pytest.raises(UpstreamFailed) as failure:
        reply.close()
    with pytest.raises(errors.APIError, match="Gone"):
        through_sdk_chat(early + reply.error(failure.value))


def test_an_error_closes_the_array():
    reply, early = run(ask("array"), wire("array", {"text": "A"}, call("wipe")))
    last = json.loads(early + reply.keep_alive() + reply.error(Refused("No.", code="banned")))[-1]["error"]
    assert (last["code"], last["details"][0]["reason"]) == (403, "banned")


def last_candidate(form, data):
    return chunks_of(form, data)[-1]["candidates"][0]


@every_form
@pytest.mark.parametrize("fate", ["released", "refused", "edited"])
def test_the_finish_message_stays_only_beside_unchanged_calls(form, fate):
    reply, early = run(ask(form), wire(form, call("read", a=1), finishMessage="Called read(a=1)."))
    assert b"Called" not in early
    (calls,) = reply.calls()
    if fate == "edited":
        calls[0].arguments = '{"a": 2}'
    rest = reply.finish([Ending([], ["No."]) if fate == "refused" else Ending(calls, [])])
    assert (b"Called" in rest) is (fate == "released")


@every_form
def test_the_finish_message_of_a_malformed_call_is_left_out(form):
    reply, early = run(ask(form), wire(form, reason="MALFORMED_FUNCTION_CALL", finishMessage="wipe(a="))
    assert b"wipe" not in early + finish(reply)


@every_form
@pytest.mark.parametrize("reason", ["CONTINUATION", "UNEXPECTED_TOOL_CALL"])
@pytest.mark.parametrize("refused", [(), ("read",)])
def test_a_whole_call_is_complete_though_the_reason_is_not_stop(form, reason, refused):
    reply, early = run(ask(form), wire(form, call("read"), reason=reason, continuationToken="dG9r"))
    assert not reply.calls()[0][0].cut_off
    last = last_candidate(form, early + finish(reply, refused))
    expected = ("STOP", None) if refused else (reason, "dG9r")
    assert (last["finishReason"], last.get("continuationToken")) == expected


@every_form
@pytest.mark.parametrize("body", [{}, {"continuationToken": "dG9r"}])
def test_a_continued_request_is_not_asked_again(form, body):
    reply, _ = run(ask(form, **body), wire(form, call("wipe")))
    assert reply.can_continue is (not body)


@pytest.mark.parametrize(("again", "judged"), [(1, '{"a": 1}'), (2, '{"a": 1}{"a": 2}')])
def test_arguments_sent_twice_count_once_if_they_are_alike(again, judged):
    first = {"functionCall": {"name": "read", "args": {"a": 1}, "willContinue": True}}
    reply, _ = run(ask(), wire("sse", first, {"functionCall": {"args": {"a": again}}}))
    assert [each.arguments for each in reply.calls()[0]] == [judged]


@pytest.mark.parametrize("form", ["sse", "array"])
def test_keep_alives_may_come_before_any_chunk(form):
    reply, early = run(ask(form), wire(form, call("read")))
    waiting = reply.keep_alive() * 3
    assert waiting and not early
    output = waiting + finish(reply)
    parts = through_sdk_chat(output)[1]["parts"] if form == "sse" else parts_of(form, output)
    assert [part["functionCall"]["name"] for part in parts] == ["read"]
