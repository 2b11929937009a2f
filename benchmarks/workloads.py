"""What is sent, and what a right answer looks like. Add a workload to WORKLOADS."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from benchmarks import coding_turns

MODEL = "bench-model"
PACED_MODEL = "bench-model-paced"  # pauses between chunks
SLOW_MODEL = "bench-model-slow"  # likewise, for a second
STREAM_CHUNKS = 500
OPENING_MESSAGES = 10
CALLED_TOOL = "orders_search"
MCP_PATH = "/mcp/office"
MCP_HEADERS = {
    "accept": "application/json, text/event-stream",
    "mcp-protocol-version": "2026-07-28",
    "mcp-method": "tools/call",
    "mcp-name": CALLED_TOOL,
}

_SUPPORT = ["orders", "tickets", "customers", "invoices"]
_OTHER = ["payroll", "servers", "contracts", "campaigns"]
_VERBS = ["search", "read", "create", "update", "delete"]
_WORDS = (  # noqa: SIM905
    "the a of to and for with after before order parcel refund invoice customer address warehouse courier "
    "late damaged missing paid pending shipped returned check confirm explain cancel replace today Monday"
).split()

_PARTS = ["", "_notes", "_files", "_events"]
_TOOLS = [(noun + part, verb) for part in _PARTS for noun in _SUPPORT + _OTHER for verb in _VERBS]
_WARM_UP_REQUESTS = 1000
_LONG_BYTES = 1_000_000
_MOST_TURNS = 60  # more would take the conversation far past its size

# What rules.yaml leaves of the tools. The relay keeps the same ones.
KEPT_TOOLS = frozenset(
    f"{noun}_{verb}" for noun, verb in _TOOLS if noun.split("_")[0] in _SUPPORT and verb != "delete"
)


@dataclass(frozen=True)
class Bodies:
    """The requests of each phase. They are the same in every run, and none is sent to a proxy twice."""

    warm_up: list[bytes]
    alone: list[bytes]  # for latency. If there are none, the next phase gives it
    together: list[bytes]


@dataclass(frozen=True)
class Workload:
    name: str
    summary: str
    bodies: Callable[[int], Bodies]
    requests: int  # the most in a phase
    seconds: float  # after which a phase starts no more requests
    connections: int
    chunks: int = 0  # of text, if the reply is a stream
    masked: bool = False
    coding: bool = False  # it speaks Anthropic's Messages, and toolrein has the coding preset
    mcp: bool = False  # it calls a tool of an MCP server, and no model

    @property
    def path(self) -> str:
        if self.mcp:
            return MCP_PATH
        return "/v1/messages?beta=true" if self.coding else "/v1/chat/completions"

    def headers(self, body: bytes) -> dict[str, str]:
        headers = {"content-type": "application/json"} | (MCP_HEADERS if self.mcp else {})
        if self.coding:
            headers["anthropic-version"] = "2023-06-01"
            headers["x-claude-code-session-id"] = coding_turns.session_of(body)
        return headers

    def answered(self, reply: bytes) -> bool:
        if self.mcp:
            return bool(json.loads(reply).get("result", {}).get("content") == MCP_CONTENT)
        if self.coding:
            return coding_turns.is_whole(reply)
        if self.chunks:
            return reply.count(b" word") == self.chunks and reply.rstrip().endswith(b"[DONE]")
        calls = json.loads(reply)["choices"][0]["message"].get("tool_calls") or []
        return [call["function"]["name"] for call in calls] == [CALLED_TOOL]


def prose(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(_WORDS, k=words))


MCP_CONTENT = [{"type": "text", "text": prose(random.Random(0), 75)}]


def tool_call(rng: random.Random) -> dict[str, Any]:
    """A new call each time, with a field and an address to redact."""
    arguments = {
        "query": f"{prose(rng, 8)} from buyer{rng.getrandbits(24)}@example.com",
        "account": f"A-{rng.getrandbits(32)}",
        "limit": rng.randint(1, 50),
    }
    function = {"name": CALLED_TOOL, "arguments": json.dumps(arguments)}
    return {"id": f"call_{rng.getrandbits(96):024x}", "type": "function", "function": function}


def _tool(noun: str, verb: str) -> dict[str, Any]:
    properties = {
        "query": {"type": "string", "description": f"Words or an id that pick out the {noun}."},
        "account": {"type": "string", "description": "The account that owns them."},
        "limit": {"type": "integer", "minimum": 1, "maximum": 100},
    }
    function = {
        "name": f"{noun}_{verb}",
        "description": f"{verb.title()} {noun} in the back office, and return the matching records as JSON.",
        "parameters": {"type": "object", "properties": properties, "required": ["query"]},
    }
    return {"type": "function", "function": function}


def mcp_tools() -> list[dict[str, Any]]:
    """The tools of a short request, as an MCP server lists them."""
    functions = (_tool(*name)["function"] for name in _TOOLS[:40])
    return [{"inputSchema": each.pop("parameters"), **each} for each in functions]


def _conversation(rng: random.Random) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": prose(random.Random(0), 130)},
        {"role": "user", "content": prose(rng, 50)},
    ]
    for _ in range(4):
        call = tool_call(rng)
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": prose(rng, 75)})
    return messages


def short_request(seed: str, model: str = MODEL, chunks: int = 0) -> bytes:
    """One agent's traffic: its tools and system prompt repeat, and nothing else does."""
    tools = [_tool(*name) for name in _TOOLS[:40]]
    request = {"model": model, "messages": _conversation(random.Random(seed)), "tools": tools}
    return json.dumps(request | ({"stream": True, "max_tokens": chunks} if chunks else {})).encode()


