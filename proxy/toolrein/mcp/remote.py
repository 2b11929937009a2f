"""A server that toolrein reaches over Streamable HTTP. Nothing from the client's headers goes to it."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp
from yarl import URL

from toolrein.core import jsonio
from toolrein.core.errors import UpstreamFailed
from toolrein.core.network import proxy_for
from toolrein.dialects.sse import Framer
from toolrein.mcp.channel import Channel, Unprompted
from toolrein.mcp.headers import SESSION_HEADER, VERSION_HEADER, MirroredHeaders
from toolrein.mcp.messages import (
    MAX_MESSAGE_BYTES,
    TOO_LARGE,
    BadMessage,
    Emit,
    Message,
    ServerFailed,
    is_stateless,
    read_message,
)
from toolrein.rules.mcp import McpServer

_CONNECT_SECONDS = 10
_CLOSE_SECONDS = 3
_LINGER_SECONDS = 0.05  # for a stream to end after its response, so that its connection can be used again
_RECONNECT_SECONDS = 1
_EVENTS = "text/event-stream"
_EVENT_ID = re.compile(rb"[\r\n]id: ?([ -~]{1,512})(?=[\r\n])")
_UNKNOWN_SESSION = re.compile(rb"(?i)valid session|session not found|not initialized")  # in a 400
_VERSION = re.compile(r"[\w.-]+", re.ASCII)


class SessionExpired(ServerFailed):
    """The server no longer knows the session, so it ran nothing."""


class Remote(Channel):
    def __init__(
        self, name: str, server: McpServer, unprompted: Unprompted | None, mirrored: MirroredHeaders
    ) -> None:
        super().__init__(name, server, unprompted)
        self._mirrored = mirrored
        self._url = URL(server.url or "")
        self._session_headers: dict[str, str] = {}
        self._replies: set[aiohttp.ClientResponse] = set()
        self._listener: asyncio.Task[object] | None = None

    async def start(self) -> None:
        token = self._variables.get(self.server.api_key_env or "")
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),  # many servers close after 5 s
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            proxy=proxy_for(self._url.scheme, self._url.host or ""),
            headers={"user-agent": "toolrein", "accept": f"application/json, {_EVENTS}"}
            | ({"authorization": f"Bearer {token}"} if token else {}),
        )

    async def _exchange(self, request: Message, relay: Emit) -> Message:
        async with self._call("POST", request) as reply:
            if not reply.ok:
                return await self._error_in(reply)
            response, last_event = await self._read(reply, relay, request["id"])
        # A server may close a stream early, and expect to be asked for the rest.
        while not response and last_event and reply.ok and not is_stateless(request):
            await asyncio.sleep(_RECONNECT_SECONDS)
            try:
                async with self._call("GET", after=last_event) as reply:
                    response, last_event = await self._read(reply, relay, request["id"], last_event)
            except ServerFailed as error:
                raise ServerFailed(self.name, error.problem) from None  # it did get the request
        if not response:
            raise ServerFailed(self.name, "ended its reply with no valid response")
        version = request["method"] == "initialize" and response.get("result", {}).get("protocolVersion")
        if isinstance(version, str) and _VERSION.fullmatch(version):
            self._session_headers[VERSION_HEADER] = version
        return response

    async def _send(self, message: Message) -> None:
        async with self._call("POST", message):
            if message.get("method") == "notifications/initialized" and self._unprompted:
                self._listener = self._listener or self._spawn(self._listen(self._unprompted))

    def _cancel(self, request: Message) -> None:
        if not is_stateless(request):  # there, hanging up has told it
            super()._cancel(request)

    async def _shut(self) -> None:
        if self._listener:
            self._listener.cancel()
        with suppress(ServerFailed, TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await asyncio.gather(*self._tasks, return_exceptions=True)
                if SESSION_HEADER in self._session_headers:
                    async with self._call("DELETE"):
                        pass
        for reply in self._replies:
            reply.close()
        await self._http.close()

    async def _read(
        self, reply: aiohttp.ClientResponse, relay: Emit, request_id: int | None, last_event: bytes = b""
    ) -> tuple[Message | None, bytes]:
        """The response in a reply, if it has one, and the id of its last event."""
        if reply.content_type != _EVENTS:
            message = await self._parse(await self._body(reply))
            return (None if message and "method" in message else message), b""
        framer, tail, data = Framer(), b"\n", b"\n"
        while data:
            data = await reply.content.readany()
            tail = tail[-1024:] + data
            last_event = (_EVENT_ID.findall(tail) or [last_event])[-1]
            try:
                events = framer.feed(data) if data else framer.flush()
            except UpstreamFailed:
                raise ServerFailed(self.name, TOO_LARGE) from None
            for event in events:
                message = await self._parse(self._without_secrets(event.data))
                if message and "method" in message:
                    await relay(message)
                elif message and request_id and message.get("id") in (request_id, None):
                    with suppress(TimeoutError, aiohttp.ClientError):
                        async with asyncio.timeout(_LINGER_SECONDS):
                            await reply.content.wait_eof()
                    return message, last_event
        return None, last_event

    async def _body(self, reply: aiohttp.ClientResponse) -> bytes:
        try:
            await reply.content.readexactly(MAX_MESSAGE_BYTES + 1)
        except asyncio.IncompleteReadError as whole:
            return self._without_secrets(whole.partial)
        raise ServerFailed(self.name, TOO_LARGE)

    async def _error_in(self, reply: aiohttp.ClientResponse) -> Message:
        body, status = await self._body(reply), reply.status
        if self._session_headers and (status == 404 or (status == 400 and _UNKNOWN_SESSION.search(body))):
            self.has_ended = True
            raise SessionExpired(self.name, "has forgotten its session", may_have_reached=False)
        with suppress(BadMessage):
            if "error" in (response := read_message(body)):
                return response
        raise ServerFailed(self.name, f"answered HTTP {status}", may_have_reached=status >= 500)

    async def _listen(self, unprompted: Unprompted) -> None:
        """Keep open the stream on which a server of revision 2025-11-25 tells of changes."""

        async def relay(message: Message) -> None:
            unprompted(message)

        pause, last_event = _RECONNECT_SECONDS, b""
        while not self.has_ended:
            pause = min(pause * 2, 60)
            with suppress(ServerFailed):
                async with self._call("GET", after=last_event) as reply:
                    if reply.content_type == _EVENTS:
                        _, last_event = await self._read(reply, relay, None, last_event)
                        pause = _RECONNECT_SECONDS
                    elif reply.status < 500:
                        return  # it has none
            await asyncio.sleep(pause)

    @asynccontextmanager
    async def _call(
        self, method: str, message: Message | None = None, after: bytes = b""
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """aiohttp's messages quote URLs, which may hold keys, so only the kind of failure is told."""
        if self._http.closed:
            raise ServerFailed(self.name, self._why_shut, may_have_reached=False)
        opens = message and message.get("method") == "initialize"
        if message and is_stateless(message) and "method" in message:
            headers = self._mirrored.build(message)
        else:
            headers = {} if opens else self._session_headers
        headers = headers | ({"last-event-id": after.decode()} if after else {})
        body = message and aiohttp.BytesPayload(jsonio.dumps(message), content_type="application/json")
        try:
            async with self._http.request(
                method, self._url, headers=headers, data=body, allow_redirects=False
            ) as reply:
                if reply.status in (401, 403) or 300 <= reply.status < 400:
                    raise ServerFailed(self.name, self._refusal(reply), may_have_reached=False)
                if opens and (session := reply.headers.get(SESSION_HEADER)):
                    self._session_headers[SESSION_HEADER] = session
                self._replies.add(reply)
                try:
                    yield reply
                finally:
                    self._replies.discard(reply)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            problem = f"could not be reached ({type(error).__name__})"
            raise ServerFailed(self.name, problem, may_have_reached=False) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            problem = self._why_shut or f"dropped the connection ({type(error).__name__})"
            raise ServerFailed(self.name, problem) from None

    def _refusal(self, reply: aiohttp.ClientResponse) -> str:
        """As a 401 of ours, a server's challenge would make the client sign in to the wrong party."""
        if reply.status < 400:
            return "answered with a redirect. Correct its `url`, which may lack or have a last slash"
        challenge = reply.headers.get("www-authenticate", "").encode(errors="replace")
        asks = f", and asks for: {self._without_secrets(challenge)[:300].decode(errors='replace')}"
        return (
            f"refused toolrein with HTTP {reply.status}{asks if challenge else ''}. Its operator must put "
            "a valid token in the variable that `api_key_env` names; toolrein does not sign users in to servers"
        )
