"""The events and errors that we make ourselves."""

from collections.abc import Iterator

from toolrein.core import jsonio
from toolrein.core.errors import ProxyError
from toolrein.dialects.converse.blocks import REASONING, Json, text_in
from toolrein.dialects.eventstream import event_frame, exception_frame
from toolrein.dialects.fields import arguments_of, object_of

KEEP_ALIVE = event_frame("keepAlive", b"{}")  # the AWS SDKs skip an event that they do not know
_STREAM_ERROR_TYPES = {500: "internalServerException", 503: "serviceUnavailableException"}


def error_body(error: ProxyError) -> bytes:
    return jsonio.dumps({"message": error.message, "code": error.code})


def error_frame(error: ProxyError) -> bytes:
    usual = "modelStreamErrorException" if error.status >= 500 else "validationException"
    return exception_frame(_STREAM_ERROR_TYPES.get(error.status, usual), error_body(error))


def encode(kind: str, event: Json) -> bytes:
    return event_frame(kind, jsonio.dumps(event))


def block_events(block: Json) -> Iterator[tuple[str, Json]]:
    """The events of a complete block, without its index."""
    start: Json = {}
    deltas: list[Json]
    if "toolUse" in block:
        start = {"toolUse": dict(object_of(block["toolUse"]))}
        deltas = [{"toolUse": {"input": arguments_of(start["toolUse"].pop("input", None))}}]
    elif "toolResult" in block:
        start = {"toolResult": dict(object_of(block["toolResult"]))}
        deltas = [{"toolResult": start["toolResult"].pop("content", [])}]
    elif REASONING in block:
        reasoning = object_of(block[REASONING])
        members = object_of(reasoning.get("reasoningText")) or reasoning
        deltas = [{REASONING: {key: value}} for key, value in members.items()]
    else:
        deltas = [{"text": text_in(block)} if "citationsContent" in block else block]
    if start:
        yield "contentBlockStart", {"start": start}
    yield from (("contentBlockDelta", {"delta": delta}) for delta in deltas)
    yield "contentBlockStop", {}


def reply_frames(reply: Json, content: list[Json]) -> bytes:
    """A whole reply as a stream."""
    stop: Json = {key: reply[key] for key in ("stopReason", "additionalModelResponseFields") if key in reply}
    frames = [encode("messageStart", {"role": "assistant"})]
    for index, block in enumerate(content):
        frames += (encode(kind, event | {"contentBlockIndex": index}) for kind, event in block_events(block))
    metadata = {key: value for key, value in reply.items() if key not in stop and key != "output"}
    return b"".join([*frames, encode("messageStop", stop), encode("metadata", metadata)])
