"""Runs the demo: starts the model and the proxy, plays each scenario, and has held calls decided."""

import asyncio
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from rich.console import Console

from toolrein.approvals.deciding import approve
from toolrein.approvals.people import THE_ADMIN
from toolrein.console.app import sign_in_link
from toolrein.core.approvals import Approval
from toolrein.core.records import DecisionRecord, Record, RequestRecord, VerdictRecord
from toolrein.demo.agent import AgentReply, run_agent
from toolrein.demo.model import ScriptedModel, listening
from toolrein.demo.scenarios import SCENARIOS
from toolrein.demo.transcript import ScenarioResult, Transcript
from toolrein.server import Server, Settings, running
from toolrein.store import Transaction

RULES = Path(__file__).with_name("rules.yaml")


async def play(console: Console, pause: float, watched: bool = False) -> None:
    """`watched`: a person is there to decide a held call."""
    model = ScriptedModel()
    transcript = Transcript(console, RULES, pause)
    with TemporaryDirectory(prefix="toolrein-demo-") as folder:
        store = Path(folder, "demo.db")
        async with (
            listening(model.complete) as upstream,
            running(
                Settings(
                    rules=RULES, store=str(store), host="127.0.0.1", port=0, admin_port=0, upstream=upstream
                ),
                decisions=None,
            ) as server,
        ):
            transcript.open(server.url)
            for number, scenario in enumerate(SCENARIOS, start=1):
                model.script(scenario.replies)
                transcript.begin(number, scenario)
                turns = await run_with_manager(server, scenario.prompt, transcript, watched)
                records = await server.store.read(_audit)
                transcript.show(ScenarioResult(turns, model.tools_shown, model.answers, records))
        # Only now: closing a file that SQLite has open in this process would drop its locks.
        transcript.close(records, _secrets_in(Path(folder)))


def _audit(tx: Transaction) -> list[Record]:
    return [
        msgspec.json.decode(entry.body, type=RequestRecord | VerdictRecord | DecisionRecord)
        for entry in tx.audit.entries()
        if entry.kind in ("request", "verdict", "decision")
    ]


def _secrets_in(folder: Path) -> int:
    stored = b"".join(path.read_bytes() for path in folder.iterdir())
    return sum(stored.count(scenario.secret.encode()) for scenario in SCENARIOS if scenario.secret)


_POLL_SECONDS = 0.05
_LINGER_SECONDS = 2  # the browser is still loading the page that confirms the decision


async def run_with_manager(
    server: Server, prompt: str, transcript: Transcript, watched: bool
) -> list[AgentReply]:
    """Run the agent. Its held calls are decided by the viewer or, with no terminal, by the demo."""
    agent = asyncio.create_task(run_agent(server.url, prompt))
    asked: set[str] = set()
    try:
        while not (await asyncio.wait([agent], timeout=_POLL_SECONDS))[0]:
            for approval in await server.store.read(lambda tx: tx.approvals.pending()):
                if approval.id not in asked:
                    asked.add(approval.id)
                    await _ask(server, approval, transcript, watched)
    finally:
        agent.cancel()
    if asked and watched:
        await asyncio.sleep(_LINGER_SECONDS)
    return agent.result()


async def _ask(server: Server, approval: Approval, transcript: Transcript, watched: bool) -> None:
    transcript.held(approval)
    if watched:
        transcript.invite(sign_in_link(server.store, server.admin_url, f"/approvals/{approval.id}"))
        return
    transcript.stand_in()
    policy = server.services.policy
    await server.store.run(
        lambda tx: approve(tx, policy.ruleset, policy.redactor, THE_ADMIN, approval.id, time.time())
    )
