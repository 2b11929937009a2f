"""A clock that was far ahead, and has been put right, blocks nothing for longer than its window."""

import time
from pathlib import Path

import pytest

from support.chat import tool
from support.provider import call, reply
from support.proxy import first_on_path
from support.script import Usage

DAY = 86_400
RULES = """
defaults: {on_deny: message}
tools:
  by_minute: {rate: 3/minute}
  by_day: {rate: 3/day}
limits:
  - {per: user, tokens: 10000/day}
"""


@pytest.fixture
def set_clock(tmp_path):
    """Sets the proxy's clock to so many seconds after today's noon, far from the end of a day."""
    to_noon = DAY / 2 - time.time() % DAY

    def move(seconds):
        (tmp_path / "next").write_text(str(to_noon + seconds))
        (tmp_path / "next").replace(tmp_path / "shift")

    move(30 * DAY)
    return move


@pytest.fixture
def proxy(start_proxy, set_clock, tmp_path):
    shifted = first_on_path(Path(__file__).with_name("shifted"))
    return start_proxy(RULES, env={**shifted, "CLOCK_SHIFT": str(tmp_path / "shift")})


def test_rates_count_the_misdated_calls_for_one_window_and_then_free_up(proxy, provider, set_clock):
    def released(name, tries):
        provider.always(reply(call(name)))
        replies = [proxy.post(tools=[tool(name)]).json() for _ in range(tries)]
        return sum(bool(each["choices"][0]["message"].get("tool_calls")) for each in replies)

    assert (released("by_minute", 3), released("by_day", 1)) == (3, 1)
    set_clock(0)
    assert (released("by_minute", 4), released("by_day", 4)) == (0, 2)
    proxy.restart()
    set_clock(61)
    assert (released("by_minute", 4), released("by_day", 4)) == (3, 0)
    set_clock(DAY)
    assert released("by_day", 4) == 3


def test_a_budget_that_was_spent_in_the_future_frees_up_tomorrow(proxy, provider, set_clock):
    def is_served():
        return proxy.post({"x-toolrein-user": "mei"}, max_tokens=10).status_code == 200

    provider.always(reply(text="Hi.", usage=Usage(input=10_000)))
    assert is_served()
    set_clock(0)
    assert not is_served()
    set_clock(DAY)
    assert is_served()
