"""One small application for each dialect, on its official SDK, behind one interface. Thinking is on."""

import json
import ssl
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from typing import NamedTuple

import anthropic
import boto3
import httpx2
import openai
import urllib3
from botocore import UNSIGNED
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.exceptions import ClientError
from google import genai
from google.genai import types

from support import responses
from support.script import Usage

MODEL = "test-model"
SYSTEM = "Be brief."
MAX_OUTPUT = 100
ANY_OBJECT = {"type": "object"}
_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Failed(Exception):
    """The SDK raised its API error, or its stream ended with a failure."""


class Received(NamedTuple):
    id: str | None
    name: str
    arguments: dict


@dataclass
class Turn:
    text: str
    calls: list[Received]
    ending: str  # "calls", "stop", or the dialect's own word for anything else
    usage: Usage
    completion: object  # as the SDK gave it
    response: httpx2.Response = None  # every byte and header that the client got

    @property
    def names(self):
        return [each.name for each in self.calls]

    @property
    def arguments(self):
        return [each.arguments for each in self.calls]

    @property
    def session(self):
        return self.response.headers["x-toolrein-session"]


class App:
    """Tools are names, or pairs of a name and a schema. Other keywords are x-toolrein headers."""

    def __init__(self, proxy, *tools, stream=False, key="client-key", headers=None, query=None, **ours):
        pairs = [(each, ANY_OBJECT) if isinstance(each, str) else each for each in tools]
        self.tools = [self._define(*pair) for pair in pairs]
        self.stream = stream
        self.extra = {}  # more fields for each request's body
        self.history = []
        self._open_calls = []
        self._query = query or {}
        headers = {f"x-toolrein-{name}": value for name, value in ours.items()} | (headers or {})
        http = proxy.connect(event_hooks={"request": [self._note], "response": [self._keep]})
        self._connect(proxy.root, key, headers, http)

    def say(self, text="Hello.", force=None):
        assert not self._open_calls, "give the results first"
        return self._turn(self._words(text), force)

    def give(self, *results):
        """The results of the last turn's calls. An exception is a failure, flagged where the dialect can."""
        return self._turn(self._results(list(zip(self._open_calls, results, strict=True))), None)

    def _turn(self, new, force):
        try:
            turn = self._send(new, force)
        except (openai.APIError, anthropic.APIError, genai.errors.APIError, ClientError) as error:
            raise Failed(str(error)) from error
        turn.response, self._open_calls = self.response, turn.calls
        return turn

    def _words(self, text):
        return [{"role": "user", "content": text}]

    def _note(self, request):
        request.url = request.url.copy_merge_params(self._query) if self._query else request.url
        self.sent = request

    def _keep(self, response):
        response.read()
        self.response = response

    def _offer(self):
        return {"tools": self.tools} if self.tools else {}


class OpenAIApp(App):
    key_header = "authorization"

    def _connect(self, root, key, headers, http):
        self.sdk = openai.OpenAI(
            base_url=f"{root}/v1", api_key=key, default_headers=headers, http_client=http, max_retries=0
        )


class ChatApp(OpenAIApp):
    def _define(self, name, schema):
        return {"type": "function", "function": {"name": name, "parameters": schema}}

    def _results(self, pairs):
        return [{"role": "tool", "tool_call_id": call.id, "content": str(result)} for call, result in pairs]

    def _send(self, new, force):
        messages = [{"role": "system", "content": SYSTEM}, *self.history, *new]
        request = {"model": MODEL, "messages": messages, "max_tokens": MAX_OUTPUT, **self._offer()}
        if force:
            request["tool_choice"] = {"type": "function", "function": {"name": force}}
        completions = self.sdk.chat.completions
        if self.stream:
            options = {"include_usage": True}
            with completions.stream(**request, stream_options=options, extra_body=self.extra) as events:
                completion = events.until_done().current_completion_snapshot
        else:
            completion = completions.create(**request, extra_body=self.extra)
        (choice,), usage = completion.choices, completion.usage
        made = choice.message.tool_calls or []
        fields = {"role": True, "content": True, "tool_calls": {"__all__": {"id", "type", "function"}}}
        self.history += [*new, choice.message.model_dump(include=fields, exclude_none=True, warnings=False)]
        cached = usage and usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens
        return Turn(
            choice.message.content or "",
            [Received(each.id, each.function.name, json.loads(each.function.arguments)) for each in made],
            {"tool_calls": "calls"}.get(choice.finish_reason, choice.finish_reason),
            usage and Usage(usage.prompt_tokens, usage.completion_tokens, cached or 0),
            completion,
        )


