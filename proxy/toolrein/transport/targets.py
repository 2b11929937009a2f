"""Where a request goes, and with which headers."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from urllib.parse import quote, unquote_plus

from yarl import URL

from toolrein.core.errors import BadRequest, SetupError
from toolrein.core.network import proxy_for
from toolrein.rules import globs
from toolrein.rules.schema import PROVIDERS as BUILT_IN
from toolrein.rules.schema import Rules, Upstream
from toolrein.transport.providers import PROVIDERS, Provider

KEY_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")
_SHORTEST_REAL_KEY = 12  # local servers take a word such as "ollama", which replies may well hold
_HOP_HEADERS = frozenset(
    {
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "content-length",
        "content-encoding",
    }
)
_NOT_FORWARDED = _HOP_HEADERS | {"host", "expect", "accept-encoding"}
_NOT_RELAYED = frozenset(name.encode() for name in _HOP_HEADERS | {"alt-svc"})


@dataclass(frozen=True)
class Target:
    """An upstream of the rules, ready to be called."""

    name: str
    provider: Provider
    upstream: Upstream
    base: URL
    key: str | None  # the provider's, if we hold it
    proxy: str | None
    is_fallback: bool = False  # it stands in for another upstream, so gets no key of the client's

    @cached_property
    def server(self) -> str:
        return f"{self.base.host_subcomponent}:{self.base.port}"

    def url(self, path: str, query: str, agent_key: str | None) -> URL:
        return self._build_url(path, query, agent_key) if query or len(path) > 256 else self._plain_url(path)

    @cached_property
    def _plain_url(self) -> Callable[[str], URL]:
        return lru_cache(64)(lambda path: self._build_url(path, "", None))

    def _build_url(self, path: str, query: str, agent_key: str | None) -> URL:
        root = self.base.raw_path.rstrip("/")
        if self.provider.url_is_v1 and path.startswith("/v1/"):
            path = path.removeprefix("/v1")
        else:
            root = root.removesuffix("/v1")
        parameters = [each for each in query.split("&") if each and not self._is_clients_key(each, agent_key)]
        return URL.build(
            scheme=self.base.scheme,
            authority=self.base.raw_authority,
            path=root + quote(path, safe="/:"),
            query_string="&".join(parameters),
            encoded=True,
        )

    def _is_clients_key(self, parameter: str, agent_key: str | None) -> bool:
        name, _, value = map(unquote_plus, parameter.partition("="))
        return name == "key" and (bool(self.key) or self.is_fallback or value == agent_key)

    def local_path(self, path: str) -> str | None:
        """The reverse of `url`: our route for a path at the provider, if it lies under the base URL."""
        root = self.base.raw_path.rstrip("/")
        if not self.provider.url_is_v1:
            root = root.removesuffix("/v1")
        if not path.startswith(root + "/"):
            return None
        return ("/v1" if self.provider.url_is_v1 else "") + path.removeprefix(root)

    def headers(self, from_client: Iterable[tuple[str, str]], agent_key: str | None) -> list[tuple[str, str]]:
        headers = [
            (name, value)
            for name, value in from_client
            if name not in _NOT_FORWARDED
            and not name.startswith("x-toolrein-")
            and not (
                name in KEY_HEADERS and (self.key or self.is_fallback or (agent_key and agent_key in value))
            )
        ]
        return headers + self.provider.authorize(self.key) if self.key else headers

    async def signed(
        self, method: str, url: URL, headers: list[tuple[str, str]], body: bytes
    ) -> list[tuple[str, str]]:
        """The headers of one attempt, with any credential that expires or that covers the body."""
        return headers

    def scrub(self, data: bytes) -> bytes:
        """Providers quote the key in errors, and the client is not to learn ours."""
        if self.key is None or len(self.key) < _SHORTEST_REAL_KEY:
            return data
        return data.replace(self.key.encode(), b"[REDACTED:provider_key]")


def relayed_headers(from_upstream: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    lowered = ((name.lower(), value) for name, value in from_upstream)
    return [
        (name, value)
        for name, value in lowered
        if name not in _NOT_RELAYED and not name.startswith(b"x-toolrein-")
    ]


class Targets:
    def __init__(self, rules: Rules, openai_url: str | None) -> None:
        upstreams = {name: Upstream(url=PROVIDERS[name].default_url) for name in BUILT_IN} | rules.upstreams
        if openai_url:
            upstreams["openai"] = upstreams["openai"].model_copy(update={"url": openai_url})
        in_order = [*rules.upstreams, *(name for name in upstreams if name not in rules.upstreams)]
        self.all = {name: _target(name, upstreams[name]) for name in in_order}

    def choose(self, provider: str, model: str | None, addressed: str | None = None) -> Target:
        """`addressed` names the upstream that an intercepted request was on its way to."""
        if addressed in self.all:
            return self.all[addressed]
        for target in self.all.values():
            upstream = target.upstream
            if (
                model
                and target.provider.name == provider
                and any(globs.matches(glob, model) for glob in upstream.models)
            ):
                return target
        if model and self.all[provider].upstream.models:
            raise BadRequest(
                "No upstream serves this model. See `models` under `upstreams` in the rules.",
                code="unknown_model",
            )
        return self.all[provider]


def _target(name: str, upstream: Upstream) -> Target:
    key = os.environ.get(upstream.api_key_env, "").strip() if upstream.api_key_env else None
    if key == "":
        raise SetupError(
            f"{upstream.at('api_key_env')}: the upstream `{name}` takes its key from "
            f"{upstream.api_key_env}, which is not set."
        )
    base = URL(upstream.url)
    return Target(
        name, PROVIDERS[upstream.provider(name)], upstream, base, key, proxy_for(base.scheme, base.host or "")
    )
