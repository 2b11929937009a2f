import json

import pytest
from anthropic.types.beta import BetaBrowserToolsetConfigsParam, BetaComputerToolsetConfigsParam

from toolrein.core.conversation import Message, Result, Tool
from toolrein.core.errors import BadRequest, Refused
from toolrein.dialects.anthropic import ANTHROPIC
from toolrein.dialects.base import Address

CACHED = {"cache_control": {"type": "ephemeral"}}
DEFERRED = {"defer_loading": True}
SEARCH = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
WEB = {"type": "web_search_20250305", "name": "web_search"}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "secret"}}


def request(**members):
    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], **members}
    return ANTHROPIC.read(json.dumps(body).encode(), Address("/v1/messages", ""))


def tool(name):
    return {"name": name, "input_schema": {"type": "object"}}


def sent(asked, *hidden):
    asked.hide(set(hidden))
    return json.loads(asked.encode())


def saying(role, *blocks):
    return {"role": role, "content": list(blocks)}


def addition(definition):
    return {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": definition}}


def test_an_untouched_request_passes_byte_for_byte():
    data = b'{ "messages": [], "tools": [ {"name": "a", "input_schema": {}} ], "x": 1.10 }'
    assert ANTHROPIC.read(data, Address("/v1/messages", "")).encode() == data


def test_built_ins_are_named_and_told_apart_by_who_runs_them():
    asked = request(
        tools=[tool("a"), {"type": "bash_20250124", "name": "bash"}, WEB, {"type": "new_20270101"}]
    )
    assert {t.name: t.hosted for t in asked.tools} == {
        "a": False,
        "bash": False,
        "web_search": True,
        "new": True,
    }


def test_a_pruned_tools_breakpoint_moves_to_the_last_loaded_tool():
    asked = request(tools=[tool("a"), tool("b") | DEFERRED, tool("c") | CACHED])
    assert sent(asked, "c")["tools"] == [tool("a") | CACHED, tool("b") | DEFERRED]


def test_hiding_starts_again_from_the_request_as_it_came():
    asked = request(tools=[tool("a")], tool_choice={"type": "auto"})
    assert sent(asked, "a").keys() == {"model", "messages"}
    asked.hide({"a"}, Tool("more", "Finds tools.", b"{}"))
    assert [each["name"] for each in json.loads(asked.encode())["tools"]] == ["more"]
    assert (sent(asked)["tools"], sent(asked)["tool_choice"]) == ([tool("a")], {"type": "auto"})


@pytest.mark.parametrize("finder", [SEARCH, tool("find")])
def test_deferred_tools_are_loaded_once_nothing_can_find_them(finder):
    assert sent(request(tools=[finder, tool("b") | DEFERRED]), finder["name"])["tools"] == [tool("b")]


def test_references_to_hidden_tools_leave_the_history():
    a, b = ({"type": "tool_reference", "tool_name": name} for name in "ab")
    messages = [
        saying("assistant", {"type": "tool_search_tool_result", "content": {"tool_references": [a, b]}}),
        saying("user", {"type": "tool_result", "tool_use_id": "1", "content": [b]}),
    ]
    hosted, own = sent(request(tools=[tool("a"), tool("b")], messages=messages), "b")["messages"]
    assert hosted["content"][0]["content"]["tool_references"] == [a]
    assert [part["type"] for part in own["content"][0]["content"]] == ["text"]


@pytest.mark.parametrize(
    ("family", "configs"),
    [("computer", BetaComputerToolsetConfigsParam), ("browser", BetaBrowserToolsetConfigsParam)],
)
def test_a_toolset_is_pruned_member_by_member(family, configs):
    asked = request(tools=[{"type": f"{family}_toolset_20260801", "configs": {"zoom": {"enabled": False}}}])
    names = {each.name for each in asked.tools}
    assert names == {f"{family}.{member}" for member in configs.__annotations__ if member != "zoom"}
    assert sent(asked, f"{family}.key")["tools"][0]["configs"]["key"] == {"enabled": False}
    assert "tools" not in sent(asked, *names)


def test_a_hidden_mcp_server_goes_with_its_toolset():
    servers = [{"type": "url", "name": name, "url": "https://mcp.example.com"} for name in ("wiki", "old")]
    toolset = {"type": "mcp_toolset", "mcp_server_name": "wiki", "configs": {"edit": {}}}
    asked = request(tools=[toolset], mcp_servers=servers)
    assert [each.name for each in asked.tools if each.hosted] == [
        "mcp.wiki",
        "mcp.wiki.edit",
        "mcp.wiki.*",
        "mcp.old",
    ]
    assert sent(asked, "mcp.wiki.edit")["tools"][0]["configs"] == {"edit": {"enabled": False}}
    assert sent(asked, "mcp.wiki")["mcp_servers"] == servers[1:]
    assert sent(asked, "mcp.wiki", "mcp.old").keys() == {"model", "messages"}


def test_tools_added_in_messages_are_read_and_pruned():
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "b"}}
    added = saying("system", addition(tool("a") | {"requires_approval": True}), addition(tool("b")))
    asked = request(messages=[added, saying("system", removal)])
    assert [(each.name, each.asks_approval) for each in asked.tools] == [("a", True), ("b", False)]
    assert asked.callable == {"a"}
    assert sent(asked, "b")["messages"] == [saying("system", addition(tool("a")))]