class ResponsesApp(OpenAIApp):
    """Keeps the history itself."""

    def count(self):
        return self.sdk.responses.input_tokens.count(
            model=MODEL, input="Hello.", tools=self.tools
        ).input_tokens

    def _define(self, name, schema):
        return {"type": "function", "name": name, "parameters": schema, "strict": False}

    def _results(self, pairs):
        return [
            {"type": "function_call_output", "call_id": call.id, "output": str(result)}
            for call, result in pairs
        ]

    def _state(self, new):
        return {"input": self.history + new, "store": False}

    def _send(self, new, force):
        request = {"model": MODEL, "instructions": SYSTEM, "max_output_tokens": MAX_OUTPUT, **self._offer()}
        request |= {
            "reasoning": {"effort": "low", "summary": "auto"},
            "extra_body": self.extra,
            **self._state(new),
        }
        if force:
            request["tool_choice"] = {"type": "function", "name": force}
        response = self._streamed(request) if self.stream else self.sdk.responses.create(**request)
        self._last_id = response.id
        self.history += new + [each.model_dump(exclude_none=True, warnings=False) for each in response.output]
        made = [each for each in response.output if each.type == "function_call"]
        usage = response.usage
        return Turn(
            response.output_text,
            [Received(each.call_id, each.name, json.loads(each.arguments)) for each in made],
            {"completed": "calls" if made else "stop"}.get(response.status, response.status),
            Usage(usage.input_tokens, usage.output_tokens, usage.input_tokens_details.cached_tokens),
            response,
        )

    def _streamed(self, request):
        with self.sdk.responses.stream(**request) as stream:
            events = list(stream)
        if events[-1].type in ("error", "response.failed"):
            raise Failed(events[-1].model_dump_json(warnings=False))
        response = events[-1].response
        # Some clients read the deltas, some the finished items, and some the last event.
        done = [each for each in events if each.type == "response.output_item.done"]
        assert [(each.output_index, each.item.id) for each in done] == list(
            enumerate(each.id for each in response.output)
        )
        assert (
            "".join(each.delta for each in events if each.type == "response.output_text.delta")
            == response.output_text
        )
        return response


class ChainedApp(ResponsesApp):
    _last_id = None

    def _state(self, new):
        return {"input": new, **({"previous_response_id": self._last_id} if self._last_id else {})}


class ConversationApp(ResponsesApp):
    conversation = None

    def _state(self, new):
        self.conversation = self.conversation or responses.new_conversation()
        return {"input": new, "conversation": self.conversation}


class AnthropicApp(App):
    key_header = "x-api-key"

    def count(self):
        request = {"model": MODEL, "messages": self._words("Hello."), "tools": self.tools}
        return self.sdk.messages.count_tokens(**request).input_tokens

    def _connect(self, root, key, headers, http):
        self.sdk = anthropic.Anthropic(
            base_url=root, api_key=key, default_headers=headers, http_client=http, max_retries=0
        )

    def _define(self, name, schema):
        return {"name": name, "input_schema": schema}

    def _results(self, pairs):
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": str(result)}
            | ({"is_error": True} if isinstance(result, Exception) else {})
            for call, result in pairs
        ]
        return [{"role": "user", "content": blocks}]

    def _send(self, new, force):
        request = {"model": MODEL, "system": SYSTEM, "max_tokens": MAX_OUTPUT, "messages": self.history + new}
        request |= {"thinking": {"type": "adaptive"}, "extra_body": self.extra, **self._offer()}
        if force:
            request["tool_choice"] = {"type": "tool", "name": force}
        if self.stream:
            with self.sdk.messages.stream(**request) as events:
                message = events.get_final_message()
        else:
            message = self.sdk.messages.create(**request)
        self.history += [*new, {"role": "assistant", "content": message.content}]
        usage, cached = message.usage, message.usage.cache_read_input_tokens or 0
        return Turn(
            "".join(each.text for each in message.content if each.type == "text"),
            [Received(each.id, each.name, each.input) for each in message.content if each.type == "tool_use"],
            {"tool_use": "calls", "end_turn": "stop"}.get(message.stop_reason, message.stop_reason),
            Usage(usage.input_tokens + cached, usage.output_tokens, cached),
            message,
        )


