"""Replies in the forms that real providers give them, which the format's reference does not show."""

import pytest

from support import chat
from support.agent import Agent
from support.provider import raw_json, reply, sse
from support.script import Call, event

RULES = """
upstreams:
  openai: {url: "$PROVIDER/v1", recover_text_calls: true}
defaults: {on_deny: message}
tools:
  wipe: {deny: true}
  read: {args: {path: {one_of: [a, "a\\tb\\nc"]}}}
"""
UNUSED = {"name": "", "arguments": ""}
X_SEARCH = {"type": "x_search"}


@pytest.mark.parametrize(
    ("written", "path"),
    [
        ('{"path": "a\tb\nc"}', "a\tb\nc"),
        ('{\n\t"path": "a\\tb\nc",\n}', "a\tb\nc"),
        ('{}{"path": "a"}', "a"),
        ('{"path": "a"}\n{"path":"a"}', "a"),
        ('{ }{"path": "a"}{"path": "a"}', "a"),
        ('{}{"path": "forbidden"}', None),
        ('{"path": "a"}{"path": "b"}', None),
        ('{"path": "a", "n": 1}{"path": "a", "n": true}', None),
        ('{"path": "a"}{"path": "a"', None),
        ('{"path": "a", "n": "\\\n"}', None),
    ],
)
def test_damaged_arguments_with_one_reading_are_mended_and_judged(agent, provider, written, path):
    provider.script(reply(Call("read", written)))
    assert agent("read").say().arguments == ([{"path": path}] if path else [])


def test_a_call_written_as_text_may_hold_line_breaks(agent, provider):
    provider.script(reply(text='<tool_call>{"name": "read", "arguments": {"path": "a\tb\nc"}}</tool_call>'))
    assert agent("read").say().arguments == [{"path": "a\tb\nc"}]


@pytest.mark.parametrize("first", ["{}", '{"path":"a"}'])
@pytest.mark.parametrize("again", [{}, {"id": "call_once"}])
def test_a_call_that_is_streamed_twice_is_one_call(proxy, provider, first, again):
    parts = [
        chat.chunk(tool_calls=[{"index": 0, **ids, "function": {"name": "read", "arguments": arguments}}])
        for ids, arguments in (({"id": "call_once"}, first), (again, '{"path":"a"}'))
    ]
    provider.script(sse(*parts, chat.chunk("tool_calls"), chat.DONE))
    assert Agent(proxy, "read", stream=True).say().arguments == [{"path": "a"}]


def test_empty_members_beside_a_call_are_not_calls(agent, provider, unique):
    function = {"name": "read", "arguments": '{"path":"a"}'}
    entry = {"id": unique, "type": "function", "function": function, "custom": {"name": "", "input": ""}}
    provider.script(raw_json(chat.completion({"tool_calls": [entry], "function_call": UNUSED}, finish="")))
    turn = agent("read").say()
    assert (turn.arguments, turn.text) == ([{"path": "a"}], "")


def test_text_beside_an_empty_function_call_is_unchanged(proxy, provider):
    whole = chat.completion({"content": "Hi.", "function_call": UNUSED, "tool_calls": None})
    provider.script(raw_json(whole))
    assert proxy.post().json() == whole


def response(*output, **more):
    return {"id": "resp_1", "object": "response", "status": "completed", "output": list(output), **more}


def output_of(proxy, provider, stream, tools, *items):
    provider.script(raw_json(response(*items)))
    options = {"model": "m", "input": "Go.", "tools": tools}
    if not stream:
        return proxy.client().responses.create(**options).output
    with proxy.client().responses.stream(**options) as events:
        return events.get_final_response().output