def test_a_compaction_block_is_never_edited():
    block = {"type": "compaction", "signature": "s", "tool_changes": [addition(tool("a")), addition(WEB)]}
    asked = request(messages=[saying("assistant", block)])
    assert sent(asked, "a")["messages"] == [saying("assistant", block)]
    with pytest.raises(Refused, match="web_search"):
        asked.hide({"web_search"})


def test_results_are_read_and_rewritten_beside_their_media():
    parts = [{"type": "text", "text": "long"}, IMAGE]
    result = {"type": "tool_result", "tool_use_id": "1", "status": "failed", "content": parts}
    call = {"type": "tool_use", "id": "1", "name": "a", "input": {}}
    asked = request(
        messages=[saying("assistant", call), saying("user", result, {"type": "text", "text": "Go"})]
    )
    _, read, said = asked.history
    assert isinstance(read, Result) and (read.call.name, read.text, read.flagged_error) == ("a", "long", True)
    assert said == Message("user", "Go", beside_results=True)
    asked.rewrite(read, "cut")
    assert sent(asked)["messages"][1]["content"][0]["content"] == [{"type": "text", "text": "cut"}, IMAGE]


def test_masking_leaves_signed_parts_and_media():
    signed = {"type": "thinking", "thinking": "secret", "signature": "secret"}
    call = {"type": "tool_use", "id": "1", "name": "a", "input": {"name": "secret"}}
    asked = request(system="secret", messages=[saying("user", IMAGE), saying("assistant", signed, call)])
    asked.mask(lambda text, field="": text.replace("secret", "*"))
    asked.append(asked.notice("secret"))
    body = sent(asked)
    assert body["system"] == "*"
    assert [each["content"] for each in body["messages"]] == [
        [IMAGE],
        [signed, call | {"input": {"name": "*"}}],
        [{"type": "text", "text": "*"}],
    ]


@pytest.mark.parametrize(
    "members",
    [
        {"thread": {"type": "create"}},
        {"resumption": {"type": "enabled"}},
        {"messages": "Hi"},
        {"messages": [{"role": "user", "content": [1]}]},
        {"messages": [saying("user", {"type": "tool_result", "content": 1})]},
        {"system": 1},
        {"tools": [{"type": []}]},
        {"tools": [{"type": "mcp_toolset"}]},
        {"tools": [{"type": "browser_toolset_20260801", "configs": []}]},
        {"mcp_servers": [{}]},
        {"tool_choice": "auto"},
    ],
)
def test_what_cannot_be_governed_or_read_is_refused_by_name(members):
    with pytest.raises(BadRequest, match=next(iter(members))):
        request(**members)


@pytest.mark.parametrize("hides_first", [True, False])
def test_a_result_beside_a_hidden_tools_addition_keeps_its_new_text(hides_first):
    result = {"type": "tool_result", "tool_use_id": "c", "content": "Long"}
    asked = request(messages=[saying("user", addition(tool("b")), result)])
    if hides_first:
        asked.hide({"b"})
    asked.rewrite(asked.history[0], "Cut")
    assert sent(asked, "b")["messages"] == [saying("user", result | {"content": "Cut"})]


def test_a_turn_of_nothing_but_a_hidden_tools_addition_can_be_restored():
    asked = request(messages=[saying("assistant", addition(tool("b")))])
    asked.hide({"b"})
    asked.restore(asked.history[0], asked.notice("No."), None)
    assert sent(asked, "b")["messages"] == asked.notice("No.")
