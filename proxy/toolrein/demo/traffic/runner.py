"""Runs the scripted provider, the proxy, the agents and an approver, and stops them in reverse order."""

import asyncio
import itertools
import json
import random
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import aiohttp
from aiohttp import web

from toolrein.approvals.deciding import approve, reject
from toolrein.approvals.people import THE_ADMIN, DecisionError
from toolrein.core.approvals import Approval
from toolrein.core.log import log, log_bug
from toolrein.demo.model import choice_for, listening
from toolrein.demo.traffic.jobs import AGENTS, DEFINITIONS, AgentProfile, Job, Outage, Step
from toolrein.policy.policy import Policy
from toolrein.rules.formats import key_digest
from toolrein.server import Server, Settings, running
from toolrein.store import Transaction

_ROUND_SECONDS = 12
_LARGEST_REFUND = 500
_MAX_TURNS = 10
_LONGEST_REST_SECONDS = 60


class ScriptedProvider:
    """A Chat Completions server that follows one script for each conversation, and takes its time."""

    def __init__(self, pace: float) -> None:
        self._pace = pace
        self._scripts: dict[str, tuple[Job, Iterator[Step]]] = {}

    @contextmanager
    def following(self, job: Job) -> Iterator[str]:
        """Yields the name that a request gives as `metadata.script`."""
        name = secrets.token_hex(6)
        self._scripts[name] = job, iter(job.steps)
        try:
            yield name
        finally:
            del self._scripts[name]

    async def complete(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        script = self._scripts.get(body["metadata"]["script"])
        if script is None:  # its agent has left
            return _error(410)
        job, steps = script
        step = next(steps, "That is all.")
        await self._think(0.4)
        if isinstance(step, Outage):
            return _error(step.status)
        reply = {"id": f"chatcmpl-{secrets.token_hex(6)}", "model": body["model"]}
        choice, usage = choice_for(step), _usage(job, len(body["messages"]))
        if body.get("stream"):
            return await self._stream(request, reply, choice, usage)
        await self._think(1)
        return web.json_response(reply | {"object": "chat.completion", "choices": [choice], "usage": usage})

    async def _stream(
        self, request: web.Request, reply: dict[str, Any], choice: dict[str, Any], usage: dict[str, Any]
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})

        async def send(**fields: Any) -> None:
            chunk = reply | {"object": "chat.completion.chunk"} | fields
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())

        for index, call in enumerate(choice["message"].get("tool_calls", [])):
            call["index"] = index
        with suppress(ConnectionError):
            await response.prepare(request)
            await send(choices=[{"index": 0, "delta": choice["message"]}])
            await self._think(1)
            await send(choices=[{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
            await send(choices=[], usage=usage)
            await response.write(b"data: [DONE]\n\n")
        return response

    async def _think(self, seconds: float) -> None:
        await asyncio.sleep(self._pace * seconds * random.lognormvariate(0, 0.5))


def _error(status: int) -> web.Response:
    return web.json_response(
        {"error": {"message": "A scripted outage.", "type": "server_error"}}, status=status
    )


def _usage(job: Job, messages: int) -> dict[str, Any]:
    prompt, completion = job.prompt_tokens + 80 * messages, random.randint(20, 200)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": job.prompt_tokens if messages > 1 else 0},
    }


@asynccontextmanager
async def traffic(addresses: Settings, pace: float, decisions: TextIO) -> AsyncIterator[Server]:
    """Only the host and the ports of `addresses` count. `pace` multiplies every wait."""
    keys = {agent.name: secrets.token_urlsafe(32) for agent in AGENTS}
    provider = ScriptedProvider(pace)
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="toolrein-demo-")))
        upstream = await stack.enter_async_context(listening(provider.complete))
        settings = replace(
            addresses, rules=_write_rules(folder, keys), store=str(folder / "demo.db"), upstream=upstream
        )
        server = await stack.enter_async_context(running(settings, decisions))
        http = await stack.enter_async_context(aiohttp.ClientSession(server.url))
        work = [decide_refunds(server, pace)]
        for agent in AGENTS:
            work += map(ScriptedAgent(agent, keys[agent.name], http, provider, pace).repeat, agent.jobs)
        tasks = [asyncio.create_task(each) for each in work]
        for task in tasks:
            task.add_done_callback(_report)
        try:
            yield server
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


