"""Model spend is reserved before a request and settled after it."""

import re
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from support.agent import Agent
from support.chat import chunk, completion, error
from support.provider import DROP, Gate, Usage, call, raw_json, reply, sse
from support.proxy import eventually, sha256
from support.side_routes import requests_of

# A token of `dear` costs a tenth of a cent, so a session's dollar buys 1,000.
RULES = """
defaults: {on_deny: message}
tools:
  paid: {cost: 0.6}
limits:
  - {per: session, usd: 1, warn_at: 0.8}
  - {per: session, tokens: 1000000}
prices:
  test-model: {input: 0, output: 0}
  dear: {input: 1000, output: 1000, cache_read: 100}
  "house-*": {input: 2, output: 4}
  "gpt-*": {input: 0, output: 0}
"""
DEAR = {"model": "dear", "max_tokens": 10}
ESSAY = "All work and no play makes a dull agent. " * 200


def assert_spent(app, provider, **options):
    sent = len(provider.requests)
    with pytest.raises(openai.PermissionDeniedError) as caught:
        app.say(**options)
    assert caught.value.code == "budget"
    assert len(provider.requests) == sent
    return caught.value


def test_a_spent_dollar_budget_stops_that_session_alone(agent, provider, unique):
    provider.always(reply(text="OK.", usage=Usage(300, 200)))
    app = agent(session=unique)
    app.say(**DEAR)
    app.say(**DEAR)
    refusal = assert_spent(app, provider, **DEAR)
    assert re.search(r"\$1\b.*session|session.*\$1\b", refusal.message)
    assert refusal.response.headers["x-should-retry"] == "false"
    assert agent().say(**DEAR).text == "OK."


def test_a_spent_token_budget_stops_even_a_free_model(agent, provider, unique):
    provider.script(reply(text="OK.", usage=Usage(600_000, 400_000)))
    app = agent(session=unique)
    app.say()
    assert "tokens" in assert_spent(app, provider).message


def test_a_budget_warns_once_as_it_fills(agent, proxy, provider, unique):
    def lines_about_the_limit(spent):
        before = proxy.log.count("The limit of $1 ")
        provider.script(reply(text="OK.", usage=Usage(spent, 0)))
        agent(session=unique).say(**DEAR)
        return proxy.log.count("The limit of $1 ") - before

    assert [lines_about_the_limit(spent) for spent in (700, 150, 50)] == [0, 1, 0]


def test_input_that_cannot_fit_is_never_sent(agent, provider):
    assert_spent(agent(), provider, text=ESSAY, **DEAR)


def test_tool_costs_and_model_tokens_share_the_dollars(agent, provider, unique):
    provider.script(reply(text="OK.", usage=Usage(400, 100)), reply(call("paid")))
    app = agent("paid", session=unique)
    app.say(**DEAR)
    assert "`paid` was not run" in app.say().text


def test_a_requests_own_reservation_does_not_refuse_its_call(agent, provider):
    provider.script(reply(call("paid")))
    assert agent("paid").say(model="dear", max_tokens=900).names == ["paid"]


def test_a_reservation_holds_the_budget_until_it_is_settled(proxy, provider, stream, unique):
    gate = Gate()
    provider.script(reply(text="OK.", gate=gate))
    app, slow = (Agent(proxy, session=unique, stream=stream) for _ in range(2))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(slow.say, model="dear", max_tokens=2000)
        try:
            eventually(lambda: provider.requests)
            assert_spent(app, provider, **DEAR)
        finally:
            gate.set()
    assert running.result().text == "OK."
    assert app.say(**DEAR).text == "OK."


def test_a_request_that_the_provider_rejects_costs_nothing(agent, provider, unique):
    provider.script(error(400, "No."))
    app = agent(session=unique)
    with pytest.raises(openai.BadRequestError):
        app.say(model="dear", max_tokens=2000)
    assert app.say("word " * 400, **DEAR).text == "OK."


@pytest.mark.parametrize(
    ("model", "usage", "dollars"),
    [
        ("dear", Usage(1000, 100, cached=900), 0.29),
        ("house-blend", Usage(1000, 1000), 0.006),
        pytest.param("gpt-4o", Usage(2000, 1000, cached=1000), 0.01375, id="the catalogue beats a glob"),
    ],
)
def test_tokens_are_priced(agent, proxy, provider, model, usage, dollars):
    before = proxy.metric("toolrein_model_spend_usd_total", model=model)
    provider.script(reply(text="OK.", usage=usage))
    agent().say(model=model, max_tokens=10)
    eventually(lambda: proxy.metric("toolrein_model_spend_usd_total", model=model) > before)
    assert proxy.metric("toolrein_model_spend_usd_total", model=model) - before == pytest.approx(dollars)


