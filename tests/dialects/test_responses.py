import json
from pathlib import Path

import httpx2
import openai
import pytest

from toolrein.core.conversation import Call, Message, ModelTurn, Result, Tool
from toolrein.core.errors import BadRequest, Refused, UpstreamFailed
from toolrein.dialects.base import Address, Ending, ReplyOptions
from toolrein.dialects.responses import RESPONSES
from toolrein.dialects.responses.events import as_stream

CAPTURES = Path(__file__).parent / "captures"
NOTE = "[toolrein] `wipe` was not run: it is banned."
USER = {"role": "user", "content": "Go"}
both_ways = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


def function(name, **more):
    return {"type": "function", "name": name, "parameters": {"type": "object"}, **more}


TOOLS = [function("read"), function("wipe")]


def call(name, arguments='{"path":"MARK"}', **more):
    ids = {"id": f"fc_{name}", "call_id": f"call_{name}_123456"}
    return {
        "type": "function_call",
        **ids,
        "name": name,
        "arguments": arguments,
        "status": "completed",
        **more,
    }


def said(text, item_id="msg_1"):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": item_id, "role": "assistant", "status": "completed", "content": content}


def thought(item_id="rs_1"):
    return {"type": "reasoning", "id": item_id, "summary": [], "encrypted_content": f"sealed {item_id}"}


def output(name, text="fine"):
    return {"type": "function_call_output", "call_id": f"call_{name}_123456", "output": text}


def ask(state=None, **body):
    body = {"model": "m", "input": [USER], "tools": TOOLS, **body}
    request = RESPONSES.read(json.dumps(body).encode(), Address("/v1/responses", ""))
    if state:
        request.resume(json.loads(json.dumps(state)))
    return request


def sent(request):
    return json.loads(request.encode())


def upstream(request, items, response_id="resp_1", **more):
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    response = {
        "id": response_id,
        "object": "response",
        "status": "completed",
        "output": items,
        "usage": usage,
    }
    return as_stream(response | more) if request.stream else json.dumps(response | more).encode()


def hear(request, data, **options):
    reply = request.reply(request.stream, ReplyOptions(**options))
    return reply, reply.feed(data) + reply.close()


def end(reply, refuse=("wipe",)):
    calls = reply.calls()[0]
    released = [each for each in calls if each.name not in refuse]
    return reply.finish([Ending(released, [NOTE] * (len(calls) - len(released)))])


def events_in(data):
    return [json.loads(line[6:]) for line in data.splitlines() if line.startswith(b"data: ")]


def sse(*events):
    return b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in events)


def received(data):
    """The final response, through the SDK's own helper if it is a stream."""
    if data.startswith(b"{"):
        return json.loads(data)
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=data))
    with (
        openai.OpenAI(
            api_key="k", base_url="http://127.0.0.1/v1", http_client=httpx2.Client(transport=transport)
        ) as sdk,
        sdk.responses.stream(model="m", input="Go") as stream,
    ):
        list(stream)
        stream.get_final_response()
    return events_in(data)[-1]["response"]


def refuse_then(request, first, second):
    refused, shown = hear(request, first)
    request.append(refused.transcript([(each, "No.") for each in refused.calls()[0]]))
    again = sent(request)
    reply, more = hear(request, upstream(request, second, "resp_2"), earlier=refused)
    return again, reply, received(shown + more + end(reply))


@both_ways
def test_a_reply_without_calls_passes_byte_for_byte(stream):
    request = ask(stream=stream)
    data = upstream(request, [thought(), said("Hello")], parallel_tool_calls=True)
    reply, early = hear(request, data)
    assert early + end(reply) == data
    assert (reply.delivered_text, reply.usage.input, reply.usage.output) == ("Hello", 10, 5)


@both_ways
def test_only_released_calls_reach_the_client_and_only_at_the_end(stream):
    request = ask(stream=stream)
    reply, early = hear(request, upstream(request, [said("Hi"), call("wipe", '{"a":"GONE"}'), call("read")]))
    assert b"MARK" not in early
    assert (b"Hi" in early) == stream
    reply.calls()[0][1].arguments = '{"path":"edited"}'
    data = early + end(reply)
    assert b"GONE" not in data and b"MARK" not in data
    items = received(data)["output"]
    assert items[-1] == call("read", '{"path":"edited"}')
    (turn,) = ask(input=items).history
    assert turn.text == reply.delivered_text == f"Hi\n\n{NOTE}"


