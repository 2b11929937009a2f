"""Where what came through the proxy differs from what was recorded, and which differences are meant."""

import re
from collections.abc import Iterator, Set
from typing import Any, NamedTuple

import jsonschema_rs

from benchmarks.recordings.replies import SeenCall, objects_in, parsed

ABSENT = "(absent)"
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


class Difference(NamedTuple):
    path: str
    recorded: Any
    seen: Any

    def __str__(self) -> str:
        return f"{self.path}: {self.recorded!r:.150} became {self.seen!r:.150}"


def differences(path: str, recorded: Any, seen: Any) -> Iterator[Difference]:
    if recorded == seen:
        return
    if isinstance(recorded, dict) and isinstance(seen, dict):
        for key in recorded | seen:
            yield from differences(f"{path}.{key}", recorded.get(key, ABSENT), seen.get(key, ABSENT))
    elif isinstance(recorded, list) and isinstance(seen, list) and len(recorded) == len(seen):
        for index, pair in enumerate(zip(recorded, seen, strict=True)):
            yield from differences(f"{path}[{index}]", *pair)
    else:
        yield Difference(path, recorded, seen)


def explanation(difference: Difference, request: Any, used_ids: Set[str | None]) -> str | None:
    """Why the proxy makes this very change, or None. `used_ids` are those of earlier calls."""
    path, recorded, seen = re.sub(r"\[\d+\]", "[]", difference.path), *difference[1:]
    adds_usage = isinstance(request, dict) and not (request.get("stream_options") or {}).get("include_usage")
    match path.removeprefix("reply.choices[].message"), recorded, seen:
        case "request.stream_options", "(absent)" | None, {"include_usage": True, **rest} if not rest:
            return "usage is asked for on a Chat stream"
        case "request.stream_options.include_usage", _, True:
            return "usage is asked for on a Chat stream"
        case "reply.usage", {"prompt_tokens": _}, "(absent)" if adds_usage and request.get("stream"):
            return "a usage chunk that the client did not ask for is withheld"
        case ".role", "(absent)", "assistant":
            return "a stream's missing `role` is added"
        case ".tool_calls[].type", "(absent)" | None | "", "function":
            return "a call's missing `type` is added"
        case ".tool_calls[].index", int(), "(absent)":
            return "a call in a whole reply loses its `index`"
        case ".tool_calls[].custom", dict(), "(absent)" if not any(recorded.values()):
            return "an empty `custom` beside a `function` is dropped"
        case where, None, "(absent)" if where.startswith(".tool_calls[].") or where == ".function_call":
            return "a null in a call is dropped"
        case ".tool_calls[].function.arguments", "(absent)" | None | "", "{}":
            return "empty arguments are written as `{}`"
        case "reply.choices[].finish_reason", "stop" | "" | None | "(absent)", "tool_calls":
            return "a reply with calls ends in `tool_calls`"
    if re.fullmatch(
        r"reply.*\.(tool_calls\[\]\.id|call_id|content\[\]\.id|functionCall\.id|toolUseId)", path
    ):
        if recorded in (ABSENT, None, "") and seen:
            return "a call with no id is given one"
        if recorded in used_ids and seen not in (ABSENT, None, ""):
            return "a call id that was used before is replaced"
    return None


def model_mistake(call: SeenCall, request: Any) -> str | None:
    """What is wrong with a recorded call, so that even rules which allow everything refuse it."""
    definitions = [
        each
        for each in objects_in(request)
        if call.name in (each.get("name"), each.get("type"))
        and not each.keys() & {"arguments", "input", "args", "response"}
    ]
    if not definitions:
        return f"`{call.name}` was not offered"
    arguments = parsed(call.arguments or "{}") if isinstance(call.arguments, str) else call.arguments or {}
    if not call.is_function:
        return None
    if not isinstance(arguments, dict):
        return f"the arguments of `{call.name}` are not a JSON object"
    for schema in (each[key] for each in definitions for key in _SCHEMA_KEYS if each.get(key)):
        try:
            validator = jsonschema_rs.validator_for(schema.get("json", schema), retriever=_never_fetch)
        except ValueError:
            continue
        for error in validator.iter_errors(arguments):
            return f"the arguments of `{call.name}` break its schema: {error.message:.100}"
    return None


def _never_fetch(uri: str) -> Any:
    raise ValueError(uri)
