"""JSON-RPC messages, and the interface through which they reach a server.

A message stays a plain dict, so that fields which toolrein does not know survive.
"""

import re
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from toolrein.core import jsonio
from toolrein.core.errors import BadRequest, ProxyError, UpstreamFailed
from toolrein.dialects.sse import BOM, MAX_EVENT_BYTES

MAX_MESSAGE_BYTES = MAX_EVENT_BYTES
TOO_LARGE = f"sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB"
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
LISTEN = "subscriptions/listen"
CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020

# The keys that decide what is judged, each under its lower case.
_MESSAGE_KEYS = {key: key for key in ("jsonrpc", "id", "method", "params", "result", "error")}
_PARAMS_KEYS = {
    key.lower(): key
    for key in ("name", "arguments", "_meta", "uri", "task", "taskId", "requestState", "inputResponses")
}
_GOVERNED = ("tools/", "tasks/", "resources/read", "prompts/get")
_METHOD = re.compile(r"[!-~]{1,256}")

Message = dict[str, Any]
Emit = Callable[[Message], Awaitable[None]]  # sends to the client, on the stream of the request in hand


class Connection(Protocol):
    """One client's way to one server."""

    async def request(self, message: Message, emit: Emit) -> Message:
        """Send a request and return its response. What the server sends about it meanwhile goes to `emit`."""


class BadMessage(BadRequest):
    """What a client or a server wrote is not a message that toolrein can pass on."""

    def __init__(self, message: str, rpc_code: int = INVALID_REQUEST, request_id: object = None) -> None:
        super().__init__(message)
        self.rpc_code = rpc_code
        self.request_id = request_id


class ServerFailed(UpstreamFailed):
    """A server gave no response. If `may_have_reached` is false, it certainly did not get the request."""

    def __init__(self, server: str, problem: str, *, may_have_reached: bool = True) -> None:
        super().__init__(f"The MCP server `{server}` {problem}.")
        self.problem = problem
        self.may_have_reached = may_have_reached


def read_message(data: bytes) -> Message:
    """Parse one message. Only what this returns is passed on, so a repeated key cannot hide a second value."""
    if len(data) > MAX_MESSAGE_BYTES:
        raise BadMessage(f"The message is over {MAX_MESSAGE_BYTES >> 20} MiB.")
    try:
        message = jsonio.loads(data.removeprefix(BOM))
        jsonio.check_depth(message)
    except jsonio.BadJson as error:
        raise BadMessage(f"The message is not JSON: {error}.", PARSE_ERROR) from None
    if not isinstance(message, dict):
        raise BadMessage("Expected one JSON-RPC message, as an object. MCP has no batches.")
    for key in ("result", "error"):
        if message.get(key) is None:  # some servers write the one that they do not mean as null
            message.pop(key, None)
    if problem := _problem(message):
        known_id = message["id"] if is_id(message.get("id")) else None
        raise BadMessage(f"The message is not valid: {problem}.", request_id=known_id)
    return message


def _problem(message: Message) -> str | None:
    method, params = message.get("method"), message.get("params")
    if message.get("jsonrpc") != "2.0":
        return '`jsonrpc` must be "2.0"'
    if not isinstance(params, dict | None) or not isinstance((params or {}).get("_meta"), dict | None):
        return "`params` and its `_meta` must be objects"
    for fields, known in ((message, _MESSAGE_KEYS), (params or {}, _PARAMS_KEYS)):
        # Go's parser ignores the case of keys, so a server could read one that the rules did not.
        if misspelt := next((key for key in fields if known.get(key.casefold(), key) != key), None):
            return f"`{misspelt}` must be written `{known[misspelt.casefold()]}`"
    kinds = [type(message[key]) for key in ("method", "result", "error") if key in message]
    if len(kinds) != 1:
        return "it needs exactly one of `method`, `result` and `error`"
    if "method" not in message:
        is_response = kinds == [dict] and (message.get("id") is None or is_id(message["id"]))
        return None if is_response else "a response needs an object, and the `id` of its request"
    if not isinstance(method, str) or not _METHOD.fullmatch(method):
        return "`method` must be a name"
    if method.lower().startswith(_GOVERNED) and not method.islower():
        return "this method is written in lower case"
    if is_id(message.get("id")) or ("id" not in message and method.startswith("notifications/")):
        return None
    return "a request needs an `id` that is a string or an integer"


def is_id(value: object) -> bool:
    return type(value) in (str, int)


def is_request(message: Message) -> bool:
    return "method" in message and "id" in message


def params_of(message: Message) -> Message:
    return message.get("params") or {}


def meta_of(message: Message) -> Message:
    return params_of(message).get("_meta") or {}


def is_stateless(message: Message) -> bool:
    """Whether it is of revision 2026-07-28 or later, where each request names its version."""
    return VERSION_KEY in meta_of(message) and message.get("method") != "initialize"


def with_params(message: Message, **params: Any) -> Message:
    return {**message, "params": params_of(message) | params}


def notification(name: str, **params: Any) -> Message:
    return {"jsonrpc": "2.0", "method": f"notifications/{name}", "params": params}


def failure(request_id: object, error: ProxyError) -> Message:
    """The response that tells of an error."""
    code = INVALID_REQUEST if error.status < 500 else INTERNAL_ERROR
    if isinstance(error, BadMessage):
        code, request_id = error.rpc_code, error.request_id if request_id is None else request_id
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": error.message}}