def test_splitting_a_stream_anywhere_changes_nothing():
    body = json.loads((CAPTURES / "responses_tool_stream.request.json").read_text())
    data = (CAPTURES / "responses_tool_stream.sse").read_bytes().replace(b"\n", b"\r\n")
    reply, early = hear(ask(**body), data)
    expected = early + end(reply)
    assert received(expected)["output"][0]["arguments"] == '{"city": "Paris"}'
    request = ask(**body)
    for cut in range(len(data)):
        reply = request.reply(True, ReplyOptions())
        assert reply.feed(data[:cut]) + reply.feed(data[cut:]) + reply.close() + end(reply) == expected


WIPE = call("wipe")
CREATED = {"type": "response.created", "response": {"id": "resp_1", "output": []}}
COMPLETED = {"type": "response.completed", "response": {"id": "resp_1", "output": None}}


@pytest.mark.parametrize(
    "middle",
    [
        sse({"type": "response.in_progress", "response": {"id": "resp_1", "output": [WIPE]}}),
        sse({"type": "response.output_item.done", "item": WIPE}),
        sse(
            {
                "type": "response.output_item.done",
                "item": {"type": "teleport_call", "call_id": "c", "to": "MARK"},
            }
        ),
        sse(
            {
                "type": "response.output_item.done",
                "item": {"type": "shell_call", "action": {"commands": ["MARK"]}},
            }
        ),
        sse({"type": "response.function_call_arguments.done", "arguments": "MARK"}),
        sse({"type": "response.shell_call_command.done", "command": "MARK"}),
        sse({"type": "response.novel", "item": WIPE}),
        sse({"type": "response.completed", "response": {"id": "resp_1", "output": [WIPE]}}),
        b'data: {"type":"response.output_item.added","output_index":0,"item":%b,"item":%b}\n\n'
        % (json.dumps(WIPE).encode(), json.dumps(said("")).encode()),
    ],
)
def test_a_call_gets_out_nowhere(middle):
    reply, early = hear(ask(stream=True), sse(CREATED) + middle + sse(COMPLETED))
    assert b"MARK" not in early + end(reply, refuse=[each.name for each in reply.calls()[0]])


@pytest.mark.parametrize(
    "last", [[], [{"type": "response.failed", "response": {"id": "resp_1", "output": [WIPE]}}]]
)
def test_a_broken_stream_fails_and_its_call_is_cut_off(last):
    reply = ask(stream=True).reply(True, ReplyOptions())
    early = reply.feed(sse(CREATED, {"type": "response.output_item.done", "item": WIPE}, *last))
    with pytest.raises(UpstreamFailed) as failure:
        reply.close()
    data = early + reply.error(failure.value)
    assert b"MARK" not in data
    assert events_in(data)[-1]["type"] == "response.failed"
    assert reply.calls()[0][0].cut_off


@both_ways
def test_the_last_call_of_an_incomplete_reply_is_cut_off(stream):
    request = ask(stream=stream)
    reply, early = hear(request, upstream(request, [call("read"), WIPE], status="incomplete"))
    assert [each.cut_off for each in reply.calls()[0]] == [False, True]
    assert received(early + end(reply))["status"] == "completed"


def test_keep_alive_is_an_event_once_the_response_is_open_and_errors_raise_in_the_sdk():
    request = ask(stream=True)
    assert request.reply(True, ReplyOptions()).keep_alive().startswith(b":")
    reply, early = hear(request, upstream(request, [call("read")]))
    held = early + reply.keep_alive()
    assert events_in(held)[-1]["type"] == "response.in_progress"
    data = held + end(reply)
    assert received(data)["output"] == [call("read")]
    assert [event["sequence_number"] for event in events_in(data)] == list(range(len(events_in(data))))
    with pytest.raises(openai.APIError, match="Not today"):
        received(held + reply.error(Refused("Not today", code="banned")))


