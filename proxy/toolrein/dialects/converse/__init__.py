"""Amazon Bedrock's Converse, its stream, and its token count."""

import re
from urllib.parse import unquote

from toolrein.dialects.base import Address, Dialect, Request, RouteKind
from toolrein.dialects.converse.count import read_count
from toolrein.dialects.converse.events import error_body
from toolrein.dialects.converse.request import ConverseRequest

_PATH = re.compile(r"/model/(.+)/(converse|converse-stream|count-tokens)")  # an ARN has slashes


def _route(path: str) -> RouteKind | None:
    found = _PATH.fullmatch(path)
    return None if found is None else "count" if found[2] == "count-tokens" else "generate"


def _read(data: bytes, address: Address) -> Request:
    model, _, action = unquote(address.path).removeprefix("/model/").rpartition("/")
    if action == "count-tokens":
        return read_count(data, model)
    return ConverseRequest(data, model, stream=action == "converse-stream")


CONVERSE = Dialect(name="converse", provider="bedrock", route=_route, read=_read, error_body=error_body)
