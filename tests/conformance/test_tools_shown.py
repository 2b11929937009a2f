"""Which tools the model is shown."""

import pytest

from support.apps import Failed
from support.conformance import DIALECTS, LOOK, assert_goes_on, assert_only_grows, only
from support.provider import COUNTED_TOKENS, reply

WEB_SEARCH = {
    "responses": {"type": "web_search"},
    "anthropic": {"type": "web_search_20250305", "name": "web_search"},
    "gemini": {"googleSearch": {}},
    "converse": {"systemTool": {"name": "web_search"}},
}
CODE_RUNNER = {
    "responses": {"type": "code_interpreter", "container": {"type": "auto"}},
    "anthropic": {"type": "code_execution_20250522", "name": "code_execution"},
    "gemini": {"codeExecution": {}},
    "converse": {"systemTool": {"name": "code_execution"}},
}
RUN_RECORD = {
    "responses": "code_interpreter_call",
    "anthropic": "server_tool_use",
    "gemini": "executableCode",
    "converse": "server_tool_use",
}


def test_forbidden_tools_are_hidden_alike_on_every_turn(agent, provider):
    provider.script(reply(LOOK, text="Looking."))
    app = agent("wipe", "look", "launch", "pay")
    turn = app.say()
    assert provider.last.tools == ["look", "pay"]
    assert turn.response.headers["x-toolrein-tools"] == "2/4"
    assert (turn.text, turn.arguments, turn.ending) == ("Looking.", [LOOK.object], "calls")
    assert_goes_on(app, provider, turn)
    assert_only_grows(provider.requests)


@only(*DIALECTS)
def test_a_request_left_with_no_tools_is_still_valid(agent, provider):
    assert agent("wipe").say().text == "OK."
    assert provider.last.tools == []


@only(*DIALECTS)
def test_a_tool_may_be_forced_unless_it_is_hidden(agent, provider):
    app = agent("wipe", "look")
    with pytest.raises(Failed, match="wipe"):
        app.say(force="wipe")
    assert app.response.status_code in (400, 403)
    assert provider.requests == []
    provider.script(reply(LOOK))
    assert app.say(force="look").names == ["look"]


@only(*WEB_SEARCH)
def test_tools_that_the_provider_runs_are_pruned_audited_and_costed(agent, proxy, provider, dialect):
    provider.script(reply(text="It is 42.", ran_code=True))
    app = agent("look")
    app.tools += [WEB_SEARCH[dialect], CODE_RUNNER[dialect]]
    turn = app.say()
    assert sorted(name[:4] for name in provider.last.tools) == ["code", "look"]
    assert (turn.text, turn.calls, turn.ending) == ("It is 42.", [], "stop")
    assert RUN_RECORD[dialect] in turn.response.text
    (row,) = proxy.calls(turn.session)
    assert (row["tool"][:4], row["verdict"], float(row["cost_usd"])) == ("code", "allowed", 0.03)
    assert_goes_on(app, provider, turn)


@only("responses", "anthropic", "gemini", "converse")
@pytest.mark.parametrize("stream", [False], ids=["whole"])
def test_tokens_are_counted_for_the_pruned_request(agent, provider):
    assert agent("wipe", "look").count() == COUNTED_TOKENS
    assert provider.last.tools == ["look"]