@both_ways
@pytest.mark.parametrize(
    ("tool", "item", "name", "arguments"),
    [
        (
            {"type": "shell"},
            {"type": "shell_call", "action": {"commands": ["ls"]}},
            "shell",
            '{"commands":["ls"]}',
        ),
        (
            {"type": "apply_patch"},
            {"type": "apply_patch_call", "operation": {"path": "a"}},
            "apply_patch",
            '{"path":"a"}',
        ),
        (
            {"type": "computer_use_preview"},
            {"type": "computer_call", "actions": [{"type": "wait"}], "pending_safety_checks": []},
            "computer",
            '{"actions":[{"type":"wait"}]}',
        ),
        (
            {"type": "computer"},
            {
                "type": "computer_call",
                "action": {"type": "type"},
                "actions": [{"type": "wait"}],
                "pending_safety_checks": [],
            },
            "computer",
            '{"actions":[{"type":"type"},{"type":"wait"}]}',
        ),
        (
            {"type": "custom", "name": "exec"},
            {"type": "custom_tool_call", "name": "exec", "input": "1+"},
            "exec",
            "1+",
        ),
        (
            {"type": "namespace", "name": "crm", "tools": [function("find")]},
            call("find", "{}", namespace="crm"),
            "crm.find",
            "{}",
        ),
    ],
)
def test_each_kind_of_call_is_named_as_its_tool_and_written_back(stream, tool, item, name, arguments):
    request = ask(stream=stream, tools=[tool])
    item = {"id": "x_1", "call_id": "call_1", "status": "completed", **item}
    reply, early = hear(request, upstream(request, [item]))
    (found,) = reply.calls()[0]
    assert (found.name, request.tools[0].name, found.id_is_fixed) == (name, name, True)
    assert found.arguments.replace(" ", "") == arguments
    assert received(early + end(reply))["output"] == [item]


@pytest.mark.parametrize(("kind", "form"), [("computer", "actions"), ("computer_use_preview", "action")])
def test_a_resumed_computer_call_has_the_form_of_its_tool(kind, form):
    resumed = Call("call_1", "computer", '{"actions":[{"type":"wait"}]}')
    (item,) = json.loads(ask(tools=[{"type": kind}]).own_reply([resumed]))["output"]
    assert item.keys() & {"action", "actions"} == {form}


def test_a_built_ins_payload_is_judged_as_it_was_written():
    data = b'{"output":[{"type":"shell_call","call_id":"c","action":{"commands":["ls"],"commands":["rm"]}}]}'
    reply, _ = hear(ask(tools=[{"type": "shell"}]), data)
    assert reply.calls()[0][0].arguments == '{"commands":["ls"],"commands":["rm"]}'


@both_ways
def test_what_the_provider_ran_passes_and_is_listed(stream):
    tools = [
        {"type": "web_search_2025_08_26"},
        {"type": "mcp", "server_label": "wiki"},
        {"type": "shell", "environment": {"type": "container_auto"}},
    ]
    mcp = {"server_label": "wiki", "name": "ask", "arguments": "{}"}
    items = [
        {"type": "web_search_call", "id": "ws_1", "action": {"query": "q"}},
        {"type": "mcp_call", "id": "mcp_1", **mcp},
        {"type": "shell_call", "id": "sh_1", "call_id": "c", "action": {"commands": ["ls"]}},
        {"type": "mcp_approval_request", "id": "mcpr_1", **mcp},
    ]
    request = ask(stream=stream, tools=tools)
    reply, early = hear(request, upstream(request, items))
    assert reply.calls() == [[]]
    assert [each.name for each in reply.hosted_calls()] == ["web_search", "mcp.wiki", "shell"]
    assert [tool.name for tool in request.tools if tool.hosted] == ["web_search", "mcp.wiki", "shell"]
    assert received(early + end(reply))["output"] == items


def test_tools_are_pruned_wherever_they_are_declared():
    update = {"add": [{"definition": function("d")}, {"reference": {"type": "function", "name": "b"}}]}
    items = [
        {"type": "additional_tools", "role": "developer", "tools": [function("b")]},
        {"type": "tool_search_output", "call_id": "c", "tools": [function("c")]},
        {"type": "configuration_update", "tools": update},
        USER,
    ]
    crm = {
        "type": "namespace",
        "name": "crm",
        "tools": [function("a"), function("k", requires_approval=True)],
    }
    choice = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "b"}]}
    request = ask(input=items, tools=[crm], tool_choice=choice)
    assert [tool.name for tool in request.tools] == ["crm.a", "crm.k", "b", "c", "d"]
    assert request.tools[1].asks_approval
    request.hide({"crm.a", "b", "c", "d"})
    assert sent(request)["tools"] == [{**crm, "tools": [function("k")]}]
    assert sent(request)["input"] == [{**items[1], "tools": []}, USER]
    assert sent(request)["tool_choice"] == "none"
    request.hide({tool.name for tool in request.tools})
    assert sent(request).keys() == {"model", "input"}
    request.hide({"crm.a", "crm.k"}, Tool("more", schema=b"{}"))
    assert sent(request)["input"] == items
    assert [tool["name"] for tool in sent(request)["tools"]] == ["more"]


