"""The HTTP headers that repeat parts of a message, from revision 2026-07-28 on."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from toolrein.mcp.messages import (
    CAPABILITIES_KEY,
    HEADER_MISMATCH,
    INVALID_PARAMS,
    VERSION_KEY,
    BadMessage,
    Message,
    meta_of,
    params_of,
)

VERSION_HEADER = "mcp-protocol-version"
SESSION_HEADER = "mcp-session-id"

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_NAMED_BY |= dict.fromkeys(["tasks/get", "tasks/update", "tasks/cancel"], "taskId")
_ENCODED = re.compile(r"=\?base64\?(.*)\?=")
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class MirroredHeaders:
    """Builds and checks them for one server, whose schemas say which arguments have a header."""

    def __init__(self) -> None:
        self._arguments: dict[str, dict[str, tuple[str, ...]]] = {}  # by tool, the path that each header has

    def learn(self, response: Message) -> None:
        """Read a page of `tools/list`."""
        tools = response.get("result", {}).get("tools")
        for tool in tools if isinstance(tools, list) else ():
            if isinstance(tool, dict) and isinstance(name := tool.get("name"), str):
                self._arguments[name] = dict(_annotated(tool.get("inputSchema"), ()))

    def build(self, message: Message) -> dict[str, str]:
        return {name: _encode(value) for name, value in self._values(message).items() if value is not None}

    def check(self, request: Message, headers: list[tuple[str, str]]) -> None:
        meta = meta_of(request)
        if not isinstance(meta.get(VERSION_KEY), str) or not isinstance(meta.get(CAPABILITIES_KEY), dict):
            raise BadMessage(f"`params._meta` needs {VERSION_KEY} and {CAPABILITIES_KEY}.", INVALID_PARAMS)
        for name, value in self._values(request).items():
            given = [_decode(text.strip(" \t")) for each, text in headers if each == name]
            if given not in ([[]] if value is None else [[value], [f"{value}.0"]]):
                raise BadMessage(f"The header {name} must say what the body says, once.", HEADER_MISMATCH)

    def _values(self, message: Message) -> dict[str, str | None]:
        method, params = message["method"], params_of(message)
        values = {VERSION_HEADER: _text(meta_of(message).get(VERSION_KEY)), "mcp-method": method}
        if method in _NAMED_BY and (name := _text(params.get(_NAMED_BY[method]))) is not None:
            values["mcp-name"] = name
            for header, path in self._arguments.get(name, {}).items() if method == "tools/call" else ():
                value = params.get("arguments")
                for key in path:
                    value = value.get(key) if isinstance(value, dict) else None
                values[header] = _text(value)
        return values


def _annotated(schema: Any, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    if isinstance(schema, dict):
        if path and isinstance(name := schema.get("x-mcp-header"), str) and _TOKEN.fullmatch(name):
            yield f"mcp-param-{name.lower()}", path
        if isinstance(properties := schema.get("properties"), dict):
            for key, inner in properties.items():
                yield from _annotated(inner, (*path, key))


def _text(value: object) -> str | None:
    if isinstance(value, int | float):
        return str(value).lower().removesuffix(".0")
    return value if isinstance(value, str) else None


def _encode(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip() and not _ENCODED.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='surrogatepass')).decode()}?="


def _decode(text: str) -> str | None:
    if not (encoded := _ENCODED.fullmatch(text)):
        return text
    with suppress(ValueError):
        return base64.b64decode(encoded[1], validate=True).decode(errors="surrogatepass")
    return None
