"""Has each official SDK read a reply, with the helper that is strictest about it. Nothing is sent anywhere."""

import io
import warnings
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import anthropic
import httpx2
import openai
from google import genai

from benchmarks.recordings.exchanges import Answer

_NOWHERE = "http://127.0.0.1:9"
_HELLO: Any = [{"role": "user", "content": "Hello."}]


class Sdks:
    def __init__(self) -> None:
        self._answer = Answer(200, "", b"")
        http = httpx2.Client(transport=httpx2.MockTransport(self._respond))
        options: dict[str, Any] = {
            "api_key": "key",
            "base_url": _NOWHERE,
            "http_client": http,
            "max_retries": 0,
        }
        self._openai, self._claude = openai.OpenAI(**options), anthropic.Anthropic(**options)
        self._claude_on_bedrock = anthropic.AnthropicBedrock(aws_region="us-east-1", **options)
        self._genai = genai.Client(
            vertexai=False,
            api_key="key",
            http_options=genai.types.HttpOptions(base_url=_NOWHERE, httpx_client=http),
        )

    def objection(self, dialect: str, answer: Answer) -> str | None:
        """What the SDK raises on this reply, if anything."""
        self._answer = answer
        try:
            with warnings.catch_warnings(action="ignore"):
                getattr(self, f"_{dialect}")("stream" in answer.content_type)
        except Exception as error:
            return f"{type(error).__name__}: {error!s:.200}"
        return None

    def _respond(self, _: httpx2.Request) -> httpx2.Response:
        status, content_type, body = self._answer
        return httpx2.Response(status, headers={"content-type": content_type}, content=body)

    def _chat(self, streamed: bool) -> None:
        if streamed:
            with self._openai.chat.completions.stream(model="m", messages=_HELLO) as stream:
                stream.get_final_completion()
        else:
            self._openai.chat.completions.parse(model="m", messages=_HELLO)

    def _responses(self, streamed: bool) -> None:
        if streamed:
            with self._openai.responses.stream(model="m", input=_HELLO) as stream:
                stream.get_final_response()
        else:
            self._openai.responses.parse(model="m", input=_HELLO)

    def _anthropic(self, streamed: bool) -> None:
        client = self._claude_on_bedrock if "amazon" in self._answer.content_type else self._claude
        if streamed:
            with client.beta.messages.stream(model="m", max_tokens=9, messages=_HELLO) as stream:
                stream.get_final_message()
        else:
            client.beta.messages.parse(model="m", max_tokens=9, messages=_HELLO)

    def _gemini(self, streamed: bool) -> None:
        chat = self._genai.chats.create(model="m")
        if streamed:
            list(chat.send_message_stream("Hello."))
        else:
            chat.send_message("Hello.")
        if not chat.get_history(curated=True):
            raise ValueError("the chat leaves this turn out of its history")

    def _converse(self, streamed: bool) -> None:
        if streamed:
            list(self._bedrock.converse_stream(modelId="m")["stream"])
        elif not self._bedrock.converse(modelId="m")["output"]["message"]["content"]:
            raise ValueError("the message is empty")

    @cached_property
    def _bedrock(self) -> Any:
        import boto3
        from botocore.awsrequest import AWSResponse
        from botocore.config import Config

        def respond(**_: Any) -> Any:
            status, content_type, body = self._answer
            raw = SimpleNamespace(stream=lambda: io.BytesIO(body))
            return AWSResponse(_NOWHERE, status, {"content-type": content_type}, raw)

        client = boto3.client(
            "bedrock-runtime",
            "us-east-1",
            endpoint_url=_NOWHERE,
            aws_access_key_id="key",
            aws_secret_access_key="secret",
            config=Config(retries={"total_max_attempts": 1}, defaults_mode="legacy"),
        )
        client.meta.events.register("before-send", respond)
        return client