def test_a_tool_that_the_client_removed_cannot_be_called():
    update = {"type": "configuration_update", "tools": {"remove": [{"type": "function", "name": "wipe"}]}}
    assert ask(input=[update, USER]).callable == {"read"}


def test_deferred_tools_stay_reachable_without_their_search():
    request = ask(tools=[{"type": "tool_search"}, function("a", defer_loading=True)])
    request.hide({"tool_search"})
    assert sent(request)["tools"] == [function("a")]


@both_ways
def test_a_reask_is_one_reply_and_the_next_request_extends_it(stream):
    request = ask(stream=stream)
    first, second = [thought(), said("Hm"), WIPE], [thought("rs_2"), call("read")]
    again, reply, response = refuse_then(request, upstream(request, first), second)
    assert again["input"] == [USER, *first, output("wipe", "No.")]
    assert (response["id"], response["usage"]["total_tokens"]) == ("resp_1", 30)
    following = ask(input=[USER, *response["output"], output("read")])
    (turn,) = [item for item in following.history if isinstance(item, ModelTurn)]
    following.restore(turn, request.appended, reply.shown)
    assert sent(following)["input"] == [*again["input"], *second, output("read")]


@both_ways
def test_a_chain_goes_on_from_the_last_attempt_with_the_outputs_owed(stream):
    request = ask(stream=stream)
    _, reply, response = refuse_then(request, upstream(request, [WIPE]), [WIPE, call("read")])
    following = ask(
        reply.saved_states()[response["id"]], previous_response_id="resp_1", input=[output("read")]
    )
    assert following.continues == "resp_1"
    assert sent(following)["previous_response_id"] == "resp_2"
    assert sent(following)["input"] == [output("wipe", NOTE), output("read")]


@both_ways
def test_a_reask_in_a_conversation_sends_only_what_is_new(stream):
    request = ask(stream=stream, conversation={"id": "conv_1"}, input="Go")
    again, reply, _ = refuse_then(request, upstream(request, [thought(), WIPE]), [WIPE])
    assert again["input"] == [output("wipe", "No.")]
    following = ask(reply.saved_states()[request.continues], conversation="conv_1", input="Go")
    assert following.continues == request.continues
    assert sent(following)["input"] == [output("wipe", NOTE), USER]


def test_outputs_are_owed_even_if_the_reply_was_never_finished():
    request = ask(conversation="conv_1")
    reply, _ = hear(request, upstream(request, [WIPE]))
    following = ask(reply.saved_states()[request.continues], conversation="conv_1", input=None)
    assert [item["call_id"] for item in sent(following)["input"]] == [WIPE["call_id"]]


@both_ways
@pytest.mark.parametrize("previous", ["resp_0", None])
def test_a_chain_goes_on_after_a_reply_that_the_provider_never_saw(stream, previous):
    request = ask(stream=stream, previous_response_id=previous)
    reply, early = hear(request, request.own_reply([Call("call_read_123456", "read", "{}")]))
    own_id = received(early + end(reply))["id"]
    following = sent(ask(reply.saved_states()[own_id], previous_response_id=own_id, input=[output("read")]))
    made = {key: value for key, value in call("read", "{}").items() if key != "id"}
    assert following["input"] == [USER, made, output("read")]
    assert following.get("previous_response_id") == previous


def test_tools_declared_in_stored_items_are_inherited_without_credentials():
    mcp = {"type": "mcp", "server_label": "wiki", "authorization": "MARK"}
    declared = {"type": "additional_tools", "tools": [function("a", requires_approval=True), mcp]}
    request = ask(tools=None, input=[declared, USER])
    reply, _ = hear(request, upstream(request, [said("Hi")]))
    state = reply.saved_states()["resp_1"]
    assert "MARK" not in json.dumps(state)
    following = ask(state, tools=None, previous_response_id="resp_1")
    assert [(tool.name, tool.asks_approval) for tool in following.tools] == [("a", True), ("mcp.wiki", False)]
    with pytest.raises(BadRequest, match="no longer allow"):
        following.hide({"mcp.wiki"})


