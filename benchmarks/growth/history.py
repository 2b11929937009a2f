"""What `source: trusted` adds to each turn of a long conversation."""

import random
import statistics
import tempfile
import time

import click
from msgspec.structs import replace

from benchmarks.workloads import prose
from toolrein.core.conversation import Call, Message, ModelTurn, Result, Tool
from toolrein.core.identity import Identity
from toolrein.enforcement.enforcer import Enforcer
from toolrein.policy.session import Conversation
from toolrein.rules.document import RuleFile
from toolrein.rules.loader import Sources, build_rules
from toolrein.store import open_store
from toolrein.workbench.bench import open_bench

_RULES = {"no guard": "tools: {pay: {risk: low}}", "source": "tools: {pay: {args: {to: {source: trusted}}}}"}
_RESULT_BYTES = 4000
_TURNS = 9


def _turn_costs(rules: str, size: int, is_trimmed: bool) -> tuple[float, float]:
    """The median CPU of `Enforcer.open` in ms: on the event loop, and in all."""
    rng, history, costs = random.Random(size), [Message("user", "Pay the bills.")], []
    for number in range(size // _RESULT_BYTES + _TURNS):
        call = Call(f"call_{number}", "read", "{}")
        history += [ModelTurn("", [call]), Result(call, call.id, prose(rng, 700)[:_RESULT_BYTES])]
    ruleset, tools = build_rules(Sources((RuleFile("rules.yaml", rules),), {})), [Tool("read"), Tool("pay")]
    with (
        tempfile.TemporaryDirectory() as folder,
        open_store(f"{folder}/toolrein.db") as store,
        open_bench(ruleset) as bench,
    ):
        bench.enforcer = Enforcer(store, bench.policy, bench.enforcer.observer, None)
        for left in range(_TURNS, -1, -1):
            start = 3 if is_trimmed and left < _TURNS else 0
            sent = [replace(item) for item in history[start : len(history) - 2 * left]]
            on_loop, in_all = time.thread_time(), time.process_time()
            bench.run(
                bench.enforcer.open(
                    bench.policy, Identity("default", "s"), Conversation(tools, sent, size=size)
                )
            )
            costs.append((time.thread_time() - on_loop, time.process_time() - in_all))
    on_loop, in_all = (statistics.median(each) * 1000 for each in zip(*costs[1:], strict=True))
    return on_loop, in_all


@click.command("history")
def history() -> None:
    """Time the next turn of a conversation of 1 and 8 MB, with and without a `source` guard."""
    for megabytes in (1, 8):
        for name, is_trimmed in (("no guard", False), ("source", False), ("source", True)):
            on_loop, in_all = _turn_costs(_RULES[name], megabytes * 10**6, is_trimmed)
            label = f"{megabytes} MB, {name}{', trimmed' if is_trimmed else ''}"
            click.echo(f"{label}: {on_loop:.1f} ms of CPU on the event loop, {in_all:.1f} ms in all")
