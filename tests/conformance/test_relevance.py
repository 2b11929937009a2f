"""`keep` shows the tools that fit, and `find_tools` reaches the rest."""

import json
from itertools import pairwise

import pytest

from support.conformance import DIALECTS, assert_only_grows, only
from support.provider import call, reply

TOPICS = {
    "translate_text": "language",
    "weather_forecast": "city",
    "wipe": "invoice",
    "book_flight": "airport",
    "clock": "zone",
    "create_invoice": "customer",
    "launch": "invoice",
    "play_music": "song",
    "resize_image": "width",
    "stock_price": "ticker",
    "查询快递": "单号",
}
WEATHER = "What is the weather forecast at my flight's airport?"
FIRST = ["weather_forecast", "book_flight", "clock", "find_tools"]
KEY = "ghp" + "_" + "Zq8Lm3Vt7Xc1Rb5N" + "w9Kd2Hf6Js4Yp0GaUe3T"


@pytest.fixture(scope="module")
def proxy(serve):
    return serve(
        ("max_risk: high", "max_risk: high, keep: 2, always: [clock]"),
        ("limits:", "  stock_price: {args: {n: {max: 5}}}\nredact: {upstream: [secrets, pii]}\nlimits:"),
    )


def tools(*more):
    pairs = (TOPICS | dict.fromkeys(more, "x")).items()
    return [(name, {"type": "object", "properties": {field: {"type": "string"}}}) for name, field in pairs]


@pytest.fixture
def app_with(agent, dialect):
    def app_with(*more):
        app = agent(*tools(*more))
        if dialect == "anthropic":
            app.extra = {"thinking": {"type": "disabled"}}
        if dialect == "converse":
            app.extra = {"additionalModelRequestFields": {}}
        return app

    return app_with


@pytest.fixture
def app(app_with):
    return app_with()


def test_the_list_fits_the_request_and_grows_only_when_the_user_speaks(app, proxy, provider):
    provider.script(reply(call("weather_forecast")))
    turn = app.say(WEATHER)
    assert provider.last.tools == FIRST
    app.give("Play music, resize an image and translate the text.")
    assert provider.last.tools == FIRST
    app.say("帮我查询快递, then translate the text.")
    assert provider.last.tools == ["translate_text", *FIRST[:-1], "查询快递", "find_tools"]
    record = proxy.model_requests(turn.session)[0]
    assert record["saved_tokens"] > 0 and record["saved_micro_usd"] > 0
    assert "toolrein_estimated_saved_" in proxy.metrics()


def test_a_search_is_answered_unseen_and_reveals_nothing_forbidden(app, provider):
    provider.script(
        reply(call("find_tools", query="zzz")),
        reply(call("find_tools", query="invoice wipe launch")),
        reply(call("create_invoice")),
    )
    turn = app.say(WEATHER)
    assert turn.names == ["create_invoice"]
    listing, found = provider.last.results
    assert "play_music" in listing and "create_invoice" in found
    assert not [name for name in ("wipe", "launch") if name in listing + found]
    assert app.give("Made.").text == "OK."
    assert provider.last.tools == [*FIRST[:-1], "create_invoice", "find_tools"]
    assert_only_grows(provider.requests[-2:])


@only(*DIALECTS)
def test_no_byte_of_the_reply_mentions_the_search(app, provider):
    provider.script(reply(call("find_tools", query="invoice")))
    assert "find_tools" not in app.say(WEATHER).response.text


def test_a_search_beside_a_real_call_strands_nobody(app, provider):
    provider.script(reply(call("find_tools", query="music"), call("clock")))
    assert app.say(WEATHER).names == ["clock"]
    assert app.give("Noon.").text == "OK."
    assert "play_music" in provider.last.tools


def test_a_tool_hidden_only_by_relevance_is_judged_as_usual(app, proxy, provider):
    provider.script(reply(call("launch"), call("stock_price", n=9), call("play_music")))
    turn = app.say(WEATHER)
    assert turn.names == ["play_music"]
    assert proxy.reasons(turn.session) == ["risk", "guard", None]
    app.give("Playing.")
    assert provider.last.tools == FIRST
    app.say(WEATHER + " Again.")
    assert "play_music" in provider.last.tools


@only(*DIALECTS)
def test_a_forced_tool_is_shown(app, provider):
    provider.script(reply(call("resize_image")))
    assert app.say(WEATHER, force="resize_image").names == ["resize_image"]
    assert "resize_image" in provider.last.tools


@only(*DIALECTS)
def test_the_clients_own_find_tools_is_still_its_own(app_with, provider):
    provider.script(reply(call("find_tools")))
    assert app_with("find_tools").say(WEATHER).names == ["find_tools"]
    assert provider.last.tools[-1] == "toolrein_find_tools"


@only(*DIALECTS)
def test_no_search_is_added_when_nothing_is_hidden(agent, provider):
    agent("clock", "play_music", "wipe").say(WEATHER)
    assert provider.last.tools == ["clock", "play_music"]


@only("anthropic")
def test_nothing_is_pruned_by_relevance_where_signatures_cover_the_tools(agent, provider):
    agent(*tools()).say(WEATHER)
    assert provider.last.tools == [name for name in TOPICS if name not in ("wipe", "launch")]


def raw_fields(body):
    """Each top-level field's value, as the very characters that were sent."""
    text, fields, position = body.decode(), {}, 0
    decode = json.JSONDecoder().raw_decode
    while (position := text.find('"', position)) >= 0:
        name, position = decode(text, position)
        start = len(text) - len(text[position:].lstrip(": "))
        _, position = decode(text, start)
        fields[name] = text[start:position]
    return fields


@only(*DIALECTS)
def test_over_twenty_turns_each_request_extends_the_last_byte_for_byte(app, provider):
    may_add_tools = set()
    for number in range(20):
        steps = [reply(call("clock", zone=f"z{number}"))] if number % 5 < 4 else [reply(text="So far, 好.")]
        if number == 7:
            steps.insert(0, reply(call("find_tools", query="invoice")))
            may_add_tools.add(len(provider.requests) + 1)
        if number == 12:
            steps.insert(0, reply(call("launch")))
        provider.script(*steps)
        if number % 5:
            app.give(f"user{number}@example.com has {KEY}, café №{number}")
        else:
            may_add_tools.add(len(provider.requests))
            topic = [WEATHER, "Play a song.", WEATHER, "Translate the text."][number // 5]
            app.say(f"{topic} I am mei@example.com.")
    assert len(provider.requests) == 22
    grew = set()
    for number, (earlier, later) in enumerate(pairwise(provider.requests), 1):
        assert KEY.encode() not in later.body and b"@example.com" not in later.body
        before, after = raw_fields(earlier.body), raw_fields(later.body)
        assert list(before) == list(after)
        (history,) = before.keys() & {"messages", "input", "contents"}
        assert after.pop(history).startswith(before.pop(history)[:-1] + ","), number
        (tools,) = before.keys() & {"tools", "toolConfig"}
        if before.pop(tools) != after.pop(tools):
            assert set(earlier.tools) < set(later.tools)
            grew.add(number)
        assert before == after
    assert 8 in grew and grew <= may_add_tools
