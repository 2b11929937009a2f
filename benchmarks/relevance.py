"""How often the rankers keep every tool that a request needs, out of 128.

`python -m benchmarks.relevance FOLDER [--model NAME_OR_FOLDER]`. The rankers' weights were chosen on the
"tuning" half of the queries; the "other" half had no say in them.
"""

import argparse
import asyncio
import json
import statistics
import sys
import time
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from toolrein.core.conversation import Tool
from toolrein.core.errors import SetupError
from toolrein.relevance.rankers import Ranker

OFFERED = 128
KEPT = (5, 10, 20)


class Case(NamedTuple):
    tools: list[Tool]
    query: str
    earlier: list[str]
    gold: set[str]
    tuning: bool


def hashed(*parts: str) -> str:
    return sha256("|".join(parts).encode()).hexdigest()


def offered(case_id: str, gold: list[str], tools: dict[str, Tool]) -> list[Tool]:
    others = sorted(tools.keys() - gold, key=lambda name: hashed("pick", case_id, name))
    names = [*set(gold), *others][:OFFERED]
    return [tools[name] for name in sorted(names, key=lambda name: hashed("order", case_id, name))]


def read_cases(file: Path) -> Iterator[Case]:
    data = json.loads(file.read_bytes())
    if "queries" not in data and "conversations" not in data:
        return
    tools = {
        each["name"]: Tool(each["name"], each["description"], json.dumps(each["parameters"]).encode())
        for each in (tool["function"] for tool in data["tools"])
    }
    for item in data.get("queries") or data["conversations"]:
        tuning = int(hashed("half", item["id"]), 16) % 2 == 0
        shown = offered(item["id"], item.get("gold", []), tools)
        turns = item.get("turns") or [{"user": item["query"], "gold": item["gold"]}]
        for at, turn in enumerate(turns):
            if turn["gold"]:
                yield Case(
                    shown, turn["user"], [each["user"] for each in turns[:at]], set(turn["gold"]), tuning
                )


def recall(results: list[tuple[Case, list[str]]], kept: int) -> float:
    return 100 * statistics.fmean(case.gold <= set(names[:kept]) for case, names in results)


async def measure(rankers: Ranker, cases: list[Case], with_model: bool) -> list[float]:
    every_tool = list({tool for case in cases for tool in case.tools})
    while with_model and not rankers.uses_model_for(every_tool):
        if rankers.model_failed:
            raise SetupError("The model did not load.")
        await asyncio.sleep(0.1)
    results, times = [], []
    for case in cases:
        await rankers.search(case.tools, "", 1)  # builds the index
        started = time.process_time()
        results.append((case, await rankers.rank(case.tools, case.query, case.earlier, max(KEPT))))
        times.append(1000 * (time.process_time() - started))
    halves = [[each for each in results if each[0].tuning is tuning] for tuning in (True, False)]
    return [
        *(recall(results, kept) for kept in KEPT),
        *(recall(half, 10) for half in halves),
        statistics.fmean(times),
        statistics.quantiles(times, n=100)[98],
    ]


def print_row(name: str, figures: list[float]) -> None:
    cells = [f"{each:.1f}" for each in figures[:-2]] + [f"{each:.2f}" for each in figures[-2:]]
    print("|", " | ".join([name, *cells]), "|", flush=True)


def read_sets(folder: Path) -> dict[str, list[Case]]:
    sets = {file.stem: cases for file in sorted(folder.glob("*.json")) if (cases := list(read_cases(file)))}
    if not sets:
        raise SetupError(f"{folder} has no JSON file with `queries` or `conversations`.")
    return sets


async def run(sets: dict[str, list[Case]], model: str | None) -> None:
    rankers = Ranker()
    rankers.use_model(model)
    print("| Set | At 5 | At 10 | At 20 | At 10, tuning half | At 10, other half | CPU ms, mean | p99 |")
    print("|---" * 8 + "|")
    rows = []
    try:
        for name, cases in sets.items():
            rows.append(await measure(rankers, cases, model is not None))
            print_row(name, rows[-1])
    finally:
        rankers.close()
    print_row("Mean", [statistics.fmean(column) for column in zip(*rows, strict=True)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", help="an embedding model's hub name or folder")
    arguments = parser.parse_args()
    try:
        asyncio.run(run(read_sets(arguments.folder), arguments.model))
    except SetupError as error:
        sys.exit(str(error))