class GeminiApp(App):
    """The SDK's chat keeps the history."""

    key_header = "x-goog-api-key"

    def count(self):
        # The SDK has no option for tools in this API, though the route takes a whole request.
        request = {
            "model": f"models/{MODEL}",
            "contents": [{"parts": [{"text": "Hello."}]}],
            "tools": self.tools,
        }
        config = {"http_options": {"extra_body": {"generateContentRequest": request}}}
        return self.sdk.models.count_tokens(model=MODEL, contents="Hello.", config=config).total_tokens

    def _connect(self, root, key, headers, http):
        # With no TLS to speak, the SDK's spare asynchronous client need not load certificates.
        unverified = {"verify": _NO_CERTIFICATES, "ssl": _NO_CERTIFICATES}
        options = types.HttpOptions(
            base_url=root,
            headers=headers,
            httpx_client=http,
            client_args={"verify": _NO_CERTIFICATES},
            async_client_args=unverified,
        )
        self.sdk = genai.Client(api_key=key, vertexai=False, http_options=options)
        self._chat = self.sdk.chats.create(model=MODEL)

    def _define(self, name, schema):
        return {"functionDeclarations": [{"name": name, "parametersJsonSchema": schema}]}

    def _words(self, text):
        return text

    def _results(self, pairs):
        return [
            types.Part(
                function_response=types.FunctionResponse(
                    id=call.id,
                    name=call.name,
                    response={"error" if isinstance(result, Exception) else "output": str(result)},
                )
            )
            for call, result in pairs
        ]

    def _send(self, new, force):
        config = types.GenerateContentConfig(
            system_instruction=SYSTEM,
            max_output_tokens=MAX_OUTPUT,
            thinking_config={"include_thoughts": True},
            automatic_function_calling={"disable": True},
            tool_config=force
            and {"function_calling_config": {"mode": "ANY", "allowed_function_names": [force]}},
            http_options={"extra_body": self.extra} if self.extra else None,
            **self._offer(),
        )
        kept = len(self._chat.get_history(curated=True))
        if self.stream:
            chunks = list(self._chat.send_message_stream(new, config))
        else:
            chunks = [self._chat.send_message(new, config)]
        assert len(self._chat.get_history(curated=True)) > kept, "the chat left this turn out of its history"
        parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
        made = [each.function_call for each in parts if each.function_call]
        finish, usage = chunks[-1].candidates[0].finish_reason, chunks[-1].usage_metadata
        output = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
        return Turn(
            "".join(each.text or "" for each in parts if not each.thought),
            [Received(each.id, each.name, each.args or {}) for each in made],
            {"STOP": "calls" if made else "stop"}.get(finish, finish),
            Usage(usage.prompt_token_count, output, usage.cached_content_token_count or 0),
            chunks,
        )


_SENDER = ContextVar("sender")


@cache
def _bedrock_client():
    """One for all tests, as each is slow to make. It hands its requests to the application that is calling."""
    config = Config(signature_version=UNSIGNED, retries={"total_max_attempts": 1})
    client = boto3.Session().client(
        "bedrock-runtime", "us-east-1", endpoint_url="http://127.0.0.1", config=config
    )
    client.meta.events.register("before-send", lambda request, **_: _SENDER.get()(request))
    return client


