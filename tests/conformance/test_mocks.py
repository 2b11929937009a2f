"""The mock providers reject what they claim to. If they did not, the rest of the suite would prove little."""

from types import SimpleNamespace

import httpx2
import pytest

from support import anthropic_messages, gemini, responses
from support.apps import APPS, Failed
from support.conformance import LOOK, PAY, assert_goes_on, only
from support.provider import reply


@pytest.fixture
def direct(provider, dialect, stream):
    """An application with no proxy in its way."""
    with httpx2.Client(trust_env=False, verify=False) as http:

        def connect(event_hooks):
            http.event_hooks = event_hooks
            return http

        yield APPS[dialect](
            SimpleNamespace(root=provider.root, connect=connect), "look", "pay", stream=stream
        )


@pytest.fixture
def waiting(direct, provider):
    """It has been handed two calls."""
    provider.script(reply(LOOK, PAY))
    direct.turn = direct.say()
    return direct


def test_a_faithful_application_is_accepted(waiting, provider):
    assert waiting.turn.arguments == [LOOK.object, PAY.object]
    assert_goes_on(waiting, provider, waiting.turn)


def test_an_unanswered_call_is_rejected(waiting):
    waiting.turn.calls.pop()
    with pytest.raises(Failed):
        waiting.give("A door.")
    assert waiting.response.status_code == 400


@only("anthropic")
@pytest.mark.parametrize("part", ["system", "tools", "messages"])
def test_thinking_is_bound_to_the(waiting, part):
    match part:
        case "system":
            waiting.extra = {"system": "Be kind."}
        case "tools":
            waiting.tools.pop()
        case "messages":
            waiting.history[0]["content"] = "Goodbye."
    with pytest.raises(Failed, match="bound to another"):
        waiting.give("A door.", "Paid.")


@only("anthropic")
@pytest.mark.parametrize(("turn", "accepted"), [(1, True), (3, False), (5, True)])
def test_thinking_may_be_removed_only_from_either_end(direct, provider, turn, accepted):
    for _ in range(3):
        direct.say()
    direct.say()
    body = provider.last.json
    assert body["messages"][turn]["content"].pop(0)["type"] == "thinking"
    assert (anthropic_messages.problem(body) is None) == accepted


@only("responses")
@pytest.mark.parametrize("lost", ["reasoning", "function_call"])
def test_reasoning_and_what_followed_it_stay_together(waiting, lost):
    waiting.history.remove(next(each for each in waiting.history if each.get("type") == lost))
    if lost == "function_call":
        del waiting.turn.calls[0]
    with pytest.raises(Failed, match="without its required"):
        waiting.give(*["Done."] * len(waiting.turn.calls))


@only("responses")
@pytest.mark.parametrize("field", ["previous_response_id", "conversation"])
def test_an_unknown_id_is_rejected(dialect, field):
    assert "not found" in responses.problem({"model": "m", "input": "Hello.", field: "unknown"})


@only("gemini")
@pytest.mark.parametrize("signature", [None, "moved", gemini.SKIP])
def test_the_first_call_needs_its_own_signature(waiting, provider, signature):
    waiting.give("A door.", "Paid.")
    parts = [part for each in provider.last.json["contents"] for part in each["parts"]]
    first, second = (each for each in parts if "functionCall" in each)
    second["thoughtSignature"] = first["thoughtSignature"] if signature == "moved" else signature
    contents = [{"role": "model", "parts": [second]}, {"role": "user", "parts": parts[-1:]}]
    assert (gemini.problem({"contents": contents}) is None) == (signature == gemini.SKIP)
