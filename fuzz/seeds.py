"""Sound inputs to start from: a conversation with a call in each dialect, and the mock provider's replies."""

import json
import re
from pathlib import Path

from fuzz.inputs import Mode, joined
from support import anthropic_messages, chat, converse, gemini, responses
from support.script import call, reply

SCHEMA = {"type": "object", "properties": {"at": {"type": "string"}}, "required": ["at"]}
FUNCTIONS = [{"name": name, "description": "Acts.", "parameters": SCHEMA} for name in ("look", "wipe")]
LOOK = {"name": "look", "arguments": '{"at": "door"}'}
TEXT = {"type": "text", "text": "Hi."}
REQUESTS = {
    "chat": {
        "model": "m",
        "max_tokens": 9,
        "n": 1,
        "tools": [*({"type": "function", "function": each} for each in FUNCTIONS), chat.custom_tool("write")],
        "tool_choice": {"type": "function", "function": {"name": "look"}},
        "messages": [
            {"role": "user", "content": [TEXT, {"type": "image_url", "image_url": {"url": "data:,a"}}]},
            {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": LOOK}]},
            {"role": "tool", "tool_call_id": "c", "content": "Shut."},
        ],
    },
    "responses": {
        "model": "m",
        "instructions": "Help.",
        "tools": [
            *({"type": "function", **each} for each in FUNCTIONS),
            {"type": "custom", "name": "write"},
            {"type": "namespace", "name": "n", "tools": [{"type": "function", **FUNCTIONS[0]}]},
            {"type": "mcp", "server_label": "s", "allowed_tools": ["t"]},
            {"type": "web_search"},
        ],
        "tool_choice": {"type": "allowed_tools", "tools": [{"type": "function", "name": "look"}]},
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Hi."}]},
            {"type": "reasoning", "id": "rs", "summary": []},
            {"type": "function_call", "call_id": "c", **LOOK},
            {"type": "function_call_output", "call_id": "c", "output": "Shut."},
        ],
    },
    "anthropic": {
        "model": "m",
        "max_tokens": 9,
        "system": [TEXT],
        "tools": [
            {"name": "look", "input_schema": SCHEMA},
            {"name": "wipe", "input_schema": SCHEMA, "cache_control": {"type": "ephemeral"}},
            {"type": "web_search_20250305", "name": "web_search"},
        ],
        "tool_choice": {"type": "tool", "name": "look"},
        "messages": [
            {"role": "user", "content": "Hi."},
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hm.", "signature": "s"},
                    {"type": "tool_use", "id": "c", "name": "look", "input": {"at": "door"}},
                ],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [TEXT]}]},
        ],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Help."}]},
        "generationConfig": {"maxOutputTokens": 9, "candidateCount": 1},
        "tools": [{"functionDeclarations": FUNCTIONS}, {"googleSearch": {}}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["look"]}},
        "contents": [
            {"role": "user", "parts": [{"text": "Hi."}, {"inlineData": {"mimeType": "a/b", "data": "AA"}}]},
            {"role": "model", "parts": [{"functionCall": {"name": "look", "args": {"at": "door"}}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "look", "response": {"is": "shut"}}}]},
        ],
    },
    "converse": {
        "system": [{"text": "Help."}],
        "inferenceConfig": {"maxTokens": 9},
        "toolConfig": {
            "tools": [
                *({"toolSpec": {"name": name, "inputSchema": {"json": SCHEMA}}} for name in ("look", "wipe")),
                {"cachePoint": {"type": "default"}},
                {"systemTool": {"name": "code_execution"}},
            ],
            "toolChoice": {"tool": {"name": "look"}},
        },
        "messages": [
            {"role": "user", "content": [{"text": "Hi."}, {"toolAddition": {"tool": {"name": "wipe"}}}]},
            {
                "role": "assistant",
                "content": [
                    {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "s"}}},
                    {"toolUse": {"toolUseId": "c", "name": "look", "input": {"at": "door"}}},
                ],
            },
            {
                "role": "user",
                "content": [{"toolResult": {"toolUseId": "c", "content": [{"json": {"n": 1}}]}}],
            },
        ],
    },
}
MOCKS = {"chat": chat, "responses": responses, "anthropic": anthropic_messages}
TURNS = [
    reply(call("look", at="门"), text="Hi."),
    reply(call("look", at="a"), call("write"), reasoning="Hm.", ran_code=True),
    reply(call("wipe"), finish="length"),
    reply(text='<tool_call>{"name": "look", "arguments": {}}</tool_call>'),
]


def requests(dialect):
    return [json.dumps(REQUESTS[dialect] | extra).encode() for extra in ({}, {"stream": True})]


def replies(dialect):
    if dialect == "gemini":
        methods = "generateContent", "streamGenerateContent", "streamGenerateContent?alt=sse"
        rendered = [gemini.render(turn, f"models/m:{method}") for turn in TURNS for method in methods]
    elif dialect == "converse":
        rendered = [
            converse.render(turn, REQUESTS[dialect], streamed) for turn in TURNS for streamed in (0, 1)
        ]
    else:
        bodies = [json.loads(body) for body in requests(dialect)]
        rendered = [MOCKS[dialect].render(turn, body) for turn in TURNS for body in bodies]
    return [b"".join(each.parts) for each in rendered]


def request_inputs(dialect):
    return [joined(Mode(mode), body) for body in requests(dialect) for mode in (0, 63)]


def reply_inputs(dialect):
    whole, streamed = requests(dialect)
    return [
        joined(Mode(mode), body, each)
        for each in replies(dialect)
        for body in ((whole, streamed) if each.startswith(b"{") else (streamed,))
        for mode in (Mode.RECOVERS_TEXT_CALLS, Mode.RELEASES, Mode.REFUSES | Mode.FILTERS_TEXT)
    ]


def events():
    return [b"\xef\xbb\xbfevent: a\r\ndata: b\r\ndata\r\n\r\n: c\r\rdata: {}\n\ndata: d"]


def rules():
    """Each entry of our own rule files and of the manual's examples, alone under its section."""
    root = Path(__file__).parents[1]
    texts = [path.read_bytes() for path in (root / "fuzz/rules.yaml", *sorted(root.glob("rules/**/*.yaml")))]
    for page in sorted(root.glob("docs/**/*.md")):
        texts += re.findall(rb"```yaml\n(.*?)```", page.read_bytes(), re.DOTALL)
    found = [b"tools:\n  a: &a {risk: low}\n  b: {<<: *a}\n"]
    for text in texts:
        for section in re.split(rb"\n(?=\w)", re.sub(rb"(?m)(^| +)#.*", b"", text)):
            heading, *entries = re.split(rb"\n(?=  \S)", section.strip())
            found += [heading + b"\n" + entry for entry in entries[:8]] or [heading]
    return list(dict.fromkeys(found))
