"""Bedrock's Converse in front of Claude: its own checks of a request, then those of the model behind it."""

import json
import re
import struct
from base64 import b64decode
from functools import cache
from itertools import pairwise
from zlib import crc32

import botocore.session
from botocore.eventstream import EventStreamBuffer
from botocore.validate import ParamValidator

from support import anthropic_messages as claude
from support.script import pieces, raw, raw_json

STREAM = {"content-type": "application/vnd.amazon.eventstream"}


def frame(kind, payload, message_type="event"):
    headers = {
        f":{message_type}-type": kind,
        ":content-type": "application/json",
        ":message-type": message_type,
    }
    head = b"".join(
        struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), 7, len(value), value.encode())
        for name, value in headers.items()
    )
    payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    data = struct.pack(">II", 16 + len(head) + len(payload), len(head))
    data += crc32(data).to_bytes(4) + head + payload
    return data + crc32(data).to_bytes(4)


def events(data):
    """The kind and payload of each frame, as botocore reads them."""
    frames = EventStreamBuffer()
    frames.add_data(data)
    return [
        (each.headers.get(":event-type") or each.headers[":exception-type"], json.loads(each.payload))
        for each in frames
    ]


def error(status, message, headers=None):
    headers = {"x-amzn-errortype": "ValidationException", **(headers or {})}
    return raw_json({"message": message}, status=status, headers=headers)


def offered(body):
    return claude.offered(_for_claude(body))


def seen(body):
    return claude.seen(_for_claude(body))


@cache
def _shape(operation):
    return (
        botocore.session.Session().get_service_model("bedrock-runtime").operation_model(operation).input_shape
    )


def problem(body):
    """Why Bedrock would reject this request, if it would. Like Bedrock, it ignores unknown top-level fields."""
    shape = _shape("CountTokens" if "input" in body else "Converse")
    known = {key: value for key, value in body.items() if key in shape.members}
    if report := ParamValidator().validate(known | {"modelId": "m"}, shape).generate_report():
        return report
    inner = body["input"].get("converse") if "input" in body else body
    return (inner and _converse_problem(inner)) or claude.problem({"model": "m"} | _for_claude(body))


def _converse_problem(body):
    roles = [each["role"] for each in body["messages"]]
    if roles[0] != "user" or any(one == other for one, other in pairwise(roles)):
        return "A conversation must start with a user message and alternate between roles."
    blocks = [block for each in body["messages"] for block in each["content"]]
    if "toolConfig" not in body and any("toolUse" in each or "toolResult" in each for each in blocks):
        return "The toolConfig field must be defined when using toolUse and toolResult content blocks."
    for use in (each["toolUse"] for each in blocks if "toolUse" in each):
        if not re.fullmatch(r"[\w.:-]{1,64} [\w-]{1,64}", f"{use['toolUseId']} {use['name']}", re.ASCII):
            return "A toolUse's id or name fails its pattern."
    marks = ["cachePoint" in each for each in body.get("toolConfig", {}).get("tools", [])]
    if any(one and other for one, other in pairwise([True, *marks])):
        return "There is nothing available to cache."
    return None


def _for_claude(body):
    if "invokeModel" in body.get("input", {}):
        return json.loads(b64decode(body["input"]["invokeModel"]["body"]))
    body = body["input"]["converse"] if "input" in body else body
    config, fields = body.get("toolConfig", {}), body.get("additionalModelRequestFields", {})
    tools = [each.get("toolSpec") or each.get("systemTool") for each in config.get("tools", [])]
    choices = [{"type": kind, **choice} for kind, choice in config.get("toolChoice", {}).items()]
    return fields | {
        "system": _blocks(body.get("system", [])),
        "messages": [each | {"content": _blocks(each["content"])} for each in body["messages"]],
        "tools": [*filter(None, tools), *fields.get("tools", [])],
        "tool_choice": choices[0] if choices else None,
    }


def _blocks(blocks):
    return [_block(each) for each in blocks if "cachePoint" not in each]


def _block(block):
    match block:
        case {"text": text}:
            return {"type": "text", "text": text}
        case {"json": value}:
            return {"type": "text", "text": json.dumps(value)}
        case {"reasoningContent": {"reasoningText": reasoning}}:
            return {"type": "thinking", "thinking": reasoning["text"], "signature": reasoning["signature"]}
        case {"toolUse": use}:
            kind = use.get("type", "tool_use")
            return {"type": kind, "id": use["toolUseId"], "name": use["name"], "input": use["input"]}
        case {"toolResult": result}:
            kind = result.get("type", "tool_result")
            return {"type": kind, "tool_use_id": result["toolUseId"], "content": _blocks(result["content"])}
    return {"type": "other", **block}


def _from_claude(block):
    match block["type"]:
        case "text":
            return {"text": block["text"]}
        case "thinking":
            reasoning = {"text": block["thinking"], "signature": block["signature"]}
            return {"reasoningContent": {"reasoningText": reasoning}}
        case "tool_use" | "server_tool_use":
            return {
                "toolUse": {"toolUseId": block["id"]} | {key: block[key] for key in ("name", "input", "type")}
            }
    content = [{"json": block["content"]}]
    return {"toolResult": {"toolUseId": block["tool_use_id"], "type": block["type"], "content": content}}


def render(reply, body, streamed):
    content = list(map(_from_claude, claude._content(reply, _for_claude(body))))
    usual = "tool_use" if reply.calls else "end_turn"
    stop = {"stopReason": "max_tokens" if reply.finish == "length" else reply.finish or usual}
    usage = {
        "inputTokens": reply.usage.input - reply.usage.cached,
        "cacheReadInputTokens": reply.usage.cached,
        "outputTokens": reply.usage.output,
        "totalTokens": reply.usage.input + reply.usage.output,
    }
    metadata = {"usage": usage, "metrics": {"latencyMs": 1}, **reply.extra}
    gate = [reply.gate] if reply.gate else []
    if not streamed:
        output = {"output": {"message": {"role": "assistant", "content": content}}}
        return raw(*gate, json.dumps(output | stop | metadata).encode())
    frames, written = (
        [frame("messageStart", {"role": "assistant"})],
        iter(each.arguments for each in reply.calls),
    )
    for index, block in enumerate(content):
        (start, deltas), at = _growth(block, written), {"contentBlockIndex": index, "p": "abc"}
        frames += [frame("contentBlockStart", at | {"start": start})] if start else []
        frames += [frame("contentBlockDelta", at | {"delta": delta}) for delta in deltas]
        frames.append(frame("contentBlockStop", at))
    return raw(*frames, *gate, frame("messageStop", stop), frame("metadata", metadata), headers=STREAM)


def _growth(block, written):
    """A block's start, if its kind has one, and its deltas."""
    match block:
        case {"text": text}:
            return None, [{"text": each} for each in pieces(text)]
        case {"reasoningContent": {"reasoningText": reasoning}}:
            deltas = [
                *({"text": each} for each in pieces(reasoning["text"])),
                {"signature": reasoning["signature"]},
            ]
            return None, [{"reasoningContent": each} for each in deltas]
        case {"toolUse": {"input": given, **start}}:
            text = next(written) if start["type"] == "tool_use" else json.dumps(given)
            return {"toolUse": start}, [{"toolUse": {"input": each}} for each in ["", *pieces(text)]]
        case {"toolResult": {"content": content, **start}}:
            return {"toolResult": start}, [{"toolResult": content}]
