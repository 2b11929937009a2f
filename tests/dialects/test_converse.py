"""What is particular to Converse. The conformance suite has what it shares with other dialects."""

import json
from base64 import b64encode

import pytest

from support import converse
from support.converse import events, frame
from support.script import call, reply
from toolrein.core.conversation import ModelTurn, Result
from toolrein.core.errors import BadRequest, Refused, UpstreamFailed
from toolrein.dialects.base import Address, Ending, ReplyOptions
from toolrein.dialects.converse import CONVERSE
from toolrein.workbench.explain.saved import read_saved

ARN = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.amazon.nova-pro-v1:0"
LOOK, WIPE = ({"toolSpec": {"name": name, "inputSchema": {"json": {}}}} for name in ("look", "wipe"))
CACHE = {"cachePoint": {"type": "default"}}
HELLO = {"role": "user", "content": [{"text": "Hello."}]}
USE = {"toolUseId": "tooluse_1234", "name": "wipe"}
BODY = {"messages": [HELLO], "toolConfig": {"tools": [LOOK, WIPE]}}
THINKING = {"additionalModelRequestFields": {"thinking": {"type": "adaptive"}}}
START = frame("messageStart", {"role": "assistant"})
CALL = frame("contentBlockStart", {"contentBlockIndex": 0, "start": {"toolUse": USE}})
END = frame("messageStop", {"stopReason": "tool_use"})


def read(body=BODY, action="converse", model="m"):
    return CONVERSE.read(json.dumps(body).encode(), Address(f"/model/{model}/{action}", ""))


def sent(request):
    body = json.loads(request.encode())
    assert converse.problem(body) is None
    return body


