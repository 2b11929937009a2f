"""Routes that are not judged. Keys are still checked, and swapped for the provider's."""

import re
from email.message import Message
from email.parser import BytesHeaderParser
from urllib.parse import unquote

from toolrein.core import jsonio
from toolrein.core.identity import Identity
from toolrein.gateway.flow import Flow
from toolrein.gateway.routes import Route
from toolrein.gateway.services import Services
from toolrein.rules import globs
from toolrein.transport.downstream import Client
from toolrein.transport.targets import relayed_headers
from toolrein.transport.upstream import UpstreamRequest, pieces

_MODEL_PATH = re.compile(r"/v1(?:beta|alpha)?/(?:models/|(?=tunedModels/))(.+)|/model/([^/]+)/.+")
_MAX_PART_HEADER_BYTES = 8192


async def pass_through(
    services: Services, client: Client, route: Route, identity: Identity, body: bytes
) -> None:
    model = (
        route.model or _model_in_path(route) or _model_in_body(client.headers.get("content-type", ""), body)
    )
    target = services.target_for(route.dialect.provider, model, client.headers)
    # A path that is listed with its prefix is the upstream's own.
    listed = (
        services.policy.rules.passthrough if route.written != route.path and target.provider.url_is_v1 else ()
    )
    path = route.written if any(globs.matches(glob, route.written) for glob in listed) else route.path
    await forward(
        services,
        client,
        UpstreamRequest.for_client(client, target, path, identity.key, may_retry=False),
        body,
    )


async def count_tokens(services: Services, client: Client, flow: Flow) -> None:
    """A count is right only for the request that the model would get."""
    session = flow.session
    if session.refusal and not session.refusal.shadow:
        raise session.refusal
    outgoing = UpstreamRequest.for_client(
        client, flow.target, flow.route.path, session.identity.key, may_retry=False
    )
    await forward(services, client, outgoing, flow.request.encode())


async def forward(services: Services, client: Client, outgoing: UpstreamRequest, body: bytes) -> None:
    async with client.present(), await services.upstreams.send(outgoing, body) as response:
        await client.start(response.status, relayed_headers(response.raw_headers))
        async for data in pieces(response, outgoing.target):
            await client.write(data)
        await client.end()


def _model_in_path(route: Route) -> str | None:
    found = _MODEL_PATH.fullmatch(route.path)
    if found is None:
        return None
    if found[2]:
        return unquote(found[2])
    # Elsewhere a colon is part of the name, as in `llama3:8b`.
    return found[1].partition(":")[0] if route.api == "gemini" else found[1]


def _model_in_form(boundary: str, body: bytes) -> str | None:
    """Only the parts' headers are parsed, since the rest may be a large file."""
    for part in (b"\r\n" + body).split(b"\r\n--" + boundary.encode(errors="replace"))[1:]:
        end = part.find(b"\r\n\r\n", 0, _MAX_PART_HEADER_BYTES)
        if end > 0 and b"model" in part[:end]:
            headers = BytesHeaderParser().parsebytes(part[:end].lstrip())
            if headers.get_param("name", header="content-disposition") == "model":
                return part[end:].strip().decode(errors="replace")
    return None


def _model_in_body(content_type: str, body: bytes) -> str | None:
    header = Message()
    header["content-type"] = content_type
    if header.get_content_type() == "multipart/form-data":
        return _model_in_form(header.get_boundary(""), body)
    try:
        model = jsonio.loads(jsonio.members(body)["model"])
    except (jsonio.BadJson, KeyError):
        return None
    return model if isinstance(model, str) else None
