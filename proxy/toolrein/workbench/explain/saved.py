"""A saved request body or tool call, in whichever dialect it is written."""

import json
from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import Call
from toolrein.core.errors import BadRequest
from toolrein.dialects.base import Address, Request
from toolrein.dialects.registry import DIALECTS

BY_NAME = {dialect.name: dialect for dialect in DIALECTS}
# These dialects read the model from the URL, which a saved body lacks.
_PATHS = {"gemini": "/v1beta/models/gemini:generateContent", "converse": "/model/bedrock/converse"}
_CALL_HOLDERS = (
    "function",
    "custom",
    "functionCall",
    "function_call",
    "toolUse",
    "params",
)  # `params` is MCP's
_DEFINITION_KEYS = {"description", "parameters", "input_schema", "inputSchema"}


def read_saved(data: bytes, dialect: str | None) -> Request | Call:
    try:
        data = data.decode(json.detect_encoding(data)).encode()
        body = jsonio.loads(data)
    except (UnicodeError, jsonio.BadJson) as error:
        cause = error if isinstance(error, jsonio.BadJson) else "it is not UTF-8"
        raise BadRequest(f"It is not JSON: {cause}.") from None
    if call := _call_in(body):
        return call
    dialect = dialect or _dialect_of(body)
    return BY_NAME[dialect].read(data, Address(_PATHS.get(dialect, ""), ""))


def _call_in(body: Any) -> Call | None:
    if not isinstance(body, dict) or body.keys() & {"model", "messages", "contents", "tools"}:
        return None
    call = next((body[key] for key in _CALL_HOLDERS if isinstance(body.get(key), dict)), body)
    if not isinstance(call.get("name"), str) or call.keys() & _DEFINITION_KEYS:
        return None
    given = (call[key] for key in ("arguments", "input", "args") if call.get(key) is not None)
    arguments: Any = next(given, {})
    text = arguments if isinstance(arguments, str) else jsonio.dump_text(arguments)
    return Call("call", call["name"], text, free_text=body.get("type") in ("custom", "custom_tool_call"))


def _dialect_of(body: Any) -> str:
    keys = set(body) if isinstance(body, dict) else set()
    if "contents" in keys:
        return "gemini"
    if "messages" in keys:
        blocks = [
            block for message in _objects(body["messages"]) for block in _objects(message.get("content"))
        ]
        if keys & {"toolConfig", "inferenceConfig"} or (
            blocks and not any("type" in each for each in blocks)
        ):
            return "converse"
        is_anthropic = (
            "system" in keys
            or any("name" in tool for tool in _objects(body.get("tools")))
            or any(block.get("type") in ("tool_use", "tool_result") for block in blocks)
        )
        return "anthropic" if is_anthropic else "chat"
    if keys & {"input", "previous_response_id", "prompt"}:
        return "responses"
    raise BadRequest("It is not a request body, with `messages`, `input` or `contents`, nor a tool call.")


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
