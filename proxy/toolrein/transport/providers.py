"""What differs between providers outside the body: paths, keys and default addresses."""

import re
from collections.abc import Mapping
from typing import ClassVar

from toolrein.transport.credentials import AwsCredentials, AzureCredentials, Credentials, GoogleCredentials

SIGV4 = "AWS4-"  # how an `authorization` header with an AWS signature begins


class Provider:
    """A kind of upstream. To add one, subclass this and list it in `PROVIDERS`."""

    name: ClassVar[str]
    default_url: ClassVar[str] = ""  # a cloud has none
    key_header: ClassVar[str]
    key_prefix: ClassVar[str] = ""
    url_is_v1: ClassVar[bool] = False  # an upstream's `url` stands for `/v1`, and not for the root
    credentials: ClassVar[type[Credentials] | None] = None  # for an upstream with no key
    # "METHOD /path" of the routes whose replies cannot carry a tool call
    call_free: ClassVar[re.Pattern[str]] = re.compile(r"(?!)")

    def claims(self, path: str, headers: Mapping[str, str]) -> bool:
        """Whether a request is meant for it. Providers share routes, and a key must never go to the wrong one."""
        return False

    def is_call_free(self, method: str, path: str) -> bool:
        return self.call_free.fullmatch(f"{method} {path}") is not None

    def authorize(self, key: str, path: str) -> list[tuple[str, str]]:
        """The headers that carry a key which we hold."""
        return [(self.key_header, self.key_prefix + key)]

    def error_headers(self, status: int) -> list[tuple[bytes, bytes]]:
        """What its SDK reads, besides the body, to tell one error from another."""
        return []


class Anthropic(Provider):
    name = "anthropic"
    default_url = "https://api.anthropic.com"
    key_header = "x-api-key"
    call_free = re.compile(r"(GET|HEAD) /v1/models(/[^/]+)?|\w+ /v1/files(/[^/]+(/content)?)?")

    def claims(self, path: str, headers: Mapping[str, str]) -> bool:
        if "anthropic-version" in headers or path.startswith("/v1/messages"):
            return True
        return (
            "x-api-key" in headers and "authorization" not in headers and not Gemini().claims(path, headers)
        )


class Gemini(Provider):
    name = "gemini"
    default_url = "https://generativelanguage.googleapis.com"
    key_header = "x-goog-api-key"
    call_free = re.compile(
        r"(GET|HEAD) /v1(beta|alpha)?/(models|files)(/[^/:]+)?"
        r"|POST /v1(beta|alpha)?/models/[^/:]+:(embedContent|batchEmbedContents|predict)"
        r"|POST /upload/v1beta/files|DELETE /v1beta/files/[^/:]+"
    )

    def claims(self, path: str, headers: Mapping[str, str]) -> bool:
        return "x-goog-api-key" in headers or path.startswith(("/v1beta/", "/v1alpha/", "/upload/"))

    def authorize(self, key: str, path: str) -> list[tuple[str, str]]:
        return OpenAI().authorize(key, path) if "/v1beta/openai/" in path else super().authorize(key, path)


class OpenAI(Provider):
    name = "openai"
    default_url = "https://api.openai.com/v1"
    key_header = "authorization"
    key_prefix = "Bearer "
    url_is_v1 = True
    call_free = re.compile(
        r"(GET|HEAD|DELETE) /v1/models(/.+)?|POST /v1/conversations|DELETE /v1/(conversations|responses)/[^/]+"
        r"|\w+ /v1/(embeddings|moderations|rerank|audio/(speech|transcriptions|translations)"
        r"|images/(generations|edits|variations)|files(/[^/]+)?|uploads(/.+)?|vector_stores(/.+)?)"
    )

    def claims(self, path: str, headers: Mapping[str, str]) -> bool:
        return True


class Azure(Provider):
    """Azure OpenAI, and Claude on Foundry. Its routes are other providers', under the prefixes in `mounts.py`."""

    name = "azure"
    key_header = "api-key"
    credentials = AzureCredentials

    def authorize(self, key: str, path: str) -> list[tuple[str, str]]:
        return super().authorize(key, path) + (Anthropic().authorize(key, path) if _is_claude(path) else [])


class Bedrock(Provider):
    name = "bedrock"
    key_header = "authorization"
    key_prefix = "Bearer "
    credentials = AwsCredentials
    call_free = re.compile(
        r"POST /model/(\w+\.)?(amazon|cohere|twelvelabs)\.[\w.:-]*(embed|rerank)[\w.:-]*/invoke"
    )
    _ERRORS: ClassVar = {
        401: b"UnrecognizedClientException",
        403: b"AccessDeniedException",
        404: b"ResourceNotFoundException",
        503: b"ServiceUnavailableException",
    }

    def claims(self, path: str, headers: Mapping[str, str]) -> bool:
        return path.startswith(
            ("/model/", "/async-invoke", "/guardrail/", "/inference-profiles", "/foundation-models")
        )

    def authorize(self, key: str, path: str) -> list[tuple[str, str]]:
        return Anthropic().authorize(key, path) if _is_claude(path) else super().authorize(key, path)

    def error_headers(self, status: int) -> list[tuple[bytes, bytes]]:
        usual = b"InternalServerException" if status >= 500 else b"ValidationException"
        return [(b"x-amzn-errortype", self._ERRORS.get(status, usual))]


class Vertex(Provider):
    name = "vertex"
    key_header = "x-goog-api-key"
    credentials = GoogleCredentials
    _PATH = re.compile(r"/v1beta1/|/v1/(projects/[^/]+/locations|publishers)/")

    def claims(self, path: str, headers: Mapping[str, str]) -> bool:
        return self._PATH.match(path) is not None

    def authorize(self, key: str, path: str) -> list[tuple[str, str]]:
        """Only Gemini's own routes take an API key. Elsewhere the key can only be an access token."""
        is_token = key.startswith("ya29.") or "/publishers/anthropic/" in path
        return OpenAI().authorize(key, path) if is_token else super().authorize(key, path)


def _is_claude(path: str) -> bool:
    return "/anthropic/v1/" in path


# The first that claims a request has it.
PROVIDERS = {each.name: each for each in (Azure(), Bedrock(), Vertex(), Anthropic(), Gemini(), OpenAI())}