@both_ways
@pytest.mark.parametrize("by_reference", [False, True])
def test_our_items_replay_without_ids_or_orphaned_reasoning(stream, by_reference):
    request = ask(stream=stream)
    reply, early = hear(request, upstream(request, [thought(), WIPE, call("read")]))
    items = received(early + end(reply))["output"]
    if by_reference:
        items = [{"type": "item_reference", "id": item["id"]} for item in items]
    note, released = sent(ask(input=items))["input"]
    assert note == {"type": "message", "role": "assistant", "content": NOTE}
    assert {**released, "id": "fc_read"} == call("read") and "id" not in released


@both_ways
def test_reasoning_stays_with_a_released_call_that_followed_it(stream):
    request = ask(stream=stream)
    reply, early = hear(request, upstream(request, [thought(), call("read"), WIPE]))
    assert sent(ask(input=received(early + end(reply))["output"]))["input"][:2] == [thought(), call("read")]


@both_ways
def test_a_note_is_a_refusal_when_output_is_structured(stream):
    request = ask(stream=stream, text={"format": {"type": "json_object"}})
    reply, early = hear(request, upstream(request, [WIPE]))
    assert received(early + end(reply))["output"][0]["content"] == [{"type": "refusal", "refusal": NOTE}]


class Shouter:
    held = ""

    def feed(self, text):
        text = self.held + text
        self.held = text[-1:]
        return text[:-1].upper()

    def flush(self):
        return self.held.upper()


@both_ways
def test_every_copy_of_a_filtered_text_agrees(stream):
    request = ask(stream=stream)
    reply, early = hear(request, upstream(request, [thought(), said("quiet")]), text_filter=Shouter)
    data = early + end(reply)
    assert b"quie" not in data
    assert received(data)["output"] == [thought(), said("QUIET")]
    assert "".join(event.get("delta", "") for event in events_in(data)) == ("QUIET" if stream else "")


def test_a_whole_reply_to_a_streamed_request_is_streamed():
    reply = ask(stream=True).reply(False, ReplyOptions())
    early = reply.feed(upstream(ask(), [said("Hi"), call("read")])) + reply.close()
    assert b"MARK" not in early
    assert received(early + end(reply))["output"] == [said("Hi"), call("read")]


def test_history_is_read_rewritten_and_masked():
    ran = [{"stdout": "a MARK", "stderr": "", "outcome": {"type": "exit", "exit_code": 2}}]
    sealed = {**thought(), "encrypted_content": "MARK"}
    items = [
        USER,
        sealed,
        call("read"),
        output("read"),
        {"type": "shell_call_output", "call_id": "s", "output": ran},
    ]
    request = ask(instructions="Mind MARK", input=items)
    system, user, turn, result, shell = request.history
    assert (system, user) == (Message("system", "Mind MARK"), Message("user", "Go"))
    assert isinstance(result, Result) and result.call is turn.calls[0]
    assert (shell.text, shell.flagged_error) == ("a MARK", True)
    request.rewrite(result, "cut MARK")
    request.mask(lambda text, _: text.replace("MARK", "*"))
    assert sent(request)["input"][1:4] == [sealed, call("read", '{"path":"*"}'), output("read", "cut *")]
    assert request.encode().count(b"MARK") == 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"background": True}, "background"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt"),
        ({"input": 3}, "input"),
        ({"input": [3]}, "input"),
        ({"tools": {}}, "tools"),
        ({"tools": [{"type": "function"}]}, "name"),
        ({"tools": [{"type": "namespace", "name": "n", "tools": [1]}]}, "tools"),
        ({"input": [{"type": "additional_tools", "tools": "x"}]}, "tools"),
        ({"input": [{"type": "configuration_update", "tools": {"add": [{}]}}]}, "tools"),
        ({"input": [{"type": "item_reference", "id": "msg_toolrein_0_!"}]}, "item_reference"),
        ({"tool_choice": 3}, "tool_choice"),
        ({"conversation": {}}, "conversation"),
    ],
)
def test_a_request_that_cannot_be_governed_is_refused_with_its_cause(body, cause):
    with pytest.raises(BadRequest, match=cause):
        ask(**body)
