"""Where a request goes, and with which headers."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from urllib.parse import quote, unquote_plus

from yarl import URL

from toolrein.core.errors import BadKey, BadRequest, Refused, SetupError, UnknownRoute
from toolrein.core.network import proxy_for
from toolrein.rules import globs
from toolrein.rules.formats import KEY_HEADERS as KEY_HEADERS
from toolrein.rules.schema import PROVIDERS as BUILT_IN
from toolrein.rules.schema import Rules, Upstream
from toolrein.rules.upstreams import default_upstream, shared_upstreams
from toolrein.transport.credentials import Credentials
from toolrein.transport.mounts import mount_of, split_task
from toolrein.transport.providers import PROVIDERS, SIGV4, Provider

_SIGNATURE_HEADERS = ("x-amz-date", "x-amz-security-token", "x-amz-content-sha256", "x-amz-region-set")
_BILLING_HEADERS = (
    "ocp-apim-subscription-key",
    "x-goog-user-project",
    "openai-organization",
    "openai-project",
)
_ACCOUNT_HEADERS = frozenset({*KEY_HEADERS, *_SIGNATURE_HEADERS, *_BILLING_HEADERS})
_KEY_PARAMETERS = ("key", "access_token", "api-key", "subscription-key")
_PLAIN_QUERIES = ("", "beta=true", "alt=sse")  # the usual ones. They hold no key, so their URLs are cached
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
    credentials: Credentials | None = None  # a cloud's, if we hold no key

    @property
    def spends_ours(self) -> bool:
        """Whether a client with no credential of its own may be served on our account."""
        return bool(self.key or self.credentials)

    @cached_property
    def _drops_clients_key(self) -> bool:
        return bool(self.key or self.is_fallback or (self.credentials and self.credentials.are_configured))

    @cached_property
    def server(self) -> str:
        return f"{self.base.host_subcomponent}:{self.base.port}"

    def url(self, path: str, query: str, agent_key: str | None, written: str = "") -> URL:
        """`path` is a route of ours, and `written` the path that the client wrote for it."""
        if not self.provider.url_is_v1:
            path = self._path_here(path, written)
        if self.is_fallback and self.provider.name == "vertex" and self.upstream.region:
            path = re.sub(r"/locations/[\w-]+", f"/locations/{self.upstream.region}", path, count=1)
        if query in _PLAIN_QUERIES and len(path) <= 256:
            return self._plain_url(path, query)
        return self._build_url(path, query, agent_key)

    def _path_here(self, path: str, written: str) -> str:
        """The path with the client's prefix put back, if that is this provider's."""
        if written == path and self.provider.default_url:
            return path
        mount, name = mount_of(split_task(written)[1]), self.provider.name
        if (
            mount
            and name in mount.providers
            and name != mount.api
            and path.startswith(mount.stands_for + "/")
        ):
            return mount.prefix + path.removeprefix(mount.stands_for)
        return "/openai" + path if name == "azure" and path.startswith("/v1/") else path

    @cached_property
    def _plain_url(self) -> Callable[[str, str], URL]:
        return lru_cache(64)(lambda path, query: self._build_url(path, query, None))

    def _build_url(self, path: str, query: str, agent_key: str | None) -> URL:
        root = self.base.raw_path.rstrip("/")
        if self.provider.url_is_v1 and path.startswith("/v1/"):
            path = path.removeprefix("/v1")
        else:
            root = root.removesuffix("/v1")
            if path.startswith(root + "/"):  # the client wrote the upstream's own prefix
                root = ""
        parameters = [each for each in query.split("&") if each and not self._is_left_out(each, agent_key)]
        return URL.build(
            scheme=self.base.scheme,
            authority=self.base.raw_authority,
            path=root + self._quoted(path),
            query_string="&".join(parameters),
            encoded=True,
        )

    def _quoted(self, path: str) -> str:
        if self.provider.name == "bedrock":  # as boto3 writes a model's id
            return quote(path, safe="/%")
        return quote(path, safe="/:@")

    def _is_left_out(self, parameter: str, agent_key: str | None) -> bool:
        name, _, value = map(unquote_plus, parameter.partition("="))
        if name == "api-version":  # Azure's
            return self.is_fallback and self.provider.name != "azure"
        return name in _KEY_PARAMETERS and (self._drops_clients_key or value == agent_key)

    def local_path(self, path: str) -> str | None:
        """The reverse of `url`: our route for a path at the provider, if it lies under the base URL."""
        root = self.base.raw_path.rstrip("/")
        if not self.provider.url_is_v1:
            root = root.removesuffix("/v1")
        if not path.startswith(root + "/"):
            return None
        return ("/v1" if self.provider.url_is_v1 else "") + path.removeprefix(root)

    def headers(self, from_client: Iterable[tuple[str, str]], agent_key: str | None) -> list[tuple[str, str]]:
        """The client's headers that go on, and the upstream's own. `signed` adds our credential."""
        own = self.upstream.headers
        return [
            (name, value)
            for name, value in from_client
            if name not in _NOT_FORWARDED
            and name not in own
            and not name.startswith("x-toolrein-")
            and not (name in _ACCOUNT_HEADERS and self._withholds(name, value, agent_key))
        ] + list(own.items())

    def _withholds(self, name: str, value: str, agent_key: str | None) -> bool:
        if name in _SIGNATURE_HEADERS or value.startswith(SIGV4):
            return True  # the signature covers our address, and the body before our edits
        if name not in KEY_HEADERS:
            return self.is_fallback
        return self._drops_clients_key or bool(agent_key and agent_key in value)

    async def signed(
        self, method: str, url: URL, headers: list[tuple[str, str]], body: bytes
    ) -> list[tuple[str, str]]:
        """The headers of one attempt, with our credential, which may expire or cover the body."""
        if self.key:
            return headers + self.provider.authorize(self.key, url.raw_path)
        if self.credentials is None or _has_key(url, headers):
            return headers
        added = await self.credentials.headers(self.name, method, url, body)
        return [header for header in headers if header[0] not in added] + list(added.items())

    def scrub(self, data: bytes) -> bytes:
        """Providers quote the key in errors, and the client is not to learn ours."""
        for secret in self.credentials.secrets if self.credentials else (self.key,):
            if secret and len(secret) >= _SHORTEST_REAL_KEY:
                data = data.replace(secret.encode(), b"[REDACTED:provider_key]")
        return data


def _has_key(url: URL, headers: list[tuple[str, str]]) -> bool:
    in_query = any(name in url.query for name in _KEY_PARAMETERS)
    return in_query or any(name in KEY_HEADERS and value for name, value in headers)


def relayed_headers(from_upstream: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [
        (name, value)
        for written, value in from_upstream
        if (name := written.lower()) not in _NOT_RELAYED and not name.startswith(b"x-toolrein-")
    ]


class Targets:
    def __init__(self, rules: Rules, openai_url: str | None) -> None:
        upstreams = {name: Upstream(url=PROVIDERS[name].default_url) for name in BUILT_IN} | rules.upstreams
        if openai_url:
            upstreams["openai"] = upstreams["openai"].model_copy(update={"url": openai_url})
        in_order = [*rules.upstreams, *(name for name in upstreams if name not in rules.upstreams)]
        self.all = {name: _target(name, upstreams[name]) for name in in_order}
        self.providers = frozenset(target.provider.name for target in self.all.values())
        shared = shared_upstreams(rules)
        self._shared = [each for name, each in self.all.items() if name in shared or name in BUILT_IN]
        self._with_models = [each for each in self._shared if each.upstream.models]
        self._defaults = {provider: default_upstream(shared, provider) for provider in self.providers}
        self._own = {
            name: [self.all[each] for each in agent.upstream or ()]
            for name, agent in (rules.agents or {}).items()
        }

    def choose(
        self, provider: str, model: str | None, addressed: str | None = None, agent: str | None = None
    ) -> Target:
        """`addressed` names the upstream that an intercepted request was on its way to."""
        own = self._own.get(agent) if agent and self._own else []
        if own is None:
            raise BadKey("This agent has just been taken out of the rules.")
        if addressed in self.all:
            return _at_same_server(self.all[addressed], own or self._shared)
        if own:
            return _among_own(own, provider, model)
        if listing := _listing(self._with_models, provider, model):
            return listing
        default = self.all.get(self._defaults.get(provider) or "")
        if default is None:
            raise no_upstream(provider)
        if model and default.upstream.models:
            raise _unknown_model()
        return default


def _listing(targets: Sequence[Target], provider: str, model: str | None) -> Target | None:
    """The first of a provider's upstreams whose `models` has the model."""
    for target in targets if model else ():
        models = target.upstream.models
        if target.provider.name == provider and any(globs.matches(glob, model or "") for glob in models):
            return target
    return None