@pytest.mark.parametrize(
    ("name", "namespace", "passes"),
    [("list", "list", True), ("list", "other", False), ("wipe", "wipe", False)],
)
def test_a_deferred_function_is_called_in_a_namespace_of_its_name(
    proxy, provider, stream, name, namespace, passes
):
    tools = [{"type": "function", "name": each, "defer_loading": True} for each in ("list", "wipe")]
    call = {
        "type": "function_call",
        "call_id": "call_1",
        "name": name,
        "namespace": namespace,
        "arguments": "{}",
    }
    output = output_of(proxy, provider, stream, [*tools, {"type": "tool_search"}], call)
    assert [(each.name, each.namespace) for each in output if each.type == "function_call"] == [
        (name, name)
    ] * passes


@pytest.mark.parametrize(
    ("kind", "name", "call_id", "tools", "passes"),
    [
        ("x_search_call", "x_semantic_search", "", [X_SEARCH], True),
        ("custom_tool_call", "x_keyword_search", "xs_call_1", [X_SEARCH], True),
        ("custom_tool_call", "x_keyword_search", "xs_call_1", [{"type": "web_search"}], False),
        ("custom_tool_call", "run", "call_1", [X_SEARCH], False),
        ("custom_tool_call", "wipe", "xs_call_1", [X_SEARCH, {"type": "custom", "name": "wipe"}], False),
        ("function_call", "x_keyword_search", "xs_call_1", [X_SEARCH], False),
    ],
)
@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # the SDK does not know xAI's items
def test_only_the_searches_that_xai_ran_pass_as_its_own(
    proxy, provider, stream, kind, name, call_id, tools, passes
):
    item = {"type": kind, "id": "ctc_1", "call_id": call_id, "name": name, "input": "{}"}
    (got,) = output_of(proxy, provider, stream, tools, item)
    assert got.type == (kind if passes else "message")


def streamed(proxy, provider, *events, tools=(X_SEARCH,)):
    opening = ("response.created", {"response": response(status="in_progress")})
    numbered = enumerate([opening, *events])
    provider.script(sse(*(event(kind, sequence_number=n, **fields) for n, (kind, fields) in numbered)))
    body = {"model": "m", "input": "Go.", "stream": True, "tools": list(tools)}
    return chat.frames(proxy.http.post("/v1/responses", json=body).text)[1:]


@pytest.mark.parametrize("count", [1, 2])
def test_an_error_reaches_the_client_with_the_failure_that_follows_it(proxy, provider, count):
    error = {"code": "insufficient_quota", "message": "No quota."}
    events = [
        ("error", {"error": error}),
        ("response.failed", {"response": response(status="failed", error=error)}),
    ]
    assert [each["type"] for each in streamed(proxy, provider, *events[:count])] == [
        "error",
        "response.failed",
    ][:count]


def test_the_last_event_keeps_its_own_copy_of_the_reasoning(proxy, provider):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "first"}
    call = {"type": "function_call", "call_id": "call_1", "name": "list", "arguments": "{}"}
    events = streamed(
        proxy,
        provider,
        ("response.output_item.done", {"output_index": 0, "item": thought}),
        ("response.completed", {"response": response(thought | {"encrypted_content": "second"}, call)}),
        tools=[{"type": "function", "name": "list"}],
    )
    assert events[-1]["response"]["output"][0]["encrypted_content"] == "second"


@pytest.mark.parametrize(
    ("tool", "payload"),
    [
        ("shell", {"action": {"commands": ["ls"]}}),
        ("apply_patch", {"operation": {"type": "create_file", "path": "a", "diff": "ls"}}),
    ],
)
def test_a_released_built_in_call_has_its_deltas(proxy, provider, tool, payload):
    call = {"type": f"{tool}_call", "id": "item_1", "call_id": "call_1", "status": "completed", **payload}
    events = streamed(
        proxy, provider, ("response.completed", {"response": response(call)}), tools=[{"type": tool}]
    )
    assert [each["delta"] for each in events if "delta" in each] == ["ls"]
    assert events[-1]["response"]["output"] == [call]
    (got,) = output_of(proxy, provider, True, [{"type": tool}], call)
    assert got.to_dict() == call
