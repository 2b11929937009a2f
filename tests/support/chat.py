"""Chat Completions as a provider speaks it: how replies are written, and which requests get a 400."""

import json
from uuid import uuid4

from support.script import raw, raw_json, sse

PATH = "/chat/completions"
DONE = "[DONE]"
FRAGMENT_CHARACTERS = 7


def tool(name, **extra):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object"}, **extra}}


def custom_tool(name):
    return {"type": "custom", "custom": {"name": name}}


def offered(body):
    return [_name(each) for each in body.get("tools") or []] + [
        f["name"] for f in body.get("functions") or []
    ]


def error(status, message, headers=None):
    body = {"error": {"message": message, "type": "provider_error", "param": None, "code": None}}
    return raw_json(body, status=status, headers=headers)


def completion(*messages, finish="stop", **extra):
    choices = [
        {
            "index": index,
            "message": {"role": "assistant", "content": None, **message},
            "finish_reason": finish,
        }
        for index, message in enumerate(messages)
    ]
    return {**_envelope("chat.completion"), "choices": choices, **extra}


def chunk(finish=None, choice=0, **delta):
    choices = [{"index": choice, "delta": delta, "finish_reason": finish}]
    return {**_envelope("chat.completion.chunk"), "choices": choices}


def frames(text):
    """The JSON frames of a stream."""
    data = (line.removeprefix("data:").strip() for line in text.splitlines() if line.startswith("data:"))
    return [json.loads(each) for each in data if each != DONE]


def problem(body):
    """Why a strict provider would reject this request, if it would."""
    if not isinstance(body, dict) or not body.get("model") or not body.get("messages"):
        return "model and messages are required"
    for tools, dependants in (
        ("tools", ["tool_choice", "parallel_tool_calls"]),
        ("functions", ["function_call"]),
    ):
        if body.get(tools) == []:
            return f"{tools} may not be empty"
        if not body.get(tools) and (stray := [key for key in dependants if body.get(key) is not None]):
            return f"{stray[0]} needs {tools}"
    if "stream_options" in body and not body.get("stream"):
        return "stream_options needs stream"
    return _choice_problem(body) or _history_problem(body["messages"])


def render(reply, body):
    choices = [reply, *reply.others]
    messages = [_message(each, body) for each in choices]
    finishes = [each.finish or _finish(message) for each, message in zip(choices, messages, strict=True)]
    usage = {"usage": _usage(reply.usage)} if reply.usage else {}
    gate = [reply.gate] if reply.gate else []
    if not body.get("stream"):
        whole = completion(*messages, **usage, model=body["model"])
        for choice, finish in zip(whole["choices"], finishes, strict=True):
            choice["finish_reason"] = finish
        return raw(*gate, json.dumps(whole).encode())
    parts = [chunk(choice=index, role="assistant") for index in range(len(choices))]
    parts += [chunk(choice=i, **delta) for i, message in enumerate(messages) for delta in _deltas(message)]
    parts += gate + [chunk(finish, index) for index, finish in enumerate(finishes)]
    if usage and (body.get("stream_options") or {}).get("include_usage"):
        parts.append({**chunk(), "choices": [], **usage})
    named = (each if each is reply.gate else each | {"model": body["model"]} for each in parts)
    return sse(*named, DONE)


def _envelope(kind):
    return {"id": "chatcmpl-1", "object": kind, "created": 1, "model": "test-model"}


def _name(entry):
    return entry[entry["type"]]["name"]


def _choice_problem(body):
    choice, named = body.get("tool_choice"), []
    if isinstance(choice, dict):
        entries = choice["allowed_tools"]["tools"] if choice["type"] == "allowed_tools" else [choice]
        if not entries:
            return "allowed_tools may not be empty"
        named = [_name(entry) for entry in entries]
    if isinstance(body.get("function_call"), dict):
        named.append(body["function_call"]["name"])
    return next((f"{name} is chosen but not offered" for name in named if name not in offered(body)), None)


def _history_problem(messages):
    unanswered = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in unanswered:
                return "a tool message answers no call"
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            break
        elif message.get("tool_calls") == []:
            return "tool_calls may not be empty"
        else:
            unanswered = {each["id"] for each in message.get("tool_calls") or []}
    return "a call has no tool message" if unanswered else None


def _message(reply, body):
    message = {"content": reply.text}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls and body.get("functions"):
        (only,) = reply.calls
        message["function_call"] = {"name": only.name, "arguments": only.arguments}
    elif reply.calls:
        message["tool_calls"] = [_call(each, body) for each in reply.calls]
    return message


def _call(call, body):
    free_text = any(each["type"] == "custom" and _name(each) == call.name for each in body.get("tools") or [])
    kind, payload = ("custom", "input") if free_text else ("function", "arguments")
    call_id = call.id or f"call_{uuid4().hex[:20]}"
    return {"id": call_id, "type": kind, kind: {"name": call.name, payload: call.arguments}}


def _finish(message):
    return next((key for key in ("tool_calls", "function_call") if key in message), "stop")


def _usage(usage):
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
    }


def _deltas(message):
    yield from ({"reasoning_content": piece} for piece in _pieces(message.get("reasoning_content", "")))
    yield from ({"content": piece} for piece in _pieces(message["content"] or ""))
    if legacy := message.get("function_call"):
        yield {"function_call": {**legacy, "arguments": ""}}
        yield from ({"function_call": {"arguments": piece}} for piece in _pieces(legacy["arguments"]))
    for index, each in enumerate(message.get("tool_calls", [])):
        kind = each["type"]
        payload = "input" if kind == "custom" else "arguments"
        yield {"tool_calls": [{"index": index, **each, kind: {**each[kind], payload: ""}}]}
        for piece in _pieces(each[kind][payload]):
            yield {"tool_calls": [{"index": index, kind: {payload: piece}}]}


def _pieces(text):
    return [text[at : at + FRAGMENT_CHARACTERS] for at in range(0, len(text), FRAGMENT_CHARACTERS)]
