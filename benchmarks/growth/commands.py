"""How long the commands that read the audit log take, and how much memory they need."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click
from msgspec.structs import replace

from benchmarks.long_log import verdict_record
from benchmarks.workloads import KEPT_TOOLS, MODEL
from toolrein.core.conversation import Usage
from toolrein.core.records import Record, RequestRecord, ResultRecord, TrafficRecord
from toolrein.store import open_store
from toolrein.store.audit.queries import AuditQuery, list_calls

_RULES = Path(__file__).parents[1] / "rules.yaml"
_SECONDS_A_TURN = 8  # so a million records span a month
_OFFERED = tuple(sorted(KEPT_TOOLS)[:16])


def _turns(records: int) -> Iterator[Record]:
    """A request, its call and that call's result, over and over. One call in a thousand is held."""
    rng, turns = random.Random("growth"), records // 3 + 1
    start = time.time() - turns * _SECONDS_A_TURN
    for number in range(turns):
        call = replace(verdict_record(rng, number), time=start + number * _SECONDS_A_TURN)
        common = {name: getattr(call, name) for name in TrafficRecord.__struct_fields__}
        yield RequestRecord(
            **common,
            dialect="chat",
            provider="openai",
            server="127.0.0.1:1",
            model=MODEL,
            stream=False,
            rules_version=call.rules_version,
            tools_offered=_OFFERED,
            tools_hidden=(),
            usage=Usage(input=5000, output=50),
            cost_micro_usd=2575,
        )
        if number % 1000 == 999:
            held = replace(call, approval_id=f"apr_{rng.randbytes(6).hex()}")
            yield replace(held, verdict="pending", reason="approval", rule="rules.yaml:1")
            yield replace(held, time=call.time + 5)
            continue
        yield call
        yield ResultRecord(
            **common, ref=call.ref, tool=call.tool, call_id=call.call_id, outcome="ok", duration_ms=9
        )


def _fill(location: str, records: int) -> dict:
    """Fill the store unless it has records. Returns a held call from late in the log."""
    with open_store(location) as store:
        turns = islice(_turns(records), 0 if store.read_sync(lambda tx: tx.audit.last_number()) else records)
        while batch := list(islice(turns, 2000)):
            store.run_sync(lambda tx, batch=batch: tx.audit.append(batch))
        newest = list_calls(store, AuditQuery(limit=1000))
        return next(call for call in newest if call["approval"])


def _time(label: str, words: list[str], location: str, status: int = 0) -> None:
    began, line = time.monotonic(), [sys.executable, "-m", "toolrein", *words, f"--store={location}"]
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=errors)
        _, ended, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(ended)
        if process.returncode != status:
            errors.seek(0)
            raise click.ClickException(f"{label} ended with {process.returncode}: {errors.read().decode()}")
    wall, cpu = time.monotonic() - began, used.ru_utime + used.ru_stime
    click.echo(f"{label}: {wall:.2f} s, {cpu:.2f} s of CPU, {used.ru_maxrss / 1024:.0f} MB")


@click.command("commands")
@click.argument("names", nargs=-1, type=click.Choice(["explain", "session", "replay", "learn"]))
@click.option("--records", default=1_000_000, type=click.IntRange(min=3000))
@click.option("--store", "location", help="A store to fill, or to use again. Default: a temporary file.")
def commands(names: tuple[str, ...], records: int, location: str | None) -> None:
    """Time `explain ID`, `replay --session`, `replay` and `learn`, each with its start-up."""
    with tempfile.TemporaryDirectory() as folder:
        location = location or f"{folder}/toolrein.db"
        call, rules = _fill(location, records), f"--rules={_RULES}"
        ids = {key: call[key] for key in ("request_id", "call_id", "ref")}
        ids["approval_id"] = call["approval"]["id"]
        if not names or "explain" in names:
            _time(
                "explain, which first indexes what no server has", ["explain", call["ref"], rules], location
            )
            for kind, wanted in ids.items():
                _time(f"explain {kind}", ["explain", wanted, rules], location)
            _time("explain an unknown id", ["explain", "req_unknown", rules], location, status=1)
        if not names or "session" in names:
            own = Path(folder, "rules.yaml")
            own.write_text("limits: [{per: session, calls: 100}]\ndefaults: {unlisted: low}")
            session = ["replay", f"--session={call['session']}"]
            _time("replay --session, with no shared limit", [*session, f"--rules={own}"], location)
            _time("replay --session, with a rate and a daily budget", [*session, rules], location)
        if not names or "replay" in names:
            _time("replay", ["replay", rules], location)
        if not names or "learn" in names:
            _time("learn", ["learn"], location)
