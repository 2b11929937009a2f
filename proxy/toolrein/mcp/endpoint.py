"""`/mcp/NAME` on the proxy port: Streamable HTTP for clients, in front of the gateway's own routes."""

import asyncio
import re
import secrets
from urllib.parse import quote

from toolrein.core import jsonio
from toolrein.core.errors import ProxyError, Refused, TooLarge, UnknownRoute
from toolrein.core.identity import Identity
from toolrein.core.network import is_loopback
from toolrein.enforcement.sessions import check_still_admitted
from toolrein.gateway.app import Gateway
from toolrein.gateway.services import Services
from toolrein.mcp.headers import SESSION_HEADER, VERSION_HEADER
from toolrein.mcp.messages import (
    METHOD_NOT_FOUND,
    VERSION_KEY,
    BadMessage,
    Message,
    failure,
    is_request,
    is_stateless,
    meta_of,
    read_message,
)
from toolrein.mcp.reply import JSON, Reply
from toolrein.mcp.session import Session, for_client
from toolrein.mcp.sessions import Key, Sessions
from toolrein.mcp.workers import Workers, hand_over
from toolrein.transport import downstream
from toolrein.transport.compression import decompress
from toolrein.transport.downstream import Client, ClientLeft, Receive, Send
from toolrein.transport.mounts import split_task

_METADATA = "/.well-known/oauth-protected-resource"
_PATH = re.compile(rf"({re.escape(_METADATA)})?(/+(?:t/+[^/]+/+)?mcp/+[^/]+/*)")
_AUTHORITY = re.compile(r"(?:https?://)?(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d+)?", re.ASCII)
_SESSION_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_MAX_INITIALIZE_BYTES = 2**16  # it is kept, to begin the session again after a crash
# From revision 2026-07-28 on, these errors have a status of their own.
_STATUSES = {"-32601": 404, "-32020": 400, "-32021": 400, "-32022": 400}


class WrongMethod(ProxyError):
    status = 405
    code = "wrong_method"


class NotJson(ProxyError):
    status = 415
    code = "not_json"


