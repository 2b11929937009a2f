"""Runs the demo: starts the model and the proxy, plays each scenario, and prints what happened."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from toolrein.approvals.deciding import approve
from toolrein.approvals.people import THE_ADMIN
from toolrein.console.app import sign_in_link
from toolrein.core.approvals import Approval
from toolrein.core.records import DecisionRecord, HiddenTool, Record, RequestRecord, VerdictRecord
from toolrein.demo.agent import AgentReply, ToolRun, run_agent
from toolrein.demo.model import ScriptedModel, listening
from toolrein.demo.scenarios import SCENARIOS, Scenario
from toolrein.server import Server, Settings, running
from toolrein.store import Transaction

_SPEAKERS = {
    "user": "bold",
    "model": "magenta",
    "toolrein": "bold cyan",
    "agent": "blue",
    "audit": "yellow",
    "manager": "green",
}
RULES = Path(__file__).with_name("rules.yaml")
_POLL_SECONDS = 0.05
_LINGER_SECONDS = 2  # the browser is still loading the page that confirms the decision


@dataclass(frozen=True)
class ScenarioResult:
    turns: list[AgentReply]
    tools_shown: list[str]
    answers: dict[str, str]  # what the model was told of each call, by call id
    records: Sequence[Record]  # the whole audit so far


class Transcript:
    """Prints the story. Everything is printed as Text, so that no value is read as markup."""

    def __init__(self, console: Console, pause: float) -> None:
        self._console = console
        self._rule_lines = RULES.read_text(encoding="utf-8").splitlines()
        self._pause = pause
        self._hidden: tuple[HiddenTool, ...] = ()

    def open(self, proxy_url: str) -> None:
        self._console.print(
            Text.assemble("\nsample agent  ⇄  ", ("toolrein", "bold cyan"), "  ⇄  scripted model")
        )
        self._console.print(Text(f"The proxy at {proxy_url} is the real one. Its store is temporary.", "dim"))

    def begin(self, number: int, scenario: Scenario) -> None:
        self._heading(f"{number}. {scenario.title}")
        self._say("user", scenario.prompt)

    def held(self, approval: Approval) -> None:
        call = approval.record
        self._say("model", ("calls ", "dim"), _signature(call.tool, approval.shown))
        self._say("toolrein", (f"holds it as {approval.id}", "bold yellow"), self._quote(call.rule))

    def invite(self, link: str) -> None:
        self._say("manager", ("That is you. Open this link, then approve, edit or reject the call:", "bold"))
        # On a line of its own and unwrapped, so that a terminal can follow it.
        self._console.print(Text(f"\n{link}\n", "underline"), soft_wrap=True)
        self._say("agent", ("waits for its reply. Ctrl-C ends the demo.", "dim"))

    def stand_in(self) -> None:
        self._say("manager", ("The output is not a terminal, so the demo decides in your place.", "dim"))

    def show(self, result: ScenarioResult) -> None:
        for turn in result.turns:
            for record in result.records:
                if isinstance(record, RequestRecord) and record.request_id == turn.request_id:
                    self._pruning(record, result.tools_shown)
            for call in _last_verdicts(result.records):
                if call.request_id == turn.request_id:
                    self._decisions(call, result.records)
                    self._call(call, turn.runs.get(call.call_id), result.answers.get(call.call_id))
            if turn.text:
                self._say("agent", ("replies ", "dim"), turn.text.strip())

    def close(self, records: Sequence[Record], secrets_stored: int) -> None:
        calls = _last_verdicts(records)
        verdicts = Counter(call.verdict for call in calls)
        self._heading("The audit log")
        self._console.print(
            f"{len(calls)} calls: {verdicts['allowed']} allowed, {verdicts['denied']} refused. "
            f"Values redacted: {sum(len(call.redacted) for call in calls)}.\n"
            f"Copies of the secret in the store's files: {secrets_stored}.\n\n"
            "For your own agent, run [bold]toolrein init[/], then [bold]toolrein serve[/].\n"
        )

    def _pruning(self, request: RequestRecord, shown: list[str]) -> None:
        if request.tools_hidden == self._hidden:
            return
        self._hidden = request.tools_hidden
        self._say("agent", f"offers {len(request.tools_offered)} tools")
        for hidden in request.tools_hidden:
            self._say(
                "toolrein", ("hides ", "yellow"), f"{hidden.tool} ({hidden.reason})", self._quote(hidden.rule)
            )
        self._say("model", (f"sees {len(shown)} tools: ", "dim"), ", ".join(shown))

    def _decisions(self, call: VerdictRecord, records: Sequence[Record]) -> None:
        for each in records:
            if isinstance(each, DecisionRecord) and each.approval_id == call.approval_id:
                edit = each.edited_arguments and f" as {_signature(call.tool, each.edited_arguments)}"
                self._say("manager", f"{each.decision} it", edit or "")

    def _call(self, call: VerdictRecord, run: ToolRun | None, answer: str | None) -> None:
        if call.approval_id is None:  # a held call was printed when it was held
            self._say(
                "model", ("calls ", "dim"), _signature(call.tool, run.arguments if run else call.arguments)
            )
        if call.verdict == "allowed":
            self._say("toolrein", ("✓ allowed", "green"))
        else:
            self._say("toolrein", (f"✗ {call.verdict} ({call.reason})", "bold red"), self._quote(call.rule))
        if run:
            self._say("agent", ("runs it: ", "dim"), run.result)
        elif answer:
            self._say("toolrein", ("tells only the model: ", "dim"), answer)
        if call.redacted:
            self._say("audit", ("keeps ", "dim"), _signature(call.tool, call.arguments))

    def _quote(self, rule: str | None) -> Text:
        if rule is None:
            return Text()
        line = self._rule_lines[int(rule.rpartition(":")[2]) - 1]
        return Text(f"\n{rule}  {line.strip()}", "dim")

    def _heading(self, title: str) -> None:
        self._console.print()
        self._console.rule(Text(title, "bold"), align="left", style="dim")

    def _say(self, speaker: str, *parts: str | Text | tuple[str, str]) -> None:
        row = Table.grid(padding=(0, 2))
        row.add_column(justify="right", width=9)
        row.add_column(overflow="fold")
        row.add_row(Text(speaker, _SPEAKERS[speaker]), Text.assemble(*parts))
        self._console.print(row)
        time.sleep(self._pause)


def _last_verdicts(records: Sequence[Record]) -> list[VerdictRecord]:
    return list({record.ref: record for record in records if isinstance(record, VerdictRecord)}.values())


def _signature(tool: str, arguments: dict[str, Any]) -> str:
    values = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items())
    return f"{tool}({values})"


async def play(console: Console, pause: float, watched: bool = False) -> None:
    """`watched`: a person is there to decide a held call."""
    model = ScriptedModel()
    transcript = Transcript(console, pause)
    with TemporaryDirectory(prefix="toolrein-demo-") as folder:
        settings = Settings(rules=RULES, store=str(Path(folder, "demo.db")), port=0, admin_port=0)
        async with (
            listening(model.complete) as upstream,
            running(replace(settings, upstream=upstream), decisions=None) as server,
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
