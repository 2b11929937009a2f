"""Two running nodes, and the agents that send them traffic."""

import asyncio
import itertools
import os
import secrets
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
import msgspec

from benchmarks.endurance.stage import post, upstream
from benchmarks.measure import WrongAnswer
from benchmarks.targets import Launch, Server, free_port, started
from benchmarks.workloads import CALLED_TOOL, MODEL

Messages = list[dict[str, Any]]

_RULES = f"""
defaults: {{on_deny: message}}
tools:
  {CALLED_TOOL}: {{risk: low, rate: RATE}}
limits:
  - {{per: agent, usd: 1000000/day}}
prices:
  {MODEL}: {{input: 0.50, output: 1.50}}
"""
_TOOLS = [{"type": "function", "function": {"name": CALLED_TOOL, "parameters": {"type": "object"}}}]
TURNS = 5


@contextmanager
def two_nodes(url: str, rate: str) -> Iterator[list[Server]]:
    """All their requests share one budget, and all their calls one `rate`."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        model, secret, nodes = stack.enter_context(upstream(folder)), secrets.token_hex(32), []
        (folder / "rules.yaml").write_text(_RULES.replace("RATE", rate))
        for name in "ab":
            port = free_port()
            flags = [f"--port={port}", "--admin-port=0", f"--upstream={model.url}/v1"]
            launch = Launch(
                [sys.executable, "-m", "toolrein", "serve", f"--rules={folder / 'rules.yaml'}", *flags],
                {"TOOLREIN_STORE": url, "TOOLREIN_SECRET": secret, "XDG_STATE_HOME": str(folder / name)},
            )
            nodes.append(stack.enter_context(started(launch, port, folder / f"{name}.log")))
        yield nodes


def opening() -> Messages:
    return [{"role": "user", "content": f"Find order {os.urandom(8).hex()}."}]


async def ask(http: aiohttp.ClientSession, node: Server, messages: Messages) -> bool:
    """One turn. If its call is released, that and a result are added to `messages`."""
    body = {"model": MODEL, "messages": messages, "tools": _TOOLS, "max_tokens": 100}
    reply = await post(http, node, msgspec.json.encode(body))
    message = msgspec.json.decode(await reply.read())["choices"][0]["message"]
    for call in message.get("tool_calls") or []:
        messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": os.urandom(8).hex()}]
    return bool(message.get("tool_calls"))


async def turn(http: aiohttp.ClientSession, node: Server, messages: Messages) -> float:
    """The seconds that a turn takes, whose call must be released."""
    began = time.monotonic()
    if not await ask(http, node, messages):
        raise WrongAnswer("A call was refused.")
    return time.monotonic() - began


async def load(
    http: aiohttp.ClientSession,
    nodes: Sequence[Server],
    clients: int,
    seconds: float,
    turns: int = 1,
    histories: Sequence[Messages] = (),
) -> list[float]:
    """How long each request took. A client's sessions have `turns` requests, and each goes to the next node.

    With `histories`, each client goes on from one of those instead.
    """
    times, deadline = [], time.monotonic() + seconds

    async def client(number: int) -> None:
        messages = histories[number] if histories else opening()
        for count in itertools.count(number):
            if time.monotonic() > deadline:
                return
            if len(messages) > 2 * turns and not histories:
                messages = opening()
            times.append(await turn(http, nodes[count % len(nodes)], messages))

    await asyncio.gather(*map(client, range(clients)))
    return times
