"""Requests and streamed replies with the shape of Claude Code's, in made-up words.

The tools' names and sizes, the system blocks and the options are those of Claude Code 2.1.358's first request.
"""

import base64
import json
import random
from collections.abc import Iterator
from functools import cache
from typing import Any

PROJECT = "/home/dev/shop"
TURNS = 20  # in a session
TEXT_CHUNKS = 10
_CACHED = {"cache_control": {"type": "ephemeral"}}
_PIECE = 16  # characters of thinking or of arguments in one event
_WORDS = (  # noqa: SIM905
    "the a of to and for with when before file test module function branch commit folder change error output "
    "read write search run check keep prefer avoid report ask only each every first again project user"
).split()

# The characters of each tool's description and of its schema, and its arguments. `?` marks an optional one.
_TOOLS = {
    "Agent": (3200, 2100, "description prompt subagent_type? model? name? isolation? run_in_background?"),
    "Bash": (2100, 1900, "command timeout? description? run_in_background? dangerouslyDisableSandbox?"),
    "Edit": (360, 580, "file_path old_string new_string replace_all?"),
    "ListAgents": (1400, 500, "channel? query? scope?"),
    "Read": (900, 1100, "file_path offset? limit? pages? allow_large?"),
    "ReportFindings": (570, 2000, "findings level?"),
    "ScheduleWakeup": (3400, 1200, "delay? reason? prompt? stop? note?"),
    "Skill": (1400, 350, "skill args?"),
    "ToolSearch": (950, 410, "query max_results"),
    "Workflow": (3550, 2150, "script? name? description? title? args? path? resume?"),
    "DeferredToolPlaceholder": (80, 40, ""),
    "Write": (240, 370, "file_path content"),
}
_TYPES = dict.fromkeys(["timeout", "offset", "limit", "max_results"], "number") | dict.fromkeys(
    ["run_in_background", "dangerouslyDisableSandbox", "replace_all", "allow_large"], "boolean"
)
_COMMANDS = [
    "python -m pytest tests/test_{name}.py -q 2>&1 | tail -20",
    "grep -rn 'def {name}' src | head -30",
    "git status --short && git diff src/{name}.py",
    "ls -la src && wc -l src/{name}.py",
]