def _among_own(own: Sequence[Target], provider: str, model: str | None) -> Target:
    """An agent that has upstreams of its own never gets a shared one, which would spend another's key."""
    if provider == "openai" and all(each.provider.name != provider for each in own):
        able = [each for each in own if each.provider.name == "azure"]  # it serves OpenAI's routes too
    else:
        able = [each for each in own if each.provider.name == provider]
    if not able:
        raise Refused(
            f"This agent has no upstream that speaks {provider}. Add one to its `upstream` in the rules.",
            code="upstream",
        )
    for_any_model = (each for each in able if not each.upstream.models)
    chosen = _listing(able, able[0].provider.name, model) or next(for_any_model, None)
    if chosen is None and model:
        raise _unknown_model()
    return chosen or able[0]


def _at_same_server(addressed: Target, permitted: Sequence[Target]) -> Target:
    """Accounts at one provider share an address. An intercepted request never moves to another address."""
    alike = [
        each for each in permitted if (each.server, each.provider) == (addressed.server, addressed.provider)
    ]
    if not alike:
        raise Refused("This agent may use no upstream at this address.", code="upstream")
    return max(alike, key=lambda each: (each is addressed, each.base == addressed.base))


def _unknown_model() -> BadRequest:
    return BadRequest(
        "No upstream serves this model. See `models` under `upstreams` in the rules.", code="unknown_model"
    )


def no_upstream(provider: str) -> UnknownRoute:
    return UnknownRoute(
        f"toolrein has no upstream for this route. "
        f"Add one with `provider: {provider}` under `upstreams` in the rules."
    )


def _target(name: str, upstream: Upstream) -> Target:
    key = os.environ.get(upstream.api_key_env, "").strip() if upstream.api_key_env else None
    if key == "":
        raise SetupError(
            f"{upstream.at('api_key_env')}: the upstream `{name}` takes its key from "
            f"{upstream.api_key_env}, which is not set."
        )
    base, provider = URL(upstream.url), PROVIDERS[upstream.provider(name)]
    credentials = provider.credentials(upstream.region) if provider.credentials and not key else None
    return Target(
        name, provider, upstream, base, key, proxy_for(base.scheme, base.host or ""), credentials=credentials
    )
