"""Which paths are governed, which pass, and which are refused."""

import re
from typing import Literal, NamedTuple

from toolrein.core.errors import BadRequest, UnknownRoute
from toolrein.dialects.base import Dialect
from toolrein.dialects.registry import DIALECTS
from toolrein.rules import globs
from toolrein.rules.schema import Rules
from toolrein.transport.providers import PROVIDERS

# An upstream that resolved such a path could land on another route.
_AMBIGUOUS = re.compile(r"(^|/)\.\.?(/|$)|[\\%;]")


class Route(NamedTuple):
    path: str  # without the task
    task: str | None
    dialect: Dialect  # on any route, it gives our errors their shape and names the provider
    kind: Literal["generate", "count"] | None  # None if it is not governed


def route_for(method: str, path: str, headers: dict[str, str]) -> Route:
    segments = [segment for segment in path.split("/") if segment]
    task = None
    if len(segments) > 2 and segments[0] == "t":
        task, segments = segments[1], segments[2:]
    path = "/" + "/".join(segments)
    if method == "POST" and not _AMBIGUOUS.search(path):
        for dialect in DIALECTS:
            if kind := dialect.route(path):
                return Route(path, task, dialect, kind)
    provider = next(name for name, each in PROVIDERS.items() if each.claims(path, headers))
    return Route(path, task, next(dialect for dialect in DIALECTS if dialect.provider == provider), None)


def check_passes(method: str, route: Route, rules: Rules) -> None:
    if _AMBIGUOUS.search(route.path):
        raise BadRequest("The path has a dot segment, a backslash, a semicolon or an escaped escape.")
    if PROVIDERS[route.dialect.provider].is_call_free(method, route.path):
        return
    if not any(globs.matches(glob, route.path) for glob in rules.passthrough):
        hint = "" if route.path.startswith("/v1") else " The base URL of an OpenAI SDK must end in /v1."
        raise UnknownRoute(
            "toolrein does not govern this route, and tool calls could come by it. To let it by unjudged, "
            f"list its path under `passthrough` in the rules.{hint}"
        )
