import json

import jsonschema_rs
import pytest

from toolrein.core.conversation import Call, Message, ModelTurn, Result, Tool, new_call_id
from toolrein.core.errors import BadRequest
from toolrein.dialects.base import Address
from toolrein.dialects.gemini import GEMINI

HELLO = {"role": "user", "parts": [{"text": "hi"}]}


def read(method="generateContent", query="", **body):
    address = Address(f"/v1beta/models/gemini-3:{method}", query)
    return GEMINI.read(json.dumps({"contents": [HELLO], **body}).encode(), address)


def sent(request):
    return json.loads(request.encode())


def shout(text, field=""):
    return text.upper()


def declared(*names):
    return [{"name": name} for name in names]


def calling(*calls):
    return {"role": "model", "parts": [{"functionCall": call} for call in calls]}


def answering(*answers):
    return {"role": "user", "parts": [{"functionResponse": answer} for answer in answers]}


@pytest.mark.parametrize(
    ("path", "kind", "model"),
    [
        ("/v1beta/models/gemini-2.5-pro:generateContent", "generate", "gemini-2.5-pro"),
        ("/v1alpha/tunedModels/mine:streamGenerateContent", "generate", "tunedModels/mine"),
        ("/v1/models/m:countTokens", "count", "m"),
        ("/v1beta/models/m:batchGenerateContent", None, None),
        ("/v1beta/models/../cachedContents:generateContent", None, None),
    ],
)
def test_the_path_names_the_method_and_the_model(path, kind, model):
    assert GEMINI.route(path) == kind
    if kind:
        assert GEMINI.read(b'{"contents": []}', Address(path, "")).model == model


def test_alt_chooses_the_type_of_a_stream():
    assert read("streamGenerateContent", "key=k&alt=sse").stream_type == b"text/event-stream"
    assert read("streamGenerateContent").stream_type == b"application/json"
    with pytest.raises(BadRequest, match="alt"):
        read(query="$alt=proto")


def test_an_untouched_request_goes_on_byte_for_byte():
    data = b'{ "contents": {"parts": {"text": "hi"}}, "tools": {"googleSearch": {}}, "x": 1.50}'
    request = GEMINI.read(data, Address("/v1/models/m:generateContent", ""))
    request.hide({"absent"})
    request.mask(lambda text, field="": text)
    assert request.history == [Message("user", "hi")]
    assert sent(request)["tools"] == {"googleSearch": {}}
    assert GEMINI.read(data, Address("/v1/models/m:generateContent", "")).encode() == data


