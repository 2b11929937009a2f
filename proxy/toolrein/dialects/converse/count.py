"""CountTokens, whose body wraps either a Converse input or, in base64, the body of a call to Claude."""

from base64 import b64decode, b64encode

from msgspec import Raw

from toolrein.core.errors import BadRequest
from toolrein.dialects.anthropic.request import AnthropicRequest
from toolrein.dialects.base import Request
from toolrein.dialects.body import Body, expect
from toolrein.dialects.converse.request import ConverseRequest


class ConverseCount(ConverseRequest):
    def __init__(self, outer: Body, data: bytes, model: str) -> None:
        super().__init__(data, model, stream=False)
        self._outer = outer

    def encode(self) -> bytes:
        self._outer.set("input", {"converse": Raw(super().encode())})
        return self._outer.encode()


class InvokeCount(AnthropicRequest):
    def __init__(self, outer: Body, data: bytes, model: str) -> None:
        super().__init__(data)
        self.model, self._outer = model, outer

    def encode(self) -> bytes:
        self._outer.set("input", {"invokeModel": {"body": b64encode(super().encode()).decode()}})
        return self._outer.encode()


def read_count(data: bytes, model: str) -> Request:
    outer = Body(data, unparsed=("input",))
    given = outer.raw("input")
    inner = Body(given if given.startswith(b"{") else b"{}", unparsed=("converse",))
    converse, invoke = inner.raw("converse"), inner.optional("invokeModel", dict)
    if (converse == b"null") == (invoke is None):
        raise BadRequest("`input` must be an object with either `converse` or `invokeModel`.")
    if invoke is None:
        return ConverseCount(outer, converse, model)
    try:
        body = b64decode(expect(invoke.get("body"), str, "input.invokeModel.body"), validate=True)
    except ValueError:
        raise BadRequest("`input.invokeModel.body` must be base64.") from None
    return InvokeCount(outer, body, model)
