"""Path prefixes under which clouds and resellers serve an API that we know, such as Azure's `/openai/v1`."""

import re
from typing import NamedTuple
from urllib.parse import unquote

_LOCATION = r"/projects/[\w.:-]+/locations/[\w-]+"
_VERTEX = r"/v1(?:beta1)?"


class Mount(NamedTuple):
    prefix: str  # as the client wrote it
    stands_for: str  # the prefix of the same routes at the API's maker
    api: str | None  # that maker, if the prefix tells
    providers: tuple[str, ...]  # which serve the API here. The first that the rules have gets the request
    model: str | None  # a deployment, which overrides the body's model


_MOUNTS = [
    (re.compile(pattern + "(?=/)", re.ASCII), stands_for, api, providers)
    for pattern, stands_for, api, providers in (
        (r"/openai/deployments/(?P<model>[\w.-]+)", "/v1", "openai", ("azure",)),
        (r"/openai/v1", "/v1", "openai", ("azure", "openai", "bedrock")),
        (r"/openai", "/v1", "openai", ("azure",)),
        (r"/anthropic/v1", "/v1", "anthropic", ("azure", "bedrock", "anthropic")),
        (r"/api/v1", "/v1", None, ()),
        (r"/v1beta/openai", "/v1", "openai", ("gemini",)),
        (rf"{_VERTEX}(?:{_LOCATION})?/publishers/google", "/v1beta", "gemini", ("vertex",)),
        (rf"{_VERTEX}{_LOCATION}(?=/cachedContents)", "/v1beta", "gemini", ("vertex",)),
        (rf"{_VERTEX}{_LOCATION}/endpoints/[\w-]+(?=/chat/)", "/v1", "openai", ("vertex",)),
    )
]
_OPENINGS = ("/openai/", "/anthropic/", "/api/", "/v1beta/openai/", "/v1beta1/", "/v1/p")


def split_task(raw_path: str) -> tuple[str | None, str]:
    """The task that a path names, and the rest of it, decoded. A slash in a Bedrock model's ARN stays `%2F`."""
    segments = [segment for segment in unquote(raw_path).split("/") if segment]
    task = None
    if len(segments) > 2 and segments[0] == "t":
        task, segments = segments[1], segments[2:]
    if len(segments) > 3 and segments[0] == "model" and segments[1].startswith("arn:"):
        segments = ["model", "%2F".join(segments[1:-1]), segments[-1]]
    return task, "/" + "/".join(segments)


def mount_of(path: str) -> Mount | None:
    for pattern, stands_for, api, providers in _MOUNTS if path.startswith(_OPENINGS) else ():
        if found := pattern.match(path):
            return Mount(found[0], stands_for, api, providers, found.groupdict().get("model"))
    return None
