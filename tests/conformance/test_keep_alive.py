"""A hold that outlasts the interval between keep-alives. Every dialect waits through the same one."""

import time

import pytest

from support.approvals import MAIL, SEND, approve, hold
from support.apps import APPS
from support.conformance import assert_goes_on, attempt
from support.provider import reply

HOLD_SECONDS = 6
# What each client's timer heeds, and its parser bears.
HAS_BEAT = {
    "chat": lambda text: any(line.startswith(":") for line in text.splitlines()),
    "responses": lambda text: text.count('"response.in_progress"') > 1,
    "anthropic": lambda text: text.count("event: ping") > 1,
    "converse": lambda text: "keepAlive" in text,
    "gemini": lambda text: "\n\n\n" in text.replace("\r", ""),
}


@pytest.fixture(scope="module")
def waited(proxy, shared_provider, ways):
    def start(dialect, stream):
        app = APPS[dialect](proxy, "look", "send_email", stream=stream, user=f"patient-{dialect}")
        return app, hold(proxy, app.say)

    shared_provider.always(reply(SEND, text="Sending."))
    started = {way: attempt(start, *way) for way in ways}
    time.sleep(HOLD_SECONDS)
    for each in started.values():
        if not each.exception():
            approve(proxy, each.result()[1].id)
    return started


@pytest.mark.parametrize("stream", [True], ids=["streamed"])
def test_the_sdk_survives_the_keep_alive(waited, provider, dialect, stream):
    app, held = waited[dialect, stream].result()
    turn = held.turn
    assert (turn.text, turn.arguments, turn.ending) == ("Sending.", [MAIL], "calls")
    assert HAS_BEAT[dialect.partition("_")[0]](turn.response.text)
    assert_goes_on(app, provider, turn)
