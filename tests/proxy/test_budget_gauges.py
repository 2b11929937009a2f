"""`toolrein_budget_used_ratio`, which the alert on nearly spent budgets reads."""

from support.chat import tool
from support.provider import call, reply
from support.proxy import eventually

RULES = """
upstreams: {openai: {url: $PROVIDER/v1}}
tools:
  ping: {rate: 1/second}
  "read_*": {rate: 4/hour}
"""


def test_a_rate_falls_as_its_window_frees_up_and_equal_rates_show_the_fullest(proxy, provider):
    for name in ["ping", "read_file", "read_file", "read_file", "read_mail"]:
        provider.script(reply(call(name)))
        assert proxy.post(tools=[tool(name)]).json()["choices"][0]["message"]["tool_calls"]

    def ratios():
        limits = ["1 call per second for this tool", "4 calls per hour for this tool"]
        return [proxy.metric("toolrein_budget_used_ratio", limit=limit) for limit in limits]

    assert 'limit="1 call per second for this tool"' in proxy.metrics()
    eventually(lambda: ratios() == [0, 0.75])