def _text(rng: random.Random, characters: int) -> str:
    return " ".join(rng.choices(_WORDS, k=characters // 4))[:characters]


def _code(rng: random.Random, lines: int) -> str:
    return "\n".join('    {} = {}_{}("{}", {})'.format(*rng.choices(_WORDS, k=5)) for _ in range(lines))


@cache
def _fixed_fields() -> dict[str, Any]:
    """What every request of every session repeats."""
    rng, tools = random.Random(0), list[dict[str, Any]]()
    for name, (described, schema_size, arguments) in _TOOLS.items():
        names = arguments.replace("?", "").split()
        properties = {
            each: {
                "type": _TYPES.get(each, "string"),
                "description": _text(rng, schema_size // len(names) - 65),
            }
            for each in names
        }
        required = [each for each in arguments.split() if not each.endswith("?")]
        schema = {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": False,
        }
        tools.append({"name": name, "description": _text(rng, described), "input_schema": schema})
        if not names:
            tools[-1]["defer_loading"] = True
    return {
        "system": [
            {"type": "text", "text": _text(rng, 74)},
            *({"type": "text", "text": _text(rng, size), **_CACHED} for size in (62, 5800)),
        ],
        "tools": tools,
        "max_tokens": 128_000,
        "thinking": {"type": "adaptive"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "output_config": {"effort": "medium"},
        "stream": True,
    }


def _model_turn(session: str, turn: int) -> list[dict[str, Any]]:
    """Thinking, text and a call. The upstream gives it, and the session's later requests hold it."""
    rng = random.Random(f"{session}-{turn}")
    name = f"{rng.choice(_WORDS)}_{rng.getrandbits(16)}"
    if turn % 2:
        tool, old = "Edit", _code(rng, 5)
        arguments = {
            "file_path": f"{PROJECT}/src/{name}.py",
            "old_string": old,
            "new_string": f"{old}\n{_code(rng, 3)}",
        }
    else:
        tool = "Bash"
        arguments = {"command": rng.choice(_COMMANDS).format(name=name), "description": _text(rng, 40)}
    signature = base64.b64encode(rng.randbytes(450)).decode()
    return [
        {"type": "thinking", "thinking": _text(rng, 240), "signature": signature},
        {"type": "text", "text": "".join(f" word{number}" for number in range(TEXT_CHUNKS))},
        {"type": "tool_use", "id": f"toolu_{rng.getrandbits(96):024x}", "name": tool, "input": arguments},
    ]


def requests_of(session: str, model: str) -> Iterator[bytes]:
    """Each request of one session. As in Claude Code, the cache marker moves on to the newest block."""
    rng = random.Random(session)
    opening = [{"type": "text", "text": text} for text in (_text(random.Random(1), 10_000), _text(rng, 200))]
    messages: list[dict[str, Any]] = [{"role": "user", "content": opening}]
    metadata = {"user_id": json.dumps({"session_id": session})}
    for turn in range(TURNS):
        *blocks, newest = messages[-1]["content"]
        marked = [*messages[:-1], {"role": "user", "content": [*blocks, newest | _CACHED]}]
        yield json.dumps(
            {"model": model, "messages": marked, "metadata": metadata} | _fixed_fields()
        ).encode()
        content = _model_turn(session, turn)
        output = _code(rng, 60) if content[-1]["name"] == "Bash" else _text(rng, 120)
        result = {"type": "tool_result", "tool_use_id": content[-1]["id"], "content": output}
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]


def session_of(body: bytes) -> str:
    """The id that Claude Code also sends as a header."""
    return body.partition(b'session_id\\": \\"')[2].partition(b"\\")[0].decode()


def reply_to(request: dict[str, Any]) -> Iterator[bytes]:
    """The events of the model's next turn."""

    def event(kind: str, **fields: Any) -> bytes:
        return (
            f"event: {kind}\ndata: {json.dumps({'type': kind, **fields}, separators=(',', ':'))}\n\n".encode()
        )

    def pieces(kind: str, field: str, text: str) -> list[dict[str, str]]:
        return [{"type": kind, field: text[at : at + _PIECE]} for at in range(0, len(text), _PIECE)]

    session = json.loads(request["metadata"]["user_id"])["session_id"]
    thinking, _, call = _model_turn(session, len(request["messages"]) // 2)
    usage = {"input_tokens": 6, "cache_creation_input_tokens": 700, "cache_read_input_tokens": 19_000}
    message = {
        "id": f"msg_{call['id'][6:]}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
    }
    blocks = [
        (
            {"type": "thinking", "thinking": "", "signature": ""},
            [
                *pieces("thinking_delta", "thinking", thinking["thinking"]),
                {"type": "signature_delta", "signature": thinking["signature"]},
            ],
        ),
        (
            {"type": "text", "text": ""},
            [{"type": "text_delta", "text": f" word{number}"} for number in range(TEXT_CHUNKS)],
        ),
        (call | {"input": {}}, pieces("input_json_delta", "partial_json", json.dumps(call["input"]))),
    ]
    yield event("message_start", message=message | {"content": [], "usage": usage | {"output_tokens": 1}})
    for index, (start, deltas) in enumerate(blocks):
        yield event("content_block_start", index=index, content_block=start)
        yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield event("content_block_stop", index=index)
    yield event("message_delta", delta={"stop_reason": "tool_use"}, usage=usage | {"output_tokens": 180})
    yield event("message_stop")


def is_whole(reply: bytes) -> bool:
    """True if the text and the call came, once. A refused call is missing, or a re-ask repeats the text."""
    events = [json.loads(line[5:]) for line in reply.splitlines() if line.startswith(b"data: {")]
    blocks = [each["content_block"]["type"] for each in events if "content_block" in each]
    return (
        blocks == ["thinking", "text", "tool_use"]
        and reply.count(b" word") == TEXT_CHUNKS
        and events[-1]["type"] == "message_stop"
    )
