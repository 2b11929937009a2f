"""Dialects that the clouds serve under paths and envelopes of their own."""

import base64
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast
from urllib.parse import unquote

import msgspec

from toolrein.core.conversation import Call
from toolrein.core.errors import BadRequest, ProxyError, UpstreamFailed
from toolrein.dialects import eventstream
from toolrein.dialects.anthropic import ANTHROPIC
from toolrein.dialects.anthropic.events import encode
from toolrein.dialects.anthropic.request import AnthropicRequest
from toolrein.dialects.base import Address, Dialect, Ending, Reply, ReplyOptions, Request, RouteKind
from toolrein.dialects.converse.events import error_body
from toolrein.dialects.sse import Event, Framer

_INVOKE = re.compile(r"/model/([^/]+)/invoke(-with-response-stream)?")
_VERTEX = re.compile(
    r"/v1(?:beta1)?/projects/[\w.:-]+/locations/[\w-]+/publishers/anthropic/models/([\w.@-]+):(?:raw|streamRaw)Predict",
    re.ASCII,
)
_COUNTING = "count-tokens"  # Vertex has it in the place of a model


@lru_cache(maxsize=256)
def served_by(dialect: Dialect, provider: str, deployment: str | None) -> Dialect:
    """The dialect as another provider serves it. A deployment is what runs, whatever the body's `model` says."""

    def read(data: bytes, address: Address) -> Request:
        request = dialect.read(data, address)
        if deployment:
            request.body_model, request.model = request.model, deployment
        return request

    return replace(dialect, provider=provider, read=read)


def _vertex_route(path: str) -> RouteKind | None:
    found = _VERTEX.fullmatch(path)
    return None if found is None else "count" if found[1] == _COUNTING else "generate"


def _read_vertex(data: bytes, address: Address) -> Request:
    request, found = AnthropicRequest(data), _VERTEX.fullmatch(address.path)
    if found and found[1] != _COUNTING:
        request.model = found[1]
    return request


def _invoke_route(path: str) -> RouteKind | None:
    """Each maker has a body of its own here. The id of a profile or a provisioned model names no maker."""
    found = _INVOKE.fullmatch(path)
    name = unquote(found[1]).rpartition("/")[2] if found else ""
    return "generate" if name and ("anthropic." in name or "." not in name) else None


class InvokeRequest(AnthropicRequest):
    """Claude by Bedrock's InvokeModel. The path names the model, and says whether to stream."""

    stream_type = eventstream.CONTENT_TYPE

    def __init__(self, data: bytes, address: Address) -> None:
        super().__init__(data)
        found = _INVOKE.fullmatch(address.path)
        if found is None or self._body.get("anthropic_version") is None:
            raise BadRequest(
                "toolrein governs InvokeModel only for Claude, whose body has `anthropic_version`. "
                "For other models, use Converse."
            )
        self.model, self.stream = unquote(found[1]), bool(found[2])

    def own_reply(self, calls: Sequence[Call]) -> bytes:
        reply = super().own_reply(calls)
        return _chunks(reply) if self.stream else reply

    def reply(self, streamed: bool, options: ReplyOptions) -> Reply:
        earlier: object = options.earlier
        if isinstance(earlier, InvokeStream):
            options = msgspec.structs.replace(options, earlier=earlier.events)
        reply = super().reply(streamed, options)
        return cast(Reply, InvokeStream(reply, framed=streamed)) if reply.streamed else reply


class _Chunk(msgspec.Struct):
    event: bytes = msgspec.field(name="bytes")  # base64 in JSON


def _chunk(event: Event) -> bytes:
    return eventstream.event_frame("chunk", b'{"bytes":"%b"}' % base64.b64encode(event.data))


def _chunks(events: bytes) -> bytes:
    return b"".join(map(_chunk, Framer().feed(events)))


class InvokeStream:
    """A `Reply` that wraps Anthropic's stream, and changes only its framing: each event is a binary chunk."""

    def __init__(self, events: Reply, framed: bool) -> None:
        """`framed` is False if the upstream answered with a whole body."""
        self.events = events
        self._frames = eventstream.FrameReader() if framed else None
        self._exception = b""  # the frame with which the upstream ended its stream
        self._failure: UpstreamFailed | None = None  # kept until `close`, so the text before it is not lost

    def __getattr__(self, name: str) -> Any:
        return getattr(self.events, name)

    @property
    def over(self) -> bool:
        return self._failure is not None or self.events.over

    def feed(self, data: bytes) -> bytes:
        if self._frames is None:
            return _chunks(self.events.feed(data))
        events = bytearray()
        try:
            for frame in () if self._failure else self._frames.feed(data):
                events += self._event(frame)
        except UpstreamFailed as failure:
            self._failure = failure
        return _chunks(self.events.feed(bytes(events)))

    def _event(self, frame: eventstream.Frame) -> bytes:
        if frame.headers.get(":message-type") != "event":
            self._exception = frame.raw
            kind = frame.headers.get(":exception-type", "")
            error = {
                "type": "rate_limit_error" if kind == "throttlingException" else "api_error",
                "message": kind,
            }
            if kind == "validationException":
                error["type"] = "invalid_request_error"
            return encode({"type": "error", "error": error})
        if frame.headers.get(":event-type") != "chunk":
            return b""
        try:
            data = msgspec.json.decode(frame.payload, type=_Chunk).event
        except msgspec.DecodeError:
            raise UpstreamFailed(
                "The upstream sent a broken frame: its chunk is not base64 in JSON."
            ) from None
        return Event(data.translate(None, b"\r\n")).encode()

    def close(self) -> bytes:
        if self._failure:
            raise self._failure
        if self._frames and not self.events.over:
            self._frames.close()
        return _chunks(self.events.close())

    def finish(self, endings: Sequence[Ending]) -> bytes:
        return _chunks(self.events.finish(endings))

    def keep_alive(self) -> bytes:
        return _chunks(self.events.keep_alive())

    def error(self, error: ProxyError) -> bytes:
        *before, last = Framer().feed(self.events.error(error))
        kind = "internalServerException" if error.status >= 500 else "validationException"
        ours = (
            _chunk(last) if self.events.error_event else eventstream.exception_frame(kind, error_body(error))
        )
        return b"".join(map(_chunk, before)) + (self._exception or ours)


CLOUD_DIALECTS = (
    replace(ANTHROPIC, provider="bedrock", route=_invoke_route, read=InvokeRequest, error_body=error_body),
    replace(ANTHROPIC, provider="vertex", route=_vertex_route, read=_read_vertex),
)
