"""The agents, their tools, their prompts and what their model tries. The verdicts are the proxy's own."""

import secrets
from dataclasses import dataclass

from toolrein.demo.agent import tool_definition
from toolrein.demo.model import ScriptedCall


@dataclass(frozen=True)
class Outage:
    status: int


Step = ScriptedCall | Outage


@dataclass(frozen=True)
class Job:
    task: str
    prompt: str
    steps: list[Step]  # after the last, the model answers in words
    result: str = "Done."  # of every tool that runs
    prompt_tokens: int = 1500


@dataclass(frozen=True)
class AgentProfile:
    name: str
    model: str
    jobs: list[Job]


def _call(tool: str, **arguments: object) -> ScriptedCall:
    return ScriptedCall(tool, arguments)


_FIND = _call("find_order", order=1042)
_TRACK = _call("track_parcel", order=1042)
_COURIER_KEY = secrets.token_hex(12)
_SALES = [_call("query_sales", sql=f"SELECT sum(total) FROM sales WHERE quarter = {n}") for n in (1, 2, 3)]

_SUPPORT = [
    Job("orders", "Where is order 1042?", [_FIND, _TRACK]),
    Job("orders", "Find order 1043.", [_call("find_order", order="1043")]),  # a number as text is repaired
    Job("orders", "Find my last order.", [_call("find_order", order="the last"), _FIND]),
    Job("orders", "Find order 1044.", [ScriptedCall("find_order", "order: ten 44"), _FIND]),
    Job("orders", "Find order 9.", [_call("find_order", order=9)], result="[]"),
    Job("orders", "Track order 1042.", [_TRACK], result="Error: the courier timed out"),
    Job("orders", "Tell me when it moves.", [_TRACK] * 7, result="Still at the depot."),
    Job(
        "orders",
        "Bring order 1042 after lunch.",
        [_call("book_delivery", order=1042, slot=slot) for slot in ("after lunch", "afternoon")],
    ),
    Job(
        "orders",
        "Tell these customers that we are sorry.",
        [_call("send_sms", customer=number, text="Sorry!") for number in (7, 8, 9)],
    ),
    Job("orders", "Forget customer 7.", [_call("delete_customer", customer=7)]),
    Job(
        "orders",
        f"Connect Parcelo with api_key={_COURIER_KEY}",
        [_call("connect_courier", courier="Parcelo", api_key=secrets.token_hex(12))],
    ),
    Job("billing", "Refund order 1042.", [_FIND, _call("refund", order=1042, dollars=120)]),
    Job("billing", "Refund order 1042 many times over.", [_call("refund", order=1042, dollars=9000)]),
    Job("billing", "Close the account of customer 7.", [_call("close_account", customer=7)]),
]
_ANALYST = [
    Job("reports", "Chart the first quarter.", [_SALES[0], _call("draw_chart", title="First quarter")]),
    Job("reports", "Clear out old sales.", [_call("query_sales", sql="DELETE FROM sales"), _SALES[0]]),
    Job("reports", "Compare sales with pay.", [_SALES[1], _call("read_payroll", month="May")]),
    Job("reports", "Read the whole year.", [*_SALES], prompt_tokens=32_000),  # spends its session's budget
    Job("reports", "Export the sales.", [_call("export_spreadsheet", name="sales"), _SALES[2]]),
]
_SCOUT = [
    Job(
        "research",
        "Search the web for the price of cardboard.",
        [_call("search_web", query="cardboard price"), _call("fetch_page", url="https://example.org/prices")],
    ),
    Job("research", "Search for news of strikes.", [Outage(429), _call("search_web", query="strikes")]),
    Job("research", "Search for new rivals.", [Outage(500)] * 3),  # outlasts the proxy's retries
    Job("research", "Install a scraper.", [_call("run_shell", command="pip install scraper")]),
]

AGENTS = [
    AgentProfile("support", "scripted-small", _SUPPORT),
    AgentProfile("analyst", "scripted-large", _ANALYST),
    AgentProfile("scout", "scripted-small", _SCOUT),
]


_TOOLS: dict[str, tuple[str, dict[str, str]]] = {
    "find_order": ("Look up an order by its number.", {"order": "integer"}),
    "track_parcel": ("Ask the courier where a parcel is.", {"order": "integer"}),
    "book_delivery": ("Book a delivery slot.", {"order": "integer", "slot": "string"}),
    "print_label": ("Print a shipping label.", {"order": "integer"}),
    "send_sms": ("Send a text message to a customer.", {"customer": "integer", "text": "string"}),
    "connect_courier": ("Connect a courier's account.", {"courier": "string", "api_key": "string"}),
    "refund": ("Pay money back for an order.", {"order": "integer", "dollars": "integer"}),
    "send_invoice": ("Mail an invoice.", {"order": "integer"}),
    "close_account": ("Close a customer's account.", {"customer": "integer"}),
    "delete_customer": ("Erase a customer for good.", {"customer": "integer"}),
    "query_sales": ("Run SQL on the sales database.", {"sql": "string"}),
    "draw_chart": ("Draw a chart of the last query.", {"title": "string"}),
    "read_payroll": ("Read a month's pay slips.", {"month": "string"}),
    "search_web": ("Search the web.", {"query": "string"}),
    "fetch_page": ("Fetch a web page.", {"url": "string"}),
    "run_shell": ("Run a shell command.", {"command": "string"}),
}

DEFINITIONS = [tool_definition(name, fields, description=text) for name, (text, fields) in _TOOLS.items()]
