"""Sends BFCL's calls, and seeded corruptions of them, through the proxy.

`python -m benchmarks.bfcl_calls FOLDER`. The `jsonschema` package, which the proxy does not use, says what
is valid. The exit status is 1 if any call came out wrongly.
"""

import argparse
import json
import random
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import uvloop
from aiohttp import ClientSession, web
from aiohttp.test_utils import TestServer
from jsonschema import Draft202012Validator

from toolrein.server import Settings, running

Json = dict[str, Any]

RULES = "defaults: {max_risk: high, on_deny: message}\n"
VALID, INVALID = "valid as published", "invalid as published"
OUTCOMES = ("unchanged", "repaired", "refused", "wrong")


def published_calls(files: list[Path]) -> Iterator[tuple[Json, Json]]:
    for file in files:
        data = json.loads(file.read_bytes())
        tools = {tool["function"]["name"]: tool["function"] for tool in data["tools"]}
        turns = data.get("queries") or [turn for each in data["conversations"] for turn in each["turns"]]
        yield from ((tools[call["name"]], call["arguments"]) for turn in turns for call in turn["calls"])


def corruptions(schema: Json, arguments: Json, rng: random.Random) -> Iterator[tuple[str, str, bool]]:
    """Each one's kind, its text, and whether the original call can be recovered from it."""
    fields = {key: field for key, field in schema.get("properties", {}).items() if key in arguments}

    def changed(key: str, value: Any) -> str:
        return json.dumps(arguments | {key: value})

    if required := schema.get("required"):
        key = rng.choice(required)
        yield "required field dropped", json.dumps({k: v for k, v in arguments.items() if k != key}), False
    if typed := [key for key in fields if "type" in fields[key]]:
        key = rng.choice(typed)
        fits = Draft202012Validator({"type": fields[key]["type"]}).is_valid
        wrong = [value for value in ("several", 7, 2.5, True, ["x"], {"x": 1}) if not fits(value)]
        yield "wrong type", changed(key, rng.choice(wrong)), False
    if listed := [key for key in fields if "enum" in fields[key]]:
        key = rng.choice(listed)
        outside = -987654 if isinstance(arguments[key], int) else "none of these"
        yield "value outside the enum", changed(key, outside), False
    if quotable := [key for key in typed if fields[key]["type"] != "string"]:
        key = rng.choice(quotable)
        yield "value sent as a string", changed(key, json.dumps(arguments[key])), True
    if snakes := [key for key in fields if "_" in key.strip("_") and key.islower()]:
        key = rng.choice(snakes)
        camel = key[0] + key.title().replace("_", "")[1:]
        yield (
            "key in camel case",
            json.dumps({camel if k == key else k: v for k, v in arguments.items()}),
            True,
        )
    if arguments:
        text = json.dumps(arguments)
        slips = f"```json\n{text}\n```", text[:-1] + ",}", json.dumps(text)
        yield "fence, comma or double encoding", rng.choice(slips), True
        yield "cut off", text[: rng.randrange(2, len(text))], False


async def model(request: web.Request) -> web.Response:
    """Makes the call that the user's message spells out."""
    body = await request.json()
    function = json.loads(body["messages"][0]["content"])
    calls = [{"id": "call_1", "type": "function", "function": function}]
    message = {"role": "assistant", "content": None, "tool_calls": calls}
    choices = [{"index": 0, "message": message, "finish_reason": "tool_calls"}]
    return web.json_response({"id": "c", "object": "chat.completion", "model": "m", "choices": choices})


async def released(client: ClientSession, tool: Json, text: str) -> str | None:
    """The arguments that the application is handed when the model writes `text`."""
    messages = [{"role": "user", "content": json.dumps({"name": tool["name"], "arguments": text})}]
    body = {"model": "m", "messages": messages, "tools": [{"type": "function", "function": tool}]}
    async with client.post("/v1/chat/completions", json=body, raise_for_status=True) as response:
        calls = (await response.json())["choices"][0]["message"].get("tool_calls")
    return calls[0]["function"]["arguments"] if calls else None


async def trials(
    client: ClientSession, tool: Json, arguments: Json, rng: random.Random
) -> list[tuple[str, str]]:
    is_valid = Draft202012Validator(tool["parameters"]).is_valid
    text = json.dumps(arguments, ensure_ascii=False)
    got = await released(client, tool, text)
    if not is_valid(arguments):
        return [(INVALID, "refused" if got is None else "repaired" if is_valid(json.loads(got)) else "wrong")]
    results = [(VALID, "unchanged" if got == text else "wrong")]
    for kind, corrupted, recoverable in corruptions(tool["parameters"], arguments, rng):
        got = await released(client, tool, corrupted)
        restored = recoverable and got not in (None, corrupted) and json.loads(got or "") == arguments
        results.append((kind, "refused" if got is None else "repaired" if restored else "wrong"))
    return results


async def measure(files: list[Path], seed: int, folder: Path) -> dict[str, Counter[str]]:
    (folder / "rules.yaml").write_text(RULES)
    app = web.Application()
    app.router.add_post("/v1/chat/completions", model)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    rng = random.Random(seed)
    async with TestServer(app) as upstream:
        store, url = str(folder / "audit.db"), str(upstream.make_url("/v1"))
        settings = Settings(folder / "rules.yaml", store, port=0, admin_port=0, upstream=url)
        async with running(settings, None) as proxy, ClientSession(proxy.url) as client:
            for tool, arguments in published_calls(files):
                for kind, outcome in await trials(client, tool, arguments, rng):
                    counts[kind][outcome] += 1
                    if outcome == "wrong":
                        print(f"wrong: {tool['name']}, {kind}", file=sys.stderr)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds bfcl*.json")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not (files := sorted(options.folder.glob("bfcl*.json"))):
        parser.error(f"{options.folder} has no bfcl*.json")
    with tempfile.TemporaryDirectory() as folder:
        counts = uvloop.run(measure(files, options.seed, Path(folder)))
    print("| Calls | sent |", " | ".join(OUTCOMES), "|\n|---|" + "---:|" * (len(OUTCOMES) + 1))
    for kind, count in counts.items():
        print(f"| {kind} | {count.total()} |", " | ".join(str(count[each]) for each in OUTCOMES), "|")
    sys.exit(any(count["wrong"] for count in counts.values()))


if __name__ == "__main__":
    main()