def test_both_spellings_at_once_are_pruned():
    request = read(
        tools=[
            {"functionDeclarations": declared("a", "b"), "function_declarations": {"name": "c"}},
            {"googleSearch": {}, "google_search": {}},
            {"urlContext": {}},
        ],
        toolConfig={"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["a", "b"]}},
        tool_config={"function_calling_config": {"mode": 2, "allowed_function_names": ["a", "c"]}},
    )
    assert request.callable == {"a"}
    assert {tool.name for tool in request.tools if tool.hosted} == {"google_search", "url_context"}
    request.hide({"b", "c", "google_search"})
    body = sent(request)
    assert body["tools"] == [{"functionDeclarations": declared("a")}, {"urlContext": {}}]
    assert body["toolConfig"]["functionCallingConfig"]["allowedFunctionNames"] == ["a"]
    assert body["tool_config"]["function_calling_config"]["allowed_function_names"] == ["a"]


def test_each_hiding_starts_afresh_and_leaves_nothing_empty():
    config = {"functionCallingConfig": {"mode": "VALIDATED", "allowedFunctionNames": ["a"]}}
    tools = [{"functionDeclarations": declared("a", "b")}, {"codeExecution": {}}]
    request = read(tools=tools, toolConfig=config)
    request.hide({"a", "b", "code_execution"})
    assert sent(request) == {"contents": [HELLO]}
    request.hide({"a", "b"})
    assert sent(request) == {"contents": [HELLO], "tools": [{"codeExecution": {}}]}
    request.hide({"a"})
    assert sent(request)["toolConfig"] == {"functionCallingConfig": {"mode": "NONE"}}
    request.hide(set(), Tool("find", "Finds.", b'{"type":"object"}'))
    assert [each["name"] for each in sent(request)["tools"][0]["functionDeclarations"]] == ["a", "b", "find"]
    assert sent(request)["toolConfig"] == config


def test_our_marks_on_a_declaration_are_read_and_removed():
    request = read(tools=[{"functionDeclarations": [{"name": "a", "requires_approval": True}]}])
    assert request.tools[0].asks_approval
    assert sent(request)["tools"] == [{"functionDeclarations": declared("a")}]


def test_count_tokens_is_edited_inside_its_wrapper():
    inner = {"contents": [HELLO], "tools": [{"functionDeclarations": declared("a", "b")}]}
    request = read("countTokens", generateContentRequest=inner)
    request.hide({"b"})
    request.mask(shout)
    assert sent(request)["generateContentRequest"]["tools"] == [{"functionDeclarations": declared("a")}]
    assert b'"hi"' not in request.encode()


@pytest.mark.parametrize(
    ("value", "is_valid"),
    [
        ({"type": None, "floor": 2, "tags": ["x"], "pet": {"name": "Rex"}}, True),
        ({"floor": "2"}, False),
        ({"tags": []}, False),
        ({"pet": {}}, False),
        ({"type": "c"}, False),
    ],
)
def test_openapi_parameters_keep_their_meaning(value, is_valid):
    parameters = {
        "type": "OBJECT",
        "properties": {
            "type": {"type": "STRING", "enum": ["a"], "nullable": True},
            "floor": {"type": "INTEGER", "enum": ["1", "2"]},
            "tags": {"type": "ARRAY", "items": {"type": 1}, "min_items": "1"},
            "pet": {"ref": "#/defs/Pet"},
        },
        "defs": {"Pet": {"type": "OBJECT", "required": "name"}},
    }
    request = read(tools={"functionDeclarations": {"name": "a", "parameters": parameters}})
    assert jsonschema_rs.is_valid(json.loads(request.tools[0].schema), value) is is_valid


def test_the_chunks_of_a_stream_are_one_turn():
    parts = [{"text": "hm", "thought": True}, {"text": "A"}, {"text": "B"}, {"function_call": {"name": "a"}}]
    request = read(
        system_instruction={"parts": {"text": "Be brief."}},
        contents=[HELLO, *({"role": "model", "parts": [part]} for part in parts)],
    )
    system, _, turn = request.history
    assert system == Message("system", "Be brief.")
    assert (turn.text, [(call.name, call.arguments) for call in turn.calls]) == ("AB", [("a", "{}")])


def test_results_are_paired_by_id_else_by_name_and_order_and_our_ids_stay_here():
    ours, other = new_call_id(), new_call_id()
    answers = answering(
        {"name": "a", "response": {"result": "second"}},
        {"name": "a", "id": ours, "response": {"error": "first"}},
        {"name": "b", "id": "g1", "response": {"n": 3}},
    )
    answers["parts"].append({"text": "go on"})
    calls = calling({"name": "a", "id": ours}, {"name": "a", "id": other}, {"name": "b", "id": "g1"})
    request = read(contents=[HELLO, calls, answers])
    results = [item for item in request.history if isinstance(item, Result)]
    assert [(each.call_id, each.text, each.flagged_error) for each in results] == [
        (other, "second", False),
        (ours, "first", True),
        ("g1", '{"n":3}', False),
    ]
    assert request.history[-1] == Message("user", "go on", beside_results=True)
    request.rewrite(results[0], "cut")
    request.rewrite(results[2], "short")
    assert (
        sent(request)["contents"][2]["parts"][:3]
        == answering(
            {"name": "a", "response": {"result": "cut"}},
            {"name": "a", "response": {"error": "first"}},
            {"name": "b", "id": "g1", "response": {"output": "short"}},
        )["parts"]
    )
    assert b"call_" not in request.encode()


def test_masking_spares_thoughts_signatures_and_media():
    spared = [{"text": "x", "thought": True}, {"inlineData": {"data": "x"}}]
    call = {"functionCall": {"name": "x", "args": {"name": "x"}}, "thoughtSignature": "x"}
    request = read(contents=[{"role": "model", "parts": [*spared, call]}], systemInstruction=HELLO)
    request.mask(shout)
    request.append(request.notice("late"))
    body = sent(request)
    assert body["contents"][0]["parts"] == [
        *spared,
        {"functionCall": {"name": "x", "args": {"name": "X"}}, "thoughtSignature": "x"},
    ]
    assert body["contents"][1]["parts"] == [{"text": "LATE"}]
    assert body["systemInstruction"]["parts"] == [{"text": "HI"}]


def test_a_cache_is_refused_only_when_the_request_relies_on_its_tools():
    assert read(cachedContent="cachedContents/1").tools == []
    with pytest.raises(BadRequest, match="cachedContent"):
        read(cached_content="c", contents=[HELLO, calling({"name": "a"}), answering({"name": "a"})]).recall(
            None
        )


def test_computer_actions_in_the_history_belong_to_one_tool():
    request = read(tools=[{"computerUse": {}}], contents=[calling({"name": "go_back"})])
    assert [(tool.name, tool.hosted) for tool in request.tools] == [("computer_use", False)]
    (turn,) = request.history
    assert isinstance(turn, ModelTurn)
    assert (turn.calls[0].name, turn.calls[0].arguments) == ("computer_use", '{"action":"go_back"}')
    assert b'"name":"go_back"' in request.own_reply([Call("1", "computer_use", '{"action":"go_back"}')])


def variants(value):
    """`value` with each of its members in turn replaced by something else."""
    yield from (None, 7, "x", [[]], {}, True)
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from ({**value, key: changed} for changed in variants(inner))
    elif isinstance(value, list):
        for at, inner in enumerate(value):
            yield from ([*value[:at], changed, *value[at + 1 :]] for changed in variants(inner))


def test_a_wrong_shape_is_a_bad_request_or_is_passed_on():
    schema = {"type": "INTEGER", "enum": ["1"], "nullable": True, "anyOf": [{"ref": "#"}], "properties": {}}
    body = {
        "contents": [
            HELLO,
            calling({"name": "a", "id": "1", "args": {}}),
            answering({"name": "a", "response": {}}),
        ],
        "systemInstruction": HELLO,
        "tools": [
            {"functionDeclarations": [{"name": "a", "parameters": schema}, {"name": "b"}]},
            {"computerUse": {"excludedPredefinedFunctions": ["search"]}},
        ],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["a", "b"]}},
        "generationConfig": {"candidateCount": 2, "maxOutputTokens": "9", "responseMimeType": "text/plain"},
    }
    refused = 0
    for variant in variants(body):
        try:
            request = GEMINI.read(json.dumps(variant).encode(), Address("/v1/models/m:generateContent", ""))
        except BadRequest:
            refused += 1
            continue
        request.hide({"b"})
        request.mask(shout)
        for result in (item for item in request.history if isinstance(item, Result)):
            request.rewrite(result, "cut")
        assert b'"b"' not in json.dumps(sent(request).get("tools")).encode()
    assert refused