def _separate(request: Callable[[str], bytes], seed: object, requests: int) -> Bodies:
    sizes = {"warm-up": min(requests, _WARM_UP_REQUESTS), "alone": requests, "together": requests}
    return Bodies(
        *([request(f"{seed}-{phase}-{number}") for number in range(size)] for phase, size in sizes.items())
    )


def _short(chunks: int, requests: int) -> Bodies:
    return _separate(partial(short_request, chunks=chunks), chunks, requests)


def _mcp_call(seed: str) -> bytes:
    arguments = json.loads(tool_call(random.Random(seed))["function"]["arguments"])
    meta = {
        "io.modelcontextprotocol/protocolVersion": MCP_HEADERS["mcp-protocol-version"],
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"name": CALLED_TOOL, "arguments": arguments, "_meta": meta}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()


def _paced(requests: int) -> Bodies:
    paced = [short_request(f"paced-{number}", PACED_MODEL, STREAM_CHUNKS) for number in range(requests)]
    return Bodies([short_request("paced", chunks=STREAM_CHUNKS)], [], paced)


def _add_turn(messages: list[dict[str, Any]]) -> None:
    """The call that the upstream gives for these messages, and a result with addresses to mask."""
    rng = random.Random(len(messages))
    call = tool_call(rng)
    rows = [
        {
            "id": rng.getrandbits(20),
            "buyer": f"buyer{rng.getrandbits(24)}@example.com",
            "note": prose(rng, 130),
        }
        for _ in range(3)
    ]
    messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(rows)})


def conversation_of(size: int, on_turn: Callable[[dict[str, Any]], None] = lambda _: None) -> dict[str, Any]:
    """A request with 128 tools, grown by one turn at a time to `size` bytes."""
    messages = _conversation(random.Random("long"))
    request = {"model": MODEL, "messages": messages, "tools": [_tool(*name) for name in _TOOLS[:128]]}
    reached = len(json.dumps(request))
    while reached < size:
        _add_turn(messages)
        reached += len(json.dumps(messages[-2:]))
        on_turn(request)
    return request


def _long(requests: int) -> Bodies:
    """One conversation, each of whose turns goes through the proxy. Only those past its full size are timed."""
    bodies = Bodies([], [], [])
    request = conversation_of(_LONG_BYTES, lambda grown: bodies.warm_up.append(json.dumps(grown).encode()))
    for _ in range(min(requests, _MOST_TURNS)):
        _add_turn(request["messages"])
        bodies.together.append(json.dumps(request).encode())
    return bodies


def _coding(requests: int) -> Bodies:
    """Sessions that start one after another and take turns, so any stretch of requests has every length of history.

    Those that come before the first session has ended are the warm-up.
    """
    bodies, sessions = Bodies([], [], []), []
    while len(bodies.together) < requests:
        sessions.append(coding_turns.requests_of(f"session-{len(sessions)}", MODEL))
        phase = bodies.warm_up if len(sessions) < coding_turns.TURNS else bodies.together
        phase.extend(map(next, sessions[-coding_turns.TURNS :]))
    del bodies.together[requests:]
    return bodies


def first_request(coding: bool) -> tuple[Workload, bytes]:
    """What a proxy that has just started is asked, to see that it answers."""
    if coding:
        return WORKLOADS["coding"], next(coding_turns.requests_of("first", MODEL))
    return WORKLOADS["call"], short_request("first")


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("call", "one tool call", partial(_short, 0), requests=4000, seconds=8, connections=16),
        Workload("token", "one chunk", partial(_short, 1), requests=1600, seconds=3, connections=4, chunks=1),
        Workload(
            "burst",
            f"{STREAM_CHUNKS} chunks with no pause",
            partial(_short, STREAM_CHUNKS),
            requests=400,
            seconds=3,
            connections=4,
            chunks=STREAM_CHUNKS,
        ),
        Workload(
            "paced",
            f"{STREAM_CHUNKS} chunks, one by one",
            _paced,
            requests=16,
            seconds=8,
            connections=4,
            chunks=STREAM_CHUNKS,
        ),
        Workload("long", "one tool call", _long, requests=60, seconds=8, connections=1, masked=True),
        Workload(
            "coding",
            "a stream of thinking, text and one call",
            _coding,
            requests=1200,
            seconds=8,
            connections=1,
            coding=True,
        ),
        Workload(
            "mcp",
            "an MCP server's result",
            partial(_separate, _mcp_call, "mcp"),
            requests=4000,
            seconds=8,
            connections=16,
            mcp=True,
        ),
    ]
}
