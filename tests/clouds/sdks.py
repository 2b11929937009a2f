"""Each cloud's official client. `ask` takes a turn, answers its calls in the history, and returns their names."""

import json
from contextlib import closing

import anthropic
import boto3
import openai
from botocore.config import Config
from google import genai
from google.genai import types
from google.oauth2.credentials import Credentials

from clouds.mocks import CLIENT_TOKEN

TOOLS = ["search", "send_email", "drop_database"]
SCHEMA = {"type": "object"}
CLAUDE_TOOLS = [{"name": name, "input_schema": SCHEMA} for name in TOOLS]
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
ARN = f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/{CLAUDE}"


def bedrock_runtime(url, key="AKIDCLIENT", **options):
    keys = {"aws_access_key_id": key, "aws_secret_access_key": "dummy", "aws_session_token": "the-client's"}
    config = Config(retries={"total_max_attempts": 1}, proxies={})
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, config=config, **keys, **options)


class Sdk:
    def __init__(self, proxy, stream):
        self.proxy, self.stream = proxy, stream
        self.options = {"http_client": proxy.http, "max_retries": 0}
        self.history = [{"role": "user", "content": "Go."}]


class Azure(Sdk):
    model = "gpt-4o"

    def ask(self):
        client = openai.AzureOpenAI(
            azure_endpoint=self.proxy.root,
            azure_deployment=self.model,
            api_key="k",
            api_version="2024-10-21",
            **self.options,
        )
        tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in TOOLS]
        request = {"model": "ignored", "messages": self.history, "tools": tools}
        if self.stream:
            with client.chat.completions.stream(**request) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(**request).choices[0].message
        calls = message.tool_calls or []
        self.history += [message.to_dict(exclude_none=True)]
        self.history += [{"role": "tool", "tool_call_id": each.id, "content": "ok"} for each in calls]
        return [each.function.name for each in calls]


class Claude(Sdk):
    def content(self):
        messages = self.client().messages
        request = {"model": self.model, "max_tokens": 99, "messages": self.history, "tools": CLAUDE_TOOLS}
        if not self.stream:
            return messages.create(**request).to_dict()["content"]
        with messages.stream(**request) as events:
            return events.get_final_message().to_dict()["content"]

    def ask(self):
        content = self.content()
        calls = [each for each in content if each["type"] == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": each["id"], "content": "ok"} for each in calls]
        self.history += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
        return [each["name"] for each in calls]


class ClaudeOnBedrock(Claude):
    model = CLAUDE

    def client(self):
        keys = {"aws_access_key": "AKIDCLIENT", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
        return anthropic.AnthropicBedrock(base_url=self.proxy.root, **keys, **self.options)


class ClaudeOnVertex(Claude):
    model = "claude-sonnet-4-5@20250929"

    def client(self):
        where = {"base_url": f"{self.proxy.root}/v1", "region": "global", "project_id": "p"}
        return anthropic.AnthropicVertex(access_token=CLIENT_TOKEN, **where, **self.options)


class ClaudeOnFoundry(Claude):
    model = "claude-sonnet-4-5"

    def client(self):
        return anthropic.AnthropicFoundry(
            base_url=f"{self.proxy.root}/anthropic", api_key="k", **self.options
        )


class Boto3(Claude):
    model = ARN

    def content(self):
        body = {
            "anthropic_version": "bedrock-2023-05-31",
            "max_tokens": 99,
            "messages": self.history,
            "tools": CLAUDE_TOOLS,
        }
        request = {"modelId": self.model, "body": json.dumps(body)}
        with closing(bedrock_runtime(self.proxy.root)) as client:
            if not self.stream:
                return json.load(client.invoke_model(**request)["body"])["content"]
            self.events = []
            with closing(client.invoke_model_with_response_stream(**request)["body"]) as events:
                for each in events:
                    self.events.append(json.loads(each["chunk"]["bytes"]))
        blocks = [each["content_block"] for each in self.events if each["type"] == "content_block_start"]
        for index, block in enumerate(blocks):
            deltas = [each["delta"] for each in self.events if each.get("index") == index and "delta" in each]
            text = "".join(each.get("text") or each.get("partial_json", "") for each in deltas)
            block.update({"text": text} if block["type"] == "text" else {"input": json.loads(text)})
        return blocks


class GeminiOnVertex(Sdk):
    model = "gemini-2.5-flash"

    def __init__(self, proxy, stream):
        super().__init__(proxy, stream)
        self.history = [types.UserContent("Go.")]

    def ask(self):
        where = {"project": "p", "location": "global", "http_options": {"base_url": self.proxy.root}}
        config = {"tools": [{"function_declarations": [{"name": name} for name in TOOLS]}]}
        request = {"model": self.model, "contents": self.history, "config": config}
        with genai.Client(vertexai=True, credentials=Credentials(CLIENT_TOKEN), **where) as client:
            models = client.models
            chunks = (
                list(models.generate_content_stream(**request))
                if self.stream
                else [models.generate_content(**request)]
            )
        parts = [part for chunk in chunks for part in chunk.parts or []]
        names = [part.function_call.name for part in parts if part.function_call]
        results = [types.Part.from_function_response(name=name, response={"output": "ok"}) for name in names]
        self.history += [types.Content(role="model", parts=parts), types.Content(role="user", parts=results)]
        return names
