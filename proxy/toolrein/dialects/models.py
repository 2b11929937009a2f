"""The models that a request's body names, and the lists of models that providers give."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from email.message import Message
from email.parser import BytesHeaderParser
from typing import Any

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.errors import UpstreamFailed
from toolrein.dialects.fields import object_of, text_of
from toolrein.dialects.sse import BOM

_MAX_PART_HEADER_BYTES = 8192
_LIST_KEYS = ("data", "models", "publisherModels")


def models_in_body(content_type: str, body: bytes) -> list[str]:
    """The `model` of a form or of JSON. Some servers read keys in any letter case."""
    header = Message()
    header["content-type"] = content_type
    if header.get_content_type() == "multipart/form-data":
        return list(_models_in_form(header.get_boundary(""), body))
    try:
        members = jsonio.members(body.removeprefix(BOM))
        return [text_of(jsonio.loads(raw)) for key, raw in members.items() if key.lower() == "model"]
    except jsonio.BadJson:
        return []


def models_in_batch(body: bytes) -> list[str]:
    """The models of Anthropic's batch of requests."""
    try:
        batch = jsonio.elements(jsonio.members(body).get("requests", b"[]"))
        requests = [bytes(jsonio.members(each).get("params", b"{}")) for each in batch]
    except jsonio.BadJson:
        return []
    return [name for each in requests for name in (models_in_body("", each) or [""]) + further_models(each)]


def _models_in_form(boundary: str, body: bytes) -> Iterator[str]:
    """Only the parts' headers are parsed, since the rest may be a large file."""
    for part in (b"\r\n" + body).split(b"\r\n--" + boundary.encode(errors="replace"))[1:]:
        end = part.find(b"\r\n\r\n", 0, _MAX_PART_HEADER_BYTES)
        if end > 0 and b"model" in part[:end]:
            headers = BytesHeaderParser().parsebytes(part[:end].lstrip())
            if headers.get_param("name", header="content-disposition") == "model":
                yield part[end:].strip().decode(errors="replace")


def further_models(body: bytes) -> list[str]:
    """The models that a JSON body lets run besides its own: fallbacks, and those of tools such as an advisor."""
    names: list[object] = []
    with suppress(jsonio.BadJson):
        for key, raw in jsonio.members(body.removeprefix(BOM)).items():
            if key.lower() in ("models", "fallbacks"):
                names += [object_of(each).get("model", each) for each in _items(jsonio.loads(raw))]
            elif key == "tools":
                for tool in map(object_of, _items(jsonio.loads(raw))):
                    if tool.get("type") not in (None, "function", "custom"):
                        names += [tool.get("model"), object_of(tool.get("parameters")).get("model")]
            elif key.lower() == "model":
                names += [jsonio.loads(raw)] if key != "model" else []
    return [name for name in names if isinstance(name, str) and name]


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


class ModelPage:
    """One page of a provider's list of models, less those that the caller may not use."""

    def __init__(self, data: bytes, may_use: Callable[[str], bool]) -> None:
        self._is_array = data.lstrip().startswith(b"[")  # as some compatible servers answer
        try:
            self._members = {"data": Raw(data)} if self._is_array else jsonio.members(data)
            self._lists = {
                key: [each for each in jsonio.elements(raw) if may_use(_name_of(each))]
                for key, raw in self._members.items()
                if key in _LIST_KEYS and bytes(raw) != b"null"
            }
        except jsonio.BadJson:
            raise UpstreamFailed("The upstream's list of models cannot be read.") from None

    @property
    def is_empty(self) -> bool:
        return not any(self._lists.values())

    @property
    def token(self) -> str:
        """Google's name for the next page."""
        return text_of(self._get("nextPageToken"))

    def next_query(self, is_backwards: bool) -> dict[str, str]:
        """The parameter that asks for the next page. Empty on the last."""
        if self.token:
            return {"pageToken": self.token}
        parameter, key = ("before_id", "first_id") if is_backwards else ("after_id", "last_id")
        cursor = text_of(self._get(key))
        return {parameter: cursor} if cursor and self._get("has_more") else {}

    def make_last(self) -> None:
        del self._members["nextPageToken"]

    def encode(self) -> bytes:
        return jsonio.dumps(self._lists["data"] if self._is_array else {**self._members, **self._lists})

    def _get(self, key: str) -> Any:
        return jsonio.loads(self._members.get(key, b"null"))


def _name_of(entry: Raw) -> str:
    model = object_of(jsonio.loads(entry))
    return text_of(model.get("id") or model.get("name"))
