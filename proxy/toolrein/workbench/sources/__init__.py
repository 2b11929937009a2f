"""Reads a file that `learn` or `lint` is given: tool definitions in JSON, or a capture of traffic."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import Tool
from toolrein.core.errors import ProxyError, SetupError
from toolrein.dialects.anthropic import ANTHROPIC
from toolrein.dialects.base import Address, Dialect
from toolrein.dialects.chat import CHAT
from toolrein.dialects.gemini import GEMINI
from toolrein.dialects.gemini.spelling import snake
from toolrein.dialects.responses import RESPONSES
from toolrein.dialects.responses.tools import DECLARING
from toolrein.workbench.sources.captures import flow_exchanges, har_exchanges, read_exchanges
from toolrein.workbench.sources.traffic import RecordedCall, Recording

__all__ = ["RecordedCall", "Recording", "read_source"]

_FLOW_START = re.compile(rb"\d+:\d+:")  # a tnetstring within another
_KINDS = "Give a JSON list of tools, a request, a HAR file or a mitmproxy flow file."
_ADDRESS = Address("/v1beta/models/any:generateContent", "")
_DECLARATIONS = ("functionDeclarations", "function_declarations")
# Gemini takes any other key for a built-in tool. These are the ones that have settings.
_GEMINI_KEYS = frozenset(
    str.split(
        "function_declarations mcp_servers google_search google_search_retrieval google_maps file_search"
        " computer_use retrieval enterprise_web_search"
    )
)


def read_source(path: Path) -> Recording:
    """Read a file of any supported format, which is recognised by its content and not by its name."""
    try:
        return _read(path.read_bytes())
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except SetupError as error:
        raise SetupError(f"{path}: {error}") from None


def _read(data: bytes) -> Recording:
    if _FLOW_START.match(data):
        return read_exchanges(flow_exchanges(data))
    if not data.strip():
        raise SetupError(f"it is empty. {_KINDS}")
    try:
        value = json.loads(data)  # reads UTF-8, 16 and 32, with or without a byte-order mark
        jsonio.check_depth(value)
    except UnicodeDecodeError:
        raise SetupError(f"it is not UTF-8 or UTF-16 text. {_KINDS}") from None
    except (RecursionError, jsonio.TooDeep):
        raise SetupError(f"{jsonio.TooDeep()}.") from None
    except ValueError as error:
        raise SetupError(f"it is not JSON: {error}. {_KINDS}") from None
    if isinstance(value, dict) and "log" in value:
        return read_exchanges(har_exchanges(value["log"]))
    traffic = _read_tools(value)
    if not traffic.definitions:
        raise SetupError(f"it defines no tools. {_KINDS}")
    return traffic


def _read_tools(value: Any) -> Recording:
    """Each definition is read by its dialect, to get the name that the proxy uses."""
    traffic = Recording()
    for number, entry in enumerate(_entries(value), 1):
        if not isinstance(entry, dict):
            raise SetupError(f"tool {number} is not a JSON object.")
        try:
            tools = _tools_in(entry)
        except SetupError as error:
            raise SetupError(f"tool {number} {error}") from None
        except ProxyError as error:
            raise SetupError(f"tool {number}: {error.message}") from None
        for tool in tools:
            traffic.define(tool)
            if isinstance(entry.get("annotations"), dict):
                traffic.annotations[tool.name] = entry["annotations"]
    traffic.offers.add(frozenset(tool.name for tool in traffic.definitions.values()))
    return traffic


def _entries(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        yield from value
    elif not isinstance(value, dict):
        return
    elif "result" in value:  # the answer to MCP's tools/list
        yield from _entries(value["result"])
    elif value.keys() & {"name", "function", *_DECLARATIONS} and not _is_manifest(value):
        yield value
    else:
        for key in ("tools", "functions"):
            yield from _entries(value.get(key))
        items = value.get("input")  # a Responses request may also add tools there
        for item in items if isinstance(items, list) else ():
            if isinstance(item, dict) and item.get("type") in DECLARING:
                yield from _entries(item.get("tools"))


def _is_manifest(value: dict[str, Any]) -> bool:
    """Whether this describes an agent or server with a list of tools. A namespace tool would have a `type`."""
    return isinstance(value.get("tools"), list) and "type" not in value


def _tools_in(entry: dict[str, Any]) -> Sequence[Tool]:
    kind = entry.get("type")
    if "inputSchema" in entry:
        return _offered(ANTHROPIC, entry | {"input_schema": entry["inputSchema"]})
    if "function" in entry or "custom" in entry:
        return _offered(CHAT, entry)
    if "input_schema" in entry or kind == "mcp_toolset" or str(kind)[-8:].isdecimal():
        return _offered(ANTHROPIC, entry)
    if kind is not None:
        return _offered(RESPONSES, entry)
    if entry.keys() & {"name", "description", "parameters"}:
        # A bare function, whose schema is JSON Schema unless it has Gemini's upper-case types.
        schema = entry.get("parameters")
        if isinstance(schema, dict) and schema.get("type") != "OBJECT":
            return _offered(CHAT, {"type": "function", "function": entry})
        return _offered(GEMINI, {"functionDeclarations": [entry]})
    if not entry or any(
        value not in ({}, None) and snake(key) not in _GEMINI_KEYS for key, value in entry.items()
    ):
        raise SetupError("is not in OpenAI, Anthropic, Gemini or MCP form: it has no `name` or `type`.")
    return _offered(GEMINI, entry)


def _offered(dialect: Dialect, entry: dict[str, Any]) -> Sequence[Tool]:
    body = {"model": "any", "messages": [], "input": [], "contents": [], "tools": [entry]}
    return dialect.read(jsonio.dumps(body), _ADDRESS).tools