def exchange(arguments, *result):
    return [
        HELLO,
        {"role": "assistant", "content": [{"toolUse": USE | {"input": arguments}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": USE["toolUseId"], "content": result}}]},
    ]


def answered(request, data):
    answer = request.reply(not data.startswith(b"{"), ReplyOptions())
    return answer, answer.feed(data) + answer.close()


def written(turn, request, streamed=False):
    return b"".join(converse.render(turn, sent(request), streamed).parts)


@pytest.mark.parametrize("model", [ARN, ARN.replace(":", "%3A").replace("/", "%2F")])
def test_the_model_may_be_an_arn(model):
    assert CONVERSE.route(f"/model/{model}/converse-stream") == "generate"
    request = read(action="converse-stream", model=model)
    assert (request.model, request.stream) == (ARN, True)


@pytest.mark.parametrize(
    ("tools", "left"),
    [
        ([LOOK, WIPE, CACHE], [LOOK, CACHE]),
        ([WIPE, CACHE, LOOK], [LOOK]),
        ([LOOK, CACHE, WIPE, CACHE], [LOOK, CACHE]),
        ([WIPE, CACHE], None),
    ],
)
def test_a_cache_point_stays_while_it_follows_a_tool(tools, left):
    request = read(BODY | {"toolConfig": {"tools": tools, "toolChoice": {"any": {}}}})
    request.hide({"wipe"})
    assert sent(request).get("toolConfig") == (left and {"tools": left, "toolChoice": {"any": {}}})


def test_a_history_with_calls_gets_a_placeholder_when_no_tool_is_left():
    request = read(BODY | {"messages": exchange({}, {"text": "Done."})})
    request.hide({"look", "wipe"})
    assert converse.offered(sent(request)) == ["no_tools_available"]
    request.hide({"wipe"})
    assert converse.offered(sent(request)) == ["look"]


def test_a_reask_with_no_tools_gets_a_placeholder_and_loses_the_reasoning_that_this_voids():
    request = read(BODY | THINKING)
    request.hide({"look", "wipe"})
    answer, _ = answered(request, written(reply(call("no such.tool")), request))
    request.append(answer.transcript([(answer.calls()[0][0], "No.")]))
    assert converse.offered(sent(request)) == ["no_tools_available"]


def test_claudes_own_tools_are_pruned():
    bash, memory = ({"type": f"{name}_20250124", "name": name} for name in ("bash", "memory"))
    request = read(BODY | {"additionalModelRequestFields": {"tools": [bash, memory], "top_k": 1}})
    request.hide({"bash"})
    assert sent(request)["additionalModelRequestFields"] == {"tools": [memory], "top_k": 1}


def test_a_removed_tool_cannot_be_called_and_a_hidden_one_is_not_mentioned():
    removal = {"role": "system", "content": [{"toolRemoval": {"tool": {"name": "wipe"}}}]}
    request = read(BODY | {"messages": [HELLO, removal]})
    request.hide({"wipe"})
    assert (request.callable, sent(request)["messages"]) == ({"look"}, [HELLO])


def test_the_count_of_an_invoke_body_is_pruned():
    tools = [{"name": name, "input_schema": {}} for name in ("look", "wipe")]
    inner = json.dumps({"messages": [{"role": "user", "content": "Hello."}], "tools": tools})
    request = read({"input": {"invokeModel": {"body": b64encode(inner.encode()).decode()}}}, "count-tokens")
    request.hide({"wipe"})
    assert (request.model, converse.offered(sent(request))) == ("m", ["look"])


@pytest.mark.parametrize(
    "given", [None, {}, {"converse": 1}, {"invokeModel": {"body": "é"}}, {"converse": {}, "invokeModel": {}}]
)
def test_a_count_of_nothing_readable_is_refused(given):
    with pytest.raises(BadRequest):
        read({"input": given}, "count-tokens")


def test_masking_reaches_numbers_in_json_and_spares_media():
    image = {"image": {"format": "png", "source": {"bytes": "4111"}}}
    request = read(BODY | {"messages": exchange({"name": 4111}, {"json": {"type": [4111, 2]}}, image)})
    request.mask(lambda text, field="": text.replace("4111", "X"))
    expected = exchange({"name": "X"}, {"json": {"type": ["X", 2]}}, image)
    assert sent(request)["messages"] == json.loads(json.dumps(expected))


def test_a_json_result_is_read_and_shaped_as_text():
    request = read(BODY | {"messages": exchange({}, {"json": {"a": 1}})})
    (result,) = (each for each in request.history if isinstance(each, Result))
    request.rewrite(result, result.text + " Cut.")
    assert list(converse.seen(sent(request)))[-1] == ("result", '{"a":1} Cut.')


def test_hidden_turns_lose_their_reasoning_if_the_client_keeps_none():
    first = read(BODY | THINKING)
    answer, _ = answered(first, written(reply(call("wipe")), first))
    hidden = answer.transcript([(answer.calls()[0][0], "No.")])
    later = read(BODY | {"messages": [HELLO, {"role": "assistant", "content": [{"text": "No."}]}, HELLO]})
    (turn,) = (each for each in later.history if isinstance(each, ModelTurn))
    later.restore(turn, hidden, {"reasoning": True})
    assert [list(block) for block in sent(later)["messages"][1]["content"]] == [["toolUse"]]


@pytest.mark.parametrize(("model", "status"), [(ARN, "error"), ("meta.llama4", None)])
def test_a_refusal_has_a_status_only_for_models_that_take_one(model, status):
    request = read(model=model)
    answer, _ = answered(request, written(reply(call("wipe")), request))
    _, results = answer.transcript([(answer.calls()[0][0], "No.")])
    assert results["content"][0]["toolResult"].get("status") == status


def test_a_whole_reply_is_streamed_to_a_client_that_asked_for_a_stream():
    request = read(BODY | THINKING, "converse-stream")
    answer, early = answered(request, written(reply(call("look", at=1), text="Hi."), request))
    assert b"toolUse" not in early
    again, _ = answered(request, early + answer.finish([Ending(answer.calls()[0], [])]))
    assert (again.delivered_text, again.calls()[0][0].arguments) == ("Hi.", '{"at": 1}')


def test_a_call_to_the_clients_tool_is_judged_though_marked_as_the_servers():
    start = {"contentBlockIndex": 0, "start": {"toolUse": USE | {"type": "server_tool_use"}}}
    answer, early = answered(read(action="converse-stream"), START + frame("contentBlockStart", start) + END)
    assert (early, [each.name for each in answer.calls()[0]]) == (START, ["wipe"])


@pytest.mark.parametrize(
    ("rest", "kind"),
    [
        (b"", "modelStreamErrorException"),
        (END[:-1] + b"?", "modelStreamErrorException"),
        (frame("metadata", {"start": {"toolUse": USE}}) + END, "modelStreamErrorException"),
        (frame("throttlingException", {"message": "Slow down."}, "exception"), "throttlingException"),
    ],
    ids=["cut", "checksum", "misplaced", "exception"],
)
def test_a_stream_that_fails_ends_in_an_exception_and_releases_nothing(rest, kind):
    answer = read(action="converse-stream").reply(True, ReplyOptions())
    early = answer.feed(START + CALL + rest)
    with pytest.raises(UpstreamFailed) as failure:
        answer.close()
    assert [name for name, _ in events(early + answer.error(failure.value))] == ["messageStart", kind]
    assert answer.calls()[0][0].cut_off


def test_a_note_is_never_passed_off_as_structured_output():
    answer, _ = answered(
        read(BODY | {"outputConfig": {"textFormat": {"type": "json_schema"}}}, "converse-stream"),
        START + CALL + END,
    )
    with pytest.raises(Refused):
        answer.finish([Ending([], ["No."])])


def test_a_saved_body_or_call_is_recognised():
    assert read_saved(json.dumps({"messages": [HELLO]}).encode(), None).dialect == "converse"
    assert read_saved(json.dumps({"toolUse": USE | {"input": {}}}).encode(), None).name == "wipe"