class Endpoint:
    def __init__(self, services: Services, gateway: Gateway, workers: Workers | None) -> None:
        self._services = services
        self._gateway = gateway
        self._workers = workers
        self._sessions = Sessions(services)

    async def __call__(self, scope: downstream.Message, receive: Receive, send: Send) -> None:
        found = self._services.policy.rules.mcp and _PATH.fullmatch(scope["path"])
        if not found:
            return await self._gateway(scope, receive, send)
        client = Client(scope, receive, send)
        reply = Reply(client)
        is_secure = "https" in (scope["scheme"], client.headers.get("x-forwarded-proto"))
        root = f"http{'s' * is_secure}://{client.headers.get('host', '')}"
        provider, path = self._services.policy.rules.identity, quote(found[2])
        self._gateway.open_requests += 1
        try:
            _check_site(client, has_keys=self._services.policy.rules.agents is not None)
            if not found[1]:
                await self._serve(client, reply)
            elif provider:
                metadata = {"resource": root + path, "authorization_servers": [provider.issuer]}
                await client.respond(
                    200, JSON, jsonio.dumps(metadata | {"bearer_methods_supported": ["header"]})
                )
            else:
                raise UnknownRoute("The rules have no `identity`. Send an agent's key as the bearer token.")
        except ClientLeft:
            pass
        except Exception as cause:
            error = for_client(cause)
            self._services.telemetry.request_failed("mcp", error.status, error.code)
            if error.status == 401:
                where = f' resource_metadata="{root}{_METADATA}{path}"' if provider else ""
                client.our_headers[b"www-authenticate"] = f"Bearer{where}".encode()
            await reply.end(failure(reply.request_id, error), error.status)
        finally:
            self._gateway.open_requests -= 1

    async def serve_worker(self, scope: downstream.Message, receive: Receive, send: Send) -> None:
        """The application on the port for other workers, which serves nothing but sessions."""
        client = Client(scope, receive, send)
        if _PATH.fullmatch(client.path) and SESSION_HEADER in client.headers:
            await self(scope, receive, send)
        else:
            await client.respond(404, [], b"")

    async def tend(self) -> None:
        for session in self._sessions.all.values():
            session.tend()

    def drain(self) -> None:
        """End the streams that a shutdown would otherwise wait for."""
        for session in self._sessions.all.values():
            for stream in session.streams:
                stream.cancel()

    async def close(self) -> None:
        await asyncio.gather(*map(self._sessions.end, self._sessions.all))

    async def _serve(self, client: Client, reply: Reply) -> None:
        task, path = split_task(client.raw_path)
        server, headers = path.removeprefix("/mcp/"), client.header_list
        request_id, policy = self._gateway.admit(client), self._services.policy
        identity = await self._gateway.identify(policy, client, task, request_id)
        body = await decompress(await client.body(), client.headers.get("content-encoding", ""))
        check_still_admitted(identity, policy, self._services.policy)
        if server not in self._services.policy.rules.mcp:
            raise UnknownRoute("The rules have no MCP server of this name under `mcp`.")
        key = Key(server, identity.agent, identity.owner, client.headers.get(SESSION_HEADER, ""))
        if self._workers and (port := self._workers.port_for(key.id)):
            await hand_over(client, headers, body, port)
        elif client.method == "POST":
            await self._post(client, reply, key, identity, body)
        elif client.method == "GET" and key.id:
            session = self._sessions.find(key)
            await reply.keep_alive()
            await reply.end(await reply.wait_for(session.listen(identity, reply.emit)))
        elif client.method == "DELETE" and key.id:
            self._sessions.find(key)
            await self._sessions.end(key)
            await client.respond(200, [], b"")
        else:
            client.our_headers[b"allow"] = b"POST"
            raise WrongMethod("Use POST. GET and DELETE are for a session, and need its Mcp-Session-Id.")

    async def _post(self, client: Client, reply: Reply, key: Key, identity: Identity, body: bytes) -> None:
        if client.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise NotJson("The Content-Type must be application/json.")
        message = read_message(body)
        reply.request_id = message.get("id")
        is_older = client.headers.get(VERSION_HEADER) in (None, *_SESSION_VERSIONS)
        if message.get("method") == "initialize" and (is_older or VERSION_KEY not in meta_of(message)):
            if len(body) > _MAX_INITIALIZE_BYTES:
                raise TooLarge(f"`initialize` is over {_MAX_INITIALIZE_BYTES >> 10} KiB.")
            await self._initialize(client, reply, key, identity, message)
            return
        if stateless := is_stateless(message) or not (is_older or key.id):
            session = await self._sessions.open(key._replace(id=""))
        elif not key.id:
            raise BadMessage("The header Mcp-Session-Id is missing. Begin with `initialize`.")
        elif not is_older:
            raise BadMessage(f"In a session, MCP-Protocol-Version is one of {', '.join(_SESSION_VERSIONS)}.")
        else:
            session = self._sessions.find(key)
        if not is_request(message):
            await session.pass_on(message)
            await client.respond(202, [], b"")
        elif stateless:
            session.mirrored.check(message, client.header_list)
            await _answer_stateless(reply, session, identity, message)
        else:
            await _answer_in_session(reply, session, identity, message)

    async def _initialize(
        self, client: Client, reply: Reply, key: Key, identity: Identity, request: Message
    ) -> None:
        key = key._replace(id=(self._workers.prefix if self._workers else "") + secrets.token_hex(16))
        session, response = await self._sessions.open(key), None
        client.our_headers[SESSION_HEADER.encode()] = key.id.encode()
        try:
            response = await reply.wait_for(session.start(identity, request, reply.emit))
        finally:
            if not response or "error" in response:
                del client.our_headers[SESSION_HEADER.encode()]
                await self._sessions.end(key)
        await reply.end(response)


async def _answer_in_session(reply: Reply, session: Session, identity: Identity, request: Message) -> None:
    """In these revisions, to hang up is not to cancel. The door is only told of it, and ends a hold."""
    left: asyncio.Future[None] = asyncio.Future()
    answering = session.start(identity, request, reply.emit, left)
    try:
        await reply.end(await reply.wait_for(asyncio.shield(answering)))
    except ClientLeft:
        left.set_result(None)
        await asyncio.wait([answering])  # it still counts as open, and a shutdown waits for it


async def _answer_stateless(reply: Reply, session: Session, identity: Identity, request: Message) -> None:
    is_probe, response = request["method"] == "server/discover", None
    if request["method"] == "initialize":  # it would turn the shared program to the older revision
        response = failure(request["id"], BadMessage("This revision has no `initialize`.", METHOD_NOT_FOUND))
    else:
        response = await reply.wait_for(session.start(identity, request, reply.emit), quietly=is_probe)
    error = (response or {}).get("error")
    # A client falls back to `initialize` on a 400, which is how an older server answers the probe.
    await reply.end(
        response, 200 if not error else 400 if is_probe else _STATUSES.get(str(error.get("code")), 200)
    )


def _check_site(client: Client, has_keys: bool) -> None:
    """Keep out web pages. One can point its own name at this machine, but it cannot know a key."""
    host, origin = _host_in(client.headers.get("host", "")), client.headers.get("origin")
    if not host or not (has_keys or is_loopback(host)):
        raise Refused(
            "With no `agents` in the rules, Host must be localhost or a loopback address.", code="host"
        )
    if origin is not None and not is_loopback(_host_in(origin)) and _host_in(origin) != host:
        raise Refused("Pages of another origin may not use this endpoint.", code="origin")


def _host_in(authority: str) -> str:
    found = _AUTHORITY.fullmatch(authority.lower())
    return found[1] or found[2] if found else ""