def _report(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and isinstance(error := task.exception(), Exception):
        log_bug("making demo traffic", error)


def _write_rules(folder: Path, keys: dict[str, str]) -> Path:
    rules = folder / "rules"
    rules.mkdir()
    shutil.copy(Path(__file__).with_name("rules.yaml"), rules)
    agents = {
        agent.name: {
            "key_sha256": key_digest(keys[agent.name]),
            "tasks": sorted({j.task for j in agent.jobs}),
        }
        for agent in AGENTS
    }
    (rules / "agents.yaml").write_text(json.dumps({"agents": agents}), encoding="utf-8")
    return rules


async def decide_refunds(server: Server, pace: float) -> None:
    """Decide refunds after a while, and leave other held calls to expire."""
    while True:
        await asyncio.sleep(pace * _ROUND_SECONDS)
        for approval in await server.store.read(lambda tx: tx.approvals.pending()):
            if approval.record.tool == "refund":
                with suppress(DecisionError):  # someone in the console was quicker
                    await server.store.run(partial(_decide, server.services.policy, approval))


def _decide(policy: Policy, approval: Approval, tx: Transaction) -> None:
    decide = approve if approval.record.arguments["dollars"] <= _LARGEST_REFUND else reject
    decide(tx, policy.ruleset, policy.redactor, THE_ADMIN, approval.id, time.time())


@dataclass(frozen=True)
class ScriptedAgent:
    """An agent that repeats each of its jobs, streamed every other time."""

    agent: AgentProfile
    key: str
    http: aiohttp.ClientSession
    provider: ScriptedProvider
    pace: float

    async def repeat(self, job: Job) -> None:
        for stream in itertools.cycle(random.sample([True, False], 2)):
            try:
                with self.provider.following(job) as script:
                    await self._converse(job, script, stream)
            except aiohttp.ClientError as error:
                log.warning("The agent %s lost its connection: %s", self.agent.name, type(error).__name__)
            await asyncio.sleep(self.pace * random.uniform(5, _LONGEST_REST_SECONDS))

    async def _converse(self, job: Job, script: str, stream: bool) -> None:
        messages: list[dict[str, Any]] = [{"role": "user", "content": job.prompt}]
        headers = {"x-toolrein-key": self.key, "x-toolrein-session": f"{job.task}-{script}"}
        headers["x-toolrein-user"] = f"user-{random.randint(1, 5)}"
        body = {
            "model": self.agent.model,
            "messages": messages,
            "tools": DEFINITIONS,
            "max_tokens": 200,
            "stream": stream,
            "metadata": {"script": script},
        }
        for _ in range(_MAX_TURNS):
            async with self.http.post(
                f"/t/{job.task}/v1/chat/completions", json=body, headers=headers
            ) as reply:
                text = await reply.text()
            if not reply.ok:  # an outage or a spent budget, which the proxy has reported
                return
            calls = (
                _streamed_calls(text)
                if stream
                else json.loads(text)["choices"][0]["message"].get("tool_calls")
            )
            if not calls:
                return
            await asyncio.sleep(self.pace * random.lognormvariate(-1, 1))  # the tools run
            messages.append({"role": "assistant", "content": None, "tool_calls": calls})
            messages += [
                {"role": "tool", "tool_call_id": call["id"], "content": job.result} for call in calls
            ]


def _streamed_calls(text: str) -> list[dict[str, Any]]:
    """The proxy writes each call whole, in one chunk."""
    chunks = [
        json.loads(line.removeprefix("data: ")) for line in text.split("\n") if line.startswith("data: {")
    ]
    return [
        {field: call[field] for field in ("id", "type", "function")}
        for chunk in chunks
        for choice in chunk.get("choices", [])
        for call in choice["delta"].get("tool_calls") or []
    ]
