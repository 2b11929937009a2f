"""Which paths are governed, which pass, and which are refused."""

import re
from collections.abc import Mapping, Set
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from toolrein.core import jsonio
from toolrein.core.errors import BadRequest, UnknownRoute
from toolrein.dialects.base import Dialect, RouteKind
from toolrein.dialects.chat import CHAT
from toolrein.dialects.clouds import CLOUD_DIALECTS, served_by
from toolrein.dialects.gemini import GEMINI
from toolrein.dialects.registry import DIALECTS
from toolrein.rules import globs
from toolrein.rules.schema import Rules
from toolrein.transport.mounts import Mount, mount_of, split_task
from toolrein.transport.providers import PROVIDERS, SIGV4
from toolrein.transport.targets import no_upstream

# An upstream that resolved such a path could land on another route.
_AMBIGUOUS = re.compile(r"(^|/)\.\.?(/|$)|[\\%;]")
_OLLAMA_PATH = re.compile(
    r"/api/(chat|generate|embed|embeddings|tags|show|ps|pull|push|create|copy|delete|version)"
)
_LONGEST_CACHED_PATH = 256
_DIALECTS = (*DIALECTS, *CLOUD_DIALECTS)
# The shape of our errors on routes that are not governed, by API.
_SHAPES = {each.provider: each for each in reversed(_DIALECTS)} | {
    "vertex": served_by(GEMINI, "vertex", None)
}
_OLLAMA = replace(CHAT, error_body=lambda error: jsonio.dumps({"error": error.message}))


class Route(NamedTuple):
    path: str  # without the task, and with a cloud's prefix turned into `/v1` or `/v1beta`
    task: str | None
    dialect: Dialect  # on any route, it gives our errors their shape and names the provider
    kind: RouteKind | None  # None if it is not governed
    api: str = ""  # the provider whose API this is, such as `openai` on Azure
    written: str = ""  # the path with the client's own prefix
    model: str | None = None  # an Azure deployment
    lacks: str | None = None  # the provider that the prefix is for, if the rules have no such upstream

    @property
    def at_maker(self) -> "Route":
        """The same route at the API's maker, by which the routes besides a turn are looked up."""
        return self._replace(dialect=served_by(self.dialect, self.api, None))

    def is_listed(self, rules: Rules) -> bool:
        """Whether `passthrough` has it, in either spelling."""
        return any(
            globs.matches(glob, path) for glob in rules.passthrough for path in (self.path, self.written)
        )


def route_for(method: str, raw_path: str, headers: Mapping[str, str], providers: Set[str]) -> Route:
    """`providers` are those that the rules have an upstream for."""
    if method == "POST" and len(raw_path) <= _LONGEST_CACHED_PATH and (route := _governed_route(raw_path)):
        return route
    task, written = split_task(raw_path)
    mount = None if _is_ambiguous(written) else mount_of(written)
    if mount is None:
        dialect, kind = _dialect_for(method, written, headers, None)
        return Route(written, task, dialect, kind, dialect.provider, written)
    path = mount.stands_for + written.removeprefix(mount.prefix)
    dialect, kind = _dialect_for(method, path, headers, mount.api)
    wanted = _meant_for(mount, headers) or (dialect.provider,)
    provider = next((each for each in wanted if each in providers), None)
    if provider is None:
        return Route(written, task, dialect, None, dialect.provider, written, lacks=wanted[0])
    served = served_by(dialect, provider, mount.model)
    return Route(path, task, served, kind, dialect.provider, written, mount.model)


@lru_cache(maxsize=256)
def _governed_route(raw_path: str) -> Route | None:
    """The usual case, which no header or rule bears on: a POST to a dialect's path, with no cloud's prefix."""
    task, written = split_task(raw_path)
    dialect, kind = _dialect_for("POST", written, {}, None)
    return (
        Route(written, task, dialect, kind, dialect.provider, written)
        if kind and not mount_of(written)
        else None
    )


def _meant_for(mount: Mount, headers: Mapping[str, str]) -> tuple[str, ...]:
    """Where providers share a prefix, an SDK's headers may tell whose key it carries."""
    if len(mount.providers) > 1:
        sdk = headers.get("user-agent", "").lower().partition("/")[0]
        if "api-key" in headers or sdk.endswith(("azureopenai", "anthropicfoundry")):
            return ("azure",)
        if headers.get("authorization", "").startswith(SIGV4):
            return ("bedrock",)
        if sdk.endswith("groq"):
            return ("openai",)
    return mount.providers


def _dialect_for(
    method: str, path: str, headers: Mapping[str, str], api: str | None
) -> tuple[Dialect, RouteKind | None]:
    if method == "POST" and not _is_ambiguous(path):
        for dialect in _DIALECTS:
            if api in (None, dialect.provider) and (kind := dialect.route(path)):
                return dialect, kind
    if _OLLAMA_PATH.fullmatch(path):
        return _OLLAMA, None
    return _SHAPES[api or next(name for name, each in PROVIDERS.items() if each.claims(path, headers))], None


def _is_ambiguous(path: str) -> bool:
    return bool(_AMBIGUOUS.search(path.replace("%2F", "/") if path.startswith("/model/arn:") else path))


def check_passes(method: str, route: Route, rules: Rules) -> None:
    if _is_ambiguous(route.written):
        raise BadRequest("The path has a dot segment, a backslash, a semicolon or an escaped escape.")
    if PROVIDERS[route.api].is_call_free(method, route.path) or route.is_listed(rules):
        return
    if route.lacks:
        raise no_upstream(route.lacks)
    raise UnknownRoute(
        f"toolrein does not govern this route, and tool calls could come by it. {_advice(route)}"
        "To let it by unjudged, list its path under `passthrough` in the rules."
    )


def _advice(route: Route) -> str:
    if route.dialect is _OLLAMA:
        return (
            "Ollama also serves /v1, which toolrein governs: use an OpenAI SDK whose base URL ends in /v1. "
        )
    if route.api == "bedrock":
        return "On Bedrock, use Converse, or InvokeModel with Claude. "
    if route.api == "vertex":
        return "On Vertex, use generateContent with Gemini, or rawPredict with Claude. "
    if route.path.startswith("/projects/"):
        return "The base URL of Anthropic's Vertex client must end in /v1. "
    if route.path.startswith("/v1/v1"):
        return "This SDK adds the version itself, so its base URL must not end in /v1. "
    if route.api == "openai" and not route.path.startswith("/v1"):
        return "The base URL of an OpenAI SDK must end in /v1. "
    return ""