class ConverseApp(App):
    """boto3 writes and reads every byte. They travel by our HTTP client, as boto3 sends no API key without TLS."""

    key_header = "authorization"

    def count(self):
        _SENDER.set(self._post)
        request = {"messages": self._words("Hello."), "toolConfig": {"tools": self.tools}}
        return self.sdk.count_tokens(modelId=MODEL, input={"converse": request})["inputTokens"]

    def _connect(self, root, key, headers, http):
        self.sdk, self._root, self._http = _bedrock_client(), root, http
        self._headers = {"authorization": f"Bearer {key}", "content-type": "application/json"} | headers

    def _post(self, request):
        body = json.dumps(json.loads(request.body) | self.extra)
        url = self._root + request.url.removeprefix(self.sdk.meta.endpoint_url)
        got = self._http.post(url, content=body, headers=self._headers)
        data = urllib3.HTTPResponse(BytesIO(got.content), preload_content=False)
        return AWSResponse(url, got.status_code, dict(got.headers), data)

    def _define(self, name, schema):
        return {"toolSpec": {"name": name, "inputSchema": {"json": schema}}}

    def _words(self, text):
        return [{"role": "user", "content": [{"text": text}]}]

    def _results(self, pairs):
        results = [
            {"toolUseId": call.id, "content": [{"text": str(result)}]}
            | ({"status": "error"} if isinstance(result, Exception) else {})
            for call, result in pairs
        ]
        return [{"role": "user", "content": [{"toolResult": each} for each in results]}]

    def _send(self, new, force):
        _SENDER.set(self._post)
        request = {
            "modelId": MODEL,
            "system": [{"text": SYSTEM}],
            "messages": self.history + new,
            "inferenceConfig": {"maxTokens": MAX_OUTPUT},
            "additionalModelRequestFields": {"thinking": {"type": "adaptive"}},
        }
        if self.tools:
            request["toolConfig"] = self._offer() | (
                {"toolChoice": {"tool": {"name": force}}} if force else {}
            )
        reply = joined(self.sdk.converse_stream(**request)) if self.stream else self.sdk.converse(**request)
        message, usage = reply["output"]["message"], reply["usage"]
        self.history += [*new, message]
        uses = [each["toolUse"] for each in message["content"] if "toolUse" in each]
        made = [each for each in uses if each.get("type") != "server_tool_use"]
        cached = usage.get("cacheReadInputTokens", 0)
        return Turn(
            "".join(each.get("text", "") for each in message["content"]),
            [Received(each["toolUseId"], each["name"], each["input"]) for each in made],
            {"tool_use": "calls", "end_turn": "stop"}.get(reply["stopReason"], reply["stopReason"]),
            Usage(usage["inputTokens"] + cached, usage["outputTokens"], cached),
            reply,
        )


def joined(response):
    """A Converse stream as a whole reply. boto3 leaves this to the application."""
    reply, content, block = {}, [], {}
    for event in response["stream"]:
        ((kind, value),) = event.items()
        assert value.get("contentBlockIndex", len(content)) == len(content)
        assert kind not in reply, "an event came twice"
        match value.get("delta") or kind:
            case "contentBlockStart":
                block = value["start"]
            case {"text": text}:
                block["text"] = block.get("text", "") + text
            case {"toolUse": {"input": text}}:
                block["toolUse"]["input"] = block["toolUse"].get("input", "") + text
            case {"toolResult": parts}:
                block["toolResult"]["content"] = parts
            case {"reasoningContent": delta}:
                reasoning = block.setdefault("reasoningContent", {"reasoningText": {}})["reasoningText"]
                reasoning.update({key: reasoning.get(key, "") + text for key, text in delta.items()})
            case "contentBlockStop":
                if "toolUse" in block:
                    block["toolUse"]["input"] = json.loads(block["toolUse"]["input"])
                content, block = [*content, block], {}
            case _:
                reply[kind] = value
    output = {"message": reply["messageStart"] | {"content": content}}
    return {"output": output, **reply["messageStop"], **reply["metadata"]}


APPS = {
    "chat": ChatApp,
    "responses": ResponsesApp,
    "responses_chained": ChainedApp,
    "responses_conversation": ConversationApp,
    "anthropic": AnthropicApp,
    "gemini": GeminiApp,
    "converse": ConverseApp,
}
