"""`/mcp/NAME` on the proxy port: Streamable HTTP for clients, in front of the gateway's own routes."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from urllib.parse import quote

from toolrein.core import jsonio
from toolrein.core.errors import BadKey, ProxyError, Refused, TooLarge, UnknownRoute
from toolrein.core.identity import Identity
from toolrein.core.network import is_loopback
from toolrein.enforcement.sessions import check_still_admitted
from toolrein.gateway.app import Gateway
from toolrein.gateway.services import Services
from toolrein.mcp.headers import SESSION_HEADER, VERSION_HEADER
from toolrein.mcp.messages import (
    CANCELLED,
    LISTEN,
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
from toolrein.mcp.sessions import Sessions
from toolrein.mcp.workers import Workers, hand_over
from toolrein.policy.policy import Policy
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
_PROBE = "server/discover"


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
        # The streams that never end by themselves, each with a check that its caller may still have it.
        self._streams: dict[asyncio.Task[Message | None], Callable[[Policy], None]] = {}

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
        self._sessions.tend()
        for stream, check in self._streams.items():
            try:
                check(self._services.policy)
            except BadKey:
                stream.cancel()

    def drain(self) -> None:
        """End the streams that a shutdown would otherwise wait for."""
        for stream in self._streams:
            stream.cancel()

    async def close(self) -> None:
        await self._sessions.close()

    async def _serve(self, client: Client, reply: Reply) -> None:
        task, path = split_task(client.raw_path)
        server, headers = path.removeprefix("/mcp/"), client.header_list
        request_id, policy = self._gateway.admit(client), self._services.policy
        identity = await self._gateway.identify(policy, client, task, request_id)
        body = await decompress(await client.body(), client.headers.get("content-encoding", ""))
        check_still_admitted(identity, policy, self._services.policy)
        if server not in self._services.policy.rules.mcp:
            raise UnknownRoute("The rules have no MCP server of this name under `mcp`.")
        session_id = client.headers.get(SESSION_HEADER, "")
        if self._workers and (port := self._workers.port_for(session_id)):
            await hand_over(client, headers, body, port)
        elif client.method == "POST":
            await self._post(client, reply, server, identity, body)
        elif client.method == "GET" and session_id:
            await self._listen(client, reply, self._sessions.find(server, identity, session_id), identity)
        elif client.method == "DELETE" and session_id:
            self._sessions.end(self._sessions.find(server, identity, session_id))
            await client.respond(200, [], b"")
        else:
            client.our_headers[b"allow"] = b"POST"
            raise WrongMethod("Use POST. GET and DELETE are for a session, and need its Mcp-Session-Id.")

    async def _post(self, client: Client, reply: Reply, server: str, identity: Identity, body: bytes) -> None:
        if client.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise NotJson("The Content-Type must be application/json.")
        message, session_id = read_message(body), client.headers.get(SESSION_HEADER)
        reply.request_id = message.get("id")
        is_older = client.headers.get(VERSION_HEADER) in (None, *_SESSION_VERSIONS)
        if message.get("method") == "initialize" and (is_older or VERSION_KEY not in meta_of(message)):
            if len(body) > _MAX_INITIALIZE_BYTES:
                raise TooLarge(f"`initialize` is over {_MAX_INITIALIZE_BYTES >> 10} KiB.")
            await self._initialize(client, reply, server, identity, message)
        elif is_stateless(message) or not (is_older or session_id):
            await self._post_stateless(
                client, reply, self._sessions.shared(server, identity), identity, message
            )
        elif not session_id:
            raise BadMessage("The header Mcp-Session-Id is missing. Begin with `initialize`.")
        elif not is_older:
            raise BadMessage(f"In a session, MCP-Protocol-Version is one of {', '.join(_SESSION_VERSIONS)}.")
        elif is_request(message):  # in this revision, to hang up is not to cancel
            session = self._sessions.find(server, identity, session_id)
            await reply.end(await reply.wait_for(session.start(identity, message, reply.emit)))
        else:
            await self._sessions.find(server, identity, session_id).pass_on(message)
            await client.respond(202, [], b"")

    async def _initialize(
        self, client: Client, reply: Reply, server: str, identity: Identity, request: Message
    ) -> None:
        session_id, session = self._sessions.begin(
            server, identity, self._workers.prefix if self._workers else ""
        )
        client.our_headers[SESSION_HEADER.encode()] = session_id.encode()
        response = None
        try:
            async with client.present():
                response = await reply.wait_for(session.start(identity, request, reply.emit))
        finally:
            if not response or "error" in response:
                self._sessions.end(session)
                del client.our_headers[SESSION_HEADER.encode()]
        await reply.end(response)

    async def _post_stateless(
        self, client: Client, reply: Reply, session: Session, identity: Identity, message: Message
    ) -> None:
        method = message.get("method")
        if not is_request(message):
            if method != CANCELLED:  # its id could be another client's
                await session.pass_on(message)
            await client.respond(202, [], b"")
            return
        self._sessions.mirrored[session.server].check(message, client.header_list)
        if method == "initialize":  # it would turn the shared program to the older revision
            refusal = BadMessage("This revision has no `initialize`.", METHOD_NOT_FOUND)
            await reply.end(failure(message["id"], refusal), 404)
            return
        async with client.present():
            task = session.start(identity, message, reply.emit)
            if method == LISTEN:
                self._watch(task, identity)
            response = await reply.wait_for(task, quietly=method == _PROBE)
        error = (response or {}).get("error")
        # A client falls back to `initialize` on a 400, which is how an older server answers the probe.
        status = 400 if method == _PROBE else _STATUSES.get(str(error and error.get("code")), 200)
        await reply.end(response, status if error else 200)

    async def _listen(self, client: Client, reply: Reply, session: Session, identity: Identity) -> None:
        async def relay() -> None:
            await reply.keep_alive()
            while True:
                await reply.event(await session.next_unprompted())

        if session.listener:
            session.listener.cancel()  # the client has reconnected, and its earlier stream may be dead
        session.listener = task = asyncio.create_task(relay())
        self._watch(task, identity)
        try:
            async with client.present():
                await reply.wait_for(task)
        finally:
            if session.listener is task:
                session.listener = None
        await reply.end(None)

    def _watch(self, stream: asyncio.Task[Message | None], identity: Identity) -> None:
        self._streams[stream] = partial(check_still_admitted, identity, self._services.policy)
        stream.add_done_callback(self._streams.pop)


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
