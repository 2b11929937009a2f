"""What differs between providers outside the body: paths, keys and default addresses."""

import re
from collections.abc import Mapping
from typing import ClassVar


class Provider:
    """A kind of upstream. To add one, subclass this and list it in `PROVIDERS`."""

    name: ClassVar[str]
    default_url: ClassVar[str]
    key_header: ClassVar[str]
    key_prefix: ClassVar[str] = ""
    url_is_v1: ClassVar[bool] = False  # an upstream's `url` stands for `/v1`, and not for the root
    call_free: ClassVar[
        re.Pattern[str]
    ]  # "METHOD /path" of the routes whose replies cannot carry a tool call

    def claims(self, path: str, headers: Mapping[str, str]) -> bool:
        """Whether a request is meant for it. Providers share routes, and a key must never go to the wrong one."""
        raise NotImplementedError

    def is_call_free(self, method: str, path: str) -> bool:
        return self.call_free.fullmatch(f"{method} {path}") is not None

    def authorize(self, key: str) -> list[tuple[str, str]]:
        """The headers that carry a key which we hold."""
        return [(self.key_header, self.key_prefix + key)]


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


class Bedrock(Provider):
    name = "bedrock"
    default_url = ""
    key_header = "authorization"
    key_prefix = "Bearer "
    call_free = re.compile(r"(?!)")

    def claims(self, path: str, headers: Mapping[str, str]) -> bool:
        return False


# The first that claims a request has it.
PROVIDERS = {provider.name: provider for provider in (Bedrock(), Anthropic(), Gemini(), OpenAI())}
