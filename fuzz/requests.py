"""A request, read and edited as the gateway does it."""

import json

from fuzz.inputs import Mode, parted
from toolrein.core.conversation import Call, ModelTurn, Result, Tool
from toolrein.core.errors import BadRequest, Refused
from toolrein.dialects.base import Address
from toolrein.dialects.registry import DIALECTS

BY_NAME = {dialect.name: dialect for dialect in DIALECTS}
OUR_TOOL = Tool("find_tools", "Finds.", b'{"type":"object"}')
_PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}
# Tools that Anthropic needs to see stay in the request, and their calls are refused.
_MAY_STAY = (b"compaction", b"wait")


def read(dialect, body, method="generateContent", query=""):
    path = _PATHS.get(dialect, f"/v1beta/models/m:{method}")
    if dialect == "converse":
        path = "/model/m/converse" + ("-stream" if method.startswith("stream") else "")
    return BY_NAME[dialect].read(body, Address(path, query))


def hide_some(asked, mode):
    hidden = (
        {tool.name for tool in asked.tools[bool(mode & Mode.RELEASES) :: 2]} if mode & Mode.HIDES else set()
    )
    asked.hide(hidden, OUR_TOOL if mode & Mode.ADDS_TOOL else None)
    return hidden


def encoded(asked):
    data = asked.encode()
    json.loads(data.decode(errors="replace").removeprefix("\ufeff"), parse_int=str)
    return data


def request(dialect, data):
    mode, body, _ = parted(data)
    method = "countTokens" if mode & Mode.OTHER_METHOD else "generateContent"
    try:
        asked = read(dialect, body, method)
        hidden = hide_some(asked, mode)
    except (BadRequest, Refused):
        return
    if hidden and not any(word in body for word in _MAY_STAY):
        _check_gone(hidden - {OUR_TOOL.name}, dialect, encoded(asked), method)
    asked.ask_for_usage()
    for entry in asked.history:
        if isinstance(entry, Result):
            asked.rewrite(entry, "Cut.")
    for entry in asked.history if mode & Mode.REFUSES else ():
        if isinstance(entry, ModelTurn):
            asked.restore(entry, asked.notice("No."), None)
    asked.withdraw(b"signature stream_options")
    asked.drop_signatures()
    if mode & Mode.FILTERS_TEXT:
        asked.mask(lambda text, field="": text.upper())
    asked.append(asked.notice("Approved."))
    asked.input_estimate()
    asked.own_reply(
        [Call("call_1", tool.name, "{}", tool.free_text) for tool in (*asked.tools[:3], OUR_TOOL)]
    )
    encoded(asked)


def _check_gone(hidden, dialect, sent, method):
    try:
        left = {tool.name for tool in read(dialect, sent, method).tools}
    except BadRequest:
        return  # such as a Gemini request that is left with only a cache
    assert not hidden & left, "a hidden tool is still offered"