def test_the_model_that_answered_sets_the_price(proxy, provider, unique):
    usage = {"prompt_tokens": 1000, "completion_tokens": 1000}
    provider.script(raw_json(completion({"content": "OK."}, model="gpt-4o-2024-05-13", usage=usage)))
    proxy.post({"x-toolrein-session": unique}, model="gpt-4o-mini", max_tokens=10)
    assert [each["cost_micro_usd"] for each in requests_of(proxy, unique)] == [20_000]


def test_an_alias_that_a_glob_prices_keeps_that_price(proxy, provider, unique):
    usage = {"prompt_tokens": 1000, "completion_tokens": 1000}
    provider.script(raw_json(completion({"content": "OK."}, model="gpt-4o", usage=usage)))
    proxy.post({"x-toolrein-session": unique}, model="house-blend", max_tokens=10)
    assert [each["cost_micro_usd"] for each in requests_of(proxy, unique)] == [6_000]


def test_a_stream_keeps_the_tier_that_its_first_chunk_named(proxy, provider, unique):
    usage = {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 10}}
    provider.script(
        sse(chunk("stop", content="OK.") | {"service_tier": "priority"}, chunk() | usage, "[DONE]")
    )
    proxy.post({"x-toolrein-session": unique}, model="gpt-4o", max_tokens=10, stream=True)
    assert [each["usage"]["tier"] for each in requests_of(proxy, unique)] == ["priority"]


def test_missing_usage_is_estimated(agent, provider, unique):
    provider.script(reply(text=ESSAY, usage=None))
    agent(session=unique).say(model="dear")
    assert_spent(agent(session=unique), provider, **DEAR)


def test_a_dropped_stream_is_still_charged(proxy, provider, unique):
    provider.script(sse(chunk(content=ESSAY), DROP))
    proxy.post({"x-toolrein-session": unique}, model="dear", stream=True)
    assert_spent(Agent(proxy, session=unique), provider, **DEAR)


def test_a_client_that_leaves_is_still_charged(proxy, provider, stream, unique):
    provider.script(reply(text="Hi.", gate=Gate()))
    left = proxy.metric("toolrein_requests_total", status="499")
    prompt = {"messages": [{"role": "user", "content": ESSAY[:2400]}], **DEAR}  # over half of the budget
    with proxy.leaving({"x-toolrein-session": unique}, stream=stream, **prompt):
        eventually(lambda: provider.requests)
    eventually(lambda: proxy.metric("toolrein_requests_total", status="499") > left)
    assert_spent(Agent(proxy, session=unique), provider, text=ESSAY[:2400], **DEAR)


def test_a_model_with_no_known_price_is_not_free(agent, provider):
    assert "prices" in assert_spent(agent(), provider, model="unheard-of").message


def test_wider_budgets_bind_their_scope_and_survive_a_crash(start_proxy, provider):
    proxy = start_proxy(f"""
        agents: {{ann: {{key_sha256: "{sha256("ann")}"}}, bob: {{key_sha256: "{sha256("bob")}"}}}}
        limits:
          - {{per: user, usd: 1/hour}}
          - {{per: agent, usd: 2/month}}
          - {{per: all, tokens: 3000/month}}
        prices: {{dear: {{input: 1000, output: 1000}}}}
    """)
    provider.always(reply(text="OK.", usage=Usage(900, 100)))

    def refusal(key, user):
        return assert_spent(Agent(proxy, key=key, user=user), provider, **DEAR).body["message"]

    Agent(proxy, key="ann", user="u1").say(**DEAR)
    assert re.search(r"\$1\b.*hour.*\d", refusal("ann", "u1"))
    Agent(proxy, key="ann", user="u2").say(**DEAR)
    proxy.restart()
    assert re.search(r"\$2\b.*month.*\d", refusal("ann", "u3"))
    Agent(proxy, key="bob", user="u4").say(**DEAR)
    assert "tokens" in refusal("bob", "u5")
